"""Paragraphs, tables and drawings, which Word, PowerPoint and Excel all name alike."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...base.records import Record
from ..tables import TableBuilder
from .charts import chart_text
from .equations import equation_text
from .numbering import counter_text
from .package import OfficePackage, child_value, local_name, xml_attribute

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OFFICE_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Settings, text that a tracked change has removed, reading aids, and a second form of a drawing.
_UNSEEN_OFFICE_ELEMENTS = ("pPr", "rPr", "del", "moveFrom", "rt", "Fallback")
_UNREAD_OFFICE_ELEMENTS = {
    "blip": "pictures",
    "imagedata": "pictures",
    "OLEObject": "embedded files",
    "oleObj": "embedded files",
    "altChunk": "embedded files",
    "subDoc": "embedded files",
    "videoFile": "sound or video",
    "audioFile": "sound or video",
    "contentPart": "handwriting",
}
_NOTE_MARKS = {"footnoteReference": "[^{}]", "endnoteReference": "[^e{}]"}
# What the font Symbol shows for a character's code. Any other symbol reads as unknown.
_SYMBOL_FONT = {
    0x2D: "-",
    0x44: "Δ",
    0x57: "Ω",
    0x61: "\u03b1",
    0x62: "β",
    0x6D: "µ",
    0x70: "π",
    0xA3: "≤",
    0xAE: "→",
    0xB0: "°",
    0xB1: "±",
    0xB3: "≥",
    0xB4: "\u00d7",
    0xB7: "•",
}
_LINK_FIELD = r'\s*HYPERLINK\s+"([^"]+)"'
# By how a slide's numbering starts, as "alphaLcPeriod" does, the name that Word has for it.
_SLIDE_NUMBERINGS = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
}
_WIDEST_OFFICE_CELL = 1000


class TextBlock(Record):
    """A paragraph, a table or a drawing. A heading also has its text without the marks."""

    text: str
    heading: str = ""


class PartReader:
    """Reads one part of a package. What it cannot read goes into the package's `unread`."""

    def __init__(self, package: OfficePackage, part: str) -> None:
        self._package = package
        self._part = part
        self._field_link = ""  # the target of the link that is open
        self._item_counts: dict[int, int] = {}  # in a slide's numbered list, by depth

    def text(self, element: Element | None = None) -> str:
        """Return the text below an element, or that of the whole part."""
        if element is None:
            element = self._package.tree(self._part)
        return "\n".join(block.text for block in self.blocks(element)).strip("\n")

    def blocks(self, element: Element) -> Iterator[TextBlock]:
        """Yield the paragraphs, tables and drawings below an element."""
        for child in element:
            name = local_name(child.tag)
            if name == "tbl":
                yield TextBlock(self._table_text(child) + "\n")
            elif name == "p":
                block = self.paragraph(child)
                if block.text:
                    yield block
            elif drawn := self._drawn_text(child, name):
                yield TextBlock(drawn + "\n")
            elif name not in _UNSEEN_OFFICE_ELEMENTS:
                if name == "txBody":  # each text box counts its items anew
                    self._item_counts.clear()
                yield from self.blocks(child)

    def paragraph(self, paragraph: Element) -> TextBlock:
        text = self.inline_text(paragraph).strip()
        if not text:
            return TextBlock("")
        return TextBlock(self._item_number(paragraph) + text)

    def _item_number(self, paragraph: Element) -> str:
        """Return the number before an item of a slide's list."""
        depth = int(xml_attribute(paragraph.find("{*}pPr"), "lvl") or 0)
        numbering = paragraph.find("{*}pPr/{*}buAutoNum")
        counts = self._item_counts
        # Any paragraph ends the lists at its own depth and deeper, unless it goes on with one.
        self._item_counts = {above: count for above, count in counts.items() if above < depth}
        if numbering is None:
            return ""
        first = int(numbering.get("startAt", 1))
        number = counts[depth] + 1 if depth in counts else first
        self._item_counts[depth] = number
        form = _slide_number_form(numbering.get("type", ""))
        return counter_text(number, form) + ". "

    def _table_text(self, table: Element) -> str:
        builder = TableBuilder()
        for row in _descendants_named(table, "tr"):
            if row.find("{*}trPr/{*}del") is not None:
                continue
            builder.start_row()
            builder.column = int(child_value(row, "trPr", "gridBefore") or 0)
            for cell in _descendants_named(row, "tc"):
                self._add_cell(builder, cell)
        return builder.table().text

    def _add_cell(self, builder: TableBuilder, cell: Element) -> None:
        """Add a cell, and note how it is merged.

        Word leaves out the cells that another spans to the right. A slide lists them all.
        """
        merged_down = cell.find("{*}tcPr/{*}vMerge")
        if merged_down is not None and xml_attribute(merged_down, "val") != "restart":
            builder.merge(builder.row - 1, builder.column, height=2, width=1)
        if "gridSpan" in cell.attrib or "rowSpan" in cell.attrib:
            rows = int(cell.get("rowSpan", 1))
            columns = int(cell.get("gridSpan", 1))
            builder.merge(builder.row, builder.column, height=rows, width=columns)
        width = int(child_value(cell, "tcPr", "gridSpan") or 1)
        builder.add_cell(self.text(cell).strip(), min(width, _WIDEST_OFFICE_CELL))

    def _drawn_text(self, element: Element, name: str) -> str:
        """Return the text of a chart, a diagram or a watermark, or "". Note what is unread."""
        package = self._package
        if name in _UNREAD_OFFICE_ELEMENTS:
            package.note_unread(_UNREAD_OFFICE_ELEMENTS[name])
        elif name == "chart":
            part = package.target(self._part, xml_attribute(element, "id"))
            text = chart_text(package.tree(part)) if package.has(part) else ""
            if not text:
                package.note_unread("charts")
            return text
        elif name == "relIds":  # a diagram, whose text is in a part of its own
            part = package.target(self._part, xml_attribute(element, "dm"))
            return PartReader(package, part).text() if package.has(part) else ""
        elif name == "textpath":  # a watermark, such as "Draft"
            return element.get("string", "")
        return ""

    def inline_text(self, element: Element) -> str:
        """Return the text within a paragraph, or within a piece of one."""
        return "".join(map(self._piece_text, element))

    def _piece_text(self, element: Element) -> str:
        name = local_name(element.tag)
        if name == "t":
            return element.text or ""
        if name == "r":  # a run of text in one format
            text = _formatted_run(element, self.inline_text(element))
            if text.strip() and self._is_hidden(element):
                return ""
            return text + self._link_after(text, element.find("{*}rPr/{*}hlinkClick"))
        if name == "hyperlink":
            text = self.inline_text(element)
            return text + self._link_after(text, element)
        if name in _UNSEEN_OFFICE_ELEMENTS or element.get("type") == "slidenum":
            return ""
        if name == "oMath":
            return " ".join(equation_text(element).split())
        if name == "txbxContent":  # a text box
            return f"\n{self.text(element)}\n"
        if drawn := self._drawn_text(element, name):
            return f"\n{drawn}\n"
        return _character_of(element, name) or self._field_text(element, name)

    def _is_hidden(self, run: Element) -> bool:
        """Say whether a run of text is not shown. Only Word can hide one."""
        return False

    def _field_text(self, element: Element, name: str) -> str:
        """Read any other element. A field that is a link gets its target where it ends."""
        instruction = element.text if name == "instrText" else xml_attribute(element, "instr")
        if link := re.match(_LINK_FIELD, instruction or ""):
            self._field_link = link[1]
        text = self.inline_text(element)
        is_end = name == "fldSimple" or xml_attribute(element, "fldCharType") == "end"
        if is_end and self._field_link:
            text += f" ({self._field_link})"
            self._field_link = ""
        return text

    def _link_after(self, text: str, link: Element | None) -> str:
        """Return the target to put after a link's text, or "" if the text already shows it."""
        target = self._package.link(self._part, xml_attribute(link, "id"))
        is_shown = target.removeprefix("mailto:").rstrip("/") in text
        if is_shown or not text:
            return ""
        return f" ({target})"


