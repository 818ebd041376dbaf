"""Making text safe to store, send and show."""

from __future__ import annotations

import codecs
import re

_TERMINAL_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def well_formed(text: str) -> str:
    """Join split surrogate pairs and replace lone ones, which every provider rejects."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def marked_encoding(data: bytes) -> str | None:
    """The encoding that a byte order mark names, if the data starts with one."""
    return next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), None)


def decode_text(data: bytes, fallback: str = "cp1252") -> str:
    """Decode text as editors save it: by its mark, as UTF-16 or UTF-8, else in `fallback`."""
    encoding = marked_encoding(data) or _unmarked_utf16(data[:256])
    if encoding:
        return data.decode(encoding, "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode(fallback, "replace")


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if odd > len(head) // 4 and not even:
        return "utf-16-le"
    return "utf-16-be" if even > len(head) // 4 and not odd else None


def without_cut_character(data: bytes) -> bytes:
    """Drop the last UTF-8 character of data that was cut off, since it may not be whole."""
    return data[:-4] + re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,3}\Z", b"", data[-4:])


def split_lines(text: str) -> list[str]:
    """Split at LF, CRLF and CR alone; `str.splitlines` also splits at form feeds and U+2028."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def elide(text: str, limit: int, key: str) -> str:
    """Keep the head and the tail of an overlong text, and say what is missing between them."""
    if len(text) <= limit:
        return text
    head, tail = limit * 3 // 4, limit // 4
    gap = f"\n[... {len(text) - head - tail:,} characters left out; the limit is {key} ...]\n"
    return text[:head] + gap + text[len(text) - tail :]


def one_line(text: str, limit: int) -> str:
    """The start of a text on one line, for logs and error messages."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 3] + "..."


def printable(text: str) -> str:
    """Spell out control characters, so that a model's text cannot redraw the terminal."""
    text = text.replace("\r\n", "\n")
    return re.sub(_TERMINAL_CONTROLS, lambda found: ascii(found[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
