"""One model of a table for every format, in which each value stays under its heading."""

from __future__ import annotations

import collections
import itertools
import operator
import re
from collections.abc import Collection, Iterable, Sequence

from ..base.records import Record

CELL_BORDER = " | "
TOP_ROWS = 20  # the headings are among these
_TOP_ROWS_WITH_GROUPS = 5  # a merged cell further down is no heading over several columns
_LONGEST_REPEATED_CELL = 200
_MOST_CELLS = 30_000_000  # empty ones count, since a few far cells can stand for a vast table
_AMOUNT = r"\W*\d[\d\W]*"  # such as "$1,200.50" or "(12%)"
_YEAR = r"(19|20)\d\d"
_UNESCAPED_BAR = r"(?<!\\)\|"


class TableTooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it has a table of more than {_MOST_CELLS:,} cells")


class ShownValue(str):
    """A cell's text, where the file also has the exact number or the ISO date behind it."""

    __slots__ = ("value",)
    value: float | str


def shown_value(text: str, value: float | str) -> ShownValue:
    """Return a cell that reads as `text` and holds `value`."""
    cell = ShownValue(text)
    cell.value = value
    return cell


class Table(Record):
    """Rows of texts, without the rows and columns that are empty.

    Attributes:
        rows: Each ends at its last filled cell.
        numbers: Each row's number in its file.
        hidden_rows: The numbers of the rows that a spreadsheet does not show.
        hidden_columns: The positions of such columns.
    """

    rows: list[list[str]]
    numbers: list[int]
    hidden_rows: Collection[int] = ()
    hidden_columns: Collection[int] = ()

    @property
    def width(self) -> int:
        return max(map(len, self.rows), default=0)

    @property
    def text(self) -> str:
        """Write a line for each row. In a table of several columns, every line has a border."""
        has_columns = self.width > 1
        # A hidden column is marked once, in its first filled cell from the headings down.
        unmarked = set(self.hidden_columns)
        first_marked = heading_rows(self.rows, self.numbers).start if unmarked else 0
        lines = []
        for index, row in enumerate(self.rows):
            cells = [_on_one_line(cell) for cell in row]
            if unmarked and index >= first_marked:
                filled = {column for column, cell in enumerate(row) if cell}
                for column in unmarked & filled:
                    cells[column] += " (hidden column)"
                    unmarked.remove(column)
            if self.numbers[index] in self.hidden_rows:
                cells[-1] += " (hidden row)"
            line = CELL_BORDER.join(cells)
            if has_columns and len(cells) == 1:
                line += " |"
            lines.append(line)
        return "\n".join(lines)


def _on_one_line(cell: str) -> str:
    if not cell.isprintable():
        lines = [line.strip() for line in cell.splitlines()]
        cell = " / ".join(filter(None, lines))
    return cell.replace("|", "\\|")


def cells_of(line: str) -> list[str]:
    """Split a line of a table's text. Any other line gives one cell."""
    return [cell.strip() for cell in re.split(_UNESCAPED_BAR, line)]


def heading_rows(rows: Sequence[Sequence[str]], numbers: Sequence[int] = ()) -> range:
    """Find the headings below any title: one row, or two where the first groups the columns.

    The rows' `numbers` show where a blank row sets a title apart.
    """
    top = rows[:TOP_ROWS]
    usual_length = _usual_row_length(top)
    has_passed_data = False
    for index, row in enumerate(top):
        is_sparse = len(row) < usual_length or count_filled_cells(row) < min(usual_length, 2)
        if is_sparse or _is_title(index, rows, numbers):
            continue
        if any(map(is_amount, row)):
            has_passed_data = True
        elif has_passed_data and not follows_a_blank_row(index, numbers):
            break
        elif _groups_the_next(index, rows):
            return range(index, index + 2)
        else:
            return range(index, index + 1)
    # No row looks like headings, so take the first that has several cells.
    for index, row in enumerate(top):
        if count_filled_cells(row) > 1:
            return range(index, index + 1)
    return range(1)


def column_headings(rows: Iterable[Sequence[str]]) -> list[str]:
    """Join the rows of headings into one heading for each column, such as "2025 Net"."""
    headings = []
    for cells in itertools.zip_longest(*rows, fillvalue=""):
        distinct = dict.fromkeys(cells)  # a merged cell is repeated in each of its rows
        headings.append(" ".join(distinct))
    return headings


