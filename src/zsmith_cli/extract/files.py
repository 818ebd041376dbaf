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
_REPEATED = "\0"  # parts a heading that is empty or comes again from its position


def is_table_name(path: str) -> bool:
    return file_ending(path) in _DELIMITERS


class TableFile:
    """Raises ConfigError for a name with another ending.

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
        self._date_orders: set[int] = set()  # the readings of a `WrittenDate` that the file shows

    def as_written(self, row: Json) -> Json:
        if self.is_json:
            return row
        return {column: cell_text(value) for column, value in row.items()}

    def read(self) -> Iterator[Json]:
        """Raises ConfigError if the file is no longer a table of sources."""
        self.columns = []
        self._date_orders = set()
        lines = text_lines(lambda: open_regular_file(self.path), self.path, self._config)
        try:
            with contextlib.closing(lines):
                yield from self._objects(lines) if self.is_json else self._delimited(lines)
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
        self.delimiter = delimiter_of(first)  # a spreadsheet may have saved it with another
        rows = (
            cells for _, cells in delimited_rows(itertools.chain([first], lines), self.delimiter)
        )
        for heading in next(rows, []):
            self._add_column(without_formula_guard(heading))
        if SOURCE not in self.columns:
            raise UnreadableDocument(
                f"its first row lacks the heading `{SOURCE}`; put that back, or choose --out"
            )
        for cells in filter(any, rows):
            while len(self.columns) < len(cells):
                self._add_column("")
            dates = (written_date(cell) for cell in cells if re.match(r"\d\d?[-/]\d", cell))
            self._date_orders.update(not x.day_first for x in dates if x and not all(x))
            yield dict(zip(self.columns, cells))

    def _add_column(self, heading: str) -> None:
        is_distinct = heading and heading not in self.columns
        self.columns.append(heading if is_distinct else f"{heading}{_REPEATED}{len(self.columns)}")

    def means_the_same(self, written: Any, found: Any) -> bool:
        """Say whether a cell differs only as a spreadsheet rewrites it, such as 12.5 for 12.50.

        One that can be read in two ways may be a correction, and counts as that.
        """
        if written == found or (is_blank(written) and is_blank(found)):
            return True
        if not (isinstance(written, str) and isinstance(found, str)):
            return False
        return self._meaning(written) == self._meaning(found)

    def _meaning(self, cell: str) -> object:
        text = " ".join(without_formula_guard(cell).split())
        if number := re.fullmatch(r"(-?)(\d[\d.,]*)", text):
            values = set(number_readings(number[2]).values())
            if len(values) == 1:
                return number[1], values
        if date := written_date(text):
            orders = self._date_orders if all(date) and self._date_orders else (0, 1)
            return {date[order] for order in orders} - {None}
        return text.lower() if text in ("TRUE", "FALSE") else text

    def lines(self, columns: Sequence[str], rows: Iterable[Json]) -> Iterator[bytes]:
        if self.is_json:
            objects = ({name: row[name] for name in columns if name in row} for row in rows)
            return (f"{dump_json(each)}\n".encode() for each in objects)
        headings = [cell_text(column.partition(_REPEATED)[0]) for column in columns]
        cells = ([row.get(column, "") for column in columns] for row in rows)
        return csv_lines(itertools.chain([headings], cells), self.delimiter)


def is_blank(cell: Any) -> bool:
    return cell is None or cell == ""
