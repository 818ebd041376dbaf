"""The files that go with a prompt."""

from __future__ import annotations

import binascii
import os
from collections.abc import Iterable
from typing import Any, Union

from ..base.errors import ConfigError, ModelError, reason_of
from ..base.files import absolute_path
from ..base.jsondata import Json
from ..base.text import well_formed
from ..config.config import Config
from ..core.images import image_blocks, image_type
from ..core.messages import Message, images_of, text_block
from ..core.scope import RunScope
from ..documents.readers.formats import Reading, document_bytes, is_pdf, read_document
from ..documents.sections import UnreadableDocument

# A file's path, or its bytes.
Attachment = Union[str, os.PathLike[str], bytes]

_LARGEST_NATIVE_PDF = 20_000_000  # as base64, a larger one passes the vendors' limits on a request


def attachment_blocks(
    files: Iterable[Attachment], images: Iterable[Attachment], config: Config
) -> list[Json]:
    """Return a block for each attachment. Only `images` must all be images."""
    pictures = _as_sources(images)
    documents = []
    for source in _as_sources(files):
        name, data = _name_and_bytes(source, config)
        if image_type(data):
            pictures.append(source)
        else:
            documents.append(_document_block(name, data, config))
    return [*image_blocks(pictures, config), *documents]


def _as_sources(sources: Any) -> list[Attachment]:
    """Return the attachments as a list. The caller may also give a single one."""
    if isinstance(sources, (str, bytes, os.PathLike)):
        return [sources]
    return list(sources)


def _name_and_bytes(source: Attachment, config: Config) -> tuple[str, bytes]:
    if isinstance(source, bytes):
        name = "attachment.pdf" if is_pdf(source) else "attachment"
        return name, source
    if not isinstance(source, (str, os.PathLike)):
        raise ConfigError(f"{source!r:.80} is no file. Give a path, or bytes.")
    path = absolute_path(source)
    try:
        return path, document_bytes(path, config)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot attach {path:.200}: {reason_of(error)}.") from None


def _document_block(path: str, data: bytes, config: Config) -> Json:
    """Make a text block, which any model can read. A wire that takes a PDF sends its `file`."""
    file: Json = {"name": well_formed(os.path.basename(path))}
    if is_pdf(data) and len(data) <= _LARGEST_NATIVE_PDF:
        encoded = binascii.b2a_base64(data, newline=False).decode()
        file.update(media_type="application/pdf", data=encoded)
    # A scan takes seconds for each page, and the model may be one that can look at it.
    reading = Reading(path, config, reads_scans="data" not in file)
    return _block_with_text(file, data, reading)


def _block_with_text(file: Json, data: bytes, reading: Reading) -> Json:
    """Read a document into a text block, and note in its `file` what could not be read."""
    name = file["name"]
    try:
        document = read_document(data, reading)
        text = document.text + document.remark
        if document.unread:
            file["unread"] = "; ".join(document.unread)  # a stored `file` may hold only texts
    except UnreadableDocument as error:
        file["problem"] = f"Cannot attach {name}: {error}."
        if "data" not in file:
            raise ConfigError(file["problem"]) from None
        text = f"(It cannot be shown: {error}.)"
    block = text_block(f"[The file {name}:]\n{text}\n[The end of {name}.]\n\n")
    return {**block, "file": file}


def prompt_for_model(prompt: list[Json], scope: RunScope) -> list[Json]:
    """Return a prompt with the text of its scans, if the run's model needs that.

    Raises ModelError if the model would get nothing of an attachment.
    """
    model = scope.model
    if images_of(prompt) and not model.takes_images:
        raise ModelError(f"{model.name} takes no images here. Choose a model that does.")
    blocks = []
    for block in prompt:
        file = block.get("file", {})
        is_pdf_block = "data" in file
        if is_pdf_block and model.takes_pdfs:
            blocks.append(block)
            continue
        has_gaps = "problem" in file or "unread" in file
        if is_pdf_block and has_gaps:
            block = _with_its_scans(file, scope.config)
        _report_gaps(block.get("file", {}), scope)
        blocks.append(block)
    return blocks


def with_scans_as_text(message: Message, scope: RunScope) -> Message:
    """Return a message in which each PDF that has scans is only its text, with those read too.

    A PDF of which nothing can be read stays. If nothing changes, the same message comes back.
    """
    content = []
    for block in message.content:
        file = block.get("file", {})
        if "data" in file and ("problem" in file or "unread" in file):
            read = _with_its_scans(file, scope.config)
            if "problem" not in read["file"]:
                scope.notice("field_rejected", f"{file['name']} is too large, so its text is sent.")
                _report_gaps(read["file"], scope)
                block = {**read, "file": {"name": file["name"]}}
        content.append(block)
    if content == message.content:
        return message
    return Message(message.role, content, message.origin)


def _with_its_scans(file: Json, config: Config) -> Json:
    """Read an attached PDF again, this time with its scanned pages."""
    bare = {key: file[key] for key in ("name", "media_type", "data")}
    data = binascii.a2b_base64(file["data"])
    return _block_with_text(bare, data, Reading(file["name"], config))


def _report_gaps(file: Json, scope: RunScope) -> None:
    """Raise ModelError for a file without any text, and give notice of parts that were not read."""
    if "problem" in file:
        raise ModelError(f"{file['problem']} {scope.model.name} takes a PDF only as text.")
    if "unread" in file:
        scope.notice("documents_skipped", f"Not read in {file['name']}: {file['unread']}.")
