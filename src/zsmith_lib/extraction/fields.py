"""The fields to extract, as a JSON schema describes them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..base.errors import ConfigError
from ..base.jsondata import Json
from ..base.records import Record
from ..schema.conform import declared_types, resolve_reference

NUMBER_KINDS = ("integer", "decimal", "float")
DATE_KINDS = ("date", "datetime")
COPIED_KINDS = ("text", "time", *NUMBER_KINDS, *DATE_KINDS)
_KINDS_BY_FORMAT = {
    "date": "date",
    "date-time": "datetime",
    "time": "time",
    "decimal": "decimal",
    "prose": "prose",
}
_KINDS_BY_TYPE = {"integer": "integer", "number": "float", "boolean": "boolean", "string": "text"}
_DEEPEST_FIELD = 8


class WantedField(Record):
    """One value, or a list. The members of nested objects are fields of their own.

    Attributes:
        path: The keys that lead to it. The item of a plain list has none.
        kind: One of `COPIED_KINDS`, "choice", "boolean", "prose" or "list".
        schema: Its own, without the option of null.
        is_optional: Whether a source may well lack it.
        members: The fields of each of a list's items.
    """

    path: tuple[str, ...]
    kind: str
    schema: Json
    is_optional: bool = False
    members: Sequence[WantedField] = ()

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def description(self) -> str:
        return str(self.schema.get("description", ""))

    @property
    def label_key(self) -> str:
        """Where the model first copies the words that label a number or a date, or "".

        Among many amounts it then finds the right one more often. A list's items have none.
        """
        return f"{self.name} (label)" if self.kind in (*NUMBER_KINDS, *DATE_KINDS) else ""

    @property
    def is_plain_list(self) -> bool:
        return bool(self.members) and not self.members[0].path

    def name_of(self, member: WantedField, index: int | None = None) -> str:
        """Name a list's column, as "lines.price", or one of its values, as "lines[0].price"."""
        return ".".join([self.name if index is None else f"{self.name}[{index}]", *member.path])


def fields_in_schema(schema: Json) -> list[WantedField]:
    """Raises ConfigError for a schema that is not of an object, or that a table cannot hold."""
    try:
        if not _without_null(schema, schema)[0].get("properties"):
            raise ConfigError(
                'The schema names no fields. Give one of an object with "properties".'
            )
        return list(_fields_under(schema, schema, (), is_optional=False, in_list=False))
    except (TypeError, AttributeError) as error:
        raise ConfigError(f"That is no valid JSON schema ({error}). Correct it.") from None


def _fields_under(
    node: Any, root: Json, path: tuple[str, ...], is_optional: bool, in_list: bool
) -> Iterator[WantedField]:
    schema, takes_null = _without_null(node, root)
    is_optional = is_optional or takes_null
    name = ".".join(path) or "an item of a list"
    if len(path) > _DEEPEST_FIELD:
        raise ConfigError(f"The field {path[0]} contains itself. Give fields that end.")
    if isinstance(schema.get("properties"), dict) and schema["properties"]:
        required = schema.get("required")
        for key, member in schema["properties"].items():
            may_lack = is_optional or (isinstance(required, list) and key not in required)
            yield from _fields_under(member, root, (*path, key), may_lack, in_list)
    elif "array" in declared_types(schema) and not (in_list or "prefixItems" in schema):
        items = _fields_under(schema.get("items"), root, (), is_optional=False, in_list=True)
        yield WantedField(path, "list", schema, is_optional, list(items))
    elif kind := _kind_in_schema(schema):
        yield WantedField(path, kind, schema, is_optional)
    else:
        raise ConfigError(
            f"A table cannot hold {name}. Make it a text, a number, a date, a choice or a "
            "boolean, an object of those, or a list that has no list in it."
        )


def _without_null(node: Any, root: Json) -> tuple[Json, bool]:
    """Return a schema without its references and the option of null, and whether it had that."""
    schema = dict(resolve_reference(node, root))
    if isinstance(node, dict) and "description" in node:
        schema["description"] = node["description"]
    options = schema.pop("anyOf", None) or schema.pop("oneOf", None) or schema.pop("allOf", [])
    others = [resolve_reference(each, root) for each in options]
    others = [each for each in others if each.get("type") != "null"]
    takes_null = len(others) < len(options) or "null" in declared_types(schema)
    if [each.get("type") for each in others] == ["number", "string"]:  # Pydantic's Decimal
        others = [{"type": "string", "format": "decimal"}]
    elif others and all("enum" in each or "const" in each for each in others):
        others = [{"enum": [choice for each in others for choice in _choices_in(each)]}]
    if len(others) > 1:
        return {"type": "object"}, takes_null  # which no field can be
    schema = {**(others[0] if others else {}), **schema}
    if choices := _choices_in(schema):
        takes_null = takes_null or None in choices
        schema["enum"] = [choice for choice in choices if choice is not None]
    return schema, takes_null


def _choices_in(schema: Json) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum") or ())


def _kind_in_schema(schema: Json) -> str:
    if schema.get("enum"):
        return "choice"
    types = [each for each in declared_types(schema) if each != "null"] or ["string"]
    if types == ["string"] and schema.get("format") in _KINDS_BY_FORMAT:
        return _KINDS_BY_FORMAT[schema["format"]]
    return _KINDS_BY_TYPE.get(types[0], "") if len(types) == 1 else ""


def value_at(values: Any, field: WantedField) -> Any:
    """Return a field's value, under its dotted name or in nested objects. Raises LookupError."""
    if field.path and isinstance(values, dict) and field.name in values:
        return values[field.name]
    for key in field.path:
        if values is None:
            break
        if not isinstance(values, dict):
            raise KeyError(key)
        values = values[key]
    return values
