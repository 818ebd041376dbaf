"""Reading, writing and editing a user's file for a model, without harming what else it holds."""

from __future__ import annotations

import contextlib
import os
import re
import stat

from ..base.files import open_for_append, open_regular_file, write_atomically
from ..base.text import (
    BinaryData,
    UndecodableText,
    checked_encoding,
    counted,
    decode_text,
    has_byte_order_mark,
    is_mostly_crlf,
    text_encoding,
    unless_utf8,
)
from ..config.encodings import stated_encoding
from ..core.images import image_type
from ..core.scope import current_scope
from ..documents.readers.formats import (
    Reading,
    document_bytes,
    is_packed,
    read_document,
    remembered_document,
)
from .near_misses import loose_pattern, nearest_lines, reindented

_ROOM_FOR_PAGE_NOTES = 250  # so that a full page is not shortened a second time
_LEAST_PAGE = 50
_LOOKS_BINARY = "it is binary, not text; if it is UTF-16, give utf-16-le as its encoding"
_NAME_THE_ENCODING = (
    'Call the tool again with its encoding, such as "encoding": "cp1252" or "shift_jis"'
)
_ANY_LINE_BREAK = "\r?\n"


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
    return data[:limit], len(data) <= limit


def file_encoding(path: str, data: bytes, given: str, is_whole: bool = True) -> str:
    """Name a file's codec: its byte order mark's, the model's, the user's, or else UTF-8.

    The user's setting does not apply to a new file, whose `data` is empty. It does override a
    model that gives UTF-8, since a small model gives that for every file.
    """
    given = checked_encoding(given)
    if given not in ("", "utf-8") or not data:
        return text_encoding(data, given)
    stated = stated_encoding(current_scope().config, path)
    return text_encoding(data, unless_utf8(data, stated, is_whole))


def _text_for_model(data: bytes, encoding: str, is_whole: bool = True) -> str:
    """Decode a file. Raises ValueError, which tells the model how to name another encoding."""
    try:
        return decode_text(data, encoding, is_whole)
    except BinaryData:
        raise ValueError(_LOOKS_BINARY) from None
    except UndecodableText as error:
        raise ValueError(f"{error}. {_NAME_THE_ENCODING}") from None


def _encoding_remark(data: bytes) -> str:
    """Return a line that names the encoding of a byte order mark, unless that is UTF-8."""
    encoding = text_encoding(data)
    if encoding == "utf-8":
        return ""
    return f"\n[The file is in {encoding}.]"


def read_for_model(
    path: str,
    offset: int = 1,
    limit: int | None = None,
    numbered: bool = False,
    column: int = 1,
    encoding: str = "",
) -> str | bytes:
    """Return a file's or a document's text, or an image's bytes. A long text comes in pages."""
    data, is_whole = read_start(path)
    if image_type(data) and is_whole:
        return data
    if is_packed(data):
        reading = Reading(path, current_scope().config)
        data = document_bytes(path, reading.config)
        document = remembered_document(path, data, lambda: read_document(data, reading))
        text = document.text
        is_whole = True
        remark = document.remark
    else:
        encoding = file_encoding(path, data, encoding, is_whole)
        text = _text_for_model(data, encoding, is_whole)
        remark = "" if is_whole else "\n[The file goes on, past tools.file.max.bytes.]"
        remark += _encoding_remark(data)
    room = current_scope().config.integer("tools.result.max.chars") - _ROOM_FOR_PAGE_NOTES
    starts_at_the_top = offset == 1 and column == 1
    is_shown_whole = limit is None and len(text) <= room
    if starts_at_the_top and is_shown_whole and not numbered:
        return (text or "(The file is empty.)") + remark
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    if offset > len(lines):
        within = "" if is_whole else " within tools.file.max.bytes"
        raise ValueError(f"it has only {counted(len(lines), 'line')}{within}")
    line_length = len(lines[offset - 1])
    if column > max(line_length, 1):
        raise ValueError(f"line {offset} has only {counted(line_length, 'character')}")
    return _page_of(lines, offset, column, limit, numbered, max(room, _LEAST_PAGE)) + remark


