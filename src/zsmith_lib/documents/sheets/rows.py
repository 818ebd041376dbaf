"""Which rows of a sheet are data: not its title, its headings, its totals or its remarks."""

from __future__ import annotations

import itertools
import re

from ...base.text import listed
from ..tables import (
    ShownValue,
    Table,
    column_headings,
    count_filled_cells,
    follows_a_blank_row,
    heading_rows,
    looks_like_a_year,
)
from .dates import written_date
from .numbers import written_number

_TOTAL_WORD = (
    r"(?i)\b((sub)?totals?|sum|(zwischen|gesamt)?summe|(ins)?gesamt|totale|totaal|suma|razem|итого"
    r"|всего)\b|合計|合计|总计|小計|小计|합계"
)
_STATISTIC_WORD = r"(?i)(average|avg|mean|median|minimum|maximum|durchschnitt|mittelwert)\W*"
_ROUNDING = 0.011  # a total may be off by a cent
_MOST_TOTAL_LABEL_WORDS = 3
_FEWEST_ROWS_UNDER_A_TOTAL = 2
_ROWS_SAMPLED_UNDER_HEADINGS = 5


class DataRows:
    """A table's headings and its rows of data.

    Attributes:
        numbers: Each row's number in its file.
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

    def _remarks(self) -> list[int]:
        """Find the last rows that have only a text, if a blank row sets them apart."""
        if len(self.headings) <= 1:
            return []
        start = len(self.rows)
        while start > 0 and _is_a_label(self.rows[start - 1]):
            start -= 1
        if not follows_a_blank_row(start, self.numbers):
            return []
        return list(range(start, len(self.rows)))

    def _doubt_a_second_table(self) -> None:
        """Note the first row that looks like new headings: only texts, after data and a blank."""
        for index, row in enumerate(self.rows):
            if not follows_a_blank_row(index, self.numbers):
                continue
            if _has_number_or_date(self.rows[index - 1]) and not _has_number_or_date(row):
                number = self.numbers[index]
                self.doubts.append(f"Row {number} may start another table, whose rows count too.")
                return

    def _totals(self) -> list[int]:
        """Find the rows that add others up. A label alone is not enough: a firm may be "Total"."""
        sums = _ColumnSums(self.rows)
        if sums.first_row_adds_up_the_rest():
            self.doubts.append(f"Row {self.numbers[0]} may be a total, and counts too.")
        totals: list[int] = []
        for index in range(len(self.rows)):
            verdict = self._total_verdict(index, totals, sums)
            if verdict == "total":
                totals.append(index)
            elif verdict == "unsure":
                self.doubts.append(f"Row {self.numbers[index]} may be a total, and counts too.")
        if totals and totals[-1] + 1 < len(self.rows):
            self.doubts.append(
                f"The rows below the total in row {self.numbers[totals[-1]]} count too."
            )
        return totals

    def _total_verdict(self, index: int, totals: list[int], sums: _ColumnSums) -> str:
        """Judge a row as "total", "unsure" or "data". `totals` are the indexes of those above."""
        row = self.rows[index]
        is_labelled = bool(re.search(_TOTAL_WORD, " ".join(row)))
        is_last = index == len(self.rows) - 1
        if _is_a_statistic(row):
            return "unsure"
        is_ordinary = row[0] and not is_labelled
        if is_ordinary and not is_last:
            return "data"
        least_rows = 1 if is_labelled else 2
        matching, amounts = sums.matches(index, totals, least_rows)
        if not amounts:
            return "data"
        if is_labelled and matching:
            # One sum may be chance, as where "Dim sum" has the id 3, after the ids 1 and 2.
            may_be_chance = len(matching) < amounts and all(map(_is_small_or_a_year, matching))
            is_clear = _has_only_a_total_word(row) or self._lacks_a_name(index, totals)
            return "unsure" if may_be_chance and not is_clear else "total"
        if len(matching) == amounts:
            if self._lacks_a_name(index, totals) and not any(map(_is_a_date, row)):
                return "total"
            if is_last:
                return "unsure"
        return "unsure" if _is_bare_total(row) else "data"

    def _lacks_a_name(self, index: int, totals: list[int]) -> bool:
        """Say whether a row has fewer cells than each of those that it adds up."""
        filled = count_filled_cells(self.rows[index])
        added_up = self.rows[_row_after_totals(totals) : index]
        return all(filled < count_filled_cells(row) for row in added_up)

    def _leave_out(self, indexes: list[int], reason: str) -> None:
        """Remove rows, and add a note that gives the reason."""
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

    def matches(self, index: int, totals: list[int], least_rows: int) -> tuple[list[str], int]:
        """Return those of a row's amounts that are sums, and how many amounts it has.

        A sum adds up the rows since the last of the `totals`, or all rows above. It takes at least
        `least_rows` rows to make one.
        """
        row = self._rows[index]
        columns = [column for column, cell in enumerate(row) if _readings(cell)]
        if index - len(totals) < least_rows:
            return [], len(columns)
        start = _row_after_totals(totals)
        matching = [column for column in columns if self._is_sum(column, index, start, least_rows)]
        return [row[column] for column in matching], len(columns)

    def first_row_adds_up_the_rest(self) -> bool:
        """Say whether the first row has amounts, and each is the sum of several below it."""
        if len(self._rows) <= _FEWEST_ROWS_UNDER_A_TOTAL:
            return False
        columns = [column for column, cell in enumerate(self._rows[0]) if any(_readings(cell))]
        return bool(columns) and all(map(self._starts_with_its_sum, columns))

    def _starts_with_its_sum(self, column: int) -> bool:
        for mark, amount in enumerate(_readings(self._rows[0][column])):
            if amount and abs(self._sums_of(column, mark)[-1] - 2 * amount) < _ROUNDING:
                return True
        return False

    def _is_sum(self, column: int, index: int, start: int, least_rows: int) -> bool:
        """Say whether a cell adds up the rows from `start` on, or all rows above it."""
        for mark, amount in enumerate(_readings(self._rows[index][column])):
            if not amount:
                continue
            sums = self._sums_of(column, mark)
            recent = 0.0
            if index - start >= least_rows:
                recent = sums[index] - sums[start]
            earlier = sums[start] / 2  # each has been counted in its row, and again in a total
            if min(abs(amount - recent), abs(amount - recent - earlier)) < _ROUNDING:
                return True
        return False

    def _sums_of(self, column: int, mark: int) -> list[float]:
        """Return the sum above each row of a column. `mark` is an index into a cell's readings."""
        if (column, mark) not in self._running:
            total = 0.0
            sums = [total]
            for row in self._rows:
                readings = _readings(_cell_in_column(row, column))
                if readings:
                    total += readings[mark] or 0.0
                sums.append(total)
            self._running[column, mark] = sums
        return self._running[column, mark]


