"""The evidence for an extracted value."""

from __future__ import annotations

from ..base.records import Record


class FieldEvidence(Record):
    """The evidence for one value that `Agent.extract` has found.

    Args:
        quote: The words of the source that give the value. It is empty for a value that was
            picked from fixed choices, and for an empty value.
        place: Where in the source the quote is, such as "page 2" or "line 14".
        confidence: How likely the model was to write the value, from 0 to 1. It is None if the
            model reports no probabilities.
        doubt: Why a person should check the value, or "" if nothing speaks against it.
    """

    quote: str = ""
    place: str = ""
    confidence: float | None = None
    doubt: str = ""
