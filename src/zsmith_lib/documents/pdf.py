"""The text of a PDF, from `pdftotext` or else from pypdf."""

from __future__ import annotations

import importlib
import io
import os
import re

from ..base.cancel import CancelToken
from ..base.errors import described_error
from ..base.text import one_line
from ..config.config import Config
from ..config.environment import allowed_environment
from ..core.scope import ACTIVE_SCOPE, check_cancelled
from ..system.process import Launch, run_process
from .sections import Section, UnreadableDocument

_PDF_IS_ENCRYPTED = "it is encrypted; save a copy without the password"
_PDF_SECONDS = 120


def pdf_reader() -> str:
    """Return the path of `pdftotext`, or "pypdf", or "" if neither is installed."""
    import importlib.util
    import shutil

    return shutil.which("pdftotext") or ("pypdf" if importlib.util.find_spec("pypdf") else "")


def pdf_sections(data: bytes, config: Config) -> list[Section]:
    """Return a section for each page."""
    reader = pdf_reader()
    if not reader:
        raise UnreadableDocument(
            "reading a PDF needs pdftotext (the package poppler-utils, or poppler on macOS) or "
            "`pip install pypdf`"
        )
    pages = _pypdf_pages(data) if reader == "pypdf" else _pdftotext_pages(reader, data, config)
    if not any(page.strip() for page in pages):
        raise UnreadableDocument("it has no text, as with a scan; add some with an OCR program")
    return [
        Section(f"page {number}", _without_margins(page)) for number, page in enumerate(pages, 1)
    ]


def _without_margins(page: str) -> str:
    """The padding within a line stays, since it says which column a number is in."""
    import textwrap

    lines = "\n".join(line.rstrip() for line in page.split("\n"))
    return re.sub("\n{3,}", "\n\n", textwrap.dedent(lines)).strip("\n")


def _pdftotext_pages(program: str, data: bytes, config: Config) -> list[str]:
    import tempfile

    scope = ACTIVE_SCOPE.get()
    limit = config.integer("documents.max.bytes")
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "document.pdf")
        with open(path, "wb") as file:
            file.write(data)
        # Without -layout, a table comes column by column, and its numbers lose their rows.
        command = [program, "-layout", "-enc", "UTF-8", "-eol", "unix", path, "-"]
        output, code, errors = run_process(
            Launch(command, allowed_environment(config)),
            _PDF_SECONDS,
            scope.cancel if scope else CancelToken(),
            limit=limit,
            errors_apart=True,
            overflow=UnreadableDocument(f"its text passes documents.max.bytes, {limit:,}"),
        )
    if code is None:
        raise UnreadableDocument(f"pdftotext did not finish it in {_PDF_SECONDS} s")
    if code and "password" in errors.lower():
        raise UnreadableDocument(_PDF_IS_ENCRYPTED)
    if code:
        raise UnreadableDocument(f"it is damaged ({one_line(errors, 100)})")
    return output.removesuffix("\f").split("\f")


def _pypdf_pages(data: bytes) -> list[str]:
    pypdf = importlib.import_module("pypdf")
    pages = []
    try:
        for page in pypdf.PdfReader(io.BytesIO(data)).pages:
            check_cancelled()
            pages.append(page.extract_text())
    except pypdf.errors.FileNotDecryptedError:
        raise UnreadableDocument(_PDF_IS_ENCRYPTED) from None
    except Exception as error:  # a damaged file can make it raise anything
        problem = one_line(described_error(error), 100)
        raise UnreadableDocument(f"it is damaged, or pypdf cannot read it ({problem})") from None
    return pages
