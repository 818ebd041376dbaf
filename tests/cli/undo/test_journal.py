"""The journal of turns, on seeded random work and at its limits."""

import errno
import os
import random
import shutil
import time

import pytest

import zsmith
from support import execute, write
from support.sandbox import GIT, repository
from support.trees import git_state, tree_state
from zsmith_cli.undo import journal as journal_module
from zsmith_cli.undo.dialogue import UndoDialogue
from zsmith_cli.undo.journal import Journal

CASES = int(os.environ.get("ZSMITH_TEST_UNDO_CASES", "60"))
NAMES = ["a", "b.txt", "ignored", "d", "d/a", "d/e", "d/e/f", "sp ace", "ü", "d/ignored"]
FILE_WORK = [
    "echo {text} > {one}",
    "echo {text} >> {one}",
    "head -c 1100000 /dev/urandom > {one}",
    "rm -rf {one}",
    "mv -T {one} {other}",
    "mv {one} {other}",
    "cp -a {one} {other}",
    "mkdir -p {one}",
    "rm -rf {one} && mkdir -p {one} && echo {text} > {one}/a",
    "rm -rf {one} && echo {text} > {one}",
    "mv -T {one} {other} && ln -s {other} {one}",
    "ln -sfT ../nowhere {one}",
    "ln {one} {other}",
    "chmod u+x,o-r {one}",
    "cp -p {one} .times && echo {text} | dd of={one} conv=notrunc && touch -r .times {one}",
    "split -b 600000 {one} part && rm {one}",
]
GIT_WORK = [
    "git add -A && {git} commit -m {text}",
    "{git} commit --amend -am {text}",
    "git add {one}",
    "git rm -rf {one}",
    "git checkout -b {branch}",
    "git checkout -f {branch}",
    "git checkout --detach",
    "git branch -D {branch}",
    "git branch -M {branch}",
    "git tag -f v-{branch}",
    "{git} stash -u",
    "{git} stash pop",
    "git stash clear",
    "git reset --hard HEAD~",
    "git reset --hard {branch}",
    "git clean -ffdx",
    "{git} merge {branch} -m {text}",
    "git pack-refs --all",
    "git reflog expire --expire=now --all && git gc --prune=now",
    "git init {one} && {git} -C {one} commit --allow-empty -m {text}",
    "rm -rf .git",
    "git init",
    "git status",
]


def random_work(chance, steps):
    lines = []
    for _ in range(steps):
        one, other = (f"'{name}'" for name in chance.sample(NAMES, 2))
        line = chance.choice(chance.choice([FILE_WORK, GIT_WORK]))
        branch = chance.choice(["x", "y", "master"])
        text = chance.randrange(1000)
        lines.append(line.format(one=one, other=other, text=text, branch=branch, git=GIT))
    return "\n".join(lines)


def opened(tree, **settings):
    journal = Journal(str(tree), zsmith.Config("code", settings))
    journal.open("one")
    return journal


def as_a_turn(journal, tree, *scripts):
    with journal.noting_turn("work"):
        for script in scripts:
            with journal.noting_command():
                execute("sh", "-c", script, cwd=tree, input=b"")


def state(tree):
    return tree_state(tree), git_state(tree)


def say(journal, *answers, is_redo=False):
    dialogue = UndoDialogue(journal, is_redo, zsmith.do_nothing)
    said = dialogue.start()
    for answer in answers:
        said = dialogue.answer(answer) if dialogue.question else said
    return said