def _row_after_totals(totals: list[int]) -> int:
    """Return the index of the first row that the next total would add up."""
    return totals[-1] + 1 if totals else 0


def _cell_in_column(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _readings(cell: str) -> list[float | None]:
    """Return what a cell means with a decimal point and with a comma, if it is a number."""
    if isinstance(cell, ShownValue):
        if isinstance(cell.value, str):  # a date
            return []
        return [cell.value, cell.value]
    number = written_number(cell)
    return [number.with_point, number.with_comma] if number else []


def _is_bare_total(row: list[str]) -> bool:
    """Say whether a row has nothing but amounts and a short label such as "Total net"."""
    texts = [cell for cell in row if cell and not _readings(cell)]
    if len(texts) != 1:
        return False
    label = texts[0]
    return bool(re.search(_TOTAL_WORD, label)) and len(label.split()) <= _MOST_TOTAL_LABEL_WORDS


def _is_a_statistic(row: list[str]) -> bool:
    """Say whether a row has only amounts after a label such as "Average"."""
    cells = [cell for cell in row if cell]
    if len(cells) < 2 or not re.fullmatch(_STATISTIC_WORD, cells[0]):
        return False
    return all(map(_readings, cells[1:]))


def _is_small_or_a_year(cell: str) -> bool:
    return len(cell) == 1 or looks_like_a_year(cell)


def _is_a_date(cell: str) -> bool:
    return _is_number_or_date(cell) and not _readings(cell)


def _has_only_a_total_word(row: list[str]) -> bool:
    """Say whether a cell names a total and nothing else, as "Total:" or "Grand total" do."""
    labels = [re.sub(r"(?i)grand|[\W\d]", "", cell) for cell in row]
    return any(re.fullmatch(_TOTAL_WORD, label) for label in labels)


def _is_a_label(row: list[str]) -> bool:
    return len(row) == 1 and not _is_number_or_date(row[0])


def _is_number_or_date(cell: str) -> bool:
    if isinstance(cell, ShownValue):
        return True
    return bool(written_number(cell) or written_date(cell))


def _has_number_or_date(row: list[str]) -> bool:
    return any(map(_is_number_or_date, row))


def _headings_of(table: Table) -> tuple[list[str], int]:
    """Return each column's heading, and the index of the first row of data."""
    rows = table.rows
    span = heading_rows(rows, table.numbers)
    first = rows[span.start]
    below = rows[span.stop : span.stop + _ROWS_SAMPLED_UNDER_HEADINGS]
    if not _can_be_headings(first, below):
        return [], span.start
    return column_headings(rows[span.start : span.stop]), span.stop


def _can_be_headings(row: list[str], below: list[list[str]]) -> bool:
    """Say whether a row has no numbers or dates but periods, such as years over amounts."""
    for column, cell in enumerate(row):
        if not _is_number_or_date(cell):
            continue
        if not _is_period(cell):
            return False
        under = [_cell_in_column(each, column) for each in below]
        if all(_is_period(each) for each in under if each):  # it is the first of a column of them
            return False
    return True


def _is_period(cell: str) -> bool:
    """Say whether a cell is a date or a year."""
    if isinstance(cell, ShownValue) and isinstance(cell.value, str):
        return True
    return bool(written_date(cell)) or looks_like_a_year(cell)
