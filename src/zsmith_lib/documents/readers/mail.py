"""Mail: one message or a mailbox, with the attachments."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ...base.errors import MALFORMED
from ...base.text import one_line
from ...core.scope import check_cancelled
from ..sections import LONGEST_PLACE, Document, Section, Sheet, UnreadableDocument, joined_places
from .html import read_html

if TYPE_CHECKING:
    from email.message import EmailMessage

# Gets a file's bytes, its name, and the encoding that the message states for it.
AttachmentReader = Callable[[bytes, str, str], Document]

_SHOWN_HEADERS = ("From", "To", "Cc", "Date", "Subject")
# In a mailbox, a line such as "From ann@a.test Thu Mar  5 14:30:00 2026".
_MESSAGE_START = rb"(?m)^From \S+ .*\d:\d\d.*\n"
_QUOTED_FROM = rb"(?m)^>(>*From )"  # a mailbox escapes such a line within a text by ">"
_SIGNATURE_TYPE = r"application/(x-)?(pgp|pkcs7)-signature"
_ENCRYPTED_TYPE = r"multipart/encrypted|application/(x-)?pkcs7-mime"
# For each encoding that a mail may state, the larger one that mail programs really use.
_SUPERSETS = {"us-ascii": "utf-8", "iso-8859-1": "cp1252", "gb2312": "gb18030"}
_LARGEST_LOGO = 20_000  # bytes of a picture inside the text that is not worth reading


def read_mail(data: bytes, read_attachment: AttachmentReader) -> Document:
    reader = _MailReader(read_attachment)
    reader.add_message(_parsed_message(data), "")
    return reader.document()


def read_mailbox(data: bytes, read_attachment: AttachmentReader) -> Document:
    reader = _MailReader(read_attachment)
    messages = filter(bytes.strip, re.split(_MESSAGE_START, data))
    for number, written in enumerate(messages, 1):
        check_cancelled()
        try:
            message = _parsed_message(re.sub(_QUOTED_FROM, rb"\1", written))
            subject = one_line(_header_of(message, "Subject"), LONGEST_PLACE // 2)
            place = f"message {number} ({subject})".removesuffix(" ()")
            reader.add_message(message, place)
        except MALFORMED:
            reader.unread.append(f"message {number}, which is damaged")
    return reader.document()


def _parsed_message(data: bytes) -> EmailMessage:
    import email
    import email.policy

    data = data.lstrip(b"\xef\xbb\xbf\r\n")  # a byte order mark, and blank lines
    return email.message_from_bytes(data, policy=email.policy.default)


def _header_of(message: EmailMessage, name: str) -> str:
    """Return a header's decoded text. One that is not well formed stays as it was written."""
    import email.policy

    texts = []
    for key, value in message.raw_items():
        if key.lower() == name.lower():
            # Parsed as a subject, which is free text, since the parsers for addresses and dates
            # drop what they do not understand.
            texts.append(str(email.policy.default.header_fetch_parse("Subject", value)))
    return ", ".join(texts)


def _shown_headers(message: EmailMessage) -> str:
    lines = []
    for name in _SHOWN_HEADERS:
        if value := _header_of(message, name):
            lines.append(f"{name}: {value}")
    return "\n".join(lines)


