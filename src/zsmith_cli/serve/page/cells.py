"""A table's rows as entries of a log, and a person's corrections to them."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator, Sequence

from zsmith import Json, Result, WantedField, cell_text, csv_lines, dump_json

from ...extract.layout import CHECK, SOURCE, Layout
from ..exchange import Refusal

# For each kind of field: the form of a correction, and an example of it.
_FORMS = {
    "integer": (r"-?[0-9]+", "a whole number, such as 1200"),
    "decimal": (r"-?[0-9]+(\.[0-9]+)?", "a number with a point and no commas, such as 1200.50"),
    "float": (r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?", "a number with a point, such as 0.25"),
    "date": (r"\d{4}-\d\d-\d\d", "a date as year-month-day, such as 2026-03-25"),
    "datetime": (
        r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d(:[0-5]\d)?(Z|[-+]\d\d:\d\d)?",
        "a date and a time, such as 2026-03-25T14:30",
    ),
    "time": (r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d)?", "a time such as 14:30"),
}


def described_columns(layout: Layout) -> list[Json]:
    """List the columns between `source` and `check`. Those of a sheet have the kind "input"."""
    columns: list[Json] = [{"name": name, "kind": "input"} for name in layout.passed.values()]
    for field in layout.fields:
        named = [(field.name_of(member), member) for member in field.members]
        for name, leaf in named or [(field.name, field)]:
            form = {"kind": leaf.kind, "choices": _choices_of(leaf), "is_in_list": bool(named)}
            columns.append({"name": name, **form})
    return columns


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
    rows = []
    for row, evidence in layout.rows_with_evidence(result):
        failure = [row[CHECK]] if result.output is None else []
        rows.append(
            {
                "cells": {x: _as_text(cell) for x, cell in row.items() if x not in (SOURCE, CHECK)},
                "evidence": {column: each._asdict() for column, each in evidence.items()},
                "check": failure or [column for column, each in evidence.items() if each.doubt],
                "read": {},
            }
        )
    has_failed = result.output is None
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
    for each in [index] if column["is_in_list"] else range(len(rows)):
        row = rows[each]
        rows[each] = {
            **row,
            "cells": {**row["cells"], name: value},
            "check": [flag for flag in row["check"] if flag != name],
            "read": {name: row["cells"][name], **row["read"]},
        }
    return {**entry, "rows": rows, "is_corrected": True}


def checked(entry: Json, index: int) -> Json:
    """Return a source's entry with no flag left in one row."""
    if entry["has_failed"] and not entry.get("is_corrected"):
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
                yield [source, *(row["cells"][name] for name in names), ", ".join(row["check"])]

    return b"".join(csv_lines(map(cell_text, line) for line in lines()))
