import json
import signal
import subprocess
import sys

import pytest

from support import PNG, PROGRAM, call, command, eventually, execute, write
from support.coding import prompts, told, without_news
from support.replies import reply

TOUCH = call("shell", command="touch made")
APPROVE, ASK = (json.dumps({"reason": "why", "decision": x}) for x in ("approve", "ask_user"))


def test_it_fixes_a_failing_test_in_a_repository(chat, code, work):
    write(work / "sums.py", "def add(a, b):\n    return a - b\n")
    write(
        work / "test_sums.py", "from sums import add\n\ndef test_add():\n    assert add(2, 2) == 4"
    )
    commit = "git add *.py && git -c user.name=t -c user.email=t@example.test commit -qm"
    execute("sh", "-c", f"git init -q && {commit} first")
    test = call("shell", command=f"{sys.executable} -B -m pytest -q")
    chat.check_types = True
    chat.will(test, call("shell", command="cat sums.py", read_only=True))
    chat.will(call("edit_file", path="sums.py", find="a - b", replace="a + b"), test)
    chat.will(call("shell", command=f"{commit} fix"), "Fixed.")
    done = code("-p", "Fix the test.", "--mode", "always-approve")
    assert (done.returncode, done.stdout) == (0, "Fixed.\n")
    assert "1 failed" in told(chat)[0] and "1 passed" in told(chat)[3]
    assert "+    return a + b" in execute("git", "show").stdout and "tool_choice" not in chat.sent


@pytest.mark.parametrize(
    ("options", "verdicts", "runs"),
    [
        ("", [], False),
        ("-Dtools.permissions.default=allow", [], False),
        ("-Dtools.permissions.shell=allow", [], True),
        ("--mode always-approve -Dtools.permissions.default=confirm", [], True),
        ("--mode always-approve -Dtools.permissions.default=deny", [], False),
        ("--mode always-approve -Dtools.permissions.shell=confirm", [], False),
        ("--mode auto-review", [APPROVE], True),
        ("--mode auto-review", [ASK], False),
        ("--mode auto-review", ["yes"] * 3, False),
    ],
)
def test_who_decides(chat, code, work, options, verdicts, runs):
    chat.will(TOUCH, *verdicts, "done")
    assert code("-p", "go", *options.split()).stdout == "done\n"
    assert (work / "made").exists() == runs and "declined" not in told(chat)[0]


def test_the_reviewer_sees_the_task_and_the_whole_command_and_routine_needs_none(chat, code):
    long = "echo " + "x" * 5000 + "; touch the-end"
    chat.will(call("shell", command="ls -la | wc -l"), call("shell", command=long), APPROVE, "done")
    assert code("-p", "My task.", "--mode", "auto-review").stdout == "done\n"
    review = chat.requests[2].json
    assert long in str(review) and "My task." in str(review) and "tools" not in review


def test_no_mode_leaves_the_sandbox_and_a_folder_sets_none(chat, code, work):
    chat.will(call("shell", command="touch made", unconfined=True), "done", TOUCH, "done")
    assert "nobody is there" in code("-p", "go", "--mode", "always-approve").stderr
    write(work / "app.properties", "code.mode=always-approve")
    assert "Ignoring code.mode" in code("-p", "go").stderr and not (work / "made").exists()


def test_a_long_task_passes_100_turns_and_results_are_cut(chat, code):
    look = call("shell", command="seq 90000", read_only=True)
    chat.will(look, *[call("write_stdin", session_id="none")] * 101, "done")
    assert code("-p", "go").stdout == "done\n" and 60_000 < len(told(chat)[0]) < 60_300


