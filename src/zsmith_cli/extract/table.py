"""The table that a job writes. Whatever the user has done to it in the meantime stays."""

from __future__ import annotations

import collections
import contextlib
import os
import shutil
import sys
from collections.abc import Iterable

from zsmith import ConfigError, Json, found_file, replace_file

from .files import TableFile, is_blank
from .layout import CHECK, FAILED, SOURCE
from .merging import Entry, has_been_changed, merged, relabelled, users_columns, with_check
from .state import FoundSource, TableState, state_folder

_AT_THE_END = sys.maxsize  # the position of a new row
_GONE = "source is gone"
_CHANGED = "source has changed"


class Tally:
    """What the table holds.

    Attributes:
        counts: Of the sources that are "done", "flagged", "failed", "corrected" and "deleted".
        removed_columns: Those of ours that the user has taken out.
    """

    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.removed_columns: list[str] = []

    def count(self, entry: Entry, rows: list[Json]) -> None:
        checks = [row.get(CHECK, entry.rows[0].get(CHECK)) for row in rows]
        has_failed = str(checks[0]).startswith(FAILED) and not entry.is_corrected
        if has_failed:
            self.counts["failed"] += 1
            return
        self.counts["done"] += 1
        if not all(map(is_blank, checks)):
            self.counts["flagged"] += 1
        if entry.is_corrected:
            self.counts["corrected"] += 1


