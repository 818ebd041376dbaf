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


class _PageText:
    def __init__(self, url: str) -> None:
        self._url = url
        self._pieces: list[str] = []
        self._ending = "\n\n"  # of the text so far
        self._unseen = ""
        self._in_pre = False
        self._link = ("", 0)
        self._marks: dict[str, int] = {}

    def start(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        if self._unseen or tag in _UNSEEN_ELEMENTS:
            self._unseen = self._unseen or tag
            return
        self._marks.setdefault(tag, len(self._pieces))
        self._mark(_ELEMENT_MARKS.get(tag, ("", ""))[0])
        self._in_pre = self._in_pre or tag == "pre"
        if tag == "a":
            self._link = dict(attributes).get("href") or "", len(self._pieces)
        elif tag == "base":
            self._url = self._resolved(dict(attributes).get("href") or "") or self._url
        elif tag == "img" and dict(attributes).get("alt"):
            self.data(f" {dict(attributes)['alt']} ")

    def end(self, tag: str) -> None:
        if self._unseen:
            self._unseen = "" if tag == self._unseen else self._unseen
            return
        self._in_pre = self._in_pre and tag != "pre"
        if tag == "a":
            self._close_link()
        self._mark(_ELEMENT_MARKS.get(tag, ("", ""))[1])
        self._marks["/" + tag] = len(self._pieces)

    def data(self, text: str) -> None:
        if not self._in_pre:
            text = re.sub(r"\s+", " ", text)
            text = text.lstrip() if self._ending[-1].isspace() else text
        if not self._unseen:
            self._add(text)

    def _mark(self, mark: str) -> None:
        """Line breaks that the text already ends with count, and a bullet keeps its line."""
        breaks = len(mark) - len(mark.lstrip("\n"))
        ending = self._ending
        present = 2 if ending in ("- ", "| ") else len(ending) - len(ending.rstrip("\n"))
        if mark == "| " and not ending[-1].isspace():  # `</td>` is optional
            self._add(" ")
        self._add(mark[min(breaks, present) :])

    def _add(self, text: str) -> None:
        if text:
            self._pieces.append(text)
            self._ending = (self._ending + text)[-2:]

    def _resolved(self, target: str) -> str:
        from urllib.parse import urljoin

        with contextlib.suppress(ValueError):
            return urljoin(self._url, target.strip())
        return ""

    def _close_link(self) -> None:
        (target, start), self._link = self._link, ("", 0)
        has_text = start < len(self._pieces) and not self._in_pre
        url = self._resolved(target) if has_text and target[:1] not in ("", "#") else ""
        if url.startswith(("http:", "https:")):
            self._add(f"{'' if self._ending[-1].isspace() else ' '}({url})")

    def text(self) -> str:
        """Where the page marks its main part, that and the title: menus would fill the limit."""
        pieces, marks = self._pieces, self._marks
        main = pieces[marks.get("main", len(pieces)) : marks.get("/main")]
        if "".join(main).strip():
            title = pieces[: min(marks.get("/title", 0), marks["main"])]
            pieces = [*title, "".join(main).lstrip("\n")]
        return "\n".join(line.rstrip() for line in "".join(pieces).split("\n")).strip()


def html_to_text(markup: str, url: str) -> str:
    from html.parser import HTMLParser

    page, parser = _PageText(url), HTMLParser()
    vars(parser).update(handle_starttag=page.start, handle_endtag=page.end, handle_data=page.data)
    # The last tag flushes the text. `close()` would too, but takes quadratic time on broken pages.
    markup = markup.replace("<![", "<!x[") + "<br>"  # it gives up at a `<![` that it does not know
    for start in range(0, len(markup), 262144):
        check_cancelled()
        parser.feed(markup[start : start + 262144])
    return page.text()
