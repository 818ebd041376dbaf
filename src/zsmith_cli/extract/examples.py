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
from .layout import CHECK, FAILED, SOURCE, Layout
from .state import state_folder
from .table import ExtractedTable


def examples_in(
    path: str, out: ExtractedTable, layout: Layout, sources: ExtractionSources, config: Config
) -> list[tuple[SourceItem, Json]]:
    """Return a table's sources with their values, the corrected ones first.

    Raises ConfigError if there is nothing to learn from.
    """
    groups = _rows_by_source(path, layout, config)
    examples = []
    for label in _labels_to_learn_from(groups, path, out, config):
        rows = groups[label]
        values = {field.name: _value_in_rows(field, rows) for field in layout.fields}
        has_failed = str(rows[0].get(CHECK)).startswith(FAILED)
        if has_failed and not any(values.values()):
            continue
        examples.append((_source_of(label, rows[0], path, layout, sources), values))
    if not examples:
        raise ConfigError(
            f"{path} has no corrected row to learn from. Correct a value in it, or empty the "
            "`check` of a row that is right."
        )
    return examples


def _labels_to_learn_from(
    groups: dict[str, list[Json]], path: str, out: ExtractedTable, config: Config
) -> list[str]:
    """Return the labels of the corrected sources, and then of those that are not flagged."""
    flagged = set()
    for label, rows in groups.items():
        if any(row.get(CHECK) for row in rows):
            flagged.add(label)
    if os.path.realpath(path) == os.path.realpath(out.file.path):
        # Its other rows change with the examples, so with them each run would undo the last.
        corrected = _corrected_labels(out)
        return [label for label in groups if label in corrected]
    if os.path.isdir(state_folder(path)) and is_table_name(path):
        with contextlib.closing(ExtractedTable(TableFile(path, config))) as earlier:
            corrected = _corrected_labels(earlier)
    else:  # there is no telling what was changed, but the flagged rows are those that are checked
        corrected = flagged
    unchanged = groups.keys() - corrected - flagged
    labels = [label for label in groups if label in corrected]
    labels += [label for label in groups if label in unchanged]
    return labels


def _corrected_labels(table: ExtractedTable) -> set[str]:
    return {without_formula_guard(label) for label in table.corrected_sources()}


def _rows_by_source(path: str, layout: Layout, config: Config) -> dict[str, list[Json]]:
    """Read a table, with its headings spelt as in the layout. Raises ConfigError."""
    groups: dict[str, list[Json]] = {}
    try:
        for place, row in _rows_in(path, layout.extracted, config):
            known = {heading_like(column, row): column for column in layout.columns}
            cells = {known.get(heading, heading): _unguarded(cell) for heading, cell in row.items()}
            for column in layout.extracted:
                if column not in cells:
                    raise UnreadableDocument(f"it lacks the column `{column}`; add and fill it")
            label = str(cells.get(SOURCE) or f"{path}, {place}")
            groups.setdefault(label, []).append(cells)
    except UnreadableDocument as error:
        raise ConfigError(f"Cannot learn from {path}: {error}.") from None
    return groups


def _rows_in(path: str, columns: list[str], config: Config) -> Iterator[tuple[str, Json]]:
    for table in record_tables(path, config, columns):
        for record in table.records:
            row = record.values if isinstance(record.values, dict) else {}
            yield record.place, row


def _unguarded(cell: Any) -> Any:
    return without_formula_guard(cell) if isinstance(cell, str) else cell


def _value_in_rows(field: WantedField, rows: list[Json]) -> Any:
    """Return a field's value from the rows of one source. A list has an item in each row."""
    if not field.members:
        return rows[0][field.name]
    items = []
    for row in rows:
        item = {member.name: row[field.name_of(member)] for member in field.members}
        if all(map(is_blank, item.values())):
            continue
        items.append(item[""] if field.is_plain_list else item)
    return items


def _source_of(
    label: str, row: Json, table: str, layout: Layout, sources: ExtractionSources
) -> SourceItem:
    """Find a row's file, from here or from the table's folder; or else take its own cells."""
    for folder in "", os.path.dirname(table):
        candidate = os.path.join(folder, label)
        if os.path.isfile(candidate):
            path = os.path.realpath(candidate)
            return SourceItem(label, path, root=path)
    cells = {heading: row[column] for heading, column in layout.passed.items() if column in row}
    if not cells:
        return SourceItem(label, problem="there is no such file")
    return sources.row_item(label, cells)
