"""The encodings that the user states for text that is not UTF-8. None is ever guessed."""

from __future__ import annotations

import os

from ..base.text import checked_encoding
from .config import Config

PIPED_INPUT = "-"  # its name in `text.encodings`


def stated_encoding(config: Config, path: str) -> str:
    """Return what `text.encodings` says of a file, or "".

    An entry is `PATTERN=ENCODING`, or an encoding alone for every file. The first that fits counts.
    """
    for entry in config.items("text.encodings"):
        pattern, _, encoding = entry.rpartition("=")
        if not pattern or ends_like(path, pattern.strip()):
            try:
                return checked_encoding(encoding.strip())
            except ValueError:
                config.reject("text.encodings", "an encoding that Python knows, as in *.csv=cp1252")
    return ""


def ends_like(path: str, pattern: str) -> bool:
    """Say whether a path ends in a pattern such as `*.csv` or `old/*`, in any case."""
    import fnmatch

    whole = "/" + path.replace(os.sep, "/")
    return fnmatch.fnmatchcase(whole.lower(), "*/" + pattern.lstrip("/").lower())


def encoding_advice(path: str) -> str:
    """Say how the user states a file's encoding."""
    import glob

    name = glob.escape(os.path.basename(path))  # the setting takes a pattern
    return f"save it as UTF-8, or state its encoding, as in -Dtext.encodings={name}=cp1252"
