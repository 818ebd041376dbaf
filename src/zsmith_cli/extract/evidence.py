"""The file beside a CSV table that has each value's quote, place, confidence and doubt."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from zsmith import CONSOLE, cell_text, csv_lines, file_digest, replace_file, without_formula_guard

from .layout import EVIDENCE_COLUMNS
from .state import TableState
from .table import ExtractedTable, write_staged


def evidence_path(table: str) -> str:
    stem, ending = os.path.splitext(table)
    return f"{stem}.evidence{ending}"


def save_evidence(table: ExtractedTable) -> bool:
    """Write the evidence, and say whether that was done. A file that the user has changed stays."""
    state = table.state
    path = evidence_path(table.file.path)
    old_digest = file_digest(path) if os.path.lexists(path) else ""
    our_digests = state.fact("evidence digests") or []
    if old_digest and old_digest not in our_digests:
        CONSOLE.warn(f"{path} is not as zsmith left it. Rename it to have the evidence written.")
        return False
    staged = f"{state.staged_path}-evidence"
    write_staged(staged, csv_lines(_evidence_lines(state), table.file.delimiter), path)
    # Both count as ours, since a kill may come before the file is replaced.
    state.set_fact("evidence digests", [old_digest, file_digest(staged)])
    replace_file(staged, path)
    return True


def _evidence_lines(state: TableState) -> Iterator[Iterable[str]]:
    yield EVIDENCE_COLUMNS
    for entry in state.entries("written WHERE label IS NOT NULL ORDER BY rowid"):
        source = without_formula_guard(entry.label)
        for row in entry.evidence:
            yield map(cell_text, [source, *row])
