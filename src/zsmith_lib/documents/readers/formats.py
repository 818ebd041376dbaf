"""Which format a file has, and its text."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable

from ...base.errors import ZsmithError, described_error
from ...base.files import open_regular_file
from ...base.records import Record
from ...base.text import (
    BinaryData,
    UndecodableText,
    checked_encoding,
    decode_text,
    one_line,
    split_lines,
    unless_utf8,
    well_formed,
)
from ...config.config import Config
from ...config.encodings import encoding_advice, ends_like, stated_encoding
from ...core.scope import current_scope
from ..sections import Document, Section, UnreadableDocument, sections_by_heading
from ..tables import TableTooLarge
from .delimited import read_delimited
from .html import read_html
from .libreoffice import (
    NEWER_ENDINGS,
    OLD_OFFICE_SIGNATURE,
    in_newer_format,
    older_ending,
    open_document_ending,
)
from .mail import read_mail, read_mailbox
from .ocr import is_picture, read_picture
from .package import OfficePackage, local_name
from .pdf import read_pdf
from .slides import read_slides
from .word import read_word
from .workbooks import read_workbook

_OFFICE_ENDINGS = (".docx", ".xlsx", ".pptx")
PACKED_ENDINGS = (".pdf", *_OFFICE_ENDINGS, *NEWER_ENDINGS)
SIGNATURE_BYTES = 16  # so much of a file's start tells whether it `is_packed`
_PDF_SIGNATURE = b"%PDF-"
_LONGEST_PDF_PREAMBLE = 1024  # bytes that some programs write before the signature
_HTML_SAMPLE_BYTES = 2000  # searched for a web page that is named like an Office file
_ZIP_SIGNATURE = b"PK\x03\x04"
_UNKNOWN_TYPE = "it is binary, of a type that cannot be read; save it as PDF, docx, xlsx or UTF-8"
# By the name of the first element in a package's main part.
_OFFICE_READERS: dict[str, Callable[[OfficePackage, str], Document]] = {
    "document": read_word,
    "presentation": read_slides,
    "workbook": read_workbook,
}
_MAIL_READERS = {".eml": read_mail, ".mbox": read_mailbox}
# Only these are read as text unless the user has named them. Settings and code often hold secrets.
_TEXT_DOCUMENT_NAME = (
    r"(?i).*\.(txt|text|md|markdown|mdx|rst|adoc|org|tex|html?|xhtml|csv|tsv|eml|mbox|ics|srt|vtt)"
    r"|readme|changelog|licen[cs]e|notes|todo"
)
_PRIVATE_KEY_LINE = r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s+\S{20}"
_NO_DOCUMENT = "it is no kind of document; to have it read, add its name to documents.patterns"
_DEEPEST_ATTACHMENT = 5


class Reading(Record):
    """How a file is read.

    Attributes:
        name: Its path, if it has one.
        encoding: If given, it overrides the encoding in the settings.
        is_found: It was found in a folder or in a mail, so it is refused unless it is a document.
        reads_scans: Whether a PDF's pages without text go to tesseract.
        depth: How many mails it lies within.
    """

    name: str
    config: Config
    encoding: str = ""
    is_found: bool = False
    reads_scans: bool = True
    depth: int = 0

    @property
    def ending(self) -> str:
        return os.path.splitext(self.name)[1].lower()


def is_pdf(data: bytes) -> bool:
    return data[:SIGNATURE_BYTES].lstrip().startswith(_PDF_SIGNATURE)


def is_packed(data: bytes) -> bool:
    """Say whether a file's text needs more than decoding. Its content tells, since names lie."""
    return is_pdf(data) or data.startswith((_ZIP_SIGNATURE, OLD_OFFICE_SIGNATURE))


def document_bytes(path: str, config: Config) -> bytes:
    """Read a file. Raises OSError, or UnreadableDocument if it is too large."""
    limit = config.integer("documents.max.bytes")
    with open_regular_file(path) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise UnreadableDocument(f"it is larger than documents.max.bytes, {limit:,}")
        return file.read()


def read_document(data: bytes, reading: Reading) -> Document:
    """Return what a file says. Raises UnreadableDocument, whatever is wrong with it."""
    try:
        document = _read_by_format(data, reading)
    except (UnreadableDocument, ZsmithError, OSError):
        raise
    except TableTooLarge as error:
        raise UnreadableDocument(str(error)) from None
    except Exception as error:  # zipfile, zlib and each parser have errors of their own
        problem = one_line(described_error(error), 100)
        raise UnreadableDocument(f"it is damaged ({problem})") from None
    if not any(section.text.strip() for section in document.sections):
        if document.unread:
            raise UnreadableDocument(f"it has no text, only {'; '.join(document.unread)}")
        raise UnreadableDocument("it has no text")
    sections = [
        section._replace(place=well_formed(section.place), text=well_formed(section.text))
        for section in document.sections
    ]
    unread = [well_formed(phrase) for phrase in document.unread]
    return document._replace(sections=sections, unread=unread)


