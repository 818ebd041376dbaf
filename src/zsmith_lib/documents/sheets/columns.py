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

# What people write for a missing value, such as "", "-" or "n/a".
_NO_VALUE = r"(?i)[-\u2013\u2014]*|n/?a|n\.a\.|null|none|nan|\\N"
_MEASURE = r"\W{0,2}\d[\d.,: ]*[^\W\d]{0,3}\.?"  # such as "$1.2M", "7:30" or "50.00 DR"
_MOST_LISTED_VALUES = 12
_SAMPLES_OF_MANY_VALUES = 2
_TEXTS_PER_STRAY_VALUE = 4  # with so many texts for each number or date, a column is plain text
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
        self.others: set[str] = set()  # the texts that are no number, no date and not missing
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
        """Return each decimal mark, "." or ",", without which some number here is invalid."""
        marks = set()
        for number in self.numbers.values():
            if number.with_comma is None:
                marks.add(".")
            elif number.with_point is None:
                marks.add(",")
        return marks

    def date_orders(self) -> set[str]:
        """Return each order, "day first" or "month first", without which some date is invalid."""
        orders = set()
        for date in self.dates.values():
            if date.month_first is None:
                orders.add("day first")
            elif date.day_first is None:
                orders.add("month first")
        return orders


def typed_sheet(sheet: Sheet) -> tuple[SheetShape, list[tuple[Any, ...]]]:
    """Return a sheet's shape, and its rows with numbers, ISO dates, texts and None."""
    data = DataRows(sheet.table)
    columns = _typed_columns(_cells_by_column(data), sheet.delimiter)
    notes = data.notes
    hidden = [number for number in data.numbers if number in sheet.table.hidden_rows]
    if hidden:
        notes.append(f"The table has {counted(len(hidden), 'hidden row')}, and those count too.")
    problem = ""
    if sheet.delimiter and data.headings:
        problem = _shifted_row(data)
    shape = SheetShape(
        place=sheet.place,
        name=sheet.name,
        row_count=len(data.rows),
        columns=[column.shape for column in columns],
        notes=notes,
        doubts=data.doubts[:_MOST_SHEET_DOUBTS],
        problem=problem,
    )
    values_by_column = [column.values for column in columns]
    return shape, list(zip(*values_by_column))


def _cells_by_column(data: DataRows) -> list[_Cells]:
    """Return the columns under their SQL names. One may lack a heading, or have nothing else."""
    by_column = list(itertools.zip_longest(*data.rows, fillvalue=""))
    while len(by_column) < len(data.headings):
        by_column.append(("",) * len(data.rows))
    missing_headings = [""] * (len(by_column) - len(data.headings))
    names = sql_names(data.headings + missing_headings, "column")
    return [_Cells(name, list(texts), data.numbers) for name, texts in zip(names, by_column)]


def _typed_columns(columns: list[_Cells], delimiter: str) -> list[_TypedColumn]:
    """Give each column a type. One that could be read in two ways follows the rest of the sheet."""
    marks: set[str] = set()
    orders: set[str] = set()
    for cells in columns:
        if not cells.others:
            marks |= cells.decimal_marks()
        orders |= cells.date_orders()
    if not marks and delimiter == ",":  # such a file comes from where the point is usual
        marks = {"."}
    names = [cells.name for cells in columns]
    typed = []
    for cells in columns:
        typed += _with_time_apart(_typed_column(cells, marks, orders), names)
    return typed


def _shifted_row(data: DataRows) -> str:
    """Name a row that is longer than the headings, as when a value has an unquoted delimiter."""
    for row, number in zip(data.rows, data.numbers):
        if len(row) > len(data.headings):
            return (
                f"row {number} has more cells than there are headings; put values with the "
                "delimiter in quotes, or add a heading"
            )
    return ""


def _typed_column(cells: _Cells, marks: set[str], orders: set[str]) -> _TypedColumn:
    """Choose a column's type. `marks` and `orders` are what the whole sheet calls for."""
    kinds = collections.Counter(map(cells.kind_of, cells.texts))
    del kinds[""]
    if kinds["number"] + kinds["date"] <= kinds["text"] / _TEXTS_PER_STRAY_VALUE:
        if _are_measures(cells.others):
            return _text_column(cells, f"{cells.first_of(cells.others)}, which is no plain number")
        return _text_column(cells)
    kind = "date" if kinds["date"] > kinds["number"] else "number"
    if len(kinds) > 1:
        odd = (text for text in cells.texts if cells.kind_of(text) not in (kind, ""))
        return _text_column(cells, f"{cells.first_of(odd)}, which is no {kind}")
    if kind == "date":
        return _date_column(cells, cells.date_orders() or orders)
    return _number_column(cells, cells.decimal_marks() or marks)


