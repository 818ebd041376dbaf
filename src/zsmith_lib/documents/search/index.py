"""The index of a collection: keeping it up to date, and searching it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ...base.errors import reason_of
from ...base.files import folder_lock
from ...base.records import Record
from ...base.text import text_digest, well_formed
from ...config.config import Config
from ...config.home import home_path
from ...core.scope import check_cancelled
from ...system.console import report_progress
from ..collection import DocumentCollection, FoundFile
from ..passages import passages_of, placed_sections
from ..readers.helpers import HelperFailed
from ..sections import Document, Section, UnreadableDocument
from ..sheets.columns import typed_sheet
from ..sheets.shapes import SheetShape, StoredSheet, named_sheets
from .database import INDEX_TABLES, IndexFile
from .matches import Matches, best_matches
from .meaning import MeaningSearch, embedding_turn, mark_vectors_changed
from .stamps import IndexStamps
from .words import add_words, forget_words, list_long_words

if TYPE_CHECKING:
    import sqlite3

_INDEX_COMMIT_SECONDS = 2  # what a stopped indexing loses at most


class Gaps(Record):
    """What could not be read, by the file's name.

    Args:
        skipped: Why a file was not read at all.
        partial: Which parts of a file were not read.
    """

    skipped: dict[str, str]
    partial: dict[str, list[str]]


class DocumentIndex:
    """The stored passages, texts and tables of a collection's files."""

    def __init__(self, collection: DocumentCollection, config: Config) -> None:
        self._collection = collection
        self._config = config
        folder = home_path("documents", text_digest(ascii(collection.roots))[:32])
        self._file = IndexFile(folder, self._refresh)
        self.path = self._file.path

    def refresh(self) -> Gaps:
        """Index what has changed, and return what cannot be read."""
        with folder_lock(self._file.folder):
            self._file.remove_earlier_layouts()
            return self._file.use(self._refresh)

    def embed(self, meaning: MeaningSearch, seconds: float | None) -> int:
        """Embed passages for up to `seconds`, and return how many still wait."""
        return self._file.use(lambda database: meaning.embed_waiting(database, seconds))

    def search(self, query: str, most: int, meaning: MeaningSearch | None = None) -> Matches:
        """Find the passages that fit best, as of the last `refresh`."""
        query = well_formed(query)
        return self._file.use(lambda database: best_matches(database, query, most, meaning))

    def _rows(self, statement: str, *values: object) -> list[Any]:
        return self._file.use(lambda database: database.execute(statement, values).fetchall())

    def names(self) -> list[str]:
        return sorted(os.fsdecode(name) for (name,) in self._rows("SELECT name FROM files"))

    def passage_count(self) -> int:
        [(count,)] = self._rows("SELECT count(*) FROM passages")
        return int(count)

    def sheets(self) -> list[StoredSheet]:
        rows = self._rows("SELECT id, name, shape FROM sheets ORDER BY name, id")
        sheets = []
        for number, name, stored_shape in rows:
            shape = SheetShape.from_json(json.loads(stored_shape))
            sheets.append(StoredSheet(number, os.fsdecode(name), shape))
        return named_sheets(sheets)

    def rows_of(self, sheet: StoredSheet) -> list[list[Any]] | None:
        """Return a sheet's typed rows, or None if its file has changed meanwhile."""
        statement = "SELECT rows FROM sheets WHERE id = ? AND name = ?"
        found = self._rows(statement, sheet.number, os.fsencode(sheet.file))
        return _unpacked_json(found[0][0]) if found else None

    def stored_document(self, name: str, stamp: str) -> Document | None:
        """Return a file's text as it was indexed, unless the file or the settings have changed."""
        # An index that another thread is just making must not be taken for damaged, and removed.
        is_set_up = "SELECT 1 FROM sqlite_master WHERE name = 'texts'"
        if not os.path.exists(self.path) or not self._rows(is_set_up):
            return None
        statement = (
            "SELECT stamp, sections, unread FROM files JOIN texts USING (name) WHERE name = ?"
        )
        found = self._rows(statement, os.fsencode(name))
        if not found:
            return None
        stored_stamp, packed_sections, unread = found[0]
        if not IndexStamps(self._config).is_current(stored_stamp, stamp):
            return None
        sections = [Section(*fields) for fields in _unpacked_json(packed_sections)]
        return Document(sections, json.loads(unread))

    def _refresh(self, database: sqlite3.Connection) -> Gaps:
        database.executescript(INDEX_TABLES)
        found = self._collection.files()
        rows = database.execute("SELECT name, stamp FROM files")
        known = {os.fsdecode(name): stamp for name, stamp in rows}
        stamps = IndexStamps(self._config)
        changed = []  # or new
        for name, (_, file_stamp, _) in found.items():
            if not stamps.is_current(known.get(name), file_stamp):
                changed.append(name)
        removed = known.keys() - found.keys()
        outdated = known.keys() & set(changed)
        _forget_files(database, removed | outdated)

        committed = time.monotonic()
        try:
            for done, name in enumerate(changed):
                check_cancelled()
                report_progress(f"Indexing {done + 1:,} of {len(changed):,}: {name}")
                self._add_file(database, name, found[name], stamps)
                if time.monotonic() - committed > _INDEX_COMMIT_SECONDS:
                    database.commit()
                    committed = time.monotonic()
        finally:
            report_progress("")
        list_long_words(database)
        database.commit()
        return _gaps_in(database)

    def _add_file(
        self, database: sqlite3.Connection, name: str, found: FoundFile, stamps: IndexStamps
    ) -> None:
        """Index a file, or store why it cannot be read. Its stamp says when to try again."""
        path, file_stamp, problem = found
        unread: Sequence[str] = ()
        stamp = stamps.partial(file_stamp)
        try:
            if not problem:
                document = self._collection.read(path, self._config)
                _add_document(database, name, document)
                unread = document.unread
                if not unread:
                    stamp = stamps.whole(file_stamp)
        except HelperFailed as error:
            problem = str(error)
            stamp = stamps.failed(file_stamp)
        except UnreadableDocument as error:
            problem = str(error)
        except OSError as error:  # it may be locked, or on a disk that is not there now
            problem = reason_of(error)
            stamp = ""
        row = (os.fsencode(name), stamp, well_formed(problem), json.dumps(unread))
        database.execute("INSERT INTO files VALUES (?, ?, ?, ?)", row)


