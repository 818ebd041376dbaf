"""What zsmith remembers of a table, in a hidden folder beside it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from zsmith import BatchStore, Json, dump_json, parse_json

from .layout import SOURCE
from .merging import Entry

_TABLE_STATE_ID = 0x7A737462  # SQLite's `application_id`
_ENTRY_COLUMNS = "(key TEXT UNIQUE, label TEXT, content TEXT, entry TEXT)"
_TABLES = [
    f"CREATE TABLE written {_ENTRY_COLUMNS}",
    f"CREATE TABLE staged {_ENTRY_COLUMNS}",
    f"CREATE TABLE new {_ENTRY_COLUMNS}",
    "CREATE INDEX written_labels ON written (label)",
    "CREATE INDEX staged_labels ON staged (label)",
    "CREATE INDEX new_labels ON new (label)",
    "CREATE INDEX written_contents ON written (content)",
    "CREATE INDEX new_contents ON new (content)",
    "CREATE TABLE found (label TEXT, cells TEXT)",
    "CREATE INDEX found_labels ON found (label)",
    "CREATE TABLE output (position INTEGER, cells TEXT)",
    "CREATE INDEX output_positions ON output (position)",
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT)",
]


def state_folder(table: str) -> str:
    folder, name = os.path.split(os.path.realpath(table))
    return os.path.join(folder, f".{name}.zsmith")


class FoundSource(NamedTuple):
    """The rows in the file that have one label, and their positions there."""

    label: str
    positions: list[int]
    rows: list[Json]


class TableState(BatchStore):
    """The database behind a table. All is on disk, so a table's size costs no memory.

    `written` has the entries of the file as zsmith left it, and `staged` those of the file that is
    about to replace it. One without a label was deleted by the user. `new` has this job's results,
    `found` the rows in the file now, and `output` those to be written.
    """

    def __init__(self, table: str) -> None:
        folder = state_folder(table)
        super().__init__(os.path.join(folder, "table.sqlite"), _TABLE_STATE_ID, _TABLES)
        self.staged_path = os.path.join(folder, "staged")
        self.settle()

    def settle(self) -> None:
        """Finish or drop a save, also after a kill.

        The staged entries become the written ones if and only if their file has been moved.
        """
        with self.transaction():
            columns = self.fact("staged columns")
            if columns and not os.path.exists(self.staged_path):
                self.clear("written")
                self.run("INSERT INTO written SELECT * FROM staged")
                self.set_fact("columns", columns)
            self.set_fact("staged columns", None)
            self.clear("staged", "found", "output")

    def clear(self, *tables: str) -> None:
        for table in tables:
            self.run(f"DELETE FROM {table}")

    def fact(self, name: str) -> Any:
        stored = self.first("SELECT value FROM facts WHERE name = ?", name)
        return parse_json(stored) if stored else None

    def set_fact(self, name: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, dump_json(value))

    def put(self, table: str, entry: Entry) -> None:
        values = entry.key, entry.label, entry.content, dump_json(entry._asdict())
        self.run(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?)", *values)

    def get(self, table: str, column: str, value: str) -> Entry | None:
        stored = self.first(f"SELECT entry FROM {table} WHERE {column} = ?", value)
        return Entry(**parse_json(stored)) if stored else None

    def entries(self, clauses: str) -> Iterator[Entry]:
        """Yield the entries that some SQL selects. `clauses` is all that follows FROM."""
        for (stored,) in self.rows(f"SELECT entry FROM {clauses}"):
            yield Entry(**parse_json(stored))

    def keep_deleted_away(self) -> None:
        """Stage the keys of the sources whose rows the user has deleted.

        A file that has since got another content, as the next scan of that name, is a new source.
        """
        self.run(
            "INSERT OR IGNORE INTO staged SELECT key, NULL, content, NULL FROM written "
            "WHERE NOT EXISTS (SELECT 1 FROM found WHERE label = written.label) "
            "AND NOT EXISTS (SELECT 1 FROM new WHERE key = written.key "
            "AND content NOT IN ('', written.content) AND written.content != '')"
        )

    def set_found(self, rows: Iterable[Json]) -> None:
        """Store the rows that are in the file now."""
        self.clear("found")
        for row in rows:
            label = str(row.get(SOURCE) or "")
            self.run("INSERT INTO found VALUES (?, ?)", label, dump_json(row))

    def found_sources(self) -> Iterator[FoundSource]:
        query = "SELECT label, rowid, cells FROM found WHERE label != '' ORDER BY label, rowid"
        for label, group in itertools.groupby(self.rows(query), key=lambda row: row[0]):
            source = FoundSource(label, positions=[], rows=[])
            for _, position, cells in group:
                source.positions.append(position)
                source.rows.append(parse_json(cells))
            yield source

    def add_output(self, position: int, row: Json) -> None:
        self.run("INSERT INTO output VALUES (?, ?)", position, dump_json(row))

    def output(self) -> Iterator[Json]:
        for (cells,) in self.rows("SELECT cells FROM output ORDER BY position, rowid"):
            yield parse_json(cells)
