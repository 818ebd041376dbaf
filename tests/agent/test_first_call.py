from support import scripted
from zsmith import tool


def refund() -> str:
    """Pay the money back."""
    return "paid"


def test_no_call_is_forced_where_every_tool_acts():
    agent, model = scripted("I can refund.", tools=[refund])
    agent.chat("Hello, what can you do?")
    assert model.requests[0].tool_choice == "auto"


def test_a_call_is_forced_under_act_by_the_key_and_where_a_tool_only_looks():
    acting, by_act = scripted("ok", tools=[refund])
    acting.act()
    keyed, by_key = scripted("ok", tools=[refund], llm_require_first_tool_call=True)
    keyed.chat("Hello.")
    looking, by_look = scripted("ok", tools=[refund, tool(lambda: 1, name="look", safe=True)])
    looking.chat("Hello.")
    assert [model.requests[0].tool_choice for model in (by_act, by_key, by_look)] == ["any"] * 3
