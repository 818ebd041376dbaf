"""The index of a collection: keeping it up to date, and searching it."""

from __future__ import annotations

import collections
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
from ..passages import Passage, is_in_rows, passages_of, placed_sections
from ..readers.helpers import HelperFailed, helper_path
from ..readers.pdf import pdf_reader
from ..sections import Document, Section, UnreadableDocument
from ..sheets.columns import typed_sheet
from ..sheets.shapes import SheetShape, StoredSheet, named_sheets
from .database import INDEX_TABLES, IndexFile
from .meaning import MeaningSearch, embedding_turn, mark_vectors_changed
from .words import WordQuery, add_words, forget_words, list_long_words

if TYPE_CHECKING:
    import sqlite3

_KEYS_OF_WHAT_IS_READ = (
    "text.encodings",
    "documents.patterns",
    "confine.hidden",
    "documents.ocr.languages",
)
_KEYS_OF_LIMITS = ("documents.max.bytes", "documents.helper.timeout")
# Where systems keep what the helpers need for other languages.
_LANGUAGE_FOLDERS = (
    "/usr/share/poppler",
    "/usr/share/tessdata",
    "/usr/share/tesseract-ocr/*/tessdata",
    "/usr/share/tesseract/tessdata",
    "/opt/homebrew/share/tessdata",
    "/usr/local/share/tessdata",
)
_INDEX_COMMIT_SECONDS = 2  # what a stopped indexing loses at most
_FUSED_PASSAGES = 50  # of each ranking
_EMBEDDED_AT_ONCE = 20  # of the best by words, while others still wait
_RANK_OFFSET = 10  # the larger, the less a first place counts against two middling ones
_MOST_HITS_IN_ROWS = 2  # of one file


class Hit(Record):
    name: str
    passage: Passage


class Matches(Record):
    """The best passages, and how many have some and all of the query's words."""

    hits: list[Hit]
    with_some_words: int
    with_all_words: int


class Gaps(Record):
    """By a file's name: why it was not read at all, or what of it was not."""

    skipped: dict[str, str]
    partial: dict[str, list[str]]


class DocumentIndex:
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
        return self._file.use(lambda database: _fused_matches(database, query, most, meaning))

    def _rows(self, statement: str, *values: object) -> list[Any]:
        return self._file.use(lambda database: database.execute(statement, values).fetchall())

    def names(self) -> list[str]:
        return sorted(os.fsdecode(name) for (name,) in self._rows("SELECT name FROM files"))

    def passage_count(self) -> int:
        return int(self._rows("SELECT count(*) FROM passages")[0][0])

    def sheets(self) -> list[StoredSheet]:
        rows = self._rows("SELECT id, name, shape FROM sheets ORDER BY name, id")
        return named_sheets(
            StoredSheet(number, os.fsdecode(name), SheetShape.from_json(json.loads(shape)))
            for number, name, shape in rows
        )

    def rows_of(self, sheet: StoredSheet) -> list[list[Any]] | None:
        """Return a sheet's typed rows, or None if its file has changed meanwhile."""
        statement = "SELECT rows FROM sheets WHERE id = ? AND name = ?"
        found = self._rows(statement, sheet.number, os.fsencode(sheet.file))
        return _unpacked_json(found[0][0]) if found else None

    def stored_document(self, name: str, stamp: str) -> Document | None:
        """Return a file's text as it was indexed, unless the file or the settings have changed."""
        # One that another thread is just making must not be taken for damaged, and removed.
        is_set_up = "SELECT 1 FROM sqlite_master WHERE name = 'texts'"
        if not (os.path.exists(self.path) and self._rows(is_set_up)):
            return None
        statement = (
            "SELECT stamp, sections, unread FROM files JOIN texts USING (name) WHERE name = ?"
        )
        for stored_stamp, sections, unread in self._rows(statement, os.fsencode(name)):
            if stored_stamp in self._stamps().valid(stamp):
                return Document(
                    [Section(*each) for each in _unpacked_json(sections)], json.loads(unread)
                )
        return None

    def _stamps(self) -> _Stamps:
        import glob

        config = self._config
        means = [pdf_reader(), helper_path("tesseract"), helper_path("soffice")]
        means += map(config.text, _KEYS_OF_LIMITS)
        for pattern in _LANGUAGE_FOLDERS:
            means += [str(os.path.getmtime(folder)) for folder in glob.glob(pattern)]
        rules = " ".join(map(config.text, _KEYS_OF_WHAT_IS_READ))
        return _Stamps(well_formed(f" {rules}"), f" {text_digest(ascii(means))[:16]}")

    def _refresh(self, database: sqlite3.Connection) -> Gaps:
        database.executescript(INDEX_TABLES)
        found = self._collection.files()
        rows = database.execute("SELECT name, stamp FROM files")
        known = {os.fsdecode(name): stamp for name, stamp in rows}
        stamps = self._stamps()
        changed = [
            name
            for name, (_, stamp, _) in found.items()
            if known.get(name) not in stamps.valid(stamp)
        ]
        _forget_files(database, (known.keys() - found.keys()) | (known.keys() & set(changed)))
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
        self, database: sqlite3.Connection, name: str, found: FoundFile, stamps: _Stamps
    ) -> None:
        path, stamp, problem = found
        whole, partial, failed = stamps.valid(stamp)
        unread: Sequence[str] = ()
        stamp = partial
        try:
            if not problem:
                document = self._collection.read(path, self._config)
                _add_document(database, name, document)
                unread = document.unread
                stamp = partial if unread else whole
        except HelperFailed as error:
            problem = str(error)
            stamp = failed
        except UnreadableDocument as error:
            problem = str(error)
        except OSError as error:  # it may be locked, or on a disk that is not there now
            problem = reason_of(error)
            stamp = ""
        row = (os.fsencode(name), stamp, well_formed(problem), json.dumps(unread))
        database.execute("INSERT INTO files VALUES (?, ?, ?, ?)", row)


