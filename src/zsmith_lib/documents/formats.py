"""Which format a file has, and its text."""

from __future__ import annotations

import collections
import os
import posixpath
from collections.abc import Callable

from ..base.errors import described_error
from ..base.files import open_regular_file
from ..base.text import BinaryData, UndecodableText, decode_text, one_line, unless_utf8, well_formed
from ..config.config import Config
from ..config.encodings import encoding_advice, stated_encoding
from ..core.images import image_type
from ..tools.htmltext import html_to_text
from .office import slide_sections, word_sections
from .package import OfficePackage
from .pdf import pdf_sections
from .sections import Section, UnreadableDocument, sections_by_heading, table_section
from .workbooks import WorkbookReader

PACKED_ENDINGS = (".pdf", ".docx", ".xlsx", ".pptx")
_PDF_SIGNATURE = b"%PDF-"
_ZIP_SIGNATURE = b"PK\x03\x04"
_OLD_OFFICE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # an encrypted file of today's has it too
_LONGEST_STAMP = 80
_UNKNOWN_TYPE = "it is binary, of a type that cannot be read; save it as PDF, docx, xlsx or UTF-8"
# By the folder of a package's main part.
_OFFICE_READERS: dict[str, Callable[[OfficePackage, str], list[Section]]] = {
    "word": word_sections,
    "ppt": slide_sections,
    "xl": lambda package, main: WorkbookReader(package, main).sections(),
}


def is_pdf(data: bytes) -> bool:
    return data[:16].lstrip().startswith(_PDF_SIGNATURE)


def is_packed(data: bytes) -> bool:
    """Say whether a file's text needs more than decoding. Its content tells, since names lie."""
    return is_pdf(data) or data.startswith((_ZIP_SIGNATURE, _OLD_OFFICE_SIGNATURE))


def document_bytes(path: str, config: Config) -> bytes:
    """Read a file. Raises OSError, or UnreadableDocument if it is too large."""
    limit = config.integer("documents.max.bytes")
    with open_regular_file(path) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise UnreadableDocument(f"it is larger than documents.max.bytes, {limit:,}")
        return file.read()


def sections_of(data: bytes, name: str, config: Config, encoding: str = "") -> list[Section]:
    """Return a document's text. Raises UnreadableDocument.

    `name` is its path, if it has one. `encoding` comes before what the settings state for that.
    """
    if data.startswith(_OLD_OFFICE_SIGNATURE):
        raise UnreadableDocument(
            "it is encrypted, or in an old Office format; save it as docx, xlsx or pptx without a "
            "password"
        )
    if is_pdf(data):
        sections = pdf_sections(data, config)
    elif data.startswith(_ZIP_SIGNATURE):
        sections = _office_sections(data, config.integer("documents.max.bytes"))
    else:
        encoding = encoding or unless_utf8(data, stated_encoding(config, name))
        sections = _text_sections(data, name, encoding)
    if not any(section.text.strip() for section in sections):
        raise UnreadableDocument("it has no text")
    return [section._replace(text=well_formed(section.text)) for section in sections]


def lost_parts(data: bytes, sections: list[Section]) -> str:
    """Name what a document may have that its sections lack, or return ""."""
    if is_pdf(data):
        # A scanner's app may stamp the same words on each page.
        counts = collections.Counter(page.text for page in sections)
        stamps = [
            text for text, count in counts.items() if count > 1 and len(text) < _LONGEST_STAMP
        ]
        blank = [page.place for page in sections if not page.text or page.text in stamps]
        return f"{one_line(', '.join(blank), 60)}, without text, as in a scan" if blank else ""
    return ""


def _office_sections(data: bytes, limit: int) -> list[Section]:
    try:
        package = OfficePackage(data, limit)
        main = next(iter(package.related("", "officeDocument").values()), "")
        read = _OFFICE_READERS.get(posixpath.dirname(main))
        if not read:
            raise UnreadableDocument(_UNKNOWN_TYPE)
        return read(package, main)
    except UnreadableDocument:
        raise
    except Exception as error:  # zipfile, zlib and the XML parser each have errors of their own
        raise UnreadableDocument(
            f"it is damaged ({one_line(described_error(error), 100)})"
        ) from None


def _text_sections(data: bytes, name: str, encoding: str) -> list[Section]:
    ending = os.path.splitext(name)[1].lower()
    if image_type(data):
        raise UnreadableDocument("it is an image")
    if ending in PACKED_ENDINGS:
        raise UnreadableDocument(f"it is damaged, or not a {ending} file")
    try:
        text = decode_text(data, encoding).replace("\r\n", "\n").replace("\r", "\n")
    except BinaryData:
        raise UnreadableDocument(_UNKNOWN_TYPE) from None
    except UndecodableText as error:
        raise UnreadableDocument(f"{error}; {encoding_advice(name)}") from None
    if "\0" in text or text.startswith("{\\rtf"):
        raise UnreadableDocument(_UNKNOWN_TYPE)
    if ending in (".html", ".htm", ".xhtml"):
        return sections_by_heading(html_to_text(text, "", whole=True))
    if ending in (".md", ".markdown"):
        return sections_by_heading(text)
    return [table_section("", text) if ending in (".csv", ".tsv") else Section("", text)]
