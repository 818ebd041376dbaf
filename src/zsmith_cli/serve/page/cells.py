"""A table's rows as entries of a log, and a person's corrections to them."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator, Sequence

from zsmith import Json, Result, WantedField, cell_text, csv_lines, dump_json

from ...extract.layout import CHECK, SOURCE, Layout
from ..exchange import Refusal

_DAY = r"\d{4}-\d\d-\d\d"
_TIME = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d)?"  # 14:30 or 14:30:05
_ZONE = r"(Z|[-+]\d\d:\d\d)"
# For each kind of field: the form of a correction, and an example of it.
_FORMS = {
    "integer": (r"-?[0-9]+", "a whole number, such as 1200"),
    "decimal": (r"-?[0-9]+(\.[0-9]+)?", "a number with a point and no commas, such as 1200.50"),
    "float": (r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?", "a number with a point, such as 0.25"),
    "date": (_DAY, "a date as year-month-day, such as 2026-03-25"),
    "datetime": (f"{_DAY}T{_TIME}{_ZONE}?", "a date and a time, such as 2026-03-25T14:30"),
    "time": (_TIME, "a time such as 14:30"),
}


def described_columns(layout: Layout) -> list[Json]:
    """List the columns between `source` and `check`. Those of a sheet have the kind "input"."""
    columns: list[Json] = [{"name": name, "kind": "input"} for name in layout.passed.values()]
    for field in layout.fields:
        if field.members:
            for member in field.members:
                columns.append(_column(field.name_of(member), member, is_in_list=True))
        else:
            columns.append(_column(field.name, field, is_in_list=False))
    return columns


def _column(name: str, field: WantedField, is_in_list: bool) -> Json:
    choices = _choices_of(field)
    return {"name": name, "kind": field.kind, "choices": choices, "is_in_list": is_in_list}


def _choices_of(field: WantedField) -> list[str]:
    if field.kind == "boolean":
        return ["true", "false"]
    return list(map(_as_text, field.schema.get("enum", ())))


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else dump_json(value)


def rows_entry(result: Result, layout: Layout) -> Json:
    """Make the entry of one source. A later one for the same source takes its place."""
    has_failed = result.output is None
    rows = []
    for row, evidence in layout.rows_with_evidence(result):
        if has_failed:
            flags = [row[CHECK]]  # says why
        else:
            flags = [column for column, each in evidence.items() if each.doubt]
        cells = {name: _as_text(cell) for name, cell in row.items() if name not in (SOURCE, CHECK)}
        shown_evidence = {column: each._asdict() for column, each in evidence.items()}
        rows.append({"cells": cells, "evidence": shown_evidence, "check": flags, "read": {}})
    return {"kind": "rows", "source": result.source, "rows": rows, "has_failed": has_failed}


def latest_rows(entries: Sequence[Json]) -> dict[str, Json]:
    """Return each source's entry as it stands now, in the order of the table."""
    return {entry["source"]: entry for entry in entries if entry["kind"] == "rows"}


def corrected(entry: Json, index: int, column: Json, value: str) -> Json:
    """Return a source's entry with one cell set, and no longer flagged.

    A value that holds for the whole source is set in all its rows. Under `read`, a row keeps what
    zsmith had read.
    """
    name = column["name"]
    _check_form(column, value)
    rows = list(entry["rows"])
    positions = [index] if column["is_in_list"] else range(len(rows))
    for position in positions:
        row = rows[position]
        rows[position] = {
            **row,
            "cells": {**row["cells"], name: value},
            "check": [flag for flag in row["check"] if flag != name],
            "read": {name: row["cells"][name], **row["read"]},
        }
    return {**entry, "rows": rows, "is_corrected": True}


def has_no_values(entry: Json) -> bool:
    """Say whether reading a source has failed, and nobody has filled it in since."""
    return entry["has_failed"] and not entry.get("is_corrected")


def checked(entry: Json, index: int) -> Json:
    """Return a source's entry with no flag left in one row."""
    if has_no_values(entry):
        raise Refusal(409, "This row has no values to check. Have it read again, or fill it in.")
    rows = list(entry["rows"])
    rows[index] = {**rows[index], "check": []}
    return {**entry, "rows": rows, "is_corrected": True}


def _check_form(column: Json, value: str) -> None:
    """Refuse a correction that would leave a column with values of different forms."""
    if not value:
        return
    if column["choices"] and value not in column["choices"]:
        raise Refusal(400, f"Choose one of: {', '.join(column['choices'])}.")
    if column["kind"] not in _FORMS:
        return
    pattern, wanted = _FORMS[column["kind"]]
    if not re.fullmatch(pattern, value, re.ASCII):
        raise Refusal(400, f"Write {wanted}.")
    if column["kind"] in ("date", "datetime"):
        day, _, _ = value.partition("T")
        try:
            datetime.date.fromisoformat(day)
        except ValueError:
            raise Refusal(400, f"There is no day {day}. Write {wanted}.") from None


def table_as_csv(entries: Sequence[Json]) -> bytes:
    """Write a table as `zsmith extract` does."""
    names = [column["name"] for column in entries[0]["columns"]]

    def lines() -> Iterator[list[str]]:
        yield [SOURCE, *names, CHECK]
        for source, entry in latest_rows(entries).items():
            for row in entry["rows"]:
                cells = [row["cells"][name] for name in names]
                yield [source, *cells, ", ".join(row["check"])]

    texts = (map(cell_text, line) for line in lines())
    return b"".join(csv_lines(texts))
