"""A web page as readable text: headings, lists, tables and links, without the machinery."""

from __future__ import annotations

import contextlib
import re

from ...base.records import Record
from ...core.scope import check_cancelled
from ..sections import Document, sections_by_heading
from ..tables import TableBuilder

_UNSEEN_ELEMENTS = ("script", "style", "noscript", "template", "svg", "select", "iframe")
_HEADING_ELEMENTS = ("h1", "h2", "h3", "h4", "h5", "h6")
_PARAGRAPH_ELEMENTS = ("p", "ul", "ol", "dl", "blockquote", "hr", "title")
_LINE_ELEMENTS = "div section article header footer nav main dt dd figure figcaption form aside"
# What an element starts and ends with.
_ELEMENT_MARKS = {
    **dict.fromkeys(_PARAGRAPH_ELEMENTS, ("\n\n", "\n\n")),
    **dict.fromkeys((*_LINE_ELEMENTS.split(), "summary", "caption", "address"), ("\n", "\n")),
    **{tag: (f"\n\n{'#' * int(tag[1])} ", "\n\n") for tag in _HEADING_ELEMENTS},
    **dict.fromkeys(("s", "del", "strike"), ("~~", "~~")),
    **dict.fromkeys(("td", "th"), (" ", " ")),  # outside a table
    "tr": ("\n", "\n"),
    "li": ("\n- ", "\n"),
    "br": ("\n", ""),
    "sup": ("^", ""),
    "pre": ("\n\n```\n", "\n```\n\n"),
}
_NO_ELEMENT_MARKS = ("", "")
_EMPTY_ELEMENTS = ("img", "input", "br", "hr", "meta", "link", "col", "wbr")
_HIDING_STYLE = r"(?i)display\s*:\s*none|visibility\s*:\s*hidden"
_UNREAD_ELEMENTS = {"svg": "pictures", "iframe": "embedded pages"}
_HTML_CHUNK_CHARACTERS = 256 * 1024
_WIDEST_CELL = 1000  # columns; the limits that browsers have
_HIGHEST_CELL = 65534
_DEEPEST_TABLES = 32


class _Flow:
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
        if mark != " " or not self.ending[-1].isspace():
            self.add(mark[min(breaks, present) :])
        if mark.endswith(("- ", ". ")):
            self._follows_a_bullet = True


class _HtmlCell(Record):
    flow: _Flow
    width: int
    height: int


class _HtmlTable:
    """A table that is open. Pages also use tables only to arrange their parts."""

    def __init__(self, is_layout: bool) -> None:
        self.rows: list[list[_HtmlCell]] = []
        self.cell: _Flow | None = None
        self.is_layout = is_layout
        self.has_headings = False
        self.holds_a_table = False

    def start_row(self) -> None:
        self.rows.append([])
        self.cell = None

    def start_cell(self, attributes: dict[str, str | None]) -> None:
        if not self.rows:
            self.start_row()
        self.cell = _Flow()
        width = _span_of(attributes.get("colspan"), _WIDEST_CELL)
        height = _span_of(attributes.get("rowspan"), _HIGHEST_CELL)
        self.rows[-1].append(_HtmlCell(self.cell, width, height))

    def text(self) -> str:
        builder = TableBuilder()
        blocks = []
        for row in self.rows:
            builder.start_row()
            for flow, width, height in row:
                blocks.append("".join(flow.pieces).strip())
                builder.add_cell(blocks[-1], width, height)
        table = builder.table()
        has_chapters = any(re.search(r"(?m)^#+ .*\n\n", block) for block in blocks)
        has_page_parts = self.holds_a_table or has_chapters
        if self.is_layout or table.width < 2 or (has_page_parts and not self.has_headings):
            return "\n\n".join(filter(None, blocks))
        return table.text


def _span_of(attribute: str | None, most: int) -> int:
    digits = re.match(r"\s*([0-9]{1,6})", attribute or "")
    return min(max(int(digits[1]), 1), most) if digits else 1


def _is_hidden_element(tag: str, attributes: dict[str, str | None]) -> bool:
    if tag in _EMPTY_ELEMENTS:
        return False
    style = attributes.get("style") or ""
    return "hidden" in attributes or bool(re.search(_HIDING_STYLE, style))


