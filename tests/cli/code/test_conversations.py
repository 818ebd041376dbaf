"""Going back in a conversation, going to another, and copying from one."""

import json
import re
import shutil
import sys

import pytest

from support import PROGRAM, User, call, execute, write
from support.coding import IDLE, edit, prompts, settled, with_news
from support.tmux import Tmux
from zsmith_cli.code.coder import Coder


@pytest.fixture
def three_turns(chat, screen, work):
    """The same prompt twice, with a turn between that changes nothing."""
    path = write(work / "a.txt", "0")
    chat.will(edit("0", "1"), "Over.", "Over.", edit("1", "2"), edit("", "b", "b.txt"), "Over.")
    screen.zsmith("code", "--mode", "workspace").expect(IDLE)
    for number, prompt in enumerate(["go on", "why?", "go on"], 1):
        settled(screen.send(prompt), "Over.", number)
    return path


def test_a_rewind_takes_back_several_turns_and_loses_nothing(three_turns, chat, screen, work):
    screen.send("/rewind").expect(" 3  go on\n 2  why?\n 1  go on").send("3")
    screen.expect("have changed a.txt, b.txt").send("files").expect("back before that prompt")
    assert three_turns.read_text() == "0" and not (work / "b.txt").exists()
    chat.will("Anew.", "Still.")
    settled(screen.send(" slowly"), "Anew.")
    assert prompts(chat) == ["go on slowly"]

    copy = re.search(r"kept as (\w+)", screen.screen())[1]
    screen.send("/redo").expect("Redid").send(f"/resume {copy}").expect(f"conversation {copy}")
    settled(screen.send("and?"), "Still.")
    assert three_turns.read_text() == "2" and prompts(chat) == ["go on", "why?", "go on", "and?"]


def test_a_rewind_can_leave_the_files_and_works_after_a_restart(three_turns, chat, screen):
    screen.send("/rewind 1").expect("[c]onversation").send("c").expect("back before that prompt")
    chat.will("Seen.")
    settled(screen.keys("Enter"), "Seen.")
    assert three_turns.read_text() == "2" and "Files keep any later changes" in with_news(chat)[-1]

    screen.send("/quit").expect("To go back").zsmith("code", "-c").expect("Seen.", 2)
    three_turns.write_text("mine")
    screen.send("/rewind 2").expect("[c]onversation", 2).send("f").expect("have changed since")
    screen.send("n").expect("Nothing was changed.").send("/rewind 2").expect("[c]onversation", 3)
    assert three_turns.read_text() == "mine"
    screen.send("f").expect("have changed since", 2).send("y").expect("back before that prompt", 2)
    assert three_turns.read_text() == "1"


def test_a_prompt_that_joined_a_turn_is_not_taken_for_its_start(chat, screen, work):
    path = write(work / "a.txt", "0")
    wait = call("shell", command="until [ -e go ]; do sleep 0.05; done")
    chat.will(edit("0", "1"), "Over.", edit("1", "2"), wait, "Over.")
    settled(screen.zsmith("code", "--mode", "workspace", "more"), "Over.").send("more")
    screen.expect("until").send("more").expect("queued: more")
    write(work / "go", "")
    settled(screen, "Over.", 2).send("/rewind 2").expect("[c]onversation").send("f")
    screen.expect("Go on?").send("y").expect("back before that prompt")
    assert path.read_text() == "1"


def test_clear_and_resume(chat, screen):
    chat.will("First answer.", "Second answer.", "Third answer.")
    settled(screen.zsmith("code", "one"), "First answer.").send("/clear").expect("new conversation")
    assert "First answer." not in screen.run("capture-pane", "-p")
    settled(screen.send("two"), "Second answer.").send("/resume").expect("Which one?").send("1")
    settled(screen.expect("This is the conversation").send("three"), "Third answer.")
    assert prompts(chat) == ["one", "three"]


def test_copy_and_the_list_of_servers(chat, display, home):
    good = {"command": sys.executable, "args": [str(PROGRAM), "mcp", "--tools", "calculator"]}
    write(home / "mcp.json", json.dumps({"mcpServers": {"sums": good, "broken": {}}}))
    chat.will("**Zoë**")
    with Tmux(chat.environment()) as screen:
        settled(screen.zsmith("code", "--mode", "manual", "go"), "Zoë").send("/copy")
        screen.expect("on the clipboard").send("/mcp").expect("sums: 1 tool: sums_calculator")
        screen.expect('broken: it needs a "command"')
        assert execute("xclip", "-selection", "clipboard", "-out").stdout == "**Zoë**"


def test_without_a_clipboard_the_terminal_is_asked(chat, screen):
    chat.will("The answer.")
    screen.run("set", "-g", "set-clipboard", "on")
    settled(screen.zsmith("code", "go"), "The answer.").send("/copy").expect("was asked to copy")
    assert screen.run("show-buffer") == "The answer."


def test_an_undo_in_a_copy_of_the_folder_asks_before_it_changes_the_original(
    chat, work, monkeypatch
):
    chat.check_types = False
    settings = {
        **chat.will(edit("", "new", "b.txt"), "Made.").settings(),
        "code.mode": "always-approve",
    }
    with Coder(settings) as first:
        first.with_user(User(True)).work_on("Make it")
    monkeypatch.chdir(shutil.copytree(work, work.parent / "copy"))
    with Coder(settings) as second:
        second.take_up(first.card.id, keep_model=True)
        assert f"were made in {work}" in second.undo_dialogue(is_redo=False).start()
    assert (work / "b.txt").exists()
