"""The mode `workspace`, approvals that last, and /undo."""

import sys

import pytest

import zsmith
from support import call, command, engines, execute, write
from support.coding import IDLE, edit, settled, told, touch, with_news
from support.sandbox import GIT, repository
from support.tmux import Tmux
from zsmith_cli.code.allowed import AllowedCommands, kinds_of

TEST = f"{sys.executable} -B -m pytest -q -p no:cacheprovider"


@pytest.fixture(autouse=True)
def sandbox():
    engines.require(not zsmith.mechanism_problem("bubblewrap"), "a working bubblewrap")


def git(*arguments):
    return execute("git", *arguments).stdout


def test_a_fix_a_test_and_a_commit_need_no_approval_and_are_undone_after_a_resume(chat, work, home):
    write(work / "sums.py", "def add(a, b):\n    return a - b\n")
    write(work / "old.sh", "echo old\n").chmod(0o755)
    repository(work)
    write(work / "mine.txt", "not committed\n")
    first = git("log", "--all")
    test = "from sums import add\n\n\ndef test_add():\n    assert add(2, 2) == 4\n"
    chat.will(call("edit_file", path="tests/test_sums.py", content=test))
    chat.will(edit("a - b", "a + b", "sums.py"), call("shell", command=TEST))
    chat.will(
        call("shell", command=f"git rm -q old.sh && git add sums.py tests && {GIT} commit -m fix")
    )
    chat.will(call("shell", command="mkdir -p made/deep && echo x > made/deep/x"), "Fixed.")
    with Tmux(chat.environment(), 80, 24) as screen:
        screen.zsmith("code", "Fix add.").expect("Work in this mode").send("y")
        settled(screen, "Fixed.").expect("workspace · ").keys("C-d").expect("--resume")
        assert "Allow" not in screen.screen() and "2 passed" in told(chat)[2]
        history = git("log", "--all")
        screen.send("clear").zsmith("code", "-c").expect("workspace · ").send("/undo")
        screen.expect("Go on?").send("y")
        screen.expect("Undid the changes to made/deep/x, old.sh, sums.py, tests/test_sums.py, ")
    assert "fix" in history and git("status", "--short") == "?? mine.txt\n"
    assert git("log", "--all") == first and "a - b" in (work / "sums.py").read_text()
    names = [".git", "mine.txt", "old.sh", "sums.py", "test_it.py"]
    assert sorted(x.name for x in work.iterdir()) == names
    assert (work / "old.sh").stat().st_mode & 0o777 == 0o755
    assert "code.interactive.mode=workspace" in (home / "code/app.properties").read_text()


def test_what_is_remembered_does_not_count_without_a_terminal(chat, code, work, home):
    write(home / "code/app.properties", "code.interactive.mode=workspace")
    chat.will(touch("a"), "done")
    assert code("-p", "go").returncode == 0 and not (work / "a").exists()


def test_leaving_the_sandbox_asks_with_the_models_reason(chat, screen, work):
    leave = touch("../e", unconfined=True, reason="The cache lies outside.")
    chat.will(touch("a"), leave, call("browser_open", url="http://127.0.0.1:9"), "Over.")
    screen.zsmith("code", "--mode", "workspace", "go").expect("The model says: The cache lies")
    screen.expect("Allow?").send("n").expect("works outside the sandbox").send("n")
    settled(screen, "Over.")
    assert (work / "a").exists() and not (work.parent / "e").exists()
    assert "runs unasked" in with_news(chat)[0]


def test_there_is_no_such_mode_without_a_sandbox(code):
    done = code("-p", "go", "--mode", "workspace", "-Dconfine.mode=off")
    assert done.returncode == 1 and "needs a sandbox" in done.stderr