def _are_measures(texts: set[str]) -> bool:
    """Say whether texts look like quantities, which a model might try to calculate with."""
    if all(text.isdigit() for text in texts):  # codes such as 00501, or no texts at all
        return False
    return all(re.fullmatch(_MEASURE, text) for text in texts)


def _text_column(cells: _Cells, problem: str = "") -> _TypedColumn:
    distinct = [text for text in dict.fromkeys(cells.texts) if text]
    if len(distinct) <= _MOST_LISTED_VALUES:
        remark = _quoted_samples(distinct)
    else:
        remark = "such as " + _quoted_samples(distinct[:_SAMPLES_OF_MANY_VALUES])
    values = [str(text) or None for text in cells.texts]
    return _TypedColumn(ColumnShape(cells.name, "text", remark, problem), values)


def _quoted_samples(texts: list[str]) -> str:
    return ", ".join(f"'{one_line(text, _LONGEST_SAMPLE)}'" for text in texts)


def _number_column(cells: _Cells, marks: set[str]) -> _TypedColumn:
    numbers = cells.numbers
    written_units = {number.unit for number in numbers.values()} - {""}
    units = sorted(written_units | _shown_units(cells))
    if len(units) > 1:
        return _text_column(cells, f"it mixes {listed(units)}")
    if units == ["%"]:
        plain = [number for number in numbers.values() if not number.unit]
        if any(number.with_point for number in plain):  # a zero is the same in both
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
            if value and numbers[text].unit == "%":
                value /= 100
            values.append(value)
        else:
            values.append(None)
    first_number = next(text for text in cells.texts if cells.kind_of(text))
    remark = "0.05 means 5%" if first_number.endswith("%") else "".join(units)
    return _TypedColumn(ColumnShape(cells.name, "number", remark), values)


def _shown_units(cells: _Cells) -> set[str]:
    """Return the units that a workbook shows. A percent sign is none, since its value is exact."""
    shown = {str(text) for text in cells.texts if isinstance(text, ShownValue)}
    numbers = filter(None, map(written_number, shown))
    return {number.unit for number in numbers} - {"", "%"}


def _date_column(cells: _Cells, orders: set[str]) -> _TypedColumn:
    dates = cells.dates
    if len(orders) != 1:
        unclear = [text for text, date in dates.items() if date.day_first != date.month_first]
        if unclear:
            problem = f"{cells.first_of(unclear)}, and it is not clear whether the day comes first"
            return _text_column(cells, problem)
    values: list[Any] = []
    for text in cells.texts:
        if isinstance(text, ShownValue):
            values.append(str(text.value).removesuffix(" 00:00:00"))
        elif text not in dates:
            values.append(None)
        elif "month first" in orders:
            values.append(dates[text].month_first)
        else:
            values.append(dates[text].day_first)
    days = [value.partition(" ")[0] for value in values if value]
    shape = ColumnShape(cells.name, "date", f"'{min(days)}' to '{max(days)}'")
    return _TypedColumn(shape, values)


def _with_time_apart(column: _TypedColumn, names: list[str]) -> list[_TypedColumn]:
    """Give the times of day a column of their own, or a range of dates would miss its last day."""
    if column.shape.kind != "date":
        return [column]
    has_times = any(" " in value for value in column.values if value)
    if not has_times:
        return [column]
    name = sql_names([*names, f"{column.shape.name} time"], "column")[-1]
    days: list[str | None] = []
    times: list[str | None] = []
    for value in column.values:
        if value:
            days.append(value[: len("2026-03-05")])
            times.append(value[len("2026-03-05 ") :] or "00:00:00")
        else:
            days.append(None)
            times.append(None)
    shape = ColumnShape(name, "text", "such as '14:30:00'")
    return [column._replace(values=days), _TypedColumn(shape, times)]
