"""The rows of a CSV file, a workbook or JSON Lines, each with its values under their headings.

A text file is read as its rows are taken, so its size costs no memory.
"""

from __future__ import annotations

import collections
import contextlib
import io
import itertools
import os
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from ..base.files import open_regular_file
from ..base.jsondata import Json, parse_json, well_formed_json
from ..base.records import Record
from ..base.text import BinaryData, UndecodableText, decode_text, text_encoding, unless_utf8
from ..config.config import Config
from ..config.encodings import encoding_advice, stated_encoding
from .readers.delimited import SAMPLED_CHARACTERS, delimited_rows, delimiter_of
from .readers.formats import SIGNATURE_BYTES, Reading, document_bytes, is_packed, read_document
from .sections import UnreadableDocument, joined_places
from .sheets.numbers import written_number
from .tables import TOP_ROWS, ShownValue, column_headings, heading_rows

CSV_ENDINGS = (".csv", ".tsv")
JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xls", ".ods")
_NumberedCells = tuple[int, Sequence[str]]


class DataRecord(Record):
    """One row. Its `place` is such as "row 2" or "sheet May, row 2"."""

    number: int
    place: str
    values: Any  # by their headings; a JSON file's item may be anything


class RecordTable(Record):
    """One sheet's rows. A JSON file has no `headings`, and only CSV has a `delimiter`."""

    name: str
    headings: Sequence[str]
    records: Iterator[DataRecord]
    delimiter: str = ""


