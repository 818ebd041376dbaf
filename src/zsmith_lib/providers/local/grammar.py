"""From JSON schemas to llama.cpp's GBNF. What it cannot express is checked after generation."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from ...core.conform import declared_types, resolve_reference
from ...core.jsondata import Json

# Spacing is fixed as `json.dumps` writes it, so a model cannot lose itself in white space, and
# a call comes back in the next prompt as the tokens that are already evaluated.
_JSON_RULES = r"""
char ::= [^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4})
string ::= "\"" char* "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,39})
number ::= integer ("." [0-9]{1,20})? ([eE] [-+]? [0-9]{1,2})?
boolean ::= "true" | "false"
null ::= "null"
value ::= string | number | boolean | null | array | object
array ::= "[" (value (", " value)*)? "]"
object ::= "{" (string ": " value (", " string ": " value)*)? "}"
"""
_LARGEST_REPEAT = 200  # llama.cpp spells a bounded repeat out, rule by rule


def spaced_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def gbnf_text(text: str) -> str:
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text)
    return '"' + "".join(escaped) + '"'


def gbnf_choice(options: Iterable[str]) -> str:
    return "(" + " | ".join(options) + ")"


class Grammar:
    """Collects the rules for one or more schemas."""

    def __init__(self) -> None:
        self._rules: list[str] = []
        self._references: dict[tuple[int, str], str] = {}
        self._count = 0

    def text(self, root: str) -> str:
        return "\n".join([f"root ::= {root}", *self._rules]) + _JSON_RULES

    def rule(self, body: str, name: str = "") -> str:
        name = name or self._new_name()
        self._rules.append(f"{name} ::= {body}")
        return name

    def _new_name(self) -> str:
        self._count += 1
        return f"r{self._count}"

    def value(self, schema: Any, root: Json) -> str:
        """An expression that matches the schema's values."""
        if not isinstance(schema, dict):
            return "value"
        if "$ref" in schema:
            return self._reference(schema, root)
        if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
            return gbnf_choice(gbnf_text(spaced_json(choice)) for choice in choices)
        options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf", ())[:1]
        if options and "properties" not in schema:
            return gbnf_choice(self.value(option, root) for option in options)
        types = declared_types(schema) or ["object" if "properties" in schema else "value"]
        return gbnf_choice(self._typed(kind, schema, root) for kind in types)

    def _reference(self, schema: Json, root: Json) -> str:
        key = (id(root), str(schema["$ref"]))
        if key not in self._references:
            name = self._references[key] = self._new_name()
            self.rule(self.value(resolve_reference(schema, root), root), name)
        return self._references[key]

    def _typed(self, kind: str, schema: Json, root: Json) -> str:
        if kind == "object":
            return self._object(schema, root)
        if kind == "array":
            return self._array(schema, root)
        return kind if kind in ("string", "integer", "number", "boolean", "null") else "value"

    def _array(self, schema: Json, root: Json) -> str:
        if leading := schema.get("prefixItems"):
            return '"[" ' + ' ", " '.join(self.value(part, root) for part in leading) + ' "]"'
        item = self.rule(self.value(schema.get("items"), root))
        least, most = min(schema.get("minItems", 0), _LARGEST_REPEAT), schema.get("maxItems")
        if most == 0:
            return '"[]"'
        more = "" if most is None or most > _LARGEST_REPEAT else max(most, least) - 1
        items = f'{item} (", " {item}){{{max(least - 1, 0)},{more}}}' if more != 0 else item
        return f'"[" ({items}){"" if least else "?"} "]"'

    def _object(self, schema: Json, root: Json) -> str:
        properties, others = schema.get("properties"), schema.get("additionalProperties")
        if not properties and (others or (properties is None and others is None)):
            pair = self.rule(f'string ": " {self.value(others, root)}')
            return f'"{{" ({pair} (", " {pair})*)? "}}"'
        # Built from the last member back: `first` has nothing before it, `later` has.
        first = later = '""'
        for name, member in reversed((properties or {}).items()):
            pair = self.rule(f"{gbnf_text(spaced_json(name) + ': ')} {self.value(member, root)}")
            if name in schema.get("required", ()):
                first, later = self.rule(f"{pair} {later}"), self.rule(f'", " {pair} {later}')
            else:
                first = self.rule(f"{pair} {later} | {first}")
                later = self.rule(f'(", " {pair})? {later}')
        return f'"{{" {first} "}}"'
