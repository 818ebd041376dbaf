"""Taking back what edits and commands did to files, turn by turn, also after a resume."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from zsmith import (
    CONSOLE,
    MALFORMED,
    Config,
    FileChange,
    ToolError,
    apply_changes,
    holds_home,
    reason_of,
    upwards,
    working_tree,
    write_atomically,
)

from .snapshots import Copies, FileState, Snapshots

MOST_TURNS = 20
MOST_NAMES = 12
FILE_CLOCK_LAG_NANOSECONDS = 10_000_000
JOURNAL_FORMAT = {"format": "zsmith-undo", "version": 1}


class Step(NamedTuple):
    """One change to a file: the digests before and after, where None is no file."""

    path: str
    before: str | None
    after: str | None
    mode: int = 0  # that it had before, where a command changed it
    made_folders: int = 0  # how many of the folders above it were made for it


class Journal:
    """The changes of one conversation's last turns. It is stored beside the session."""

    def __init__(self, tree: str, config: Config) -> None:
        self._tree = tree
        self._config = config
        self._copies = Copies(config.agent_path("undo"))
        self._snapshots = Snapshots(working_tree(tree), self._copies, config)
        self._path = ""
        self._turns: list[list[Step]] = [[]]

    def open(self, session: str) -> None:
        """Go on with a conversation's stored changes."""
        path = self._config.agent_path("sessions", session + ".undo")
        if path == self._path:
            return
        self._path = path
        self._turns = [[]]
        self._copies.remove_old()
        try:
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                self._turns = [[Step(*step) for step in turn] for turn in json.load(file)["turns"]]
        except (OSError, *MALFORMED):
            CONSOLE.warn(f"{path} is damaged, so earlier turns cannot be undone.")

    def begin_turn(self) -> None:
        self._turns = [*filter(None, self._turns), []][-MOST_TURNS:]

    @property
    def changed_files(self) -> int:
        return len({step.path for turn in list(self._turns) for step in turn})

    @contextlib.contextmanager
    def noting_edits(self, changes: list[FileChange]) -> Iterator[None]:
        """Note some changes, once they have been made."""
        missing = [_missing_folders(change.path) for change in changes]
        modes = [_mode_of(change.path) if change.after is None else 0 for change in changes]
        yield
        with self._noting():
            for change, mode, folders in zip(changes, modes, missing):
                before = self._copies.keep(change.before)
                after = self._copies.keep(change.after)
                self._turns[-1].append(Step(change.path, before, after, mode, folders))

    @contextlib.contextmanager
    def noting_command(self) -> Iterator[None]:
        """Note what changes in the tree meanwhile."""
        before = None if holds_home(self._tree) else self._snapshots.take()
        started = time.time_ns() - FILE_CLOCK_LAG_NANOSECONDS
        try:
            yield
        finally:
            after = None if before is None else self._snapshots.take()
            if before is not None and after is not None and before != after:
                with self._noting():
                    self._turns[-1] += _steps_between(before, after, started, self._tree)

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
            if self._path:
                write_atomically(
                    self._path, json.dumps({**JOURNAL_FORMAT, "turns": self._turns}).encode()
                )
        except OSError as error:
            CONSOLE.warn_once(f"Changes cannot be noted for /undo: {reason_of(error)}.")

    @property
    def has_quiet_last_turn(self) -> bool:
        """Whether the newest turn has no changes that could be undone."""
        return not self._turns[-1]

    def undo(self) -> list[str]:
        """Restore the files of the last turn that changed any, and name them. All, or none."""
        turn = next(filter(None, reversed(self._turns)), [])
        reversals = self._reversals(turn)
        apply_changes([change for change in reversals if change.before != change.after])
        for step in reversed(turn):
            with contextlib.suppress(OSError):  # a folder that is not empty stays
                if step.mode:
                    os.chmod(step.path, step.mode)
                for folder in list(upwards(step.path))[1 : step.made_folders + 1]:
                    os.rmdir(folder)
        with self._noting():
            turn.clear()
        return sorted(change.shown for change in reversals)

    def _reversals(self, steps: list[Step]) -> list[FileChange]:
        """Return one change for each file, from what it holds now to what it held before these.

        Raises ToolError if anything else has changed a file since, or has put a link in its path.
        """
        reversals: dict[str, FileChange] = {}
        for step in reversed(steps):
            shown = os.path.relpath(step.path, self._tree)
            on_disk = FileChange.to(step.path, None).before
            reversal = reversals.get(step.path) or FileChange(step.path, shown, on_disk, on_disk)
            own_states = (self._copies.read(step.after), self._copies.read(step.before))
            if reversal.after not in own_states or os.path.realpath(step.path) != step.path:
                raise ToolError(f"{shown} has changed since that turn. Nothing was undone.")
            reversals[step.path] = reversal._replace(after=self._copies.read(step.before))
        return list(reversals.values())


def listed(names: list[str]) -> str:
    """Name some files, and count the rest."""
    rest = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


def _mode_of(path: str) -> int:
    return os.stat(path).st_mode & 0o7777 if os.path.exists(path) else 0


def _missing_folders(path: str) -> int:
    return sum(not os.path.exists(folder) for folder in upwards(os.path.dirname(path)))


def _steps_between(
    before: dict[str, FileState], after: dict[str, FileState], started: int, tree: str
) -> Iterator[Step]:
    """Yield what a command has changed.

    A file that was there all along can come into view, as by `git add -f` or other ignore rules.
    So one counts as new only if it was written meanwhile, or if it is a copy of one that is kept.
    """
    kept = {state.digest for state in before.values()}
    rules = [path for path in before if os.path.basename(path) == ".gitignore"]
    sees_more = any(before[path] != after.get(path) for path in rules)
    folders = {folder for path in before for folder in upwards(os.path.dirname(path))}
    folders.update(upwards(tree))
    for path in sorted(before.keys() | after.keys()):
        old = before.get(path)
        new = after.get(path)
        if (old and not old.digest) or (new and not new.digest):
            continue
        if old and new and (old.mode, old.digest) != (new.mode, new.digest):
            yield Step(path, old.digest, new.digest, old.mode)
        elif old and not new and not os.path.lexists(path):
            yield Step(path, old.digest, None, old.mode)
        elif new and not old:
            was_moved_or_copied = new.digest in kept and new.stamp[2] >= started
            if not (was_moved_or_copied or (new.written >= started and not sees_more)):
                continue
            made = sum(folder not in folders for folder in upwards(os.path.dirname(path)))
            yield Step(path, None, new.digest, made_folders=made)