def _gaps_in(database: sqlite3.Connection) -> Gaps:
    gaps = Gaps({}, {})
    statement = "SELECT name, problem, unread FROM files WHERE problem != '' OR unread != '[]'"
    for name, problem, unread in database.execute(statement + " ORDER BY name"):
        if problem:
            gaps.skipped[os.fsdecode(name)] = problem
        else:
            gaps.partial[os.fsdecode(name)] = json.loads(unread)
    return gaps


def _add_document(database: sqlite3.Connection, name: str, document: Document) -> None:
    key = os.fsencode(name)
    database.execute("DELETE FROM facts WHERE key = 'long words'")
    database.execute("INSERT INTO texts VALUES (?, ?)", (key, _packed_json(document.sections)))
    section_starts = {start for _, start, _ in placed_sections(document.sections)}
    for passage in passages_of(document.sections):
        turn = embedding_turn(passage, is_first=passage.offset in section_starts)
        fields = (key, passage.place, passage.offset, passage.text, turn)
        added = database.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", fields)
        add_words(database, added.lastrowid or 0, name, passage.place, passage.text)
    for sheet in document.sheets:
        if sheet.table.rows:
            shape, rows = typed_sheet(sheet)
            row = (key, json.dumps(shape), _packed_json(rows))
            database.execute("INSERT INTO sheets VALUES (NULL, ?, ?, ?)", row)


def _forget_files(database: sqlite3.Connection, names: Iterable[str]) -> None:
    """Remove files so that none of their words stays on disk. FTS5 alone only marks them."""
    had_words = False
    for name in names:
        key = [os.fsencode(name)]
        passages = database.execute("SELECT id, place, text FROM passages WHERE name = ?", key)
        for number, place, text in passages.fetchall():
            forget_words(database, number, name, place, text)
            database.execute("DELETE FROM vectors WHERE id = ?", [number])
            had_words = True
        for table in ("passages", "texts", "sheets", "files"):
            database.execute(f"DELETE FROM {table} WHERE name = ?", key)
    if had_words:
        database.execute("INSERT INTO words (words) VALUES ('optimize')")
        database.execute("DELETE FROM facts WHERE key = 'long words'")
        mark_vectors_changed(database)


def _packed_json(value: object) -> bytes:
    import zlib

    return zlib.compress(json.dumps(value).encode(), 1)


def _unpacked_json(packed: bytes) -> list[Any]:
    import sqlite3
    import zlib

    try:
        return list(json.loads(zlib.decompress(packed)))
    except zlib.error as error:
        raise sqlite3.DatabaseError(error) from None
