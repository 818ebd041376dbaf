"""Asking poppler's programs about a PDF."""

from __future__ import annotations

import collections
import contextlib
import os
import re
from collections.abc import Iterator

from ...base.records import Record
from ...base.text import one_line
from ...config.config import Config
from ...system.process import Finished
from ..sections import IS_ENCRYPTED, UnreadableDocument
from .boxes import Box, PlacedBlock, PlacedWord
from .helpers import helper_launch, helper_path, run_helper, scratch_copy
from .layout import has_asides, has_prose_columns, is_plainly_written, page_text

_PAGES_AT_ONCE = 100  # a page's boxes take 20 times the room of its text
_PAGE_SIZE = r' width="([\d.]+)" height="([\d.]+)"'
_BOXED_WORD = r'<word xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">([^<]+)</word>'
# A line in the list of pdfimages.
_LISTED_IMAGE = (
    r"(?m)^ *(\d+) +\d+ +(?:image|stencil)"  # the page
    r" +(\d+) +(\d+)"  # the width and the height in pixels
    r" .* (\d+) +(\d+) +\S+ +\S+$"  # the pixels to an inch, across and down
)
# In the list of pdffonts: the encoding, and as the third flag whether it maps to Unicode.
_FONT_WITHOUT_LETTERS = r"Identity-[HV] +\w+ +\w+ +no "
_PDF_STICKY_NOTE = rb"/Subtype\s*/Text\b"
_HAS_A_FORM = r"(?m)^Form: +(AcroForm|XFA)"
_RAISED_BY = 0.2  # of the height of the word before
_POINTS_PER_INCH = 72
_USUAL_PAGE = 595.0, 842.0  # points
_SCAN_PIXELS = "3300"  # along the longer side, which is 300 to an inch on a letter
# What pdftotext complains of when it has left out some text.
_DAMAGE_REPORT = r"(?i)couldn't find a font|no font in show|unknown font tag|bad .* stream|xref"


class PdfPage(Record):
    """A page's text, and the share of it that pictures cover."""

    text: str
    coverage: float


@contextlib.contextmanager
def opened_by_poppler(data: bytes, config: Config) -> Iterator[Poppler]:
    with scratch_copy(data, "document.pdf") as path:
        has_notes = bool(re.search(_PDF_STICKY_NOTE, data))
        yield Poppler(path, config, has_notes)


