"""A working tree's layout: where git writes, and the files that git or zsmith would obey."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Container, Iterator

from ..base.files import absolute_path, is_inside, names_in, small_text, upwards
from ..config.home import home_path
from ..config.planted import FOLDER_SETTINGS

# In a git folder, these name commands, or another place to read such files from.
_GIT_CONTROLS = ("config", "config.worktree", "hooks", "commondir", "gitdir")
# Where a git folder keeps those of its linked worktrees and submodules.
_NESTED_GIT_FOLDERS = ("worktrees/*", "modules/*", "modules/*/*", "modules/*/modules/*")
# The names of git's hooks, such as `pre-commit` and `commit-msg`.
_GIT_HOOK_NAME = (
    r"(pre|post|p4)-[a-z-]+|[a-z-]+-msg|update|reference-transaction|push-to-checkout"
    r"|proc-receive|sendemail-validate|fsmonitor-watchman"
)
FLEET_BRANCHES = "refs/heads/agentd"  # each session's is named after its worktree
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

    paths = []
    for folder in (tree, working_tree(tree)):
        entry = os.path.join(folder, ".git")
        if not os.path.isdir(entry):  # as a file, it says where git's folder is
            paths.append(entry)
    for folder in git_folders(tree):
        paths += git_control_paths(folder)
        for pattern in _NESTED_GIT_FOLDERS:
            for head in glob.glob(f"{glob.escape(folder)}/{pattern}/HEAD"):
                paths += git_control_paths(os.path.dirname(head))
        paths += _named_in_config(folder, _repository_root(tree))
    hooks = []
    for folder in paths:
        hooks += [os.path.join(folder, name) for name in hook_names(folder)]
    paths += filter(os.path.islink, hooks)  # for the scripts that they lead to
    return sorted({*map(os.path.normpath, paths), *map(os.path.realpath, paths)})


def git_control_paths(git_folder: str) -> list[str]:
    """Return the paths in a git folder through which git can be made to run something."""
    return [os.path.join(git_folder, name) for name in _GIT_CONTROLS]


def hook_names(folder: str) -> list[str]:
    """Return the names of the hooks in a folder.

    In a folder that is only for hooks, every file counts, since a hook may run the others.
    """
    names = [name for name in names_in(folder) if not name.endswith(".sample")]
    if os.path.basename(folder) in ("hooks", "_"):  # the latter is Husky's
        return names
    return [name for name in names if re.fullmatch(_GIT_HOOK_NAME, name)]


def is_git_folder(names: Container[str]) -> bool:
    """Say whether git would take a folder with these names in it for one of its own."""
    if "HEAD" not in names:
        return False
    return "objects" in names or "commondir" in names


def settings_files(tree: str) -> list[str]:
    """Return where zsmith's settings for a tree may be: in it, and at its repository's root."""
    paths = []
    for folder in {tree, working_tree(tree)}:
        paths += [os.path.join(folder, name) for name in FOLDER_SETTINGS]
    return paths


def _named_in_config(git_folder: str, root: str) -> Iterator[str]:
    """Yield the files that a git config includes, and the folder that it names for hooks."""
    for is_hooks, value in re.findall(_GIT_PATH_SETTING, small_text(git_folder, "config")):
        base = root if is_hooks else git_folder
        path = os.path.normpath(os.path.join(base, os.path.expanduser(value)))
        # Husky's folder `_` passes each hook on to the one above.
        yield from {path, path.removesuffix("/_")}


def _repository_root(tree: str) -> str:
    """Return the nearest folder at or above `tree` that has a `.git`, or an empty text."""
    for folder in upwards(tree):
        if os.path.lexists(os.path.join(folder, ".git")):
            return folder
    return ""


def _named_git_folder(root: str) -> str:
    """Return the real path that a `.git` file names, as in `gitdir: ../.git/modules/name`."""
    named = small_text(root, ".git").removeprefix("gitdir:").strip()
    return os.path.realpath(os.path.join(root, named))


def git_folders(tree: str) -> list[str]:
    """Return the git folder of a tree's repository, which its linked worktrees share, if any.

    A `.git` file could name any folder, so git's layout must agree.
    """
    root = _repository_root(tree)
    if not root or holds_home(root):
        return []
    entry = os.path.join(root, ".git")
    if os.path.islink(entry):
        return []
    if os.path.isdir(entry):
        return [entry]
    own = _named_git_folder(root)
    back_reference = os.path.realpath(os.path.join(own, small_text(own, "gitdir")))
    if back_reference == entry:  # a linked worktree
        shared, kind = os.path.split(os.path.dirname(own))
        if kind == "worktrees" and small_text(shared, "HEAD"):
            return [shared]
        return []
    for folder in upwards(root):
        if is_inside(own, os.path.join(folder, ".git", "modules")):  # a submodule
            return [own]
    return []


def own_git_folder(tree: str) -> str:
    """Return the folder with a tree's own HEAD and index, or "" if it is in no repository."""
    if not git_folders(tree):
        return ""
    root = _repository_root(tree)
    entry = os.path.join(root, ".git")
    if os.path.isdir(entry):
        return entry
    return _named_git_folder(root)


def is_fleet_worktree(tree: str) -> bool:
    """Say whether a tree is one of the worktrees that the fleet makes for its sessions."""
    folder = os.path.dirname(_repository_root(tree))
    return bool(git_folders(tree)) and folder == os.path.realpath(home_path("fleet", "worktrees"))


def git_places(tree: str) -> list[str]:
    """Return where git may write for a tree. The fleet's worktrees get only what a commit needs."""
    if not is_fleet_worktree(tree):
        return git_folders(tree)
    [shared] = git_folders(tree)
    branches = [os.path.join(shared, FLEET_BRANCHES), os.path.join(shared, "logs", FLEET_BRANCHES)]
    with contextlib.suppress(OSError):
        for folder in branches:  # git removes an empty one, and a sandbox needs it there
            os.makedirs(folder, exist_ok=True)
    stores = [os.path.join(shared, name) for name in ("objects", "lfs")]
    places = [own_git_folder(tree), *stores, *branches]
    existing = filter(os.path.isdir, places)
    return [path for path in existing if os.path.realpath(path) == path]  # a link leads anywhere
