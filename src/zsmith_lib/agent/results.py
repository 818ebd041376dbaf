"""From whatever a tool returns to what the model reads."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.jsondata import Json
from ..core.text import elide, well_formed


def result_content(value: Any, limit: int) -> str | list[Json]:
    return elide(well_formed(_result_text(value)), limit, "tools.result.max.chars")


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
