"""A folder as a boundary: paths that stay inside it, and the files that it holds."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Container, Iterator

from ..base.cancel import do_nothing
from ..base.files import is_inside
from ..core.scope import check_cancelled

_MOST_GLOB_ALTERNATIVES = 64
_LONGEST_GLOB = 1000
_ROOT_OR_DRIVE = r"[/\\]|[A-Za-z]:"
_EITHER_SLASH = r"[/\\]"
_STARS_BEFORE_NAME = r"\*\*+(?=[^/*])"  # as in `**.py`, which is taken for `**/*.py`
_INNERMOST_BRACES = r"\{([^{}]*)\}"


def path_inside(root: str, relative: str) -> str:
    """Return the real path that `relative` leads to. Raises ValueError if it is outside `root`."""
    if not relative.strip() or "\0" in relative:
        raise ValueError("that is not a path")
    if re.match(_ROOT_OR_DRIVE, relative) or ".." in re.split(_EITHER_SLASH, relative):
        raise ValueError("the path must be relative to the root folder, with no drive and no '..'")
    real_root = os.path.realpath(root)
    path = os.path.realpath(os.path.join(real_root, relative))
    # On a cycle of links realpath gives up, and what it returns may still hold a link.
    is_unresolved = os.path.realpath(path) != path or os.path.islink(path)
    if is_unresolved or not is_inside(path, real_root):
        raise ValueError("a link leads out of the root folder, or in a circle")
    return path


def files_under(
    root: str, ignored: Container[str], on_skip: Callable[[str], object] = do_nothing
) -> list[str]:
    """Return the sorted relative paths of the regular files, except in folders named in `ignored`.

    A link counts only if it leads to a file inside. `on_skip` gets each folder that is left out.
    """
    found: list[str] = []
    waiting = [""]
    while waiting:
        check_cancelled()
        folder = waiting.pop()
        with contextlib.suppress(OSError), os.scandir(os.path.join(root, folder)) as entries:
            for entry in entries:
                name = folder + entry.name
                if entry.is_file(follow_symlinks=False):
                    found.append(name)
                elif entry.is_symlink():
                    if _leads_to_file_inside(root, name):
                        found.append(name)
                elif entry.is_dir() and entry.name not in ignored:
                    waiting.append(name + "/")
                elif entry.is_dir():
                    on_skip(name + "/")
    return sorted(found)


def _leads_to_file_inside(root: str, name: str) -> bool:
    with contextlib.suppress(ValueError):
        return os.path.isfile(path_inside(root, name))
    return False


def matching_glob(paths: list[str], glob: str) -> list[str]:
    """Return the paths that fit a glob, or whose name does.

    `*` stays within a folder, and `**` crosses any number.
    """
    patterns = []
    for alternative in _glob_alternatives(glob):
        whole = alternative if "/" in alternative else "**/" + alternative
        patterns.append(whole.removeprefix("./").split("/"))
    matching = []
    for path in paths:
        parts = path.split("/")
        if any(_fits_glob(parts, pattern) for pattern in patterns):
            matching.append(path)
    return matching


def _glob_alternatives(glob: str) -> Iterator[str]:
    """Yield a glob with its braces expanded: `a.{py,md}` as `a.py` and `a.md`."""
    waiting = [re.sub(_STARS_BEFORE_NAME, "**/*", glob)]
    count = 0
    while waiting:
        text = waiting.pop()
        count += 1
        if count > _MOST_GLOB_ALTERNATIVES or len(text) > _LONGEST_GLOB:
            raise ValueError("it is too long or has too many alternatives")
        braces = re.search(_INNERMOST_BRACES, text)
        if braces:
            before = text[: braces.start()]
            after = text[braces.end() :]
            waiting += [before + choice + after for choice in braces[1].split(",")]
        else:
            yield text


def _fits_glob(parts: list[str], pattern: list[str]) -> bool:
    """Say whether a path's parts fit a pattern's.

    It goes part by part, with no backtracking that a pattern could exploit.
    """
    import fnmatch

    check_cancelled()
    reached = {0}  # how many parts the pattern so far may have used up
    for piece in pattern:
        if piece == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached.discard(len(parts))  # no part would be left for this piece
            reached = {used + 1 for used in reached if fnmatch.fnmatchcase(parts[used], piece)}
        if not reached:
            return False
    return len(parts) in reached