def _page_of(
    lines: list[str], offset: int, column: int, limit: int | None, numbered: bool, room: int
) -> str:
    """Return the lines from `offset` and `column` onwards that fit into `room` characters.

    A first line that is too long by itself is cut. A last note says where to read on.
    """
    wanted = lines[offset - 1 :][:limit]
    wanted[0] = wanted[0][column - 1 :]
    shown: list[str] = []
    next_place = ""
    for number, line in enumerate(wanted, offset):
        margin = f"{number:6}\t" if numbered else ""
        if len(line) > room and not shown:
            shown.append(margin + line[:room])
            next_place = f"offset={number}, column={column + room}"
            break
        room -= len(margin) + len(line) + 1
        if room < 0 and shown:
            next_place = f"offset={number}"
            break
        shown.append(margin + line)
    start = f", from column {column}" if column > 1 else ""
    page = [f"[lines {offset}-{offset + len(shown) - 1} of {len(lines)}{start}]", *shown]
    if next_place:
        page.append(f"[Read on with {next_place}.]")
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


def write_text_for_model(path: str, text: str, append: bool, encoding: str = "") -> None:
    """Write a text, by default as UTF-8, or append it in the encoding that the file has."""
    if not append or not os.path.exists(path):
        write_for_model(path, encoded_text(text, file_encoding(path, b"", encoding)))
        return
    check_writable(path)
    start, is_whole = read_start(path)
    encoding = file_encoding(path, start, encoding, is_whole)
    _text_for_model(start, encoding, is_whole)  # or the file would end up in two encodings
    data = encoded_text(text, encoding.removesuffix("-sig"))
    with open_for_append(path) as file:
        file.write(data)


def replace_text(
    data: bytes, old: str, new: str, replace_all: bool, encoding: str
) -> tuple[bytes, int]:
    """Return the edited file and the number of replacements.

    Bytes outside them stay as they were. LF and CRLF match each other. Where the text is not in
    the file, the one place that differs from it only in spaces or quotes is taken.
    """
    old = old.replace("\r\n", "\n")
    new = new.replace("\r\n", "\n")
    if not old:
        raise ValueError("it exists, so old_string cannot be empty")
    if old == new:
        raise ValueError("nothing would change")
    text = editable_text(data, encoding)
    pattern = _ANY_LINE_BREAK.join(re.escape(line) for line in old.split("\n"))
    found = re.search(pattern, text)
    if not found:
        pattern = loose_pattern(old)
        found, new = _only_near_miss(pattern, old, new, text)
    # A second match may overlap the first. CRLF counts as one character, or its LF would match.
    first_width = 2 if found[0].startswith("\r\n") else 1
    second_character = found.start() + first_width
    if not replace_all and re.compile(pattern).search(text, second_character):
        raise ValueError(
            "the text occurs more than once; add surrounding lines, or set replace_all"
        )
    usual_break = "\r\n" if is_mostly_crlf(text) else "\n"

    def replacement(match: re.Match[str]) -> str:
        own_break = re.search(_ANY_LINE_BREAK, match[0])
        line_break = own_break[0] if own_break else usual_break
        return new.replace("\n", line_break)

    edited, count = re.subn(pattern, replacement, text)
    return encoded_text(edited, encoding), count


def _only_near_miss(pattern: str, old: str, new: str, text: str) -> tuple[re.Match[str], str]:
    """Return the one place that nearly fits, and `new` indented for it. Raises ValueError."""
    matches = re.finditer(pattern, text)
    found = next(matches, None) if old.strip() else None
    if found and next(matches, None) is None:
        fitted = reindented(new, old, found[0])
        if fitted is not None:
            return found, fitted
    nearest = nearest_lines(text, old) or "; read it again and copy the text exactly"
    raise ValueError(f"the text to replace is not in it{nearest}")


def editable_text(data: bytes, encoding: str) -> str:
    """Decode a file so that `encoded_text` gives the same bytes again. Raises ValueError."""
    if is_packed(data):
        raise ValueError("it is a PDF, an Office file or an archive, and only text can be edited")
    mark = "\ufeff" if has_byte_order_mark(data) else ""
    text = mark + _text_for_model(data, encoding)
    if encoded_text(text, encoding) != data:
        raise ValueError(f"saving it as {encoding} would change other parts of it")
    return text


def encoded_text(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError:
        raise ValueError(f"it is in {encoding}, which cannot hold the new text") from None
