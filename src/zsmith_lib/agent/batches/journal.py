"""Where a batch keeps its results, so that it can go on from them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from ...base.errors import ConfigError
from ...base.files import lock_file, open_for_append
from ...base.jsondata import Json, dump_json, parse_json

_JOURNAL_ID = 0x7A736A6E  # SQLite's `application_id`
_STORE_VERSION = 1


def opened_for_results(path: str) -> BinaryIO:
    """Open a file of results to append to it, and keep any other batch out."""
    file = open_for_append(os.path.abspath(path))
    if not lock_file(file, wait=False):
        file.close()
        raise ConfigError(f"Another process is writing {path}. Wait for it, or choose --out.")
    return file


class BatchStore:
    """A private SQLite file that one process uses at a time. A kill loses no statement's work.

    Args:
        path: It is made if need be.
        kind: A number that marks what the file is for.
        tables: The statements that set a new one up.
    """

    def __init__(self, path: str, kind: int, tables: Sequence[str]) -> None:
        import sqlite3

        self._path = path
        open_for_append(os.path.abspath(path)).close()
        self._database = sqlite3.connect(
            path, timeout=0, isolation_level=None, check_same_thread=False
        )
        try:
            self._set_up(kind, tables)
        except BaseException:
            self.close()
            raise

    def _set_up(self, kind: int, tables: Sequence[str]) -> None:
        self.run("PRAGMA locking_mode = EXCLUSIVE")  # so the log needs no shared memory either
        is_new = not self.first("SELECT count(*) FROM sqlite_master")
        if not is_new and self.first("PRAGMA application_id") != kind:
            raise ConfigError(f"{self._path} holds no results of a batch. Choose another file.")
        if self.first("PRAGMA user_version") > _STORE_VERSION:
            raise ConfigError(f"{self._path} has a newer format. Upgrade zsmith.")
        self.run("PRAGMA journal_mode = WAL")
        self.run("PRAGMA synchronous = NORMAL")
        with self.transaction():
            if is_new:
                for statement in tables:
                    self.run(statement)
            self.run(f"PRAGMA application_id = {kind}")
            self.run(f"PRAGMA user_version = {_STORE_VERSION}")

    def rows(self, statement: str, *values: object) -> Iterator[tuple[Any, ...]]:
        """Run a statement lazily, and yield its rows. Raises ConfigError."""
        import sqlite3

        try:
            for row in self._database.execute(statement, values):  # noqa: UP028  (no close)
                yield row
        except sqlite3.Error as error:
            raise ConfigError(
                f"Cannot use {self._path}: {error}. The results so far are kept. See that the "
                "disk has room and that no other process uses that file, and try again."
            ) from None

    def run(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        """Run a statement to its end, and return its rows."""
        return list(self.rows(statement, *values))

    def first(self, statement: str, *values: object) -> Any:
        """Return the first value of the first row, or None."""
        rows = self.run(statement, *values)
        return rows[0][0] if rows else None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            self._database.rollback()  # which does nothing after a commit

    def close(self) -> None:
        self._database.close()


class ResultJournal(BatchStore):
    """Stores each result under a digest of all that has produced it."""

    def __init__(self, path: str) -> None:
        table = "CREATE TABLE results (digest TEXT PRIMARY KEY, result TEXT NOT NULL)"
        super().__init__(path, _JOURNAL_ID, [table])

    def get(self, digest: str) -> Json | None:
        stored = self.first("SELECT result FROM results WHERE digest = ?", digest)
        return dict(parse_json(stored)) if stored else None

    def put(self, digest: str, result: Json) -> None:
        self.run("INSERT OR REPLACE INTO results VALUES (?, ?)", digest, dump_json(result))
