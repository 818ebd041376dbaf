import os
import signal
import subprocess
import sys

import pytest

from support import ROOT, call, python, scripted, write
from support.terminal import Terminal
from zsmith import Tools

SCRIPT = """
from zsmith import Agent, ScriptedModel, Tools
call = ScriptedModel.call
def echo(request):
    return "got " + request.messages[-1].content[0]["content"]
def erase(path: str):
    return "erased"
agent = Agent("bot", model=ScriptedModel([{}, echo])).with_tools(Tools.USER_QUESTION, erase)
"""
ASKS = SCRIPT.format("call('user_question', question='Name?')")


def test_progress_and_colour_appear_on_a_terminal_only(work):
    script = write(work / "s", ASKS + "agent.act()")
    with Terminal(sys.executable, script) as terminal:
        terminal.expect("Name?").type("Zoë\n")
        assert terminal.wait() == 0
    assert "got Zoë" in terminal.output and "\x1b[2mbot: turn 2/100, " in terminal.output
    with Terminal(sys.executable, script, env={"NO_COLOR": "1"}) as terminal:
        terminal.expect("Name?").type("x\n")
        terminal.wait()
    assert "turn 2/100" in terminal.output and "\x1b[2m" not in terminal.output
    piped = python(script, input="x\n")
    assert (
        piped.stdout == "got x\n" and "\x1b" not in piped.stderr and "turn 2/" not in piped.stderr
    )


def test_an_approval_shows_the_whole_call_and_no_escape(work, home):
    script = SCRIPT.format("call('erase', path='x' * 300 + '\\x1b[2K\\x9b/end')") + "agent.act()"
    with Terminal(sys.executable, write(work / "s", script)) as terminal:
        terminal.expect("[a]lways").type("a\n")
        terminal.expect("got erased")
    assert "x" * 300 + "\\u001b[2K\\x9b/end" in terminal.output
    assert (home / "bot/app.properties").read_text() == "tools.permissions.erase=allow\n"


def test_piped_text_is_utf8_and_printing_never_raises(work):
    done = python(
        write(work / "s", ASKS + "agent.act()"),
        input="”✓\n".encode(),
        env={"PYTHONIOENCODING": "cp1252"},
    )
    assert (done.returncode, done.stdout) == (0, b"got \x94?\n")


def test_a_line_that_the_script_left_in_the_buffer_is_found(work):
    command = [sys.executable, write(work / "s", ASKS + "input(); agent.act()")]
    with subprocess.Popen(
        command, stdin=-1, stdout=-1, env={**os.environ, "PYTHONPATH": str(ROOT)}
    ) as process:
        process.stdin.write(b"first\nsecond\n")
        process.stdin.flush()  # and the pipe stays open
        assert process.stdout.readline() == b"got second\n"


def test_cancel_and_ctrl_c_reach_a_waiting_question(work):
    ending = """
import signal, threading
signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=agent.cancel).start())
try:
    print("stopped:", agent.run("go").stop_reason)
except KeyboardInterrupt:
    print("stopped: by key")
"""
    with Terminal(sys.executable, write(work / "s", ASKS + ending)) as terminal:
        terminal.expect("Name?\r\n> ").process.send_signal(signal.SIGUSR1)
        terminal.expect("stopped: cancelled")
    with Terminal(sys.executable, work / "s") as terminal:
        terminal.expect("Name?\r\n> ").type("\x03")
        terminal.expect("stopped: by key")


@pytest.mark.parametrize(
    ("sink", "console", "file"), [("console", 1, 0), ("file", 0, 1), ("both", 1, 1), ("none", 0, 0)]
)
def test_log_sinks(home, capsys, sink, console, file):
    agent, _ = scripted(
        call("current_time"), "answer", tools=[Tools.CURRENT_TIME], name="bot", log_sink=sink
    )
    agent.act()
    out, err = capsys.readouterr()
    path = home / f"bot/logs/bot-{os.getpid()}.log"
    assert (out, "current_time" in err, path.exists()) == ("answer\n", console, file)
    assert not file or ("current_time" in path.read_text() and path.stat().st_mode & 0o777 == 0o600)


def test_an_unwritable_log_falls_back_to_the_console(home, capsys):
    write(home / "zsmith/logs", "a file is in the way")
    assert scripted("ok", log_sink="file")[0].chat("hi") == "ok"
    err = capsys.readouterr().err
    assert err.count("Cannot write") == 1 and "end_turn" in err


def test_payload_channels_are_off_until_asked_for(chat, capsys):
    chat.will("one", "two").agent().chat("secret prompt")
    assert "secret prompt" not in capsys.readouterr().err
    chat.agent(log_request=True, log_response=True, log_llm=True).chat("secret prompt")
    err = capsys.readouterr().err
    assert "secret prompt" in err and "[DONE]" in err and ">> POST" in err and "sk-made" not in err
