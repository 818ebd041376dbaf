import subprocess
import sys

import pytest

from support import PNG, PROGRAM, call, command, write
from support.replies import reply
from support.server import STALL
from support.terminal import Terminal
from zsmith_cli.main import COMMANDS

CLOSED_PORT = [
    "-Dmodels.m.provider=ollama",
    "-Dmodels.m.model=m",
    "-Dmodels.m.base_url=http://127.0.0.1:9",
]


def test_run_with_tools_a_system_prompt_and_piped_input(chat, work):
    write(work / "system.prompt", "from the file")
    chat.will(call("calculator", operation="add", a=1, b=2), "three", "again")
    options = ["--tools", "calculator,current_time", "--system", "Be brief.", "-Dlog.sink=none"]
    done = command("run", "Add", *options, "these:", input="1 ” 2", env=chat.environment())
    assert (done.returncode, done.stdout, done.stderr) == (0, "three\n", "")
    assert [m["content"] for m in chat.sent["messages"]] == [
        "Be brief.",
        "Add these:\n\n1 ” 2",
        None,
        "3",
    ]
    command(
        "run", "--image", write(work / "a.png", PNG), input="piped alone", env=chat.environment()
    )
    assert (
        chat.sent["messages"][0]["content"] == "from the file"
        and b"image/png" in chat.requests[-1].raw
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "usage"),
        (["fly"], 2, "invalid choice"),
        (["run"], 2, "give a prompt"),
        (["run", "--tools", "nope", "hi"], 2, "no tool nope. The tools are: shell"),
        (["run", "-Dkey", "hi"], 2, "-D: write it as key=value"),
        (["run", "hi"], 1, "No model is configured"),
        (["run", "--model", "sonnet", "hi"], 1, "ANTHROPIC_API_KEY"),
        (
            ["run", "--model", "@m", *CLOSED_PORT, "-Dhttp.request.timeout=soon", "hi"],
            1,
            "30s",
        ),
        (["pull", "no-owner"], 1, "OWNER/NAME"),
    ],
)
def test_failures_are_a_message_and_an_exit_code(arguments, code, message):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (code, "")
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name):
    assert command(name, "--help").stdout.startswith(f"usage: zsmith {name}")


def test_a_cut_answer_is_printed_and_fails(chat):
    done = command("run", "hi", env=chat.will(reply(chat.wire, "so far", cut=True)).environment())
    assert (done.returncode, done.stdout) == (1, "so far\n") and "llm.max.tokens" in done.stderr


def test_ctrl_c_exits_with_130(chat):
    with Terminal(
        sys.executable, PROGRAM, "run", "hi", env=chat.will(STALL).environment()
    ) as terminal:
        assert chat.stalled.wait(30)
        terminal.type("\x03")
        assert terminal.wait() == 130 and "Traceback" not in terminal.output


def test_after_piped_input_questions_go_to_the_terminal(chat):
    chat.will(call("user_question", question="Which?"), "ok")
    arguments = [sys.executable, PROGRAM, "run", "--tools", "user_question", "hi"]
    with Terminal(*arguments, env=chat.environment(), stdin=subprocess.PIPE) as terminal:
        terminal.process.stdin.close()
        terminal.expect("Which?\r\n> ").type("that one\n")
        assert terminal.wait() == 0 and chat.sent["messages"][-1]["content"] == "that one"


def test_help_is_also_a_word():
    assert command("help", "run").stdout == command("run", "--help").stdout != ""


def test_a_server_whose_env_is_a_list_costs_only_its_tools(chat, home):
    write(home / "mcp.json", '{"mcpServers": {"a": {"command": "true", "env": ["A=1"]}}}')
    done = command("run", "hi", env=chat.will("Hello.").environment())
    assert done.stdout == "Hello.\n" and '"env" must be an object' in done.stderr
