"""Checking a model's JSON against a schema, and converting what it plainly meant."""

from __future__ import annotations

import contextlib
import math
import operator
import re
from typing import Any

from ..base.jsondata import (
    EXACT_FLOAT_DIGITS,
    Json,
    LongNumber,
    dump_json,
    parse_json,
    well_formed_json,
)
from ..base.text import one_line

_JSON_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    LongNumber: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}
_NUMBER_BOUNDS = (
    ("minimum", operator.ge, "at least"),
    ("maximum", operator.le, "at most"),
    ("exclusiveMinimum", operator.gt, "more than"),
    ("exclusiveMaximum", operator.lt, "less than"),
)
# For each type with a size: how the keywords of its bounds end, as in "minLength", and its unit.
_SIZE_BOUNDS: dict[type, tuple[str, str]] = {
    str: ("Length", "characters"),
    list: ("Items", "items"),
    dict: ("Properties", "fields"),
}
_MAX_REFERENCE_HOPS = 32  # references may form a loop
_MULTIPLE_OF_TOLERANCE = 1e-9
_NUMBER_PADDING = r"^\+?(-?)0*(?=\d)"  # the "+" of "+7" and the zeros of "-007", around any minus


class Mismatch(ValueError):
    """A value does not fit its schema. The message tells the model where and how."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}" if path else problem)
        self.path = path


def conform(value: Any, schema: Json) -> Any:
    """Return the value as the schema declares it, such as 3 for "3". Raises Mismatch."""
    return _Conformer(schema, converting=True).check(value, schema, "")


def fits_exactly(value: Any, schema: Json, root: Json) -> bool:
    """Say whether a value fits a schema without any conversion."""
    try:
        _Conformer(root, converting=False).check(value, schema, "")
    except Mismatch:
        return False
    return True


def resolve_reference(schema: Any, root: Json) -> Json:
    """Follow local `$ref`s. One that leads nowhere, like a schema of `true`, allows anything."""
    for _ in range(_MAX_REFERENCE_HOPS):
        if not isinstance(schema, dict):
            break
        reference = schema.get("$ref")
        if not isinstance(reference, str):
            return schema
        schema = _referenced_part(reference, root)
    return {}


def _referenced_part(reference: str, root: Json) -> Any:
    """Return the part of `root` that a pointer such as "#/$defs/City" names, or None."""
    _document, *steps = reference.split("/")
    part: Any = root
    for step in steps:
        if not isinstance(part, dict):
            return None
        key = step.replace("~1", "/").replace("~0", "~")  # the escapes of JSON Pointer
        part = part.get(key)
    return part


def declared_types(schema: Json) -> list[str]:
    """Return a schema's `type` as a list, which is empty if it names none."""
    declared = schema.get("type") or []
    types = [declared] if isinstance(declared, str) else list(declared)
    if types and schema.get("nullable"):  # OpenAPI's spelling
        types.append("null")
    return types


def const_or_enum(schema: Json) -> list[Any] | None:
    """Return the only values that a schema allows, or None if it does not list them."""
    if "const" in schema:
        return [schema["const"]]
    return schema.get("enum")


