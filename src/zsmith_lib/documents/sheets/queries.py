"""Running a model's SQL. It gets a database in memory, with only the tables that it names."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ...base.cancel import CancelToken
from ...base.errors import ToolError
from ...base.records import Record
from ...base.text import one_line
from ..tables import TableBuilder
from .shapes import ColumnShape, StoredSheet

if TYPE_CHECKING:
    import sqlite3

NO_ROWS = "No row fits the query."
MOST_RESULT_ROWS = 200
_MOST_DESCRIBED_TABLES = 10
_SQL_TYPES = {"number": "NUMERIC", "date": "TEXT", "text": "TEXT COLLATE NOCASE"}
_SQL_TOKEN = r"""'(?:[^']|'')*'|--.*|/\*[\s\S]*?\*/|"((?:[^"]|"")*)"|/"""
_LONGEST_SQL_VALUE = 1_000_000  # bytes
_STEPS_BETWEEN_CHECKS = 10_000
_SQLITE_RECURSIVE = 33  # older Pythons have no name for it
_SQLITE_FUNCTION = 31
_MOST_FLOAT_DIGITS = 16
_FORBIDDEN_FUNCTIONS = ("load_extension", "fts3_tokenizer", "zeroblob", "randomblob")
_SIGNIFICANT_DIGITS = 13  # a sum of many floats is off in the digits after these
# Uses of a column, whose name stands for the braces: as a number, and by its order.
_USES_AS_NUMBER = (
    r"\b(sum|avg|total|round|abs|cast)\s*\(\s*(distinct\s+)?{}",
    r"[-+*/]\s*{}",
    r"{}\s*[-+*/]",
)
_USES_BY_ORDER = (
    r"(?<!count)\(\s*{}",
    r"[<>]=?\s*{}",
    r"{}\s*([<>]|between\b)",
    r"\b(then|else)\s+{}",
    r"order\s+by\s.*{}",
)


class NoSuchTable(ToolError):
    """A query names none of the tables."""


class QueryResult(Record):
    """The rows as a table's text, the sheets that were read, and what to beware of."""

    text: str
    sheets: Sequence[StoredSheet]
    notes: Sequence[str]
    doubts: Sequence[str]


def described_tables(sheets: Sequence[StoredSheet]) -> str:
    lines = [sheet.description for sheet in sheets[:_MOST_DESCRIBED_TABLES]]
    if more := len(sheets) - len(lines):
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
    for sheet in read:
        notes += sheet.shape.notes
        notes += _column_notes(sheet, guard.columns_read[sheet.table], sql)
    doubts = [f"{sheet.file}: {doubt}" for sheet in read for doubt in sheet.shape.doubts]
    if len(rows) > MOST_RESULT_ROWS:
        doubts.append(f"The query has more than the {MOST_RESULT_ROWS} rows that are shown.")
    text = _result_table(headings, rows[:MOST_RESULT_ROWS])
    return QueryResult(text, read or named, notes, doubts)


def is_empty_result(text: str) -> bool:
    """Say whether a query has found no row, or has counted none."""
    return text == NO_ROWS or text.partition("\n")[2] == "0"


def _load_sheet(
    database: sqlite3.Connection, sheet: StoredSheet, rows: list[list[Any]] | None
) -> None:
    import sqlite3

    if rows is None:
        raise ToolError(f"{sheet.file} has changed meanwhile. Ask again.")
    shape = sheet.shape
    columns = ", ".join(f"`{column.name}` {_SQL_TYPES[column.kind]}" for column in shape.columns)
    marks = ", ".join("?" * len(shape.columns))
    try:
        if shape.problem:
            raise ValueError(shape.problem)
        if not all(cell.isascii() for row in rows for cell in row if isinstance(cell, str)):
            database.create_collation("NOCASE", _without_case)  # its own knows only A to Z
        database.execute(f"CREATE TABLE `{sheet.table}` ({columns})")
        database.executemany(f"INSERT INTO `{sheet.table}` VALUES ({marks})", rows)
    except (sqlite3.Error, ValueError) as error:
        raise ToolError(f"{sheet.file} cannot be queried: {error}.") from None
    database.commit()


def _strict_sql(sql: str) -> str:
    """Undo two of SQLite's habits that give wrong results without an error.

    It takes an unknown name in double quotes for a text, and it rounds 7 / 2 down to 3.
    """

    def strict(token: re.Match[str]) -> str:
        if token[1] is not None:
            return f"`{token[1].replace('`', '``')}`"
        return "*1.0/" if token[0] == "/" else token[0]

    return re.sub(_SQL_TOKEN, strict, sql)


def _without_case(one: str, other: str) -> int:
    one, other = one.casefold(), other.casefold()
    return (one > other) - (one < other)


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
    """Warn of the columns that are text against their looks. Raises if the query would go wrong."""
    notes = []
    for column in sheet.shape.columns:
        has_values = bool(column.remark)
        if column.name not in read or column.kind == "number" or not has_values:
            continue
        wrong_uses = (*_USES_AS_NUMBER, *_USES_BY_ORDER) if column.problem else _USES_AS_NUMBER
        if _is_used(column, wrong_uses, sql):
            cause = column.problem or f"it holds {column.kind}s ({column.remark})"
            raise ToolError(f"Cannot calculate with {column.name} in {sheet.file}: {cause}.")
        if column.problem:
            notes.append(f"The column {column.name} is text: {column.problem}.")
    return notes


def _is_used(column: ColumnShape, uses: Sequence[str], sql: str) -> bool:
    bare = re.sub(r"'(?:[^']|'')*'|[`\"\[\]]", "", sql).lower()
    name = rf"(\w+\.)?\b{column.name}\b(?!\s*(=|is\b|like\b|in\b|\())"
    return any(re.search(use.replace("{}", name), bare, re.DOTALL) for use in uses)


def _result_table(headings: list[str], rows: list[tuple[Any, ...]]) -> str:
    if all(value is None for row in rows for value in row):
        return NO_ROWS
    builder = TableBuilder()
    builder.add_row(headings)
    for row in rows:
        builder.add_row(list(map(_result_cell, row)))
    return builder.table().text


def _result_cell(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        digits = max(
            _SIGNIFICANT_DIGITS, len(f"{abs(value):.2f}") - 1
        )  # cents stay, however large it is
        return f"{value:.{min(digits, _MOST_FLOAT_DIGITS)}g}"
    return str(value)
