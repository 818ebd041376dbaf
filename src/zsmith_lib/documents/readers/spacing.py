"""Tidying a page whose columns are only spaces: tables get borders, and split words are joined."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from ..tables import TableBuilder

_SPACED_CELL = r"\S+(?: \S+)*"
_SPLIT_WORD = r"(?<!\w)([^\W\d]{2,})[-\u00ad\u2010]\n( *)([^\W\d]{2,})(\S*) ?"
_WORD_WITH_HYPHENS = r"[^\W\d]+(?:-[^\W\d]+)?"
_LEAST_ROWS = 3
_LEAST_COLUMNS = 3
_SHORTEST_OWN_WORD = 4


def tidied_pages(pages: Sequence[str]) -> list[str]:
    words = set(re.findall(_WORD_WITH_HYPHENS, re.sub(_SPLIT_WORD, " ", "\n".join(pages)).lower()))
    return [_with_whole_words(_with_borders(_without_margins(page)), words) for page in pages]


def _without_margins(page: str) -> str:
    import textwrap

    lines = "\n".join(line.rstrip() for line in page.split("\n"))
    return re.sub("\n{3,}", "\n\n", textwrap.dedent(lines)).strip("\n")


def _with_whole_words(page: str, words: set[str]) -> str:
    """Join the words that prose splits at a line's end. `words` tell where a hyphen belongs."""

    def joined(found: re.Match[str]) -> str:
        start, indent, end, rest = found.groups()
        line_start = page.rfind("\n", 0, found.start()) + 1
        lines = page[line_start:].split("\n", 2)[:2]
        if any(re.search(r"\S  +\S| \|", line) for line in lines):  # it may be another cell's
            return found[0]
        halves = start.lower(), end.lower()
        are_words = all(len(half) >= _SHORTEST_OWN_WORD and half in words for half in halves)
        keeps_hyphen = "-".join(halves) in words or (are_words and "".join(halves) not in words)
        hyphen = "-" if keeps_hyphen or (end[0].isupper() and not start.isupper()) else ""
        line_break = "" if page[found.end() : found.end() + 1] in ("\n", "") else "\n" + indent
        return f"{start}{hyphen}{end}{rest}{line_break}"

    return re.sub(_SPLIT_WORD, joined, page)


def _with_borders(page: str) -> str:
    """Give borders to each table whose columns are beyond doubt. Any other keeps its spacing."""
    parts = []
    paragraphs = page.split("\n\n")
    for has_columns, group in itertools.groupby(paragraphs, _has_columns):
        text = "\n\n".join(group)
        parts.append((has_columns and _bordered_table(text)) or text)
    return "\n\n".join(parts)


def _has_columns(paragraph: str) -> bool:
    return bool(re.search(r"\S  +\S", paragraph))


def _bordered_table(text: str) -> str:
    """Return the text as a table, or "" unless each cell stands in just one column."""
    lines = [line for line in text.split("\n") if line]
    above = list(itertools.takewhile(lambda line: not _has_columns(line), lines))
    if any(line.startswith("    ") for line in above):  # it may be a heading over some columns
        return ""
    rows = [list(re.finditer(_SPACED_CELL, line)) for line in lines[len(above) :]]
    starts = _column_starts(rows)
    if len(rows) < _LEAST_ROWS or len(starts) < _LEAST_COLUMNS:
        return ""
    placed = [
        {sum(start <= cell.start() for start in starts): cell[0] for cell in row} for row in rows
    ]
    if any(len(cells) < len(row) for cells, row in zip(placed, rows)):
        return ""
    # A heading that does not stand right over its values would get a column of its own.
    columns_with_values = set().union(*placed[1:])
    if placed[0].keys() | {1} != columns_with_values | {1}:
        return ""
    builder = TableBuilder()
    for cells in placed:
        builder.start_row()
        for column, cell in cells.items():
            builder.put(column, cell)
    return "\n".join([*above, builder.table().text])


def _column_starts(rows: list[list[re.Match[str]]]) -> list[int]:
    """Return where the columns start: after each gap that runs through all rows."""
    starts = []
    covered = -1
    for start, end in sorted(cell.span() for row in rows for cell in row):
        if start > covered:
            starts.append(start)
        covered = max(covered, end)
    return starts
