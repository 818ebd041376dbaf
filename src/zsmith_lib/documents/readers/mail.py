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
_MESSAGE_START = rb"(?m)^From \S+ .*\d:\d\d.*\n"
_QUOTED_FROM = rb"(?m)^>(>*From )"
_SIGNATURE_TYPE = r"application/(x-)?(pgp|pkcs7)-signature"
_ENCRYPTED_TYPE = r"multipart/encrypted|application/(x-)?pkcs7-mime"
# Mail programs write the second under the name of the first.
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
            reader.add_message(message, f"message {number} ({subject})".removesuffix(" ()"))
        except MALFORMED:
            reader.unread.append(f"message {number}, which is damaged")
    return reader.document()


def _parsed_message(data: bytes) -> EmailMessage:
    import email
    import email.policy

    return email.message_from_bytes(data.lstrip(b"\xef\xbb\xbf\r\n"), policy=email.policy.default)


def _header_of(message: EmailMessage, name: str) -> str:
    """Return a header's decoded text. One that is not well formed stays as it was written."""
    import email.policy

    values = (value for key, value in message.raw_items() if key.lower() == name.lower())
    # As free text, since the parsers for addresses and dates drop what they do not understand.
    return ", ".join(str(email.policy.default.header_fetch_parse("Subject", x)) for x in values)


class _MailReader:
    def __init__(self, read_attachment: AttachmentReader) -> None:
        self.unread: list[str] = []
        self._read_attachment = read_attachment
        self._sections: list[Section] = []
        self._sheets: list[Sheet] = []

    def document(self) -> Document:
        return Document(self._sections, list(dict.fromkeys(self.unread)), self._sheets)

    def add_message(self, message: EmailMessage, place: str) -> None:
        headers = {name: _header_of(message, name) for name in _SHOWN_HEADERS}
        texts = ["\n".join(f"{name}: {value}" for name, value in headers.items() if value)]
        attached = []
        for part in self._shown_parts(message):
            if _is_body(part):
                texts.append(self._body_text(part))
            else:
                attached.append(part)
        if names := list(filter(None, (part.get_filename() for part in attached))):
            texts[0] += f"\nAttached: {', '.join(names)}"
        self._sections.append(Section(place, "\n\n".join(filter(None, texts))))
        for part in attached:
            self._add_attachment(part, place)

    def _shown_parts(self, part: Any) -> Iterator[EmailMessage]:
        """Yield the parts that a mail program shows. Of several forms of one text, that is one."""
        kind = part.get_content_type()
        if re.fullmatch(_ENCRYPTED_TYPE, kind):
            self.unread.append("encrypted or sealed mail")
        elif kind == "multipart/alternative" and part.is_multipart():
            forms = [list(self._shown_parts(form)) for form in part.iter_parts()]
            with_text = [form for form in forms if any(map(self._has_text, form))]
            # The last is the richest, and keeps tables. The rest may hold an invitation or a file.
            yield from with_text[-1] if with_text else ()
            for form in forms:
                if not with_text or form is not with_text[-1]:
                    yield from (each for each in form if not _is_body(each))
        elif part.get_content_maintype() == "multipart" and part.is_multipart():
            for inner in part.iter_parts():
                yield from self._shown_parts(inner)
        elif not re.fullmatch(_SIGNATURE_TYPE, kind):
            yield part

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
        name = part.get_filename() or "unnamed" + (mimetypes.guess_extension(kind) or "")
        label = f"attachment {one_line(name, LONGEST_PLACE)}"
        place = joined_places(place, label)
        charset = part.get_content_charset("")
        try:
            document = self._read_attachment(data, name, _SUPERSETS.get(charset, charset))
        except UnreadableDocument as error:
            self.unread.append(f"{place}, since {error}")
            return
        self.unread += [f"in {place}: {lost}" for lost in document.unread]
        for section in document.sections:
            inner = joined_places(place, section.place)
            self._sections.append(section._replace(place=inner, is_heading=False))
        for sheet in document.sheets:
            inner = joined_places(place, sheet.place)
            own = f"{name.rpartition('.')[0]} {sheet.name}".strip()
            self._sheets.append(sheet._replace(place=inner, name=own))


def _is_body(part: EmailMessage) -> bool:
    if part.get_content_maintype() == "multipart":  # its borders are missing, so it is one text
        return not part.is_multipart()
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and not (part.is_attachment() or part.get_filename())


def _payload_of(part: EmailMessage) -> bytes:
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""