class Poppler:
    """Runs poppler's programs on one PDF."""

    def __init__(self, path: str, config: Config, has_notes: bool) -> None:
        self._path = path
        self._config = config
        self._has_notes = has_notes
        self._complaints = ""

    def _run(self, program: str, *arguments: str) -> Finished:
        return run_helper(self._config, program, helper_launch(self._config, program, *arguments))

    def _listing(self, program: str, *options: str) -> str:
        """Return what a program lists about the PDF, or "" if it is not installed."""
        if not helper_path(program):
            return ""
        return self._run(program, *options, self._path).output

    def _text(self, *options: str) -> Finished:
        return self._run("pdftotext", *options, "-enc", "UTF-8", "-eol", "unix", self._path, "-")

    def pages(self) -> list[PdfPage]:
        # Without -layout, a table comes column by column, and its numbers lose their rows.
        finished = self._text("-layout")
        self._complaints = finished.errors
        if finished.code:
            if "password" in self._complaints.lower():
                raise UnreadableDocument(IS_ENCRYPTED)
            raise UnreadableDocument(f"it is damaged ({one_line(self._complaints, 100)})")
        texts = finished.output.removesuffix("\f").split("\f")
        picture_areas = self._picture_areas()
        boxed_pages = self._boxed_pages(len(texts))
        pages = []
        for number, text in enumerate(texts, 1):
            boxed = next(boxed_pages, "")
            blocks = _blocks_in(boxed)
            text = _with_raised_digits_apart(self._in_reading_order(number, blocks) or text, blocks)
            coverage = picture_areas[number] / _pdf_page_area(boxed)
            pages.append(PdfPage(text, coverage))
        return pages

    def _in_reading_order(self, number: int, blocks: list[PlacedBlock]) -> str:
        """Return the text of a page that has columns of prose or asides, and "" for any other."""
        if is_plainly_written(blocks):
            if has_prose_columns(blocks) or has_asides(blocks):
                return page_text(blocks)
        elif has_prose_columns(blocks):  # poppler's own order knows the other directions
            return self._text("-f", str(number), "-l", str(number)).output.removesuffix("\f")
        return ""

    def _boxed_pages(self, count: int) -> Iterator[str]:
        """Yield each page as XHTML with the boxes of its words. Xpdf's pdftotext gives none."""
        for first in range(1, count + 1, _PAGES_AT_ONCE):
            last = first + _PAGES_AT_ONCE - 1
            finished = self._text("-bbox-layout", "-f", str(first), "-l", str(last))
            if finished.code:
                return
            _, _, document = finished.output.partition("<doc>")
            yield from _after_start_tags(document, "page")

    def _picture_areas(self) -> dict[int, float]:
        """Return the square points that pictures take on each page."""
        areas: dict[int, float] = collections.defaultdict(float)
        for found in re.findall(_LISTED_IMAGE, self._listing("pdfimages", "-list")):
            page, width, height, across, down = map(int, found)
            areas[page] += width * height / max(across * down, 1) * _POINTS_PER_INCH**2
        return areas

    @contextlib.contextmanager
    def picture_of(self, number: int) -> Iterator[str]:
        """Yield the path of a page's picture."""
        root = f"{self._path}.{number}"
        page = "-f", str(number), "-l", str(number), "-singlefile"
        drawn = self._run("pdftoppm", *page, "-scale-to", _SCAN_PIXELS, "-gray", self._path, root)
        if drawn.code or not os.path.exists(root + ".pgm"):
            raise UnreadableDocument(f"page {number} is damaged ({one_line(drawn.errors, 100)})")
        yield root + ".pgm"
        os.unlink(root + ".pgm")

    def unread(self) -> list[str]:
        """Name what the text of `pages` lacks, other than pictures."""
        unread = []
        if "Missing language pack" in self._complaints:
            unread.append("text in some fonts; install poppler-data to have it read")
        elif re.search(_DAMAGE_REPORT, self._complaints):
            unread.append("what a damaged part may hold")
        if self._has_notes:
            unread.append("comments")
        if re.search(_FONT_WITHOUT_LETTERS, self._listing("pdffonts")):
            unread.append("perhaps some text, since a font does not say which letters it has")
        if re.search(_HAS_A_FORM, self._listing("pdfinfo")):
            unread.append("any ticks in its form")
        if re.match("[1-9]", self._listing("pdfdetach", "-list")):  # as in "2 embedded files"
            unread.append("embedded files")
        return unread


def _with_raised_digits_apart(text: str, blocks: list[PlacedBlock]) -> str:
    """Write 100^1 where a note's mark or a power follows a number. Poppler gives 1001."""
    pairs: collections.Counter[tuple[str, str]] = collections.Counter()
    for block in blocks:
        for line in block.lines:
            for word, mark in zip(line, line[1:]):
                if _is_raised_after(word, mark):
                    pairs[word.text, mark.text] += 1
    for (number, raised), times in pairs.items():
        joined = rf"(?<!\S){re.escape(number)}(?={re.escape(raised)}(?!\d))"
        marked, count = re.subn(joined, r"\g<0>^", text)
        if count <= times:  # else the page has a real 1001 too, which must stay as it is
            text = marked
    return text


def _is_raised_after(word: PlacedWord, mark: PlacedWord) -> bool:
    """Say whether a digit stands right after another, and higher."""
    if not (word.text[-1].isdigit() and mark.text[0].isdigit()):
        return False
    touches = mark.box.left - word.box.right < 1
    return touches and mark.box.bottom < word.box.bottom - _RAISED_BY * word.box.height


def _after_start_tags(markup: str, tag: str) -> list[str]:
    """Return the markup from each start tag of a name up to the next, without "<" and the name."""
    return markup.split(f"<{tag}")[1:]


def _pdf_page_area(page: str) -> float:
    """Return the square points of a page, from its XHTML."""
    width, height = _USUAL_PAGE
    if size := re.match(_PAGE_SIZE, page):
        width = float(size[1])
        height = float(size[2])
    return max(width * height, 1)


def _blocks_in(page: str) -> list[PlacedBlock]:
    """Return the blocks of words in a page's XHTML."""
    import html

    blocks = []
    for block in _after_start_tags(page, "block"):
        lines = []
        for line in _after_start_tags(block, "line"):
            words = []
            for left, top, right, bottom, text in re.findall(_BOXED_WORD, line):
                box = Box(float(left), float(top), float(right), float(bottom))
                words.append(PlacedWord(html.unescape(text), box))
            if words:
                lines.append(words)
        if lines:
            blocks.append(PlacedBlock(lines))
    return blocks
