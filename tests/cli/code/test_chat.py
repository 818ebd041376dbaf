"""The interactive program, in tmux."""

import json
import re
import time

from support import PNG, call, eventually, execute, write
from support.coding import IDLE, edit, prompts, settled, told, touch, with_news, without_news
from support.replies import chunk, sse
from support.server import STALL, Response
from support.tmux import Tmux


def test_approvals(chat, screen, work):
    hidden = "echo " + "x" * 400 + "\x1b[2K\rtouch a"
    verdict = json.dumps({"reason": "Unsure.", "decision": "ask_user"})
    chat.will(call("shell", command=hidden), touch("b"), touch("c"), verdict, touch("d"))
    chat.will(touch("../e", unconfined=True), "Over.")
    screen.zsmith("code", "go").expect("x" * 400 + r"\x1b[2K\rtouch a").expect("Allow?").send("n")
    screen.expect("declined").expect("touch b").send("y").expect("touch c").send("a")
    screen.expect("Reviewer: Unsure.").expect("auto-review · ").send("f")
    screen.expect("past the sandbox").expect("always-approve · ").keys("Enter", "Escape")
    settled(screen, "Over.")
    assert sorted(x.name for x in work.iterdir()) == ["b", "c", "d"]
    assert not (work.parent / "e").exists() and screen.screen().count("$ touch b") == 1


def test_a_message_at_a_question_declines_the_call_with_that_reason(chat, screen, work):
    chat.will(touch("a"), touch("b"), "Over.")
    screen.zsmith("code", "go").expect("Allow?").keys("n").expect("> n")
    time.sleep(1.3)  # no pause makes a letter an answer
    screen.keys(*"o,").expect("> no,").send(" first explain")
    settled(screen.expect("touch b").send("yes"), "Over.").expect("manual · ")
    assert [x.name for x in work.iterdir()] == ["b"] and prompts(chat) == ["go", "first explain"]


def test_a_stopped_answer_stays_in_the_conversation(chat, screen):
    chat.will(
        Response((*sse(chunk(content="Half an")).body, STALL), 200, "text/event-stream"), "Ok."
    )
    settled(screen.zsmith("code", "one").expect("Half an").keys("C-c"), "Stopped.")
    settled(screen.send("two"), "Ok.")
    assert prompts(chat) == ["one", "two"] and "Half an" in chat.sent["messages"][2]["content"]


def test_ctrl_c_stops_the_turn_and_not_the_program(chat, screen):
    chat.will(STALL, call("shell", command="sleep 304.5", read_only=True), touch("a"), "Alive.")
    screen.zsmith("code", "one").expect("thinking")
    eventually(lambda: chat.requests)
    settled(screen.keys("C-c"), "Stopped.").expect("> one", 2).keys("C-u").send("two")
    screen.expect("running shell")
    screen.send("meanwhile").expect("queued: meanwhile").keys("Escape").expect("Stopped.", 2)
    eventually(lambda: execute("pgrep", "-f", "^sleep 304.5").returncode)
    screen.expect("> meanwhile").keys("Enter").expect("Allow?").keys("C-c").expect("Stopped.", 3)
    settled(screen.send("four"), "Alive.").keys("C-c").expect("Ctrl-C again").keys("C-c")
    screen.expect("--resume").send("echo $? back").expect("0 back")
    assert prompts(chat) == ["two", "meanwhile", "four"]


def test_a_message_during_a_turn_joins_it(chat, screen, work):
    wait = call("shell", command="until [ -e go ]; do sleep 0.05; done", read_only=True)
    chat.will(wait, "Both.")
    screen.zsmith("code", "one").expect("running shell").send("/undo").expect("must wait")
    screen.send("and two").expect("queued: and two")
    write(work / "go", "")
    assert "queued" not in settled(screen, "Both.").screen() and prompts(chat) == ["one", "and two"]


def test_paste_editing_and_history(chat, screen):
    pasted = "".join(f"line {number}\t語\n" for number in range(300)) + "/quit"
    chat.will("First.", "Second.", "Third.")
    screen.zsmith("code").expect(IDLE).paste(pasted).expect("301 lines]")
    assert not chat.requests
    settled(screen.keys("Enter"), "First.").keys("-l", "wrld x").keys("C-w", "BSpace")
    screen.keys("Left", "Left", "Left", "o", "C-a", "hello ", "End", "M-Enter", "more", "Enter")
    settled(screen, "Second.").keys("C-d").expect("--resume").zsmith("code", "-c")
    settled(screen.expect("Second.", 2).keys("Up", "Enter"), "Third.")
    assert prompts(chat) == [pasted, "hello world\nmore", "hello world\nmore"]


def test_a_resize_leaves_one_prompt_and_the_output_whole(chat, screen):
    chat.will("The answer.")
    # From the top row, tmux would push the prompt into its history, where no program can erase it.
    screen.send("seq 101 140").expect("139")
    settled(screen.zsmith("code", "go"), "The answer.").keys("-l", "a" * 70 + "END").expect("END")
    for columns in (40, 25, 120, 60):
        screen.run("resize-window", "-x", columns, "-y", 20)
        first_row = "\n> " + ("a" * 70 + "END")[: columns - 3] + "\n"
        shown = screen.expect(first_row).screen()
        assert [shown.count(x) for x in ("> aa", "manual ·", "The answer.")] == [1, 1, 1]