class _MailReader:
    """Collects messages and their attachments into one document."""

    def __init__(self, read_attachment: AttachmentReader) -> None:
        self.unread: list[str] = []
        self._read_attachment = read_attachment
        self._sections: list[Section] = []
        self._sheets: list[Sheet] = []

    def document(self) -> Document:
        distinct_unread = list(dict.fromkeys(self.unread))
        return Document(self._sections, distinct_unread, self._sheets)

    def add_message(self, message: EmailMessage, place: str) -> None:
        headers = _shown_headers(message)
        bodies = []
        attached = []
        for part in self._shown_parts(message):
            if _is_body(part):
                bodies.append(self._body_text(part))
            else:
                attached.append(part)
        names = [part.get_filename() for part in attached]
        if any(names):
            headers += "\nAttached: " + ", ".join(filter(None, names))
        text = "\n\n".join(filter(None, [headers, *bodies]))
        self._sections.append(Section(place, text))
        for part in attached:
            self._add_attachment(part, place)

    def _shown_parts(self, part: Any) -> Iterator[EmailMessage]:
        """Yield the parts that a mail program shows."""
        kind = part.get_content_type()
        if re.fullmatch(_ENCRYPTED_TYPE, kind):
            self.unread.append("encrypted or sealed mail")
        elif kind == "multipart/alternative" and part.is_multipart():
            yield from self._shown_alternative(part)
        elif part.get_content_maintype() == "multipart" and part.is_multipart():
            for inner in part.iter_parts():
                yield from self._shown_parts(inner)
        elif not re.fullmatch(_SIGNATURE_TYPE, kind):
            yield part

    def _shown_alternative(self, part: Any) -> Iterator[EmailMessage]:
        """Yield the parts of one of a text's several forms, and the other forms' attachments."""
        forms = [list(self._shown_parts(form)) for form in part.iter_parts()]
        richest: list[EmailMessage] = []
        for form in forms:
            if any(map(self._has_text, form)):
                richest = form  # the last is the richest, and keeps tables
        yield from richest
        for form in forms:
            if form is not richest:  # it may hold an invitation or a file
                yield from (each for each in form if not _is_body(each))

    def _has_text(self, part: EmailMessage) -> bool:
        return _is_body(part) and bool(self._body_text(part))

    def _body_text(self, part: EmailMessage) -> str:
        data = _payload_of(part)
        charset = part.get_content_charset("utf-8")
        try:
            text = data.decode(_SUPERSETS.get(charset, charset))
        except (LookupError, ValueError):
            text = data.decode(errors="replace")
            self.unread.append(f"some characters, which are not {charset:.40} as the mail says")
        if part.get_content_subtype() != "html":
            return "\n".join(text.splitlines()).strip()
        page = read_html(text)
        self.unread += page.unread
        return page.text

    def _add_attachment(self, part: Any, place: str) -> None:
        import mimetypes

        kind = part.get_content_type()
        if part.is_multipart():  # a forwarded message, or a report on delivery
            for message in part.get_payload():
                self.add_message(message, joined_places(place, "attached message"))
            return
        data = _payload_of(part)
        is_inline_picture = kind.startswith("image/") and not part.is_attachment()
        if is_inline_picture and len(data) <= _LARGEST_LOGO:
            self.unread.append("pictures")
            return
        name = part.get_filename()
        if not name:
            ending = mimetypes.guess_extension(kind) or ""
            name = "unnamed" + ending
        label = f"attachment {one_line(name, LONGEST_PLACE)}"
        place = joined_places(place, label)
        charset = part.get_content_charset() or ""
        try:
            document = self._read_attachment(data, name, _SUPERSETS.get(charset, charset))
        except UnreadableDocument as error:
            self.unread.append(f"{place}, since {error}")
            return
        self._add_attached_document(document, name, place)

    def _add_attached_document(self, document: Document, name: str, place: str) -> None:
        self.unread += [f"in {place}: {lost}" for lost in document.unread]
        for section in document.sections:
            inner = joined_places(place, section.place)
            self._sections.append(section._replace(place=inner, is_heading=False))
        stem = name.rpartition(".")[0]
        for sheet in document.sheets:
            inner = joined_places(place, sheet.place)
            sheet_name = f"{stem} {sheet.name}".strip()
            self._sheets.append(sheet._replace(place=inner, name=sheet_name))


def _is_body(part: EmailMessage) -> bool:
    """Say whether a part is text of the message itself, and no attachment."""
    if part.get_content_maintype() == "multipart":  # its borders are missing, so it is one text
        return not part.is_multipart()
    if part.get_content_type() not in ("text/plain", "text/html"):
        return False
    return not part.is_attachment() and not part.get_filename()


def _payload_of(part: EmailMessage) -> bytes:
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""
