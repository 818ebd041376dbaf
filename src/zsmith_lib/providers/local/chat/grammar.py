"""From JSON schemas to grammars. What one cannot express is checked after generation."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ....base.jsondata import Json
from ....schema.conform import const_or_enum, declared_types, resolve_reference
from .rules import Form, Rules, all_of, any_of, repeated, separated

_LARGEST_REPEAT = 100  # llama.cpp spells a bounded repeat out, rule by rule
_DEEPEST_ALL_OF = 8
_DIGIT: Form = ("class", "0-9")
_WHOLE_NUMBER = any_of(["0", all_of(("class", "1-9"), repeated(_DIGIT, 0, 39))])
_FRACTION = repeated(all_of(".", repeated(_DIGIT, 1, 20)), 0, 1)
_EXPONENT = all_of(("class", "eE"), repeated(("class", "+\\x2d"), 0, 1), repeated(_DIGIT, 1, 2))
_JSON_ESCAPE = any_of(
    [("class", '"\\\\/bfnrt'), all_of("u", repeated(("class", "0-9a-fA-F"), 4, 4))]
)
_JSON_CHARACTER = any_of([("class", '^"\\\\\\x00-\\x1f'), all_of("\\", _JSON_ESCAPE)])
_ANY_TYPE = ("string", "number", "boolean", "null", "array", "object")


def spaced_json(value: Any) -> str:
    """Write JSON as templates do: with a space after `,` and `:`, and nothing escaped to ASCII."""
    return json.dumps(value, ensure_ascii=False)


class JsonGrammar:
    """Makes the forms for the values of one root schema.

    Spacing is fixed as `json.dumps` writes it, so a model cannot lose itself in white space, and
    a call comes back in the next prompt as the tokens that are already evaluated.
    """

    comma = ", "
    colon = ": "

    def __init__(self, rules: Rules, root: Json) -> None:
        self.rules = rules
        self._root = root

    def literal(self, value: Any) -> str:
        return spaced_json(value)

    def choice(self, value: Any) -> Form:
        """Return every way to write exactly this value."""
        return all_of(self.literal(value))

    def key(self, name: str | None) -> Form:
        """Return the form of this key, or of any key for None."""
        return self.string({}) if name is None else self.choice(name)

    def string(self, schema: Json) -> Form:
        character = self.rules.once("character", lambda: _JSON_CHARACTER)
        return all_of('"', repeated(character, *size_limits(schema, "Length")), '"')

    def members(self, schema: Json) -> Json:
        """Return each member's schema. One that is required but not described takes any value."""
        members = {**(schema.get("properties") or {})}
        for name in schema.get("required") or ():
            members.setdefault(name, True)
        return members

    def arguments(self) -> Form:
        """Return the form of a tool's arguments.

        A tool without parameters takes none, though its schema may not say so.
        """
        return self.value({"additionalProperties": False, **self.flattened(self._root)})

    def value(self, schema: Any, inside: tuple[str, ...] = ()) -> Form:
        """Return the form of a schema's values, or of any value if the schema is malformed.

        `inside` has the references that led here with no character between.
        """
        if not (schema and isinstance(schema, dict)):
            return self._any_value()
        try:
            if "$ref" not in schema:
                return self._described(self.flattened(schema), inside)
            reference = schema["$ref"]
            if reference not in inside:
                key = (id(self._root), reference)
                target = resolve_reference(schema, self._root)
                return self.rules.once(key, lambda: self.value(target, (*inside, reference)))
        except (TypeError, AttributeError, RecursionError):  # the schema is malformed
            pass
        return self._any_value()

    def _any_value(self) -> Form:
        return self.rules.once(type(self), lambda: self._described({}, ()))

    def flattened(self, schema: Any, depth: int = 0) -> Json:
        """Return a schema with its reference followed, and the parts of `allOf` as one."""
        merged = dict(resolve_reference(schema, self._root))
        if depth >= _DEEPEST_ALL_OF:
            return merged
        for part in merged.pop("allOf", ()):
            part = self.flattened(part, depth + 1)
            joined = {**part.get("properties", {}), **merged.get("properties", {})}
            required = [*part.get("required", ()), *merged.get("required", ())]
            merged = {**part, **merged, "properties": joined, "required": required}
        return merged

    def _described(self, schema: Json, inside: tuple[str, ...]) -> Form:
        """Return the form of the values of a schema that is already flattened."""
        if choices := const_or_enum(schema):
            return any_of(map(self.choice, choices))
        options = schema.get("anyOf") or schema.get("oneOf")
        if options and not schema.get("properties"):
            return any_of([self.value(option, inside) for option in options])
        implied_types = ["object"] if schema.get("properties") else _ANY_TYPE
        types = declared_types({"type": implied_types, **schema})
        return any_of([self._typed(kind, schema) for kind in types])

    def _typed(self, kind: str, schema: Json) -> Form:
        if kind in ("integer", "number"):
            sign = all_of() if schema.get("minimum", -1) >= 0 else repeated("-", 0, 1)
            digits = [_WHOLE_NUMBER]
            if kind == "number":
                digits += [_FRACTION, repeated(_EXPONENT, 0, 1)]
            return all_of(sign, self.rules.once(kind, lambda: all_of(*digits)))
        if kind == "boolean":
            return any_of([self.choice(True), self.choice(False)])
        if kind == "null":
            return any_of([self.choice(None)])
        makers = {"string": self.string, "array": self._array, "object": self._object}
        return makers[kind](schema) if kind in makers else self._any_value()

    def _array(self, schema: Json) -> Form:
        leading = schema.get("prefixItems") or schema.get("items")
        if isinstance(leading, list):
            parts: list[Form | str] = []
            for part in leading:
                if parts:
                    parts.append(self.comma)
                parts.append(self.value(part))
            return all_of("[", *parts, "]")
        item = self.rules.add(self.value(schema.get("items")))
        return all_of("[", separated(item, self.comma, *size_limits(schema, "Items")), "]")

    def _object(self, schema: Json) -> Form:
        others = schema.get("additionalProperties", True)
        is_open = others is not False or "patternProperties" in schema
        if not self.members(schema) and is_open:
            pair = self.rules.add(all_of(self.key(None), self.colon, self.value(others)))
            return all_of("{", separated(pair, self.comma), "}")

        def member(name: str, part: Any) -> Form:
            return all_of(self.key(name), self.colon, self.value(part))

        return all_of("{", self.in_order(schema, member, self.comma), "}")

    def in_order(self, schema: Json, member: Callable[[str, Any], Form], comma: str) -> Form:
        """Return the form of an object's members, in order, of which optional ones may be missing.

        It is built from the last member back. `first` is the form of the rest if no member has come
        before it, and `later` if one has, so that a comma is due.
        """
        first = all_of()
        later = all_of()
        for name, part in reversed(self.members(schema).items()):
            pair = self.rules.add(member(name, part))
            if name in (schema.get("required") or ()):
                first = all_of(pair, later)
                later = all_of(comma, pair, later)
            else:
                first = any_of([all_of(pair, later), first])
                later = all_of(any_of([all_of(comma, pair), ""]), later)
            first = self.rules.add(first)
            later = self.rules.add(later)
        return first


def size_limits(schema: Json, what: str) -> tuple[int, int | None]:
    """Return the least and the most "Length" or "Items", as far as a grammar can hold them."""
    least = max(int(schema.get("min" + what, 0)), 0)
    least = min(least, _LARGEST_REPEAT)
    most = int(schema.get("max" + what, _LARGEST_REPEAT + 1))
    if most > _LARGEST_REPEAT:
        return least, None
    return least, max(most, least)
