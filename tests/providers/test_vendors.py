import zsmith
from support import PNG, call
from support.replies import chunk, sse
from support.service import Service
from zsmith import Agent, tool


@tool(safe=True)
def look():
    return ["A dot.", PNG]


def test_claude_is_cached_through_a_chat_gateway(chat):
    chat.check_types = False  # OpenAI's types know no cache marks
    model = "anthropic/claude-sonnet-5.5"
    chat.will(call("look"), "done").agent(look, models_test_model=model, claude_cache=True).chat(
        "go"
    )
    assert chat.requests[-1].raw.count(b'"cache_control"') == 3
    config = zsmith.Config(given={"model": f"openrouter:{model}", "openrouter.api.key": "made-up"})
    assert zsmith.open_model(zsmith.choose_model(config), config).target.claude.cache


def test_reasoning_is_on_or_the_user_is_told(chat, claude, capsys):
    agent = chat.will("1", "2").agent(look, models_test_model="gpt-5.6")
    agent.chat("a"), agent.chat("b")
    assert capsys.readouterr().err.count("cannot reason while it has tools") == 1
    claude.will("done").agent(look, claude_thinking="adaptive").chat("go")
    assert claude.sent["thinking"] == {"type": "adaptive"} and "tool_choice" not in claude.sent


def test_what_vendors_count_and_cache_in_their_own_way(chat):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 52}
    usage["completion_tokens_details"] = {"reasoning_tokens": 40}
    assert (
        chat.will(sse({**chunk("stop", content="x"), "usage": usage})).agent().run("go").usage[1]
        == 42
    )
    flash = dict(models_test_provider="deepseek", models_test_model="deepseek-flash")
    assert chat.will("A dot.").agent(**flash).run("See", images=[PNG]).text == "A dot."
    with Service("openai-responses") as service:
        service.will("done").agent(models_test_model="gpt-6.2-sol").chat("go")
    assert "instructions" not in service.sent and service.sent["input"][0]["role"] == "developer"


def test_a_key_command_serves_only_its_own_provider(chat):
    chat.will("done")
    settings = {**chat.settings(), "azure.api_key_command": "echo azures"}
    del settings["models.test.api_key"]
    Agent(config=settings).chat("go")
    assert chat.requests[0].headers["Authorization"] is None