@pytest.mark.parametrize("seed", range(CASES))
def test_a_random_turn_is_undone_whole_or_not_at_all_and_redone(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    if seed % 2:  # files then count as settled, and are not read again unless their times change
        monkeypatch.setattr(zsmith, "_UNSETTLED_NANOSECONDS", 20_000_000)
    if seed % 4 == 3:  # as on other systems
        monkeypatch.setattr(zsmith, "_working_statx", lambda: None)
    tree = write(tmp_path / "deep/down/tree/.gitignore", "ignored\n").parent
    write(tree / "a", "a"), write(tree / "d/e/f", "f"), write(tree / "ignored", "mine")
    repository(tree)
    execute("sh", "-c", random_work(chance, 8).replace("rm -rf .git", ":"), cwd=tree, input=b"")
    time.sleep(0.03)
    settings = {"code.undo.max.bytes": chance.choice([10**9, 10**9, 1_400_000])}
    before = state(tree)
    scripts = [random_work(chance, chance.randint(1, 4)) for _ in range(chance.randint(1, 3))]
    as_a_turn(opened(tree, **settings), tree, *scripts)
    after = state(tree)
    journal = opened(tree, **settings)
    reversal = journal.plan()
    if reversal and (reversal.missing or reversal.turn.gaps):
        assert settings["code.undo.max.bytes"] < 10**9, reversal.missing
        assert "cannot be restored" in say(journal) and state(tree) == after
        say(journal, "y")
    else:
        say(journal, "y")
        assert state(tree) == before, scripts
    assert "Go on?" not in say(opened(tree, **settings), is_redo=True)
    assert state(tree) == after, scripts
    shutil.rmtree(tmp_path)


def test_a_working_folder_that_was_empty_stays(work):
    repository(work)
    (work / "new").mkdir()
    journal = opened(work / "new")
    as_a_turn(journal, work, "echo a > new/f.txt")
    assert say(journal, "y").startswith("Undid the changes to f.txt.") and (work / "new").is_dir()


def test_a_file_past_the_budget_is_moved_back(work):
    big = write(work / "big", os.urandom(2_000_000))
    before = tree_state(work)
    journal = opened(work, **{"code.undo.max.bytes": 1_000_000})
    as_a_turn(journal, work, "mkdir data && mv big data/")
    assert say(journal).startswith("Undid") and tree_state(work) == before
    assert say(journal, is_redo=True).startswith("Redid") and not big.exists()


def test_a_failure_half_way_changes_nothing(work, monkeypatch):
    write(work / "a", "a"), write(work / "b/c", "c"), write(work / "z", "z")
    journal = opened(work)
    as_a_turn(journal, work, "echo 1 > a; mv b moved; ln -s a b; echo 2 > z")
    after = tree_state(work)
    copy = shutil.copyfile

    def fail_on_the_last(source, target):
        if zsmith.small_text(source) == "z":
            raise OSError(28, "No space left on device")
        return copy(source, target)

    monkeypatch.setattr(shutil, "copyfile", fail_on_the_last)
    with pytest.raises(zsmith.ToolError, match=r"No space left on device\. Nothing changed"):
        say(journal, "y")
    assert tree_state(work) == after and journal.plan(is_redo=True) is None


def test_nothing_is_written_through_a_link_that_came_later(work, tmp_path):
    write(work / "d/a", "before")
    outside = write(tmp_path / "outside/a", "not ours")
    journal = opened(work)
    as_a_turn(journal, work, "echo after > d/a")
    shutil.rmtree(work / "d")
    (work / "d").symlink_to(outside.parent)
    assert "have changed since" in say(journal)
    say(journal, "y")
    assert (outside.read_text(), (work / "d/a").read_text()) == ("not ours", "before")


def test_a_save_during_the_question_is_asked_about_too(work):
    write(work / "a", "a")
    journal = opened(work)
    as_a_turn(journal, work, "echo new > b; rm a")
    dialogue = UndoDialogue(journal, False, zsmith.do_nothing)
    dialogue.start()
    write(work / "a", "mine")
    assert "changed since:\n  a" in dialogue.answer("y") and (work / "a").read_text() == "mine"


def test_caches_are_not_looked_into_and_their_loss_is_said(work):
    write(work / "target/CACHEDIR.TAG", "")
    journal = opened(work)
    as_a_turn(journal, work, "touch target/a.o")
    assert journal.plan() is None
    as_a_turn(journal, work, "rm -r target; mkdir .mypy_cache; touch .mypy_cache/CACHEDIR.TAG")
    assert "Caches are not restored: target." in say(journal, "y") and not os.listdir(work)


def test_a_mark_does_not_put_a_change_out_of_sight(work):
    write(work / "src/a", "a")
    before = tree_state(work)
    journal = opened(work)
    as_a_turn(journal, work, "touch src/CACHEDIR.TAG; rm src/a")
    say(journal, "y")
    assert tree_state(work) == before


def test_folders_past_the_limit_of_files_are_named(work, monkeypatch):
    monkeypatch.setattr(journal_module, "MOST_RECORDED_ENTRIES", 5)
    for number in range(9):
        write(work / f"data/{number}", "x")
    journal = opened(work)
    as_a_turn(journal, work, "mv data/1 one")
    assert "Not recorded" in say(journal) and "data" in say(journal) and (work / "one").exists()


def test_the_users_later_git_status_and_another_worktrees_commit_are_left_alone(work, tmp_path):
    repository(work)
    execute("git", "worktree", "add", "-b", "side", tmp_path / "side")
    journal = opened(work)
    theirs = f"{GIT} -C ../side commit --allow-empty -m theirs"
    as_a_turn(journal, work, f"git rm -q --cached test_it.py; {theirs}")
    execute("sh", "-c", "touch test_it.py; git status")
    assert say(journal).startswith("Undid the changes to git's index.")
    assert "theirs" in execute("git", "log", "side").stdout


def test_a_hook_or_an_ignore_rule_from_during_a_command_is_asked_about(work):
    repository(work)
    journal = opened(work)
    as_a_turn(journal, work, "echo x > .git/hooks/pre-push; echo secret >> .git/info/exclude")
    assert "  git's hooks/pre-push\n  git's info/exclude" in say(journal)


def test_gits_locks_and_another_worktrees_finished_merge_do_not_come_back(work, tmp_path):
    repository(work)
    execute("git", "worktree", "add", tmp_path / "side")
    gone = [write(work / ".git" / x, "") for x in ("index.lock", "worktrees/side/MERGE_HEAD")]
    journal = opened(work)
    as_a_turn(journal, work, f"rm test_it.py {gone[0]} {gone[1]}")
    assert say(journal).startswith("Undid") and not any(path.exists() for path in gone)


def test_a_worktree_that_the_turn_made_in_the_tree_is_undone_whole(work):
    repository(work)
    before = state(work), execute("git", "worktree", "list").stdout
    journal = opened(work)
    as_a_turn(journal, work, "git worktree add -b trial .trees/trial")
    say(journal, "y")
    assert (state(work), execute("git", "worktree", "list").stdout) == before


def test_a_file_that_once_missed_the_budget_is_copied_when_there_is_room(work):
    for number in range(70):
        write(work / f"tiny/{number}", "x")
    write(work / "main.py", "the largest")
    journal = opened(work, **{"code.undo.max.bytes": 1_000_000})
    as_a_turn(journal, work, "rm -r tiny")
    as_a_turn(journal, work, "rm main.py")
    assert say(journal).startswith("Undid the changes to main.py.")


def test_zsmiths_own_home_inside_the_tree_is_not_recorded(work, monkeypatch):
    monkeypatch.setenv("ZSMITH_HOME", str(write(work / "home/app.properties", "").parent))
    write(work / "a", "a")
    journal = opened(work)
    as_a_turn(journal, work, "rm a")
    assert say(journal).startswith("Undid the changes to a. ")


def test_what_has_no_copy_also_moves_between_disks(work, monkeypatch):
    def across_disks(source, target):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    write(work / "big", os.urandom(2_000_000))
    before = tree_state(work)
    journal = opened(work, **{"code.undo.max.bytes": 1_000_000})
    as_a_turn(
        journal, work, "mv big moved; mkdir -p c/d; touch c/CACHEDIR.TAG c/d/f; chmod 555 c/d"
    )
    after = tree_state(work)
    monkeypatch.setattr(os, "rename", across_disks)
    say(journal, "y")
    assert tree_state(work) == before
    say(journal, "y", is_redo=True)
    assert tree_state(work) == after


def test_an_edit_that_a_server_removes_at_once_is_not_brought_back(work, monkeypatch):
    record = zsmith.StateRecorder.record

    def record_and_lose_the_race(*arguments, **options):
        state = record(*arguments, **options)
        (work / "go").unlink(missing_ok=True)
        return state

    journal = opened(work)
    journal.has_background = True
    monkeypatch.setattr(zsmith.StateRecorder, "record", record_and_lose_the_race)
    with journal.noting_turn("turn"), journal.noting_edits([str(work / "go")]):
        write(work / "go", "x")
    assert journal.plan() is None


def test_a_branch_that_git_has_packed_since_is_not_claimed_to_be_undone(work):
    repository(work)
    journal = opened(work)
    as_a_turn(journal, work, "git branch new")
    execute("git", "pack-refs", "--all")
    assert "cannot be restored: the branch new" in say(journal)


def test_copies_go_once_nothing_holds_them(work, monkeypatch):
    copies = zsmith.Copies()
    stray = copies.keep(b"stray")
    write(work / "a", "held")
    journal = opened(work)
    as_a_turn(journal, work, "rm a")
    now = time.time()
    for days, kept in ((1, "held"), (15, "")):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86400)
        copies.sweep()
        assert not copies.has(stray)
        assert copies.has(zsmith.text_digest("held")) == bool(kept)
    assert "cannot be restored: a." in say(journal)


def test_an_undo_says_that_a_command_has_run_on(work):
    journal = opened(work)
    journal.has_background = True
    assert "between turns stays" in UndoDialogue(journal, False, print).start()
