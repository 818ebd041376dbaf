"""The text of an Excel file: each sheet as rows of the values that it shows."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..sections import Document, Section, Sheet
from ..tables import Table, TableBuilder, shown_value
from .number_formats import BUILT_IN_NUMBER_FORMATS, exact_value, shown_number
from .office import PartReader
from .package import OfficePackage, local_name, relation_id, xml_attribute

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_ESCAPED_IN_CELL = r"_x([0-9A-Fa-f]{4})_"  # such as "_x000D_" for a carriage return
_CELL_REFERENCE = r"\$?([A-Za-z]{1,3})\$?([0-9]+)"  # such as "B7" or "$B$7"
_PRINT_CODE = r'&"[^"]*"|&K.{6}|&[0-9]+|&[^&]'  # a font, a colour, a size, a page number
_LETTERS = 26
_SHEET_ELEMENTS = ("row", "col", "mergeCell", "hyperlink", "oddHeader", "oddFooter", "oleObject")
_TRUE_IN_XML = ("1", "true")


def read_workbook(package: OfficePackage, main: str) -> Document:
    return _WorkbookReader(package, main).document()


class _WorkbookReader:
    def __init__(self, package: OfficePackage, main: str) -> None:
        self._package = package
        self._main = main
        self._workbook = package.tree(main)
        settings = self._workbook.find("{*}workbookPr")
        self._counts_from_1904 = xml_attribute(settings, "date1904") in _TRUE_IN_XML
        self._strings: list[str] = []
        for part in package.related(main, "sharedStrings"):
            self._strings += [_cell_string(item) for item in package.elements(part, ["si"])]
        self._formats = dict(enumerate(self._style_formats()))
        self._size = 0  # of the text so far: one shared string can fill a million cells

    def _style_formats(self) -> list[str]:
        """Return the number format of each cell style."""
        for part in self._package.related(self._main, "styles"):
            styles = self._package.tree(part)
            codes = dict(BUILT_IN_NUMBER_FORMATS)
            for own in styles.iterfind("{*}numFmts/{*}numFmt"):
                codes[int(own.attrib["numFmtId"])] = own.get("formatCode", "General")
            used = styles.iterfind("{*}cellXfs/{*}xf")
            return [codes.get(int(style.get("numFmtId") or 0), "General") for style in used]
        return []

    def document(self) -> Document:
        package = self._package
        sections = []
        sheets = []
        for entry in self._workbook.iterfind("{*}sheets/{*}sheet"):
            name = entry.get("name", "")
            state = entry.get("state", "visible")
            part = package.target(self._main, relation_id(entry))
            if state == "veryHidden":  # Excel's own menus do not show that it exists
                package.note_unread("sheets that only a macro can show")
            elif not package.has(part):
                package.note_unread(f"sheet {name}, which is missing from the file")
            else:
                place = f"sheet {name}"
                if state != "visible":
                    place += " (hidden)"
                table, extras = self._read_sheet(part)
                sheet = Sheet(place, name, table)
                sheets.append(sheet)
                sections.append(sheet.section)
                for kind, lines in extras.items():
                    text = "\n".join(filter(None, lines))
                    if text:
                        sections.append(Section(f"{kind} on {place}", text))
        return Document(sections, package.unread, sheets)

    def _read_sheet(self, part: str) -> tuple[Table, dict[str, list[str]]]:
        """Return a sheet's cells, and the lines of what else it has, by their kind."""
        package = self._package
        builder = TableBuilder()
        links = []
        margins = []
        for element in package.elements(part, _SHEET_ELEMENTS):
            name = local_name(element.tag)
            if name == "row":
                self._add_row(builder, element)
            elif name == "col" and element.get("hidden") in _TRUE_IN_XML:
                first = int(element.attrib["min"])
                last = int(element.attrib["max"])
                builder.hidden_columns.append(range(first, last + 1))
            elif name == "mergeCell":
                _merge_cells(builder, element.get("ref", ""))
            elif name == "hyperlink":
                url = package.link(part, xml_attribute(element, "id"))
                if url:
                    links.append(f"{element.get('ref')}: {url}")
            elif name in ("oddHeader", "oddFooter"):
                text = re.sub(_PRINT_CODE, " ", element.text or "")
                margins.append(" ".join(text.split()))
            elif name == "oleObject":
                package.note_unread("embedded files")
        drawings = package.related(part, "drawing")
        return builder.table(), {
            "comments": list(self._comments_on(part)),
            "drawings": [PartReader(package, drawing).text() for drawing in drawings],
            "links": links,
            "header and footer": margins,
        }

    def _comments_on(self, sheet: str) -> Iterator[str]:
        for part in self._package.related(sheet, "comments"):
            for comment in self._package.elements(part, ["comment"]):
                text = "".join(map(_cell_string, comment.iterfind("{*}text")))
                yield f"{comment.get('ref')}: {text}"

    def _add_row(self, builder: TableBuilder, row: Element) -> None:
        builder.start_row(int(row.get("r") or 0))
        column = 0
        for cell in row.iterfind("{*}c"):
            if reference := re.match(_CELL_REFERENCE, cell.get("r", "")):
                column = _column_number(reference[1])
                builder.row = int(reference[2])
            else:
                column += 1
            text = self._shown(cell)
            self._size += len(text)
            builder.put(column, text)
        self._package.check_size(self._size)
        if row.get("hidden") in _TRUE_IN_XML:
            builder.hidden_rows.add(builder.row)

    def _shown(self, cell: Element) -> str:
        """Return the text that a cell shows."""
        # Its type is a number (n), a shared string (s), a boolean (b), an error (e), a formula's
        # text (str) or a text within the cell (inlineStr).
        kind = cell.get("t") or "n"
        if kind == "inlineStr":
            return "".join(map(_cell_string, cell.iterfind("{*}is"))).strip()
        value = cell.findtext("{*}v", "").strip()
        if not value:
            formula = cell.findtext("{*}f")
            if formula is None or kind == "str":  # an empty text is a result too
                return ""
            self._package.note_unread("the results of formulas; open the file and save it again")
            return f"={formula}"
        if kind == "s":
            return self._strings[int(value)].strip()
        if kind == "b":
            return "TRUE" if value in _TRUE_IN_XML else "FALSE"
        if kind == "n":
            style = int(cell.get("s") or 0)
            return self._shown_number(value, self._formats.get(style, "General"))
        if kind == "e" and cell.get("vm"):  # the error stands in for a picture in the cell
            self._package.note_unread("pictures")
        return value

    def _shown_number(self, value: str, code: str) -> str:
        with contextlib.suppress(ArithmeticError, ValueError):  # such as a date out of range
            number = float(value)
            shown = shown_number(number, code, self._counts_from_1904) or value
            return shown_value(shown, exact_value(number, code, self._counts_from_1904))
        return value


def _merge_cells(builder: TableBuilder, area: str) -> None:
    """Merge an area such as "A1:C2"."""
    corners = re.fullmatch(f"{_CELL_REFERENCE}:{_CELL_REFERENCE}", area)
    if corners:
        left = _column_number(corners[1])
        top = int(corners[2])
        right = _column_number(corners[3])
        bottom = int(corners[4])
        builder.merge(top, left, height=bottom - top + 1, width=right - left + 1)


def _cell_string(item: Element) -> str:
    """Return a text that may be in runs, without the phonetic guide that Japanese ones have."""
    pieces = [*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")]
    text = "".join(piece.text or "" for piece in pieces)
    return re.sub(_ESCAPED_IN_CELL, lambda found: chr(int(found[1], 16)), text)


def _column_number(letters: str) -> int:
    """Return 28 for "AB"."""
    number = 0
    for letter in letters.upper():
        number = number * _LETTERS + ord(letter) - ord("A") + 1
    return number
