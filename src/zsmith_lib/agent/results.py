"""From whatever a tool returns to what the model reads."""

from __future__ import annotations

import contextlib
import enum
import json
import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

from ..base.files import names_in, write_atomically
from ..base.jsondata import Json
from ..base.text import elide, well_formed
from ..core.images import image_blocks, image_type
from ..core.messages import text_block
from ..core.scope import RunScope

_MOST_KEPT_OUTPUTS = 100
_ARRAY_METHODS = ("to_dicts", "to_pylist", "to_list", "tolist")  # polars, Arrow, and NumPy's kin


def split_result(value: Any) -> tuple[str, list[bytes]]:
    """Return a result's text, and its images: each `bytes` that is one, alone or in a list."""
    parts = value if isinstance(value, (list, tuple)) else [value]
    images = [part for part in parts if _is_image(part)]
    if not images:
        return _result_text(value), []
    captions = [_result_text(part) for part in parts if not _is_image(part)]
    return "\n".join(captions) or "The result is an image.", images


def result_content(value: Any, limit: int, scope: RunScope) -> str | list[Json]:
    """Turn a result into a text of at most `limit` characters, or into blocks if it has images."""
    text, images = split_result(value)
    text = shortened(well_formed(text), limit, "by tools.result.max.chars", scope)
    return [text_block(text), *image_blocks(images, scope.config)] if images else text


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
    kept = [name for name in names_in(folder) if name[0].isdigit()]
    for old in kept[:-_MOST_KEPT_OUTPUTS]:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(folder, old))
    return elide(text, limit, f" {why}; the whole is in {path}")


def _is_image(value: Any) -> bool:
    return isinstance(value, bytes) and bool(image_type(value))


def _result_text(value: Any) -> str:
    if value is None:
        return "Done."
    if isinstance(value, (bytes, bytearray)):
        value = value.decode(errors="replace")
    try:
        value = plain_value(value)
    except RecursionError:  # it contains itself
        value = str(value)
    if isinstance(value, str):
        return value if value.strip() else "(no output)"  # providers reject a blank result
    return json.dumps(value, ensure_ascii=False)


def plain_value(value: Any) -> Any:
    """Return the nearest thing to a value that JSON has."""
    if isinstance(value, enum.Enum):
        return plain_value(value.value)
    if value is None or isinstance(value, (str, int, float)):
        return value
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json")
    if hasattr(type(value), "__pydantic_serializer__"):  # a dataclass of Pydantic's
        return type(value).__pydantic_serializer__.to_python(value, mode="json")
    if not isinstance(value, type) and (data := _table_data(value)) is not None:
        return plain_value(data)
    fields = None if isinstance(value, type) else _fields_of(value)
    if fields is not None:
        return {str(plain_value(key)): plain_value(item) for key, item in fields.items()}
    classes_below_object = type(value).__mro__[:-1]
    has_own_text = any("__str__" in vars(cls) for cls in classes_below_object)
    if isinstance(value, Iterable) and not has_own_text:
        return [plain_value(item) for item in value]
    return str(value)


def _table_data(value: Any) -> Any:
    """Return all of a table or an array, whose own text leaves most of it out; else None."""
    if hasattr(type(value), "to_csv") and hasattr(value, "iloc"):  # pandas' frames and series
        only_counts_rows = value.index.name is None and list(value.index) == list(range(len(value)))
        return value.to_csv(index=not only_counts_rows).replace(os.linesep, "\n")
    if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m"):
        value = value.astype(str)  # `tolist` would turn these times into bare numbers
    method = next((name for name in _ARRAY_METHODS if hasattr(type(value), name)), None)
    data = getattr(value, method)() if method else None
    return None if type(data) is type(value) else data


def _fields_of(value: Any) -> Any:
    """Return the fields of a dataclass, a named tuple or a mapping, or None for anything else."""
    if hasattr(value, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return value._asdict()
    return value if isinstance(value, Mapping) else None
