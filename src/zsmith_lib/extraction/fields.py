"""The fields to extract, as a JSON schema describes them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..base.errors import ConfigError
from ..base.jsondata import Json
from ..base.records import Record
from ..schema.conform import const_or_enum, declared_types, resolve_reference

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
_DEEPEST_FIELD = 8  # a deeper one is taken to come from a recursive schema


class WantedField(Record):
    """One value, or a list. The members of nested objects are fields of their own.

    Attributes:
        path: The keys that lead to it. The item of a plain list has none.
        kind: One of `COPIED_KINDS`, "choice", "boolean", "prose" or "list".
        schema: The schema of its value, without the option of null.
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
        """The answer's key for the words that label a number or a date. Other kinds have "".

        A model that copies the label first finds the right one of many amounts more often. The
        items of a list are given without labels.
        """
        return f"{self.name} (label)" if self.kind in (*NUMBER_KINDS, *DATE_KINDS) else ""

    @property
    def is_plain_list(self) -> bool:
        """Whether it is a list of single values, and not of objects."""
        return bool(self.members) and not self.members[0].path

    def name_of(self, member: WantedField, index: int | None = None) -> str:
        """Name a list's column, as "lines.price", or one of its values, as "lines[0].price"."""
        item = self.name if index is None else f"{self.name}[{index}]"
        return ".".join([item, *member.path])


def has_list_field(fields: Sequence[WantedField]) -> bool:
    return any(field.members for field in fields)


def fields_in_schema(schema: Json) -> list[WantedField]:
    """Return the fields of an object's schema. Raises ConfigError if a table cannot hold them."""
    try:
        resolved, _ = _without_null(schema, schema)
        if not resolved.get("properties"):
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
    if len(path) > _DEEPEST_FIELD:
        raise ConfigError(f"The field {path[0]} contains itself. Give fields that end.")
    properties = schema.get("properties")
    if isinstance(properties, dict) and properties:
        required = schema.get("required")
        if not isinstance(required, list):
            required = list(properties)
        for key, member in properties.items():
            may_be_absent = is_optional or key not in required
            yield from _fields_under(member, root, (*path, key), may_be_absent, in_list)
    elif _is_list_schema(schema) and not in_list:
        items = _fields_under(schema.get("items"), root, (), is_optional=False, in_list=True)
        yield WantedField(path, "list", schema, is_optional, list(items))
    elif kind := _kind_in_schema(schema):
        yield WantedField(path, kind, schema, is_optional)
    else:
        name = ".".join(path) or "an item of a list"
        raise ConfigError(
            f"A table cannot hold {name}. Make it a text, a number, a date, a choice or a "
            "boolean, an object of those, or a list that has no list in it."
        )


def _is_list_schema(schema: Json) -> bool:
    is_tuple = "prefixItems" in schema
    return "array" in declared_types(schema) and not is_tuple


def _without_null(node: Any, root: Json) -> tuple[Json, bool]:
    """Return a schema without its references and the option of null, and whether it had that."""
    schema = dict(resolve_reference(node, root))
    if isinstance(node, dict) and "description" in node:
        schema["description"] = node["description"]
    options = schema.pop("anyOf", None) or schema.pop("oneOf", None) or schema.pop("allOf", [])
    others = [resolve_reference(each, root) for each in options]
    others = [each for each in others if each.get("type") != "null"]
    takes_null = len(others) < len(options) or "null" in declared_types(schema)
    others = _merged_options(others)
    if len(others) > 1:
        return {"type": "object"}, takes_null  # which no field can be
    if others:
        schema = {**others[0], **schema}
    if choices := const_or_enum(schema):
        takes_null = takes_null or None in choices
        schema["enum"] = [choice for choice in choices if choice is not None]
    return schema, takes_null


def _merged_options(options: list[Json]) -> list[Json]:
    """Replace the options of a union by a single one, if one field can stand for them all."""
    if not options:
        return options
    types = [option.get("type") for option in options]
    if types == ["number", "string"]:  # Pydantic's Decimal
        return [{"type": "string", "format": "decimal"}]
    if not all("enum" in option or "const" in option for option in options):
        return options
    choices = []
    for option in options:
        choices += const_or_enum(option) or []
    return [{"enum": choices}]


def _kind_in_schema(schema: Json) -> str:
    """Return the kind of a single value, or "" if the schema describes something else."""
    if schema.get("enum"):
        return "choice"
    types = [each for each in declared_types(schema) if each != "null"]
    if len(types) > 1:
        return ""
    json_type = types[0] if types else "string"
    if json_type == "string" and schema.get("format") in _KINDS_BY_FORMAT:
        return _KINDS_BY_FORMAT[schema["format"]]
    return _KINDS_BY_TYPE.get(json_type, "")


def value_at(values: Any, field: WantedField) -> Any:
    """Return a field's value, under its dotted name or in nested objects. Raises LookupError."""
    if not field.path:
        return values
    if isinstance(values, dict) and field.name in values:
        return values[field.name]
    for key in field.path:
        if values is None:
            break
        if not isinstance(values, dict):
            raise KeyError(key)
        values = values[key]
    return values
