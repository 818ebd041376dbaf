"""A web page as readable text: headings, lists, tables and links, without the machinery."""

from __future__ import annotations

import contextlib
import re

from ..core.scope import check_cancelled

_UNSEEN_ELEMENTS = ("script", "style", "noscript", "template", "svg", "select", "iframe")
# What an element starts and ends with.
_ELEMENT_MARKS = {
    **dict.fromkeys(
        ("p", "table", "ul", "ol", "dl", "blockquote", "hr", "title"), ("\n\n", "\n\n")
    ),
    **dict.fromkeys(("div", "section", "article", "header", "footer", "nav", "main"), ("\n", "\n")),
    **dict.fromkeys(("tr", "dt", "dd", "figure", "form", "aside", "summary"), ("\n", "\n")),
    **{f"h{level}": (f"\n\n{'#' * level} ", "\n\n") for level in range(1, 7)},
    **dict.fromkeys(("td", "th"), ("| ", " ")),
    "li": ("\n- ", "\n"),
    "br": ("\n", ""),
    "sup": ("^", ""),
    "pre": ("\n\n```\n", "\n```\n\n"),
}
_TABLE_ELEMENTS = ("table", "tr", "td", "th")
_NO_ELEMENT_MARKS = ("", "")
_HTML_CHUNK_CHARACTERS = 256 * 1024


class _PageText:
    """Collects a page's text from the events of an HTML parser."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._pieces: list[str] = []
        self._ending = "\n\n"  # the last two characters of the text so far
        self._unseen = ""  # the element whose content is being skipped
        self._in_pre = False
        self._in_cell = False
        self._link_target = ""
        self._link_start = 0
        # Among the pieces, where each tag first opens and, under "/tag", where it last closes.
        self._positions: dict[str, int] = {}

    def start(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        if self._unseen:
            return
        if tag in _UNSEEN_ELEMENTS:
            self._unseen = tag
            return
        self._positions.setdefault(tag, len(self._pieces))
        opening, _ = _ELEMENT_MARKS.get(tag, _NO_ELEMENT_MARKS)
        if self._in_cell and tag == "p":  # Word puts one in each cell, and it would break the row
            opening = " "
        if tag in _TABLE_ELEMENTS:
            self._in_cell = tag in ("td", "th")
        self._mark(opening)
        if tag == "pre":
            self._in_pre = True
        elif tag == "a":
            self._link_target = dict(attributes).get("href") or ""
            self._link_start = len(self._pieces)
        elif tag == "base":
            target = dict(attributes).get("href") or ""
            self._url = self._resolved(target) or self._url
        elif tag == "img":
            description = dict(attributes).get("alt")
            if description:
                self.data(f" {description} ")

    def end(self, tag: str) -> None:
        if self._unseen:
            if tag == self._unseen:
                self._unseen = ""
            return
        if tag == "pre":
            self._in_pre = False
        elif tag == "a":
            self._close_link()
        _, closing = _ELEMENT_MARKS.get(tag, _NO_ELEMENT_MARKS)
        if tag in _TABLE_ELEMENTS:
            self._in_cell = False
        if not (self._in_cell and tag == "p"):
            self._mark(closing)
        self._positions["/" + tag] = len(self._pieces)

    def data(self, text: str) -> None:
        if self._unseen:
            return
        if not self._in_pre:
            text = re.sub(r"\s+", " ", text)
            if self._ending[-1].isspace():
                text = text.lstrip()
        self._add(text)

    def _mark(self, mark: str) -> None:
        """Add an element's mark, without the line breaks that the text already ends with."""
        breaks = len(mark) - len(mark.lstrip("\n"))
        ending = self._ending
        present = len(ending) - len(ending.rstrip("\n"))
        if ending in ("- ", "| "):  # a bullet or a cell keeps its line
            present = breaks
        if mark == " " and ending[-1] == " ":
            return
        if mark == "| " and not ending[-1].isspace():  # `</td>` is optional
            self._add(" ")
        self._add(mark[min(breaks, present) :])

    def _add(self, text: str) -> None:
        if text:
            self._pieces.append(text)
            self._ending = (self._ending + text)[-2:]

    def _resolved(self, target: str) -> str:
        """Return a link's absolute URL, or an empty text if it is malformed."""
        from urllib.parse import urljoin

        with contextlib.suppress(ValueError):
            return urljoin(self._url, target.strip())
        return ""

    def _close_link(self) -> None:
        """Put a link's URL after its text, if it has text and leads to another web page."""
        target = self._link_target
        has_text = self._link_start < len(self._pieces)
        self._link_target = ""
        self._link_start = 0
        if not has_text or self._in_pre or not target or target.startswith("#"):
            return
        url = self._resolved(target)
        if url.startswith(("http:", "https:")):
            space = "" if self._ending[-1].isspace() else " "
            self._add(f"{space}({url})")

    def text(self, whole: bool) -> str:
        """Return the page's text.

        Unless `whole`, a page that marks its main part gives only that and the title: menus would
        fill the limit.
        """
        pieces = self._pieces
        main_start = self._positions.get("main", len(pieces))
        main_end = self._positions.get("/main")
        main = "".join(pieces[main_start:main_end])
        if main.strip() and not whole:
            title_end = min(self._positions.get("/title", 0), main_start)
            pieces = [*pieces[:title_end], main.lstrip("\n")]
        lines = "".join(pieces).split("\n")
        return "\n".join(line.rstrip() for line in lines).strip()


def html_to_text(markup: str, url: str, whole: bool = False) -> str:
    """Return a page as readable text. Its links are resolved against `url`."""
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
    return page.text(whole)
