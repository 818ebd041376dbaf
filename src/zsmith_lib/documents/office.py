"""The text of Word and PowerPoint files, which name paragraphs and tables alike."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from .package import OfficePackage, local_name, relation_id, xml_attribute
from .sections import LONGEST_PLACE, PASSAGE_CHARACTERS, Section, table_section

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OFFICE_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Settings, text that a tracked change has removed, reading aids, and a second form of a drawing.
_UNSEEN_OFFICE_ELEMENTS = ("pPr", "rPr", "del", "moveFrom", "rt", "Fallback")
_FORMULA_PARTS = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "√({})"}
# The font Symbol has these in the place of letters. Any other symbol reads as unknown.
_SYMBOL_FONT = dict(zip(b"-m\xb0\xb1\xb4\xb3\xa3abDpW\xb7\xae", "-µ°±\u00d7≥≤\u03b1βΔπΩ•→"))
_HEADING_STYLE = r"(?i)heading ([1-9])|title"
_DEEPEST_HEADING = 6
_WORD_EXTRAS = ("footnotes", "endnotes", "comments", "header", "footer")


def word_sections(package: OfficePackage, main: str) -> list[Section]:
    """Return the text under each heading, and then the notes, comments, headers and footers."""
    levels = _heading_levels(package, main)
    sections = list(_body_sections(_office_blocks(package.tree(main), levels)))
    for kind in _WORD_EXTRAS:
        parts = package.related(main, kind).values()
        texts = dict.fromkeys(_office_text(package.tree(part)) for part in parts)
        sections += [Section(kind, text) for text in texts if text]
    return sections


def _body_sections(blocks: Iterator[tuple[str, str]]) -> Iterator[Section]:
    """Start a section at each heading. A long table is one too, so that its header is repeated."""
    place = ""
    texts: list[str] = []
    has_body = False
    for kind, text in blocks:
        is_long_table = kind == "table" and len(text) > PASSAGE_CHARACTERS
        if texts and (is_long_table or (kind == "heading" and has_body)):
            yield Section(place, "\n".join(texts), is_heading=True)
            texts = []
        has_body = kind != "heading"
        if kind == "heading":
            place = " ".join(text.split()[1:])[:LONGEST_PLACE]
        if is_long_table:
            yield table_section(place, text, r" \| ")._replace(is_heading=True)
        else:
            texts.append(text)
    if texts:
        yield Section(place, "\n".join(texts), is_heading=True)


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
    return "\n".join(text for _, text in _office_blocks(element, {}))


def _office_blocks(element: Element, levels: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    """Yield each "heading", "paragraph" and "table" below an element, with its text."""
    for child in element:
        name = local_name(child.tag)
        if name == "tbl":
            yield "table", _office_text(child)
        elif name == "tr":
            yield "table", " | ".join(_row_cells(child))
        elif name == "p":
            mark = _paragraph_mark(child, levels)
            if text := "".join(_inline_texts(child)).strip():
                yield "heading" if "#" in mark else "paragraph", mark + text
        elif name not in _UNSEEN_OFFICE_ELEMENTS:
            yield from _office_blocks(child, levels)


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
        elif name == "sym":
            is_known = xml_attribute(child, "font") == "Symbol"
            code = int(xml_attribute(child, "char")[-2:], 16) if is_known else 0
            yield _SYMBOL_FONT.get(code, "\ufffd")
        elif name == "checkBox":
            state = "checked" if child.find("{*}checked") is not None else "default"
            yield "[x]" if _is_on(child, state) else "[ ]"
        elif name == "r" or name in _FORMULA_PARTS:
            inner = "".join(_inline_texts(child))
            form = _FORMULA_PARTS.get(name) or _form_of_run(child, inner)
            yield form.format(inner) if inner else ""
        elif name == "txbxContent":
            yield f"\n{_office_text(child)}\n"
        elif name not in _UNSEEN_OFFICE_ELEMENTS and child.get("type") != "slidenum":
            yield from _inline_texts(child)


def _form_of_run(run: Element, text: str) -> str:
    """Return a template that keeps the formatting which changes what a text says."""
    settings = run.find("{*}rPr")
    if settings is None:
        return "{}"
    if _is_on(settings, "vanish"):
        return ""
    is_struck = settings.get("strike", "noStrike") != "noStrike"  # as a slide has it
    if is_struck or _is_on(settings, "strike") or _is_on(settings, "dstrike"):
        return "~~{}~~"
    is_raised = xml_attribute(settings.find("{*}vertAlign"), "val") == "superscript"
    is_raised = is_raised or settings.get("baseline", "0")[0] not in "-0"
    return "^{}" if is_raised and not text.strip().isalpha() else "{}"


def _is_on(settings: Element, name: str) -> bool:
    flag = settings.find("{*}" + name)
    return flag is not None and xml_attribute(flag, "val") not in ("0", "false", "off")