def test_diffs_and_undo(chat, screen, work):
    path = write(work / "a.txt", "one\n")
    chat.will(edit("missing", "x"), edit("one", "two"), edit("", "new", "d/b.txt"), "First.")
    chat.will(edit("two", "three"), "Second.", "Third.")
    screen.zsmith("code", "go").expect("is not in it").expect("Allow?")
    assert "\x1b[31m-one" in screen.screen("-e") and "\x1b[32m+two" in screen.screen("-e")
    settled(settled(screen.send("f"), "First.").expect("+new").send("more"), "Second.")
    path.write_text("mine\n")
    screen.send("/undo").expect("These have changed since:\n  a.txt")
    assert path.read_text() == "mine\n" and path.write_text("three\n")
    screen.send("/undo").expect("Undid the changes to a.txt.").send("/undo").expect(
        "a.txt, d/b.txt."
    )
    assert path.read_text() == "one\n" and not (work / "d").exists()
    settled(screen.send("/undo").expect("nothing to undo").send("and?"), "Third.")
    assert "has undone" in with_news(chat)[-1] and screen.screen().count("+two") == 1


def test_slash_commands(chat, screen, home):
    chat.will("First.", "Second.", "NOTES", "Third.", "Fourth.")
    settled(settled(screen.zsmith("code", "one"), "First.").send("two"), "Second.")
    assert re.search(
        r"manual · (bubblewrap|landlock) · context \d+% of 128k · @test:", screen.screen()
    )
    screen.send("/cost").expect("2 calls, 20 tokens in (6 cached), 10 out")
    screen.keys("/he", "Tab", "Enter").expect("/compact [N]").send("/nope").expect("no command")
    screen.send("/mode auto").expect("auto-review · ").send("/mode").keys("BTab").expect(
        "workspace · "
    )
    screen.send("/model openai:gpt-5").expect("OPENAI_API_KEY").send("/paste").expect(
        "no clipboard"
    )
    screen.send("/configure").expect("needs ANTHROPIC_API_KEY").send("/configure @test:other")
    settled(screen.expect("at the next start").send("/compact 1"), "was shortened")
    settled(screen.send("three"), "Third.")
    assert prompts(chat) == ["[Compacted earlier context]\nNOTES", "two", "three"]
    assert (
        chat.sent["model"] == "other"
        and "@test:other" in (home / "code/app.properties").read_text()
    )
    settled(screen.send("/reset").expect("new conversation").send("four"), "Fourth.")
    assert prompts(chat) == ["four"]
    earlier = re.search(r"--resume (\w+)", screen.screen())[1]
    screen.send("/quit").expect("--resume", 2).send("clear").zsmith("code", "--resume", earlier)
    screen.expect("> three").expect("manual · ").expect("@test:other")


def test_an_error_leaves_it_usable_and_a_suggestion_is_taken_with_tab(chat, screen):
    chat.will(Response({"error": {"message": "bad request"}}, 400), "First.", "Run it", "Second.")
    settled(screen.zsmith("code", "-Dcode.suggest=true", "one"), "bad request").keys("C-u").send(
        "two"
    )
    settled(screen.expect("Run it  (Tab)").keys("Tab", "Enter"), "Second.")
    assert [without_news(m["content"]) for m in chat.requests[3].json["messages"][1:]] == [
        "two",
        "First.",
        "Run it",
    ]


def test_the_clipboards_image_is_attached(chat, display, work):
    write(work / "x.png", PNG)
    execute("sh", "-c", "xclip -selection clipboard -t image/png x.png >/dev/null 2>&1")
    with Tmux(chat.will("A dot.").environment()) as screen:
        screen.zsmith("code", "--mode", "manual").expect(IDLE).send("/paste What is it?").expect(
            "[#file:"
        )
        settled(screen.keys("Enter"), "A dot.")
    assert [part["type"] for part in prompts(chat)[0]] == ["image_url", "text"]


def test_a_running_command_shows_the_end_of_its_output(chat, screen):
    chat.will(call("shell", command="seq 100 120; sleep 300", read_only=True))
    screen.zsmith("code", "go").expect("  119").expect("running shell")
    assert "  116" not in screen.screen()
    settled(screen.keys("C-c"), "Stopped.")


def test_an_image_that_is_named_during_a_turn_gets_a_turn_of_its_own(chat, screen, work):
    write(work / "p.png", PNG)
    wait = call("shell", command="until [ -e go ]; do sleep 0.1; done")
    chat.will(wait, "First.", "Seen.")
    screen.zsmith("code", "go").expect("Allow?").send("Y").expect("running shell")
    screen.send("Describe p.png").expect("queued: Describe"), write(work / "go", "")
    settled(screen, "Seen.")
    assert [part["type"] for part in prompts(chat)[1]] == ["image_url", "text"]


def test_an_edit_is_refused_if_its_file_is_saved_during_the_question(chat, screen, work):
    write(work / "a.txt", "one\n")
    chat.will(call("edit_file", path="a.txt", content="two\n"), "Over.")
    screen.zsmith("code", "go").expect("Allow?")
    write(work / "a.txt", "mine\n")
    settled(screen.send("y"), "Over.")
    assert (work / "a.txt").read_text() == "mine\n" and "has changed while" in told(chat)[0]
