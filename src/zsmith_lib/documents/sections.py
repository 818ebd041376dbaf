"""A document's text, in the parts that an answer can cite."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ..base.records import Record

PASSAGE_CHARACTERS = 1200
LONGEST_PLACE = 100
_LONGEST_TABLE_HEADER = 400
_CODE_FENCE_START = "`{3,}(?=[^`]*$)|~{3,}"
_MARKDOWN_HEADING = r"#{1,6} +(\S.*)"
_FIELD_BORDER = r"[,;\t]"
_TOP_ROWS = 10
# Where a passage is best ended, from the most to the least wanted.
_PASSAGE_ENDS = ("\n\n", "\n", ". ", "\u3002", " ")


class UnreadableDocument(ValueError):
    """A file gives no text. The message is a clause that says why, and what would help."""


class Section(Record):
    """A page, a slide, a sheet, or what stands under one heading.

    Attributes:
        place: Such as "page 3", or "" for a text that has no parts.
        header: A table's row of column names, which each of its passages repeats.
        is_heading: Whether the text starts with its place, and so needs no label.
    """

    place: str
    text: str
    header: str = ""
    is_heading: bool = False

    @property
    def labelled(self) -> str:
        return f"[{self.place}]\n{self.text}" if self.place and not self.is_heading else self.text


class Passage(Record):
    """What a search returns. `offset` is where it starts in `whole_text`."""

    place: str
    offset: int
    text: str


def whole_text(sections: Iterable[Section]) -> str:
    return "\n\n".join(section.labelled for section in sections)


def sections_by_heading(text: str) -> list[Section]:
    """Split Markdown at its headings. One with nothing under it stays with the next."""
    parts: list[tuple[str, list[str]]] = [("", [])]
    fence = ""
    has_body = False
    for line in text.split("\n"):
        fence = _fence_after(line.strip(), fence)
        heading = None if fence else re.match(_MARKDOWN_HEADING, line)
        if heading:
            earlier = [] if has_body else parts.pop()[1]
            parts.append((heading[1].rstrip()[:LONGEST_PLACE], earlier))
        has_body = not heading and (has_body or bool(line.strip()))
        parts[-1][1].append(line)
    return [Section(place, "\n".join(lines).strip("\n"), is_heading=True) for place, lines in parts]


def _fence_after(line: str, fence: str) -> str:
    """Return the fence of the code block that is open after a line, or ""."""
    if fence:
        closes = line.startswith(fence) and not line.strip(fence[0])
        return "" if closes else fence
    opening = re.match(_CODE_FENCE_START, line)
    return opening[0] if opening else ""


def table_section(place: str, text: str, border: str = _FIELD_BORDER) -> Section:
    """Make a table's section. Its header is the first of the fullest top rows, and so no title."""

    def filled(row: str) -> int:
        fields = re.split(border, re.sub('"[^"]+"', "x", row))
        return sum(bool(field.strip(' "')) for field in fields)

    top = [row[:_LONGEST_TABLE_HEADER] for row in text.split("\n", _TOP_ROWS)[:_TOP_ROWS]]
    fullest = max(map(filled, top))
    # One short is enough: the column of row names often has no name itself.
    fitting = (row for row in top if filled(row) >= max(fullest - 1, 2))
    return Section(place, text, next(fitting, ""))


def passages_of(sections: Iterable[Section]) -> Iterator[Passage]:
    """Cut sections into passages. Those of a long plain text are placed by their line."""
    offset = 0
    for section in sections:
        text = section.text
        label_size = len(section.labelled) - len(text)
        start = 0
        line = 1
        while start < len(text):
            end = _passage_end(text, start)
            piece = text[start:end].strip("\n")
            is_placed = section.place or section.is_heading or len(piece) >= len(text.strip("\n"))
            if piece.strip():
                header = f"{section.header}\n" if start and section.header else ""
                place = section.place if is_placed else f"line {line}"
                yield Passage(place, offset + (start and start + label_size), header + piece)
            line += text.count("\n", start, end)
            start = end
        offset += label_size + len(text) + len("\n\n")


def _passage_end(text: str, start: int) -> int:
    """Find the end of the passage that starts here, so that the last one is not a mere scrap."""
    if len(text) - start <= PASSAGE_CHARACTERS * 3 // 2:
        return len(text)
    limit = start + PASSAGE_CHARACTERS
    for mark in _PASSAGE_ENDS:
        found = text.rfind(mark, start + PASSAGE_CHARACTERS // 2, limit)
        if found >= 0:
            return found + len(mark)
    return limit
