"""Output schemas in the narrow form that providers can enforce."""

from __future__ import annotations

from typing import Any

from ...base.jsondata import Json
from ...schema.conform import declared_types

_STRICT_KEYWORDS = ("type", "description", "enum", "const", "required", "$ref")


class _OpenSchema(Exception):
    """The schema leaves keys or types open, which no strict mode can express."""


def strict_schema(schema: Json, all_required: bool) -> Json | None:
    """Return the schema with closed objects and no bounds, or None if there is no such form.

    With `all_required`, an optional field becomes one that may be null. What is dropped here is
    checked when the answer arrives.
    """
    try:
        return _strict_node(schema, all_required)
    except _OpenSchema:
        return None


def _strict_node(node: Any, all_required: bool) -> Json:
    if not isinstance(node, dict) or not node.keys() & {"type", "anyOf", "$ref", "enum"}:
        raise _OpenSchema
    if "definitions" in node:  # the older name of $defs, which strict modes do not know
        raise _OpenSchema
    if "$ref" in node:
        return {"$ref": node["$ref"]}
    strict = {key: node[key] for key in _STRICT_KEYWORDS if key in node}
    if "anyOf" in node:
        strict["anyOf"] = [_strict_node(option, all_required) for option in node["anyOf"]]
    if "$defs" in node:
        strict["$defs"] = {
            name: _strict_node(definition, all_required)
            for name, definition in node["$defs"].items()
        }
    if "array" in declared_types(node):
        strict["items"] = _strict_node(node.get("items"), all_required)
    if "object" in declared_types(node):
        strict.update(_strict_members(node, all_required))
    return strict


def _strict_members(node: Json, all_required: bool) -> Json:
    if "properties" not in node or node.get("additionalProperties"):
        raise _OpenSchema
    required = node.get("required", [])
    properties = {}
    for name, member in node["properties"].items():
        strict = _strict_node(member, all_required)
        is_nullable = {"type": "null"} in member.get("anyOf", ())
        if all_required and name not in required and not is_nullable:
            strict = {"anyOf": [strict, {"type": "null"}]}
        properties[name] = strict
    if all_required:
        required = list(properties)
    return {"properties": properties, "required": required, "additionalProperties": False}


def openai_schema_format(schema: Json) -> Json:
    """Wrap an output schema for OpenAI, in strict form if it has one."""
    strict = strict_schema(schema, all_required=True)
    return {"name": "answer", "schema": strict or schema, "strict": strict is not None}
