"""Keeping a repository's history whole, whatever a sandboxed command does to git's folder.

No mechanism can let git commit and yet stop `rm`. So the folder is copied, and losses are put back.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import sys

from ..base.errors import ToolError
from ..base.files import is_inside
from ..base.text import readable_size, shown_text
from ..core.scope import check_cancelled
from .repository import (
    FLEET_BRANCHES,
    is_fleet_worktree,
    is_git_folder,
    own_git_folder,
)
from .restoring import restore, with_their_surroundings
from .states import Change, Entry, StateRecorder, TreeState, changes_between

# Within a git folder, these never change once they are written.
_STORED_OBJECT = (
    r".*/objects/([0-9a-f]{2}/[0-9a-f]{38,}|pack/pack-\w+\.(pack|idx|promisor|mtimes)|info/alternates)"
    r"|.*/lfs/objects/.+"
)
_OBJECT_ID = r"[0-9a-f]{40,}"
_STASH_LOG = "logs/refs/stash"
_SHORT_ID_DIGITS = 7


def is_stored_object(path: str) -> bool:
    return bool(re.fullmatch(_STORED_OBJECT, path.replace(os.sep, "/")))


class HistoryGuard:
    """Has a copy of one tree's git folder, as it was when it was last started or checked."""

    def __init__(self, tree: str, folder: str) -> None:
        self.folder = folder
        self._tree = tree
        self._recorder = StateRecorder([folder], sys.maxsize, math.inf)
        self._copies = self._recorder.copies
        self._state = TreeState({}, {})

    def start(self, most_bytes: int) -> None:
        """Take the folder as it is now. Raises ToolError if it is too large, or OSError."""
        if not self._state.listings and (size := _size_of(self.folder)) > most_bytes:
            raise ToolError(
                f"{self.folder} has {readable_size(size)}, which is too much to keep a copy of "
                "before a command can write there. The user can raise confine.history.max.bytes, "
                "or set it to 0 to go without."
            )
        self._state = self._recorder.record(on_copy=check_cancelled)
        self._recorder.save()

    def resume(self) -> None:
        """Go on from the copy that any process has made last."""
        self._state = self._recorder.load()

    def check(self, was_replaced: bool = False) -> tuple[str, list[str]]:
        """Put back what is lost. Return what was put back, and the refs that are gone."""
        before = self._state
        after = self._recorder.record()
        changes = changes_between(before, after) if before.listings else {}
        wrecked = self._wrecked_folders(before, after, was_replaced) if changes else []
        repairs = self._others_branches(changes, before, after)
        happened = "moved another session's branch" if repairs else ""
        for path, (old, new) in changes.items():
            if is_stored_object(path):
                is_repaired = bool(old and (not new or new.content != old.content))
            else:
                is_new_folder = not old and new is not None and new.kind == "folder"
                is_repaired = not is_new_folder and any(is_inside(path, x) for x in wrecked)
            if is_repaired and not (old and old.kind == "uncopied"):
                repairs[path] = new, old
                happened = "removed or damaged files of git's history"
        if repairs:
            restore(with_their_surroundings(repairs, self._copies), self._copies)
            after = self._recorder.record()
        self._state = after
        self._recorder.save()
        return happened, self._dropped_refs(before, after) if changes else []

    def _wrecked_folders(
        self, before: TreeState, after: TreeState, was_replaced: bool
    ) -> list[str]:
        """Return the git folders that no longer work: ours, a submodule's, or a worktree's."""
        wrecked = [self.folder] if was_replaced else []
        for folder, listing in before.listings.items():
            if not is_git_folder(listing.entries):
                continue
            left = after.listings[folder].entries if folder in after.listings else {}
            needed = {"HEAD", "objects", "refs", "commondir"} & listing.entries.keys()
            if needed <= left.keys() and left["HEAD"].size:
                continue
            # A worktree's folder may go with the worktree. In the sandbox, git sees no other one.
            worktree = self._text(before, os.path.join(folder, "gitdir")).strip()
            if not worktree or os.path.exists(os.path.join(folder, worktree)):
                wrecked.append(folder)
        return wrecked

    def _others_branches(
        self, changes: dict[str, Change], before: TreeState, after: TreeState
    ) -> dict[str, Change]:
        """Return repairs for the other fleet sessions' branches, which share a folder with ours.

        A session's own moves are in its worktree's log, where no other can write.
        """
        branches = os.path.join(self.folder, FLEET_BRANCHES)
        paths = [path for path in changes if os.path.dirname(path) == branches]
        if not (paths and is_fleet_worktree(self._tree)):
            return {}
        old_refs = self._refs(before)
        new_refs = self._refs(after)
        repairs: dict[str, Change] = {}
        for path in paths:
            ref = os.path.relpath(path, self.folder)
            worktree = os.path.join(self.folder, "worktrees", os.path.basename(path))
            if worktree == own_git_folder(self._tree) or not os.path.isdir(worktree):
                continue
            tips = self._recent_tips(worktree, before) or [old_refs.get(ref, "")]
            if tips[-1] and new_refs.get(ref) not in (old_refs.get(ref), *tips):
                text = f"{tips[-1]}\n".encode()
                repairs[path] = after.entry(path), Entry("file", 0o644, self._copies.keep(text))
        return repairs

    def _recent_tips(self, worktree: str, before: TreeState) -> list[str]:
        """Return a worktree's commit at the earlier state, and each that it has been at since."""
        path = os.path.join(worktree, "logs", "HEAD")
        earlier_lines = self._text(before, path).count("\n")
        with contextlib.suppress(OSError):
            log = shown_text(self._copies.read(self._copies.keep_file(path)))
            return _logged_commits(log)[max(earlier_lines - 1, 0) :]
        return []

    def _dropped_refs(self, before: TreeState, after: TreeState) -> list[str]:
        """Name each branch, tag and stash entry that is gone, with its commit."""
        left = self._refs(after)
        dropped = []
        for ref, commit in self._refs(before).items():
            is_gone = ref not in left and commit not in left.values()
            if is_gone and ref.startswith(("refs/heads/", "refs/tags/")):
                dropped.append((ref.split("/", 2)[2], commit))
        log = os.path.join(self.folder, _STASH_LOG)
        stashed = _logged_commits(self._text(after, log))
        for commit in _logged_commits(self._text(before, log)):
            if commit not in stashed:
                dropped.append(("a stash", commit))
        return [f"{name} ({commit[:_SHORT_ID_DIGITS]})" for name, commit in dropped]

    def _refs(self, state: TreeState) -> dict[str, str]:
        """Return the commit of each ref, be it packed or loose."""
        packed = self._text(state, os.path.join(self.folder, "packed-refs"))
        refs = {ref: commit for commit, ref in re.findall(rf"(?m)^({_OBJECT_ID}) (.+)$", packed)}
        for path, entry in state.under(os.path.join(self.folder, "refs")):
            if entry.kind != "folder" and not path.endswith(".lock"):
                ref = os.path.relpath(path, self.folder)
                refs[ref] = self._text(state, path).strip()
        return {ref: commit for ref, commit in refs.items() if re.fullmatch(_OBJECT_ID, commit)}

    def _text(self, state: TreeState, path: str) -> str:
        entry = state.entry(path)
        with contextlib.suppress(OSError):
            if entry and entry.kind == "file":
                return shown_text(self._copies.read(entry.content))
        return ""


def _logged_commits(reflog: str) -> list[str]:
    """Return the commit that each line of a reflog has led to."""
    return re.findall(rf"(?m)^{_OBJECT_ID} ({_OBJECT_ID}) ", reflog)


def _size_of(folder: str) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size
