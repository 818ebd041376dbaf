"""Reading and writing JSON under the limits that every provider shares."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Iterable
from typing import Any, NoReturn

from .text import well_formed

Json = dict[str, Any]

MAX_JSON_DEPTH = 100
EXACT_FLOAT_DIGITS = 15


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


class LongNumber(float):
    """A JSON number whose `digits` a float does not give back."""

    digits = ""


def _spelt_float(digits: str) -> float:
    number = float(digits)
    if not math.isfinite(number):
        _reject_constant(digits[:20])
    if repr(number) == digits:
        return number
    long_number = LongNumber(number)
    long_number.digits = digits
    return long_number


def _finite_float(digits: str) -> float:
    number = _spelt_float(digits)
    return number if len(digits) > EXACT_FLOAT_DIGITS else float(number)


# Not strict: models put raw line breaks inside strings.
_JSON_READER = json.JSONDecoder(
    strict=False, parse_constant=_reject_constant, parse_float=_finite_float
)
_SPELT_JSON_READER = json.JSONDecoder(
    strict=False, parse_constant=_reject_constant, parse_float=_spelt_float
)


class JoinedText:
    """A JSON string that is put together only while it is written, since its parts are large."""

    def __init__(self, *parts: str) -> None:
        self.parts = parts


def _as_json_value(value: object) -> str:
    if not isinstance(value, JoinedText):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return "".join(value.parts)


_JSON_WRITER = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=_as_json_value
)


def parse_json(text: str, keeps_spelling: bool = False) -> Any:
    """Parse JSON that can be written again. Any fault is a ValueError.

    `keeps_spelling` is for what a model writes, whose 3.10 may be meant as a text.
    """
    reader = _SPELT_JSON_READER if keeps_spelling else _JSON_READER
    try:
        value = reader.decode(text)
        may_be_deep = text.count("[") + text.count("{") > MAX_JSON_DEPTH
        if not may_be_deep or _json_depth(value) <= MAX_JSON_DEPTH:
            return value
    except RecursionError:
        pass
    raise ValueError(f"JSON is nested deeper than {MAX_JSON_DEPTH} levels")


def _json_depth(value: Any) -> int:
    """Count the levels of lists and objects, without recursion."""
    depth = 0
    level = [value]
    while True:
        containers = [item for item in level if isinstance(item, (dict, list))]
        if not containers:
            return depth
        depth += 1
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)


def dump_json(value: Any) -> str:
    """Return compact JSON that is always valid Unicode."""
    return well_formed(_JSON_WRITER.encode(value))


def large_json(values: Iterable[Any]) -> bytes:
    """Return compact JSON values between commas. It is slow, but makes no copy of the whole."""
    written = io.BytesIO()
    for value in values:
        if written.tell():
            written.write(b",")
        for piece in _JSON_WRITER.iterencode(value):
            written.write(well_formed(piece).encode())
    return written.getvalue()


def well_formed_json(value: Any) -> Any:
    """Return a copy of parsed JSON with no lone surrogate in any string or key."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, list):
        return [well_formed_json(item) for item in value]
    if isinstance(value, dict):
        return {well_formed_json(key): well_formed_json(item) for key, item in value.items()}
    return value


def without_none(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
