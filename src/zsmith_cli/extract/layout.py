"""The columns of the table, and how a result becomes its rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from zsmith import ConfigError, FieldEvidence, Json, Result, WantedField

SOURCE = "source"
CHECK = "check"
EVIDENCE = "evidence"
FAILED = "failed: "  # starts the check of a source that has no values
EVIDENCE_COLUMNS = (SOURCE, "field", "value", "quote", "place", "confidence", "doubt")


class _Cell(NamedTuple):
    name: str  # of its evidence, such as "lines[0].price"
    value: Any


class Layout:
    """The columns of a table. A source has one row, or one for each item of its lists.

    Args:
        fields: What is extracted.
        headings: The columns of the input, which are passed through to the table.
        is_json: Whether a row is an object, which also holds its evidence.

    Attributes:
        passed: The column in the table for each heading of the input.
        extracted: The columns of the fields.
        columns: All of them, in their order.
    """

    def __init__(
        self, fields: Sequence[WantedField], headings: Iterable[str], is_json: bool
    ) -> None:
        self.fields = fields
        self._is_json = is_json
        self.extracted: list[str] = []
        for field in fields:
            self.extracted += _columns_of(field)
        last = [CHECK, EVIDENCE] if is_json else [CHECK]
        for name in self.extracted:
            if name.casefold() in (SOURCE, *last):
                raise ConfigError(f"The table has its own column `{name}`. Rename that field.")
        taken = {name.casefold() for name in (SOURCE, *last, *self.extracted)}
        self.passed: dict[str, str] = {}
        for heading in headings:
            column = heading
            while column.casefold() in taken or column in self.passed.values():
                column = f"input_{column}"
            self.passed[heading] = column
        self.columns = [SOURCE, *self.passed.values(), *self.extracted, *last]

    def rows(self, result: Result) -> list[Json]:
        rows = []
        for row, evidence in self.rows_with_evidence(result):
            if self._is_json and evidence:
                row[EVIDENCE] = {column: each._asdict() for column, each in evidence.items()}
            rows.append(row)
        return rows

    def rows_with_evidence(self, result: Result) -> Iterator[tuple[Json, dict[str, FieldEvidence]]]:
        """Yield each row, and the evidence by the names that its `check` can have."""
        base: Json = dict.fromkeys(self.columns)
        base[SOURCE] = result.source
        for heading, value in result.row.items():
            if heading in self.passed:
                base[self.passed[heading]] = value
        if result.output is None:
            base[CHECK] = FAILED + result.stop_warning()
            yield base, {}
            return
        for cells in self._cells_of_rows(result.output):
            row = dict(base)
            evidence = {}
            for column, cell in cells.items():
                evidence[column] = result.evidence[cell.name]
                if column in row:  # a list as a whole has evidence, but no column
                    row[column] = cell.value
            row[CHECK] = ", ".join(column for column, each in evidence.items() if each.doubt)
            yield row, evidence

    def evidence_rows(self, result: Result) -> list[list[Any]]:
        """Return a row for each value, with `EVIDENCE_COLUMNS` but the first."""
        values = {}
        if result.output:
            for cells in self._cells_of_rows(result.output):
                for cell in cells.values():
                    values[cell.name] = cell.value
        return [[name, values[name], *each] for name, each in result.evidence.items()]

    def _cells_of_rows(self, values: Json) -> list[dict[str, _Cell]]:
        """Return each row's cells by column.

        The items of two lists never share a row, where they would seem to belong together.
        """
        common = {each.name: _Cell(each.name, self._value(each, values)) for each in self.fields}
        rows = []
        for field in self.fields:
            if not field.members:
                continue
            for index, item in enumerate(values[field.name]):
                cells = dict(common)
                for member in field.members:
                    name = field.name_of(member, index)
                    cells[field.name_of(member)] = _Cell(name, self._value(member, item))
                if field.is_plain_list:  # the item has taken the column of the list's own evidence
                    cells[f"all {field.name}"] = common[field.name]
                rows.append(cells)
        return rows or [common]

    def _value(self, field: WantedField, values: Json) -> Any:
        """Return what a field's cell holds. In JSON a decimal is a number, and not a string."""
        if field.members or values[field.name] is None:
            return None
        if self._is_json and field.kind == "decimal":
            return float(values[field.name])
        return values[field.name]


def _columns_of(field: WantedField) -> list[str]:
    if not field.members:
        return [field.name]
    return [field.name_of(member) for member in field.members]
