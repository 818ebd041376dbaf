"""A working tree's layout: where git writes, and the files that git or zsmith would obey."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..base.files import absolute_path, is_inside, small_text, upwards
from ..config.approved import FOLDER_SETTINGS

# In a git folder, these name commands, or another place to read such files from.
_GIT_CONTROLS = ("config", "config.worktree", "hooks", "commondir", "gitdir")
# Where a git folder keeps those of its linked worktrees and submodules.
_NESTED_GIT_FOLDERS = ("worktrees/*", "modules/*", "modules/*/*", "modules/*/modules/*")
# `path = ...` or `hooksPath = ...` in a git config.
_GIT_PATH_SETTING = r'(?im)^\s*(hooks)?path\s*=\s*"?([^"\n]*[^"\s])'


def working_tree(folder: str) -> str:
    """Return the root of a folder's repository, or the folder itself if it is in none.

    With access to only a part of a repository, git would switch only that part.
    """
    return _repository_root(folder) if git_folders(folder) else folder


def holds_home(folder: str) -> bool:
    """Say whether a folder is or holds the home folder.

    Such a folder is no working tree: its start-up files run outside any sandbox.
    """
    return is_inside(os.path.realpath(absolute_path("~")), folder)


def protected_paths(tree: str) -> list[str]:
    """Return what git would later obey, outside the sandbox. Some may not exist yet."""
    import glob

    links = (os.path.join(folder, ".git") for folder in (tree, working_tree(tree)))
    paths = [link for link in links if not os.path.isdir(link)]
    for folder in git_folders(tree):
        paths += _git_control_paths(folder)
        for pattern in _NESTED_GIT_FOLDERS:
            for head in glob.glob(f"{glob.escape(folder)}/{pattern}/HEAD"):
                paths += _git_control_paths(os.path.dirname(head))
        paths += _named_in_config(folder, _repository_root(tree))
    return sorted({*map(os.path.normpath, paths), *map(os.path.realpath, paths)})


def _git_control_paths(git_folder: str) -> list[str]:
    return [os.path.join(git_folder, name) for name in _GIT_CONTROLS]


def settings_files(tree: str) -> list[str]:
    """Return where zsmith's settings for a tree may be: in it, and at its repository's root."""
    folders = {tree, working_tree(tree)}
    return [os.path.join(folder, name) for folder in folders for name in FOLDER_SETTINGS]


def _named_in_config(git_folder: str, root: str) -> Iterator[str]:
    """Yield the files that a git config includes, and the folder that it names for hooks."""
    for is_hooks, value in re.findall(_GIT_PATH_SETTING, small_text(git_folder, "config")):
        base = root if is_hooks else git_folder
        path = os.path.normpath(os.path.join(base, os.path.expanduser(value)))
        # Husky's folder `_` passes each hook on to the one above.
        yield from {path, path.removesuffix("/_")}


def _repository_root(tree: str) -> str:
    """Return the nearest folder at or above `tree` that has a `.git`, or an empty text."""
    roots = (folder for folder in upwards(tree) if os.path.lexists(os.path.join(folder, ".git")))
    return next(roots, "")


def git_folders(tree: str) -> list[str]:
    """Return the folders that a commit writes to.

    A `.git` file could name any folder, so git's layout must agree.
    """
    root = _repository_root(tree)
    entry = os.path.join(root, ".git")
    if not root or holds_home(root) or os.path.islink(entry):
        return []
    if os.path.isdir(entry):
        return [entry]
    named = small_text(entry).removeprefix("gitdir:").strip()
    own = os.path.realpath(os.path.join(root, named))
    back_reference = os.path.realpath(os.path.join(own, small_text(own, "gitdir")))
    if back_reference == entry:  # a linked worktree
        holder, kind = os.path.split(os.path.dirname(own))
        return [holder] if kind == "worktrees" and small_text(holder, "HEAD") else []
    modules = (os.path.join(folder, ".git", "modules") for folder in upwards(root))
    is_submodule = any(is_inside(own, folder) for folder in modules)
    return [own] if is_submodule else []
