"""The text of Word and PowerPoint files, which name paragraphs and tables alike."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from .package import OfficePackage, local_name, relation_id, xml_attribute
from .sections import Section, sections_by_heading

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OFFICE_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Settings, text that a tracked change has removed, reading aids, and a second form of a drawing.
_UNSEEN_OFFICE_ELEMENTS = ("pPr", "rPr", "del", "moveFrom", "rt", "Fallback")
_FORMULA_PARTS = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "√({})"}
_HEADING_STYLE = r"(?i)heading ([1-9])|title"
_DEEPEST_HEADING = 6
_WORD_EXTRAS = ("footnotes", "endnotes", "comments", "header", "footer")


def word_sections(package: OfficePackage, main: str) -> list[Section]:
    """Return the text under each heading, and then the notes, comments, headers and footers."""
    levels = _heading_levels(package, main)
    sections = sections_by_heading("\n".join(_office_lines(package.tree(main), levels)))
    for kind in _WORD_EXTRAS:
        parts = package.related(main, kind).values()
        texts = dict.fromkeys(_office_text(package.tree(part)) for part in parts)
        sections += [Section(kind, text) for text in texts if text]
    return sections


def slide_sections(package: OfficePackage, main: str) -> list[Section]:
    """Return each slide's text, with its diagrams and the speaker's notes."""
    slides = package.related(main, "slide")
    sections = []
    for number, entry in enumerate(package.tree(main).iterfind("{*}sldIdLst/{*}sldId"), 1):
        slide = slides[relation_id(entry)]
        parts = [slide]
        for kind in ("diagramData", "notesSlide"):
            parts += package.related(slide, kind).values()
        texts = (_office_text(package.tree(part)) for part in parts)
        sections.append(Section(f"slide {number}", "\n".join(filter(None, texts))))
    return sections


def _heading_levels(package: OfficePackage, main: str) -> dict[str, int]:
    """Return the level of each heading style by its id, which is in the writer's language."""
    levels = {}
    for part in package.related(main, "styles").values():
        for style in package.tree(part).iterfind("{*}style"):
            name = xml_attribute(style.find("{*}name"), "val")
            if heading := re.fullmatch(_HEADING_STYLE, name):
                level = min(int(heading[1] or 1), _DEEPEST_HEADING)
                levels[xml_attribute(style, "styleId")] = level
    return levels


def _office_text(element: Element) -> str:
    return "\n".join(_office_lines(element, {}))


def _office_lines(element: Element, levels: Mapping[str, int]) -> Iterator[str]:
    """Yield each paragraph and each table row below an element, with headings as in Markdown."""
    for child in element:
        name = local_name(child.tag)
        if name == "tr":
            yield " | ".join(_row_cells(child))
        elif name == "p":
            text = "".join(_inline_texts(child)).strip()
            if text:
                yield _paragraph_mark(child, levels) + text
        elif name not in _UNSEEN_OFFICE_ELEMENTS:
            yield from _office_lines(child, levels)


def _row_cells(element: Element) -> Iterator[str]:
    """Yield a row's cells. One that spans columns is followed by empty ones, so the rest align."""
    for child in element:
        if local_name(child.tag) != "tc":
            yield from _row_cells(child)
            continue
        yield _office_text(child).replace("\n", " / ")
        span = xml_attribute(child.find("{*}tcPr/{*}gridSpan"), "val")
        yield from [""] * (int(span[:2] or 1) - 1)


def _paragraph_mark(paragraph: Element, levels: Mapping[str, int]) -> str:
    style = xml_attribute(paragraph.find("{*}pPr/{*}pStyle"), "val")
    if style in levels:
        return "#" * levels[style] + " "
    return "" if paragraph.find("{*}pPr/{*}numPr") is None else "- "


def _inline_texts(element: Element) -> Iterator[str]:
    for child in element:
        name = local_name(child.tag)
        if name == "t":
            yield child.text or ""
        elif name in _OFFICE_CHARACTERS:
            yield _OFFICE_CHARACTERS[name]
        elif name in _FORMULA_PARTS:
            inner = "".join(_inline_texts(child))
            yield _FORMULA_PARTS[name].format(inner) if inner else ""
        elif name == "txbxContent":
            yield f"\n{_office_text(child)}\n"
        elif name not in _UNSEEN_OFFICE_ELEMENTS and child.get("type") != "slidenum":
            yield from _inline_texts(child)
