"""The one reader for files taken from a working folder, whose links may lead to private files."""

from __future__ import annotations

import os

from ..base.files import is_inside, read_config_file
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


def read_folder_file(folder: str, path: str, is_trusted: bool = False) -> str | None:
    """Return the text of a small file in a folder, or None if it is missing or may not be read."""
    return read_config_file(path) if may_read_from(folder, path, is_trusted) else None
