"""Values as Python spells them: a grammar, and the way back.

Templates mix `repr` with `tojson`, and models learn both, so JSON's spelling is taken too.
"""

from __future__ import annotations

import json
import re
from typing import Any

from ....base.jsondata import Json, parse_json
from .grammar import JsonGrammar, size_limits, spaced_json
from .rules import Form, all_of, any_of, repeated

_HEX_DIGIT: Form = ("class", "0-9a-fA-F")
_PYTHON_ESCAPE = any_of(
    [
        ("class", "'\"\\\\/bfnrt"),
        all_of("x", repeated(_HEX_DIGIT, 2, 2)),
        all_of("u", repeated(_HEX_DIGIT, 4, 4)),
    ]
)
_PYTHON_TOKEN = r"""(?sx)
      " (?: [^"\\] | \\. )* "
    | ' (?: [^'\\] | \\. )* '
    | [\w.+-]+   # a number or a word
    | [^"']      # punctuation or a space
"""
_JSON_ESCAPES_FOR_PYTHON = {'"': '\\"', "\\'": "'", "\\x": "\\u00"}
_JSON_WORDS = {"True": "true", "False": "false", "None": "null"}
_NESTING = {"[": 1, "{": 1, "]": -1, "}": -1}


class PythonGrammar(JsonGrammar):
    """Makes forms that take each value as Python writes it, and as JSON does."""

    def choice(self, value: Any) -> Form:
        as_json = spaced_json(value)
        as_python = repr(value)
        if as_json == as_python:
            return any_of([as_json])
        return any_of([as_json, as_python])

    def string(self, schema: Json) -> Form:
        return any_of([self._quoted(quote, schema) for quote in "\"'"])

    def _quoted(self, quote: str, schema: Json) -> Form:
        plain: Form = ("class", f"^{quote}\\\\\\x00")  # a line break may stand as it is
        character = self.rules.once(quote, lambda: any_of([plain, all_of("\\", _PYTHON_ESCAPE)]))
        return all_of(quote, repeated(character, *size_limits(schema, "Length")), quote)


def read_python_literal(text: str, start: int) -> tuple[Any, int]:
    """Return the value at this place, and its end. Raises ValueError if there is no whole one."""
    tokens = re.compile(_PYTHON_TOKEN)
    pieces: list[str] = []
    depth = 0
    while depth or not pieces:
        found = tokens.match(text, start)
        if not found:
            raise ValueError("the value is cut off")
        pieces.append(_token_as_json(found[0]))
        depth += _NESTING.get(found[0], 0)
        start = found.end()
    return parse_json("".join(pieces)), start


def _token_as_json(token: str) -> str:
    if token[0] not in "\"'":
        return _JSON_WORDS.get(token, token)
    body = re.sub(r'(?s)\\.|"', _escape_as_json, token[1:-1])
    return json.dumps(json.loads(f'"{body}"', strict=False))


def _escape_as_json(found: re.Match[str]) -> str:
    return _JSON_ESCAPES_FOR_PYTHON.get(found[0], found[0])
