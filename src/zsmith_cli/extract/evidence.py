"""The file beside a CSV table that has each value's quote, place, confidence and doubt."""

from __future__ import annotations

import itertools
import os

from zsmith import CONSOLE, cell_text, csv_lines, file_digest, replace_file, without_formula_guard

from .layout import EVIDENCE_COLUMNS
from .table import ExtractedTable, write_staged


def evidence_path(table: str) -> str:
    stem, ending = os.path.splitext(table)
    return f"{stem}.evidence{ending}"


def save_evidence(table: ExtractedTable) -> bool:
    """Write it, and say whether that was done. One that is not as we left it stays as it is."""
    state = table.state
    path = evidence_path(table.file.path)
    old = file_digest(path) if os.path.lexists(path) else ""
    if old and old not in (state.fact("evidence digests") or ()):
        CONSOLE.warn(f"{path} is not as zsmith left it. Rename it to have the evidence written.")
        return False
    entries = state.entries("written WHERE label IS NOT NULL ORDER BY rowid")
    rows = (
        map(cell_text, [without_formula_guard(entry.label), *row])
        for entry in entries
        for row in entry.evidence
    )
    lines = csv_lines(itertools.chain([EVIDENCE_COLUMNS], rows), table.file.delimiter)
    staged = f"{state.staged_path}-evidence"
    write_staged(staged, lines, path)
    state.set_fact("evidence digests", [old, file_digest(staged)])  # a kill may come in between
    replace_file(staged, path)
    return True
