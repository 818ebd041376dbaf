"""What the model is told, and which tools it has."""

import json
import time

import pytest

import zsmith
from support import call, command, execute, write
from support.coding import edit, prompts, told, with_news
from support.sandbox import repository
from support.service import Service


def system_of(chat):
    return chat.sent["messages"][0]["content"]


def test_imports_are_read_inside_the_folder_alone(chat, code, work, home):
    write(home.parent / "mine.md", "OUTSIDE"), write(work / ".npmrc", "SECRET")
    write(work / "docs/a.md", "FIRST @b.md"), write(work / "docs/b.md", "SECOND @../CLAUDE.md")
    write(work / "code.md", "QUOTED"), (work / "link.md").symlink_to(home.parent / "mine.md")
    names = "@docs/a.md\nSee @~/mine.md, @link.md, @.npmrc, @types/node, `x @code.md`"
    write(work / "CLAUDE.md", f"{names}\n```\n@code.md\n```")
    chat.will("Done.")
    warnings = code("-p", "go").stderr
    system = system_of(chat)
    assert [system.count(x) for x in ("FIRST", "SECOND", "@types")] == [1, 1, 1]
    assert not any(word in system for word in ("OUTSIDE", "SECRET", "QUOTED"))
    assert warnings.count("Skipping @") == 3


def test_a_subfolders_guide_arrives_once_when_the_model_works_there(chat, code, work):
    for folder in "web", "api", "node_modules/x":
        write(work / folder / "AGENTS.md", f"RULES OF {folder}"), write(work / folder / "a", "one")
    look = call("shell", command="cat ./web/a node_modules/x/a", read_only=True)
    chat.will(call("shell", command="ls", read_only=True), look, look, "Done.")
    chat.will(look, edit("one", "two", "api/a"), "Done.")
    code("-p", "go"), code("-cp", "more", "--mode", "workspace")
    counts = [str(request.json).count("RULES OF") for request in chat.requests]
    assert counts == [0, 0, 1, 1, 1, 1, 2] and "RULES OF api" in with_news(chat)[-1]


def test_the_prefix_stays_while_the_mode_and_git_change(claude, work):
    repository(work), write(work / "new.py", "")
    execute("git", "config", "core.fsmonitor", "touch ../ran")
    claude.will("One.", "Two.", "Three.")
    for options in ["-p"], ["-cp", "--mode", "plan"], ["-cp", "--mode", "plan"]:
        command("code", *options, "go", env=claude.environment())
    first, _, last = (request.json for request in claude.requests)
    assert (first["system"], first["tools"]) == (last["system"], last["tools"])
    news = [[block["text"] for block in x["content"][1:]] for x in last["messages"][::2]]
    assert all(text in news[0][0] for text in (time.strftime("%Y-%m-%d"), "?? new.py", "first"))
    assert news[1][0].count("[The user has") == 1 and "mode plan" in news[1][0] and not news[2]
    assert '"signature"' in json.dumps(last) and not (work.parent / "ran").exists()


@pytest.mark.parametrize(
    ("wire", "field", "value"),
    [
        ("anthropic", "thinking", {"type": "adaptive"}),
        ("openai-responses", "reasoning", {"summary": "auto", "effort": "medium"}),
        ("openai-chat", "reasoning_effort", None),
        ("ollama", "think", None),
    ],
)
def test_a_model_that_can_reason_does_and_the_first_request_is_small(wire, field, value, work):
    repository(work)
    with Service(wire).will("Done.") as service:
        done = command("code", "-p", "Fix the test.", env=service.environment())
    assert service.sent.get(field) == value and "effort" not in done.stderr
    assert zsmith.estimated_tokens(service.requests[-1].raw.decode()) < 2500


def test_the_browser_is_offered_only_where_there_is_one(chat, code):
    chat.will("One.", "Two.")
    for program, is_offered in ("sh", True), ("no-such-browser", False):
        code("-p", "go", f"-Dbrowser.command={program}")
        assert ("browser_open" in str(chat.sent["tools"])) == is_offered


def test_a_search_goes_to_an_agent_that_can_only_read(chat, code, work):
    write(work / "a.py", "def login(): ...")
    chat.will(call("explore", task="Find the login."), call("shell", command="touch x; cat a.py"))
    chat.will("It is in a.py.", "Found.")
    assert code("-p", "go").stdout == "Found.\n"
    inner = chat.requests[2].json
    assert [each["function"]["name"] for each in inner["tools"]] == ["shell"]
    assert "def login" in inner["messages"][-1]["content"] and not (work / "x").exists()
    assert told(chat) == ["It is in a.py."] and prompts(chat) == ["go"]
