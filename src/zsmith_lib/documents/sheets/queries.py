"""Running a model's SQL. It gets a database in memory, with only the tables that it names."""

from __future__ import annotations

import contextlib
import itertools
import re
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ...base.cancel import CancelToken
from ...base.errors import ToolError
from ...base.records import Record
from ...base.text import one_line
from ..tables import TableBuilder
from .caseless import ignore_case_beyond_ascii
from .shapes import ColumnShape, StoredSheet

if TYPE_CHECKING:
    import sqlite3

NO_ROWS = "No row fits the query."
MOST_RESULT_ROWS = 200
_MOST_DESCRIBED_TABLES = 10
_SQL_TYPES = {"number": "NUMERIC", "date": "TEXT", "text": "TEXT COLLATE NOCASE"}
_SQL_TEXT = r"'(?:[^']|'')*'"
_SQL_COMMENT = r"--.*|/\*[\s\S]*?\*/"
_SQL_QUOTED_NAME = r'"(?P<name>(?:[^"]|"")*)"'
_SQL_NAME_QUOTE = r'[`"\[\]]'
# What `_strict_sql` changes, and the texts and comments within which it must not.
_SQL_TOKEN = f"{_SQL_TEXT}|{_SQL_COMMENT}|{_SQL_QUOTED_NAME}|/"
_LONGEST_SQL_VALUE = 1_000_000  # bytes
_STEPS_BETWEEN_CHECKS = 10_000
_SQLITE_RECURSIVE = 33  # older Pythons have no name for it
_SQLITE_FUNCTION = 31
_MOST_FLOAT_DIGITS = 16
_FORBIDDEN_FUNCTIONS = ("load_extension", "fts3_tokenizer", "zeroblob", "randomblob")
_SIGNIFICANT_DIGITS = 13  # a sum of many floats is off in the digits after these
# Patterns for how a query uses a column. Its name takes the place of the braces.
_USES_AS_NUMBER = (
    r"\b(sum|avg|total|round|abs|cast)\s*\(\s*(distinct\s+)?{}",  # sum(price)
    r"[-+*/]\s*{}",  # 2 * price
    r"{}\s*[-+*/]",  # price * 2
)
_USES_BY_ORDER = (
    r"(?<!count)\(\s*{}",  # max(price), but not count(price)
    r"[<>]=?\s*{}",  # 5 < price
    r"{}\s*([<>]|between\b)",  # price > 5
    r"\b(then|else)\s+{}",  # case when paid then price
    r"order\s+by\s.*{}",
)
_CALCULATION = r"(?i)\b(sum|avg|total|min|max)\s*\(|\border\s+by\b"
# After these, a name is only tested for its text, or is a function's.
_NO_TEST_OR_CALL_FOLLOWS = r"(?!\s*(=|is\b|like\b|in\b|\())"


class NoSuchTable(ToolError):
    """A query names none of the tables."""


class QueryResult(Record):
    """The rows as a table's text, the sheets that were read, and what to beware of."""

    text: str
    sheets: Sequence[StoredSheet]
    notes: Sequence[str]
    doubts: Sequence[str]


def described_tables(sheets: Sequence[StoredSheet]) -> str:
    """Return a line for each of the first tables, and count the rest."""
    lines = [sheet.description for sheet in sheets[:_MOST_DESCRIBED_TABLES]]
    more = len(sheets) - len(lines)
    if more:
        lines.append(f"And {more:,} more, which list_documents shows.")
    return "\n".join(lines)


def run_query(
    sql: str,
    sheets: Sequence[StoredSheet],
    rows_of: Callable[[StoredSheet], list[list[Any]] | None],
    seconds: float | None,
    cancel: CancelToken,
) -> QueryResult:
    """Run one SELECT. Raises ToolError, which tells the model what to correct."""
    import sqlite3

    words = set(re.findall(r"\w+", sql.lower()))
    named = [sheet for sheet in sheets if sheet.table in words]
    if not sheets:
        raise NoSuchTable("The documents have no CSV file or sheet. Use search_documents.")
    if not named:
        raise NoSuchTable(f"The query names no table. There are:\n{described_tables(sheets)}")
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        for sheet in named:
            cancel.check()
            _load_sheet(database, sheet, rows_of(sheet))
        guard = _QueryGuard(database, seconds, cancel)
        try:
            cursor = database.execute(_strict_sql(sql))
            rows = cursor.fetchmany(MOST_RESULT_ROWS + 1)
        except (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError) as error:
            cancel.check()
            raise ToolError(guard.refusal or _query_advice(error, named)) from None
        headings = [column[0] for column in cursor.description or ()]
    read = [sheet for sheet in named if sheet.table in guard.columns_read]
    notes: list[str] = []
    doubts: list[str] = []
    for sheet in read:
        notes += sheet.shape.notes
        columns = guard.columns_read[sheet.table]
        # A calculation may use a column in a roundabout way, which is not refused.
        calculated = columns & words if re.search(_CALCULATION, sql) else set()
        doubts += _column_notes(sheet, calculated, sql)
        notes += _column_notes(sheet, columns - calculated, sql)
        doubts += [f"{sheet.file}: {doubt}" for doubt in sheet.shape.doubts]
    if len(rows) > MOST_RESULT_ROWS:
        doubts.append(f"The query has more than the {MOST_RESULT_ROWS} rows that are shown.")
    text = _result_table(headings, rows[:MOST_RESULT_ROWS])
    return QueryResult(text, read or named, notes, doubts)


def is_empty_result(text: str) -> bool:
    """Say whether a query has found no row, or has counted none."""
    _, _, below_headings = text.partition("\n")
    return text == NO_ROWS or below_headings == "0"


