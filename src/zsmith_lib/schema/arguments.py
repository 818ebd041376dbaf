"""A tool's arguments: their schema, from a function or from the user, and their other names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..base.errors import ConfigError
from ..base.jsondata import Json, dump_json, parse_json
from .docstrings import parse_docstring
from .parameters import innermost_function, parameters_of
from .shape_reader import ShapeReader
from .shapes import Shape


def describe_function(
    function: Callable[..., Any], docstring: str | None, reader: ShapeReader, hidden: list[str]
) -> tuple[str, Shape]:
    """Return a function's description, and the shape of its arguments except the `hidden` ones."""
    members, is_open = parameters_of(function)
    description, described = parse_docstring(docstring, [member.name for member in members])
    shown = []
    for member in members:
        if member.name not in hidden:
            shown.append(member._replace(description=described.get(member.name, "")))
    shape = reader.members(shown, innermost_function(function))
    shape.schema["additionalProperties"] = is_open
    return description, reader.finish(shape)


def checked_arguments_schema(schema: Json) -> Json:
    """Return a copy of a schema that the user wrote, which must describe an object."""
    try:
        copy = parse_json(schema if isinstance(schema, str) else dump_json(schema))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"schema: it is not JSON ({error})") from None
    if not isinstance(copy, dict) or copy.get("type", "object") != "object":
        raise ConfigError('schema: it must describe an object, with "type": "object"')
    return {"type": "object", "properties": {}, **copy}


def with_aliases_replaced(value: Any, aliases: Mapping[str, str]) -> Any:
    """Replace the keys that are aliases, at any depth.

    An alias beside the proper name stays, and so is reported as unknown.
    """
    if isinstance(value, list):
        return [with_aliases_replaced(item, aliases) for item in value]
    if not isinstance(value, dict):
        return value
    usable = {alias: name for alias, name in aliases.items() if name not in value}
    return {
        usable.get(key, key): with_aliases_replaced(item, aliases) for key, item in value.items()
    }
