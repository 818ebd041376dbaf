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
    **dict.fromkeys(("blip", "imagedata"), "pictures"),
    **dict.fromkeys(("OLEObject", "oleObj", "altChunk", "subDoc"), "embedded files"),
    **dict.fromkeys(("videoFile", "audioFile"), "sound or video"),
    "contentPart": "handwriting",
}
_NOTE_MARKS = {"footnoteReference": "[^{}]", "endnoteReference": "[^e{}]"}
# The font Symbol has these in the place of letters. Any other symbol reads as unknown.
_SYMBOL_FONT = dict(zip(b"-m\xb0\xb1\xb4\xb3\xa3abDpW\xb7\xae", "-µ°±\u00d7≥≤\u03b1βΔπΩ•→"))
_LINK_FIELD = r'\s*HYPERLINK\s+"([^"]+)"'
_SLIDE_NUMBERING = r"(alpha|roman)(Lc|Uc)"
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
                if name == "txBody":
                    self._item_counts.clear()
                yield from self.blocks(child)

    def paragraph(self, paragraph: Element) -> TextBlock:
        text = self.inline_text(paragraph).strip()
        return TextBlock(self._item_number(paragraph) + text if text else "")

    def _item_number(self, paragraph: Element) -> str:
        """Return the number before an item of a slide's list."""
        depth = int(xml_attribute(paragraph.find("{*}pPr"), "lvl") or 0)
        numbering = paragraph.find("{*}pPr/{*}buAutoNum")
        counts = self._item_counts
        self._item_counts = {above: count for above, count in counts.items() if above < depth}
        if numbering is None:
            return ""
        number = counts.get(depth, int(numbering.get("startAt", 1)) - 1) + 1
        self._item_counts[depth] = number
        form = "decimal"
        if scheme := re.match(_SLIDE_NUMBERING, numbering.get("type", "")):
            case = "lower" if scheme[2] == "Lc" else "upper"
            form = case + scheme[1].replace("alpha", "letter")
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
        """Word leaves out the cells that another spans to the right. A slide lists them all."""
        merged_down = cell.find("{*}tcPr/{*}vMerge")
        if merged_down is not None and xml_attribute(merged_down, "val") != "restart":
            builder.merge(builder.row - 1, builder.column, 2, 1)
        if "gridSpan" in cell.attrib or "rowSpan" in cell.attrib:
            size = int(cell.get("rowSpan", 1)), int(cell.get("gridSpan", 1))
            builder.merge(builder.row, builder.column, *size)
        width = int(child_value(cell, "tcPr", "gridSpan") or 1)
        builder.add_cell(self.text(cell).strip(), min(width, _WIDEST_OFFICE_CELL))

    def _drawn_text(self, element: Element, name: str) -> str:
        """Return the text of a chart, a diagram or a picture's description. Note what is unread."""
        package = self._package
        if name in _UNREAD_OFFICE_ELEMENTS:
            package.note_unread(_UNREAD_OFFICE_ELEMENTS[name])
        elif name == "chart":
            part = package.target(self._part, xml_attribute(element, "id"))
            text = chart_text(package.tree(part)) if package.has(part) else ""
            if not text:
                package.note_unread("charts")
            return text
        elif name == "relIds":
            part = package.target(self._part, xml_attribute(element, "dm"))
            return PartReader(package, part).text() if package.has(part) else ""
        elif name == "textpath":  # a watermark, such as "Draft"
            return element.get("string", "")
        return ""

    def inline_text(self, element: Element) -> str:
        return "".join(map(self._piece_text, element))

    def _piece_text(self, element: Element) -> str:
        name = local_name(element.tag)
        if name == "t":
            return element.text or ""
        if name == "r":
            text = _formatted_run(element, self.inline_text(element))
            return text + self._link_after(text, element.find("{*}rPr/{*}hlinkClick"))
        if name == "hyperlink":
            text = self.inline_text(element)
            return text + self._link_after(text, element)
        if name in _UNSEEN_OFFICE_ELEMENTS or element.get("type") == "slidenum":
            return ""
        if name == "oMath":
            return " ".join(equation_text(element).split())
        if name == "txbxContent":
            return f"\n{self.text(element)}\n"
        if drawn := self._drawn_text(element, name):
            return f"\n{drawn}\n"
        return _character_of(element, name) or self._field_text(element, name)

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
        target = self._package.link(self._part, xml_attribute(link, "id"))
        is_shown = target.removeprefix("mailto:").rstrip("/") in text
        return f" ({target})" if text and not is_shown else ""


def _descendants_named(element: Element, name: str) -> Iterator[Element]:
    """Yield the nearest elements of a name. Form controls and tracked changes may wrap them."""
    for child in element:
        if local_name(child.tag) == name:
            yield child
        else:
            yield from _descendants_named(child, name)


def _character_of(element: Element, name: str) -> str:
    if name == "sym":
        is_known = xml_attribute(element, "font") == "Symbol"
        code = int(xml_attribute(element, "char")[-2:], 16) if is_known else 0
        return _SYMBOL_FONT.get(code, "\ufffd")
    if name == "checkBox":
        state = "checked" if element.find("{*}checked") is not None else "default"
        return "[x]" if _is_on(element, state) else "[ ]"
    if name == "ddList":
        entries = element.findall("{*}listEntry")[int(child_value(element, "result") or 0) :]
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
    if _is_on(settings, "vanish"):
        return ""
    is_struck_on_a_slide = settings.get("strike", "noStrike") != "noStrike"
    if is_struck_on_a_slide or _is_on(settings, "strike") or _is_on(settings, "dstrike"):
        return f"~~{text}~~"
    is_raised_on_a_slide = settings.get("baseline", "0")[0] not in "-0"
    is_raised = is_raised_on_a_slide or child_value(settings, "vertAlign") == "superscript"
    if is_raised and not (text.strip().isalpha() or text.startswith("[^")):
        return f"^{text}"
    return text


def _is_on(settings: Element, name: str) -> bool:
    flag = settings.find("{*}" + name)
    return flag is not None and xml_attribute(flag, "val") not in ("0", "false", "off")
