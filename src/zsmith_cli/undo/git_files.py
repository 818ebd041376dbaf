"""Git's own files among a turn's changes. They are restored as files, with a few exceptions."""

from __future__ import annotations

import os
import re

from zsmith import (
    Copies,
    Entry,
    git_folders,
    git_output,
    is_fleet_worktree,
    is_inside,
    names_in,
    own_git_folder,
    small_text,
    working_tree,
)

# Patterns for a path within a git folder. Most also fit within a submodule's or a worktree's,
# which `NESTING` leads to, as in `modules/vendor/index`.
NESTING = r"(?:(?:modules|worktrees)/.+/)?"
STORED_OBJECTS = NESTING + r"(lfs/)?objects(/.*)?"
STASH = NESTING + r"(logs/)?refs/stash"
REF = NESTING + r"(refs/.+|reftable/.+|packed-refs)"
INDEX = NESTING + r"index"
LOCK = r".*\.lock"
WRITTEN_BY_PEOPLE = NESTING + r"(config|hooks/.+(?<!\.sample)|info/(exclude|attributes))"
# In the shared folder, these are the main worktree's own.
FILES_OF_A_WORKTREE = """HEAD ORIG_HEAD FETCH_HEAD MERGE_HEAD MERGE_MSG MERGE_MODE AUTO_MERGE
CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD COMMIT_EDITMSG index logs/HEAD rebase-merge rebase-apply
sequencer"""
# Git rewrites these in passing. They are restored only if nothing else has touched them since.
INCIDENTAL = NESTING + r"(logs/.*|ORIG_HEAD|FETCH_HEAD|COMMIT_EDITMSG|info/refs)"


class GitFiles:
    """Tells what a path is to git, in one tree and in the repositories nested in it."""

    def __init__(self, tree: str) -> None:
        self._tree = tree
        folders = git_folders(tree)
        self._shared = folders[0] if folders else ""  # the git folder that all worktrees share
        self._own = own_git_folder(tree)  # the one with this tree's HEAD and index
        self._is_in_fleet = is_fleet_worktree(tree)

    def split(self, path: str) -> tuple[str, str]:
        """Return the git folder that a path lies in, and the rest. Both are "" if there is none."""
        folder, mark, inner = path.partition(f"{os.sep}.git{os.sep}")
        if mark:
            return os.path.join(folder, ".git"), inner.replace(os.sep, "/")
        if self._shared and path.startswith(self._shared + os.sep):
            inner = path.removeprefix(self._shared + os.sep)
            return self._shared, inner.replace(os.sep, "/")
        return "", ""

    def is_a(self, kind: str, path: str) -> bool:
        """Say whether a path is in a git folder, and fits one of this module's patterns there."""
        folder, inner = self.split(path)
        return bool(folder and re.fullmatch(kind, inner))

    def roots(self) -> list[str]:
        """Return the folders to record: the tree, and its git folder if that lies elsewhere."""
        tree = working_tree(self._tree)
        if self._shared and not is_inside(self._shared, tree):
            return [tree, self._shared]
        return [tree]

    def is_anothers(self, path: str, other_places: list[str]) -> bool:
        """Say whether a path belongs to another worktree, where someone else may be at work."""
        if not (self._shared and is_inside(path, self._shared)):
            return False
        if self._is_in_fleet:
            return not any(is_inside(path, place) for place in self._places_of(self._own))
        return any(is_inside(path, place) for place in other_places)

    def other_places(self) -> list[str]:
        """Return the other worktrees' own files in git's folder, and those of their branches."""
        if not self._shared:
            return []
        linked = os.path.join(self._shared, "worktrees")
        folders = [self._shared] + [os.path.join(linked, name) for name in names_in(linked)]
        tree = working_tree(self._tree)
        places = []
        for folder in folders:
            # A worktree that lies in the tree is recorded with it, so it is undone with it too.
            is_within = is_inside(small_text(folder, "gitdir"), tree)
            if folder != self._own and not is_within:
                places += self._places_of(folder)
        return places

    def _places_of(self, folder: str) -> list[str]:
        """Return a worktree's own files, with its branch and that one's log, by its git folder."""
        places = [folder]
        if folder == self._shared:
            places = [os.path.join(folder, name) for name in FILES_OF_A_WORKTREE.split()]
        head = small_text(folder, "HEAD")
        if head.startswith("ref: "):
            branch = os.path.normpath(head.removeprefix("ref: "))
            places.append(os.path.join(self._shared, branch))
            places.append(os.path.join(self._shared, "logs", branch))
        return places

    def stage_the_same(self, path: str, one: Entry | None, other: Entry | None) -> bool:
        """Say whether a path is an index, and two versions differ only in git's notes of times."""
        if not self.is_a(INDEX, path):
            return False
        if not (one and other):
            return False
        if one.kind != "file" or other.kind != "file":
            return False
        first = self._staged_files(path, one)
        second = self._staged_files(path, other)
        return first is not None and first == second

    def _staged_files(self, index: str, version: Entry) -> str | None:
        """Return git's list of what one version of an index stages, or None if git fails."""
        arguments = ["--git-dir", os.path.dirname(index), "ls-files", "--stage", "-v"]
        return git_output(arguments, self._tree, GIT_INDEX_FILE=Copies().path_of(version.content))

    def is_packed(self, path: str) -> bool:
        """Say whether a ref's name stands in its repository's `packed-refs`."""
        start, mark, name = path.replace(os.sep, "/").partition("/refs/")
        if not (mark and self.is_a(REF, path)):
            return False
        try:
            with open(os.path.join(start, "packed-refs"), "rb") as file:
                return os.fsencode(f" refs/{name}\n") in file.read()
        except OSError:
            return False

    def name_of(self, path: str) -> str:
        """Return what a person calls one of git's files, or "" if it is not worth naming."""
        folder, inner = self.split(path)
        if folder != self._shared:
            return os.path.relpath(folder, self._tree)
        if re.fullmatch(STASH, inner):
            return "git's stash"
        if branch := re.fullmatch(r"refs/heads/(.+)", inner):
            return f"the branch {branch[1]}"
        if tag := re.fullmatch(r"refs/tags/(.+)", inner):
            return f"the tag {tag[1]}"
        if re.fullmatch(REF, inner):
            return "git's refs"
        if re.fullmatch(WRITTEN_BY_PEOPLE, inner):
            return f"git's {inner}"
        name = inner.rpartition("/")[2]
        if name in ("index", "HEAD") and not re.fullmatch(INCIDENTAL, inner):
            return f"git's {name}"
        return ""
