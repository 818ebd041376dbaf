"""`--examples`: the rows of a corrected table, as sources with their right values."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from zsmith import (
    Config,
    ConfigError,
    ExtractionSources,
    Json,
    SourceItem,
    UnreadableDocument,
    WantedField,
    heading_like,
    record_tables,
    without_formula_guard,
)

from .files import TableFile, is_blank, is_table_name
from .layout import CHECK, FAILED, SOURCE, Layout, columns_of
from .state import state_folder
from .table import ExtractedTable


def examples_in(
    path: str, out: ExtractedTable, layout: Layout, sources: ExtractionSources, config: Config
) -> list[tuple[SourceItem, Json]]:
    """Return the corrected sources first. Raises ConfigError if there is nothing to learn from."""
    groups = _rows_by_source(path, layout, config)
    flagged = {label for label, rows in groups.items() if any(row.get(CHECK) for row in rows)}
    if os.path.realpath(path) == os.path.realpath(out.file.path):
        # Its other rows change with the examples, so with them each run would undo the last.
        first = set(map(without_formula_guard, out.corrected_sources()))
        later = set()
    elif os.path.isdir(state_folder(path)) and is_table_name(path):
        with contextlib.closing(ExtractedTable(TableFile(path, config))) as earlier:
            first = set(map(without_formula_guard, earlier.corrected_sources()))
        later = groups.keys() - first - flagged
    else:  # there is no telling what was changed, but the flagged rows are those that are checked
        first = flagged
        later = groups.keys() - flagged
    examples = []
    for label in (label for wanted in (first, later) for label in groups if label in wanted):
        rows = groups[label]
        values = {field.name: _value_in_rows(field, rows) for field in layout.fields}
        if any(values.values()) or not str(rows[0].get(CHECK)).startswith(FAILED):
            examples.append((_source_of(label, rows[0], path, layout, sources), values))
    if not examples:
        raise ConfigError(
            f"{path} has no corrected row to learn from. Correct a value in it, or empty the "
            "`check` of a row that is right."
        )
    return examples


def _rows_by_source(path: str, layout: Layout, config: Config) -> dict[str, list[Json]]:
    groups: dict[str, list[Json]] = {}
    needed = [column for field in layout.fields for column in columns_of(field)]
    try:
        for place, row in _rows_in(path, needed, config):
            known = {heading_like(column, row): column for column in layout.columns}
            cells = {known.get(heading, heading): _unguarded(cell) for heading, cell in row.items()}
            if lacking := [column for column in needed if column not in cells]:
                raise UnreadableDocument(f"it lacks the column `{lacking[0]}`; add and fill it")
            groups.setdefault(str(cells.get(SOURCE) or f"{path}, {place}"), []).append(cells)
    except UnreadableDocument as error:
        raise ConfigError(f"Cannot learn from {path}: {error}.") from None
    return groups


def _rows_in(path: str, columns: list[str], config: Config) -> Iterator[tuple[str, Json]]:
    for table in record_tables(path, config, columns):
        for record in table.records:
            yield record.place, record.values if isinstance(record.values, dict) else {}


def _unguarded(cell: Any) -> Any:
    return without_formula_guard(cell) if isinstance(cell, str) else cell


def _value_in_rows(field: WantedField, rows: list[Json]) -> Any:
    if not field.members:
        return rows[0][field.name]
    items = [{member.name: row[field.name_of(member)] for member in field.members} for row in rows]
    filled = [item for item in items if not all(map(is_blank, item.values()))]
    return [item[""] for item in filled] if field.is_plain_list else filled


def _source_of(
    label: str, row: Json, table: str, layout: Layout, sources: ExtractionSources
) -> SourceItem:
    """Find a row's file, from here or from the table's folder; or else take its own cells."""
    for folder in "", os.path.dirname(table):
        if os.path.isfile(os.path.join(folder, label)):
            path = os.path.realpath(os.path.join(folder, label))
            return SourceItem(label, path, root=path)
    cells = {heading: row[column] for heading, column in layout.passed.items() if column in row}
    if not cells:
        return SourceItem(label, problem="there is no such file")
    return sources.row_item(label, cells)
