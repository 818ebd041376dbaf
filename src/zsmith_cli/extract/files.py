"""The table on disk, as CSV or as JSON Lines. A row is read back just as it stands there."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from zsmith import (
    Config,
    ConfigError,
    Json,
    UnreadableDocument,
    cell_text,
    csv_lines,
    delimited_rows,
    delimiter_of,
    dump_json,
    file_ending,
    json_records,
    number_readings,
    open_regular_file,
    text_lines,
    without_formula_guard,
    written_date,
)

from .layout import SOURCE

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": "", ".ndjson": ""}
# The column of an empty or repeated heading is named by that heading, this mark and its position.
_POSITION_MARK = "\0"
_START_OF_A_SHORT_DATE = r"\d\d?[-/]\d"  # as in 3/5/2026
_ROUNDED_NUMBER = r"\d(?:[.,](?P<decimals>\d+))?E\+\d+"
_NUMBER = r"(?P<sign>-?)(?P<digits>\d[\d.,]*)"


def is_table_name(path: str) -> bool:
    return file_ending(path) in _DELIMITERS


class TableFile:
    """Reads and formats a table. Raises ConfigError for a name with another ending.

    Attributes:
        columns: Those that `read` has met.
    """

    def __init__(self, path: str, config: Config) -> None:
        if not is_table_name(path):
            raise ConfigError(f"Cannot write {path}. Let its name end in .csv, .tsv or .jsonl.")
        self.path = path
        self.columns: list[str] = []
        self.delimiter = _DELIMITERS[file_ending(path)]
        self.is_json = not self.delimiter
        self._config = config
        self._date_orders: set[str] = set()  # "day-first" and "month-first", as the file shows

    def as_written(self, row: Json) -> Json:
        """Return a row as `read` would give it back."""
        if self.is_json:
            return row
        return {column: cell_text(value) for column, value in row.items()}

    def read(self) -> Iterator[Json]:
        """Yield each row. Raises ConfigError if the file is no longer a table of sources."""
        self.columns = []
        self._date_orders = set()
        lines = text_lines(lambda: open_regular_file(self.path), self.path, self._config)
        try:
            with contextlib.closing(lines):
                if self.is_json:
                    yield from self._objects(lines)
                else:
                    yield from self._delimited(lines)
        except UnreadableDocument as error:
            raise ConfigError(f"Cannot go on with {self.path}: {error}. It is unchanged.") from None

    def _objects(self, lines: Iterator[str]) -> Iterator[Json]:
        for record in json_records(lines):
            if not isinstance(record.values, dict):
                raise UnreadableDocument(f"{record.place} is no object; correct it")
            self.columns += [name for name in record.values if name not in self.columns]
            yield record.values

    def _delimited(self, lines: Iterator[str]) -> Iterator[Json]:
        first = next(lines, "")
        self.delimiter = self._delimiter_in(first)
        all_lines = itertools.chain([first], lines)
        rows = (cells for _, cells in delimited_rows(all_lines, self.delimiter))
        for heading in next(rows, []):
            self._add_column(without_formula_guard(heading))
        if SOURCE not in self.columns:
            raise UnreadableDocument(
                f"its first row lacks the heading `{SOURCE}`, and starts with {first[:30]!r}; put "
                "that heading back, or name another file with --out"
            )
        for cells in rows:
            if not any(cells):
                continue
            while len(self.columns) < len(cells):
                self._add_column("")
            self._note_date_orders(cells)
            yield dict(zip(self.columns, cells))

    def _delimiter_in(self, first_line: str) -> str:
        """Find the delimiter beside the heading `source`. A spreadsheet may have changed it."""
        for delimiter in (self.delimiter, *",;\t|"):
            headings = [heading.strip('" \n') for heading in first_line.split(delimiter)]
            if SOURCE in headings:
                return delimiter
        return delimiter_of(first_line)

    def _add_column(self, heading: str) -> None:
        if heading and heading not in self.columns:
            self.columns.append(heading)
        else:
            self.columns.append(f"{heading}{_POSITION_MARK}{len(self.columns)}")

    def _note_date_orders(self, cells: list[str]) -> None:
        """Learn from the dates that can be read in only one way, such as 25/12/2026."""
        for cell in cells:
            if not re.match(_START_OF_A_SHORT_DATE, cell):
                continue
            date = written_date(cell)
            if not date:
                continue
            if not date.month_first:
                self._date_orders.add("day-first")
            elif not date.day_first:
                self._date_orders.add("month-first")

    def means_the_same(self, written: Any, found: Any) -> bool:
        """Say whether a cell differs only as a spreadsheet rewrites it, such as 12.5 for 12.50.

        One that can be read in two ways may be a correction, and counts as that.
        """
        if written == found:
            return True
        if is_blank(written) and is_blank(found):
            return True
        if not (isinstance(written, str) and isinstance(found, str)):
            return False
        return is_code_as_a_number(written, found) or self._meaning(written) == self._meaning(found)

    def _meaning(self, cell: str) -> object:
        """Return something that is equal for all spellings of one number, date or text."""
        text = " ".join(without_formula_guard(cell).split())
        if number := re.fullmatch(_NUMBER, text):
            values = set(number_readings(number["digits"]).values())
            if len(values) == 1:
                return number["sign"], values
        if date := written_date(text):
            readings = {"day-first": date.day_first, "month-first": date.month_first}
            if all(readings.values()) and self._date_orders:
                return {readings[order] for order in self._date_orders}
            return set(readings.values()) - {None}
        return text.lower() if text in ("TRUE", "FALSE") else text

    def lines(self, columns: Sequence[str], rows: Iterable[Json]) -> Iterator[bytes]:
        """Return the content of a file with these columns, a row at a time."""
        if self.is_json:
            return _json_lines(columns, rows)
        return csv_lines(_headings_and_cells(columns, rows), self.delimiter)


def is_code_as_a_number(code: str, cell: str) -> bool:
    """Say whether a cell is what a spreadsheet makes of a code: 873 of 00873, or 1.23E+11."""
    if not code.isdecimal():
        return False
    rounded = re.fullmatch(_ROUNDED_NUMBER, cell)
    if not rounded:
        return cell == (code.lstrip("0") or "0")
    decimals = len(rounded["decimals"] or "")
    return float(cell.replace(",", ".")) == float(f"{float(code):.{decimals}e}")


def _json_lines(columns: Sequence[str], rows: Iterable[Json]) -> Iterator[bytes]:
    for row in rows:
        shown = {name: row[name] for name in columns if name in row}
        yield f"{dump_json(shown)}\n".encode()


def _headings_and_cells(columns: Sequence[str], rows: Iterable[Json]) -> Iterator[list[str]]:
    yield [cell_text(column.partition(_POSITION_MARK)[0]) for column in columns]
    for row in rows:
        yield [row.get(column, "") for column in columns]


def is_blank(cell: Any) -> bool:
    return cell is None or cell == ""
