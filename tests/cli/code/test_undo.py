"""`/undo` and `/redo` at the terminal, after real commands in the sandbox."""

import os

import pytest

import zsmith
from support import call, engines, eventually, execute, write
from support.coding import IDLE, edit, prompts, settled
from support.sandbox import GIT, repository
from support.trees import git_state, tree_state


@pytest.fixture(autouse=True)
def project(work):
    engines.require(not zsmith.mechanism_problem("bubblewrap"), "a working bubblewrap")
    for name in ("CLAUDE.md", "src/a.py", "mine.py"):
        write(work / name, f"the only copy of {name}\n")
    write(work / ".gitignore", ".env\nbig.bin\n")
    repository(work)
    write(work / ".env", "TOKEN=the only copy\n")


@pytest.fixture
def turn(chat, screen):
    def run(*steps, options=()):
        calls = [call("shell", command=x) if isinstance(x, str) else x for x in steps]
        chat.will(*calls, "Over.")
        return settled(screen.zsmith("code", "--mode", "workspace", *options, "go"), "Over.")

    return run


def state(work):
    return tree_state(work), git_state(work)


def undo(screen, answer=""):
    screen.send("/undo")
    if answer:
        screen.expect("Go on?").send(answer)
    return screen.expect("Undid the changes")


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("mv CLAUDE.md AGENTS.md && ln -s AGENTS.md CLAUDE.md", ""),
        ("mv CLAUDE.md x && mkdir CLAUDE.md && mv x CLAUDE.md/index.md", ""),
        ("mv .env settings.txt", ""),
        ("split -b 4M big.bin part && rm big.bin", "y"),
        ("mv src lib", ""),
        ("chmod +x mine.py && mkdir -p empty/deeper", ""),
    ],
)
def test_a_move_is_undone_whole_and_redone(turn, work, line, answer):
    write(work / "big.bin", os.urandom(6_000_000))
    before = state(work)
    screen = turn(line)
    after = state(work)
    undo(screen, answer)
    assert state(work) == before != after
    screen.send("/redo").expect("Redid the changes")
    assert state(work) == after


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("git checkout -q other", "y"),
        ("git branch -D other", ""),
        ("git stash clear", ""),
        ("git reset -q --hard other", "y"),
        (f"git add . && {GIT} commit -qm all", "y"),
    ],
)
def test_gits_refs_and_stash_are_undone(turn, work, line, answer):
    setup = f"""git checkout -qb other && echo other > mine.py && {GIT} commit -qam other
    git checkout -q - && echo stashed > mine.py && {GIT} stash -q && echo unsaved >> CLAUDE.md"""
    execute("sh", "-ec", setup)
    before = state(work)
    screen = turn(line)
    assert state(work) != before
    undo(screen, answer)
    assert state(work) == before


def saves_during_the_tests(chat, screen, work):
    tests = call("shell", command="touch started; until [ -e new.py ]; do sleep 0.05; done; rm st*")
    chat.will(edit("only", "one", "src/a.py"), tests, "Over.")
    screen.zsmith("code", "--mode", "workspace", "go")
    eventually((work / "started").exists)
    write(work / "mine.py", "my own work")
    write(work / "new.py", "more of it")
    settled(screen, "Over.").send("/undo").expect("may be your own work").expect("Go on?")
    assert "  mine.py\n  new.py" in screen.screen() and "one" in (work / "src/a.py").read_text()


def test_what_the_user_saved_meanwhile_is_asked_about_and_can_be_brought_back(chat, screen, work):
    saves_during_the_tests(chat, screen, work)
    screen.send("y").expect("Undid the changes")
    assert not (work / "new.py").exists()
    screen.keys("C-d").expect("--resume").zsmith("code", "-c", "--mode", "workspace")
    screen.expect(IDLE).send("/redo").expect("Redid the changes")
    assert [(work / x).read_text() for x in ("mine.py", "new.py")] == ["my own work", "more of it"]


def test_the_users_own_work_can_be_kept(chat, screen, work):
    saves_during_the_tests(chat, screen, work)
    screen.send("k").expect("Undid the changes to src/a.py. Left as they were: mine.py, new.py.")
    assert (work / "mine.py").read_text() == "my own work" and (work / "new.py").exists()
    assert "only" in (work / "src/a.py").read_text()


def test_any_other_line_leaves_all_as_it_is(chat, screen, work):
    saves_during_the_tests(chat, screen, work)
    chat.will("Because.")
    settled(screen.send("why?"), "Because.")
    assert (work / "new.py").exists() and prompts(chat)[-1] == "why?"


def test_ignored_files_come_back_and_the_turn_before_stays(turn, chat, work):
    screen = turn(edit("only", "fixed", "src/a.py"))
    chat.will(call("shell", command="git clean -fdX"), "Clean.")
    settled(screen.send("tidy"), "Clean.")
    assert not (work / ".env").exists()
    undo(screen)
    assert "only copy" in (work / ".env").read_text() and "fixed" in (work / "src/a.py").read_text()


def test_an_earlier_turn_is_undone_only_when_asked(turn, chat, work):
    screen = turn(edit("only", "fixed", "src/a.py"))
    chat.will("Nothing to do.")
    settled(screen.send("and?"), "Nothing to do.").send("/undo")
    screen.expect('The last turn changed no file. An earlier one, "go", did.').expect("Go on?")
    assert "fixed" in (work / "src/a.py").read_text()
    screen.send("y").expect("Undid the changes to src/a.py.")


def test_what_cannot_be_restored_is_named_and_its_remains_stay(turn, work):
    data = write(work / "big.bin", os.urandom(6_000_000)).read_bytes()
    line = "split -b 4M big.bin part && rm big.bin mine.py"
    screen = turn(line, options=["-Dcode.undo.max.bytes=5000000"])
    after = state(work)
    screen.send("/undo").expect("These cannot be restored: big.bin.").expect("Go on?")
    assert state(work) == after
    screen.send("y").expect("Undid the changes to mine.py.")
    assert (work / "partaa").read_bytes() + (work / "partab").read_bytes() == data


def test_a_command_that_zsmith_did_not_live_to_see_end_is_undone(chat, screen, work):
    before = state(work)
    chat.will(call("shell", command="rm -r src .env; sleep 300"))
    screen.zsmith("code", "--mode", "workspace", "go")
    eventually(lambda: not (work / ".env").exists())
    screen.kill_program()
    screen.send("clear").zsmith("code", "-c", "--mode", "workspace").expect("sleep 300")
    undo(screen.expect("workspace · "))
    assert state(work) == before


def test_what_a_server_writes_between_calls_is_undone(turn, work):
    before = state(work)
    late = "echo up; until [ -e go ]; do sleep 0.05; done; rm .env go; sleep 300"
    waiting = call("shell", command="while [ -e .env ]; do sleep 0.05; done", read_only=True)
    undo(turn(call("shell", command=late, interactive=True), edit("", "x", "go"), waiting))
    assert state(work) == before
