"""The content that an MCP server returns, as a tool's result."""

from __future__ import annotations

import binascii
import contextlib
from collections.abc import Iterable
from typing import Any

from ..base.errors import ToolError
from ..base.jsondata import Json, dump_json, parse_json
from ..core.images import image_type
from ..core.scope import current_scope


def result_of_call(result: Json) -> list[str | bytes] | str:
    """Return a call's text, or its texts and images. Raises ToolError if the tool failed."""
    parts = content_parts(result.get("content") or ())
    texts = [part for part in parts if isinstance(part, str)]
    data = result.get("structuredContent")
    if data is not None and not _is_repeated(data, texts):
        texts.append(dump_json(data))
    if result.get("isError"):
        raise ToolError("\n".join(texts) or "The tool failed, and gave no reason.")
    return joined_parts([*texts, *(part for part in parts if isinstance(part, bytes))])


def _is_repeated(data: Any, texts: list[str]) -> bool:
    """Say whether texts hold all the data. SDKs wrap a plain value in an object of one field."""
    values = []
    for text in texts:
        with contextlib.suppress(ValueError):
            values.append(parse_json(text))
    if data in values:
        return True
    is_wrapper = isinstance(data, dict) and len(data) == 1
    if not (is_wrapper and texts):
        return False
    [wrapped] = data.values()
    return wrapped in [*texts, *values, texts, values]


def joined_parts(parts: list[str | bytes]) -> list[str | bytes] | str:
    texts = [part for part in parts if isinstance(part, str)]
    return "\n".join(texts) if len(texts) == len(parts) else parts


def content_parts(blocks: Iterable[Json]) -> list[str | bytes]:
    return [_content_part(block) for block in blocks]


def _content_part(block: Json) -> str | bytes:
    """Return a block's text, or its image if the model takes those, or else a note about it."""
    inner = block.get("resource") or block
    if "text" in inner:
        return str(inner["text"])
    with contextlib.suppress(binascii.Error):
        data = binascii.a2b_base64(inner.get("data") or inner.get("blob") or "")
        if image_type(data) and current_scope().model.takes_images:
            return data
    fields = ("name", "uri", "mimeType", "description")
    about = ", ".join(str(inner[field]) for field in fields if inner.get(field))
    return f"[{block.get('type', 'resource')}, not shown: {about}]"
