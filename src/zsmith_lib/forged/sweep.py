"""Rescuing the files that a tool left in its scratch folder. Nothing is ever overwritten."""

from __future__ import annotations

import contextlib
import itertools
import os
import re

from ..base.files import open_regular_file

_LITTER = ("__pycache__", "Thumbs.db", "desktop.ini")
_EXECUTE_BITS = 0o111


def sweep_into(scratch: str, target: str, is_top: bool = True) -> dict[str, str]:
    """Copy what is in `scratch` into `target`, and return the path that each name now has.

    Links and special files stay behind. So do hidden ones at the top, where programs keep caches.
    """
    with os.scandir(scratch) as listing:
        entries = list(listing)
    if is_top:
        entries = [entry for entry in entries if not entry.name.startswith(".")]
    kept = list(filter(_is_worth_rescuing, entries))
    moved = {}
    for entry in kept:
        moved[entry.name] = copy_without_overwriting(entry.path, os.path.join(target, entry.name))
    return dict(sorted(moved.items()))


def _is_worth_rescuing(entry: os.DirEntry[str]) -> bool:
    if entry.name in _LITTER or entry.is_symlink():
        return False
    return entry.is_file() or entry.is_dir()


def with_new_paths(text: str, folder: str, moved: dict[str, str]) -> str:
    """Return a tool's output with each moved file's name replaced by its new path.

    So "Saved out.csv" leads to this run's file, and not to an older one of that name.
    """
    if not moved:
        return text

    def replaced(found: re.Match[str]) -> str:
        start, name, slash = found.groups()
        has_slash = start or slash
        if has_slash or "." in name:
            return moved[name]
        return found[0]  # it may be a plain word

    longest_first = sorted(moved, key=len, reverse=True)
    names = "|".join(re.escape(name) for name in longest_first)
    mention = (
        r"(?<![\w./-])"  # not the end of another path
        rf"({re.escape(folder)}/|\./)?({names})"  # `out.csv`, `./out.csv`, or its full path
        r"(?![\w-]|\.\w)"  # not the start of a longer name
        r"(?=(/)?)"  # the slash after a folder, if there is one
    )
    lines = [moved.get(line) or re.sub(mention, replaced, line) for line in text.split("\n")]
    return "\n".join(lines)


def copy_without_overwriting(source: str, wanted: str) -> str:
    """Copy a file or a folder to a path, and return where it is.

    A name that is taken gets a number, unless that file has the same content.
    """
    import filecmp

    stem, ending = os.path.splitext(wanted)
    path = wanted
    for next_number in itertools.count(2):
        with contextlib.suppress(FileExistsError):
            _copy_to_new_path(source, path)
            break
        is_plain_file = os.path.isfile(path) and not os.path.islink(path)
        if is_plain_file and filecmp.cmp(source, path, shallow=False):
            break
        path = f"{stem}-{next_number}{ending}"
    return path


def _copy_to_new_path(source: str, path: str) -> None:
    """Copy a file or a folder. Raises FileExistsError if the path is taken."""
    import shutil

    if os.path.isdir(source):
        os.mkdir(path)
        sweep_into(source, path, is_top=False)
        return
    with open_regular_file(source) as original, open(path, "xb") as copy:
        shutil.copyfileobj(original, copy)
        execute_bits = os.fstat(original.fileno()).st_mode & _EXECUTE_BITS
    if execute_bits:
        usual_mode = os.stat(path).st_mode & 0o777
        os.chmod(path, usual_mode | execute_bits)
