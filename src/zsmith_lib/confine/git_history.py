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
from .recorder import StateRecorder
from .repository import FLEET_BRANCHES, is_fleet_worktree, is_git_folder, own_git_folder
from .restoring import TreeRestorer
from .states import Change, Entry, TreeState, is_folder

# Within a git folder, these never change once they are written.
_STORED_OBJECT = (
    r".*/objects/("
    r"[0-9a-f]{2}/[0-9a-f]{38,}"  # a loose object
    r"|pack/pack-\w+\.(pack|idx|promisor|mtimes)"
    r"|info/alternates"
    r")"
    r"|.*/lfs/objects/.+"
)
_OBJECT_ID = r"[0-9a-f]{40,}"
_HEAD = rf"ref: refs/|{_OBJECT_ID}"  # how a working HEAD file starts
_PACKED_REF = rf"(?m)^({_OBJECT_ID}) (.+)$"  # `<commit> refs/heads/main`
# `<old commit> <new commit> Name <address> <time> ...`
_REFLOG_LINE = rf"(?m)^{_OBJECT_ID} ({_OBJECT_ID}) [^>\n]*> (\d+)"
_NEEDED_IN_A_GIT_FOLDER = {"HEAD", "objects", "refs", "commondir"}  # of these, all that it had
# With a change to one of these, git could be made to overlook a loss.
_FILES_THAT_MISLEAD_GIT = ("shallow", "objects/info/alternates", "info/grafts")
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
    """Keeps a copy of one tree's git folder as of its last start or check, and repairs from it."""

    def __init__(self, tree: str, folder: str) -> None:
        self.folder = folder
        self._tree = tree
        self._recorder = StateRecorder([folder], sys.maxsize, math.inf)
        self._copies = self._recorder.copies
        self._dropped_hold = f"dropped {folder}"  # lists the commits that commands have let go
        self._state = TreeState({}, {})

    def start(self, most_bytes: int) -> None:
        """Copy the folder as it is now. Raises ToolError if it is too large, or OSError."""
        if not self._state.listings:
            size = _size_of(self.folder)
            if size > most_bytes:
                raise ToolError(
                    f"{self.folder} has {readable_size(size)}, which is too much to keep a copy "
                    "of before a command can write there. The user can raise "
                    "confine.history.max.bytes, or set it to 0 to go without."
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
        changes = after.changes_since(before) if before.listings else {}
        findings = Findings()
        if changes:
            wrecked = self._wrecked_folders(before, after, was_replaced)
            repairs = self._repairs(changes, before, wrecked)
            moved_branches = self._others_branches(changes, before, after)
            damage = ""
            if repairs:
                damage = "removed or damaged files of git's history"
            elif moved_branches:
                damage = "moved another session's branch"
            repairs.update(moved_branches)
            aside = self._put_back(repairs)
            if repairs:
                after = self._recorder.record()
            findings = Findings(damage, aside, self._dropped_refs(before, after))
        self._state = after
        self._recorder.save()
        return findings

    def _put_back(self, repairs: dict[str, Change]) -> str:
        """Make the repairs. Return the folder with the files that they have overwritten, or ""."""
        if not repairs:
            return ""
        restorer = TreeRestorer(self._copies)
        overwritten = {path: each for path, each in repairs.items() if not is_stored_object(path)}
        aside = restorer.set_aside(overwritten)
        restorer.restore(restorer.with_surroundings(repairs))
        return aside

    def _repairs(
        self, changes: dict[str, Change], before: TreeState, wrecked: list[str]
    ) -> dict[str, Change]:
        """Return the changes that put back what is damaged. New objects always stay."""
        repairs: dict[str, Change] = {}
        # Objects that are gone. Git's own tidying removes them too, after packing them anew.
        removed: dict[str, Change] = {}
        for path, (old, new) in changes.items():
            if not self._may_be_damage(path, (old, new), before, wrecked):
                continue
            is_removed_object = is_stored_object(path) and not new
            if is_removed_object and not wrecked:
                removed[path] = new, old
            else:
                repairs[path] = new, old
        if not removed:
            return repairs
        if repairs or not self._has_only_tidied(changes, removed, before):
            repairs.update(removed)
        return repairs

    def _may_be_damage(
        self, path: str, change: Change, before: TreeState, wrecked: list[str]
    ) -> bool:
        """Say whether a change may have harmed the history, and can be taken back."""
        old, new = change
        if old and old.kind == "uncopied":
            return False
        if is_stored_object(path):
            if not old:
                return False
            return not new or new.content != old.content
        if any(is_inside(path, folder) for folder in wrecked):
            is_new_folder = not old and is_folder(new)
            return not is_new_folder
        return path == os.path.join(self.folder, "shallow") and not self._is_whole(before)

    def _has_only_tidied(
        self, changes: dict[str, Change], removed: dict[str, Change], before: TreeState
    ) -> bool:
        """Say whether the `removed` objects are no loss, as after `git gc`."""
        objects = os.path.join(self.folder, "objects")
        if not all(is_inside(path, objects) for path in removed):  # a submodule's, or LFS's
            return False
        if any(os.path.join(self.folder, name) in changes for name in _FILES_THAT_MISLEAD_GIT):
            return False
        return self._is_whole(before)

    def _is_whole(self, before: TreeState) -> bool:
        """Ask git whether it still has all that an earlier state's refs and recent logs lead to."""
        tips = set(self._refs(before).values())
        tips.update(self._copies.held(self._dropped_hold).decode().split())
        if not tips:  # as with reftable, which is not read here
            return False
        for path, entry in before.under(self.folder):
            inner = path.removeprefix(self.folder)
            if entry.kind != "file" or f"{os.sep}modules{os.sep}" in inner:
                continue
            if path.endswith(_STASH_LOG):
                tips.update(_logged_commits(self._text(before, path)))
            elif f"{os.sep}logs{os.sep}" in inner:
                since = time.time() - _REFLOG_SECONDS
                tips.update(_logged_commits(self._text(before, path), since))
        commits = [tip for tip in tips if tip.strip("0")]  # an id of zeros stands for none
        arguments = ["--git-dir", self.folder, *_WALK_HISTORY]
        return git_output(arguments, self._tree, "\n".join(commits).encode()) is not None

    def _wrecked_folders(
        self, before: TreeState, after: TreeState, was_replaced: bool
    ) -> list[str]:
        """Return the git folders that no longer work: ours, a submodule's, or a worktree's."""
        wrecked = [self.folder] if was_replaced else []
        for folder, listing in before.listings.items():
            if not is_git_folder(listing.entries) or self._still_works(folder, before, after):
                continue
            # A worktree's folder may go with the worktree. In the sandbox, git sees no other one.
            worktree = self._text(before, os.path.join(folder, "gitdir")).strip()
            if not worktree or os.path.exists(os.path.join(folder, worktree)):
                wrecked.append(folder)
        return wrecked

    def _still_works(self, folder: str, before: TreeState, after: TreeState) -> bool:
        """Say whether a git folder has kept the parts that git needs, and a HEAD that it reads."""
        needed = _NEEDED_IN_A_GIT_FOLDER & before.listings[folder].entries.keys()
        left = after.listings[folder].entries if folder in after.listings else {}
        if not needed <= left.keys():
            return False
        head = os.path.join(folder, "HEAD")
        if before.entry(head) == after.entry(head):
            return True
        return bool(re.match(_HEAD, self._text(after, head)))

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
            newest = tips[-1]
            rightful = [old_refs.get(ref), *tips]
            if newest and new_refs.get(ref) not in rightful:
                content = self._copies.keep(f"{newest}\n".encode())
                repairs[path] = after.entry(path), Entry("file", 0o644, content)
        return repairs

    def _recent_tips(self, worktree: str, before: TreeState) -> list[str]:
        """Return a worktree's commit at the earlier state, and each that it has been at since."""
        path = os.path.join(worktree, "logs", "HEAD")
        earlier_lines = self._text(before, path).count("\n")
        with contextlib.suppress(OSError):
            log = shown_text(self._copies.read(self._copies.keep_file(path)))
            last_earlier_line = max(earlier_lines - 1, 0)
            return _logged_commits(log)[last_earlier_line:]
        return []

    def _dropped_refs(self, before: TreeState, after: TreeState) -> list[str]:
        """Name each branch, tag and stash entry that is gone, and guard its commit from now on."""
        left = self._refs(after)
        dropped = []
        for ref, commit in self._refs(before).items():
            is_gone = ref not in left and commit not in left.values()
            if is_gone and ref.startswith(("refs/heads/", "refs/tags/")):
                _, _, name = ref.split("/", 2)
                dropped.append((name, commit))
        log = os.path.join(self.folder, _STASH_LOG)
        stashed = _logged_commits(self._text(after, log))
        for commit in _logged_commits(self._text(before, log)):
            if commit not in stashed:
                dropped.append(("a stash", commit))
        if dropped:
            commits = " ".join(commit for _, commit in dropped).encode()
            earlier = self._copies.held(self._dropped_hold)
            self._copies.hold(self._dropped_hold, earlier + b" " + commits)
        return [f"{name} ({commit[:_SHORT_ID_DIGITS]})" for name, commit in dropped]

    def _refs(self, state: TreeState) -> dict[str, str]:
        """Return the commit of each ref, be it packed or loose."""
        packed = self._text(state, os.path.join(self.folder, "packed-refs"))
        refs = {ref: commit for commit, ref in re.findall(_PACKED_REF, packed)}
        for path, entry in state.under(os.path.join(self.folder, "refs")):
            if entry.kind != "folder" and not path.endswith(".lock"):
                ref = os.path.relpath(path, self.folder)
                refs[ref] = self._text(state, path).strip()
        return {ref: commit for ref, commit in refs.items() if re.fullmatch(_OBJECT_ID, commit)}

    def _text(self, state: TreeState, path: str) -> str:
        """Return a file's text in a recorded state, or "" if there is no copy of it."""
        entry = state.entry(path)
        with contextlib.suppress(OSError):
            if entry and entry.kind == "file":
                return shown_text(self._copies.read(entry.content))
        return ""


def _logged_commits(reflog: str, since: float = 0) -> list[str]:
    """Return the commit that each line of a reflog has led to, from a time on."""
    lines = re.findall(_REFLOG_LINE, reflog)
    return [commit for commit, when in lines if int(when) >= since]


def _size_of(folder: str) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size
