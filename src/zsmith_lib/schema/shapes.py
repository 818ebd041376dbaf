"""Shapes: a type's JSON schema, together with how to build the type from JSON that fits it."""

from __future__ import annotations

import enum
import math
import re
from collections.abc import Callable
from typing import Any

from ..base.errors import ConfigError
from ..base.jsondata import Json, dump_json
from ..base.records import Record
from .conform import conform, fits_exactly
from .lookalikes import class_tag, tagged_schema
from .members import Member
from .pydantic_types import pydantic_check

SCALAR_JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
}
# Bounds as Pydantic and annotated-types name them.
_BOUND_KEYWORDS = {
    "ge": "minimum",
    "le": "maximum",
    "gt": "exclusiveMinimum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}


class Shape(Record):
    """A type's schema, and how to build the type from JSON that conforms to it."""

    schema: Json
    build: Callable[[Any], Any] = lambda value: value
    class_name: str = ""  # of a class that is built from an object


def member_schema(shape: Shape, member: Member) -> Json:
    """Return a schema with a member's description, and its default if that is a plain value."""
    schema = dict(shape.schema)
    # A class's docstring does not say what this one of its instances is for.
    if member.description and (shape.class_name or "description" not in schema):
        schema["description"] = member.description
    default = member.default
    if isinstance(default, enum.Enum):
        default = default.value
    is_finite_float = isinstance(default, float) and math.isfinite(default)
    if is_finite_float or isinstance(default, (str, int)):
        schema["default"] = default
    return schema


def annotated_shape(shape: Shape, hint: Any, metadata: tuple[Any, ...]) -> Shape:
    """Return a shape with the keywords and checks that `Annotated[hint, *metadata]` adds."""
    items = []
    for outer in metadata:
        items.append(outer)
        items.extend(getattr(outer, "metadata", ()))  # where Pydantic's Field keeps its bounds
    schema = dict(shape.schema)
    is_array = schema.get("type") == "array"
    for item in items:
        schema.update(_metadata_keywords(item, is_array))
    check = pydantic_check(hint, items)
    if not check:
        return Shape(schema, shape.build)
    return Shape(schema, lambda value: check(shape.build(value)))


def _metadata_keywords(item: Any, is_array: bool) -> Json:
    """Return the schema keywords that one item of `Annotated` stands for.

    A text is the description, a dict holds keywords, and other objects may have bounds.
    """
    keywords: Json = {}
    size = "Items" if is_array else "Length"
    bounds = {**_BOUND_KEYWORDS, "min_length": "min" + size, "max_length": "max" + size}
    for attribute, keyword in bounds.items():
        bound = getattr(item, attribute, None)
        if isinstance(bound, (int, float)):
            keywords[keyword] = bound
    pattern = getattr(item, "pattern", None)
    if isinstance(pattern, str) and not isinstance(item, re.Pattern):
        keywords["pattern"] = pattern
    description = item if isinstance(item, str) else getattr(item, "description", None)
    if isinstance(description, str):
        keywords["description"] = description
    elif isinstance(item, dict):
        keywords.update(item)
    return keywords


def union_shape(options: list[Shape], root: Json) -> Shape:
    """Return the shape of a union. `root` has the `$defs` that its options may refer to."""

    def build(value: Any) -> Any:
        problems = []
        for option in options:
            if not fits_exactly(value, option.schema, root):
                continue
            try:  # a date and a plain text look alike until they are built
                return option.build(value)
            except ValueError as problem:
                problems.append(problem)
        raise problems[0]

    schemas = []
    for option in options:
        is_bare_union = list(option.schema) == ["anyOf"]
        if is_bare_union:
            schemas.extend(option.schema["anyOf"])
        else:
            schemas.append(option.schema)
    return Shape({"anyOf": schemas}, build)


def told_apart_shapes(options: list[Shape]) -> list[Shape]:
    """Give the classes of a union a field with their name, if their values could be confused."""
    class_schemas = [option.schema for option in options if _is_class_shape(option)]
    tag, is_required = class_tag(class_schemas)
    if not tag:
        return options
    return [_tagged_shape(option, tag, is_required) for option in options]


def _is_class_shape(shape: Shape) -> bool:
    """Say whether a shape is that of a class, with its fields written in place."""
    return bool(shape.class_name) and "properties" in shape.schema


def _tagged_shape(shape: Shape, tag: str, is_required: bool) -> Shape:
    """Add the field `tag`, which names the class, to a class's shape. Leave any other as it is."""
    if not _is_class_shape(shape):
        return shape

    def build(value: Json) -> Any:
        fields = {name: item for name, item in value.items() if name != tag}
        return shape.build(fields)

    return Shape(tagged_schema(shape.schema, tag, shape.class_name, is_required), build)


def choice_shape(choices: tuple[Any, ...]) -> Shape:
    """Return the shape of Literal values or Enum members."""
    spelt = [_choice_in_json(choice) for choice in choices]
    if not spelt or any(type(value) not in SCALAR_JSON_TYPES for value in spelt):
        raise ConfigError(f"the choices {choices!r} have no JSON form. Use texts or numbers")
    kinds = {SCALAR_JSON_TYPES[type(value)] for value in spelt}
    schema: Json = {}
    if len(kinds) == 1:
        schema["type"] = kinds.pop()
    schema["enum"] = spelt
    # Looked up by their JSON, since True and 1 would be the same key.
    by_json = {dump_json(value): choice for value, choice in zip(spelt, choices)}
    return Shape(schema, lambda value: by_json[dump_json(value)])


def _choice_in_json(choice: Any) -> Any:
    """Return a choice as JSON has it. An Enum member is its value if possible, else its name."""
    if not isinstance(choice, enum.Enum):
        return choice
    return choice.value if type(choice.value) in SCALAR_JSON_TYPES else choice.name


def fixed_tuple_shape(parts: list[Shape]) -> Shape:
    """Return the shape of a tuple with one item for each part, such as `tuple[str, int]`."""

    def build(items: list[Any]) -> tuple[Any, ...]:
        return tuple(part.build(item) for part, item in zip(parts, items))

    schema = {
        "type": "array",
        "prefixItems": [part.schema for part in parts],
        "items": {},  # OpenAI rejects an array without it, even beside `prefixItems`
        "minItems": len(parts),
        "maxItems": len(parts),
    }
    return Shape(schema, build)


def mapping_shape(key: Shape, item: Shape) -> Shape:
    """Return the shape of a dict. JSON's keys are texts, so each is converted on its own."""

    def build(value: Json) -> dict[Any, Any]:
        built = {}
        for name, given in value.items():
            built_key = key.build(conform(name, key.schema))
            built[built_key] = item.build(given)
        return built

    return Shape({"type": "object", "additionalProperties": item.schema or True}, build)


def answer_wrapper(schema: Json) -> str:
    """Return the key under which an answer is wrapped in an object, or "" if it is one already.

    Providers enforce only an object, so anything else travels in one.
    """
    if schema.get("type") == "object" or "$ref" in schema:
        return ""
    return "items" if schema.get("type") == "array" else "value"
