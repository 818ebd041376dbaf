"""The text of a PDF, from poppler's programs or else from pypdf."""

from __future__ import annotations

import contextvars
import importlib
import io
import os
import re
from collections.abc import Sequence

from ...base.errors import described_error
from ...base.records import Record
from ...base.text import one_line
from ...config.config import Config
from ...core.scope import check_cancelled
from ...system.console import report_progress
from ..sections import IS_ENCRYPTED, Document, Section, UnreadableDocument, named_pages
from .helpers import helper_path
from .ocr import NEEDS_TESSERACT, Recogniser, ScannedPage, unclear_pages, unsure_words_on
from .poppler import PdfPage, Poppler, opened_by_poppler
from .spacing import tidied_pages

NEEDS_POPPLER = "poppler (the package poppler-utils, or poppler on macOS)"
_LONGEST_STAMP = 200  # characters that a scanner or a fax adds to a page
_SCAN_COVERAGE = 0.3  # the share of a page that pictures cover
_PICTURE_COVERAGE = 0.03  # less is a logo or an ornament
# What a font gives that does not say which letters it has: control codes and private characters.
_UNMAPPED_CHARACTER = "[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd]"
_MOST_UNMAPPED_SHARE = 0.2
_MOST_SCANS_AT_ONCE = 4


def pdf_reader() -> str:
    """Return the path of `pdftotext`, or "pypdf", or "" if neither is installed."""
    import importlib.util

    if path := helper_path("pdftotext"):
        return path
    return "pypdf" if importlib.util.find_spec("pypdf") else ""


def read_pdf(data: bytes, name: str, config: Config, reads_scans: bool) -> Document:
    """Return a section for each page. Those that have no real text are read as pictures."""
    reader = pdf_reader()
    if not reader:
        raise UnreadableDocument(f"reading a PDF needs {NEEDS_POPPLER} or `pip install pypdf`")
    if reader == "pypdf":
        advice = f"install tesseract and {NEEDS_POPPLER} to have it read"
        return _pdf_document(_pypdf_pages(data), scans={}, unread=[], advice=advice)
    with opened_by_poppler(data, config) as poppler:
        pages = poppler.pages()
        scans = {}
        if reads_scans and _can_read_pdf_scans():
            numbers = [number for number, page in enumerate(pages, 1) if _lacks_text(page)]
            scans = _scanned_pages(poppler, numbers, name, config)
        return _pdf_document(pages, scans, poppler.unread(), NEEDS_TESSERACT)


def _can_read_pdf_scans() -> bool:
    return bool(helper_path("tesseract") and helper_path("pdftoppm"))


def _lacks_text(page: PdfPage) -> bool:
    """Say whether a page is blank, a scan with at most a stamp, or in a font without letters."""
    text = "".join(page.text.split())
    if not text:
        return True
    if len(text) < _LONGEST_STAMP and page.coverage > _SCAN_COVERAGE:
        return True
    unmapped = re.findall(_UNMAPPED_CHARACTER, text)
    return len(unmapped) > _MOST_UNMAPPED_SHARE * len(text)


def _scanned_pages(
    poppler: Poppler, numbers: list[int], name: str, config: Config
) -> dict[int, ScannedPage]:
    """Recognise the pages of these numbers, several at once."""
    from concurrent.futures import ThreadPoolExecutor

    if not numbers:
        return {}
    recogniser = Recogniser(config)

    def read_page(number: int) -> ScannedPage:
        with poppler.picture_of(number) as path:
            pages = recogniser.pages_of(path)
        return pages[0] if pages else ScannedPage("", is_whole=False)

    scans: dict[int, ScannedPage] = {}
    cores = os.cpu_count() or 1
    pool = ThreadPoolExecutor(min(cores, _MOST_SCANS_AT_ONCE))
    try:
        reads = [pool.submit(contextvars.copy_context().run, read_page, each) for each in numbers]
        for number, read in zip(numbers, reads):
            done = f"{len(scans) + 1} of {len(numbers)}"
            report_progress(f"Reading scanned page {done}: {os.path.basename(name)}")
            scans[number] = read.result()
    finally:
        pool.shutdown(cancel_futures=True)
        report_progress("")
    return scans


class _ReadPage(Record):
    place: str
    text: str


def _pdf_document(
    pages: Sequence[PdfPage], scans: dict[int, ScannedPage], unread: list[str], advice: str
) -> Document:
    """Make a document of the pages' own text and of their `scans`, and add to what is `unread`.

    `advice` tells the user how to have a page without text read.
    """
    read = []
    textless = []
    with_pictures = []
    for number, page in enumerate(pages, 1):
        scan = scans.get(number)
        if scan and scan.text:
            read.append(_ReadPage(f"page {number} (scan)", _with_own_lines(scan.text, page.text)))
            continue
        read.append(_ReadPage(f"page {number}", page.text))
        if not scan and _lacks_text(page):
            textless.append(number)
        elif page.coverage > _PICTURE_COVERAGE:
            with_pictures.append(number)
    if not any(page.text.strip() for page in read):
        if scans:
            raise UnreadableDocument("it has no text that could be made out")
        raise UnreadableDocument(f"it has no text, as with a scan; {advice}")
    if textless:
        unread.append(f"{named_pages(textless)}, without real text, as in a scan; {advice}")
    unclear = [number for number, scan in scans.items() if not scan.is_whole]
    if unclear:
        unread.append(unclear_pages(unclear))
    if with_pictures:
        unread.append("pictures")
    texts = tidied_pages([page.text for page in read])
    sections = [Section(page.place, text) for page, text in zip(read, texts)]
    return Document(sections, unread, unsure_words=unsure_words_on(scans.values()))


def _with_own_lines(recognised: str, own: str) -> str:
    """Add those lines of a page's own text that recognition has missed or misread."""
    words = set(recognised.split())
    missed = []
    for line in own.split("\n"):
        if re.search(_UNMAPPED_CHARACTER, line):
            continue
        if not words.issuperset(line.split()):
            missed.append(line.strip())
    return "\n\n".join([recognised, *missed])


def _pypdf_pages(data: bytes) -> list[PdfPage]:
    pypdf = importlib.import_module("pypdf")
    pages = []
    try:
        for page in pypdf.PdfReader(io.BytesIO(data)).pages:
            check_cancelled()
            text = page.extract_text()
            # It does not say how large a picture is, so any may be a scan.
            coverage = 1.0 if len(page.images) > 0 else 0.0
            pages.append(PdfPage(text, coverage))
    except pypdf.errors.FileNotDecryptedError:
        raise UnreadableDocument(IS_ENCRYPTED) from None
    except Exception as error:  # a damaged file can make it raise anything
        problem = one_line(described_error(error), 100)
        raise UnreadableDocument(f"it is damaged, or pypdf cannot read it ({problem})") from None
    return pages
