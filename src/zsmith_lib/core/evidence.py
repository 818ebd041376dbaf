"""What an extracted value rests on."""

from __future__ import annotations

from ..base.records import Record


class FieldEvidence(Record):
    """What one value of `Agent.extract` rests on.

    Args:
        quote: The source's own words for it. A choice and an empty value have none.
        place: Where those stand, such as "page 2" or "line 14".
        confidence: How likely the model was to write it, from 0 to 1; None if it does not say.
        doubt: Why a person should check it, or "".
    """

    quote: str = ""
    place: str = ""
    confidence: float | None = None
    doubt: str = ""