def _slide_number_form(scheme: str) -> str:
    for start, form in _SLIDE_NUMBERINGS.items():
        if scheme.startswith(start):
            return form
    return "decimal"


def _descendants_named(element: Element, name: str) -> Iterator[Element]:
    """Yield the nearest elements of a name. Form controls and tracked changes may wrap them."""
    for child in element:
        if local_name(child.tag) == name:
            yield child
        else:
            yield from _descendants_named(child, name)


def _character_of(element: Element, name: str) -> str:
    """Return what a symbol, a form control, a note's mark or a break shows, or else ""."""
    if name == "sym":
        if xml_attribute(element, "font") != "Symbol":
            return "\ufffd"
        code = int(xml_attribute(element, "char")[-2:], 16)  # "F0B0" stands for 0xB0
        return _SYMBOL_FONT.get(code, "\ufffd")
    if name == "checkBox":
        state = "checked" if element.find("{*}checked") is not None else "default"
        return "[x]" if is_flag_on(element, state) else "[ ]"
    if name == "ddList":  # a drop-down list
        chosen = int(child_value(element, "result") or 0)
        entries = element.findall("{*}listEntry")[chosen:]
        return xml_attribute(entries[0], "val") if entries else ""
    if name in _NOTE_MARKS:
        return note_mark(name, element)
    return _OFFICE_CHARACTERS.get(name, "")


def note_mark(reference: str, element: Element) -> str:
    """Return the mark that ties a footnote or an endnote to its place."""
    return _NOTE_MARKS[reference].format(xml_attribute(element, "id"))


def _formatted_run(run: Element, text: str) -> str:
    """Keep the formatting that changes what a text says."""
    settings = run.find("{*}rPr")
    if settings is None or not text.strip():
        return text
    if _is_struck_run(settings):
        return f"~~{text}~~"
    if not _is_raised_run(settings):
        return text
    if text.strip().isalpha() or text.startswith("[^"):  # the "th" of "4th", or a note's mark
        return text
    return f"^{text}"


def _is_struck_run(settings: Element) -> bool:
    if settings.get("strike", "noStrike") != "noStrike":  # on a slide
        return True
    return is_flag_on(settings, "strike") or is_flag_on(settings, "dstrike")


def _is_raised_run(settings: Element) -> bool:
    offset = settings.get("baseline", "0")  # on a slide
    if offset[0] not in "-0":
        return True
    return child_value(settings, "vertAlign") == "superscript"


def is_flag_on(settings: Element, name: str) -> bool:
    flag = settings.find("{*}" + name)
    return flag is not None and xml_attribute(flag, "val") not in ("0", "false", "off")
