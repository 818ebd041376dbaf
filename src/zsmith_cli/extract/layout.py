"""The columns of the table, and how a result becomes its rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from zsmith import ConfigError, FieldEvidence, Json, Result, WantedField, stop_warning

SOURCE = "source"
CHECK = "check"
EVIDENCE = "evidence"
FAILED = "failed: "  # starts the check of a source that has no values
EVIDENCE_COLUMNS = (SOURCE, "field", "value", "quote", "place", "confidence", "doubt")


class Layout:
    """A source has one row, or one for each item of its lists.

    Args:
        fields: What is extracted.
        headings: The columns of the input, which go through.
        is_json: Whether a row is an object, which also holds its evidence.

    Attributes:
        passed: The column in the table for each of the input's.
    """

    def __init__(
        self, fields: Sequence[WantedField], headings: Iterable[str], is_json: bool
    ) -> None:
        self.fields = fields
        self._is_json = is_json
        self._extracted = [name for field in fields for name in columns_of(field)]
        last = [CHECK, EVIDENCE] if is_json else [CHECK]
        for name in self._extracted:
            if name.casefold() in (SOURCE, *last):
                raise ConfigError(f"The table has its own column `{name}`. Rename that field.")
        taken = {name.casefold() for name in (SOURCE, *last, *self._extracted)}
        self.passed: dict[str, str] = {}
        for heading in headings:
            column = heading
            while column.casefold() in taken or column in self.passed.values():
                column = f"input_{column}"
            self.passed[heading] = column
        self.columns = [SOURCE, *self.passed.values(), *self._extracted, *last]

    def rows(self, result: Result) -> list[Json]:
        rows = []
        for row, evidence in self.rows_with_evidence(result):
            if self._is_json and evidence:
                row[EVIDENCE] = {column: each._asdict() for column, each in evidence.items()}
            rows.append(row)
        return rows

    def rows_with_evidence(self, result: Result) -> Iterator[tuple[Json, dict[str, FieldEvidence]]]:
        """Yield each row, and the evidence by the names that its `check` can have."""
        start: Json = dict.fromkeys(self.columns)
        start[SOURCE] = result.source
        start.update({self.passed[x]: cell for x, cell in result.row.items() if x in self.passed})
        if result.output is None:
            yield {**start, CHECK: FAILED + stop_warning(result)}, {}
            return
        for cells in self._cells_of_rows(result.output):
            evidence = {column: result.evidence[name] for column, (name, _) in cells.items()}
            row = {**start, **{x: value for x, (_, value) in cells.items() if x in start}}
            row[CHECK] = ", ".join(column for column, each in evidence.items() if each.doubt)
            yield row, evidence

    def evidence_rows(self, result: Result) -> list[list[Any]]:
        """Return a row for each value, with `EVIDENCE_COLUMNS` but the first."""
        rows = self._cells_of_rows(result.output) if result.output else ()
        values = dict(named for cells in rows for named in cells.values())
        return [[name, values[name], *each] for name, each in result.evidence.items()]

    def _cells_of_rows(self, values: Json) -> Iterator[dict[str, tuple[str, Any]]]:
        """Yield each row's values by column, with their names in the evidence.

        The items of two lists never share a row, where they would seem to belong together.
        """
        common = {field.name: (field.name, self._cell(field, values)) for field in self.fields}
        items = [
            (field, index, item)
            for field in self.fields
            if field.members
            for index, item in enumerate(values[field.name])
        ]
        if not items:
            yield common
        for field, index, item in items:
            own = {
                field.name_of(member): (field.name_of(member, index), self._cell(member, item))
                for member in field.members
            }
            if field.is_plain_list:  # its own evidence would share the column of its items'
                own[f"all {field.name}"] = common[field.name]
            yield {**common, **own}

    def _cell(self, field: WantedField, values: Json) -> Any:
        value = None if field.members else values[field.name]
        is_number = self._is_json and field.kind == "decimal" and value is not None
        return float(value or 0) if is_number else value


def columns_of(field: WantedField) -> list[str]:
    return [field.name_of(member) for member in field.members] or [field.name]
