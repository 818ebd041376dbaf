"""Support for Pydantic's constraints, validators and types, in a program that has imported it."""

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
    """Return a function that applies the checks in a hint's metadata, or None if it has none."""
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
    if value is None:
        return None
    return pydantic_validated(adapter.validate_python, value)


def _is_pydantic_check(item: Any) -> bool:
    """Say whether an item of a hint's metadata is a constraint or a validator."""
    kind = type(item)
    if kind.__name__ in _NOT_CONSTRAINTS:
        return False
    package = kind.__module__.partition(".")[0]
    return package in _CONSTRAINT_PACKAGES or hasattr(kind, "__get_pydantic_core_schema__")


def pydantic_adapter(hint: Any) -> Any:
    import importlib

    return importlib.import_module("pydantic").TypeAdapter(hint)


def pydantic_validated(validate: Callable[[Any], Any], value: Any) -> Any:
    """Validate a value. A failure is a ValueError with Pydantic's reasons, but not its links."""
    try:
        return validate(value)
    except ValueError as error:
        list_problems = getattr(error, "errors", None)
        if not list_problems:
            raise
        problems = []
        for problem in list_problems():
            place = ".".join(map(str, problem["loc"]))
            reason = problem["msg"]
            problems.append(f"{place}: {reason}" if place else reason)
        raise ValueError("; ".join(problems)) from None


def refuse_dropped_fields(built: Any, given: Any) -> None:
    """Raise ValueError if Pydantic has ignored a value in `given` while it made `built`.

    Where it expects an alias, it ignores the field's own name and silently takes the default.
    """
    if isinstance(given, list) and isinstance(built, (list, tuple)):
        for built_item, given_item in zip(built, given):
            refuse_dropped_fields(built_item, given_item)
    elif isinstance(given, dict) and isinstance(built, dict):
        for built_item, given_item in zip(built.values(), given.values()):
            refuse_dropped_fields(built_item, given_item)
    elif isinstance(given, dict) and hasattr(built, "model_fields_set"):
        _refuse_dropped_members(built, given)


def _refuse_dropped_members(built: Any, given: dict[str, Any]) -> None:
    fields = type(built).model_fields
    expected = {}  # for each field, the key under which Pydantic looks for it
    for name, field in fields.items():
        alias = field.validation_alias
        expected[name] = alias if isinstance(alias, str) else name
    for name, field in fields.items():
        if name in built.model_fields_set:
            given_value = given.get(expected[name], given.get(name))
            refuse_dropped_fields(getattr(built, name), given_value)
            continue
        for other_name in (name, field.serialization_alias):
            if other_name in given and other_name not in expected.values():
                raise ValueError(f"write {other_name} as {expected[name]}")
