"""Reading, writing and editing a user's file for a model, without harming what else it holds."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Iterator

from ..base.errors import ToolError, reason_of
from ..base.files import open_for_append, open_regular_file, write_atomically
from ..base.text import counted, decode_text, text_encoding, without_cut_character
from ..core.images import image_type
from ..core.scope import current_scope

_BINARY_SNIFF_CHARACTERS = 8192
_ROOM_FOR_PAGE_NOTES = 200  # so that a full page is not shortened a second time
_ANY_LINE_BREAK = "\r?\n"


@contextlib.contextmanager
def file_errors(verb: str, shown: str) -> Iterator[None]:
    """Turn an OSError or a ValueError into the ToolError "Cannot <verb> <shown>: <reason>"."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise ToolError(f"Cannot {verb} {shown!r:.200}: {reason_of(error)}.") from None


def file_path(path: str) -> str:
    """Return the path as it is. Raises ValueError if it ends as a folder's does."""
    if path.endswith(("/", os.sep)):
        raise ValueError("that names a folder; folders are created when a file is written in them")
    return path


def read_start(path: str) -> tuple[bytes, bool]:
    """Return as much of a file as `tools.file.max.bytes` allows, and whether that is all of it."""
    limit = current_scope().config.integer("tools.file.max.bytes")
    with open_regular_file(path) as file:
        data = file.read(limit + 1)
    if len(data) <= limit:
        return data, True
    return without_cut_character(data[:limit]), False


def read_for_model(
    path: str, offset: int = 1, limit: int | None = None, numbered: bool = False
) -> str | bytes:
    """Return a file's text, or an image's bytes. A long text comes in pages of whole lines."""
    data, is_whole = read_start(path)
    if image_type(data) and is_whole:
        return data
    text = decode_text(data)
    if text_looks_binary(text):
        raise ValueError("it is binary, not text")
    rest = "" if is_whole else "\n[The file goes on, past tools.file.max.bytes.]"
    room = current_scope().config.integer("tools.result.max.chars") - _ROOM_FOR_PAGE_NOTES
    if offset == 1 and limit is None and not numbered and len(text) <= room:
        return (text or "(The file is empty.)") + rest
    line_count = text.removesuffix("\n").count("\n") + 1
    if offset > line_count:
        within = "" if is_whole else " within tools.file.max.bytes"
        raise ValueError(f"it has only {counted(line_count, 'line')}{within}")
    return _line_slice(text, offset, limit, numbered, room) + rest


def text_looks_binary(text: str) -> bool:
    """Say whether decoded data is no text after all, judging by its start."""
    return "\0" in text[:_BINARY_SNIFF_CHARACTERS]


def _line_slice(text: str, offset: int, limit: int | None, numbered: bool, room: int) -> str:
    """Return the lines from `offset` on that fit into `room` characters, but at least one."""
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    shown: list[str] = []
    for number, line in enumerate(lines[offset - 1 :][:limit], offset):
        entry = f"{number:6}\t{line}" if numbered else line
        room -= len(entry) + 1
        if room < 0 and shown:
            break
        shown.append(entry)
    last = offset + len(shown) - 1
    page = [f"[lines {offset}-{last} of {len(lines)}]", *shown]
    if room < 0 and last < len(lines):
        page.append(f"[Read on with offset={last + 1}.]")
    return "\n".join(page)


def check_writable(path: str) -> None:
    """Raise ValueError if a path exists and is not a regular file that may be written.

    A rename could replace a read-only file or a device, and root could write to either.
    """
    with contextlib.suppress(FileNotFoundError):
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            raise ValueError("it is not a regular file")
        has_write_bit = mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
        if not has_write_bit or not os.access(path, os.W_OK):
            raise ValueError("it is read-only")


def write_for_model(path: str, data: bytes) -> None:
    """Create or replace a file atomically. Missing folders are created."""
    check_writable(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomically(path, data, 0o666)


def write_text_for_model(path: str, text: str, append: bool) -> None:
    """Write a text as UTF-8, or append it in the encoding that the file already has."""
    if not (append and os.path.exists(path)):
        write_for_model(path, text.encode())
        return
    check_writable(path)
    start, _ = read_start(path)
    encoding, errors = _lossless_encoding(start)
    data = _encoded(text, encoding, errors)
    with open_for_append(path) as file:
        file.write(data)


def replace_text(data: bytes, old: str, new: str, replace_all: bool) -> tuple[bytes, int]:
    """Return the edited file and the number of replacements.

    Bytes outside them stay as they were. LF and CRLF match each other.
    """
    old = old.replace("\r\n", "\n")
    new = new.replace("\r\n", "\n")
    if not old:
        raise ValueError("it exists, so old_string cannot be empty")
    if old == new:
        raise ValueError("nothing would change")
    encoding, errors = _lossless_encoding(data)
    text = data.decode(encoding, errors)
    pattern = _ANY_LINE_BREAK.join(re.escape(line) for line in old.split("\n"))
    found = re.search(pattern, text)
    if not found:
        raise ValueError(
            "the text to replace is not in it; read it again and copy the text exactly"
        )
    # A second match may overlap the first. CRLF counts as one character, or its LF would match.
    first_width = 2 if found[0].startswith("\r\n") else 1
    second_character = found.start() + first_width
    if not replace_all and re.compile(pattern).search(text, second_character):
        raise ValueError(
            "the text occurs more than once; add surrounding lines, or set replace_all"
        )
    is_mostly_crlf = 2 * text.count("\r\n") > text.count("\n")
    usual_break = "\r\n" if is_mostly_crlf else "\n"

    def replacement(match: re.Match[str]) -> str:
        own_break = re.search(_ANY_LINE_BREAK, match[0])
        return new.replace("\n", own_break[0] if own_break else usual_break)

    edited, count = re.subn(pattern, replacement, text)
    return _encoded(edited, encoding, errors), count


def _lossless_encoding(data: bytes) -> tuple[str, str]:
    """Return the encoding that the model saw the file in, and the handler that keeps every byte."""
    encoding = text_encoding(data)
    is_wide = encoding.endswith(("-le", "-be"))
    errors = "surrogatepass" if is_wide else "surrogateescape"
    return encoding, errors


def _encoded(text: str, encoding: str, errors: str) -> bytes:
    try:
        return text.encode(encoding, errors)
    except UnicodeEncodeError:
        raise ValueError(f"it is in {encoding}, which cannot hold the new text") from None
