"""Telling apart the classes of a union whose values look alike in JSON."""

from __future__ import annotations

from ..base.jsondata import Json


def class_tag(schemas: list[Json]) -> tuple[str, bool]:
    """Return the name of a field that must say which class is meant, or "" if values show that.

    Also return whether the field is required, which it is if two classes have the same fields.
    """
    pairs = [(one, other) for index, one in enumerate(schemas) for other in schemas[:index]]
    alike = [pair for pair in pairs if _can_be_confused(*pair)]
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
    required = [tag] if is_required else []
    return {**schema, "properties": properties, "required": required + schema.get("required", [])}


def _can_be_confused(one: Json, other: Json) -> bool:
    """Say whether some value fits both objects' schemas."""
    needed = {*one.get("required", ()), *other.get("required", ())}
    if not needed <= one["properties"].keys() & other["properties"].keys():
        return False
    shared = one["properties"].keys() & other["properties"].keys()
    fields = {name: (one["properties"][name], other["properties"][name]) for name in shared}
    if any(_have_no_choice_in_common(*pair) for pair in fields.values()):
        return False
    return all(_json_kind(fields[name][0]) == _json_kind(fields[name][1]) for name in needed)


def _have_no_choice_in_common(one: Json, other: Json) -> bool:
    first, second = (
        [field["const"]] if "const" in field else field.get("enum") for field in (one, other)
    )
    return bool(first and second and not any(choice in second for choice in first))


def _json_kind(field: Json) -> object:
    return "number" if field.get("type") == "integer" else field.get("type")
