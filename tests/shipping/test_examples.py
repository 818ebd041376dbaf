"""Each example, started by its shebang, against a scripted service."""

import datetime
import os
import sys
from pathlib import Path

import pytest

from support import ROOT, call, execute, write
from support.forging import UPPER, cache
from support.server import Response


@pytest.fixture
def example(claude):
    def run(name, *replies, input="", **env):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = {**claude.will(*replies).environment(), "PYTHONPATH": str(ROOT), "PATH": path, **env}
        done = execute(ROOT / "examples" / name, input=input, env=env)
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


ASK = call("user_question", question="Well?")


def test_file_calculator(example, work):
    source, target = write(work / "in.txt", "6 * 7"), work / "out.txt"
    steps = [
        ASK,
        call("read_any_file", path=str(source)),
        call("write_any_file", path=str(target), content="42"),
    ]
    done = example("file_calculator", *steps, "Done.", input="in.txt out.txt\ny\ny\n")
    assert done.results[1] == "6 * 7" and target.read_text() == "42"


def test_meeting_planner(example, work):
    saving = call("save_meeting", title="Plan; then\nlunch", start="2027-01-04T10:00:00+01:00")
    example("meeting_planner", ASK, saving, "Saved.", input="Monday at ten\nyes\n")
    saved = (work / "meeting-2027-01-04-1000.ics").read_bytes()
    assert b"DTSTART:20270104T090000Z\r\nDURATION:PT30M\r\nSUMMARY:Plan\\; then lunch\r\n" in saved


def test_user_confirmation(example):
    done = example(
        "user_confirmation", call("user_confirmation", question="See one?"), "Bye.", input="n\n"
    )
    assert done.results == ["no"]


def test_memory(example, claude):
    example(
        "memory",
        ASK,
        call("store_memory", content="Keeps bees.", type="user"),
        "Noted.",
        input="bees\n",
    )
    example("memory", "Hello again.")
    assert "user] Keeps bees." in claude.sent["system"][0]["text"]


def test_skills(example):
    done = example(
        "skills", ASK, call("load_skill", name="explain"), "It is...", input="What is DNS?\n"
    )
    assert done.results[1].startswith("Aim for an answer")


def test_podcast_transcriber(example, work, server, home):
    write(work / "bin/wl-copy", "#!/bin/sh\ncat > clipboard").chmod(0o755)
    transcript = write(work / "show.txt", f"See {server.will(Response()).url}")
    done = example(
        "podcast_transcriber",
        ASK,
        call("read_any_file", path=str(transcript)),
        call("delegate_to_link_checker", task=server.url),
        call("check_link", url=server.url),
        "It works.",
        [
            call("store_memory", content=server.url, type="reference"),
            call("write_clipboard", text="Notes"),
        ],
        "Done.",
        input="show.txt\n" + "y\n" * 4,
        PATH=f"{work}/bin:{Path(sys.executable).parent}:{os.defpath}",
        WAYLAND_DISPLAY="stand-in",
        ZSMITH_FETCH_ALLOW_PRIVATE="true",
    )
    assert done.results[2] == "It works." and server.requests[0].method == "HEAD"
    assert (
        "link_checker wants to run check_link" in done.stderr
        and (work / "clipboard").read_text() == "Notes"
    )
    assert (home / "transcriber/memory/index.html").exists()


def test_code_reviewer(example, claude, work):
    write(work / "a.py", "eval(input())")
    done = example(
        "code_reviewer", call("list_files"), call("search_files", pattern="eval"), "a.py:1 ..."
    )
    assert done.results == ["a.py", "a.py:1: eval(input())"] and len(claude.sent["tools"]) == 3
    assert "## Skill: code-review" in claude.sent["system"][0]["text"]


def test_forged_tools(example, work):
    cache(work, "upper", UPPER)
    allowed = {"ZSMITH_TOOLS_PERMISSIONS_UPPER": "allow"}
    assert example(
        "forged_tools", call("upper", args=["hi"]), "HI", input="Shout.", **allowed
    ).results == ["HI"]


def test_ask_documents(example, work):
    write(work / "rules.txt", "Vacation is 25 days.")
    steps = [call("search_documents", query="vacations"), "25 days (Source: rules.txt)"]
    done = example("ask_documents", *steps, input="How long?")
    [found] = done.results
    assert found.startswith("[rules.txt]\nVacation is 25 days.\n\n[Matches: 1 passage")


def test_invoices_to_rows(example, work):
    write(work / "invoices/a.txt", "Nord Ltd\n25 March 2026\nTotal 2.38")
    answer = '{"seller": "Nord Ltd", "date": "25 March 2026", "total": "2.38"}'
    assert example("invoices_to_rows", answer).stdout.splitlines() == [
        "invoices/a.txt: Nord Ltd, 2026-03-25, 2.38 (line 3)",
        "Those that need no check add up to 2.38.",
    ]


def test_every_example_has_a_test():
    untested = [x.name for x in (ROOT / "examples").iterdir() if f"test_{x.name}" not in globals()]
    assert untested == ["web_service"]  # which test_as_a_product.py starts and kills
