"""From any Python value to the nearest thing that JSON has."""

from __future__ import annotations

import enum
import os
from collections.abc import Iterable, Mapping
from typing import Any

_ARRAY_METHODS = ("to_dicts", "to_pylist", "to_list", "tolist")  # polars, Arrow, and NumPy's kin
_NUMPY_TIME_KINDS = ("M", "m")  # datetime64 and timedelta64


def plain_value(value: Any, by_alias: bool = False) -> Any:
    """Return the nearest thing to a value that JSON has.

    With `by_alias`, Pydantic's fields have the names under which a model passes them back.
    """
    if isinstance(value, enum.Enum):
        return plain_value(value.value, by_alias)
    if value is None or isinstance(value, (str, int, float)):
        return value
    is_class = isinstance(value, type)  # it has its instances' methods, but cannot call them
    if hasattr(value, "model_dump") and not is_class:
        return value.model_dump(mode="json", by_alias=by_alias)
    serializer = getattr(type(value), "__pydantic_serializer__", None)
    if serializer is not None:  # a dataclass of Pydantic's
        return serializer.to_python(value, mode="json", by_alias=by_alias)
    if not is_class:
        data = _table_data(value)
        if data is not None:
            return plain_value(data, by_alias)
        fields = _fields_of(value)
        if fields is not None:
            return {
                str(plain_value(key)): plain_value(item, by_alias) for key, item in fields.items()
            }
    if isinstance(value, Iterable) and not _has_own_str(value):
        return [plain_value(item, by_alias) for item in value]
    return str(value)


def _has_own_str(value: Any) -> bool:
    classes_below_object = type(value).__mro__[:-1]
    return any("__str__" in vars(cls) for cls in classes_below_object)


def _table_data(value: Any) -> Any:
    """Return the whole content of a table or an array, or None for any other value.

    Their `str` would leave most of it out.
    """
    if hasattr(type(value), "to_csv") and hasattr(value, "iloc"):  # pandas' frames and series
        only_counts_rows = value.index.name is None and list(value.index) == list(range(len(value)))
        return value.to_csv(index=not only_counts_rows).replace(os.linesep, "\n")
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "kind", "") in _NUMPY_TIME_KINDS:
        value = value.astype(str)  # `tolist` would turn these times into bare numbers
    for method in _ARRAY_METHODS:
        if hasattr(type(value), method):
            data = getattr(value, method)()
            # A value that gives its own type again would be converted without end.
            return None if type(data) is type(value) else data
    return None


def _fields_of(value: Any) -> Any:
    """Return the fields of a dataclass, a named tuple or a mapping, or None for anything else."""
    if hasattr(value, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return value._asdict()
    return value if isinstance(value, Mapping) else None
