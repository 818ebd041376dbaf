"""A web page as readable text: headings, lists, tables and links, without the machinery."""

from __future__ import annotations

import contextlib
import re

from ...core.scope import check_cancelled
from ..sections import Document, sections_by_heading
from .html_blocks import HIGHEST_HTML_CELL, HtmlFlow, HtmlTable, html_count

_UNSEEN_ELEMENTS = ("script", "style", "noscript", "template", "svg", "select", "iframe")
_HEADING_ELEMENTS = ("h1", "h2", "h3", "h4", "h5", "h6")
_PARAGRAPH_ELEMENTS = ("p", "ul", "ol", "dl", "blockquote", "hr", "title")
_STRIKING_ELEMENTS = ("s", "del", "strike")
_LINE_ELEMENTS = (
    "div section article header footer nav main dt dd figure figcaption form aside summary caption "
    "address tr"
)
# What an element starts and ends with.
_ELEMENT_MARKS = {
    **{tag: (f"\n\n{'#' * level} ", "\n\n") for level, tag in enumerate(_HEADING_ELEMENTS, 1)},
    **dict.fromkeys(_PARAGRAPH_ELEMENTS, ("\n\n", "\n\n")),
    **dict.fromkeys(_LINE_ELEMENTS.split(), ("\n", "\n")),
    **dict.fromkeys(_STRIKING_ELEMENTS, ("~~", "~~")),
    "td": (" ", " "),  # outside a table
    "th": (" ", " "),
    "li": ("\n- ", "\n"),
    "br": ("\n", ""),
    "sup": ("^", ""),
    "pre": ("\n\n```\n", "\n```\n\n"),
}
_NO_ELEMENT_MARKS = ("", "")
_EMPTY_ELEMENTS = ("img", "input", "br", "hr", "meta", "link", "col", "wbr")
_HIDING_STYLE = r"(?i)display\s*:\s*none|visibility\s*:\s*hidden"
_STRIKING_STYLE = r"(?i)text-decoration[\w-]*\s*:[^;]*line-through"
_UNREAD_ELEMENTS = {"svg": "pictures", "iframe": "embedded pages", "select": "drop-down lists"}
_HTML_CHUNK_CHARACTERS = 256 * 1024
_DEEPEST_TABLES = 32


def _is_hidden_element(tag: str, attributes: dict[str, str | None]) -> bool:
    if tag in _EMPTY_ELEMENTS:
        return False
    style = attributes.get("style") or ""
    return "hidden" in attributes or bool(re.search(_HIDING_STYLE, style))


