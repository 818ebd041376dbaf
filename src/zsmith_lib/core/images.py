"""Images in prompts and in tool results."""

from __future__ import annotations

import binascii
import os
from collections.abc import Sequence
from typing import Union

from ..base.errors import ConfigError, reason_of
from ..base.files import absolute_path, open_regular_file
from ..base.jsondata import Json
from ..config.config import Config

# A file's path, or its bytes.
ImageSource = Union[str, os.PathLike[str], bytes]

_URL_START_CHARACTERS = 10  # enough for "https://"


def image_type(data: bytes) -> str | None:
    """Return the media type by content, since providers reject a wrong one and file names lie."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return None


def image_blocks(sources: Sequence[ImageSource], config: Config) -> list[Json]:
    """Return a message block for each image, within the limits of the `images.` keys."""
    most = config.integer("images.max.count")
    if len(sources) > most:
        raise ConfigError(
            f"{len(sources)} images pass the limit of {most} a turn. Raise images.max.count."
        )
    return [_image_block(source, config.integer("images.max.bytes")) for source in sources]


def _image_block(source: ImageSource, limit: int) -> Json:
    if isinstance(source, bytes):
        name = "The image"
        data = source
    else:
        name, data = _read_image(source, limit)
    media_type = image_type(data)
    if not media_type:
        raise ConfigError(f"{name} is not a PNG, JPEG, GIF or WebP. Convert it to one of those.")
    if len(data) > limit:
        raise ConfigError(
            f"{name} is larger than {limit:,} bytes. Shrink it, or raise images.max.bytes."
        )
    encoded = binascii.b2a_base64(data, newline=False).decode()
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": media_type, "data": encoded},
    }


def _read_image(source: object, limit: int) -> tuple[str, bytes]:
    """Return a file's absolute path, and enough of its bytes to tell whether it passes `limit`."""
    is_url = "://" in str(source)[:_URL_START_CHARACTERS]
    if is_url or not isinstance(source, (str, os.PathLike)):
        raise ConfigError(f"{source!r:.80} is no image. Give a file's path, or its bytes.")
    path = absolute_path(source)
    try:
        with open_regular_file(path) as file:
            return path, file.read(limit + 1)
    except (OSError, ValueError) as error:
        reason = reason_of(error)
        raise ConfigError(f"Cannot read the image {path:.200}: {reason}. Check its path.") from None
