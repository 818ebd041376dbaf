"""Nothing acts on one person's word for another, or on no word at all."""

import pytest

from support import User, call, command, python, results, scripted, write
from zsmith import ConfigError, tool


def refund() -> str:
    """Pay the money back."""
    return "paid"


@pytest.mark.parametrize(("answer", "outcome"), [("always", "success"), ("never", "denied")])
def test_a_lasting_answer_in_a_service_holds_for_one_conversation(home, answer, outcome):
    agent, model = scripted(*[call("refund"), "Done."] * 3, tools=[refund])
    first = agent.fork().with_user(User(answer))
    assert [first.run("Refund.").calls[0].outcome for _ in "12"] == [outcome] * 2
    second = User("no")
    agent.fork().with_user(second).run("Refund.")
    assert len(second.seen) == 1 and "declined" in results(model)[0]["content"]
    assert not list(home.rglob("app.properties"))


def test_map_refuses_approvals_that_nobody_could_resume():
    agent, model = scripted(call("refund"), tools=[refund])
    with pytest.raises(ConfigError, match="map cannot wait for approvals"):
        agent.with_deferred_approval().map(["Refund."])
    assert not model.requests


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


DRIVEN = "from zsmith import Agent\nAgent('driven', 'Sum it up.'){}.main(act=True)"


@pytest.mark.parametrize(("piped", "prompt"), [("the text", "the text"), ("", "go")])
def test_a_script_that_acts_gets_what_is_piped_in(chat, piped, prompt):
    python("-c", DRIVEN.format(""), input=piped, env=chat.will("ok").environment())
    assert chat.sent["messages"][-1]["content"] == prompt


def test_piped_text_that_no_question_took_is_reported(chat):
    script = DRIVEN.format(".with_user_io_tools()")
    done = python("-c", script, input="the text", env=chat.will("ok").environment())
    assert "piped input was not used" in done.stderr


@pytest.mark.parametrize(
    "words",
    ["--file a.txt b.txt Sum", "Sum --file a.txt b.txt", "--documents a.txt folder Sum"],
)
def test_a_second_path_does_not_become_prompt_text(chat, work, words):
    for name in ("a.txt", "b.txt", "folder/c.txt"):
        write(work / name, "text")
    done = command("run", *words.split(), env=chat.will("ok").environment())
    assert done.returncode == 2 and "takes one path" in done.stderr and not chat.requests