class _PageText:
    """Collects a page's text from the events of an HTML parser."""

    def __init__(self, url: str) -> None:
        self.unread: list[str] = []
        self._url = url
        self._page = HtmlFlow()
        self._tables: list[HtmlTable] = []
        self._next_items: list[int | None] = []  # for each open list; None if it has bullets
        self._unseen = ""  # the element whose content is being skipped
        self._hidden: list[str] = []  # an element that is not shown, and those like it within
        self._hidden_has_text = False
        self._struck: list[str] = []  # an element that its style strikes out, and those within
        self._in_pre = False
        self._link_target = ""
        self._link_has_text = False
        # Among the page's pieces, where each tag first opens and, under "/tag", where it last ends.
        self._positions: dict[str, int] = {}

    @property
    def _flow(self) -> HtmlFlow:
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
                self._note_unread(_UNREAD_ELEMENTS[tag])
            return
        if tag == "p" and self._hidden == ["p"]:  # a paragraph ends where the next one starts
            self.end("p")
        attributes = dict(pairs)
        self._positions.setdefault(tag, len(self._page.pieces))
        self._start_hidden(tag, attributes)
        if not self._start_in_table(tag, attributes):
            self._start_in_flow(tag, attributes)
        self._start_struck(tag, attributes.get("style") or "")

    def _start_struck(self, tag: str, style: str) -> None:
        """Mark an element that its style strikes out, as mail programs write an old price."""
        if self._struck:
            if tag in self._struck:
                self._struck.append(tag)
            return
        needs_no_mark = tag in _EMPTY_ELEMENTS or tag in _STRIKING_ELEMENTS
        if re.search(_STRIKING_STYLE, style) and not needs_no_mark:
            self._struck.append(tag)
            self._flow.mark("~~")

    def _note_unread(self, what: str) -> None:
        if what not in self.unread:
            self.unread.append(what)

    def _start_hidden(self, tag: str, attributes: dict[str, str | None]) -> None:
        """Follow a hidden element. Those of its name within it are counted, to find its end."""
        if self._hidden:
            if tag in self._hidden:
                self._hidden.append(tag)
        elif _is_hidden_element(tag, attributes):
            self._hidden.append(tag)

    def _start_in_flow(self, tag: str, attributes: dict[str, str | None]) -> None:
        self._flow.mark(self._opening(tag, attributes))
        if tag == "pre":
            self._in_pre = True
        elif tag == "a":
            self._link_target = attributes.get("href") or ""
            self._link_has_text = False
        elif tag == "base":
            base = attributes.get("href") or ""
            self._url = self._resolved(base) or self._url
        elif tag == "img":
            self._note_unread("pictures")
            if description := attributes.get("alt"):
                self.data(f" {description} ")
        elif tag == "input" and attributes.get("type") in ("checkbox", "radio"):
            self.data(" [x] " if "checked" in attributes else " [ ] ")

    def _opening(self, tag: str, attributes: dict[str, str | None]) -> str:
        """Return the mark that an element starts with, and count the items of numbered lists."""
        if tag == "ul":
            self._next_items.append(None)
        elif tag == "ol":
            self._next_items.append(html_count(attributes.get("start"), HIGHEST_HTML_CELL))
        elif tag == "li" and self._next_items:
            number = self._next_items[-1]
            if number is not None:
                if attributes.get("value"):
                    number = html_count(attributes["value"], HIGHEST_HTML_CELL)
                self._next_items[-1] = number + 1
                return f"\n{number}. "
        opening, _ = _ELEMENT_MARKS.get(tag, _NO_ELEMENT_MARKS)
        return opening

    def _start_in_table(self, tag: str, attributes: dict[str, str | None]) -> bool:
        """Start a table, a row or a cell. Return False for any other element."""
        table = self._tables[-1] if self._tables else None
        if table and tag == "table":
            table.holds_a_table = True
        if tag == "table" and len(self._tables) < _DEEPEST_TABLES:
            self._tables.append(HtmlTable(is_layout=attributes.get("role") == "presentation"))
        elif table and tag == "tr":
            table.start_row()
        elif table and tag in ("td", "th"):
            if tag == "th":
                table.has_headings = True
            table.start_cell(attributes)
        else:
            return False
        return True

    def end(self, tag: str) -> None:
        if self._unseen:
            if tag == self._unseen:
                self._unseen = ""
            return
        if tag in self._struck:
            self._struck.pop()
            if not self._struck:
                self._flow.mark("~~")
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
            self._end_in_flow(tag)
        self._positions["/" + tag] = len(self._page.pieces)

    def _end_in_flow(self, tag: str) -> None:
        if tag == "pre":
            self._in_pre = False
        elif tag == "a":
            self._close_link()
        elif tag in ("ul", "ol") and self._next_items:
            self._next_items.pop()
        _, closing = _ELEMENT_MARKS.get(tag, _NO_ELEMENT_MARKS)
        self._flow.mark(closing)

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
        lacks_hidden_mark = self._hidden and not self._hidden_has_text
        if lacks_hidden_mark and text.strip():
            self._hidden_has_text = True
            text = f"(hidden: {text}"
        if text:
            self._link_has_text = True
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
        if not self._link_has_text or self._in_pre:
            return
        if not target or target.startswith("#"):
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
    return Document(sections_by_heading(page.text(whole=True)), page.unread)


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
