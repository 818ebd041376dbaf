"""Making a sheet fit for SQL: its headings, its rows of data, and a type for each column.

Nothing is guessed. A column that could be read in two ways stays text, and says why.
"""

from __future__ import annotations

import collections
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ...base.records import Record
from ...base.text import listed, one_line
from ...core.scope import check_cancelled
from ..sections import Sheet
from ..tables import ShownValue, heading_rows
from .dates import WrittenDate, written_date
from .numbers import WrittenNumber, written_number
from .shapes import ColumnShape, SheetShape, sql_names

_NO_VALUE = r"(?i)[-\u2013\u2014]*|n/?a|n\.a\.|null|none|nan|\\N"
_TOTAL_LABEL = (
    r"((grand|sub)[- ]?)?(totals?|sum)|(zwischen|gesamt)?summe|gesamt|insgesamt|totale|totaal"
    r"|(sous-)?total( général)?|suma|razem|итого|всего|合計|合计|总计|합계"
)
_MOST_LISTED_VALUES = 6
_LONGEST_SAMPLE = 30


class _TypedColumn(Record):
    shape: ColumnShape
    values: list[Any]


class _Cells:
    """A column's cells, with what each distinct text could mean."""

    def __init__(self, name: str, texts: list[str], row_numbers: Sequence[int]) -> None:
        check_cancelled()
        self.name = name
        self.texts = texts
        self._row_numbers = row_numbers
        self.numbers: dict[str, WrittenNumber] = {}
        self.dates: dict[str, WrittenDate] = {}
        self.others: set[str] = set()
        for text in {text for text in texts if not isinstance(text, ShownValue)}:
            if number := written_number(text):
                self.numbers[text] = number
            elif date := written_date(text):
                self.dates[text] = date
            elif not re.fullmatch(_NO_VALUE, text):
                self.others.add(text)

    def kind_of(self, text: str) -> str:
        """Return "number", "date", "text", or "" for a cell that has no value."""
        if isinstance(text, ShownValue):
            return "date" if isinstance(text.value, str) else "number"
        if text in self.numbers:
            return "number"
        if text in self.dates:
            return "date"
        return "text" if text in self.others else ""

    def first_of(self, texts: Iterable[str]) -> str:
        """Name the first cell that has one of some texts, as in 'row 7 has "abc"'."""
        wanted = set(texts)
        index = next(index for index, text in enumerate(self.texts) if text in wanted)
        return f'row {self._row_numbers[index]} has "{one_line(self.texts[index], 40)}"'

    def decimal_marks(self) -> set[str]:
        """Return the marks that some number here can only be read with."""
        marks = set()
        for number in self.numbers.values():
            if number.with_comma is None:
                marks.add(".")
            elif number.with_point is None:
                marks.add(",")
        return marks

    def date_orders(self) -> set[int]:
        """Return 0 if some date here must have its day first, and 1 if one must have its month."""
        return {int(date.day_first is None) for date in self.dates.values() if None in date}


def typed_sheet(sheet: Sheet) -> tuple[SheetShape, list[tuple[Any, ...]]]:
    """Return a sheet's shape, and its rows with numbers, ISO dates, texts and None."""
    table = sheet.table
    headings, start = _headings_of(table.rows)
    data = _DataRows(table.rows, table.numbers, start)
    data.leave_out_totals()
    width = max([len(headings), *map(len, data.rows)])
    names = sql_names([*headings, *[""] * (width - len(headings))], "column")
    by_column = list(itertools.zip_longest(*data.rows, fillvalue=""))
    by_column += [("",) * len(data.rows)] * (width - len(by_column))
    cells = [_Cells(name, list(texts), data.numbers) for name, texts in zip(names, by_column)]

    marks = set().union(*(each.decimal_marks() for each in cells if not each.others))
    if not marks and sheet.delimiter == ",":  # such a file comes from where the point is usual
        marks = {"."}
    orders = set().union(*(each.date_orders() for each in cells))
    columns = [_typed_column(each, marks, orders) for each in cells]

    notes = data.notes
    if hidden := sum(number in table.hidden_rows for number in data.numbers):
        notes.append(f"Its hidden rows count too, which are {hidden:,}.")
    shapes = [column.shape for column in columns]
    problem = _shifted_row(data, len(headings)) if sheet.delimiter and headings else ""
    shape = SheetShape(sheet.place, sheet.name, len(data.rows), shapes, notes, problem)
    return shape, list(zip(*(column.values for column in columns)))


