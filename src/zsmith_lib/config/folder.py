"""Which files of a working folder may be read: its links may lead to private files."""

from __future__ import annotations

import os

from ..base.files import is_inside
from ..system.console import CONSOLE


def may_read_from(folder: str, path: str, is_trusted: bool = False) -> bool:
    """Say whether a file in a folder may be read, and warn if a link takes it elsewhere.

    A trusted folder may link to a shared file of the same name, which a key file never has.
    """
    target = os.path.realpath(path)
    is_shared = is_trusted and os.path.basename(target) == os.path.basename(path)
    if is_shared or is_inside(target, os.path.realpath(folder)) or not os.path.exists(path):
        return True
    CONSOLE.warn_once(f"Skipping {path}: a link leads out of {folder}. Put a copy in its place.")
    return False