class _Stamps:
    """What an entry of the index depends on, beside its file."""

    def __init__(self, rules: str, means: str) -> None:
        self._rules = rules
        self._means = rules + means
        self._today = self._means + time.strftime(" %Y-%m-%d")

    def valid(self, stamp: str) -> tuple[str, str, str]:
        """Return the stamps of a file that was read whole, that was not, and whose helper failed.

        So the second is read again once a helper is installed, and the third also on another day.
        """
        return stamp + self._rules, stamp + self._means, stamp + self._today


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
    starts = {start for _, start, _ in placed_sections(document.sections)}
    for passage in passages_of(document.sections):
        fields = (key, *passage, embedding_turn(passage, is_first=passage.offset in starts))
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


def _fused_matches(
    database: sqlite3.Connection, query: str, most: int, meaning: MeaningSearch | None
) -> Matches:
    words = WordQuery(database, query)
    ranking = words.best(_FUSED_PASSAGES)
    if meaning and query.strip():
        # Without their vectors, these would lose against worse passages that have theirs.
        meaning.embed(database, ranking[:_EMBEDDED_AT_ONCE])
        ranking = _fused(ranking, meaning.nearest(database, query, _FUSED_PASSAGES))
    hits = _first_hits(database, dict.fromkeys([*words.exact(), *ranking]), most)
    return Matches(hits, words.count("OR"), words.count("AND"))


def _fused(*rankings: list[int]) -> list[int]:
    """Merge rankings by the sum of each passage's reciprocal ranks."""
    scores: dict[int, float] = collections.defaultdict(float)
    for ranking in rankings:
        for rank, number in enumerate(ranking, 1):
            scores[number] += 1 / (_RANK_OFFSET + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _first_hits(database: sqlite3.Connection, ids: Iterable[int], most: int) -> list[Hit]:
    """Fetch passages in their order. One long sheet must not crowd all else out."""
    hits: list[Hit] = []
    in_rows: collections.Counter[bytes] = collections.Counter()
    statement = "SELECT name, place, start, text FROM passages WHERE id = ?"
    for number in ids:
        for name, *fields in database.execute(statement, [number]):
            passage = Passage(*fields)
            if is_in_rows(passage.place):
                in_rows[name] += 1
                if in_rows[name] > _MOST_HITS_IN_ROWS:
                    continue
            hits.append(Hit(os.fsdecode(name), passage))
        if len(hits) == most:
            break
    return hits
