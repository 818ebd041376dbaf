"""Finding the values in a call that the model wrote itself, and did not pick from the schema."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..base.jsondata import Json
from ..base.records import Record
from .conform import resolve_reference

_DEEPEST_OPTIONS = 8  # alternatives may refer to each other in a loop
_KEYWORD_TYPES = {"properties": dict, "enum": list}


class ArgumentValue(Record):
    """One text or number in a call."""

    parameter: str
    value: str | float


def argument_values(arguments: Json, schema: Json) -> Iterator[ArgumentValue]:
    """Yield each text and number of a call, except those that its schema offers as choices."""

    def walk(value: Any, part: Any, parameter: str) -> Iterator[ArgumentValue]:
        options = list(_schema_options(part, schema))
        if any(_is_offered(value, option) for option in options):
            return
        if isinstance(value, dict):
            for name, item in value.items():
                members = [option.get("properties", {}).get(name) for option in options]
                yield from walk(item, {"anyOf": members}, name)
        elif isinstance(value, list):
            items = {"anyOf": [option.get("items") for option in options]}
            for item in value:
                yield from walk(item, items, parameter)
        elif isinstance(value, (str, int, float)) and not isinstance(value, bool):
            yield ArgumentValue(parameter, value)

    return walk(arguments, schema, "")


def _schema_options(part: Any, root: Json, depth: int = 0) -> Iterator[Json]:
    """Yield a schema and all its alternatives.

    A schema from elsewhere may be malformed, so keywords of the wrong type are left out.
    """
    if not isinstance(part, dict) or depth == _DEEPEST_OPTIONS:
        return
    part = resolve_reference(part, root)
    usable = dict(part)
    for key, wanted in _KEYWORD_TYPES.items():
        if key in part and not isinstance(part[key], wanted):
            del usable[key]
    yield usable
    for key in ("anyOf", "oneOf", "allOf"):
        if isinstance(part.get(key), list):
            for option in part[key]:
                yield from _schema_options(option, root, depth + 1)


def _is_offered(value: Any, schema: Json) -> bool:
    """Say whether a schema names a value: as its constant, its default or one of its choices."""
    for key in ("const", "default"):
        if key in schema and schema[key] == value:
            return True
    return value in schema.get("enum", ())
