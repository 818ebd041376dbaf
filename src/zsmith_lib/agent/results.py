"""From whatever a tool returns to what the model reads."""

from __future__ import annotations

import contextlib
import json
import os
import time
from typing import Any

from ..base.files import names_in, write_atomically
from ..base.jsondata import Json
from ..base.text import elide, well_formed
from ..core.images import image_blocks, image_type
from ..core.messages import text_block
from ..core.plain import plain_value
from ..core.scope import RunScope

_MOST_KEPT_OUTPUTS = 100


def split_result(value: Any) -> tuple[str, list[bytes]]:
    """Return a result's text, and its images: each `bytes` that is one, alone or in a list."""
    parts = value if isinstance(value, (list, tuple)) else [value]
    images = [part for part in parts if _is_image(part)]
    if not images:
        return _result_text(value), []
    captions = [_result_text(part) for part in parts if not _is_image(part)]
    return "\n".join(captions) or "The result is an image.", images


def result_content(value: Any, limit: int, scope: RunScope) -> str | list[Json]:
    """Turn a result into a text of about `limit` characters, or into blocks if it has images."""
    text, images = split_result(value)
    text = shortened(well_formed(text), limit, "by tools.result.max.chars", scope)
    if not images:
        return text
    return [text_block(text), *image_blocks(images, scope.config)]


def shortened(text: str, limit: int, why: str, scope: RunScope) -> str:
    """Return a text, or if it is too long, its head, its tail and where the whole can be read."""
    if len(text) <= limit:
        return text
    folder = scope.config.agent_path("outputs")
    path = os.path.join(folder, f"{time.time_ns()}-{os.urandom(2).hex()}.txt")
    try:
        write_atomically(path, text.encode())
    except OSError:
        return elide(text, limit, f" {why}")
    _delete_old_outputs(folder)
    return elide(text, limit, f" {why}; the whole is in {path}")


def _delete_old_outputs(folder: str) -> None:
    """Keep only the newest outputs. Their names start with the time, so they sort by age."""
    outputs = [name for name in names_in(folder) if name[0].isdigit()]
    for old in outputs[:-_MOST_KEPT_OUTPUTS]:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(folder, old))


def _is_image(value: Any) -> bool:
    return isinstance(value, bytes) and bool(image_type(value))


def _result_text(value: Any) -> str:
    if value is None:
        return "Done."
    if isinstance(value, (bytes, bytearray)):
        value = value.decode(errors="replace")
    try:
        value = plain_value(value, by_alias=True)
    except RecursionError:  # it contains itself
        value = str(value)
    if isinstance(value, str):
        return value if value.strip() else "(no output)"  # providers reject a blank result
    return json.dumps(value, ensure_ascii=False)
