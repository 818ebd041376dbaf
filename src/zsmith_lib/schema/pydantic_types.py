"""Pydantic's constraints, validators and types, which only a program that has imported it uses."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

_CONSTRAINT_PACKAGES = ("pydantic", "annotated_types")
# Left out: a field's checks are in its own metadata, and the schema has settled the value's type.
_NOT_CONSTRAINTS = ("FieldInfo", "Strict")


def pydantic_check(hint: Any, metadata: Iterable[Any]) -> Callable[[Any], Any] | None:
    """Return what applies the constraints and validators among a hint's metadata, if it has any."""
    checks = [item for item in metadata if _is_pydantic_check(item)]
    if not checks or "pydantic" not in sys.modules:
        return None
    # Pydantic cannot read every hint that we can, such as one with names that are local.
    for base in (hint, Any):
        with contextlib.suppress(Exception):
            adapter = pydantic_adapter(Annotated[(base, *checks)])
            if getattr(adapter, "pydantic_complete", True):
                return functools.partial(_checked_by, adapter)
    return None


def _checked_by(adapter: Any, value: Any) -> Any:
    return None if value is None else pydantic_validated(adapter.validate_python, value)


def _is_pydantic_check(item: Any) -> bool:
    kind = type(item)
    is_theirs = kind.__module__.partition(".")[0] in _CONSTRAINT_PACKAGES
    is_check = is_theirs or hasattr(kind, "__get_pydantic_core_schema__")
    return is_check and kind.__name__ not in _NOT_CONSTRAINTS


def pydantic_adapter(hint: Any) -> Any:
    import importlib

    return importlib.import_module("pydantic").TypeAdapter(hint)


def pydantic_validated(validate: Callable[[Any], Any], value: Any) -> Any:
    """Validate a value. A failure is a ValueError with Pydantic's reasons, but not its links."""
    try:
        return validate(value)
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        problems = [
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
            for problem in error.errors()
        ]
        raise ValueError("; ".join(problems)) from None


def refuse_dropped_fields(built: Any, given: Any) -> None:
    """Raise ValueError where a model has its default for a value given under another of its names.

    Pydantic ignores a field's own name where it expects an alias.
    """
    if isinstance(given, list) and isinstance(built, (list, tuple)):
        for pair in zip(built, given):
            refuse_dropped_fields(*pair)
    elif isinstance(given, dict) and isinstance(built, dict):
        for pair in zip(built.values(), given.values()):
            refuse_dropped_fields(*pair)
    elif isinstance(given, dict) and hasattr(built, "model_fields_set"):
        _refuse_dropped_members(built, given)


def _refuse_dropped_members(built: Any, given: dict[str, Any]) -> None:
    fields = type(built).model_fields
    expected = {}
    for name, field in fields.items():
        alias = field.validation_alias
        expected[name] = alias if isinstance(alias, str) else name
    for name, field in fields.items():
        if name in built.model_fields_set:
            refuse_dropped_fields(getattr(built, name), given.get(expected[name], given.get(name)))
            continue
        for other_name in (name, field.serialization_alias):
            if other_name in given and other_name not in expected.values():
                raise ValueError(f"write {other_name} as {expected[name]}")
