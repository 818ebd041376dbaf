import json

import pytest

from support import User, call, results, scripted, write
from zsmith import ConfigError, Denied, Tools, tool

echo = tool(lambda text: text, name="echo", safe=True)


def refuse(*_):
    raise Denied("Not today.")


def told(event, hook):
    agent, model = scripted(call("echo", text="secret"), "ok", tools=[echo])
    agent.with_hook(event, hook).chat("hi")
    return results(model)[0]["content"]


def test_prompt_hooks_change_in_order_or_veto():
    async def later(prompt):
        return prompt + "!"

    agent, model = scripted("ok")
    agent.with_hook("prompt", str.upper).with_hook("prompt", lambda _: None).with_hook(
        "prompt", later
    ).chat("hi")
    assert model.requests[0].messages[0].text == "HI!"
    pytest.raises(Denied, agent.with_hook("prompt", refuse).chat, "again")
    pytest.raises(ConfigError, agent.with_hook, "pre_tool", refuse)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("event", "hook", "expected"),
    [
        ("before_tool", lambda name, arguments: {"text": name}, "echo"),
        ("before_tool", lambda _, arguments: arguments.update(text="only a copy"), "secret"),
        ("before_tool", lambda *_: {"wrong": 1}, "Error: Wrong arguments for echo"),
        ("before_tool", refuse, "Error: Not today."),
        ("before_tool", lambda *_: 1 / 0, "Error: ZeroDivisionError"),
        ("before_tool", lambda *_: False, "Error: A before_tool hook returned False"),
        ("after_tool", lambda name, arguments, result: result.replace("secret", "***"), "***"),
        ("after_tool", refuse, "Error: Not today."),
    ],
)
def test_tool_hooks(event, hook, expected):
    assert told(event, hook).startswith(expected)


def test_the_user_approves_the_changed_call_and_a_hook_sees_errors_too():
    def fail(text: str):
        raise ValueError(text)

    agent, model = scripted(call("fail", text="a"), "ok", tools=[fail])
    user = User("yes")
    agent.with_hook("before_tool", lambda *_: {"text": "b"}).with_hook(
        "after_tool", lambda *given: given[2].upper()
    )
    agent.with_user(user).chat("hi")
    assert (
        user.seen[0].arguments == {"text": "b"}
        and results(model)[0]["content"] == "ERROR: VALUEERROR: B"
    )


def test_command_hooks(work):
    replace = """cat > seen; echo noise >&2; printf '{\\n"arguments": {"text": "new"}}'"""

    def with_command(line, **more):
        agent, model = scripted(call("echo", text="$(touch x)"), "ok", tools=[echo], **more)
        agent._config.set("hooks.before_tool", line)
        agent.chat("hi")
        return results(model)[0]["content"]

    assert with_command(replace) == "new" and not (work / "x").exists()
    seen = json.loads((work / "seen").read_text())
    assert (seen["event"], seen["tool"], seen["arguments"]) == (
        "before_tool",
        "echo",
        {"text": "$(touch x)"},
    )
    assert with_command("true") == "$(touch x)"
    assert with_command("echo No way; exit 2") == "Error: hooks.before_tool refused this: No way"
    assert "hooks.timeout" in with_command("sleep 300", hooks_timeout="PT0.2S")


def test_an_untrusted_folder_cannot_name_a_hook(work):
    write(work / "app.properties", "hooks.prompt=touch x")
    assert scripted("ok")[0].chat("hi") == "ok" and not (work / "x").exists()


def test_steering_joins_after_the_results_and_reopens_an_answer():
    def answer(_):
        agent.steer("And in French.")
        return "first"

    work = tool(lambda: agent.steer("Be brief."), name="work", safe=True)
    agent, model = scripted(
        [call("work"), call("current_time")], answer, "second", tools=[work, Tools.CURRENT_TIME]
    )
    assert agent.with_hook("prompt", str.upper).chat("hi") == "second"
    assert [m.text for m in model.requests[-1].messages] == [
        "HI",
        "",
        "",
        "BE BRIEF.",
        "first",
        "AND IN FRENCH.",
    ]
