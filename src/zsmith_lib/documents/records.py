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
from .readers.formats import Reading, document_bytes, is_packed, read_document
from .sections import UnreadableDocument, joined_places
from .tables import TOP_ROWS, heading_rows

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
    """Read a file by its ending. Raises OSError or UnreadableDocument, also among the rows.

    Headings below a title are found by the `wanted` ones, if there are any.
    """
    with open_regular_file(path) as file:
        is_workbook = file_ending(path) in WORKBOOK_ENDINGS or is_packed(file.read(16))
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
            del start
            with io.TextIOWrapper(file, encoding) as lines:
                yield next(lines, "").removeprefix("\ufeff")
                yield from lines
        except (UnicodeDecodeError, UndecodableText):
            raise _undecodable_records(opened, name, encoding) from None


def _undecodable_records(
    opened: Callable[[], BinaryIO], name: str, encoding: str
) -> UnreadableDocument:
    """Decode the whole, whose error names the line."""
    try:
        with opened() as file:
            decode_text(file.read(), encoding)
    except BinaryData:
        return UnreadableDocument("it is not text; save it as UTF-8")
    except UndecodableText as error:
        return UnreadableDocument(f"{error}; {encoding_advice(name)}")
    return UnreadableDocument("it changed while it was read; try again")


def json_records(lines: Iterable[str]) -> Iterator[DataRecord]:
    """Read JSON Lines, or one array."""
    numbered = enumerate(lines, 1)
    is_first = True
    for number, line in numbered:
        if is_first and line.lstrip().startswith("["):
            items = _parsed_record(line + "".join(rest for _, rest in numbered), number)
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
    sample = []
    size = 0
    for line in lines:
        sample.append(line)
        size += len(line)
        if size > SAMPLED_CHARACTERS:
            break
    is_one_column = bool(sample) and _folded_heading(sample[0]).strip('"') in map(
        _folded_heading, wanted
    )
    delimiter = "," if is_one_column else delimiter_of("".join(sample))
    rows = delimited_rows(itertools.chain(sample, lines), delimiter)
    return _record_table("", rows, wanted, delimiter)


def _workbook_tables(path: str, config: Config, wanted: Collection[str]) -> Iterator[RecordTable]:
    document = read_document(document_bytes(path, config), Reading(path, config))
    if not document.sheets:
        raise UnreadableDocument("it has no sheet; save it as xlsx or CSV")
    for sheet in document.sheets:
        rows = zip(sheet.table.numbers, sheet.table.rows)
        yield _record_table(sheet.place if len(document.sheets) > 1 else "", rows, wanted, "")


def _record_table(
    name: str, rows: Iterable[_NumberedCells], wanted: Collection[str], delimiter: str
) -> RecordTable:
    filled = (each for each in rows if any(map(str.strip, each[1])))
    top = list(itertools.islice(filled, TOP_ROWS))
    if not top:
        return RecordTable(name, (), iter(()), delimiter)
    span = _heading_span(top, wanted)
    levels = itertools.zip_longest(*(top[index][1] for index in span), fillvalue="")
    headings = [" ".join(" ".join(dict.fromkeys(level)).split()) for level in levels]
    below = itertools.chain(top[span.stop :], filled)
    headings = _distinct_headings(headings)
    records = (
        DataRecord(
            number,
            joined_places(name, f"row {number}"),
            _under_headings(headings, cells, number, may_be_shifted=bool(delimiter)),
        )
        for number, cells in below
    )
    return RecordTable(name, [each for each in headings if each], records, delimiter)


def _heading_span(top: list[_NumberedCells], wanted: Collection[str]) -> range:
    for index, (_, cells) in enumerate(top):
        if wanted and set(map(_folded_heading, wanted)) <= set(map(_folded_heading, cells)):
            return range(index, index + 1)
    rows = [_up_to_the_last_value(cells) for _, cells in top]
    return heading_rows(rows, [number for number, _ in top])


def _up_to_the_last_value(cells: Sequence[str]) -> list[str]:
    values = [cell.strip() for cell in cells]
    while not values[-1]:
        values.pop()
    return values


def _distinct_headings(headings: list[str]) -> list[str]:
    """Number a heading that comes again."""
    counts: collections.Counter[str] = collections.Counter()
    distinct = []
    for heading in headings:
        counts[heading] += 1
        is_repeated = heading and counts[heading] > 1
        distinct.append(f"{heading} ({counts[heading]})" if is_repeated else heading)
    return distinct


def _under_headings(
    headings: list[str], cells: Sequence[str], number: int, may_be_shifted: bool
) -> Json:
    if may_be_shifted and any(map(str.strip, cells[len(headings) :])):
        raise UnreadableDocument(
            f"row {number} has a cell under no heading; put a text that has the delimiter in "
            "quotes, or add a heading"
        )
    values = {}
    for position, (heading, cell) in enumerate(itertools.zip_longest(headings, cells), 1):
        if heading or (cell or "").strip():
            values[heading or f"column {position}"] = str(cell or "")
    return values


def _folded_heading(heading: str) -> str:
    import unicodedata

    return " ".join(unicodedata.normalize("NFC", heading).split()).casefold()


def heading_like(name: str, headings: Iterable[str]) -> str | None:
    """Return the heading that is this name, or else that differs only in case and spaces."""
    alike = [heading for heading in headings if _folded_heading(heading) == _folded_heading(name)]
    return name if name in alike else next(iter(alike), None)
