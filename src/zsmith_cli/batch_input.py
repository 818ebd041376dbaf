"""The prompts of a batch, from JSON Lines, a JSON array, a table with a header, or plain lines."""

from __future__ import annotations

import csv
import io
import os
import sys
from collections.abc import Iterator
from typing import Any

from zsmith import (
    CONSOLE,
    ENCODING_OPTION_ADVICE,
    PIPED_INPUT,
    BinaryData,
    ConfigError,
    Json,
    UndecodableText,
    decode_text,
    open_regular_file,
    parse_json,
    split_lines,
    unless_utf8,
)

JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
TABLE_ENDINGS = (".csv", ".tsv")
DELIMITERS = ",;\t"
KNOWN_COLUMNS = ("prompt", "system", "id")


def read_prompts(path: str, encoding: str) -> dict[int, Json]:
    """Return each entry as an object with a "prompt", by its line's or its item's number."""
    name = "the piped input" if path == PIPED_INPUT else path
    try:
        data = _bytes_of(path)
        text = decode_text(data, unless_utf8(data, encoding))
        entries = _entries(text, os.path.splitext(path)[1].lower())
        prompts = {number: _checked(entry, number) for number, entry in entries}
    except BinaryData:
        raise ConfigError(f"{name} is not text. Save it as UTF-8 CSV or JSON Lines.") from None
    except UndecodableText as error:
        raise ConfigError(f"Cannot read {name}: {error}. {ENCODING_OPTION_ADVICE}") from None
    except ValueError as error:
        raise ConfigError(f"Cannot use {name}. {error}") from None
    if not prompts:
        CONSOLE.warn(f"There are no prompts in {name}.")
    return prompts


def _bytes_of(path: str) -> bytes:
    if path == PIPED_INPUT:
        return sys.stdin.buffer.read()
    with open_regular_file(path) as file:
        return file.read()


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """Return each line that is not blank, with its number."""
    return [(number, line) for number, line in enumerate(split_lines(text), 1) if line.strip()]


def _entries(text: str, ending: str) -> Iterator[tuple[int, Any]]:
    lines = numbered_lines(text)
    if not lines:
        return iter(())
    first = lines[0][1].strip()
    may_be_json = ending not in TABLE_ENDINGS and (ending != ".txt" or _is_json(text, list))
    if may_be_json and first.startswith("[") and (ending in JSON_ENDINGS or _opens_array(text)):
        return enumerate(_parsed(text, 1), 1)
    is_json = ending in JSON_ENDINGS or (ending != ".txt" and first.startswith('{"'))
    if ending in TABLE_ENDINGS or (not is_json and _delimiter(first)):
        return _table_rows(text, lines[0][1])
    if is_json or all(_is_json(line, str, dict) for _, line in lines):
        return ((number, _parsed(line, number)) for number, line in lines)
    return iter(lines)


def _opens_array(text: str) -> bool:
    """Tell an array from a plain line such as "[urgent] Call Kim"."""
    return text.lstrip()[1:].lstrip().startswith(('"', "{", "]"))


def _is_json(text: str, *kinds: type) -> bool:
    try:
        return isinstance(parse_json(text), kinds)
    except ValueError:
        return False


def _parsed(text: str, first_line: int) -> Any:
    try:
        return parse_json(text)
    except ValueError as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", error)
        raise ValueError(
            f"Line {line} is not JSON ({cause}). Plain lines go in a .txt file."
        ) from None


def _delimiter(header: str) -> str:
    """Return the delimiter with which a header has a column "prompt", if any."""
    for delimiter in DELIMITERS:
        if "prompt" in (name.strip(' "').lower() for name in header.split(delimiter)):
            return delimiter
    return ""


def _table_rows(text: str, header: str) -> Iterator[tuple[int, Json]]:
    delimiter = _delimiter(header)
    if not delimiter:
        raise ValueError(f'Its first line, {header!r:.80}, must name the columns, one "prompt".')
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, strict=True)
    columns: list[str] = []
    start = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and columns:
                yield start, _by_column(columns, cells, start)
            elif any(map(str.strip, cells)):
                columns = _column_names(cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"Line {start} has a quote that is not closed or doubled ({error})."
        ) from None


def _column_names(cells: list[str]) -> list[str]:
    names = [cell.strip() for cell in cells]
    names = [name.lower() if name.lower() in KNOWN_COLUMNS else name for name in names]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f'Two columns are named "{twice[0]}". Rename one.')
    return names


def _by_column(columns: list[str], cells: list[str], line: int) -> Json:
    named = [*columns, *[""] * len(cells)]
    if any(cell.strip() and not name for name, cell in zip(named, cells)):
        raise ValueError(
            f"Line {line} has a cell under no heading. Put a text with commas in quotes."
        )
    return {name: cell for name, cell in zip(columns, cells) if name}


def _checked(entry: Any, number: int) -> Json:
    fields = {"prompt": entry} if isinstance(entry, str) else entry
    if not (isinstance(fields, dict) and isinstance(fields.get("prompt"), str)):
        has = f" It has: {', '.join(fields):.200}." if isinstance(fields, dict) else ""
        raise ValueError(
            f'Line or item {number} must be a text, or have a "prompt" that is one.{has}'
        )
    if not isinstance(fields.get("system") or "", str):
        raise ValueError(f'The "system" of line or item {number} must be a text.')
    return fields
