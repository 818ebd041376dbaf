"""The text and the tables of a web page, as they grow while it is parsed."""

from __future__ import annotations

import re

from ...base.records import Record
from ..tables import TableBuilder

_WIDEST_CELL = 1000  # columns; the limits that browsers have
HIGHEST_HTML_CELL = 65534
_HEADING_IN_CELL = r"(?m)^#+ .*\n\n"  # with more text under it


class HtmlFlow:
    """A text that grows piece by piece: the page's own, or a cell's."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.ending = "\n\n"  # the last two characters so far
        self._follows_a_bullet = False

    def add(self, text: str) -> None:
        if text:
            self.pieces.append(text)
            self.ending = (self.ending + text)[-2:]
            self._follows_a_bullet = False

    def mark(self, mark: str) -> None:
        """Add an element's mark, without the line breaks that the text already ends with."""
        breaks = len(mark) - len(mark.lstrip("\n"))
        present = len(self.ending) - len(self.ending.rstrip("\n"))
        if self._follows_a_bullet:  # it keeps its line
            present = breaks
        is_second_space = mark == " " and self.ending[-1].isspace()
        if not is_second_space:
            self.add(mark[min(breaks, present) :])
        if mark.endswith(("- ", ". ")):  # a bullet, or an item's number
            self._follows_a_bullet = True


class _HtmlCell(Record):
    flow: HtmlFlow
    width: int
    height: int


class HtmlTable:
    """A table that is open. Pages also use tables only to arrange their parts."""

    def __init__(self, is_layout: bool) -> None:
        self.rows: list[list[_HtmlCell]] = []
        self.cell: HtmlFlow | None = None  # the one that is open
        self.is_layout = is_layout
        self.has_headings = False
        self.holds_a_table = False

    def start_row(self) -> None:
        self.rows.append([])
        self.cell = None

    def start_cell(self, attributes: dict[str, str | None]) -> None:
        if not self.rows:
            self.start_row()
        self.cell = HtmlFlow()
        width = html_count(attributes.get("colspan"), _WIDEST_CELL)
        height = html_count(attributes.get("rowspan"), HIGHEST_HTML_CELL)
        self.rows[-1].append(_HtmlCell(self.cell, width, height))

    def text(self) -> str:
        """Return it as a table, or as a paragraph for each cell if it only arranges the page."""
        builder = TableBuilder()
        blocks = []
        for row in self.rows:
            builder.start_row()
            for cell in row:
                text = "".join(cell.flow.pieces).strip()
                blocks.append(text)
                builder.add_cell(text, cell.width, cell.height)
        table = builder.table()
        if table.width < 2 or self._only_arranges(blocks):
            return "\n\n".join(filter(None, blocks))
        return table.text

    def _only_arranges(self, cells: list[str]) -> bool:
        """Say whether it holds the parts of a page, and no data."""
        if self.is_layout:
            return True
        if self.has_headings:
            return False
        return self.holds_a_table or any(re.search(_HEADING_IN_CELL, cell) for cell in cells)


def html_count(attribute: str | None, most: int) -> int:
    """Read an attribute such as `colspan` as a number from 1 to `most`."""
    digits = re.match(r"\s*([0-9]{1,6})", attribute or "")
    if not digits:
        return 1
    return min(max(int(digits[1]), 1), most)
