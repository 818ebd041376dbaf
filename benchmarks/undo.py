#!/usr/bin/env python3
"""What it costs to record a turn in an unchanged tree of 20,000 files, against `git status`."""

import os
import subprocess
import sys
import time

from measure import ROOT, heading, installed, medians, row, seconds

sys.path[:0] = [str(ROOT), str(ROOT / "src")]

import zsmith  # noqa: E402
from zsmith_cli.undo.journal import Journal  # noqa: E402

FOLDERS, FILES_IN_EACH = 1000, 20
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "gc.auto=0"]


def make_repository(tree):
    """Fill a folder, and pack its history as a clone's is."""
    for number in range(FOLDERS):
        folder = tree / f"package{number // 30}" / f"module{number}"
        folder.mkdir(parents=True)
        for index in range(FILES_IN_EACH):
            (folder / f"file{index}.py").write_text(f"value = {number * 100 + index}\n" * 100)
    for step in (["init"], ["add", "."], ["commit", "-m", "first"], ["gc"]):
        subprocess.run([*GIT, *step], cwd=tree, check=True, capture_output=True)
    time.sleep(2)  # neither git nor zsmith believes the times of a file that was just written


def measure(tree):
    journal = Journal(str(tree), zsmith.Config("code"))
    journal.open("benchmark")
    history = zsmith.HistoryGuard(str(tree), str(tree / ".git"))

    def status():
        subprocess.run(["git", "status"], cwd=tree, check=True, capture_output=True)

    def record():
        with journal.noting_turn("turn"), journal.noting_command():
            pass

    def record_and_guard():
        with journal.noting_turn("turn"), journal.noting_command():
            zsmith.TreeWatch(str(tree), [str(tree)], zsmith.current_scope(), history).finish()

    status()
    first = seconds(record_and_guard)
    # Each runs twice in a row and counts the second time, so that each has warm caches.
    actions = [status, status, record, record, record_and_guard, record_and_guard]
    git, recorded, guarded = medians(actions, 31)[1::2]
    heading("A turn with one command", "zsmith", "`git status`", "Ratio")
    cases = {
        "Recording it": recorded,
        "With the guard of git's files and of settings": guarded,
        "The first one, which copies every file": first,
    }
    for name, taken in cases.items():
        row(name, f"{taken * 1000:,.0f} ms", f"{git * 1000:.0f} ms", f"{taken / git:.2f}x")


def main():
    with installed() as (home, environment):
        os.environ.clear()
        os.environ.update(environment)
        tree = (home / "project").resolve()
        make_repository(tree)
        with zsmith.conversation_of(zsmith.Agent()).scope():
            measure(tree)


if __name__ == "__main__":
    main()
