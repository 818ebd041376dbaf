"""The standard library's types that JSON carries as strings: times, UUIDs, decimals and paths."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import Any

from ..base.jsondata import Json, dump_json
from ..base.text import one_line

# Each with its `format` and the form that is wanted. They are known by name, so that none of their
# modules has to be imported.
_TEXT_TYPES = {
    "datetime.datetime": ("date-time", "a date and time as YYYY-MM-DDTHH:MM:SS"),
    "datetime.date": ("date", "a date as YYYY-MM-DD"),
    "datetime.time": ("time", "a time as HH:MM:SS"),
    "uuid.UUID": ("uuid", "a UUID"),
    "decimal.Decimal": ("", "a decimal number in digits, with a point and no other marks"),
}
_FRACTION_OF_A_SECOND = r"(?<=:\d\d:\d\d)\.(\d+)"  # the ".25" of "12:30:00.25"


def text_type(cls: Any) -> tuple[Json, Callable[[str], Any]] | None:
    """Return such a type's schema and a function that parses it, or None for any other type."""
    if "pathlib" in sys.modules and issubclass(cls, sys.modules["pathlib"].PurePath):
        return {"type": "string"}, cls
    name = f"{cls.__module__}.{cls.__name__}"
    if name not in _TEXT_TYPES:
        return None
    text_format, wanted = _TEXT_TYPES[name]

    def read(text: str) -> Any:
        try:
            return _from_text(cls, text)
        except (ValueError, ArithmeticError):  # the second is Decimal's
            raise ValueError(f"expected {wanted}, got {one_line(dump_json(text), 80)}") from None

    if not text_format:
        return {"type": "string"}, read
    return {"type": "string", "format": text_format}, read


def _from_text(cls: Any, text: str) -> Any:
    if hasattr(cls, "fromisoformat"):
        return cls.fromisoformat(_as_python_writes(text))
    value = cls(text)
    if hasattr(value, "is_finite") and not value.is_finite():  # Decimal takes "NaN" and "Infinity"
        raise ValueError(text)
    return value


def _as_python_writes(instant: str) -> str:
    """Rewrite an ISO time for `fromisoformat`.

    Before 3.11, that takes no Z and only three or six digits of a fraction.
    """

    def six_digits(fraction: re.Match[str]) -> str:
        return "." + fraction[1].ljust(6, "0")[:6]

    return re.sub(_FRACTION_OF_A_SECOND, six_digits, instant.replace("Z", "+00:00"))
