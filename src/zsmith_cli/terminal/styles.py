"""Text as a terminal shows it: colours, widths and line breaks."""

from __future__ import annotations

import os
import re
import unicodedata

from zsmith import printable, well_formed

CODES = {
    "bold": 1,
    "dim": 2,
    "italic": 3,
    "underline": 4,
    "red": 31,
    "green": 32,
    "yellow": 33,
    "cyan": 36,
}
RESET = "\x1b[0m"
STYLE_CODE = r"\x1b\[\d+m"
CODE_OR_CHARACTER = f"{STYLE_CODE}|."
GAP_AND_WORD = r"( *)([^ ]+)"
TAB_COLUMNS = 4
ZERO_WIDTH_CATEGORIES = ("Mn", "Me", "Cf")  # combining marks and format characters
DOUBLE_WIDTHS = ("W", "F")  # wide and full-width
MOST_CHARS_PER_CELL = 8  # leaves room for codes and marks, yet spares reading a huge line
DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def styles_are_on() -> bool:
    return not os.environ.get("NO_COLOR")


def styled(text: str, *styles: str) -> str:
    """Return the text in some of the styles of CODES, with its control characters spelt out."""
    text = printable(well_formed(text)).expandtabs(TAB_COLUMNS)
    codes = "".join(f"\x1b[{CODES[style]}m" for style in styles if style)
    if not codes or not text or not styles_are_on():
        return text
    return "\n".join(codes + line + RESET for line in text.split("\n"))


def width_of(text: str) -> int:
    """Return how many columns the text fills."""
    text = re.sub(STYLE_CODE, "", text)
    if text.isascii():
        return len(text)
    return sum(map(_cells, text))


def _cells(character: str) -> int:
    if unicodedata.category(character) in ZERO_WIDTH_CATEGORIES:
        return 0
    return 2 if unicodedata.east_asian_width(character) in DOUBLE_WIDTHS else 1


def broken(line: str, width: int) -> list[str]:
    """Cut one line into rows that fit, at any character."""
    rows = [""]
    used = 0
    for piece in re.findall(CODE_OR_CHARACTER, line):
        is_code = len(piece) > 1
        cells = 0 if is_code else _cells(piece)
        if used + cells > width and used:
            rows.append("")
            used = 0
        rows[-1] += piece
        used += cells
    return rows


def cropped(line: str, width: int) -> str:
    """Return as much of a line as fits, with an ellipsis if that is not all."""
    if width_of(line) <= width:
        return line
    rows = broken(line[: width * MOST_CHARS_PER_CELL], width - 1)
    start = rows[0] + "…"
    is_styled = "\x1b" in line
    return start + RESET if is_styled else start


def wrapped(line: str, width: int, indent: int = 0) -> list[str]:
    """Cut one line into rows between words, and indent all but the first.

    A word that is longer than a row stays whole.
    """
    rows = [""]
    used = 0
    for gap, word in re.findall(GAP_AND_WORD, line):
        word_width = width_of(word)
        if used + len(gap) + word_width > width and used > indent:
            rows.append("")
            gap = " " * indent
            used = 0
        rows[-1] += gap + word
        used += len(gap) + word_width
    return rows


def coloured_diff(diff: str) -> str:
    """Return a unified diff with each file's header in bold, and its changed lines in colour."""
    is_header = True
    shown = []
    for line in diff.split("\n"):
        if line.startswith("diff "):
            is_header = True
        elif line.startswith("@@"):
            is_header = False
        style = "bold" if is_header else DIFF_STYLES.get(line[:1], "")
        shown.append(styled(line, style))
    return "\n".join(shown)
