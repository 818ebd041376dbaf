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
from .ocr import NEEDS_TESSERACT, Recogniser, ScannedPage, unclear_pages
from .poppler import PdfPage, Poppler, opened_by_poppler
from .spacing import tidied_pages

NEEDS_POPPLER = "poppler (the package poppler-utils, or poppler on macOS)"
_LONGEST_STAMP = 200  # characters that a scanner or a fax adds to a page
_SCAN_COVERAGE = 0.3
_PICTURE_COVERAGE = 0.03  # less is a logo or an ornament
_UNMAPPED_CHARACTER = "[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd]"
_MOST_UNMAPPED_SHARE = 0.2
_MOST_SCANS_AT_ONCE = 4


def pdf_reader() -> str:
    """Return the path of `pdftotext`, or "pypdf", or "" if neither is installed."""
    import importlib.util

    return helper_path("pdftotext") or ("pypdf" if importlib.util.find_spec("pypdf") else "")


def read_pdf(data: bytes, name: str, config: Config, reads_scans: bool) -> Document:
    """Return a section for each page. Those that have no real text are read as pictures."""
    reader = pdf_reader()
    if not reader:
        raise UnreadableDocument(f"reading a PDF needs {NEEDS_POPPLER} or `pip install pypdf`")
    if reader == "pypdf":
        pages = _pypdf_pages(data)
        return _pdf_document(
            pages, {}, [], f"install tesseract and {NEEDS_POPPLER} to have it read"
        )
    with opened_by_poppler(data, config) as poppler:
        pages = poppler.pages()
        scans = {}
        if reads_scans and helper_path("tesseract") and helper_path("pdftoppm"):
            numbers = [number for number, page in enumerate(pages, 1) if _lacks_text(page)]
            scans = _scanned_pages(poppler, numbers, name, config)
        return _pdf_document(pages, scans, poppler.unread(), NEEDS_TESSERACT)


def _lacks_text(page: PdfPage) -> bool:
    """Say whether a page is blank, a scan with at most a stamp, or in a font without letters."""
    text = "".join(page.text.split())
    if not text or (len(text) < _LONGEST_STAMP and page.coverage > _SCAN_COVERAGE):
        return True
    return len(re.findall(_UNMAPPED_CHARACTER, text)) > _MOST_UNMAPPED_SHARE * len(text)


def _scanned_pages(
    poppler: Poppler, numbers: list[int], name: str, config: Config
) -> dict[int, ScannedPage]:
    from concurrent.futures import ThreadPoolExecutor

    if not numbers:
        return {}
    recogniser = Recogniser(config)

    def read_page(number: int) -> ScannedPage:
        with poppler.picture_of(number) as path:
            return next(iter(recogniser.pages_of(path)), ScannedPage("", is_whole=False))

    scans: dict[int, ScannedPage] = {}
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_SCANS_AT_ONCE))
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
    """Join the pages' own text and what was recognised, and name what neither has."""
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
    if unclear := [number for number, scan in scans.items() if not scan.is_whole]:
        unread.append(unclear_pages(unclear))
    if with_pictures:
        unread.append("pictures")
    texts = tidied_pages([page.text for page in read])
    sections = [Section(page.place, text) for page, text in zip(read, texts)]
    unsure = [word for scan in scans.values() for word in scan.unsure_words]
    return Document(sections, unread, unsure_words=unsure)


def _with_own_lines(recognised: str, own: str) -> str:
    """Add those lines of a page's own text that recognition has missed or misread."""
    words = set(recognised.split())
    lines = (line.strip() for line in own.split("\n") if not re.search(_UNMAPPED_CHARACTER, line))
    missed = [line for line in lines if not words.issuperset(line.split())]
    return "\n\n".join([recognised, *missed])


def _pypdf_pages(data: bytes) -> list[PdfPage]:
    pypdf = importlib.import_module("pypdf")
    pages = []
    try:
        for page in pypdf.PdfReader(io.BytesIO(data)).pages:
            check_cancelled()
            # It does not say how large a picture is, so any may be a scan.
            pages.append(PdfPage(page.extract_text(), coverage=float(len(page.images) > 0)))
    except pypdf.errors.FileNotDecryptedError:
        raise UnreadableDocument(IS_ENCRYPTED) from None
    except Exception as error:  # a damaged file can make it raise anything
        problem = one_line(described_error(error), 100)
        raise UnreadableDocument(f"it is damaged, or pypdf cannot read it ({problem})") from None
    return pages
