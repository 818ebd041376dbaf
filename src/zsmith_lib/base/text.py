"""Making text safe to store, send and show."""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Iterable, Sequence

_TERMINAL_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_TERMINAL_ESCAPE_SEQUENCE = (
    r"\x1b(?:"
    r"\[[0-?]*[ -/]*[@-~]"  # colours and cursor movement
    r"|\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles and links
    r"|[=>]"  # keypad modes
    r")"
)
_PROGRESS_FORM = r"\d ?%|^\s*$"
_ERASE_LINE = r"\r\x1b\[[02]?K|\x1b\[2K\r"
_LAST_MULTIBYTE_CHARACTER = rb"[\xc0-\xff][\x80-\xbf]{0,3}\Z"
_LONGEST_UTF8_CHARACTER = 4
_BINARY_SNIFF_BYTES = 8192
_MOST_LISTED = 12
_IS_BINARY = "it is binary, or utf-16-le without a byte order mark"
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def well_formed(text: str) -> str:
    """Join split surrogate pairs and replace lone ones, which every provider rejects."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def has_byte_order_mark(data: bytes) -> bool:
    return any(data.startswith(mark) for mark, _ in _BYTE_ORDER_MARKS)


class UndecodableText(ValueError):
    """Some bytes are not text in the encoding that they should have. The message says where."""


class BinaryData(UndecodableText):
    """Some bytes hold a NUL near their start, which no text does."""


def text_encoding(data: bytes, given: str = "") -> str:
    """Name a file's codec: its byte order mark's, the given one, or UTF-8.

    The codec keeps a byte order mark as a character.
    """
    for mark, name in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return name
    return given or "utf-8"


def decode_text(data: bytes, encoding: str = "", is_whole: bool = True) -> str:
    """Decode bytes as `text_encoding` says, without a byte order mark. Raises UndecodableText.

    Unless the data `is_whole`, it may end in the middle of a character.
    """
    encoding = text_encoding(data, encoding)
    if data and encoding in ("utf-16", "utf-32"):
        raise UndecodableText(f"it has no byte order mark, so it may be {encoding}-le")
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(data, final=is_whole)
    except UnicodeDecodeError as error:
        raise _undecodable(data, encoding, error) from None
    if "\0" in text[:_BINARY_SNIFF_BYTES]:
        raise BinaryData(_IS_BINARY)
    return text.removeprefix("\ufeff")


def _undecodable(data: bytes, encoding: str, error: UnicodeDecodeError) -> UndecodableText:
    if "\0" in data[:_BINARY_SNIFF_BYTES].decode(encoding, "replace"):
        return BinaryData(_IS_BINARY)
    line = data[: error.start].decode(encoding, "replace").count("\n") + 1
    name = encoding.upper()
    if error.reason == "unexpected end of data":
        return UndecodableText(f"it is cut off within a character on line {line}, or is not {name}")
    return UndecodableText(f"it is not {name}: line {line} has the byte {data[error.start]:#04x}")


def unless_utf8(data: bytes, stated: str, is_whole: bool = True) -> str:
    """Return the encoding that the user has stated, or "" for data with letters in UTF-8.

    A statement may cover a whole folder, in which only some files need it.
    """
    if stated and not data.isascii():
        with contextlib.suppress(UndecodableText):
            decode_text(data, "", is_whole)
            return ""
    return stated


def shown_text(data: bytes, encoding: str = "") -> str:
    """Decode bytes only to show them. What is no character appears as U+FFFD."""
    return data.decode(text_encoding(data, encoding), "replace").removeprefix("\ufeff")


def checked_encoding(name: str) -> str:
    """Return a codec's usual name, or "" for none. Raises ValueError if there is no such codec."""
    if not name:
        return ""
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"{name!r:.40} is no encoding; give one such as utf-8 or gbk") from None
    return codecs.lookup(name).name


def without_cut_character(data: bytes) -> bytes:
    """Drop the last UTF-8 character of data that was cut off, since it may not be whole."""
    start = data[:-_LONGEST_UTF8_CHARACTER]
    end = data[-_LONGEST_UTF8_CHARACTER:]
    return start + re.sub(_LAST_MULTIBYTE_CHARACTER, b"", end)


def split_lines(text: str) -> list[str]:
    """Split at LF, CRLF and CR alone; `str.splitlines` also splits at form feeds and U+2028."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def elide(text: str, limit: int, remark: str) -> str:
    """Keep the head and the tail of an overlong text, and say what is missing between them."""
    if len(text) <= limit:
        return text
    head_size = limit * 3 // 4
    tail_size = limit // 4
    left_out = len(text) - head_size - tail_size
    gap = f"\n[... {left_out:,} characters left out{remark} ...]\n"
    return text[:head_size] + gap + text[len(text) - tail_size :]


def one_line(text: str, limit: int) -> str:
    """Return the start of a text on one line, for logs and error messages."""
    examined = limit * 4  # runs of white space shrink, but a huge text is not split whole
    line = " ".join(text[:examined].split())
    if len(line) <= limit and len(text) <= examined:
        return line
    return line[: limit - 3] + "..."


def printable(text: str) -> str:
    """Spell out control characters, so that a model's text cannot redraw the terminal."""
    text = text.replace("\r\n", "\n")
    if text.replace("\n", "").isprintable():  # spares most starts a slow pattern's compilation
        return text
    return re.sub(_TERMINAL_CONTROLS, lambda found: ascii(found[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 file" or "2,000 files"."""
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"


def listed(names: Sequence[str], count: int = 0) -> str:
    """Name the first few of some things, and count the rest. There are `count`, if that is more."""
    shown = names[:_MOST_LISTED]
    rest = max(count, len(names)) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def describe_seconds(seconds: float) -> str:
    """Return a duration such as "2m 05s", "1.5s" or "0.250s"."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes:
        return f"{minutes}m {rest:02}s"
    if seconds >= 1:
        return f"{seconds:.1f}s"
    return f"{seconds:.3f}s"


def text_digest(text: str) -> str:
    """Return the SHA-256 of a text, in hex."""
    import hashlib

    return hashlib.sha256(text.encode()).hexdigest()


def readable_size(size: float) -> str:
    """Return a number of bytes in decimal GB or MB."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def without_terminal_codes(text: str) -> str:
    """Remove colours, and keep only the last form of a progress line."""
    lines = (_last_form(line.rstrip("\r")) for line in text.split("\n"))
    return re.sub(_TERMINAL_ESCAPE_SEQUENCE, "", "\n".join(lines))


def _last_form(line: str) -> str:
    """A carriage return may also be data, so only a percentage or an erased line is dropped."""
    *earlier, last = line.split("\r")
    if not earlier:
        return line
    is_progress = all(re.search(_PROGRESS_FORM, form) for form in earlier)
    return last if is_progress or re.search(_ERASE_LINE, line) else line


def did_you_mean(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Return a sentence to append that suggests the closest known name, or "" if none is close."""
    import difflib

    close = difflib.get_close_matches(name, known, n=1, cutoff=likeness)
    return f" Did you mean {close[0]}?" if close else ""


def is_mostly_crlf(text: str) -> bool:
    return 2 * text.count("\r\n") > text.count("\n")
