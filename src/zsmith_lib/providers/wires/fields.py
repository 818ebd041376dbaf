"""A request's fields, named by dotted paths such as `reasoning.effort`."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ...base.jsondata import Json


def field_at(envelope: Json, path: str) -> Any:
    """Return the value at a dotted path, or None if the envelope has none."""
    name, _, rest = path.partition(".")
    value = envelope.get(name)
    return field_at(value or {}, rest) if rest else value


def with_fields(envelope: Json, added: Json) -> Json:
    """Return a copy with another object merged in, at any depth. A null there removes a field."""
    merged = dict(envelope)
    for name, value in added.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict):
            present = merged.get(name)
            merged[name] = with_fields(present if isinstance(present, dict) else {}, value)
        else:
            merged[name] = value
    return merged


def without_fields(envelope: Json, paths: Collection[str]) -> Json:
    """Return a copy without the dotted paths, and without a parent that they leave empty."""
    envelope = dict(envelope)
    for path in paths:
        name, _, rest = path.partition(".")
        inner = envelope.pop(name, None)
        if rest and inner:
            remaining = without_fields(inner, [rest])
            if remaining:
                envelope[name] = remaining
    return envelope
