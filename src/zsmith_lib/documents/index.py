"""A full-text index of some documents. It holds nothing that cannot be made again."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from ..base.errors import ToolError, reason_of
from ..base.files import folder_lock, names_in, open_for_append
from ..base.records import Record
from ..base.text import text_digest, well_formed
from ..config.config import Config
from ..config.home import home_path
from ..core.scope import check_cancelled
from ..system.console import CONSOLE
from .collection import DocumentCollection
from .pdf import pdf_reader
from .sections import Passage, UnreadableDocument, passages_of
from .terms import is_one_unspaced_character, query_words, searchable

if TYPE_CHECKING:
    import sqlite3

Outcome = TypeVar("Outcome")

_INDEX_FILE = "index-2.sqlite"  # a new layout, or a change to what is read, takes a new number
_INDEX_TABLES = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, stamp TEXT, problem TEXT);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, name BLOB, place TEXT, start INTEGER, text TEXT);
CREATE INDEX IF NOT EXISTS passages_by_name ON passages (name);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    title, body, content='', tokenize='porter unicode61 remove_diacritics 2');
"""
_BEST_PASSAGES = """
SELECT name, place, start, text FROM (
    SELECT rowid, bm25(words) AS score FROM words WHERE words MATCH ? ORDER BY score LIMIT ?
) AS best JOIN passages ON id = best.rowid ORDER BY score
"""
_KEYS_OF_WHAT_IS_READ = ("text.encodings", "documents.patterns", "confine.hidden")
_INDEX_IS_LOST = "no such table|Could not decode"
_INDEX_BUSY_SECONDS = 60
_INDEX_COMMIT_SECONDS = 2  # what a stopped indexing loses at most
_SHORTEST_STEM = 4
_LONGEST_WORD_ENDING = 2


class Hit(Record):
    name: str
    passage: Passage


class DocumentIndex:
    """Any thread or process may use it: each operation has a connection of its own."""

    def __init__(self, collection: DocumentCollection, config: Config) -> None:
        self._collection = collection
        self._config = config
        self._folder = home_path("documents", text_digest(ascii(collection.roots))[:32])
        self.path = os.path.join(self._folder, _INDEX_FILE)

    def refresh(self) -> dict[str, str]:
        """Index what has changed. Return the files that cannot be read whole, with the reasons."""
        with folder_lock(self._folder):
            self._remove_other_versions()
            return self._using(self._refresh)

    def _remove_other_versions(self) -> None:
        """Remove earlier layouts, which may hold the words of files that are no longer read."""
        for name in names_in(self._folder):
            if name.startswith("index-") and name < _INDEX_FILE:
                os.unlink(os.path.join(self._folder, name))

    def search(self, query: str, most: int) -> list[Hit]:
        """Return the passages that fit best, as of the last `refresh`."""
        return self._using(lambda database: self._search(database, query, most))

    def _using(self, work: Callable[[sqlite3.Connection], Outcome]) -> Outcome:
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
                is_damaged = type(error) is sqlite3.DatabaseError or re.match(
                    _INDEX_IS_LOST, str(error)
                )
                if not is_damaged:  # but on a full disk, or the like
                    raise
            os.unlink(self.path)
            with self._connected() as database:
                self._refresh(database)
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
        with contextlib.closing(
            sqlite3.connect(self.path, timeout=_INDEX_BUSY_SECONDS)
        ) as database:
            yield database

    def _refresh(self, database: sqlite3.Connection) -> dict[str, str]:
        database.executescript(_INDEX_TABLES)
        found = self._collection.files()
        rows = database.execute("SELECT name, stamp FROM files")
        known = {os.fsdecode(name): stamp for name, stamp in rows}
        rules = "".join(f" {self._config.text(key)}" for key in _KEYS_OF_WHAT_IS_READ)
        # A file that could not be read is tried again once the means have changed.
        means = f" {pdf_reader()} {self._config.integer('documents.max.bytes')}"
        changed = [
            name
            for name, (_, stamp, _) in found.items()
            if known.get(name) != stamp + rules and known.get(name) != stamp + rules + means
        ]
        self._forget_all(database, (known.keys() - found.keys()) | (known.keys() & set(changed)))
        committed = time.monotonic()
        try:
            for done, name in enumerate(changed):
                check_cancelled()
                CONSOLE.progress(f"Indexing {done + 1:,} of {len(changed):,}: {name}")
                path, stamp, problem = found[name]
                problem = problem or self._add(database, name, path)
                stamp += rules + (means if problem else "")
                row = (os.fsencode(name), stamp, well_formed(problem))
                database.execute("INSERT INTO files VALUES (?, ?, ?)", row)
                if time.monotonic() - committed > _INDEX_COMMIT_SECONDS:
                    database.commit()
                    committed = time.monotonic()
        finally:
            CONSOLE.progress("")
        database.commit()
        rows = database.execute("SELECT name, problem FROM files WHERE problem != '' ORDER BY name")
        return {os.fsdecode(name): problem for name, problem in rows}

    def _add(self, database: sqlite3.Connection, name: str, path: str) -> str:
        """Index a file, and return what of it cannot be read, or ""."""
        try:
            sections, lost = self._collection.read(path, self._config)
        except (OSError, UnreadableDocument) as error:
            return reason_of(error)
        for passage in passages_of(sections):
            row = (os.fsencode(name), *passage)
            number = database.execute(
                "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", row
            ).lastrowid
            words = _indexed_words(name, passage.place, passage.text)
            database.execute(
                "INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)", (number, *words)
            )
        return lost

    def _forget_all(self, database: sqlite3.Connection, names: set[str]) -> None:
        """Remove files so that none of their words stays on disk. FTS5 alone only marks them."""
        for name in names:
            self._forget(database, name)
        if names:
            database.execute("INSERT INTO words (words) VALUES ('optimize')")

    def _forget(self, database: sqlite3.Connection, name: str) -> None:
        key = [os.fsencode(name)]
        rows = database.execute("SELECT id, place, text FROM passages WHERE name = ?", key)
        for number, place, text in rows.fetchall():
            row = (number, *_indexed_words(name, place, text))
            database.execute(
                "INSERT INTO words (words, rowid, title, body) VALUES ('delete', ?, ?, ?)", row
            )
        database.execute("DELETE FROM passages WHERE name = ?", key)
        database.execute("DELETE FROM files WHERE name = ?", key)

    def _search(self, database: sqlite3.Connection, query: str, most: int) -> list[Hit]:
        terms = [_query_term(database, word) for word in query_words(well_formed(query))]
        rows = database.execute(_BEST_PASSAGES, (" OR ".join(terms), most)) if terms else ()
        return [Hit(os.fsdecode(name), Passage(*passage)) for name, *passage in rows]


def _indexed_words(name: str, place: str, text: str) -> tuple[str, str]:
    return searchable(well_formed(f"{name} {place}")), searchable(text)


def _query_term(database: sqlite3.Connection, word: str) -> str:
    """Quote a word. FTS5 knows only English endings, so an unknown word is tried by its start."""
    term = f'"{word}"'
    if is_one_unspaced_character(word):
        return term + "*"
    if len(word) <= _SHORTEST_STEM or not word.isalpha():
        return term
    if database.execute("SELECT 1 FROM words WHERE words MATCH ? LIMIT 1", [term]).fetchone():
        return term
    return f'"{word[: max(len(word) - _LONGEST_WORD_ENDING, _SHORTEST_STEM)]}"*'
