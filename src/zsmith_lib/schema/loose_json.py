"""Finding the JSON in a model's text."""

from __future__ import annotations

import re
from typing import Any

from ..base.jsondata import parse_json, well_formed_json
from .conform import Mismatch

_JSON_CODE_FENCE = r"(?s)```(?:json)?\s*(.*?)```"


def json_in(text: str) -> Any:
    """Parse the text as JSON; else its last code fence, or what its outermost brackets hold."""
    last_fence = re.findall(_JSON_CODE_FENCE, text)[-1:]
    brackets = []
    for opening, closing in (("{", "}"), ("[", "]")):
        if opening in text:
            brackets.append((text.find(opening), text.rfind(closing)))
    spans = [text[start : end + 1] for start, end in sorted(brackets)]
    problem = ""
    for candidate in (text, *last_fence, *spans):
        try:
            return well_formed_json(parse_json(candidate.strip()))
        except ValueError as error:
            problem = problem or str(error)
    raise Mismatch("", f"it is not valid JSON ({problem})")