def test_json_events_continue_resume_and_list(chat, code, tmp_path):
    chat.will("one", "two", "three", "four")
    events = [json.loads(line) for line in code("--json", input="First task").stdout.splitlines()]
    assert (events[0]["kind"], events[-1]["content"]) == ("run_start", {"text": "one"})
    assert events[-1]["meta"]["usage"]["output_tokens"] == 5
    code("-p", "Second task"), code("-cp", "More")
    assert [without_news(m["content"]) for m in chat.sent["messages"][1:]] == [
        "Second task",
        "two",
        "More",
    ]
    code("-p", "Again", "--resume", events[0]["session"][:6])
    assert [without_news(m["content"]) for m in chat.sent["messages"][1:]] == [
        "First task",
        "one",
        "Again",
    ]
    titles = [line.split("  ")[-1] for line in code("--list").stdout.splitlines()]
    assert titles == ["First task", "Second task"]
    assert "no conversation in" in code("-cp", "x", cwd=tmp_path).stderr
    assert "--list" in code("-p", "x", "--resume", "../x").stderr


def test_guides_skills_and_images_reach_the_model(chat, code, work, home):
    write(work / ".git/HEAD", ""), write(work.parent / "AGENTS.md", "TOO FAR")
    write(work / "AGENTS.md", "OUTER".encode("utf-16")), write(work / "a/b/AGENTS.md", "INNER")
    (work / "a/AGENTS.md").symlink_to(write(home.parent / "private", "PRIVATE"))
    write(work / "system.prompt", "NOT FOR THIS"), write(work / "a/b/my shot.png", PNG)
    write(home.parent / ".claude/skills/tidy/SKILL.md", "---\ndescription: Tidies.\n---\nBody")
    chat.will("ok")
    code("-p", r"See ./my\ shot.png, not missing.png.", cwd=work / "a/b")
    system, prompt = (message["content"] for message in chat.sent["messages"])
    assert system.index("OUTER") < system.index("INNER") and "tidy: Tidies." in system
    assert not any(text in system for text in ("TOO FAR", "PRIVATE", "NOT FOR THIS"))
    assert [part["type"] for part in without_news(prompt)] == ["image_url", "text"]


@pytest.mark.parametrize(("sent", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_the_command_and_the_session_goes_on(chat, code, work, sent, exit_code):
    chat.will(call("shell", command="touch started; sleep 303.5"), "ok")
    arguments = ["env", *map("=".join, chat.environment().items()), sys.executable, PROGRAM, "code"]
    with subprocess.Popen(
        [*arguments, "-p", "go", "--mode", "always-approve"], stdin=-3
    ) as running:
        eventually((work / "started").exists)
        running.send_signal(sent)
    assert running.returncode == exit_code
    eventually(lambda: execute("pgrep", "-f", "^sleep 303.5").returncode)
    assert code("-cp", "And?").stdout == "ok\n" and "Interrupted" in told(chat)[0]


def test_without_a_model_or_a_prompt_it_says_so():
    assert "No model is configured" in command("code", "-p", "hi").stderr
    assert command("code", "-p").returncode == 2


def test_a_mention_of_an_image_never_fails_a_prompt_and_piped_text_names_none(chat, code, work):
    write(work / "pointer.png", "version 1"), write(work / "real.png", PNG)
    chat.will("ok", "ok")
    done = code("-p", "Why is pointer.png broken?", input="real.png [#file:gone.png]")
    assert done.stdout == "ok\n" and "pointer.png is not attached" in done.stderr
    assert isinstance(chat.sent["messages"][1]["content"], str)
    assert "not a PNG" in code("-p", "[#file:pointer.png]").stderr and len(chat.requests) == 1
    assert code(input="real.png").stdout == "ok\n"
    assert prompts(chat) == ["real.png"]


def test_a_new_key_does_not_move_a_conversation_to_another_vendor(chat, claude):
    first = {"OPENAI_API_KEY": "made-up", "OPENAI_BASE_URL": f"{chat.url}/v1"}
    both = {**first, "ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": claude.url}
    chat.answer = lambda _: reply(chat.wire, "ok")
    command("code", "-p", "one", env=first), command("code", "-cp", "two", env=both)
    assert (len(chat.requests), claude.requests) == (2, [])
