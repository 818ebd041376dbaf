"""From results to the saved table, and what is said about it at the end."""

from __future__ import annotations

import contextlib
import os
import time

from zsmith import (
    CONSOLE,
    Result,
    SourceItem,
    counted,
    listed,
    text_digest,
)

from .evidence import evidence_path, save_evidence
from .layout import SOURCE, Layout
from .merging import Entry
from .table import ExtractedTable, Tally

_LEAST_SECONDS_BETWEEN_SAVES = 2
_WORK_PER_SAVE = 20  # so that saving takes a fixed share of the time, however long the table is


class TableWriter:
    """Hands results to the table, and saves that from time to time.

    Attributes:
        first_error: Of this job, or "".
    """

    def __init__(self, table: ExtractedTable, layout: Layout) -> None:
        self._origins: set[str] = set()  # that have given results
        self.first_error = ""
        self._is_complete = False
        self._table = table
        self._layout = layout
        self._folder = os.path.dirname(os.path.realpath(table.file.path))
        self._next_save = time.monotonic() + _LEAST_SECONDS_BETWEEN_SAVES
        self._has_results = False
        self._is_saved = True
        self._awaits_the_end = False  # sources have moved or changed, and only the end shows which

    def add(self, item: SourceItem, content_digest: str, result: Result) -> None:
        if result.stop_reason == "cancelled":
            return
        result = result._replace(source=item.name, row=item.row)
        path = _key_of_file(item.path, self._folder)
        identity = text_digest(ascii([path, sorted(item.row.items())]))
        written_name = self._table.file.as_written({SOURCE: item.name})
        entry = Entry(
            key=self._table.unused_key(identity),
            label=written_name[SOURCE],
            origin=_key_of_file(item.root, self._folder) if item.root else path,
            is_row=not item.root,
            content=content_digest,
            rows=self._layout.rows(result),
            evidence=self._layout.evidence_rows(result),
        )
        self._table.add(entry)
        self._has_results = True
        self._awaits_the_end = self._awaits_the_end or self._table.may_have_moved(entry)
        if not item.problem:  # a sheet that cannot be read has not lost its rows
            self._origins.add(entry.origin)
        if result.output is None and not self.first_error:
            self.first_error = result.stop_warning()
        self._is_saved = False
        self.save_if_due()

    def save_if_due(self) -> None:
        started = time.monotonic()
        if self._is_saved or self._awaits_the_end:
            return
        if started < self._next_save:
            return
        self._is_saved = True
        with contextlib.suppress(PermissionError):  # on Windows, while a spreadsheet has it open
            self._table.save(self._layout.columns)
        seconds_to_save = time.monotonic() - started
        pause = max(_WORK_PER_SAVE * seconds_to_save, _LEAST_SECONDS_BETWEEN_SAVES)
        self._next_save = time.monotonic() + pause

    def complete(self) -> None:
        """Note that every source has had its turn."""
        self._is_complete = True
        self._table.finished_origins = self._origins

    def finish(self) -> None:
        """Save the table and its evidence, and report on them."""
        if not self._has_results:
            return
        table = self._table
        table.save(self._layout.columns)
        has_evidence = False
        if not table.file.is_json:  # whose rows hold their own evidence
            has_evidence = save_evidence(table)
        if self.first_error:
            CONSOLE.warn(f"The first failure: {self.first_error}")
        _report(table.tally, table.file.path, has_evidence)
        if not self._is_complete:
            CONSOLE.note("It is not finished. To go on, repeat the command.")


def _key_of_file(path: str, folder: str) -> str:
    """Name a file in a way that holds when it is moved together with the table."""
    try:
        return ascii(os.path.relpath(path, folder))
    except ValueError:  # on another drive
        return ascii(path)


def _report(tally: Tally, path: str, has_evidence: bool) -> None:
    counts = tally.counts
    deleted = []
    if counts["deleted"]:
        deleted.append(counted(counts["deleted"], "source"))
    deleted += [f"the column {name}" for name in tally.removed_columns]
    if deleted:
        CONSOLE.note(f"Left out, as you deleted them: {listed(deleted)}. See --restore-deleted.")
    if counts["corrected"]:
        CONSOLE.note(f"Kept your changes for {counted(counts['corrected'], 'source')}.")
    summary = (
        f"{path}: {counts['done']:,} done, {counts['flagged']:,} of them flagged; "
        f"{counts['failed']:,} failed."
    )
    if has_evidence:
        summary += f" The evidence is in {evidence_path(path)}."
    CONSOLE.note(summary)