class _PageText:
    """Collects a page's text from the events of an HTML parser."""

    def __init__(self, url: str) -> None:
        self.unread: dict[str, None] = {}
        self._url = url
        self._page = _Flow()
        self._tables: list[_HtmlTable] = []
        self._next_items: list[int | None] = []  # for each open list; None if it has bullets
        self._unseen = ""  # the element whose content is being skipped
        self._hidden: list[str] = []  # an element that is not shown, and those like it within
        self._hidden_has_text = False
        self._in_pre = False
        self._link_target = ""
        self._link_has_text = False
        # Among the page's pieces, where each tag first opens and, under "/tag", where it last ends.
        self._positions: dict[str, int] = {}

    @property
    def _flow(self) -> _Flow:
        """What stands in a table but in no cell comes before the table, as browsers show it."""
        for table in reversed(self._tables):
            if table.cell:
                return table.cell
        return self._page

    def start(self, tag: str, pairs: list[tuple[str, str | None]]) -> None:
        if self._unseen:
            return
        if tag in _UNSEEN_ELEMENTS:
            self._unseen = tag
            if tag in _UNREAD_ELEMENTS:
                self.unread[_UNREAD_ELEMENTS[tag]] = None
            return
        attributes = dict(pairs)
        self._positions.setdefault(tag, len(self._page.pieces))
        if tag in self._hidden or (not self._hidden and _is_hidden_element(tag, attributes)):
            self._hidden.append(tag)
        if self._start_in_table(tag, attributes):
            return
        self._flow.mark(self._opening(tag, attributes))
        if tag == "pre":
            self._in_pre = True
        elif tag == "a":
            self._link_target = attributes.get("href") or ""
            self._link_has_text = False
        elif tag == "base":
            self._url = self._resolved(attributes.get("href") or "") or self._url
        elif tag == "img":
            self.unread["pictures"] = None
            self.data(f" {attributes.get('alt')} " if attributes.get("alt") else "")
        elif tag == "input" and attributes.get("type") in ("checkbox", "radio"):
            self.data(" [x] " if "checked" in attributes else " [ ] ")

    def _opening(self, tag: str, attributes: dict[str, str | None]) -> str:
        if tag in ("ul", "ol"):
            first = _span_of(attributes.get("start"), _HIGHEST_CELL)
            self._next_items.append(first if tag == "ol" else None)
        elif tag == "li" and self._next_items and (number := self._next_items[-1]):
            self._next_items[-1] = number + 1
            return f"\n{number}. "
        return _ELEMENT_MARKS.get(tag, _NO_ELEMENT_MARKS)[0]

    def _start_in_table(self, tag: str, attributes: dict[str, str | None]) -> bool:
        """Say whether the element is a part of a table, which needs nothing else."""
        table = self._tables[-1] if self._tables else None
        if table and tag == "table":
            table.holds_a_table = True
        if tag == "table" and len(self._tables) < _DEEPEST_TABLES:
            self._tables.append(_HtmlTable(attributes.get("role") == "presentation"))
        elif table and tag == "tr":
            table.start_row()
        elif table and tag in ("td", "th"):
            table.has_headings |= tag == "th"
            table.start_cell(attributes)
        else:
            return False
        return True

    def end(self, tag: str) -> None:
        if self._unseen:
            if tag == self._unseen:
                self._unseen = ""
            return
        if tag in self._hidden:
            self._hidden.pop()
            if self._hidden_has_text and not self._hidden:
                self._flow.add(")")
                self._hidden_has_text = False
        if self._tables and tag == "table":
            self._close_table()
        elif self._tables and tag in ("td", "th", "tr"):
            self._tables[-1].cell = None
        else:
            if tag == "pre":
                self._in_pre = False
            elif tag == "a":
                self._close_link()
            elif tag in ("ul", "ol"):
                del self._next_items[-1:]
            self._flow.mark(_ELEMENT_MARKS.get(tag, _NO_ELEMENT_MARKS)[1])
        self._positions["/" + tag] = len(self._page.pieces)

    def _close_table(self) -> None:
        text = self._tables.pop().text()
        self._flow.mark("\n\n")
        self._flow.add(text)
        self._flow.mark("\n\n")

    def data(self, text: str) -> None:
        if self._unseen:
            return
        flow = self._flow
        if not self._in_pre:
            text = re.sub(r"\s+", " ", text)
            if flow.ending[-1].isspace():
                text = text.lstrip()
        if self._hidden and text.strip() and not self._hidden_has_text:
            self._hidden_has_text = True
            text = f"(hidden: {text}"
        self._link_has_text |= bool(text)
        flow.add(text)

    def _resolved(self, target: str) -> str:
        """Return a link's absolute URL, or an empty text if it is malformed."""
        from urllib.parse import urljoin

        with contextlib.suppress(ValueError):
            return urljoin(self._url, target.strip())
        return ""

    def _close_link(self) -> None:
        """Put a link's URL after its text, if it has text and leads to another web page."""
        target = self._link_target
        self._link_target = ""
        if not self._link_has_text or self._in_pre or not target or target.startswith("#"):
            return
        url = self._resolved(target)
        if url.startswith(("http:", "https:")):
            self._flow.mark(" ")
            self._flow.add(f"({url})")

    def text(self, whole: bool) -> str:
        """Return the page's text.

        Unless `whole`, a page that marks its main part gives only that and the title: menus would
        fill the limit.
        """
        while self._tables:
            self._close_table()
        pieces = self._page.pieces
        main_start = self._positions.get("main", len(pieces))
        main_end = self._positions.get("/main")
        main = "".join(pieces[main_start:main_end])
        if main.strip() and not whole:
            title_end = min(self._positions.get("/title", 0), main_start)
            pieces = [*pieces[:title_end], main.lstrip("\n")]
        lines = "".join(pieces).split("\n")
        return "\n".join(line.rstrip() for line in lines).strip()


def html_to_text(markup: str, url: str) -> str:
    """Return a page's main part as readable text. Its links are resolved against `url`."""
    return _parsed_page(markup, url).text(whole=False)


def read_html(markup: str) -> Document:
    page = _parsed_page(markup, "")
    return Document(sections_by_heading(page.text(whole=True)), list(page.unread))


def _parsed_page(markup: str, url: str) -> _PageText:
    from html.parser import HTMLParser

    page = _PageText(url)
    parser = HTMLParser()
    # In place of a subclass, which would need `html.parser` as soon as this module is imported.
    vars(parser).update(handle_starttag=page.start, handle_endtag=page.end, handle_data=page.data)
    markup = markup.replace("<![", "<!x[")  # the parser gives up at a `<![` that it does not know
    # The last tag flushes the text. `close()` would too, but takes quadratic time on broken pages.
    markup += "<br>"
    for start in range(0, len(markup), _HTML_CHUNK_CHARACTERS):
        check_cancelled()
        parser.feed(markup[start : start + _HTML_CHUNK_CHARACTERS])
    return page
