"""What the caller wants back: the fields, and the Python value that is made of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..base.errors import ConfigError, OutputError, described_error
from ..base.jsondata import Json
from ..schema.hints import first_class, local_types
from ..schema.members import Member
from ..schema.shape_reader import ShapeReader
from ..schema.shapes import Shape, answer_wrapper
from .fields import WantedField, fields_in_schema
from .short_form import FIELDS_EXAMPLE, schema_of_short_form


class ExtractionTarget:
    """Fields from the short form, from a JSON schema or from a type. Raises ConfigError."""

    def __init__(self, output_type: Any) -> None:
        self._build: Callable[[Any], Any] | None = None
        if isinstance(output_type, str):
            self._schema = schema_of_short_form(output_type)
        elif isinstance(output_type, dict):
            self._schema = output_type
        else:
            shape = _shape_with_gaps(output_type)
            self._schema = shape.schema
            self._build = shape.build
        self.fields = fields_in_schema(self._schema)

    def fields_of(self, output: Any) -> Json:
        """Return an example's values by field. A type that is no object has just one."""
        return output if isinstance(output, dict) else {self.fields[0].name: output}

    def output(self, values: Json) -> Any:
        """Make the caller's value from the JSON of each field. Raises OutputError."""
        nested = _nested_values(self.fields, values, as_python=not self._build)
        if not self._build:
            return nested
        try:
            return self._build(_without_gaps(nested, self._schema))
        except Exception as error:  # the type's own checks may raise anything
            raise OutputError(
                f"The values do not fit the type: {described_error(error)}. If a source may lack "
                "a field, let that be None."
            ) from None


class _ReaderWithGaps(ShapeReader):
    """Lets any value be None, and marks a Decimal, which would look like any text."""

    def read(self, hint: Any, owner: Any) -> Shape:
        import decimal

        shape = super().read(hint, owner)
        if self.evaluate(hint, owner) is decimal.Decimal:
            shape = shape._replace(schema={**shape.schema, "format": "decimal"})
        return shape._replace(build=functools.partial(_built_unless_none, shape.build))

    def _union(self, options: list[Shape]) -> Shape:
        """Build a value that is not None as its one type, which may itself have gaps."""
        union = super()._union(options)
        others = [option for option in options if option.schema.get("type") != "null"]
        return union._replace(build=others[0].build) if len(others) == 1 else union


def _built_unless_none(build: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else build(value)


def _shape_with_gaps(hint: Any) -> Shape:
    """Read a type in which any value may be None. A type that is no object is wrapped in one."""
    owner = first_class(hint)
    reader = _ReaderWithGaps(local_types(owner))
    try:
        shape = reader.read(hint, owner)
    except ConfigError as error:
        raise ConfigError(f"output_type: {error}, or fields such as '{FIELDS_EXAMPLE}'.") from None
    key = answer_wrapper(shape.schema)
    if not key:
        return reader.finish(shape)
    wrapped = reader.finish(reader.members([Member(key, hint)], owner))
    return Shape(wrapped.schema, lambda values: wrapped.build(values)[key])


def _nested_values(fields: Sequence[WantedField], values: Json, as_python: bool) -> Any:
    """Turn values by dotted names into nested objects. `as_python` makes dates and Decimals."""
    nested: Json = {}
    for field in fields:
        value = values[field.name]
        if field.kind == "list":
            value = [_nested_values(field.members, item, as_python) for item in value]
        elif as_python and value is not None:
            value = _python_value(field.kind, value)
        if not field.path:  # the item of a plain list
            return value
        *outer_keys, last_key = field.path
        inner = nested
        for key in outer_keys:
            inner = inner.setdefault(key, {})
        inner[last_key] = value
    return nested


def _python_value(kind: str, value: Any) -> Any:
    import datetime
    import decimal

    if kind in ("date", "datetime", "time"):
        return getattr(datetime, kind).fromisoformat(value)
    return decimal.Decimal(value) if kind == "decimal" else value


def _without_gaps(value: Any, schema: Json) -> Any:
    """Leave out what is empty and has a default, and make an empty optional object None."""
    if "anyOf" in schema:
        if isinstance(value, dict) and _is_all_gaps(value):
            return None
        schema = schema["anyOf"][0]
    if isinstance(value, list):
        return [_without_gaps(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    required = schema.get("required", ())
    members = {}
    for key, member in value.items():
        if key in required or not _is_all_gaps(member):
            members[key] = _without_gaps(member, schema["properties"][key])
    return members


def _is_all_gaps(value: Any) -> bool:
    """Say whether a value is None, or an object with nothing but None in it."""
    if isinstance(value, dict):
        return all(map(_is_all_gaps, value.values()))
    return value is None
