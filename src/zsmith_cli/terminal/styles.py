"""Text as a terminal shows it: colours, widths and line breaks."""

from __future__ import annotations

import os
import re
import unicodedata

from zsmith import printable, well_formed

CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
STYLE_CODE = r"\x1b\[\d+m"


def styled(text: str, style: str = "") -> str:
    """Also makes the text harmless: only we send control characters."""
    text = printable(well_formed(text)).expandtabs(4)
    if not (style and text) or os.environ.get("NO_COLOR"):
        return text
    return "\n".join(f"\x1b[{CODES[style]}m{line}\x1b[0m" for line in text.split("\n"))


def width_of(text: str) -> int:
    text = re.sub(STYLE_CODE, "", text)
    return len(text) if text.isascii() else sum(map(_cells, text))


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def broken(line: str, width: int) -> list[str]:
    """One line as rows that fit, cut anywhere."""
    rows, used = [""], 0
    for piece in re.findall(f"{STYLE_CODE}|.", line):
        cells = 0 if len(piece) > 1 else _cells(piece)
        if used + cells > width and used:
            rows.append("")
            used = 0
        rows[-1] += piece
        used += cells
    return rows


def cropped(line: str, width: int) -> str:
    if width_of(line) <= width:
        return line
    start = broken(line[: width * 8], width - 1)[0] + "…"
    return start + "\x1b[0m" if "\x1b" in line else start


def wrapped(line: str, width: int, indent: int = 0) -> list[str]:
    """One line as rows that are cut between words. A longer word stays whole."""
    rows, used = [""], 0
    for gap, word in re.findall(r"( *)([^ ]+)", line):
        if used + len(gap) + width_of(word) > width and used > indent:
            rows.append("")
            gap, used = " " * indent, 0
        rows[-1] += gap + word
        used += len(gap) + width_of(word)
    return rows


def coloured_diff(diff: str) -> str:
    styles = {"+": "green", "-": "red", "@": "cyan"}
    lines = enumerate(diff.split("\n"))
    return "\n".join(styled(x, styles.get(x[:1], "") if i > 1 else "bold") for i, x in lines)
