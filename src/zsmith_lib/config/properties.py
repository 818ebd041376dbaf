"""Java's properties format, read as people really write it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence

from ..base.errors import ConfigError
from ..base.files import encoded_like, folder_lock, read_config_bytes, write_atomically
from ..base.records import Record
from ..base.text import (
    UndecodableText,
    decode_text,
    has_byte_order_mark,
    shown_text,
    split_lines,
    well_formed,
)
from ..system.console import CONSOLE

_PROPERTY_LINE = r"((?:\\.|[^\\\s=:])*)\s*[=:]?\s*(.*)"
_PROPERTY_ESCAPE_SEQUENCE = r"\\(u([0-9a-fA-F]{4})|.)"
_PROPERTY_EDGE_SPACE = r"^\s|\s$"
_PROPERTY_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
# A drive letter and one backslash, also later in a list. Doubled ones are Java's own escapes.
_DRIVE_PATH = r"(?:^|,\s*)\"?[A-Za-z]:\\(?!\\)"


class Property(Record):
    """One entry of a file, with the indexes of the lines that it takes up."""

    key: str
    value: str
    lines: range


def parse_properties(text: str, path: str) -> Iterator[Property]:
    """Yield each entry in order. Keys come in lower case."""
    lines = split_lines(text)
    end = 0
    while end < len(lines):
        start = end
        line = lines[start].lstrip().lstrip("\ufeff")
        end += 1
        if not line or line[0] in "#!":
            continue
        key, value = _split_property(line)
        if re.search(_DRIVE_PATH, value):
            yield Property(key.lower(), value.rstrip(), range(start, end))
            continue
        while _ends_in_escape(line):
            continuation = lines[end].lstrip() if end < len(lines) else ""
            line = line[:-1] + continuation
            end += 1
        raw_key, raw_value = _split_property(line)
        place = f"{path}:{start + 1}"
        key = _unescape(raw_key, place)
        value = _unescape(raw_value, place)
        yield Property(key.lower(), value, range(start, end))


def _split_property(line: str) -> tuple[str, str]:
    found = re.match(_PROPERTY_LINE, line, re.DOTALL)
    assert found  # every part of the pattern is optional
    return found[1], found[2]


def _ends_in_escape(text: str) -> bool:
    """Say whether a text ends in a backslash that is not itself escaped."""
    backslashes = len(text) - len(text.rstrip("\\"))
    return backslashes % 2 == 1


def _unescape(raw: str, place: str) -> str:
    """Resolve the escapes of a key or a value, and trim its end. `place` is for errors."""

    def replace(found: re.Match[str]) -> str:
        escaped, hex_digits = found.groups()
        if escaped == "u":
            raise ConfigError(
                f"{place}: \\u must be followed by four hex digits. "
                "In a path, write / or a doubled backslash."
            )
        if hex_digits:
            return chr(int(hex_digits, 16))
        return _PROPERTY_ESCAPES.get(escaped, escaped)

    trimmed = raw.rstrip()
    if _ends_in_escape(trimmed):  # an escaped space is part of the text
        trimmed = raw[: len(trimmed) + 1]
    return well_formed(re.sub(_PROPERTY_ESCAPE_SEQUENCE, replace, trimmed))


def properties_text(path: str) -> str:
    """Read a settings file. As in Java's format, one that is not Unicode is Windows-1252."""
    data = read_config_bytes(path) or b""
    try:
        return decode_text(data)
    except UndecodableText as error:
        if has_byte_order_mark(data):
            raise ConfigError(f"Cannot read {path}: {error}. Save it as UTF-8.") from None
        CONSOLE.warn_once(f"{path} is read as Windows-1252, since {error}. Save it as UTF-8.")
        return shown_text(data, "cp1252")


def read_properties(path: str) -> dict[str, str]:
    entries = parse_properties(properties_text(path), path)
    return {entry.key: entry.value for entry in entries}


def store_property(path: str, key: str, value: str) -> None:
    """Set one key in a file. Its comments, other lines, line ends and byte order mark stay."""
    _change_property(path, key, lambda _: value)


def change_list_property(path: str, key: str, change: Callable[[list[str]], list[str]]) -> None:
    """Change a list in a file, starting from what it holds once the file is locked."""
    _change_property(path, key, lambda value: join_list(change(split_list(value))))


def _change_property(path: str, key: str, change: Callable[[str], str]) -> None:
    with folder_lock(os.path.dirname(path)):
        text = properties_text(path)
        lines = split_lines(text)
        if lines[-1]:
            lines.append("")
        entries = [entry for entry in parse_properties(text, path) if entry.key == key.lower()]
        value = change(entries[-1].value if entries else "")
        new_line = f"{key}={_escape_property(value)}"
        if entries:
            place = entries[-1].lines
            lines[place.start : place.stop] = [new_line]
        else:
            if len(lines) > 1 and _ends_in_escape(lines[-2]):
                lines.append("")  # or the last entry would continue into ours
            lines.insert(-1, new_line)  # the last item is what follows the last line end
        line_end = "\r\n" if "\r\n" in text else "\n"
        write_atomically(path, encoded_like(path, line_end.join(lines)))


def _escape_property(value: str) -> str:
    value = value.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    value = value.replace(":\\", "\\:\\")  # or it could be read back as a literal drive path
    return re.sub(_PROPERTY_EDGE_SPACE, lambda found: f"\\u{ord(found[0]):04x}", value)


def split_list(text: str) -> list[str]:
    """Split `a, b` or `["a", "b"]` into its items. A comma inside an item is written `%2C`."""
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1].replace('"', "")
    return [item.strip().replace("%2C", ",") for item in text.split(",") if item.strip()]


def join_list(items: Sequence[object]) -> str:
    return ",".join(str(item).replace(",", "%2C") for item in items)