def _headings_of(rows: list[list[str]]) -> tuple[list[str], int]:
    """Return each column's heading, and the index of the first row of data."""
    span = heading_rows(rows)
    first = rows[span.start]
    if any(map(_is_data, first)) and not _are_periods(first, rows[span.stop :]):
        return [], span.start
    levels = itertools.zip_longest(*rows[span.start : span.stop], fillvalue="")
    return [" ".join(dict.fromkeys(level)) for level in levels], span.stop


def _is_data(cell: str) -> bool:
    return bool(isinstance(cell, ShownValue) or written_number(cell) or written_date(cell))


def _are_periods(row: list[str], below: list[list[str]]) -> bool:
    """Say whether a row's numbers and dates are headings, such as years over amounts."""
    for column, cell in enumerate(row):
        under = [each[column] for each in below[:5] if column < len(each) and each[column]]
        if _is_data(cell) and (not _is_period(cell) or all(map(_is_period, under))):
            return False
    return True


def _is_period(cell: str) -> bool:
    is_date = isinstance(getattr(cell, "value", None), str) or written_date(cell)
    return bool(is_date or re.fullmatch(r"(19|20)\d\d", cell))


class _DataRows:
    """The rows under the headings, without the headings again and the remarks at the end."""

    def __init__(self, rows: list[list[str]], numbers: list[int], start: int) -> None:
        self.notes: list[str] = []
        self.rows = rows[start:]
        self.numbers = numbers[start:]
        if start:
            repeated = [index for index, row in enumerate(self.rows) if row == rows[start - 1]]
            self._leave_out(repeated, "repeats the headings")
        self._leave_out(self._remarks(), "is a remark")

    def _remarks(self) -> list[int]:
        """Find the last rows that have only a text, where all the others have several cells."""
        end = len(self.rows)
        while end and len(self.rows[end - 1]) == 1 and not _is_data(self.rows[end - 1][0]):
            end -= 1
        is_apart = 0 < end < len(self.rows) and self.numbers[end] > self.numbers[end - 1] + 1
        is_unlike = end and all(len(row) > 2 for row in self.rows[:end])
        return list(range(end, len(self.rows))) if is_apart or is_unlike else []

    def leave_out_totals(self) -> None:
        """Leave out the rows that sum others up, which a sum would count twice."""
        totals = [index for index, row in enumerate(self.rows) if _is_labelled_total(row)]
        last = len(self.rows) - 1
        if last > 1 and not totals and _adds_up(self.rows[last], self.rows[:last]):
            totals.append(last)
        self._leave_out(totals, "is a total")

    def _leave_out(self, indexes: list[int], reason: str) -> None:
        if not indexes:
            return
        numbers = [str(self.numbers[index]) for index in indexes]
        if len(numbers) == 1:
            self.notes.append(f"Row {numbers[0]} is left out, since it {reason}.")
        else:
            self.notes.append(f"Rows {listed(numbers)} are left out, since each {reason}.")
        unwanted = set(indexes)
        kept = [index not in unwanted for index in range(len(self.rows))]
        self.rows = list(itertools.compress(self.rows, kept))
        self.numbers = list(itertools.compress(self.numbers, kept))


def _is_labelled_total(row: list[str]) -> bool:
    """Say whether a row has a label such as "Total" or "Acme Total", and otherwise only numbers."""
    label, *rest = filter(None, row)
    if not re.search(rf"(?i)(^| )({_TOTAL_LABEL}):?$", label):
        return False
    is_bare = re.fullmatch(_TOTAL_LABEL, label.rstrip(":"), re.IGNORECASE)
    has_only_numbers = all(_readings(cell) or cell.startswith("=") for cell in rest)
    return has_only_numbers and bool(is_bare or "" in row)


def _readings(cell: str) -> list[float | None]:
    """Return what a cell means with a decimal point and with a comma, if it is a number."""
    if isinstance(cell, ShownValue):
        return [] if isinstance(cell.value, str) else [cell.value, cell.value]
    number = written_number(cell)
    return [number.with_point, number.with_comma] if number else []


