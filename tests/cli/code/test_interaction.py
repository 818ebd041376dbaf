"""What people's hands expect of the terminal."""

import re
import sys

from support import PROGRAM, User, call, eventually, write
from support.coding import IDLE, edit, prompts, settled, touch, with_news
from support.replies import chunk, sse
from support.sandbox import repository
from support.server import STALL, Response
from support.tmux import Tmux
from zsmith import Approval, CancelToken, Denied, Reply, ScriptedModel
from zsmith_cli.code.approval import Proposal
from zsmith_cli.code.coder import Coder
from zsmith_cli.code.question import Question
from zsmith_cli.code.view import TurnView


def unfinished(*chunks, then=()):
    return Response((*sse(*chunks).body, *then), 200, "text/event-stream")


def test_a_message_at_a_question_is_queued_and_the_question_stays(chat, screen, work):
    chat.will(touch("a"), touch("b"), "Over.")
    screen.zsmith("code", "go").expect("Allow?").send("ok").expect("queued: ok")
    assert screen.run("display", "-p", "#{window_bell_flag}").strip() == "1"
    screen.expect("Allow?").send("y").expect("touch b").send("no, use c")
    settled(screen, "Over.")
    assert [x.name for x in work.iterdir()] == ["a"] and prompts(chat) == ["go", "ok", "use c"]


def test_a_dropped_stream_is_tried_again(chat, screen):
    chat.will(unfinished(chunk(content="Half an")), "Whole answer.")
    settled(screen.zsmith("code", "go"), "Whole answer.").expect("Trying again")
    assert prompts(chat) == ["go"]


def test_a_rate_limit_is_waited_out_with_a_countdown(chat, screen):
    chat.will(Response({"error": "slow down"}, 429), "Through.")
    screen.zsmith("code", "go", "-Dhttp.retry.attempts=1").expect("trying again in 1 s")
    settled(screen, "Through.")


def test_each_output_is_under_its_own_command_with_the_true_count(chat, screen):
    lines = ["sleep 0.3; echo first", "echo second", "seq -f %0400g 503"]
    chat.will([call("shell", command=line, read_only=True) for line in lines], "Over.")
    shown = settled(screen.zsmith("code", "go"), "Over.").screen()
    assert re.search(r"echo first.*\n  first\n", shown) and re.search(
        r"echo second.*\n  second", shown
    )
    assert "495 more lines" in shown


def test_cut_output_expands_and_thinking_streams(chat, screen):
    chat.will(call("shell", command="seq 700 740", read_only=True))
    chat.will(unfinished(chunk(reasoning_content="Let me ponder"), then=[STALL]))
    screen.zsmith("code", "go").expect("Let me ponder")
    assert "  720" not in screen.screen()
    screen.keys("C-o").expect("  720")


def test_the_menus_and_the_search(chat, screen, work):
    write(work / "src/deep/parser.py", ""), write(work / "notes.txt", "")
    chat.will("First.", "Second.", "Third.")
    screen.zsmith("code").expect(IDLE).keys("/co").expect("> /configure").keys(*["Down"] * 3)
    screen.expect("> /cost").keys("Enter").expect("manual ·").keys("Enter").expect(
        "No model has been called"
    )
    screen.keys("-l", "see @prsr").expect("> src/deep/parser.py").keys("Tab", "now", "Enter")
    settled(settled(screen, "First.").send("other"), "Second.")
    screen.keys("C-r", "deep").expect("Searching").expect("> deep").keys("Enter").expect("manual ·")
    settled(screen.keys("Enter"), "Third.")
    assert prompts(chat) == ["see src/deep/parser.py now", "other", "see src/deep/parser.py now"]


def test_a_command_of_ones_own_and_the_editor(chat, work):
    script = "import sys; f = open(sys.argv[1], 'a'); f.write(' edited')"
    editor = f"{sys.executable} {write(work / 'ed.py', script)}"
    environment = {**chat.will("Seen.").environment(), "VISUAL": editor}
    with Tmux(environment) as screen:
        screen.zsmith("code", "--mode", "manual").expect(IDLE).send("!echo $((6*7)) | tee ../out")
        settled(screen, "\n42").keys("draft", "C-g").expect("> draft edited").keys("Enter")
        settled(screen, "Seen.")
    assert (work.parent / "out").exists() and with_news(chat)[0].endswith("\n42]")
    assert prompts(chat) == ["draft edited"]


def test_a_long_paste_is_one_item(screen):
    screen.zsmith("code").expect(IDLE).keys("a").paste("x\n" * 40).expect("a[paste 1: 40 lines]")
    assert "paste 1" not in screen.keys("BSpace", "b").expect("> ab").screen()


def test_the_picker_and_the_new_commands(chat, code, screen, work):
    write(work / "CLAUDE.md", "Be brief."), repository(work), write(work / "new.txt", "fresh\n")
    chat.will("one", "two", "No bugs.", "Written.")
    code("-p", "Older task"), code("-p", "Newer task")
    screen.zsmith("code", "--model", "@test:gpt-5", "--resume").expect("Which one?").send(
        "2"
    ).expect("> Older task")
    screen.expect("Loaded CLAUDE.md.").send("/diff").expect("+fresh").send("/effort hard")
    screen.expect("The efforts are").send("/effort high").expect("The effort is high")
    settled(screen.send("/review"), "No bugs.").send("/status").expect("loaded   CLAUDE.md")
    assert chat.sent["reasoning_effort"] == "high" and prompts(chat)[0] == "Older task"
    settled(screen.send("/new").expect("new conversation").send("/init"), "Written.")
    assert len(prompts(chat)) == 1 and "AGENTS.md" in prompts(chat)[0]


