"""The first lines of the files that a request names, so that no role has to guess their form."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator

from zsmith import (
    BinaryData,
    Config,
    UndecodableText,
    decode_text,
    hidden_by_name,
    is_inside,
    open_regular_file,
    path_inside,
    split_lines,
    stated_encoding,
    unless_utf8,
)

MOST_FILES = 3
MOST_LINES = 5
LONGEST_LINE = 200
BYTES_READ = 8192
QUOTED_NAME = r"""["'`]([^"'`\n]{1,200})["'`]"""  # "my sales.csv"
BARE_NAME = r"[\w./\\-]*\w\.\w+"  # data/sales.csv


def file_samples(text: str, folder: str, config: Config) -> str:
    """Show the start of each text file in `folder` that a text names, if a tool could read it."""
    samples: dict[str, str] = {}
    for name in _possible_names(text, folder):
        with contextlib.suppress(OSError, ValueError):  # most words that have a dot are no file
            path = path_inside(folder, name)
            if not _is_private(path, folder, config):
                samples.setdefault(path, f"{name}:\n{_first_lines(path, config)}")
        if len(samples) == MOST_FILES:
            break
    return "\n\n".join(samples.values())


def _is_private(path: str, folder: str, config: Config) -> bool:
    """Say whether a file is hidden from tools, or its path has a name such as .env or .git."""
    if any(is_inside(path, place) for place in hidden_by_name(config)):
        return True
    parts = os.path.relpath(path, os.path.realpath(folder)).split(os.sep)
    return any(part.startswith(".") for part in parts)


def _possible_names(text: str, folder: str) -> Iterator[str]:
    """Yield what looks like a file's name in a text, the quoted ones first."""
    relative = text.replace(folder + os.sep, "")
    for pattern in (QUOTED_NAME, BARE_NAME):
        yield from dict.fromkeys(re.findall(pattern, relative))  # each once


def _first_lines(path: str, config: Config) -> str:
    """Return a text file's first lines, and any encoding but UTF-8. Raises BinaryData."""
    with open_regular_file(path) as file:
        data = file.read(BYTES_READ)
    is_whole = len(data) < BYTES_READ
    encoding = unless_utf8(data, stated_encoding(config, path), is_whole)
    try:
        start = decode_text(data, encoding, is_whole)
    except BinaryData:
        raise
    except UndecodableText as error:
        return f"(Not shown: {error}. The tool must be given its encoding.)"
    lines = [line[:LONGEST_LINE] for line in split_lines(start)[:MOST_LINES]]
    if encoding:
        lines.insert(0, f"(Its encoding is {encoding}.)")
    return "\n".join(lines).rstrip()
