from dataclasses import dataclass

import pytest

from support import call, results, scripted
from zsmith import Agent, ConfigError, ToolError, tool


@dataclass
class Verdict:
    score: int


@tool(safe=True)
def submit(score: int) -> Verdict:
    """Hand the verdict in."""
    if score < 0:
        raise ToolError("A score is not negative.")
    return Verdict(score)


@tool(safe=True)
def inspect(part: str) -> str:
    """Look at a part."""
    return {"lid": "sound"}[part]


SUBMIT = call("submit", score=3)
INSPECT = call("inspect", part="lid")


def reviewer(*replies, after=(), **settings):
    agent, model = scripted(*replies, tools=[inspect], **settings)
    return agent.with_final_tool(submit, after=after), model


def test_the_run_ends_with_the_tools_own_value():
    agent, model = reviewer(INSPECT, SUBMIT, SUBMIT)
    result = agent.run("Judge it.")
    assert (result.output, result.stop_reason, len(model.requests)) == (Verdict(3), "end_turn", 2)
    assert agent.run("Again.").output == Verdict(3)


def test_prose_does_not_end_it_and_a_call_is_then_forced():
    agent, model = reviewer(INSPECT, "It is a 3.", SUBMIT)
    assert agent.run("Judge it.").output == Verdict(3)
    assert model.requests[-1].tool_choice == "any"
    assert model.requests[-1].messages[-1].text.endswith("Call submit.")


def test_a_model_that_only_talks_is_stuck():
    result = reviewer(*["It is a 3."] * 4)[0].run("Judge it.")
    assert (result.stop_reason, result.output) == ("stuck", None)


def test_it_is_refused_until_the_named_tools_have_succeeded():
    failing = call("inspect", part="wheel")
    replies = SUBMIT, failing, SUBMIT, [INSPECT, SUBMIT], SUBMIT
    agent, model = reviewer(*replies, after=["inspect"])
    assert agent.run("Judge it.").output == Verdict(3)
    for request in 1, 3, 4:
        assert "call inspect first" in results(model, request)[-1]["content"]


def test_a_final_call_that_fails_goes_back_to_the_model():
    agent, model = reviewer(call("submit", score=-1), SUBMIT)
    assert agent.run("Judge it.").output == Verdict(3)
    assert "not negative" in results(model)[0]["content"]


def test_calls_after_the_final_one_do_not_run():
    events = []
    reviewer([SUBMIT, INSPECT])[0].with_listener(events.append).run("Judge it.")
    assert [event.meta["tool"] for event in events if event.kind == "tool_start"] == ["submit"]


def test_a_parent_gets_the_value_and_not_the_words_before_it():
    child, _ = reviewer(["Let me see.", SUBMIT], name="judge")
    parent, model = scripted(
        call("delegate_to_judge", task="Judge it."), "ok", tools_permissions_default="allow"
    )
    parent.with_sub_agent(child).run("Ask.")
    assert results(model)[0]["content"] == '{"score": 3}'


def test_steering_during_the_final_call_belongs_to_this_run():
    def steered(request):
        agent.steer("Be kinder.")
        return SUBMIT

    agent, _ = reviewer(steered, call("submit", score=4))
    assert agent.run("Judge it.").output == Verdict(4)


def test_map_gives_each_runs_value():
    agent, _ = reviewer(SUBMIT, SUBMIT)
    assert [result.output for result in agent.map(["a", "b"])] == [Verdict(3)] * 2


def test_mistakes_are_named():
    with pytest.raises(ConfigError, match=r"waits for inspct.*: inspect"):
        reviewer(after=["inspct"])[0].run("Judge it.")
    with pytest.raises(ConfigError, match="Leave output_type out"):
        reviewer()[0].run("Judge it.", output_type=int)


def test_on_every_wire_and_the_conversation_goes_on(service):
    service.will(INSPECT, "A 3.", SUBMIT, SUBMIT)
    agent = Agent(tools=[inspect], config=service.settings()).with_final_tool(submit)
    assert [agent.run(prompt).output for prompt in ("Judge it.", "Again.")] == [Verdict(3)] * 2


def test_an_output_that_steering_has_overtaken_is_not_given():
    @tool(safe=True)
    def hand_in(score: int):
        agent.steer("No, give 2.")
        return score

    agent, _ = scripted(call("hand_in", score=1), *["Prose."] * 4)
    result = agent.with_final_tool(hand_in).run("go")
    assert (result.stop_reason, result.output) == ("stuck", None)


def test_a_generator_runs_as_part_of_its_call():
    @tool(safe=True)
    def count(up_to: int):
        yield from range({2: 2}[up_to])

    agent, _ = scripted(call("count", up_to=2), call("count", up_to=3), tools_errors_raise=True)
    assert agent.with_final_tool(count).run("go").output == [0, 1]
    pytest.raises(KeyError, agent.run, "again")