def test_commands_of_one_kind_are_allowed_for_one_project(chat, screen, work, tmp_path):
    both = call("shell", command="touch c && rm a")
    chat.will(touch("a"), touch("b"), both, touch("../d", unconfined=True), "Over.")
    screen.zsmith("code", "go").expect("always touch in this project").send("p")
    screen.expect("always touch, rm in").send("n").expect("past the sandbox").send("n")
    settled(screen, "Over.").send("/status").expect("allowed  touch")
    assert sorted(x.name for x in work.iterdir()) == ["a", "b"]
    other = write(tmp_path / "other/x", "").parent
    for folder in (work, other):
        command("code", "-p", "go", env=chat.will(touch("e"), "ok").environment(), cwd=folder)
    assert (work / "e").exists() and not (other / "e").exists()


@pytest.mark.parametrize(
    ("line", "kinds"),
    [
        ("cd src && git commit -m 'a b' | tail -3", ["git commit", "tail"]),
        (".venv/bin/python -m pytest -q", [".venv/bin/python -m pytest"]),
        ("uv run pytest -q", ["uv run pytest"]),
        ("/usr/bin/git status", ["/usr/bin/git status"]),
        *(
            (x, [])
            for x in (
                "uv run python x.py",
                "npm exec -- x",
                "bash -c x",
                "python x.py",
                "A=1 make",
                "git -c a=b log",
                "ls $(x)",
                "if true; then rm -r src; fi",
                "while true; do ls; done",
                "uv tool run ruff",
            )
        ),
    ],
)
def test_the_kind_of_a_command(line, kinds):
    assert kinds_of(line) == kinds


@pytest.mark.parametrize(
    ("allowed", "same_kind", "destructive"),
    [
        ("git checkout -b x", "git checkout -b y", "git checkout -- ."),
        ("git checkout -b x", "git checkout -b y main", "git checkout src/a.py"),
        ("git branch x", "git branch y", "git branch -D x"),
        ("git stash", "git stash", "git stash clear"),
        ("git reset HEAD f", "git reset HEAD g", "git reset --hard"),
        ("git commit -m x", "git commit -am y", "git commit --amend -m y"),
        ("git push origin x", "git push origin y", "git push origin +y"),
        ("rm a", "rm b", "rm -rf src"),
        ("sed -n 1p a", "sed -n 2p b", "sed -i d a"),
    ],
)
def test_allowing_a_command_does_not_allow_its_destructive_form(
    work, allowed, same_kind, destructive
):
    commands = AllowedCommands(str(work))
    commands.add(kinds_of(allowed))
    assert commands.cover(kinds_of(same_kind)) and not commands.cover(kinds_of(destructive))


@pytest.mark.parametrize(("answer", "text"), [("y", "three\n"), ("n", "one\n")])
def test_one_question_covers_the_edits_of_a_reply(chat, screen, work, answer, text):
    write(work / "a.txt", "one\n")
    chat.will([edit("one", "two"), edit("two", "three"), edit("", "x", "b"), touch("c")], "Over.")
    screen.zsmith("code", "go").expect("Allow these 3 edits?").expect("+three").send(answer)
    settled(screen.expect("$ touch c").expect("Allow?").send("n"), "Over.")
    assert (work / "a.txt").read_text() == text and (work / "b").exists() == (answer == "y")
    assert screen.screen().count("+three") == 1


@pytest.mark.parametrize("line", ["rm .gitignore", "git add -f data", "mv data shown"])
def test_undo_keeps_what_was_only_ignored_before(chat, screen, work, line):
    write(work / ".gitignore", "data\n"), repository(work), write(work / "data", "precious")
    chat.will(call("shell", command=f"{line}; mv test_it.py moved.py"), "Over.", "Ok.")
    settled(screen.zsmith("code", "--mode", "workspace", "go"), "Over.").send("/undo")
    settled(screen.expect("Undid the changes").expect(IDLE).send("and?"), "Ok.")
    assert not (work / "moved.py").exists() and (work / "test_it.py").exists()
    assert (work / "data").read_text() == "precious"
    assert "undone" in with_news(chat)[-1]