def file_ending(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def record_tables(path: str, config: Config, wanted: Collection[str] = ()) -> Iterator[RecordTable]:
    """Yield a file's tables: one for each sheet of a workbook, and one for any other file.

    A row near the top that has all the `wanted` headings is taken for the headings, whatever
    stands above it. Raises OSError or UnreadableDocument, also while the rows are read.
    """
    with open_regular_file(path) as file:
        is_workbook = file_ending(path) in WORKBOOK_ENDINGS or is_packed(file.read(SIGNATURE_BYTES))
    if is_workbook:
        yield from _workbook_tables(path, config, wanted)
        return
    lines = text_lines(lambda: open_regular_file(path), path, config)
    with contextlib.closing(lines):
        if file_ending(path) in JSON_ENDINGS:
            yield RecordTable("", (), json_records(lines))
        else:
            yield delimited_table(lines, wanted)


def text_lines(
    opened: Callable[[], BinaryIO], name: str, config: Config
) -> Generator[str, None, None]:
    """Yield a file's lines, each ending in LF. Raises UnreadableDocument."""
    stated = stated_encoding(config, name)
    with opened() as file:
        start = file.read() if stated else file.read(SAMPLED_CHARACTERS)
        encoding = text_encoding(start, unless_utf8(start, stated))
        file.seek(0)
        try:
            decode_text(start, encoding, is_whole=False)
            del start  # it may be the whole file, and would live as long as this generator
            with io.TextIOWrapper(file, encoding) as lines:
                yield next(lines, "").removeprefix("\ufeff")
                yield from lines
        except (UnicodeDecodeError, UndecodableText):
            raise _undecodable_records(opened, name, encoding) from None


def _undecodable_records(
    opened: Callable[[], BinaryIO], name: str, encoding: str
) -> UnreadableDocument:
    """Return the error for a file that does not decode. It is read again to find the line."""
    try:
        with opened() as file:
            decode_text(file.read(), encoding)
    except BinaryData:
        return UnreadableDocument("it is not text; save it as UTF-8")
    except UndecodableText as error:
        return UnreadableDocument(f"{error}; {encoding_advice(name)}")
    return UnreadableDocument("it changed while it was read; try again")


def json_records(lines: Iterable[str]) -> Iterator[DataRecord]:
    """Yield a record for each line of JSON Lines, or for each item of one JSON array."""
    numbered = enumerate(lines, 1)
    is_first = True
    for number, line in numbered:
        if is_first and line.lstrip().startswith("["):
            rest = "".join(later for _, later in numbered)
            items = _parsed_record(line + rest, number)
            for position, item in enumerate(items, 1):
                yield DataRecord(position, f"item {position}", item)
        elif line.strip():
            is_first = False
            yield DataRecord(number, f"line {number}", _parsed_record(line.strip(), number))


def _parsed_record(text: str, first_line: int) -> Any:
    try:
        return well_formed_json(parse_json(text))
    except ValueError as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", error)
        raise UnreadableDocument(f"line {line} is not JSON ({cause}); correct it") from None


def delimited_table(lines: Iterator[str], wanted: Collection[str] = ()) -> RecordTable:
    """Read the lines of a CSV file, whose delimiter is detected from its start."""
    sample = []
    size = 0
    for line in lines:
        sample.append(line)
        size += len(line)
        if size > SAMPLED_CHARACTERS:
            break
    if sample and _is_wanted_heading(sample[0], wanted):
        delimiter = ","  # there is one column, whose texts may be full of other delimiters
    else:
        delimiter = delimiter_of("".join(sample))
    rows = delimited_rows(itertools.chain(sample, lines), delimiter)
    return _record_table("", rows, wanted, delimiter)


def _is_wanted_heading(line: str, wanted: Collection[str]) -> bool:
    heading = _folded_heading(line).strip('"')
    return any(heading == _folded_heading(name) for name in wanted)


def _workbook_tables(path: str, config: Config, wanted: Collection[str]) -> Iterator[RecordTable]:
    document = read_document(document_bytes(path, config), Reading(path, config))
    if not document.sheets:
        raise UnreadableDocument("it has no sheet; save it as xlsx or CSV")
    for sheet in document.sheets:
        rows = zip(sheet.table.numbers, sheet.table.rows)
        name = sheet.place if len(document.sheets) > 1 else ""
        yield _record_table(name, rows, wanted, delimiter="")


def _record_table(
    name: str, rows: Iterable[_NumberedCells], wanted: Collection[str], delimiter: str
) -> RecordTable:
    filled = ((number, cells) for number, cells in rows if _has_a_filled_cell(cells))
    top = list(itertools.islice(filled, TOP_ROWS))
    if not top:
        return RecordTable(name, (), iter(()), delimiter)
    span = _heading_span(top, wanted)
    joined = column_headings(cells for _, cells in top[span.start : span.stop])
    headings = _distinct_headings([" ".join(heading.split()) for heading in joined])

    def records() -> Iterator[DataRecord]:
        for number, cells in itertools.chain(top[span.stop :], filled):
            place = joined_places(name, f"row {number}")
            values = _under_headings(headings, cells, number, may_be_shifted=bool(delimiter))
            yield DataRecord(number, place, values)

    return RecordTable(name, [each for each in headings if each], records(), delimiter)


def _has_a_filled_cell(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def _heading_span(top: list[_NumberedCells], wanted: Collection[str]) -> range:
    """Return the indexes of the rows that hold the headings."""
    if wanted:
        folded = {_folded_heading(name) for name in wanted}
        for index, (_, cells) in enumerate(top):
            if folded.issubset(map(_folded_heading, cells)):
                return range(index, index + 1)
    rows = [_up_to_the_last_value(cells) for _, cells in top]
    numbers = [number for number, _ in top]
    return heading_rows(rows, numbers)


def _up_to_the_last_value(cells: Sequence[str]) -> list[str]:
    values = [cell.strip() for cell in cells]
    while not values[-1]:
        values.pop()
    return values


def _distinct_headings(headings: list[str]) -> list[str]:
    """Number the headings that repeat an earlier one, as in "Total (2)"."""
    counts: collections.Counter[str] = collections.Counter()
    distinct = []
    for heading in headings:
        counts[heading] += 1
        if heading and counts[heading] > 1:
            distinct.append(f"{heading} ({counts[heading]})")
        else:
            distinct.append(heading)
    return distinct


def _under_headings(
    headings: list[str], cells: Sequence[str], number: int, may_be_shifted: bool
) -> Json:
    """Return a row's cells by their headings.

    A CSV row `may_be_shifted` by a delimiter within a text, so a surplus cell is an error there.
    """
    if may_be_shifted and _has_a_filled_cell(cells[len(headings) :]):
        raise UnreadableDocument(
            f"row {number} has a cell under no heading; put a text that has the delimiter in "
            "quotes, or add a heading"
        )
    values = {}
    pairs = itertools.zip_longest(headings, cells, fillvalue="")
    for position, (heading, cell) in enumerate(pairs, 1):
        if heading:
            values[heading] = _unrounded(cell)
        elif cell.strip():
            values[f"column {position}"] = _unrounded(cell)
    return values


def _unrounded(cell: str) -> str:
    """Return a cell's text, or its exact value where a workbook shows less than that."""
    if not isinstance(cell, ShownValue):
        return cell
    if isinstance(cell.value, str):  # a date, as in ISO 8601
        return cell.value
    shown = written_number(str(cell))
    if not shown:  # such as a time of day
        return str(cell)
    exact = cell.value * 100 if shown.unit == "%" else cell.value
    digits = f"{exact:.15g}"
    if float(digits) in (shown.with_point, shown.with_comma):
        return str(cell)
    return f"{digits} {shown.unit}".strip()


def _folded_heading(heading: str) -> str:
    """Return a heading in a form that ignores case and spacing."""
    import unicodedata

    return " ".join(unicodedata.normalize("NFC", heading).split()).casefold()


def heading_like(name: str, headings: Iterable[str]) -> str | None:
    """Return the heading that is this name, or else that differs only in case and spaces."""
    alike = [heading for heading in headings if _folded_heading(heading) == _folded_heading(name)]
    if name in alike:
        return name
    return alike[0] if alike else None