def _adds_up(last: list[str], above: list[list[str]]) -> bool:
    """Say whether a row lacks a cell that all others have, and has the sums of its columns."""
    empty = [column for column, cell in enumerate(last) if not cell]
    if not any(all(column < len(row) and row[column] for row in above) for column in empty):
        return False
    totals = {column: readings for column, cell in enumerate(last) if (readings := _readings(cell))}
    for column, total in totals.items():
        parts = [_readings(row[column]) for row in above if column < len(row)]
        sums = [sum(each[mark] or 0 for each in parts if each) for mark in (0, 1)]
        if not any(math.isclose(a or 0, b, abs_tol=0.011) and b for a, b in zip(total, sums)):
            return False
    return bool(totals)


def _shifted_row(data: _DataRows, width: int) -> str:
    """Name a row that is longer than the headings, as when a value has an unquoted delimiter."""
    for row, number in zip(data.rows, data.numbers):
        if len(row) > width:
            return (
                f"row {number} has more cells than there are headings; put values with the "
                "delimiter in quotes, or add a heading"
            )
    return ""


def _typed_column(cells: _Cells, marks: set[str], orders: set[int]) -> _TypedColumn:
    kinds = collections.Counter(map(cells.kind_of, cells.texts))
    del kinds[""]
    kind = max(kinds, key=kinds.__getitem__, default="text")
    if kinds["number"] + kinds["date"] <= kinds["text"] / 4:
        return _text_column(cells)
    if len(kinds) > 1:
        kind = "date" if kinds["date"] > kinds["number"] else "number"
        odd = (text for text in cells.texts if cells.kind_of(text) not in (kind, ""))
        return _text_column(cells, f"{cells.first_of(odd)}, which is no {kind}")
    if kind == "date":
        return _date_column(cells, cells.date_orders() or orders)
    return _number_column(cells, cells.decimal_marks() or marks)


def _text_column(cells: _Cells, problem: str = "") -> _TypedColumn:
    distinct = list(dict.fromkeys(filter(None, cells.texts)))
    is_listed = len(distinct) <= _MOST_LISTED_VALUES
    samples = ", ".join(
        f"'{one_line(text, _LONGEST_SAMPLE)}'" for text in (distinct if is_listed else distinct[:2])
    )
    remark = samples if is_listed else f"such as {samples}"
    values = [str(text) or None for text in cells.texts]
    return _TypedColumn(ColumnShape(cells.name, "text", remark, problem), values)


def _number_column(cells: _Cells, marks: set[str]) -> _TypedColumn:
    numbers = cells.numbers
    units = sorted({number.unit for number in numbers.values()} - {""})
    if len(units) > 1:
        return _text_column(cells, f"it mixes {listed(units)}")
    mark = min(marks, default=".")
    if len(marks) != 1:
        unclear = [text for text, each in numbers.items() if each.with_point != each.with_comma]
        if unclear:
            problem = f"{cells.first_of(unclear)}, and it is not clear which is the decimal mark"
            return _text_column(cells, problem)
    values: list[Any] = []
    for text in cells.texts:
        if isinstance(text, ShownValue):
            values.append(text.value)
        elif text in numbers:
            value = numbers[text].read_with(mark)
            values.append(value / 100 if value and numbers[text].unit == "%" else value)
        else:
            values.append(None)
    shown = next(text for text in cells.texts if cells.kind_of(text))
    remark = "0.05 means 5%" if shown.endswith("%") else "".join(units)
    return _TypedColumn(ColumnShape(cells.name, "number", remark), values)


def _date_column(cells: _Cells, orders: set[int]) -> _TypedColumn:
    dates = cells.dates
    order = min(orders, default=0)
    if len(orders) != 1:
        unclear = [text for text, date in dates.items() if date.day_first != date.month_first]
        if unclear:
            problem = f"{cells.first_of(unclear)}, and it is not clear whether the day comes first"
            return _text_column(cells, problem)
    values: list[Any] = []
    for text in cells.texts:
        if isinstance(text, ShownValue):
            values.append(str(text.value).removesuffix(" 00:00:00"))
        else:
            values.append(dates[text][order] if text in dates else None)
    known = list(filter(None, values))
    return _TypedColumn(
        ColumnShape(cells.name, "date", f"'{min(known)}' to '{max(known)}'"), values
    )
