"""The outcome of reading a quote as a value."""

from __future__ import annotations

from typing import Any

from ..base.records import Record


class ReadValue(Record):
    """What a quote means.

    Attributes:
        value: As JSON has it, or None.
        doubt: Why a person should check it, or "".
        is_misreading: Whether the doubt is one that another model may settle.
    """

    value: Any
    doubt: str = ""
    is_misreading: bool = False


def unreadable_quote(quote: str, what: str) -> ReadValue:
    return ReadValue(None, f'"{quote:.60}" cannot be read as one {what}', is_misreading=True)
