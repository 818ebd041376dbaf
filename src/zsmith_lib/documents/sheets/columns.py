"""Making a sheet fit for SQL: its headings, its rows of data, and a type for each column.

Nothing is guessed. A column that could be read in two ways stays text, and says why.
"""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ...base.records import Record
from ...base.text import counted, listed, one_line
from ...core.scope import check_cancelled
from ..sections import Sheet
from ..tables import ShownValue
from .dates import WrittenDate, written_date
from .numbers import WrittenNumber, written_number
from .rows import DataRows
from .shapes import ColumnShape, SheetShape, sql_names

_NO_VALUE = r"(?i)[-\u2013\u2014]*|n/?a|n\.a\.|null|none|nan|\\N"
_MEASURE = r"\W{0,2}\d[\d.,: ]*[^\W\d]{0,3}\.?"  # such as "$1.2M", "7:30" or "50.00 DR"
_MOST_LISTED_VALUES = 12
_LONGEST_SAMPLE = 30
_MOST_SHEET_DOUBTS = 3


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
    data = DataRows(table)
    headings = data.headings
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
    columns = [part for column in columns for part in _with_time_apart(column, names)]

    notes = data.notes
    doubts = data.doubts[:_MOST_SHEET_DOUBTS]
    if hidden := sum(number in table.hidden_rows for number in data.numbers):
        notes.append(f"The table has {counted(hidden, 'hidden row')}, and those count too.")
    shapes = [column.shape for column in columns]
    problem = _shifted_row(data, len(headings)) if sheet.delimiter and headings else ""
    shape = SheetShape(sheet.place, sheet.name, len(data.rows), shapes, notes, doubts, problem)
    return shape, list(zip(*(column.values for column in columns)))


def _shifted_row(data: DataRows, width: int) -> str:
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
    if kinds["number"] + kinds["date"] <= kinds["text"] / 4:
        are_measures = cells.others and all(re.fullmatch(_MEASURE, each) for each in cells.others)
        if are_measures and not all(map(str.isdigit, cells.others)):
            return _text_column(cells, f"{cells.first_of(cells.others)}, which is no plain number")
        return _text_column(cells)
    kind = "date" if kinds["date"] > kinds["number"] else "number"
    if len(kinds) > 1:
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
    if units == ["%"] and any(each.with_point and not each.unit for each in numbers.values()):
        return _text_column(cells, "it mixes percentages with plain numbers")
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
    known = [value.partition(" ")[0] for value in values if value]
    shape = ColumnShape(cells.name, "date", f"'{min(known)}' to '{max(known)}'")
    return _TypedColumn(shape, values)


def _with_time_apart(column: _TypedColumn, names: list[str]) -> list[_TypedColumn]:
    """Give the times of day a column of their own, or a range of dates would miss its last day."""
    if column.shape.kind != "date" or not any(" " in value for value in column.values if value):
        return [column]
    name = sql_names([*names, f"{column.shape.name} time"], "column")[-1]
    days = [value and value[:10] for value in column.values]
    times = [value and (value[11:] or "00:00:00") for value in column.values]
    shape = ColumnShape(name, "text", "such as '14:30:00'")
    return [column._replace(values=days), _TypedColumn(shape, times)]