class _Conformer:
    """Checks values against the parts of one schema, `root`, and converts them if `converting`."""

    def __init__(self, root: Json, converting: bool) -> None:
        self._root = root
        self._converting = converting

    def check(self, value: Any, schema: Any, path: str) -> Any:
        """Return the value as it fits. `path` says where it is, for a Mismatch."""
        schema = resolve_reference(schema, self._root)
        for part in schema.get("allOf", ()):
            value = self.check(value, part, path)
        options = schema.get("anyOf") or schema.get("oneOf")
        if options:
            value = self._first_fit(value, options, path)
        value = self._typed(value, declared_types(schema), path)
        choices = const_or_enum(schema)
        if choices:
            value = self._chosen(value, choices, path)
        _check_bounds(value, schema, path)
        _check_form(value, schema, path)
        if isinstance(value, dict):
            return self._members(value, schema, path)
        if isinstance(value, list):
            return self._items(value, schema, path)
        if isinstance(value, LongNumber) and not _is_too_long_for_a_float(value):
            return float(value)  # it has stayed a number, so its spelling no longer matters
        return value

    def _first_fit(self, value: Any, options: list[Json], path: str) -> Any:
        """Return the value under the first option that it fits, or raise the deepest Mismatch.

        An option that fits as it is beats one that needs a conversion.
        """
        if _is_too_long_for_a_float(value) and any(map(_is_any_text, options)):
            value = value.digits  # Pydantic's Decimal takes both, and only a text keeps them all
        problems: list[Mismatch] = []
        rounds = (False, True) if self._converting else (False,)
        for converting in rounds:
            problems = []
            for option in options:
                try:
                    return _Conformer(self._root, converting).check(value, option, path)
                except Mismatch as problem:
                    problems.append(problem)
        raise max(problems, key=lambda problem: len(problem.path))

    def _typed(self, value: Any, types: list[str], path: str) -> Any:
        """Return the value as one of `types`."""
        actual = _JSON_TYPES.get(type(value))
        if not types or actual in types:
            return value
        if actual == "integer" and "number" in types:
            return value
        if self._converting:
            for wanted in types:
                try:
                    return _convert_json(value, wanted)
                except ValueError:
                    continue
        raise Mismatch(path, f"expected {' or '.join(types)}, got {_shown(value)}")

    def _chosen(self, value: Any, choices: list[Any], path: str) -> Any:
        """Return the choice that a value is or, when converting, the only one spelt like it."""
        for choice in choices:
            # To Python, True equals 1. To JSON it does not.
            if choice == value and isinstance(choice, bool) == isinstance(value, bool):
                return choice
        alike = [choice for choice in choices if _spelling(choice) == _spelling(value)]
        if self._converting and len(alike) == 1:
            return alike[0]
        raise Mismatch(path, f"expected one of {dump_json(choices)}, got {_shown(value)}")

    def _members(self, value: Json, schema: Json, path: str) -> Json:
        """Check an object: each field that it has, and that it has all the required ones."""
        known = schema.get("properties") or {}
        required = schema.get("required")
        if not isinstance(required, list):
            required = []
        others = schema.get("additionalProperties", True)
        is_closed = others is False and "patternProperties" not in schema
        members = {}
        for name, member in value.items():
            if is_closed and name not in known:
                valid = ", ".join(known) or "none"
                raise Mismatch(path, f"unknown field {_shown(name)}; valid fields: {valid}")
            place = f"{path}.{name}" if path else name
            try:
                members[name] = self.check(member, known.get(name, others), place)
            except Mismatch:
                # Models write null for an optional field that they mean to leave out.
                is_optional = name in known and name not in required
                if member is not None or not is_optional:
                    raise
        missing = [name for name in required if name not in members]
        if missing:
            raise Mismatch(path, "missing required " + ", ".join(missing))
        return members

    def _items(self, value: list[Any], schema: Json, path: str) -> list[Any]:
        """Check each item of an array."""
        leading = schema.get("prefixItems", ())
        rest = schema.get("items")
        items = []
        for index, item in enumerate(value):
            item_schema = leading[index] if index < len(leading) else rest
            items.append(self.check(item, item_schema, f"{path}[{index}]"))
        return items


def _convert_json(value: Any, wanted: str) -> Any:
    """Convert a value to a JSON type, or raise ValueError if that would be a guess."""
    if wanted == "string" and _is_number(value):
        return _as_written(value)
    if isinstance(value, str):
        text = value.strip()
        is_keyword = wanted in ("boolean", "null")  # a model may write "True" or "NULL"
        text = text.lower() if is_keyword else _plain_number(text)
        value = well_formed_json(parse_json(text))
    actual = _JSON_TYPES.get(type(value))
    if actual == wanted:
        return value
    if actual == "number" and wanted == "integer":
        return _whole(value)
    if actual == "integer":
        if wanted == "number":
            return value
        if wanted == "boolean" and value in (0, 1):
            return bool(value)
    raise ValueError


