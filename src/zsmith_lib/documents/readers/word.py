"""The text of a Word file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..sections import Document, HeadedParts, Section
from .numbering import ListCounters
from .office import PartReader, TextBlock, is_flag_on, note_mark
from .package import OfficePackage, child_value, xml_attribute

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_HEADING_STYLE = r"(?i)heading ([1-9])|title"
_DEEPEST_HEADING = 6
_DEEPEST_STYLES = 20  # styles may be based on each other in a circle


def read_word(package: OfficePackage, main: str) -> Document:
    """Return the text under each heading, and then the notes, comments, headers and footers."""
    styles = _WordStyles(package, main)
    body = HeadedParts()
    for block in _WordPartReader(package, main, styles).blocks(package.tree(main)):
        body.add(block.text, block.heading)
    sections = body.sections()
    for kind in ("footnotes", "endnotes", "comments", "header", "footer"):
        texts = []
        for part in package.related(main, kind):
            reader = _WordPartReader(package, part, styles)
            if kind.endswith("notes"):
                texts.append("\n".join(_notes_in(package.tree(part), kind, reader)))
            else:
                texts.append(reader.text())
        distinct = dict.fromkeys(texts)  # several headers often have one text
        sections += [Section(kind, text) for text in distinct if text]
    return Document(sections, package.unread)


def _notes_in(root: Element, kind: str, reader: PartReader) -> Iterator[str]:
    """Yield each of the "footnotes" or "endnotes" with its mark, as in "[^2]: Until May"."""
    reference = "footnoteReference" if kind == "footnotes" else "endnoteReference"
    for note in root:
        if text := reader.text(note):
            yield f"{note_mark(reference, note)}: {text}"


class _WordStyles:
    """What a paragraph's style says of it. A style's id is in the writer's language."""

    def __init__(self, package: OfficePackage, main: str) -> None:
        self._styles: dict[str, Element] = {}
        for part in package.related(main, "styles"):
            for style in package.tree(part).iterfind("{*}style"):
                self._styles[xml_attribute(style, "styleId")] = style
        numbering_parts = package.related(main, "numbering")
        self._counters = ListCounters(map(package.tree, numbering_parts))

    def heading_level(self, paragraph: Element) -> int:
        """Return a heading's level, from 1, or 0 for any other paragraph."""
        style = self._styles.get(child_value(paragraph, "pPr", "pStyle"))
        heading = re.fullmatch(_HEADING_STYLE, child_value(style, "name"))
        if not heading:
            return 0
        level = int(heading[1] or 1)  # a title has no number
        return min(level, _DEEPEST_HEADING)

    def next_label(self, paragraph: Element) -> str:
        """Count a paragraph, and return its number or bullet if it has one."""
        number = self._inherited(paragraph, "numId")
        if number in ("", "0"):
            return ""
        style = child_value(paragraph, "pPr", "pStyle")
        depth = self._inherited(paragraph, "ilvl") or self._counters.depth_of_style(number, style)
        return self._counters.next_label(number, int(depth))

    def _inherited(self, paragraph: Element, setting: str) -> str:
        """Return a numbering setting of a paragraph, or else of the nearest style that has it."""
        value = child_value(paragraph, "pPr", "numPr", setting)
        for style in self._lineage(child_value(paragraph, "pPr", "pStyle")):
            value = value or child_value(style, "pPr", "numPr", setting)
        return value

    def hides(self, run: Element, paragraph_style: str) -> bool:
        """Say whether a run is hidden. Its own format decides, or else the nearest style's."""
        run_style = child_value(run, "rPr", "rStyle")
        for holder in (run, *self._lineage(run_style), *self._lineage(paragraph_style)):
            for settings in holder.iterfind("{*}rPr[{*}vanish]"):
                return is_flag_on(settings, "vanish")
        return False

    def _lineage(self, style_id: str) -> Iterator[Element]:
        """Yield a style, and then those that it is based on."""
        for _ in range(_DEEPEST_STYLES):
            style = self._styles.get(style_id)
            if style is None:
                return
            yield style
            style_id = child_value(style, "basedOn")


class _WordPartReader(PartReader):
    def __init__(self, package: OfficePackage, part: str, styles: _WordStyles) -> None:
        super().__init__(package, part)
        self._styles = styles
        self._paragraph_style = ""  # of the paragraph that is being read

    def _is_hidden(self, run: Element) -> bool:
        return self._styles.hides(run, self._paragraph_style)

    def paragraph(self, paragraph: Element) -> TextBlock:
        # A tracked change that removes a paragraph's mark takes its number away too.
        is_removed = paragraph.find("{*}pPr/{*}rPr/{*}del") is not None
        label = "" if is_removed else self._styles.next_label(paragraph)
        outer_style = self._paragraph_style  # a text box has paragraphs within a paragraph
        self._paragraph_style = child_value(paragraph, "pPr", "pStyle")
        text = self.inline_text(paragraph).strip()
        self._paragraph_style = outer_style
        if not text:
            return TextBlock("")
        text = f"{label} {text}".lstrip()
        if level := self._styles.heading_level(paragraph):
            return TextBlock(f"{'#' * level} {text}", heading=text)
        return TextBlock(text)
