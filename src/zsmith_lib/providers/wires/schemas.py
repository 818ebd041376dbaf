"""Making a tool's schema from elsewhere fit what every service accepts.

Only what the model is shown changes. Its arguments are still checked against the original.
"""

from __future__ import annotations

import re
from typing import Any

from ...base.jsondata import Json, dump_json
from ...core.tool import ToolSpec
from ...schema.conform import declared_types, resolve_reference
from ..traits import Traits

_COMBINING_KEYWORDS = ("anyOf", "oneOf", "allOf")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_SINGLE_SCHEMAS = ("items", "not")
_REFUSED_AT_ROOT = (*_COMBINING_KEYWORDS, "enum", "const", "not", "$ref")
_DEFINITION_REFERENCE = r"#/(\$defs|definitions)/[^/]+"
_ANTHROPIC_PROPERTY_NAME = r"[A-Za-z0-9_.-]{1,64}"
_DEEPEST_INLINING = 3  # references may form a loop


def fitted_tool(spec: ToolSpec, traits: Traits) -> ToolSpec:
    """Return a tool whose schema is one plain object, and otherwise says as much as it can."""
    schema = _SchemaFitter(spec.schema, traits.single_types).node(_as_one_object(spec.schema))
    properties = schema["properties"]
    odd = [name for name in properties if not re.fullmatch(_ANTHROPIC_PROPERTY_NAME, name)]
    if not (traits.plain_property_names and odd):
        return spec._replace(schema=schema)
    further = {name: properties.pop(name) for name in odd}
    schema["required"] = [name for name in schema.get("required", ()) if name in properties]
    schema["additionalProperties"] = True
    description = f"{spec.description}\nIt also takes these arguments: {dump_json(further)}"
    return ToolSpec(spec.name, description, schema)


def loose_tool(spec: ToolSpec) -> ToolSpec:
    """Return a tool that takes any object, with its schema in its description."""
    description = f"{spec.description}\nIts arguments, as a JSON schema: {dump_json(spec.schema)}"
    return ToolSpec(spec.name, description, {"type": "object", "properties": {}})


def _as_one_object(root: Json) -> Json:
    """Merge the alternatives at a schema's root, which Anthropic and OpenAI refuse there."""
    whole = {**resolve_reference(root, root), **root}
    merged = {key: value for key, value in whole.items() if key not in _REFUSED_AT_ROOT}
    properties = dict(whole.get("properties") or {})
    required = list(_required_names(whole))
    for keyword in _COMBINING_KEYWORDS:
        options = [resolve_reference(option, root) for option in whole.get(keyword) or ()]
        if not options:
            continue
        for name, member in _properties_of_all(options).items():
            properties.setdefault(name, member)
        needs = [set(_required_names(option)) for option in options]
        needed = set.union(*needs) if keyword == "allOf" else set.intersection(*needs)
        required += [name for name in properties if name in needed]
    merged.update(type="object", properties=properties)
    if required:
        merged["required"] = list(dict.fromkeys(required))
    return merged


def _properties_of_all(options: list[Json]) -> Json:
    """Return the properties of several alternatives. One that they differ on may be any form."""
    forms: dict[str, list[Any]] = {}
    for option in options:
        for name, member in (option.get("properties") or {}).items():
            known = forms.setdefault(name, [])
            if member not in known:
                known.append(member)
    properties = {}
    for name, members in forms.items():
        properties[name] = members[0] if len(members) == 1 else {"anyOf": members}
    return properties


def _required_names(schema: Json) -> list[str]:
    required = schema.get("required")
    return required if isinstance(required, list) else []


class _SchemaFitter:
    def __init__(self, root: Json, single_types: bool) -> None:
        self._root = root
        self._single_types = single_types

    def node(self, schema: Any, depth: int = 0) -> Json:
        """Return a fitted copy. `depth` counts the references that were written out to get here."""
        if not isinstance(schema, dict):  # `true`, or the list of items of an old draft
            return {}
        reference = schema.get("$ref")
        if isinstance(reference, str) and not self._may_stay(schema):
            rest = {key: value for key, value in schema.items() if key != "$ref"}
            target = resolve_reference(schema, self._root) if depth < _DEEPEST_INLINING else {}
            return self.node({**target, **rest}, depth + 1)
        fitted = {key: self._value(key, value, depth) for key, value in schema.items()}
        if "array" in declared_types(fitted):
            fitted.setdefault("items", {})
        if "required" in fitted:
            known = fitted.get("properties") or {}
            fitted["required"] = [name for name in _required_names(fitted) if name in known]
            if not fitted["required"] and schema["required"] != []:
                del fitted["required"]
        # Alternatives that only required other fields are empty now, and nothing would fit them.
        if {} in fitted.get("oneOf", ()):
            del fitted["oneOf"]
        if fitted.get("not") == {}:
            del fitted["not"]
        if self._single_types and isinstance(fitted.get("type"), list):
            return _one_type_each(fitted)
        return fitted

    def _may_stay(self, schema: Json) -> bool:
        """Say whether a reference is one that services follow: to a definition that exists."""
        has_siblings = schema.keys() - {"$ref", "description", "default"}
        if self._single_types and has_siblings:
            return False
        if not re.fullmatch(_DEFINITION_REFERENCE, schema["$ref"]):
            return False
        return bool(resolve_reference(schema, self._root))

    def _value(self, keyword: str, value: Any, depth: int) -> Any:
        if keyword in _NAMED_SCHEMAS:
            members = value if isinstance(value, dict) else {}  # PHP writes an empty one as []
            return {name: self.node(member, depth) for name, member in members.items()}
        if keyword in (*_COMBINING_KEYWORDS, "prefixItems") and isinstance(value, list):
            return [self.node(option, depth) for option in value]
        if keyword in _SINGLE_SCHEMAS:
            return self.node(value, depth)
        if keyword == "additionalProperties" and isinstance(value, dict):
            return self.node(value, depth)
        return value


def _one_type_each(schema: Json) -> Json:
    """Spell a list of types as alternatives, since Gemini's compatible route refuses the list."""
    notes: Json = {key: schema[key] for key in ("description", "default") if key in schema}
    rules = {key: value for key, value in schema.items() if key not in notes}
    options = []
    for kind in schema["type"]:
        option = {"type": kind} if kind == "null" else {**rules, "type": kind}
        if kind != "array":
            option.pop("items", None)
        options.append(option)
    return {**notes, "anyOf": options}
