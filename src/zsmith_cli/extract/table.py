"""The table that a job writes. Whatever the user has done to it in the meantime stays."""

from __future__ import annotations

import collections
import contextlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator

from zsmith import ConfigError, Json, found_file, replace_file

from .files import TableFile, is_blank
from .layout import CHECK, FAILED, SOURCE
from .merging import Entry, has_been_changed, merged, own_columns, relabelled, with_check
from .state import TableState, state_folder

_AT_THE_END = sys.maxsize  # the position of a new row
_GONE = "source is gone"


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
        self.counts["failed" if has_failed else "done"] += 1
        self.counts["flagged"] += not has_failed and not all(map(is_blank, checks))
        self.counts["corrected"] += entry.is_corrected


class ExtractedTable:
    """Raises ConfigError if the file is somebody else's, or if another job is writing it."""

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
        self.finished_origins: set[str] = set()  # whose sources have all had their turn
        self.restores = False  # the rows and the columns that the user has deleted

    @property
    def _has_content(self) -> bool:
        return os.path.exists(self.file.path) and os.path.getsize(self.file.path) > 0

    def unused_key(self, digest: str) -> str:
        """Number the sources of this job that have one digest, as equal rows of a sheet do."""
        query = "SELECT max(key) FROM new WHERE key > ? AND key < ?"
        last = self.state.first(query, f"{digest}-", f"{digest}.")
        return f"{digest}-{int(last.rpartition('-')[2]) + 1 if last else 1:09}"

    def may_have_moved(self, entry: Entry) -> bool:
        """Say whether a new result could be that of a source which the table has elsewhere."""
        query = "SELECT 1 FROM written WHERE label = ? AND key != ?"
        if self.state.first(query, entry.label, entry.key):
            return True
        is_known = self.state.first("SELECT 1 FROM written WHERE key = ?", entry.key)
        query = "SELECT key FROM written WHERE content = ? AND key NOT IN (SELECT key FROM new)"
        return not (entry.is_row or is_known) and bool(self.state.first(query, entry.content))

    def add(self, entry: Entry) -> None:
        self.state.put("new", entry._replace(rows=list(map(self.file.as_written, entry.rows))))

    def corrected_sources(self) -> set[str]:
        """Return the labels of the sources whose rows the user has changed, or has written."""
        with self.state.transaction():
            self._read_file()
            return {label for label, _, _, x in self._found() if not x or x.is_corrected}

    def _read_file(self) -> None:
        if not self._has_content:  # then all starts afresh
            self.file.columns = []
            self.state.clear("written", "found")
            self.state.set_fact("columns", [])
            return
        self.state.take_found((str(row.get(SOURCE) or ""), row) for row in self.file.read())

    def _found(self) -> Iterator[tuple[str, list[int], list[Json], Entry | None]]:
        """Yield each source in the file, with what we had written for it, if anything."""
        for label, positions, rows in self.state.found_sources():
            written = self.state.get("written", "label", label)
            if written and has_been_changed(written, rows, self.file):
                written = written._replace(is_corrected=True)
            yield label, positions, rows, written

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
        known = [] if self.restores else self.state.fact("columns") or []
        missing = [column for column in ours if column not in shown]
        self.tally.removed_columns = [column for column in missing if column in known]
        place = shown.index(CHECK) if CHECK in shown else len(shown)
        shown[place:place] = [column for column in missing if column not in known]
        return shown

    def _merge(self) -> None:
        state = self.state
        self.tally = Tally()
        state.run("INSERT INTO output SELECT rowid, cells FROM found WHERE label = ''")
        for label, positions, found, written in self._found():
            entry, rows = self._merged_source(label, found, written)
            if entry:
                state.put("staged", entry)
                self.tally.count(entry, rows)
            for index, row in enumerate(rows):
                state.add_output(positions[min(index, len(positions) - 1)], row)
        if not self.restores:
            state.run(
                "INSERT OR IGNORE INTO staged SELECT key, NULL, NULL, NULL FROM written "
                "WHERE NOT EXISTS (SELECT 1 FROM found WHERE label = written.label)"
            )
        self.tally.counts["deleted"] = state.first(
            "SELECT count(*) FROM staged JOIN new USING (key) WHERE staged.label IS NULL"
        )
        for entry in state.entries("new WHERE key NOT IN (SELECT key FROM staged) ORDER BY rowid"):
            state.put("staged", entry)
            self.tally.count(entry, entry.rows)
            for row in entry.rows:
                state.add_output(_AT_THE_END, row)

    def _merged_source(
        self, label: str, found: list[Json], written: Entry | None
    ) -> tuple[Entry | None, list[Json]]:
        namesake = self.state.get("new", "label", label)
        if not written:  # the user has added it
            if not namesake:
                return None, found
            return namesake._replace(is_corrected=True), found
        new = self._successor(written, namesake)
        if new:
            entry, rows = merged(written, found, new)
            has_changed = written.content != new.content or (new.is_row and written.key != new.key)
            if entry.is_corrected and has_changed and new.evidence:
                return entry._replace(content=new.content), with_check(rows, "source has changed")
            return entry, rows
        is_gone = bool(namesake) or written.origin in self.finished_origins
        is_the_users = written.is_corrected or own_columns(written, found)
        if is_gone and written.is_row and not is_the_users:
            return None, []
        if is_gone and written.content:  # a file may just have been put away, so its row stays
            found = with_check(found, _GONE)
            written = written._replace(content="", rows=with_check(written.rows, _GONE))
        if namesake:  # another row has moved to its place in the sheet
            label = f"{label} (earlier, {written.key[:4]})"
        return relabelled(written, label), [{**row, SOURCE: label} for row in found]

    def _successor(self, written: Entry, namesake: Entry | None) -> Entry | None:
        """Find a source's new result.

        A file is itself under a new name, and a row if only cells that go through have changed.
        That is known once all around it has been read.
        """
        if namesake and namesake.key == written.key:
            return namesake
        if moved := self.state.get("new", "key", written.key):
            return moved
        if not (written.content and written.origin in self.finished_origins):
            return None
        alike = namesake if written.is_row else self.state.get("new", "content", written.content)
        if not alike or alike.content != written.content:
            return None
        is_taken = any(self.state.get(each, "key", alike.key) for each in ("written", "staged"))
        return None if is_taken else alike

    def close(self) -> None:
        with contextlib.suppress(ConfigError):  # a full disk must not hide the job's own error
            self.state.clear("new")
        self.state.close()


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
