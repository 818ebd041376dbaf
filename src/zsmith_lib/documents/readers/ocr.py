"""The text of a picture or a scanned page, from `tesseract`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...base.records import Record
from ...base.text import one_line
from ...config.config import Config
from ...core.images import image_type
from ..sections import Document, Section, UnreadableDocument, named_pages
from .helpers import helper_launch, helper_path, run_helper, scratch_copy
from .layout import Box, PlacedBlock, PlacedWord, is_plainly_written, page_text
from .spacing import tidied_pages

NEEDS_TESSERACT = "install tesseract to have it read"
IS_ILLEGIBLE = "too unclear to read, or in a language that tesseract lacks"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
_MOST_LANGUAGES = 3  # each makes it slower
_ORIENTATION_MODEL = "osd"
_TSV_FIELDS = 12
_LEGIBLE = 55  # a word's confidence, of 100
_SURE = 85
_LEAST_LEGIBLE_SHARE = 0.5
_MOST_ILLEGIBLE_SHARE = 0.15  # of a page that counts as read


class ScannedPage(Record):
    """What was recognised. If it is not `is_whole`, there are words that could not be made out."""

    text: str
    is_whole: bool
    unsure_words: Sequence[str] = ()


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
    sections = [
        Section(f"page {number} (scan)" if len(pages) > 1 else "scan", text)
        for number, text in enumerate(texts, 1)
    ]
    unclear = [number for number, page in enumerate(pages, 1) if not page.is_whole]
    unsure = [word for page in pages for word in page.unsure_words]
    return Document(sections, [unclear_pages(unclear)] if unclear else [], unsure_words=unsure)


def unclear_pages(numbers: list[int]) -> str:
    return f"words on {named_pages(numbers)}, which are {IS_ILLEGIBLE}"


def installed_languages(config: Config) -> list[str]:
    listing = run_helper(config, "tesseract", helper_launch(config, "tesseract", "--list-langs"))
    return re.findall(r"(?m)^[\w/]+(?=\r?$)", listing.output + listing.errors)


def ocr_languages(config: Config, installed: list[str]) -> list[str]:
    """Return the languages that are set, or else the few that are installed, or else English."""
    languages = sorted(
        set(installed) - {_ORIENTATION_MODEL}, key=lambda name: (name != "eng", name)
    )
    wanted = config.items("documents.ocr.languages")
    if missing := [name for name in wanted if name not in installed]:
        raise UnreadableDocument(
            f"tesseract lacks the language {missing[0]:.40}; install it, or correct "
            "documents.ocr.languages"
        )
    return wanted or (languages if len(languages) <= _MOST_LANGUAGES else languages[:1])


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
        pages: dict[str, list[list[str]]] = {}
        for line in finished.output.splitlines()[1:]:
            fields = line.split("\t")
            if len(fields) == _TSV_FIELDS:
                words = pages.setdefault(fields[1], [])
                if fields[-1].strip():
                    words.append(fields)
        return [_scanned_page(words) for words in pages.values()]


def _scanned_page(rows: list[list[str]]) -> ScannedPage:
    """Make a page of tesseract's words. In a photograph it finds some, and is sure of few."""
    paragraphs: dict[tuple[str, str], dict[str, list[PlacedWord]]] = {}
    size = legible = 0
    for _, _, block, paragraph, line, _, *place, confidence, text in rows:
        left, top, width, height = map(float, place)
        word = PlacedWord(text.strip(), Box(left, top, left + width, top + height))
        paragraphs.setdefault((block, paragraph), {}).setdefault(line, []).append(word)
        size += len(text)
        legible += len(text) if float(confidence) >= _LEGIBLE else 0
    if legible <= _LEAST_LEGIBLE_SHARE * size:
        return ScannedPage("", is_whole=not size)
    blocks = [PlacedBlock(list(map(_levelled, lines.values()))) for lines in paragraphs.values()]
    is_whole = size - legible <= _MOST_ILLEGIBLE_SHARE * size
    unsure = [text.strip() for *_, confidence, text in rows if float(confidence) < _SURE]
    if is_plainly_written(blocks):
        return ScannedPage(page_text(blocks), is_whole, unsure)
    return ScannedPage("\n\n".join(block.text for block in blocks), is_whole, unsure)


def _levelled(line: list[PlacedWord]) -> list[PlacedWord]:
    """Give the words of an upright line one height, since a scan is seldom quite straight."""
    import statistics

    first, last = line[0].box, line[-1].box
    if abs(last.top - first.top) > last.left - first.left:
        return line
    top = statistics.median(word.box.top for word in line)
    bottom = statistics.median(word.box.bottom for word in line)
    return [word._replace(box=word.box._replace(top=top, bottom=bottom)) for word in line]
