"""Each example, started by its shebang, against a scripted service."""

import datetime
import os
import sys
from pathlib import Path

import pytest

from support import ROOT, call, execute


@pytest.fixture
def example(claude):
    def run(name, *replies, input="", arguments=(), **env):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = {**claude.will(*replies).environment(), "PYTHONPATH": str(ROOT), "PATH": path, **env}
        done = execute(ROOT / "examples" / name, *arguments, input=input, env=env)
        assert done.returncode == 0 and not claude.script, done.stderr
        blocks = [block for message in claude.sent["messages"] for block in message["content"]]
        done.results = [block["content"] for block in blocks if block["type"] == "tool_result"]
        assert not any(block.get("is_error") for block in blocks), done.results
        return done

    return run


def test_calculator(example):
    ask = call("user_question", question="Expression?")
    steps = [
        ask,
        call("calculator", operation="multiply", a=6, b=7),
        call("user_message", message="42"),
        ask,
    ]
    done = example("calculator", *steps, "Bye.", input="6 * 7\nquit\n")
    assert (
        done.stdout == "42\nBye.\n"
        and done.results[:2] == ["6 * 7", "42"]
        and done.results[3] == "quit"
    )


def test_current_date(example):
    done = example(
        "current_date", call("current_date"), call("print_user_message", message="Today."), ""
    )
    assert done.stdout == "Today.\n"
    assert abs(datetime.date.fromisoformat(done.results[0]) - datetime.date.today()).days <= 1