class _LastRead:
    """The document that a conversation has read last, since a long one is read in many parts."""

    def __init__(self) -> None:
        # Its key and itself, in one value, since tools may run side by side.
        self.entry: tuple[object, Document] | None = None

    def close(self) -> None:
        self.entry = None


def remembered_document(name: str, key: object, read: Callable[[], Document]) -> Document:
    """Read a document for a tool, and tell the user what could not be read.

    If `key` is that of the conversation's last document, that one is returned without reading.
    """
    scope = current_scope()
    last = scope.resources.get(_LastRead, _LastRead)
    entry = last.entry
    if entry:
        last_key, document = entry
        if last_key == key:
            return document
    document = read()._replace(sheets=())
    last.entry = key, document
    if document.unread:
        scope.notice("documents_skipped", f"Not read in {name}: {'; '.join(document.unread)}.")
    return document


def _read_by_format(data: bytes, reading: Reading) -> Document:
    config = reading.config
    is_pdf_with_preamble = (
        reading.ending == ".pdf" and _PDF_SIGNATURE in data[:_LONGEST_PDF_PREAMBLE]
    )
    if is_pdf(data) or is_pdf_with_preamble:
        return read_pdf(data, reading.name, config, reading.reads_scans)
    if is_picture(data):
        return read_picture(data, config)
    if ending := older_ending(data, reading.name):
        return _read_package(in_newer_format(data, ending, config), config)
    if data.startswith(_ZIP_SIGNATURE):
        return _read_package(data, config)
    if reading.ending in _MAIL_READERS:
        read_attachment = functools.partial(_read_attached, reading)
        return _MAIL_READERS[reading.ending](data, read_attachment)
    return _read_text(data, reading)


def _read_attached(mail: Reading, data: bytes, name: str, charset: str) -> Document:
    if mail.depth == _DEEPEST_ATTACHMENT:
        raise UnreadableDocument("it lies within too many mails")
    try:
        encoding = unless_utf8(data, checked_encoding(charset))
    except ValueError:
        encoding = ""
    inner = mail._replace(name=name, encoding=encoding, is_found=True, depth=mail.depth + 1)
    return read_document(data, inner)


def _read_package(data: bytes, config: Config) -> Document:
    package = OfficePackage(data, config.integer("documents.max.bytes"))
    if ending := open_document_ending(package.media_type()):
        return _read_package(in_newer_format(data, ending, config), config)
    main = package.main_part()
    if not main:
        raise UnreadableDocument(_UNKNOWN_TYPE)
    root = local_name(package.root_name(main))
    if root not in _OFFICE_READERS:
        raise UnreadableDocument(_UNKNOWN_TYPE)
    return _OFFICE_READERS[root](package, main)


def _read_text(data: bytes, reading: Reading) -> Document:
    ending = reading.ending
    if ending in PACKED_ENDINGS and not data:
        raise UnreadableDocument("it is empty")
    if ending in (".xls", ".doc") and re.search(rb"(?i)<(html|table)\b", data[:_HTML_SAMPLE_BYTES]):
        ending = ".html"  # as many web programs export them
    elif ending in PACKED_ENDINGS:
        raise UnreadableDocument(f"it is damaged, or not a {ending} file")
    elif reading.is_found and not _is_named_like_a_document(reading):
        raise UnreadableDocument(_NO_DOCUMENT)
    text = _decoded_document(data, reading)
    if reading.is_found and re.search(_PRIVATE_KEY_LINE, text):
        raise UnreadableDocument("it holds a private key")
    if ending in (".html", ".htm", ".xhtml"):
        return read_html(text)
    if ending in (".md", ".markdown"):
        return Document(sections_by_heading(text))
    if ending in (".csv", ".tsv"):
        return read_delimited(text)
    return Document([Section("", text)])


def _is_named_like_a_document(reading: Reading) -> bool:
    if re.fullmatch(_TEXT_DOCUMENT_NAME, os.path.basename(reading.name)):
        return True
    patterns = reading.config.items("documents.patterns")
    return any(ends_like(reading.name, pattern) for pattern in patterns)


def _decoded_document(data: bytes, reading: Reading) -> str:
    encoding = reading.encoding
    if not encoding:
        encoding = unless_utf8(data, stated_encoding(reading.config, reading.name))
    try:
        text = decode_text(data, encoding)
    except BinaryData:
        raise UnreadableDocument(_UNKNOWN_TYPE) from None
    except UndecodableText as error:
        raise UnreadableDocument(f"{error}; {encoding_advice(reading.name)}") from None
    if "\0" in text:
        raise UnreadableDocument(_UNKNOWN_TYPE)
    return "\n".join(split_lines(text))
