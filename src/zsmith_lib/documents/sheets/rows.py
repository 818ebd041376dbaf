"""Which rows of a sheet are data: not its title, its headings, its totals or its remarks."""

from __future__ import annotations

import itertools
import re

from ...base.text import listed
from ..tables import ShownValue, Table, heading_rows
from .dates import written_date
from .numbers import written_number

_TOTAL_WORD = (
    r"(?i)\b((sub)?totals?|sum|(zwischen|gesamt)?summe|(ins)?gesamt|totale|totaal|suma|razem|итого"
    r"|всего)\b|合計|合计|总计|小計|小计|합계"
)
_ROUNDING = 0.011


class DataRows:
    """A table's headings and its rows of data.

    Attributes:
        notes: What was left out, and why.
        doubts: Why a sum over the rest may still be wrong.
    """

    def __init__(self, table: Table) -> None:
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self.headings, start = _headings_of(table)
        self.rows = table.rows[start:]
        self.numbers = table.numbers[start:]
        if self.headings:
            last_heading = table.rows[start - 1]
            repeated = [index for index, row in enumerate(self.rows) if row == last_heading]
            self._leave_out(repeated, "repeats the headings")
        else:
            self.doubts.append(f"No headings were found, so row {self.numbers[0]} counts as data.")
        self._leave_out(self._remarks(), "is a remark")
        self._doubt_a_second_table()
        self._leave_out(self._totals(), "is a total")

    def _follows_a_gap(self, index: int) -> bool:
        return 0 < index < len(self.rows) and self.numbers[index] > self.numbers[index - 1] + 1

    def _remarks(self) -> list[int]:
        """Find the last rows that have only a text, if a blank row sets them apart."""
        end = len(self.rows)
        while end and len(self.headings) > 1 and _is_a_label(self.rows[end - 1]):
            end -= 1
        return list(range(end, len(self.rows))) if self._follows_a_gap(end) else []

    def _doubt_a_second_table(self) -> None:
        for index in filter(self._follows_a_gap, range(len(self.rows))):
            if any(map(_is_data, self.rows[index - 1])) and not any(
                map(_is_data, self.rows[index])
            ):
                number = self.numbers[index]
                self.doubts.append(f"Row {number} may start another table, whose rows count too.")
                return

    def _totals(self) -> list[int]:
        """Find the rows that add others up. A label alone is not enough: a firm may be "Total"."""
        sums = _ColumnSums(self.rows)
        totals: list[int] = []
        for index, row in enumerate(self.rows):
            is_labelled = bool(re.search(_TOTAL_WORD, " ".join(row)))
            is_last = index == len(self.rows) - 1
            if not (is_labelled or is_last or not row[0]):
                continue
            matching, amounts = sums.matches(index, totals, least_rows=1 if is_labelled else 2)
            is_sum = 0 < matching == amounts
            if (is_labelled and matching) or (is_sum and self._lacks_a_name(index, totals)):
                totals.append(index)
            elif amounts and (_is_bare_total(row) or (is_sum and is_last)):
                self.doubts.append(f"Row {self.numbers[index]} may be a total, and counts too.")
        if totals and totals[-1] + 1 < len(self.rows):
            self.doubts.append(
                f"The rows below the total in row {self.numbers[totals[-1]]} count too."
            )
        return totals

    def _lacks_a_name(self, index: int, totals: list[int]) -> bool:
        """Say whether a row has fewer cells than each of those that it adds up."""
        start = totals[-1] + 1 if totals else 0
        filled = [sum(map(bool, row)) for row in self.rows[start : index + 1]]
        return all(filled[-1] < count for count in filled[:-1])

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


class _ColumnSums:
    """Running sums of the columns, with a decimal point and with a decimal comma."""

    def __init__(self, rows: list[list[str]]) -> None:
        self._rows = rows
        self._running: dict[tuple[int, int], list[float]] = {}

    def matches(self, index: int, totals: list[int], least_rows: int) -> tuple[int, int]:
        """Count a row's amounts that are the sum of the latest rows or of all, and its amounts."""
        row = self._rows[index]
        columns = [column for column, cell in enumerate(row) if _readings(cell)]
        if index - len(totals) < least_rows:
            return 0, len(columns)
        start = totals[-1] + 1 if totals else 0
        matching = 0
        for column in columns:
            for mark, amount in enumerate(_readings(row[column])):
                sums = self._sums_of(column, mark)
                recent = sums[index] - sums[start] if index - start >= least_rows else 0
                # Each earlier total has been counted once in its rows and once by itself.
                whole = sums[start] / 2 + recent
                if amount and min(abs(amount - recent), abs(amount - whole)) < _ROUNDING:
                    matching += 1
                    break
        return matching, len(columns)

    def _sums_of(self, column: int, mark: int) -> list[float]:
        if (column, mark) not in self._running:
            cells = [row[column] if column < len(row) else "" for row in self._rows]
            readings = map(_readings, cells)
            values = ((each[mark] or 0.0) if each else 0.0 for each in readings)
            self._running[column, mark] = [0.0, *itertools.accumulate(values)]
        return self._running[column, mark]


def _readings(cell: str) -> list[float | None]:
    """Return what a cell means with a decimal point and with a comma, if it is a number."""
    if isinstance(cell, ShownValue):
        return [] if isinstance(cell.value, str) else [cell.value, cell.value]
    number = written_number(cell)
    return [number.with_point, number.with_comma] if number else []


def _is_bare_total(row: list[str]) -> bool:
    """Say whether a row has nothing but amounts and a short label such as "Total net"."""
    texts = [cell for cell in row if cell and not _readings(cell)]
    return len(texts) == 1 and bool(re.search(_TOTAL_WORD, texts[0])) and len(texts[0].split()) <= 3


def _is_a_label(row: list[str]) -> bool:
    return len(row) == 1 and not _is_data(row[0])


def _is_data(cell: str) -> bool:
    return bool(isinstance(cell, ShownValue) or written_number(cell) or written_date(cell))


def _headings_of(table: Table) -> tuple[list[str], int]:
    """Return each column's heading, and the index of the first row of data."""
    rows = table.rows
    span = heading_rows(rows, table.numbers)
    first = rows[span.start]
    if any(map(_is_data, first)) and not _are_periods(first, rows[span.stop : span.stop + 5]):
        return [], span.start
    levels = itertools.zip_longest(*rows[span.start : span.stop], fillvalue="")
    return [" ".join(dict.fromkeys(level)) for level in levels], span.stop


def _are_periods(row: list[str], below: list[list[str]]) -> bool:
    """Say whether a row's numbers and dates are headings, such as years over amounts."""
    for column, cell in enumerate(row):
        under = [each[column] for each in below if column < len(each) and each[column]]
        if _is_data(cell) and (not _is_period(cell) or all(map(_is_period, under))):
            return False
    return True


def _is_period(cell: str) -> bool:
    is_date = isinstance(getattr(cell, "value", None), str) or written_date(cell)
    return bool(is_date or re.fullmatch(r"(19|20)\d\d", cell))
