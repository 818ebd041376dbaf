"""What zsmith remembers of a table, in a hidden folder beside it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

from zsmith import BatchStore, Json, dump_json, parse_json

from .merging import Entry

_TABLE_STATE_ID = 0x7A737462  # SQLite's `application_id`
_ENTRIES = ("written", "staged", "new")
_TABLES = [
    *(
        f"CREATE TABLE {x} (key TEXT UNIQUE, label TEXT, content TEXT, entry TEXT)"
        for x in _ENTRIES
    ),
    *(f"CREATE INDEX {x}_labels ON {x} (label)" for x in _ENTRIES),
    *(f"CREATE INDEX {x}_contents ON {x} (content)" for x in ("written", "new")),
    "CREATE TABLE found (label TEXT, cells TEXT)",
    "CREATE INDEX found_labels ON found (label)",
    "CREATE TABLE output (position INTEGER, cells TEXT)",
    "CREATE INDEX output_positions ON output (position)",
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT)",
]


def state_folder(table: str) -> str:
    folder, name = os.path.split(os.path.realpath(table))
    return os.path.join(folder, f".{name}.zsmith")


class TableState(BatchStore):
    """All is on disk, so a table's size costs no memory.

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
        """After a kill too, the staged entries count if and only if their file has been moved."""
        with self.transaction():
            if (columns := self.fact("staged columns")) and not os.path.exists(self.staged_path):
                self.clear("written")
                self.run("INSERT INTO written SELECT * FROM staged")
                self.set_fact("columns", columns)
            self.set_fact("staged columns", None)
            self.clear("staged", "found", "output")

    def clear(self, *tables: str) -> None:
        for table in tables:
            self.run(f"DELETE FROM {table}")

    def fact(self, name: str) -> Any:
        return parse_json(self.first("SELECT value FROM facts WHERE name = ?", name) or "null")

    def set_fact(self, name: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, dump_json(value))

    def put(self, table: str, entry: Entry) -> None:
        values = entry.key, entry.label, entry.content, dump_json(entry._asdict())
        self.run(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?)", *values)

    def get(self, table: str, column: str, value: str) -> Entry | None:
        stored = self.first(f"SELECT entry FROM {table} WHERE {column} = ?", value)
        return Entry(**parse_json(stored)) if stored else None

    def entries(self, clauses: str) -> Iterator[Entry]:
        for (stored,) in self.rows(f"SELECT entry FROM {clauses}"):
            yield Entry(**parse_json(stored))

    def take_found(self, rows: Iterable[tuple[str | None, Json]]) -> None:
        self.clear("found")
        for label, row in rows:
            self.run("INSERT INTO found VALUES (?, ?)", label, dump_json(row))

    def found_sources(self) -> Iterator[tuple[str, list[int], list[Json]]]:
        """Yield each label in the file, with the positions and the cells of its rows."""
        rows = self.rows("SELECT label, rowid, cells FROM found WHERE label != '' ORDER BY 1, 2")
        for label, group in itertools.groupby(rows, key=lambda row: row[0]):
            _, positions, cells = zip(*group)
            yield label, list(positions), list(map(parse_json, cells))

    def add_output(self, position: int, row: Json) -> None:
        self.run("INSERT INTO output VALUES (?, ?)", position, dump_json(row))

    def output(self) -> Iterator[Json]:
        for (cells,) in self.rows("SELECT cells FROM output ORDER BY position, rowid"):
            yield parse_json(cells)
