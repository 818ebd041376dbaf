"""The state of a tree and of its repository, read with no help from zsmith."""

import os
import stat
from pathlib import Path

from . import execute


def tree_state(root):
    """Each path outside the top `.git` with its kind, its mode and its content."""
    state = {}
    for folder, subfolders, files in os.walk(root):
        if folder == str(root) and ".git" in subfolders:
            subfolders.remove(".git")
        for name in subfolders + files:
            path = Path(folder, name)
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            else:
                content = path.read_bytes() if stat.S_ISREG(mode) else None
            state[str(path.relative_to(root))] = stat.filemode(mode), content
    return state


def git_state(root):
    """The refs, HEAD, the stash and the index, and whether every object that they need is there."""
    script = """exec 2>&1; git for-each-ref; git symbolic-ref -q HEAD; git rev-parse HEAD
    git stash list --format=%H; git ls-files --stage; git rev-list --all --objects --quiet"""
    return execute("sh", "-c", script, cwd=root).stdout
