"""Telling apart the classes of a union whose values look alike in JSON."""

from __future__ import annotations

import itertools

from ..base.jsondata import Json
from .conform import const_or_enum


def class_tag(schemas: list[Json]) -> tuple[str, bool]:
    """Return the name of a field that must say which class is meant, or "" if values show that.

    Also return whether the field is required, which it is if two classes have the same fields.
    """
    pairs = itertools.combinations(schemas, 2)
    alike = [(one, other) for one, other in pairs if _can_be_confused(one, other)]
    if not alike:
        return "", False
    name = "kind"
    while any(name in schema["properties"] for schema in schemas):
        name += "_"
    are_twins = any(one["properties"].keys() == other["properties"].keys() for one, other in alike)
    return name, are_twins


def tagged_schema(schema: Json, tag: str, class_name: str, is_required: bool) -> Json:
    """Return an object's schema with the tag as its first field, which a model writes first."""
    properties = {tag: {"type": "string", "enum": [class_name]}, **schema["properties"]}
    required = list(schema.get("required", []))
    if is_required:
        required.insert(0, tag)
    return {**schema, "properties": properties, "required": required}


def _can_be_confused(one: Json, other: Json) -> bool:
    """Say whether some value fits both objects' schemas."""
    fields = one["properties"]
    other_fields = other["properties"]
    shared = fields.keys() & other_fields.keys()
    needed = {*one.get("required", ()), *other.get("required", ())}
    if not needed <= shared:
        return False
    for name in shared:
        if _have_no_choice_in_common(fields[name], other_fields[name]):
            return False
    return all(_json_kind(fields[name]) == _json_kind(other_fields[name]) for name in needed)


def _have_no_choice_in_common(one: Json, other: Json) -> bool:
    """Say whether two fields each allow only a few values, and none of the same."""
    choices = const_or_enum(one)
    other_choices = const_or_enum(other)
    if not choices or not other_choices:
        return False
    return not any(choice in other_choices for choice in choices)


def _json_kind(field: Json) -> object:
    """Return a field's type, with "number" for an integer, since a number may be whole too."""
    kind = field.get("type")
    return "number" if kind == "integer" else kind