class ExtractedTable:
    """Merges new results into a table's file.

    Raises ConfigError if the file is somebody else's, or if another job is writing it.

    Attributes:
        finished_origins: The sheets and folders whose sources have all had their turn.
        restores: Whether to bring back the rows and the columns that the user has deleted.
    """

    def __init__(self, file: TableFile) -> None:
        self.file = file
        if self._has_content and not os.path.isdir(state_folder(file.path)):
            raise ConfigError(
                f"{file.path} is there already, and was not written here by zsmith extract. "
                "Choose another --out. To learn from it, add --examples with its name."
            )
        self.state = TableState(file.path)
        self.state.clear("new")
        self.tally = Tally()
        self.finished_origins: set[str] = set()
        self.restores = False

    @property
    def _has_content(self) -> bool:
        return os.path.exists(self.file.path) and os.path.getsize(self.file.path) > 0

    def unused_key(self, digest: str) -> str:
        """Return a digest with the next free number, since a sheet's rows may be equal."""
        query = "SELECT max(key) FROM new WHERE key > ? AND key < ?"
        last_key = self.state.first(query, f"{digest}-", f"{digest}.")  # "." sorts right after "-"
        number = 1
        if last_key:
            _, _, last_number = last_key.rpartition("-")
            number = int(last_number) + 1
        return f"{digest}-{number:09}"

    def may_have_moved(self, entry: Entry) -> bool:
        """Say whether a new result could be that of a source which the table has elsewhere."""
        query = "SELECT 1 FROM written WHERE label = ? AND key != ?"
        if self.state.first(query, entry.label, entry.key):
            return True
        if entry.is_row or self.state.first("SELECT 1 FROM written WHERE key = ?", entry.key):
            return False
        # It is a file that the table does not know by this name. It may have been renamed.
        query = "SELECT key FROM written WHERE content = ? AND key NOT IN (SELECT key FROM new)"
        return bool(self.state.first(query, entry.content))

    def add(self, entry: Entry) -> None:
        """Note a new result, which the next `save` puts into the file."""
        rows = [self.file.as_written(row) for row in entry.rows]
        self.state.put("new", entry._replace(rows=rows))

    def corrected_sources(self) -> set[str]:
        """Return the labels of the sources whose rows the user has changed, or has written."""
        labels = set()
        with self.state.transaction():
            self._read_file()
            for source in self.state.found_sources():
                written = self._written_for(source)
                if not written or written.is_corrected:
                    labels.add(source.label)
        return labels

    def _read_file(self) -> None:
        if not self._has_content:  # then all starts afresh
            self.file.columns = []
            self.state.clear("written", "found")
            self.state.set_fact("columns", [])
            return
        self.state.set_found(self.file.read())

    def _written_for(self, source: FoundSource) -> Entry | None:
        """Return what we had written for a source, marked as corrected if the file differs."""
        written = self.state.get("written", "label", source.label)
        if written and has_been_changed(written, source.rows, self.file):
            return written._replace(is_corrected=True)
        return written

    def save(self, columns: list[str]) -> None:
        """Replace the file with one that has the new results. `columns` are this job's."""
        state = self.state
        target = os.path.realpath(self.file.path)
        while True:
            state.settle()
            before = found_file(target)
            with state.transaction():
                self._read_file()
                self._merge()
                shown = self._shown_columns(columns)
                write_staged(state.staged_path, self.file.lines(shown, state.output()), target)
                state.set_fact("staged columns", columns)
            if found_file(target) == before:  # else the user has saved it meanwhile
                break
        replace_file(state.staged_path, target)
        state.settle()

    def _shown_columns(self, ours: list[str]) -> list[str]:
        """Keep the file's columns in their order. New ones go before `check`."""
        shown = list(self.file.columns)
        written_before: list[str] = []
        if not self.restores:
            written_before = self.state.fact("columns") or []
        missing = [column for column in ours if column not in shown]
        self.tally.removed_columns = [column for column in missing if column in written_before]
        added = [column for column in missing if column not in written_before]
        place = shown.index(CHECK) if CHECK in shown else len(shown)
        return shown[:place] + added + shown[place:]

    def _merge(self) -> None:
        """Fill `staged` and `output` from the entries that are written, found and new."""
        state = self.state
        self.tally = Tally()
        # A row without a source is the user's, and stays where it is.
        state.run("INSERT INTO output SELECT rowid, cells FROM found WHERE label = ''")
        for source in state.found_sources():
            entry, rows = self._merged_source(source)
            if entry:
                state.put("staged", entry)
                self.tally.count(entry, rows)
            last = len(source.positions) - 1  # any further rows follow that one
            for index, row in enumerate(rows):
                state.add_output(source.positions[min(index, last)], row)
        if not self.restores:
            state.keep_deleted_away()
        self.tally.counts["deleted"] = state.first(
            "SELECT count(*) FROM staged JOIN new USING (key) WHERE staged.label IS NULL"
        )
        for entry in state.entries("new WHERE key NOT IN (SELECT key FROM staged) ORDER BY rowid"):
            state.put("staged", entry)
            self.tally.count(entry, entry.rows)
            for row in entry.rows:
                state.add_output(_AT_THE_END, row)

    def _merged_source(self, source: FoundSource) -> tuple[Entry | None, list[Json]]:
        """Return the entry to remember and the rows to write, for a source in the file."""
        written = self._written_for(source)
        namesake = self.state.get("new", "label", source.label)
        if not written:  # the user has added it
            if not namesake:
                return None, source.rows
            return namesake._replace(is_corrected=True), source.rows
        new = self._successor(written, namesake)
        if not new:
            return self._without_new_result(source, written, is_displaced=bool(namesake))
        entry, rows = merged(written, source.rows, new)
        if entry.is_corrected and _is_from_changed_source(new, written):
            return entry._replace(content=new.content), [with_check(row, _CHANGED) for row in rows]
        return entry, rows

    def _without_new_result(
        self, source: FoundSource, written: Entry, is_displaced: bool
    ) -> tuple[Entry | None, list[Json]]:
        """Keep, mark or drop the rows of a source that is gone, or has not had its turn.

        It `is_displaced` if another row has moved to its place in the sheet.
        """
        rows = source.rows
        is_gone = is_displaced or written.origin in self.finished_origins
        if is_gone:
            is_the_users = written.is_corrected or users_columns(written, rows)
            if written.is_row and not is_the_users:
                return None, []
            # A file may just have been put away, so its rows stay. They are marked only once.
            if written.content:
                rows = [with_check(row, _GONE) for row in rows]
                remembered = [with_check(row, _GONE) for row in written.rows]
                written = written._replace(content="", rows=remembered)
        label = source.label
        if is_displaced:
            label = f"{label} (earlier, {written.key[:4]})"
        return relabelled(written, label), [{**row, SOURCE: label} for row in rows]

    def _successor(self, written: Entry, namesake: Entry | None) -> Entry | None:
        """Find the new result of a source, also if its key has changed.

        A renamed file has another key, and so has a row whose passed-through cells were edited.
        They are known by their content, but only once their whole folder or sheet has been read.
        """
        if namesake and namesake.key == written.key:
            return namesake
        if moved := self.state.get("new", "key", written.key):
            return moved
        if not written.content or written.origin not in self.finished_origins:
            return None
        alike = namesake
        has_moved = not namesake or namesake.content != written.content
        if not written.is_row or (written.is_corrected and has_moved):
            alike = self.state.get("new", "content", written.content)
        if not alike or alike.content != written.content:
            return None
        is_taken = any(self.state.get(each, "key", alike.key) for each in ("written", "staged"))
        return None if is_taken else alike

    def close(self) -> None:
        with contextlib.suppress(ConfigError):  # a full disk must not hide the job's own error
            self.state.clear("new")
        self.state.close()


def _is_from_changed_source(new: Entry, written: Entry) -> bool:
    """Say whether a result has values, and its source differs from that of the written one."""
    if not new.evidence:
        return False
    if new.content != written.content:
        return True
    return new.is_row and new.key != written.key


def write_staged(path: str, lines: Iterable[bytes], target: str) -> None:
    """Write the file that will replace `target`, with its mode, or else for this user alone."""
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise ConfigError(
            f"Cannot write {target}: {error.strerror}. The results so far are kept. See that the "
            "disk has room, and run the command again."
        ) from None
    with contextlib.suppress(FileNotFoundError):
        shutil.copymode(target, path)
