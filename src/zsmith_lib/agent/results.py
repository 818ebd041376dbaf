"""From whatever a tool returns to what the model reads."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.errors import ToolError
from ..core.images import image_blocks, image_type
from ..core.jsondata import Json
from ..core.messages import text_block
from ..core.scope import RunScope
from ..core.text import elide, well_formed


def result_content(value: Any, limit: int, scope: RunScope) -> str | list[Json]:
    """Text, with an image for each `bytes` that is one, alone or in a list."""
    parts = value if isinstance(value, (list, tuple)) else [value]
    images = [part for part in parts if _is_image(part)]
    if not images:
        return elide(well_formed(_result_text(value)), limit, "tools.result.max.chars")
    if not scope.model.takes_images:
        raise ToolError(f"The tool ran and returned an image, which {scope.model.name} cannot see.")
    text = "\n".join(_result_text(part) for part in parts if not _is_image(part))
    caption = result_content(text or "The result is an image.", limit, scope)
    return [text_block(str(caption)), *image_blocks(images, scope.config)]


def _is_image(value: Any) -> bool:
    return isinstance(value, bytes) and bool(image_type(value))


def _result_text(value: Any) -> str:
    if value is None:
        return "Done."
    if isinstance(value, (bytes, bytearray)):
        value = value.decode(errors="replace")
    if not isinstance(value, (str, int, float, list, tuple, dict)):
        value = _plain_value(value)
    if isinstance(value, str):
        return value if value.strip() else "(no output)"  # providers reject a blank result
    try:
        return json.dumps(value, ensure_ascii=False, default=_plain_value)
    except (TypeError, ValueError, RecursionError):  # odd keys, or a cycle
        return str(value)


def _plain_value(value: Any) -> Any:
    """One step towards JSON."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name, None) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping):
        return dict(value)
    has_own_text = any("__str__" in vars(cls) for cls in type(value).__mro__[:-1])
    return list(value) if isinstance(value, Iterable) and not has_own_text else str(value)
