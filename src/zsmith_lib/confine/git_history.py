"""Keeping a repository's history whole, whatever a sandboxed command does to git's folder.

No mechanism can let git commit and yet stop `rm`. So the folder is copied, and losses are put back.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import sys
import time
from collections.abc import Sequence

from ..base.errors import ToolError
from ..base.files import is_inside
from ..base.records import Record
from ..base.text import readable_size, shown_text
from ..core.scope import check_cancelled
from .git_settings import git_output
from .repository import (
    FLEET_BRANCHES,
    is_fleet_worktree,
    is_git_folder,
    own_git_folder,
)
from .restoring import is_folder, restore, set_aside, with_their_surroundings
from .states import Change, Entry, StateRecorder, TreeState, changes_between

# Within a git folder, these never change once they are written.
_STORED_OBJECT = (
    r".*/objects/([0-9a-f]{2}/[0-9a-f]{38,}|pack/pack-\w+\.(pack|idx|promisor|mtimes)|info/alternates)"
    r"|.*/lfs/objects/.+"
)
_OBJECT_ID = r"[0-9a-f]{40,}"
_HEAD = rf"ref: refs/|{_OBJECT_ID}"
_REFLOG_SECONDS = 29 * 86400  # git itself lets older entries expire
_WALK_HISTORY = (
    "--no-replace-objects",
    "rev-list",
    "--missing=allow-promisor",
    "--objects",
    "--indexed-objects",
    "--quiet",
    "--stdin",
)
_STASH_LOG = "logs/refs/stash"
_SHORT_ID_DIGITS = 7


def is_stored_object(path: str) -> bool:
    return bool(re.fullmatch(_STORED_OBJECT, path.replace(os.sep, "/")))


class Findings(Record):
    """What a check has found.

    Attributes:
        damage: What was done to the repository and has been put back, or "".
        aside: The folder with the files that this has overwritten, or "".
        dropped: The branches, tags and stash entries that are gone, each with its commit.
    """

    damage: str = ""
    aside: str = ""
    dropped: Sequence[str] = ()


class HistoryGuard:
    """Has a copy of one tree's git folder, as it was when it was last started or checked."""

    def __init__(self, tree: str, folder: str) -> None:
        self.folder = folder
        self._tree = tree
        self._recorder = StateRecorder([folder], sys.maxsize, math.inf)
        self._copies = self._recorder.copies
        self._dropped_hold = f"dropped {folder}"  # lists the commits that commands have let go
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

    def check(self, was_replaced: bool = False) -> Findings:
        """Put back what is lost, and say what was found."""
        before = self._state
        after = self._recorder.record()
        changes = changes_between(before, after) if before.listings else {}
        findings = Findings()
        if changes:
            wrecked = self._wrecked_folders(before, after, was_replaced)
            repairs = self._repairs(changes, before, wrecked)
            damage = "removed or damaged files of git's history" if repairs else ""
            if moved := self._others_branches(changes, before, after):
                repairs.update(moved)
                damage = damage or "moved another session's branch"
            overwritten = {x: repair for x, repair in repairs.items() if not is_stored_object(x)}
            aside = set_aside(overwritten, self._copies)
            if repairs:
                restore(with_their_surroundings(repairs, self._copies), self._copies)
                after = self._recorder.record()
            findings = Findings(damage, aside, self._dropped_refs(before, after))
        self._state = after
        self._recorder.save()
        return findings

    def _repairs(
        self, changes: dict[str, Change], before: TreeState, wrecked: list[str]
    ) -> dict[str, Change]:
        """Return the way back for what is damaged. New objects always stay."""
        repairs: dict[str, Change] = {}
        removed: dict[
            str, Change
        ] = {}  # as git's own tidying removes them, after packing them anew
        shallow = os.path.join(self.folder, "shallow")
        for path, (old, new) in changes.items():
            if old and old.kind == "uncopied":
                continue
            if is_stored_object(path) and old and not new and not wrecked:
                removed[path] = new, old
            elif is_stored_object(path):
                if old and (not new or new.content != old.content):
                    repairs[path] = new, old
            elif any(is_inside(path, folder) for folder in wrecked):
                if old or not is_folder(new):
                    repairs[path] = new, old
            elif path == shallow and not self._is_whole(before):
                repairs[path] = new, old
        if removed and (repairs or not self._has_only_tidied(changes, removed, before)):
            repairs.update(removed)
        return repairs

    def _has_only_tidied(
        self, changes: dict[str, Change], removed: dict[str, Change], before: TreeState
    ) -> bool:
        objects = os.path.join(self.folder, "objects")
        if not all(is_inside(path, objects) for path in removed):  # a submodule's, or LFS's
            return False
        # With these, git could be made to overlook a loss.
        names = ("shallow", "objects/info/alternates", "info/grafts")
        is_misled = any(os.path.join(self.folder, name) in changes for name in names)
        return not is_misled and self._is_whole(before)

    def _is_whole(self, before: TreeState) -> bool:
        """Ask git whether it still has all that an earlier state's refs and recent logs lead to."""
        tips = {
            *self._refs(before).values(),
            *self._copies.held(self._dropped_hold).decode().split(),
        }
        if not tips:  # as with reftable, which is not read here
            return False
        for path, entry in before.under(self.folder):
            if entry.kind == "file" and f"{os.sep}modules{os.sep}" not in path[len(self.folder) :]:
                if path.endswith(_STASH_LOG):
                    tips.update(_logged_commits(self._text(before, path)))
                elif f"{os.sep}logs{os.sep}" in path[len(self.folder) :]:
                    since = time.time() - _REFLOG_SECONDS
                    tips.update(_logged_commits(self._text(before, path), since))
        listing = "\n".join(tip for tip in tips if tip.strip("0")).encode()
        return (
            git_output(["--git-dir", self.folder, *_WALK_HISTORY], self._tree, listing) is not None
        )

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
            head = os.path.join(folder, "HEAD")
            has_head = before.entry(head) == after.entry(head) or re.match(
                _HEAD, self._text(after, head)
            )
            if needed <= left.keys() and has_head:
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
        if dropped:
            commits = " ".join(commit for _, commit in dropped).encode()
            self._copies.hold(
                self._dropped_hold, self._copies.held(self._dropped_hold) + b" " + commits
            )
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


def _logged_commits(reflog: str, since: float = 0) -> list[str]:
    """Return the commit that each line of a reflog has led to, from a time on."""
    lines = re.findall(rf"(?m)^{_OBJECT_ID} ({_OBJECT_ID}) [^>\n]*> (\d+)", reflog)
    return [commit for commit, when in lines if int(when) >= since]


def _size_of(folder: str) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size
