"""The text of an Excel file: each sheet as rows of the values that it shows."""

from __future__ import annotations

import contextlib
import re
from typing import TYPE_CHECKING

from .number_formats import BUILT_IN_NUMBER_FORMATS, shown_number
from .package import OfficePackage, relation_id, xml_attribute
from .sections import Section, table_section

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_ESCAPED_IN_CELL = r"_x([0-9A-Fa-f]{4})_"
_CELL_BORDER = " | "
_LETTERS = 26


class WorkbookReader:
    def __init__(self, package: OfficePackage, main: str) -> None:
        self._package = package
        self._main = main
        self._workbook = package.tree(main)
        settings = self._workbook.find("{*}workbookPr")
        self._counts_from_1904 = xml_attribute(settings, "date1904") in ("1", "true")
        self._strings = [
            _cell_string(item)
            for part in package.related(main, "sharedStrings").values()
            for item in package.elements(part, "si")
        ]
        self._formats = dict(enumerate(self._style_formats()))
        self._size = 0  # of the text so far: one shared string can fill a million cells

    def _style_formats(self) -> list[str]:
        """Return the number format of each cell style."""
        for part in self._package.related(self._main, "styles").values():
            styles = self._package.tree(part)
            codes = dict(BUILT_IN_NUMBER_FORMATS)
            for own in styles.iterfind("{*}numFmts/{*}numFmt"):
                codes[int(own.attrib["numFmtId"])] = own.attrib["formatCode"]
            used = styles.iterfind("{*}cellXfs/{*}xf")
            return [codes.get(int(style.get("numFmtId", 0)), "General") for style in used]
        return []

    def sections(self) -> list[Section]:
        parts = self._package.related(self._main, "worksheet")
        sections = []
        for sheet in self._workbook.iterfind("{*}sheets/{*}sheet"):
            if part := parts.get(relation_id(sheet)):  # a chart's sheet has no cells
                hidden = "" if sheet.get("state", "visible") == "visible" else " (hidden)"
                place = f"sheet {sheet.get('name')}{hidden}"
                sections.append(table_section(place, self._sheet_text(part), r" \| "))
                if comments := self._comments_on(part):
                    sections.append(Section(f"comments on {place}", comments))
        return sections

    def _comments_on(self, sheet: str) -> str:
        return "\n".join(
            f"{comment.get('ref')}: {''.join(map(_cell_string, comment.iterfind('{*}text')))}"
            for part in self._package.related(sheet, "comments").values()
            for comment in self._package.elements(part, "comment")
        )

    def _sheet_text(self, part: str) -> str:
        """Return the rows, without those rows and columns that are empty."""
        rows = [cells for row in self._package.elements(part, "row") if (cells := self._cells(row))]
        used = sorted({column for cells in rows for column in cells})
        places = {column: place for place, column in enumerate(used)}
        lines = []
        for cells in rows:
            columns = used[: places[max(cells)] + 1]
            self._count(len(_CELL_BORDER) * len(columns))
            lines.append(_CELL_BORDER.join(cells.get(column, "") for column in columns))
        return "\n".join(lines)

    def _count(self, characters: int) -> None:
        self._size += characters
        self._package.check_size(self._size)

    def _cells(self, row: Element) -> dict[int, str]:
        """Return the texts of a row's cells by column."""
        cells = {}
        column = 0
        for cell in row.iterfind("{*}c"):
            column = _column_number(cell.get("r", "")) or column + 1
            text = self._shown(cell).strip()
            self._count(len(text))
            if text:
                cells[column] = " / ".join(text.splitlines())
        return cells

    def _shown(self, cell: Element) -> str:
        kind = cell.get("t", "n")
        if kind == "inlineStr":
            return "".join(map(_cell_string, cell.iterfind("{*}is")))
        value = cell.findtext("{*}v")
        if not value:  # a formula has none until a spreadsheet program has calculated it
            formula = cell.findtext("{*}f") if kind != "str" else ""
            return f"={formula}" if formula else ""
        if kind == "s":
            return self._strings[int(value)]
        if kind == "b":
            return "TRUE" if value in ("1", "true") else "FALSE"
        if kind == "n":
            code = self._formats.get(int(cell.get("s", 0)), "General")
            with contextlib.suppress(ArithmeticError, ValueError):  # such as a date out of range
                return shown_number(float(value), code, self._counts_from_1904)
        return value


def _cell_string(item: Element) -> str:
    """Return a text that may be in runs, without the phonetic guide that Japanese ones have."""
    pieces = [*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")]
    text = "".join(piece.text or "" for piece in pieces)
    return re.sub(_ESCAPED_IN_CELL, lambda found: chr(int(found[1], 16)), text)


def _column_number(reference: str) -> int:
    """Return 28 for "AB7", and 0 for ""."""
    number = 0
    for letter in reference.rstrip("0123456789")[:3]:
        number = number * _LETTERS + ord(letter.upper()) - ord("A") + 1
    return number
