"""The members of a JSON object: a function's parameters, or a class's fields."""

from __future__ import annotations

import typing
from typing import Any

from ..base.records import Record
from .hints import special_form_name

NO_DEFAULT: Any = object()


class Member(Record):
    """A parameter or a field. One with a default, even one that has no JSON form, is optional."""

    name: str
    hint: Any
    default: Any = NO_DEFAULT
    description: str = ""
    owner: Any = None  # the base class that declares it, whose module its annotation is from


def dataclass_members(cls: Any) -> list[Member]:
    """Return the fields that a dataclass's constructor takes."""
    import dataclasses

    members = []
    for field in cls.__dataclass_fields__.values():  # `fields()` would leave out an InitVar
        if not field.init or field._field_type.name == "_FIELD_CLASSVAR":
            continue
        if field.default is not dataclasses.MISSING:
            default = field.default
        elif field.default_factory is not dataclasses.MISSING:
            default = None  # it is optional, but the schema shows no default
        else:
            default = NO_DEFAULT
        description = field.metadata.get("description", "")
        owner = _declaring_dataclass(cls, field)
        members.append(Member(field.name, field.type, default, description, owner))
    return members


def _declaring_dataclass(cls: Any, field: Any) -> Any:
    """Return the class that declares a field: one of the bases of `cls`, or `cls` itself."""
    for base in reversed(cls.__mro__):
        if getattr(base, "__dataclass_fields__", {}).get(field.name) is field:
            return base
    return cls


def named_tuple_members(cls: Any) -> list[Member]:
    hints = getattr(cls, "__annotations__", {})
    defaults = cls._field_defaults
    return [
        Member(name, hints.get(name, Any), defaults.get(name, NO_DEFAULT)) for name in cls._fields
    ]


def typed_dict_member(cls: Any, name: str, hint: Any) -> Member:
    """Describe one key of a TypedDict, given its evaluated hint.

    `__required_keys__` cannot see Required and NotRequired in a postponed annotation.
    """
    bare = hint
    while hasattr(bare, "__metadata__"):  # Annotated[...]
        bare = bare.__origin__
    mark = special_form_name(typing.get_origin(bare))
    if mark in ("Required", "NotRequired"):
        is_required = mark == "Required"
    else:
        is_required = name in cls.__required_keys__
    return Member(name, hint, NO_DEFAULT if is_required else None)