def _load_sheet(
    database: sqlite3.Connection, sheet: StoredSheet, rows: list[list[Any]] | None
) -> None:
    import sqlite3

    if rows is None:
        raise ToolError(f"{sheet.file} has changed meanwhile. Ask again.")
    shape = sheet.shape
    columns = ", ".join(f"`{column.name}` {_SQL_TYPES[column.kind]}" for column in shape.columns)
    placeholders = ", ".join("?" for _ in shape.columns)
    try:
        if shape.problem:
            raise ValueError(shape.problem)
        if not _are_ascii_rows(rows):
            ignore_case_beyond_ascii(database)
        database.execute(f"CREATE TABLE `{sheet.table}` ({columns})")
        database.executemany(f"INSERT INTO `{sheet.table}` VALUES ({placeholders})", rows)
    except (sqlite3.Error, ValueError) as error:
        raise ToolError(f"{sheet.file} cannot be queried: {error}.") from None
    database.commit()


def _are_ascii_rows(rows: list[list[Any]]) -> bool:
    cells = itertools.chain.from_iterable(rows)
    return all(cell.isascii() for cell in cells if isinstance(cell, str))


def _strict_sql(sql: str) -> str:
    """Undo two of SQLite's habits that give wrong results without an error.

    It takes an unknown name in double quotes for a text, and it rounds 7 / 2 down to 3.
    """

    def strict(token: re.Match[str]) -> str:
        if token["name"] is not None:
            escaped = token["name"].replace("`", "``")
            return f"`{escaped}`"
        return "*1.0/" if token[0] == "/" else token[0]

    return re.sub(_SQL_TOKEN, strict, sql)


class _QueryGuard:
    """Lets a query do nothing but read, and ends it when its time is up."""

    def __init__(
        self, database: sqlite3.Connection, seconds: float | None, cancel: CancelToken
    ) -> None:
        import sqlite3

        self.refusal = ""
        self.columns_read: dict[str, set[str]] = {}
        self._seconds = seconds
        self._started = time.monotonic()
        self._cancel = cancel
        database.execute("PRAGMA temp_store = MEMORY")  # a sort must not put rows on the disk
        if hasattr(database, "setlimit"):
            database.setlimit(getattr(sqlite3, "SQLITE_LIMIT_LENGTH", 0), _LONGEST_SQL_VALUE)
        database.set_authorizer(self._authorize)
        database.set_progress_handler(self._must_stop, _STEPS_BETWEEN_CHECKS)

    def _authorize(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        """Allow or deny a step. `first` is the table read, and `second` the column or function."""
        import sqlite3

        if action == sqlite3.SQLITE_READ:
            self.columns_read.setdefault(first or "", set()).add(second or "")
        elif action == _SQLITE_FUNCTION and second in _FORBIDDEN_FUNCTIONS:
            self.refusal = f"The function {second} cannot be used here."
        elif action not in (sqlite3.SQLITE_SELECT, _SQLITE_FUNCTION, _SQLITE_RECURSIVE):
            self.refusal = "The tables can only be read. Send one SELECT."
        return sqlite3.SQLITE_DENY if self.refusal else sqlite3.SQLITE_OK

    def _must_stop(self) -> bool:
        if self._seconds and time.monotonic() - self._started > self._seconds:
            self.refusal = (
                f"The query did not finish in {self._seconds:g} s (documents.query.timeout). "
                "Make it simpler."
            )
        return bool(self.refusal or self._cancel.reason)


def _query_advice(error: Exception, named: Sequence[StoredSheet]) -> str:
    return (
        f"The query failed: {one_line(str(error), 200).rstrip('.')}.\nUse SQLite's functions, and "
        f"single quotes around texts. The columns are:\n{described_tables(named)}"
    )


def _column_notes(sheet: StoredSheet, read: set[str], sql: str) -> list[str]:
    """Return a note for each column read that looks like numbers or dates, but is text.

    Raises ToolError if the query calculates with a column that is not of numbers, or if it relies
    on the order of one with such a note.
    """
    notes = []
    for column in sheet.shape.columns:
        if column.name not in read or column.kind == "number":
            continue
        if not column.remark:  # it has no values
            continue
        wrong_uses: list[str] = list(_USES_AS_NUMBER)
        if column.problem:
            wrong_uses += _USES_BY_ORDER
        if _is_used(column, wrong_uses, sql):
            cause = column.problem or f"it holds {column.kind}s ({column.remark})"
            raise ToolError(f"Cannot calculate with {column.name} in {sheet.file}: {cause}.")
        if column.problem:
            notes.append(f"The column {column.name} is text: {column.problem}.")
    return notes


def _is_used(column: ColumnShape, uses: Sequence[str], sql: str) -> bool:
    """Say whether a query uses a column in one of these ways, with or without its table's name."""
    bare = re.sub(f"{_SQL_TEXT}|{_SQL_NAME_QUOTE}", "", sql).lower()
    name = rf"(\w+\.)?\b{column.name}\b{_NO_TEST_OR_CALL_FOLLOWS}"
    return any(re.search(use.replace("{}", name), bare, re.DOTALL) for use in uses)


def _result_table(headings: list[str], rows: list[tuple[Any, ...]]) -> str:
    values = itertools.chain.from_iterable(rows)
    if all(value is None for value in values):
        return NO_ROWS
    builder = TableBuilder()
    builder.add_row(headings)
    for row in rows:
        builder.add_row([_result_cell(value) for value in row])
    return builder.table().text


def _result_cell(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        digits_with_cents = len(f"{abs(value):.2f}") - len(".")
        digits = max(_SIGNIFICANT_DIGITS, digits_with_cents)  # cents stay, however large it is
        digits = min(digits, _MOST_FLOAT_DIGITS)
        return f"{value:.{digits}g}"
    return str(value)
