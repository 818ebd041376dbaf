"""What taking a turn back would change now, and what of that the user should hear of first."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from zsmith import Change, Copies, Entry, TreeRestorer, is_folder, is_installed, upwards

from .git_files import INCIDENTAL, REF, STASH, STORED_OBJECTS, WRITTEN_BY_PEOPLE, GitFiles
from .turns import Step, Turn


class Reversal(NamedTuple):
    """The changes that lead from the state now to that before a turn.

    Attributes:
        changes: For each path, what is there now and what is wanted.
        changed_since: Those of the paths that are no longer as the turn left them.
        unsure: Those whose content appeared while a command ran, so that it may be the user's.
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
        """Whether the user must be asked first."""
        is_incomplete = bool(self.missing or self.turn.gaps)
        return is_incomplete or bool(self.doubts)

    def as_turn(self, changes: dict[str, Change], number: int) -> Turn:
        """Return those of its changes that are made as a turn, which can be taken back too."""
        made = Turn(self.turn.title, number=number)
        doubts = set(self.doubts)
        for path, (now, wanted) in changes.items():
            step = self.turn.steps.get(path)
            was_agents = bool(step and step.is_agents)
            made.add(path, Step(now, wanted, was_agents and path not in doubts))
        return made


class Planner:
    """Plans reversals in one tree. Every file that one would overwrite is copied as it is seen."""

    def __init__(self, tree: str, copies: Copies) -> None:
        self._tree = tree
        self._copies = copies
        self._restorer = TreeRestorer(copies)
        self._git = GitFiles(tree)

    def plan(self, turn: Turn, is_redo: bool) -> Reversal:
        """Work out how to take a turn back, and what the user should hear of first."""
        own_changes, closed = self._changes(turn)
        changes = self._restorer.with_surroundings(own_changes)
        lacking = self._unavailable(changes)
        caches = [path for path in lacking if _is_wanted_as_cache(changes[path])]
        unrestorable = {*lacking, *closed, *self._repacked_refs(turn, changes)}
        missing = sorted(unrestorable - set(caches))
        spared = []
        if any(map(self._is_project_file, missing)):
            spared = [path for path, change in changes.items() if self._is_new_file(path, change)]
        changes = self.without(changes, [*missing, *caches, *spared])
        since = [path for path in changes if self._has_changed_since(path, turn, changes[path])]
        unsure = [] if is_redo else self._unsure(turn, changes, set(since))
        return Reversal(turn, changes, since, unsure, missing, caches, spared)

    def without(self, changes: dict[str, Change], paths: Collection[str]) -> dict[str, Change]:
        """Return the changes that remain if some paths stay as they are.

        All that depends on such a path stays too, and a git folder stays as a whole.
        """
        if not paths:
            return changes
        kept = set()
        for path in paths:
            git_folder, _ = self._git.split(path)
            kept.add(git_folder or path)
        above = _folders_above(kept)
        rest = {}
        for path, (now, wanted) in changes.items():
            if not kept.isdisjoint(upwards(path)):
                continue
            removes_a_folder = is_folder(now) and not is_folder(wanted)
            if removes_a_folder and path in above:
                continue
            rest[path] = now, wanted
        return self.without(rest, self._unavailable(rest))

    def _unavailable(self, changes: dict[str, Change]) -> list[str]:
        """Return the paths whose wanted content has no copy, and is not about to be moved."""
        at_hand = {now.content for now, _ in changes.values() if now}
        lacking = []
        for path, (_, wanted) in changes.items():
            if not wanted or wanted.kind in ("link", "folder"):  # these need no content
                continue
            if wanted.content not in at_hand and not self._copies.has(wanted.content):
                lacking.append(path)
        return sorted(lacking)

    def _changes(self, turn: Turn) -> tuple[dict[str, Change], list[str]]:
        """Return the change that takes back each of a turn's steps, and the paths out of reach."""
        changes: dict[str, Change] = {}
        closed = []
        for path, step in turn.steps.items():
            is_new = not step.before
            if is_new and self._is_needed_object(path, turn):
                continue
            try:
                now = self._restorer.entry_now(path, like=(step.before, step.after))
            except PermissionError:
                closed.append(path)
                continue
            if now == step.before:
                continue
            is_rewritten = now is not None and now != step.after
            if is_rewritten and self._is_incidental(path):
                continue
            changes[path] = now, step.before
            is_git_folder = os.path.basename(path) == ".git" and is_folder(now)
            if is_new and is_git_folder:  # no half of it may stay
                for inner, entry in self._restorer.entries_within(path):
                    changes.setdefault(inner, (entry, None))
        return changes, closed

    def _is_incidental(self, path: str) -> bool:
        """Say whether git rewrites a file in passing. The stash's log holds work, so it is none."""
        return self._git.is_a(INCIDENTAL, path) and not self._git.is_a(STASH, path)

    def _is_needed_object(self, path: str, turn: Turn) -> bool:
        """Say whether a path is an object of a repository that stays. Later work may rest on it."""
        if not self._git.is_a(STORED_OBJECTS, path):
            return False
        git_folder, objects, _ = path.rpartition(f"{os.sep}objects")
        step = turn.steps.get(git_folder + objects)
        return not step or step.before is not None

    def _repacked_refs(self, turn: Turn, changes: dict[str, Change]) -> list[str]:
        """Return the refs that git has since moved into its one file, which other refs share."""
        repacked = []
        for path, (now, _) in changes.items():
            if os.path.basename(path) != "packed-refs" or not self._is_gits(path):
                continue
            if path in turn.steps and now != turn.steps[path].after:
                repacked.append(path)
        for path, step in turn.steps.items():
            is_new_and_gone = not step.before and not os.path.lexists(path)
            if is_new_and_gone and self._git.is_packed(path):
                repacked.append(path)
        return repacked

    def _is_gits(self, path: str) -> bool:
        git_folder, _ = self._git.split(path)
        return bool(git_folder)

    def _is_project_file(self, path: str) -> bool:
        return not is_installed(path) and not self._is_gits(path)

    def _is_new_file(self, path: str, change: Change) -> bool:
        """Say whether a change would remove a file that is not git's, and put none in its place."""
        now, wanted = change
        if not _is_file(now) or _is_file(wanted):
            return False
        return not self._is_gits(path)

    def _has_changed_since(self, path: str, turn: Turn, change: Change) -> bool:
        """Say whether a path is no longer as the turn left it, in a way that may be work."""
        now, wanted = change
        after = turn.steps[path].after if path in turn.steps else None
        if now == after or is_folder(now):
            return False
        if not now and is_folder(wanted):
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
        known = _known_contents(turn)
        unsure = []
        for path, (now, wanted) in changes.items():
            if not now or path in since:
                continue
            if not _is_file(now):
                continue
            if self._is_gits(path):
                is_unsure = self._would_lose_git_work(path, now, wanted)
            else:
                is_unsure = now.content not in known and not self._is_made_by_a_program(path)
            if is_unsure:
                unsure.append(path)
        return unsure

    def _would_lose_git_work(self, path: str, now: Entry, wanted: Entry | None) -> bool:
        """Say whether a ref, the stash or a setting of git's has lines that would be lost."""
        if not any(self._git.is_a(kind, path) for kind in (REF, STASH, WRITTEN_BY_PEOPLE)):
            return False
        return bool(self._lines(now) - self._lines(wanted))

    def _lines(self, entry: Entry | None) -> set[bytes]:
        """Return the lines of one of git's small files, without its comments."""
        if not entry or entry.kind != "file":
            return set()
        lines = self._copies.read(entry.content).splitlines()
        return {line for line in lines if not line.startswith(b"#")}

    def names(self, paths: Iterable[str]) -> list[str]:
        """Name some paths for a person: the project's, then installed ones, then git's.

        A folder is named only if nothing in it is.
        """
        paths = set(paths)
        files = set()
        gits = set()
        for path in paths - _folders_above(paths):
            if self._is_gits(path):
                gits.add(self._git.name_of(path))
            else:
                files.add(_up_to_installed(os.path.relpath(path, self._tree)))
        named = sorted(files, key=lambda name: (is_installed(name), name))
        named += sorted(gits - {""})
        if gits and not named:
            return ["git's files"]
        return named


def _is_file(entry: Entry | None) -> bool:
    """Say whether an entry is a regular file, with or without a copy."""
    return entry is not None and entry.kind in ("file", "uncopied")


def _is_wanted_as_cache(change: Change) -> bool:
    _, wanted = change
    return wanted is not None and wanted.kind == "cache"


def _known_contents(turn: Turn) -> set[str]:
    """Return the contents that were there before a turn, and those that the agent's edits wrote."""
    known = set()
    for step in turn.steps.values():
        if step.before:
            known.add(step.before.content)
        if step.after and step.is_agents:
            known.add(step.after.content)
    return known


def _folders_above(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        folders.update(upwards(os.path.dirname(path)))
    return folders


def _up_to_installed(name: str) -> str:
    """Shorten a path inside `node_modules` or the like to that folder."""
    for folder in reversed(list(upwards(name))):
        if is_installed(folder):
            return folder
    return name