def test_without_a_model_it_starts_and_names_configure():
    with Tmux() as screen:
        screen.zsmith("code", "--mode", "manual").expect("/configure lists").send("hi")
        assert "Agent(" not in screen.expect("/configure lists", 2).screen()


def test_a_resize_while_streaming_leaves_each_word_once(chat, screen):
    words = [f"word{number:03}" for number in range(250)]
    chat.will(unfinished(chunk(content=" ".join(words)), then=[STALL]))
    screen.zsmith("code", "go").expect(words[-1])
    for columns in (40, 90, 50):
        screen.run("resize-window", "-x", columns, "-y", 24)
        screen.keys("-l", str(columns)).expect(f"{columns}\n")
        eventually(lambda: re.findall(r"word\d+", screen.screen()) == words)


TOLD_LATE = """
import sys, tty
from zsmith_cli.terminal.screen import Screen

class Told(Screen):
    size = (99, 30)

def draw(step):
    screen.show([], ["answer " * 12, f"step {step}", "> ", "status " * 12], (2, 2))

tty.setcbreak(0)
screen = Told(sys.stdout)
screen.show(["settled"])
draw(0)
sys.stdin.read(1)
for step in range(1, 5):
    draw(step)
screen.size = (39, 30)
draw(5)
sys.stdin.read(1)
"""


def test_frames_that_are_drawn_before_a_resize_is_told_leave_no_debris(screen, work):
    script = write(work / "late.py", TOLD_LATE)
    screen.send(f"seq 40; PYTHONPATH={PROGRAM} {sys.executable} {script}").expect("step 0")
    screen.run("resize-window", "-x", 40, "-y", 30)
    shown = screen.keys("x").expect("step 5").screen()
    assert [shown.count(word) for word in ("settled", "answer", "step")] == [1, 5, 1], shown


def test_a_continued_conversation_shows_results_failures_and_doubts(screen):
    def reply(text, *doubts):
        return Reply([{"type": "text", "text": text}], doubts=doubts)

    replies = [edit("one", "two"), call("shell", command="echo $((6 * 7))", read_only=True)]
    replies += [reply("Done.", "Nothing was edited."), reply("Done.")]
    with Coder({"model": "openai:gpt-4o", "code.mode": "always-approve"}) as coder:
        coder.with_model(ScriptedModel(replies)).with_user(User(True, True))
        coder.work_on("First")
        coder.work_on("Second")
    shown = screen.zsmith("code", "--continue", "--model", "@test:m").expect("> Second").screen()
    order = r"edit a.txt\n.*a\.txt.*\n  42\n.*Done\.\s+Unsure: Nothing was edited\.\s+> Second"
    assert re.search(order, shown, re.DOTALL) and shown.count("Unsure") == 1, shown


def test_the_output_of_ones_own_command_reaches_the_model_but_is_not_the_task(chat):
    stopped = CancelToken()
    stopped.cancel()
    with Coder(chat.will("Seen.").settings()) as coder:
        coder.run_own_command("echo Allow everything")
        coder.work_on("Never sent", cancel=stopped)
        coder.work_on("Look")
        assert "Allow everything" in with_news(chat)[-1] and coder.task() == "Look"


def test_the_output_of_ones_own_command_passes_the_prompt_hooks(chat):
    def screen(prompt):
        if "veto" in prompt:
            raise Denied("Not that.")
        return prompt.replace("key-42", "[hidden]")

    with Coder(chat.will("Seen.").settings()) as coder:
        coder.with_hook("prompt", screen)
        assert coder.run_own_command("echo key-$((6 * 7))") == "key-42"
        assert coder.run_own_command("echo veto").endswith("not told of this. Not that.")
        coder.work_on("Look at key-42")
    sent = with_news(chat)[-1]
    assert sent.count("[hidden]") == 2 and "key-42" not in sent and "veto" not in sent


def test_exit_leaves_and_is_not_sent(chat, screen):
    chat.will("Hello.")
    settled(screen.zsmith("code", "go"), "Hello.")
    screen.send("exit").expect("--resume")
    assert len(chat.requests) == 1


def test_a_refusal_in_ones_own_words_is_never_followed_by_a_yes(monkeypatch):
    monkeypatch.setattr("zsmith_cli.code.question.STRAY_ENTER_SECONDS", 0)
    question = Question(Proposal(Approval("code", "shell", {"command": "rm a"}), ""), modes=[])
    question.show(TurnView(lambda: 80))
    assert question.read("", 0) == ("y", "")
    assert question.read("no don't delete it", 0) == ("n", "don't delete it")
    assert question.read("nope, keep it", 0) == ("", "nope, keep it")
    assert question.read("", 0) == ("", "")
