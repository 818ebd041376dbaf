"""Tidying a page whose columns are only spaces: tables get borders, and split words are joined."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from ..tables import TableBuilder

_SPACED_CELL = r"\S+(?: \S+)*"  # words with single spaces between them
_COLUMN_GAP = r"\S  +\S"
_GAP_OR_BORDER = rf"{_COLUMN_GAP}| \|"
# Such as "agree-\n  ment, ".
_SPLIT_WORD = (
    r"(?<!\w)(?P<start>[^\W\d]{2,})[-\u00ad\u2010]\n"
    r"(?P<indent> *)(?P<end>[^\W\d]{2,})(?P<rest>\S*) ?"
)
_WORD_WITH_HYPHENS = r"[^\W\d]+(?:-[^\W\d]+)?"
_LEAST_ROWS = 3
_LEAST_COLUMNS = 3
_SHORTEST_OWN_WORD = 4


def tidied_pages(pages: Sequence[str]) -> list[str]:
    """Return the pages without margins, with borders in their tables, and with whole words."""
    unsplit = re.sub(_SPLIT_WORD, " ", "\n".join(pages))
    words = set(re.findall(_WORD_WITH_HYPHENS, unsplit.lower()))
    tidied = []
    for page in pages:
        bordered = _with_borders(_without_margins(page))
        tidied.append(_with_whole_words(bordered, words))
    return tidied


def _without_margins(page: str) -> str:
    import textwrap

    lines = "\n".join(line.rstrip() for line in page.split("\n"))
    return re.sub("\n{3,}", "\n\n", textwrap.dedent(lines)).strip("\n")


def _with_whole_words(page: str, words: set[str]) -> str:
    """Join the words that prose splits at a line's end. `words` tell where a hyphen belongs."""

    def joined(found: re.Match[str]) -> str:
        start, indent, end, rest = found.groups()
        line_start = page.rfind("\n", 0, found.start()) + 1
        both_lines = page[line_start:].split("\n", 2)[:2]
        if any(re.search(_GAP_OR_BORDER, line) for line in both_lines):
            return found[0]  # in a table, the second half may be another cell's
        hyphen = "-" if _keeps_its_hyphen(start, end, words) else ""
        word = f"{start}{hyphen}{end}{rest}"
        ends_its_line = found.end() == len(page) or page[found.end()] == "\n"
        return word if ends_its_line else f"{word}\n{indent}"

    return re.sub(_SPLIT_WORD, joined, page)


def _keeps_its_hyphen(start: str, end: str, words: set[str]) -> bool:
    """Say whether the hyphen between two halves is a part of the word, as in "long-term"."""
    if end[0].isupper() and not start.isupper():  # as in "non-European"
        return True
    start = start.lower()
    end = end.lower()
    if f"{start}-{end}" in words:
        return True
    if start + end in words:
        return False
    if min(len(start), len(end)) < _SHORTEST_OWN_WORD:
        return False
    return start in words and end in words


def _with_borders(page: str) -> str:
    """Give borders to each table whose columns are beyond doubt. Any other keeps its spacing."""
    parts = []
    paragraphs = page.split("\n\n")
    for has_columns, group in itertools.groupby(paragraphs, _has_columns):
        text = "\n\n".join(group)
        if has_columns:
            text = _bordered_table(text) or text
        parts.append(text)
    return "\n\n".join(parts)


def _has_columns(paragraph: str) -> bool:
    return bool(re.search(_COLUMN_GAP, paragraph))


def _bordered_table(text: str) -> str:
    """Return the text as a table, or "" unless each cell stands in just one column."""
    import bisect

    lines = [line for line in text.split("\n") if line]
    above = list(itertools.takewhile(lambda line: not _has_columns(line), lines))
    if any(line.startswith("    ") for line in above):  # it may be a heading over some columns
        return ""
    rows = [list(re.finditer(_SPACED_CELL, line)) for line in lines[len(above) :]]
    starts = _column_starts(rows)
    if len(rows) < _LEAST_ROWS or len(starts) < _LEAST_COLUMNS:
        return ""
    placed = []  # each row's texts by their column, from 1
    for row in rows:
        cells = {bisect.bisect_right(starts, cell.start()): cell[0] for cell in row}
        if len(cells) < len(row):  # two stand in one column
            return ""
        placed.append(cells)
    if not _headings_match_columns(placed):
        return ""
    builder = TableBuilder()
    for cells in placed:
        builder.start_row()
        for column, cell in cells.items():
            builder.put(column, cell)
    return "\n".join([*above, builder.table().text])


def _headings_match_columns(rows: list[dict[int, str]]) -> bool:
    """Say whether the first row fills the same columns as the rest, apart from the first column.

    A heading that does not stand right over its values would get a column of its own.
    """
    with_headings = set(rows[0])
    with_values: set[int] = set()
    for cells in rows[1:]:
        with_values.update(cells)
    return with_headings - {1} == with_values - {1}


def _column_starts(rows: list[list[re.Match[str]]]) -> list[int]:
    """Return where the columns start: after each gap that runs through all rows."""
    spans = []
    for row in rows:
        spans += [cell.span() for cell in row]
    starts = []
    covered = -1
    for start, end in sorted(spans):
        if start > covered:
            starts.append(start)
        covered = max(covered, end)
    return starts