def _is_any_text(schema: Any) -> bool:
    """Say whether a schema takes free text, and not only a few choices."""
    if not isinstance(schema, dict):
        return False
    return schema.get("type") == "string" and "enum" not in schema


def _is_number(value: Any) -> bool:
    return type(value) in (int, float, LongNumber)


def _is_too_long_for_a_float(value: Any) -> bool:
    return isinstance(value, LongNumber) and len(value.digits) > EXACT_FLOAT_DIGITS


def _as_written(number: float) -> str:
    """Return a number's digits, also its last zeros and those that a float has no room for."""
    return number.digits if isinstance(number, LongNumber) else str(number)


def _whole(number: float) -> int:
    """Return the integer that a number's digits spell. Raises ValueError if it has a fraction."""
    from decimal import Decimal

    exact = Decimal(_as_written(number))
    if exact != int(exact):
        raise ValueError
    return int(exact)


def _plain_number(text: str) -> str:
    """Drop a leading plus and zeros. JSON has neither, but "+7" and "007" leave no doubt."""
    return re.sub(_NUMBER_PADDING, r"\1", text)


def _check_bounds(value: Any, schema: Json, path: str) -> None:
    """Raise Mismatch for a number or a size that is out of range."""
    if _is_number(value):
        for keyword, holds, words in _NUMBER_BOUNDS:
            limit = schema.get(keyword)
            if _is_number(limit) and not holds(value, schema[keyword]):
                raise Mismatch(path, f"must be {words} {limit}, got {value}")
    elif type(value) in _SIZE_BOUNDS:
        suffix, unit = _SIZE_BOUNDS[type(value)]
        least = schema.get("min" + suffix, 0)
        most = schema.get("max" + suffix, math.inf)
        if len(value) < least:
            raise Mismatch(path, f"must have at least {least} {unit}, got {len(value)}")
        if len(value) > most:
            raise Mismatch(path, f"must have at most {most} {unit}, got {len(value)}")


def _check_form(value: Any, schema: Json, path: str) -> None:
    """Raise Mismatch for a value that breaks `pattern`, `multipleOf` or `uniqueItems`."""
    if isinstance(value, str):
        _check_schema_pattern(value, schema.get("pattern"), path)
    elif _is_number(value):
        _check_multiple_of(value, schema.get("multipleOf"), path)
    elif isinstance(value, list) and schema.get("uniqueItems"):
        distinct = {dump_json(item) for item in value}
        if len(distinct) < len(value):
            raise Mismatch(path, "must not have an item twice")


def _check_schema_pattern(text: str, pattern: Any, path: str) -> None:
    if not isinstance(pattern, str):
        return
    with contextlib.suppress(re.error):  # it is in JavaScript's dialect, which `re` may not read
        if not re.search(pattern, text):
            raise Mismatch(path, f"must match {pattern}, got {_shown(text)}")


def _check_multiple_of(number: float, step: Any, path: str) -> None:
    if not _is_number(step) or step == 0:
        return
    # For a float, the distance to the nearest multiple: 0.3 % 0.1 is almost 0.1.
    rest = number % step if type(step) is int else math.remainder(number, step)
    if abs(rest) > abs(step) * _MULTIPLE_OF_TOLERANCE:
        raise Mismatch(path, f"must be a multiple of {step}, got {number}")


def _spelling(value: Any) -> str:
    """Return a value as text, without its case and the spaces around it."""
    text = value if isinstance(value, str) else dump_json(value)
    return text.strip().casefold()


def _shown(value: Any) -> str:
    """Return the start of a value's JSON, for a message."""
    return one_line(dump_json(value), 80)
