"""The text of a picture or a scanned page, from `tesseract`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ...base.records import Record
from ...base.text import one_line
from ...config.config import Config
from ...core.images import image_type
from ..sections import Document, Section, UnreadableDocument, named_pages
from .boxes import Box, PlacedBlock, PlacedWord, runs_off_level
from .helpers import helper_launch, helper_path, run_helper, scratch_copy
from .layout import is_plainly_written, page_text
from .spacing import tidied_pages

NEEDS_TESSERACT = "install tesseract to have it read"
IS_ILLEGIBLE = "too unclear to read, or in a language that tesseract lacks"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
_MOST_LANGUAGES = 3  # each makes it slower
_ORIENTATION_MODEL = "osd"
_TESSERACT_LANGUAGE = r"(?m)^[\w/]+(?=\r?$)"  # a line such as "eng" or "script/Latin"
_LEGIBLE = 55  # a word's confidence, of 100
_SURE = 85
_LEAST_LEGIBLE_SHARE = 0.5
_MOST_ILLEGIBLE_SHARE = 0.15  # of a page that counts as read


class ScannedPage(Record):
    """What was recognised. If it is not `is_whole`, there are words that could not be made out."""

    text: str
    is_whole: bool
    unsure_words: Sequence[str] = ()


class _TesseractRow(Record):
    """A line of tesseract's table: a word, or a larger part of a page, which has no text."""

    level: str
    page: str
    block: str
    paragraph: str
    line: str
    word: str
    left: str
    top: str
    width: str
    height: str
    confidence: str
    text: str

    @property
    def placed_word(self) -> PlacedWord:
        left = float(self.left)
        top = float(self.top)
        box = Box(left, top, left + float(self.width), top + float(self.height))
        return PlacedWord(self.text.strip(), box)


def is_picture(data: bytes) -> bool:
    return bool(image_type(data)) or data.startswith(_TIFF_SIGNATURES)


def read_picture(data: bytes, config: Config) -> Document:
    """Read a picture. Tesseract would take any other file for a list of files and URLs to read."""
    assert is_picture(data)
    if not helper_path("tesseract"):
        raise UnreadableDocument(f"it is an image; {NEEDS_TESSERACT}")
    with scratch_copy(data, "picture") as path:
        pages = Recogniser(config).pages_of(path)
    if not any(page.text for page in pages):
        raise UnreadableDocument("it is an image without legible text")
    texts = tidied_pages([page.text for page in pages])
    if len(texts) == 1:
        sections = [Section("scan", texts[0])]
    else:
        sections = [Section(f"page {number} (scan)", text) for number, text in enumerate(texts, 1)]
    unclear = [number for number, page in enumerate(pages, 1) if not page.is_whole]
    unread = [unclear_pages(unclear)] if unclear else []
    return Document(sections, unread, unsure_words=unsure_words_on(pages))


def unsure_words_on(pages: Iterable[ScannedPage]) -> list[str]:
    words: list[str] = []
    for page in pages:
        words += page.unsure_words
    return words


def unclear_pages(numbers: list[int]) -> str:
    """Return the phrase for a document's `unread` that names pages with illegible words."""
    return f"words on {named_pages(numbers)}, which are {IS_ILLEGIBLE}"


def installed_languages(config: Config) -> list[str]:
    listing = run_helper(config, "tesseract", helper_launch(config, "tesseract", "--list-langs"))
    return re.findall(_TESSERACT_LANGUAGE, listing.output + listing.errors)


def ocr_languages(config: Config, installed: list[str]) -> list[str]:
    """Return the languages that are set, or else the few that are installed, or else English."""
    wanted = config.items("documents.ocr.languages")
    missing = [name for name in wanted if name not in installed]
    if missing:
        raise UnreadableDocument(
            f"tesseract lacks the language {missing[0]:.40}; install it, or correct "
            "documents.ocr.languages"
        )
    if wanted:
        return wanted
    languages = sorted(set(installed) - {_ORIENTATION_MODEL})
    if "eng" in languages:
        languages.remove("eng")
        languages.insert(0, "eng")
    if len(languages) > _MOST_LANGUAGES:
        return [languages[0]]
    return languages


class Recogniser:
    """Runs tesseract. Several threads may use one."""

    def __init__(self, config: Config) -> None:
        installed = installed_languages(config)
        self._config = config
        self._languages = "+".join(ocr_languages(config, installed)) or "eng"
        self._mode = "1" if _ORIENTATION_MODEL in installed else "3"  # 1 turns a page upright

    def pages_of(self, path: str) -> list[ScannedPage]:
        options = "-l", self._languages, "--psm", self._mode, "-c", "tessedit_create_tsv=1"
        launch = helper_launch(self._config, "tesseract", path, "-", *options)
        # Its own threads make it slower, and pages are read side by side anyway.
        launch = launch._replace(environment={**launch.environment, "OMP_THREAD_LIMIT": "1"})
        finished = run_helper(self._config, "tesseract", launch)
        if finished.code:
            raise UnreadableDocument(f"tesseract cannot read it ({one_line(finished.errors, 100)})")
        pages: dict[str, list[_TesseractRow]] = {}
        for line in finished.output.splitlines()[1:]:  # the first has the headings
            fields = line.split("\t")
            if len(fields) != len(_TesseractRow._fields):
                continue
            row = _TesseractRow(*fields)
            words = pages.setdefault(row.page, [])
            if row.text.strip():
                words.append(row)
        return [_scanned_page(words) for words in pages.values()]


def _scanned_page(words: list[_TesseractRow]) -> ScannedPage:
    """Make a page of tesseract's words."""
    size = sum(len(word.text) for word in words)
    legible = sum(len(word.text) for word in words if float(word.confidence) >= _LEGIBLE)
    # In a photograph it finds some words, and is sure of few.
    if legible <= _LEAST_LEGIBLE_SHARE * size:
        return ScannedPage("", is_whole=not words)
    blocks = _scanned_paragraphs(words)
    is_whole = size - legible <= _MOST_ILLEGIBLE_SHARE * size
    unsure = [word.text.strip() for word in words if float(word.confidence) < _SURE]
    if is_plainly_written(blocks):
        return ScannedPage(page_text(blocks), is_whole, unsure)
    return ScannedPage("\n\n".join(block.text for block in blocks), is_whole, unsure)


def _scanned_paragraphs(words: list[_TesseractRow]) -> list[PlacedBlock]:
    paragraphs: dict[tuple[str, str], dict[str, list[PlacedWord]]] = {}
    for word in words:
        lines = paragraphs.setdefault((word.block, word.paragraph), {})
        lines.setdefault(word.line, []).append(word.placed_word)
    blocks = []
    for lines in paragraphs.values():
        levelled = [_levelled(line) for line in lines.values()]
        blocks.append(PlacedBlock(levelled))
    return blocks


def _levelled(line: list[PlacedWord]) -> list[PlacedWord]:
    """Give the words of an upright line one height, since a scan is seldom quite straight."""
    import statistics

    if runs_off_level(line):
        return line
    top = statistics.median(word.box.top for word in line)
    bottom = statistics.median(word.box.bottom for word in line)
    return [word._replace(box=word.box._replace(top=top, bottom=bottom)) for word in line]
