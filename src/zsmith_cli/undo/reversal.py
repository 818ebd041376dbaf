"""What taking a turn back would change now, and what of that the user should hear of first."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from zsmith import (
    Change,
    Copies,
    Entry,
    entries_within,
    entry_now,
    is_folder,
    is_installed,
    unavailable,
    upwards,
    with_their_surroundings,
)

from .git_files import INCIDENTAL, REF, STASH, STORED_OBJECTS, WRITTEN_BY_PEOPLE, GitFiles
from .turns import Turn


class Reversal(NamedTuple):
    """The way from now to the state before a turn.

    Attributes:
        changes: For each path, what is there now and what is wanted.
        changed_since: Those of the paths that are no longer as the turn left them.
        unsure: Those that would lose a content which appeared while a command ran.
        missing: The paths that cannot be restored. They are not among the changes.
        lost_caches: The same, for folders that programs fill again by themselves.
        spared: New files that stay, since they may hold all that is left of a missing one.
    """

    turn: Turn
    changes: dict[str, Change]
    changed_since: list[str]
    unsure: list[str]
    missing: list[str]
    lost_caches: list[str]
    spared: list[str]

    @property
    def doubts(self) -> list[str]:
        """The paths that may hold the user's own work."""
        return [*self.changed_since, *self.unsure]

    @property
    def needs_consent(self) -> bool:
        return bool(self.doubts or self.missing or self.turn.gaps)