def count_filled_cells(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def follows_a_blank_row(index: int, numbers: Sequence[int]) -> bool:
    """Say whether the row numbers skip one before `index`, since blank rows are left out."""
    if not 0 < index < len(numbers):
        return False
    return numbers[index] > numbers[index - 1] + 1


def _usual_row_length(rows: Sequence[Sequence[str]]) -> int:
    """Return the most common number of cells. Of two that are as common, the larger wins."""
    counts = collections.Counter(map(len, rows))
    return max(counts, key=lambda length: (counts[length], length), default=0)


def _is_title(index: int, rows: Sequence[Sequence[str]], numbers: Sequence[int]) -> bool:
    """Say whether the next row looks more like headings than this one."""
    if index + 2 >= len(rows):
        return False
    row, following, third = rows[index : index + 3]
    filled = count_filled_cells(row)
    filled_below = count_filled_cells(following)
    if filled_below < filled or any(map(is_amount, following)):
        return False
    is_apart = follows_a_blank_row(index + 1, numbers)
    stands_over_digits = _has_digits(third)
    if filled_below > filled:
        lacks_only_its_corner = not row[0] and filled == len(following) - 1  # as pandas writes it
        if lacks_only_its_corner:
            return is_apart or any(map(is_amount, third))
        return is_apart or stands_over_digits
    # The two rows are equally full, so every sign must point to the next one.
    if re.search(r"\d", "".join(following)):
        return False
    return is_apart and stands_over_digits


def _groups_the_next(index: int, rows: Sequence[Sequence[str]]) -> bool:
    """Say whether a heading stands over several columns, which the next row tells apart."""
    if index + 2 >= len(rows):
        return False
    row = rows[index]
    following = rows[index + 1]
    if any(map(is_amount, following)):
        return False
    # Under a heading that groups nothing, a second row of headings is empty or merged with it.
    has_gap = "" in following or any(map(operator.eq, row, following))
    groups_all = all(row.count(heading) > 1 for heading in row)
    if not (has_gap or groups_all or _has_digits(rows[index + 2])):
        return False
    for left in range(min(len(row), len(following)) - 1):
        right = left + 1
        if not row[left] or row[left] != row[right]:
            continue
        if following[left] and following[right]:
            return True
    return False


def _has_digits(row: Sequence[str]) -> bool:
    return any(cell[:1].isdigit() or is_amount(cell) for cell in row)


def is_amount(cell: str) -> bool:
    """Say whether a cell has only digits and signs, and is no year, which may be a heading."""
    return bool(re.fullmatch(_AMOUNT, cell)) and not looks_like_a_year(cell)


def looks_like_a_year(cell: str) -> bool:
    return bool(re.fullmatch(_YEAR, cell))


class _Span(Record):
    """Merged cells, by the number of their first row and their first column."""

    row: int
    column: int
    height: int
    width: int


class TableBuilder:
    """Builds a table from its cells, in the order in which its file lists them.

    A merged cell's text is repeated in each of its rows, and a heading's over each of its columns.
    An amount is not repeated, since it would be counted twice.
    """

    def __init__(self) -> None:
        self.hidden_rows: set[int] = set()
        self.hidden_columns: list[range] = []
        self.row = 0
        self.column = 0  # where the next cell goes
        self._rows: dict[int, dict[int, str]] = {}  # the texts, by row number and column
        self._spans: list[_Span] = []
        self._covered_until: dict[int, int] = {}  # by column, the last row of a cell from above
        self._cells_left = _MOST_CELLS

    def start_row(self, number: int = 0) -> None:
        """Move to the row of this number, or without one to the next row."""
        self.row = number or self.row + 1
        self.column = 0

    def add_row(self, cells: Sequence[str], number: int = 0) -> None:
        self.start_row(number)
        for column, text in enumerate(cells):
            self.put(column, text.strip())

    def add_cell(self, text: str, width: int = 1, height: int = 1) -> None:
        """Add a cell in the row's next column that no cell from above covers."""
        first = self.column
        while self._covered_until.get(self.column, -1) >= self.row:
            self.column += 1
        self._count(self.column - first + width)
        self.put(self.column, text)
        if width > 1 or height > 1:
            self.merge(self.row, self.column, height, width)
        if height > 1:
            last_row = self.row + height - 1
            for column in range(self.column, self.column + width):
                self._covered_until[column] = last_row
        self.column += width

    def put(self, column: int, text: str) -> None:
        """Set a cell of the current row."""
        if text:
            self._rows.setdefault(self.row, {})[column] = text

    def merge(self, row: int, column: int, height: int, width: int) -> None:
        self._spans.append(_Span(row, column, height, width))

    def _count(self, cells: int) -> None:
        """Count cells against the limit on a table's size."""
        self._cells_left -= cells
        if self._cells_left < 0:
            raise TableTooLarge

    def table(self) -> Table:
        numbers = sorted(self._rows)
        self._repeat_merged_cells(numbers)
        filled_columns: set[int] = set()
        for cells in self._rows.values():
            filled_columns.update(cells)
        columns = sorted(filled_columns)
        positions = {column: position for position, column in enumerate(columns)}
        rows = []
        for number in numbers:
            cells = self._rows[number]
            length = positions[max(cells)] + 1
            self._count(length)
            rows.append([cells.get(column, "") for column in columns[:length]])
        hidden = [positions[column] for column in columns if self._is_hidden(column)]
        return Table(rows, numbers, self.hidden_rows, hidden)

    def _is_hidden(self, column: int) -> bool:
        return any(column in hidden for hidden in self.hidden_columns)

    def _repeat_merged_cells(self, numbers: list[int]) -> None:
        import bisect

        first_column = min(map(min, self._rows.values()), default=0)
        for span in self._spans:
            text = self._rows.get(span.row, {}).get(span.column, "")
            if not text or len(text) > _LONGEST_REPEATED_CELL:
                continue
            is_key = span.column == first_column  # such as an order's number
            if is_amount(text) and not is_key:
                continue
            first = bisect.bisect_left(numbers, span.row)
            end = bisect.bisect_left(numbers, span.row + span.height)
            self._count(end - first)
            for number in numbers[first + 1 : end]:
                self._rows[number].setdefault(span.column, text)
            is_title = is_key and len(self._rows[span.row]) == 1
            if is_title or first >= _TOP_ROWS_WITH_GROUPS:
                continue
            if end < len(numbers):
                self._repeat_heading(span, text, self._rows[numbers[end]])

    def _repeat_heading(self, span: _Span, text: str, below: dict[int, str]) -> None:
        """Repeat a merged heading over each column that the row `below` fills under it."""
        cells = self._rows[span.row]
        self._count(len(below))
        grouped = [each for each in below if span.column <= each < span.column + span.width]
        if len(grouped) > 1:
            for column in grouped:
                cells.setdefault(column, text)
