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
from ..core.messages import images_of, text_block
from ..core.model import Model
from ..documents.formats import document_bytes, is_pdf, lost_parts, sections_of
from ..documents.sections import UnreadableDocument, whole_text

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
    return [sources] if isinstance(sources, (str, bytes, os.PathLike)) else list(sources)


def _name_and_bytes(source: Attachment, config: Config) -> tuple[str, bytes]:
    if isinstance(source, bytes):
        return "attachment.pdf" if is_pdf(source) else "attachment", source
    if not isinstance(source, (str, os.PathLike)):
        raise ConfigError(f"{source!r:.80} is no file. Give a path, or bytes.")
    path = absolute_path(source)
    try:
        return path, document_bytes(path, config)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot attach {path:.200}: {reason_of(error)}.") from None


def _document_block(path: str, data: bytes, config: Config) -> Json:
    """Make a text block, which any model can read. A wire that takes a PDF sends its `file`."""
    name = well_formed(os.path.basename(path))
    file: Json = {"name": name}
    if is_pdf(data) and len(data) <= _LARGEST_NATIVE_PDF:
        file.update(
            media_type="application/pdf", data=binascii.b2a_base64(data, newline=False).decode()
        )
    try:
        sections = sections_of(data, path, config)
        text = whole_text(sections)
        if lost := lost_parts(data, sections):
            text += f"\n[Not read: {lost}.]"
    except UnreadableDocument as error:
        file["problem"] = f"Cannot attach {name}: {error}."
        if "data" not in file:
            raise ConfigError(file["problem"]) from None
        text = f"(It cannot be shown: {error}.)"
    return {**text_block(f"[The file {name}:]\n{text}\n[The end of {name}.]\n\n"), "file": file}


def check_attachments(prompt: list[Json], model: Model) -> None:
    """Raise ModelError if the model would get nothing of an attachment."""
    if images_of(prompt) and not model.takes_images:
        raise ModelError(f"{model.name} takes no images here. Choose a model that does.")
    for block in prompt:
        if (problem := block.get("file", {}).get("problem")) and not model.takes_pdfs:
            raise ModelError(f"{problem} {model.name} takes a PDF only as text.")