class Planner:
    """Plans reversals in one tree. Every file that one would overwrite is copied as it is seen."""

    def __init__(self, tree: str, copies: Copies) -> None:
        self._tree = tree
        self._copies = copies
        self._git = GitFiles(tree)

    def plan(self, turn: Turn, is_redo: bool) -> Reversal:
        own_changes, closed = self._changes(turn)
        changes = with_their_surroundings(own_changes, self._copies)
        lacking = unavailable(changes, self._copies)
        caches = [path for path in lacking if _kind(changes[path][1]) == "cache"]
        missing = sorted({*lacking, *closed, *self._repacked_refs(turn, changes)} - set(caches))
        spared = []
        if any(not (is_installed(path) or self._is_gits(path)) for path in missing):
            spared = [path for path, change in changes.items() if self._is_new_file(path, change)]
        changes = self.without(changes, [*missing, *caches, *spared])
        since = [path for path in changes if self._has_changed_since(path, turn, changes[path])]
        unsure = [] if is_redo else self._unsure(turn, changes, set(since))
        return Reversal(turn, changes, since, unsure, missing, caches, spared)

    def without(self, changes: dict[str, Change], paths: Collection[str]) -> dict[str, Change]:
        """Leave some paths as they are, with all that depends on them. A git folder is a whole."""
        if not paths:
            return changes
        kept = {self._git.split(path)[0] or path for path in paths}
        above = {folder for path in kept for folder in upwards(os.path.dirname(path))}
        rest = {}
        for path, (now, wanted) in changes.items():
            would_replace_a_folder = path in above and is_folder(now) and not is_folder(wanted)
            if kept.isdisjoint(upwards(path)) and not would_replace_a_folder:
                rest[path] = now, wanted
        return self.without(rest, unavailable(rest, self._copies))

    def _changes(self, turn: Turn) -> tuple[dict[str, Change], list[str]]:
        """Return the way back for each of a turn's paths, and those in folders that are closed."""
        changes: dict[str, Change] = {}
        closed = []
        for path, step in turn.steps.items():
            if not step.before and self._is_needed_object(path, turn):
                continue
            try:
                now = entry_now(path, self._copies, like=step[:2])
            except PermissionError:
                closed.append(path)
                continue
            is_incidental = self._git.is_a(INCIDENTAL, path) and not self._git.is_a(STASH, path)
            if now == step.before or (is_incidental and now not in (step.after, None)):
                continue
            changes[path] = now, step.before
            if os.path.basename(path) == ".git" and is_folder(now) and not step.before:
                for inner, entry in entries_within(path, self._copies):  # no half of it may stay
                    changes.setdefault(inner, (entry, None))
        return changes, closed

    def _is_needed_object(self, path: str, turn: Turn) -> bool:
        """Say whether a path is an object of a repository that stays. Later work may rest on it."""
        if not self._git.is_a(STORED_OBJECTS, path):
            return False
        objects = path.rpartition(f"{os.sep}objects")[0] + f"{os.sep}objects"
        step = turn.steps.get(objects)
        return not step or step.before is not None

    def _repacked_refs(self, turn: Turn, changes: dict[str, Change]) -> list[str]:
        """Return the refs that git has since moved into its one file, which other refs share."""
        repacked = []
        for path, (now, _) in changes.items():
            is_shared_file = os.path.basename(path) == "packed-refs" and self._is_gits(path)
            if is_shared_file and path in turn.steps and now != turn.steps[path].after:
                repacked.append(path)
        for path, step in turn.steps.items():
            is_new_and_gone = not step.before and not os.path.lexists(path)
            if is_new_and_gone and self._git.is_packed(path):
                repacked.append(path)
        return repacked

    def _is_gits(self, path: str) -> bool:
        return bool(self._git.split(path)[0])

    def _is_new_file(self, path: str, change: Change) -> bool:
        now, wanted = change
        is_file = _kind(now) in ("file", "uncopied")
        return is_file and _kind(wanted) not in ("file", "uncopied") and not self._is_gits(path)

    def _has_changed_since(self, path: str, turn: Turn, change: Change) -> bool:
        now, wanted = change
        after = turn.steps[path].after if path in turn.steps else None
        if now == after or is_folder(now) or (not now and is_folder(wanted)):
            return False
        if self._is_made_by_a_program(path):
            return False
        return not self._git.stage_the_same(path, now, after)

    def _is_made_by_a_program(self, path: str) -> bool:
        if self._git.is_a(STASH, path):
            return False
        if self._git.is_a(STORED_OBJECTS, path) or self._git.is_a(INCIDENTAL, path):
            return True
        return is_installed(os.path.relpath(path, self._tree))

    def _unsure(self, turn: Turn, changes: dict[str, Change], since: set[str]) -> list[str]:
        """Return the files whose content a command or the user has made, and nothing else holds."""
        known = {step.before.content for step in turn.steps.values() if step.before}
        known.update(x.after.content for x in turn.steps.values() if x.after and x.is_agents)
        unsure = []
        for path, (now, wanted) in changes.items():
            if not now or now.kind not in ("file", "uncopied") or path in since:
                continue
            if self._is_gits(path):
                is_work = any(self._git.is_a(x, path) for x in (REF, STASH, WRITTEN_BY_PEOPLE))
                is_unsure = is_work and not self._lines(now) <= self._lines(wanted)
            else:
                is_unsure = now.content not in known and not self._is_made_by_a_program(path)
            if is_unsure:
                unsure.append(path)
        return unsure

    def _lines(self, entry: Entry | None) -> set[bytes]:
        """Return what one of git's small files says, without its comments."""
        if not (entry and entry.kind == "file"):
            return set()
        return {x for x in self._copies.read(entry.content).splitlines() if not x.startswith(b"#")}

    def names(self, paths: Iterable[str]) -> list[str]:
        """Name some paths for a person: files first, and a folder only if nothing in it is."""
        paths = set(paths)
        folders = {folder for path in paths for folder in upwards(os.path.dirname(path))}
        files = set()
        gits = set()
        for path in paths - folders:
            if self._is_gits(path):
                gits.add(self._git.name_of(path))
            else:
                files.add(_up_to_installed(os.path.relpath(path, self._tree)))
        named = [*sorted(files, key=lambda name: (is_installed(name), name)), *sorted(gits - {""})]
        return named or ["git's files"] * bool(gits)


def _kind(entry: Entry | None) -> str:
    return entry.kind if entry else ""


def _up_to_installed(name: str) -> str:
    """Shorten a path inside `node_modules` or the like to that folder."""
    return next((each for each in reversed(list(upwards(name))) if is_installed(each)), name)
