"""CSV and TSV files, as spreadsheets and people write them."""

from __future__ import annotations

import collections
import io
import itertools
import re
from collections.abc import Iterable, Iterator

from ...core.scope import check_cancelled
from ..sections import Document, Sheet, UnreadableDocument
from ..tables import TableBuilder

_DELIMITERS = "\t;|,"  # of two that fit alike, the first is less likely to be part of a value
_STATED_DELIMITER = r'"?sep=(.)"?\n'  # Excel's convention: a first line such as sep=;
_LONGEST_CSV_CELL = 2**31 - 1
_SAMPLED_ROWS = 200
SAMPLED_CHARACTERS = 200_000


def read_delimited(text: str) -> Document:
    """Read a table from a text whose lines end in LF."""
    delimiter = delimiter_of(text)
    builder = TableBuilder()
    for number, cells in delimited_rows(io.StringIO(text), delimiter):
        builder.add_row(cells, number)
    sheet = Sheet("", "", builder.table(), delimiter)
    return Document([sheet.section], sheets=[sheet])


def delimiter_of(text: str) -> str:
    """Choose the delimiter with which the most rows have one number of cells."""
    if stated := re.match(_STATED_DELIMITER, text):
        return stated[1]
    sample = text[:SAMPLED_CHARACTERS].replace("\0", "")
    return max(_DELIMITERS, key=lambda delimiter: _delimiter_fit(delimiter, sample))


def _delimiter_fit(delimiter: str, sample: str) -> int:
    """Count the rows that have the usual number of cells, if that is more than one."""
    rows = itertools.islice(_csv_reader(io.StringIO(sample), delimiter), _SAMPLED_ROWS)
    widths = collections.Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(widths.values(), default=0)


def _csv_reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    import csv

    csv.field_size_limit(_LONGEST_CSV_CELL)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def delimited_rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its number. Raises UnreadableDocument if a stray quote swallows rows."""
    taken: list[str] = []  # the lines of the current row

    def noted_lines() -> Iterator[str]:
        for line in lines:
            if "\0" in line:
                raise UnreadableDocument("it is not text; save it as UTF-8")
            taken.append(line)
            yield line

    for number, cells in enumerate(_csv_reader(noted_lines(), delimiter), 1):
        check_cancelled()
        if len(taken) > 1 and _has_stray_quote(cells, "".join(taken)):
            raise UnreadableDocument(
                f"row {number} has a quote that is not closed; close it, or double it"
            )
        states_the_delimiter = number == 1 and re.match(_STATED_DELIMITER, taken[0])
        if not states_the_delimiter:
            yield number, cells
        taken.clear()


def _has_stray_quote(cells: list[str], written: str) -> bool:
    """Say whether a cell spans lines, but is not properly quoted in the row as it is `written`."""
    for cell in cells:
        if "\n" in cell:
            escaped = cell.replace('"', '""')
            if f'"{escaped}"' not in written:
                return True
    return False
