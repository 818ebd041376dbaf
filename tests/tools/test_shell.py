import sys
import threading

import pytest

import zsmith
from support import call, eventually, execute, scripted
from zsmith import Agent, ScriptedModel


@pytest.fixture(autouse=True, params=["auto", "off"])
def confinement(request, monkeypatch):
    monkeypatch.setenv("ZSMITH_CONFINE_MODE", request.param)
    monkeypatch.setenv("ZSMITH_TOOLS_PERMISSIONS_DEFAULT", "allow")


def told(*calls, **settings):
    agent, model = scripted(*calls, "done", **settings)
    with agent.with_coding_tools():
        agent.chat("go")
    return [x["content"] for m in model.requests[-1].messages for x in m.blocks("tool_result")]


def shell(line, **arguments):
    return call("shell", command=line, **arguments)


def typed(data="", **arguments):
    return call("write_stdin", session_id="proc-1", data=data, **arguments)


def is_gone(line):
    return eventually(lambda: execute("pgrep", "-f", "^" + line).returncode)


def test_output_and_exit_code(work):
    (work / "part").mkdir()
    assert told(
        shell("echo out; echo err >&2; exit 3"),
        shell("pwd", cwd="part", timeout_sec=5),
        shell(r"printf '\033[31mred\033[0m \376\n1%%\r100%%\n'"),
        shell("cat"),
        shell("ls", cwd="nowhere"),
        shell("echo \0"),
    ) == [
        "out\nerr\nExit code: 3",
        str(work / "part"),
        "red \ufffd\n100%",
        "(no output)",
        f"Error: There is no folder {work}/nowhere.",
        "Error: Cannot start the command: embedded null byte.",
    ]


def test_a_timeout_keeps_the_output_and_ends_the_group():
    (result,) = told(shell("echo so far; trap '' TERM; sleep 301.5 | cat", timeout_secs=1))
    assert "stopped after 1 s" in result and "so far" in result and is_gone("sleep 301.5")


def test_a_flood_is_bounded_and_long_output_is_on_disk(home):
    long, flood = told(
        shell("seq 50000; exit 1"), shell("yes | head -c 100000000"), tools_result_max_chars=8192
    )
    assert len(long) < 8500 and long.endswith("50000\nExit code: 1") and len(flood) < 8500
    first, second = sorted(home.glob("zsmith/outputs/*"))
    assert told(shell(f"sed -n 25000p {first}")) == ["25000"]
    assert "98,000,000 bytes left out" in second.read_text()


def test_an_interactive_command_has_a_terminal():
    started, tty, slow, polled, ended, after, unknown = told(
        shell(f"{sys.executable} -qS", interactive=True, timeout_secs=20),
        typed("import os, time; os.isatty(0)\n"),
        typed("time.sleep(1); 6 * 7\n", timeout_secs=0),
        call("write_stdin", pid=1, timeout_secs=20),
        typed(eof=True),
        typed("more\n"),
        call("write_stdin", session_id="proc-9"),
    )
    assert started == ">>>\n[proc-1 is running. Go on with write_stdin.]"
    assert "True" in tty and "42" not in slow and "42" in polled
    assert (
        "ended with exit code 0" in ended and "did not take" in after and "no 'proc-9'" in unknown
    )


def test_control_c_end_of_input_and_stop():
    start = shell("wc -c", interactive=True, timeout_secs=0.5)
    assert told(start, typed("abc", eof=True))[1].startswith("3\n")
    assert "has ended" in told(start, typed("\x03"))[1]
    assert "has ended" in told(start, typed(stop=True))[1]


def test_live_commands_are_limited_belong_to_one_conversation_and_end_with_it():
    start = shell("sleep 302.5", interactive=True, timeout_secs=0.01)
    model = ScriptedModel([[start] * 17, "done", typed(), "done"])
    with Agent(model=model).with_coding_tools() as agent:
        agent.chat("go"), agent.fork().chat("go")
        assert "Stop one of these" in model.requests[1].messages[-1].content[-1]["content"]
        assert "There is no" in model.requests[3].messages[-1].content[0]["content"]
    assert is_gone("sleep 302.5")


@pytest.mark.parametrize("has_hook", [False, True])
def test_a_cancelled_command_ends_and_tells_its_output_unless_a_hook_must_see_it(has_hook):
    agent, model = scripted(shell("trap '' TERM; echo so far; sleep 305.5 | cat"), "ok")
    if has_hook:
        agent.with_hook("after_tool", lambda *_: "redacted")

    def cancel_once_printed():
        eventually(
            lambda: (
                zsmith.conversation_of(agent).running
                and any(
                    map(
                        zsmith.conversation_of(agent).running.calls.printed_by,
                        zsmith.conversation_of(agent).running.calls.outputs,
                    )
                )
            )
        )
        agent.cancel()

    threading.Thread(target=cancel_once_printed).start()
    with agent.with_coding_tools():
        assert agent.run("go").stop_reason == "cancelled" and agent.chat("next") == "ok"
    result = model.requests[1].messages[2].content[0]["content"]
    assert result.startswith("Interrupted") and result.endswith("so far") != has_hook
    eventually(lambda: execute("pgrep", "-xf", "sleep 305.5").returncode)
