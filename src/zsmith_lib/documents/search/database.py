"""The index's SQLite file. It holds nothing that cannot be made again."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from ...base.errors import ToolError
from ...base.files import names_in, open_for_append

if TYPE_CHECKING:
    import sqlite3

Outcome = TypeVar("Outcome")

_INDEX_FILE = "index-4.sqlite"  # a new layout, or a change to what is read, takes a new number
INDEX_TABLES = """
CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, stamp TEXT, problem TEXT, unread TEXT);
CREATE TABLE IF NOT EXISTS texts (name BLOB PRIMARY KEY, sections BLOB);
CREATE TABLE IF NOT EXISTS sheets (id INTEGER PRIMARY KEY, name BLOB, shape TEXT, rows BLOB);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name BLOB, place TEXT, start INTEGER, text TEXT,
    turn INTEGER);
CREATE INDEX IF NOT EXISTS passages_by_name ON passages (name);
CREATE INDEX IF NOT EXISTS passages_by_turn ON passages (turn);
CREATE TABLE IF NOT EXISTS vectors (id INTEGER PRIMARY KEY, vector BLOB);
CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    title, body, content='', tokenize='porter unicode61 remove_diacritics 2');
CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab(words, 'row');
"""
_INDEX_IS_LOST = "no such table|Could not decode"
_INDEX_BUSY_SECONDS = 60


class IndexFile:
    """The database of one index.

    Any thread or process may use it, since each operation has a connection of its own.
    """

    def __init__(self, folder: str, rebuild: Callable[[sqlite3.Connection], object]) -> None:
        self.folder = folder
        self.path = os.path.join(folder, _INDEX_FILE)
        self._rebuild = rebuild

    def remove_earlier_layouts(self) -> None:
        """Remove index files of older versions, which may hold words that are no longer read."""
        for name in names_in(self.folder):
            if name.startswith("index-") and name < _INDEX_FILE:
                os.unlink(os.path.join(self.folder, name))

    def use(self, work: Callable[[sqlite3.Connection], Outcome]) -> Outcome:
        """Work on the database. A damaged one is made afresh."""
        try:
            import sqlite3
        except ImportError:
            raise ToolError("This Python lacks sqlite3. Use one from python.org.") from None
        try:
            try:
                with self._connected() as database:
                    return work(database)
            except sqlite3.DatabaseError as error:
                is_lost = re.match(_INDEX_IS_LOST, str(error))
                is_corrupt = type(error) is sqlite3.DatabaseError
                if not is_lost and not is_corrupt:  # such as a full disk
                    raise
            os.unlink(self.path)
            with self._connected() as database:
                self._rebuild(database)
                return work(database)
        except sqlite3.Error as error:
            if "fts5" in str(error):
                raise ToolError(
                    "This Python's SQLite lacks FTS5, which searching needs. Use a Python from "
                    "python.org, or your system's own."
                ) from None
            raise ToolError(f"Cannot use the index {self.path}: {error}.") from None

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        import sqlite3

        if not os.path.exists(self.path):
            open_for_append(self.path).close()  # which makes it private
        database = sqlite3.connect(self.path, timeout=_INDEX_BUSY_SECONDS)
        with contextlib.closing(database):
            database.execute("PRAGMA secure_delete = ON")
            yield database


def index_fact(database: sqlite3.Connection, key: str) -> str | None:
    """Return a value that the index keeps about itself, or None."""
    row = database.execute("SELECT value FROM facts WHERE key = ?", [key]).fetchone()
    return str(row[0]) if row else None


def set_index_fact(database: sqlite3.Connection, key: str, value: str) -> None:
    database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (key, value))
