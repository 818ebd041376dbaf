"""Cutting a document into the passages that a search finds."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ..base.records import Record
from .sections import Section, joined_places
from .tables import TOP_ROWS, cells_of, heading_rows

_PASSAGE_CHARACTERS = 1200
_LONGEST_PASSAGE = 1800
_SHORTEST_PARAGRAPHS = 400  # fewer characters than this join the next paragraph
_LONGEST_TABLE_HEADINGS = 600
_PARAGRAPH_END = "\n\n"
_OTHER_ENDS = ("\n", ". ", "\u3002", " ")  # from the most to the least wanted


class Passage(Record):
    """What a search returns. `offset` is where it starts in the document's text."""

    place: str
    offset: int
    text: str


def is_in_rows(place: str) -> bool:
    """Say whether a place is only a part of a sheet, as "Sales, row 40" is."""
    return bool(re.search(r"(^|, )row \d+$", place))


def passages_of(sections: Iterable[Section]) -> Iterator[Passage]:
    """Cut sections into passages. One that starts inside a table repeats its headings."""
    for section, label_start, text_start in placed_sections(sections):
        text = section.text
        headings = _TableHeadings()
        line = 0
        for start, end in cuts_of(text):
            piece = text[start:end]
            if piece.strip():
                is_whole = len(piece) == len(text)
                place = section.place if is_whole else place_of_line(section, line)
                offset = text_start + start if start else label_start
                yield Passage(place, offset, headings.above(piece) + piece.strip("\n"))
            headings.follow(piece)
            line += piece.count("\n")


def placed_sections(sections: Iterable[Section]) -> Iterator[tuple[Section, int, int]]:
    """Yield each section, with the offsets of its label and of its text in the document's text."""
    start = 0
    for section in sections:
        end = start + len(section.labelled)
        yield section, start, end - len(section.text)
        start = end + len(_PARAGRAPH_END)


def place_of_line(section: Section, line: int) -> str:
    """Name the place of a section's line, which counts from 0."""
    if line < len(section.row_numbers):
        return joined_places(section.place, f"row {section.row_numbers[line]}")
    if section.place or section.is_heading:
        return section.place
    return f"line {line + 1}"


def cuts_of(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each passage."""
    start = 0
    while start < len(text):
        end = _passage_end(text, start)
        yield start, end
        start = end


def _passage_end(text: str, start: int) -> int:
    """Return where the passage that begins at `start` ends. Paragraphs stay whole if they fit."""
    usual = start + _PASSAGE_CHARACTERS
    latest = start + _LONGEST_PASSAGE
    if len(text) <= usual:
        return len(text)
    last_cut = len(text) - _SHORTEST_PARAGRAPHS // 2  # a later one would leave a mere scrap
    found = text.rfind(_PARAGRAPH_END, start + _SHORTEST_PARAGRAPHS, min(usual, last_cut))
    if found < 0:
        found = text.find(_PARAGRAPH_END, usual - 1, min(latest, last_cut))
    if found >= 0:
        return found + len(_PARAGRAPH_END)
    if len(text) <= latest:
        return len(text)
    for mark in _OTHER_ENDS:
        found = text.rfind(mark, start + _PASSAGE_CHARACTERS // 2, usual)
        if found >= 0:
            return found + len(mark)
    return usual


class _TableHeadings:
    """Reads a text piece by piece, and keeps the top rows of the table that it is in."""

    def __init__(self) -> None:
        self._top: list[str] = []

    def follow(self, piece: str) -> None:
        for line in piece.removesuffix("\n").split("\n"):
            if not _is_row(line):
                self._top = []
            elif len(self._top) < TOP_ROWS:
                self._top.append(line)

    def above(self, piece: str) -> str:
        """Return the headings to put before the next piece, if that continues the table."""
        first_line = piece.partition("\n")[0]
        if not self._top or not _is_row(first_line):
            return ""
        rows = heading_rows([cells_of(line.removesuffix(" |")) for line in self._top])
        headings = "\n".join(self._top[rows.start : rows.stop])
        return headings[:_LONGEST_TABLE_HEADINGS] + "\n"


def _is_row(line: str) -> bool:
    return " |" in line or line.startswith("|")
