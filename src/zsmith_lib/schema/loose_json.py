"""Finding the JSON in a model's text."""

from __future__ import annotations

import re
from typing import Any

from ..base.jsondata import parse_json, well_formed_json
from .conform import Mismatch

_JSON_CODE_FENCE = r"(?s)```(?:json)?\s*(.*?)```"
_NAMED_FIELD = r'"\s*:'


def json_in(text: str) -> Any:
    """Parse the text as JSON; else its last code fence, or what its outermost brackets hold."""
    problem = ""
    for candidate in _json_candidates(text):
        try:
            return well_formed_json(parse_json(candidate.strip(), keeps_spelling=True))
        except ValueError as error:
            problem = problem or str(error)
    raise Mismatch("", f"it is not valid JSON ({problem})")


def _json_candidates(text: str) -> list[str]:
    """List the parts of a text that may be its JSON, in the order in which to try them."""
    candidates = [text]
    fences = re.findall(_JSON_CODE_FENCE, text)
    if fences:
        candidates.append(fences[-1])
    spans = []
    for opening, closing in (("{", "}"), ("[", "]")):
        if opening in text:
            spans.append((text.find(opening), text.rfind(closing)))
    for start, end in sorted(spans):
        inside = text[start : end + 1]
        if re.search(_NAMED_FIELD, inside) or _stands_apart(text[:start], text[end + 1 :]):
            candidates.append(inside)
    return candidates


def _stands_apart(before: str, after: str) -> bool:
    """Say whether brackets stand by themselves, and not in a sentence such as "See [1] here"."""
    line_before = before.rpartition("\n")[2].strip(" `*")
    line_after = after.partition("\n")[0].strip(" `*.\r")
    return line_before[-1:] in ("", ":") and not line_after
