"""Typed answers: the schema that is asked for, and reading the model's text as that type."""

from __future__ import annotations

import re
import typing
from typing import Any

from ..base.errors import ConfigError
from ..base.jsondata import Json, dump_json, parse_json, well_formed_json
from ..core.model import SCHEMA_REQUEST
from ..schema.conform import Mismatch, conform
from ..schema.hints import local_types
from ..schema.members import Member
from ..schema.shapes import ShapeReader

_JSON_CODE_FENCE = r"(?s)```(?:json)?\s*(.*?)```"


class OutputType:
    """The type that a run's answer must have, with its JSON schema."""

    def __init__(self, hint: Any) -> None:
        owner = _first_class(hint)
        reader = ShapeReader(local_types(owner))
        try:
            shape = reader.read(hint, owner)
        except ConfigError as error:
            raise ConfigError(f"output_type: {error}.") from None
        self._wrapper = _answer_wrapper(shape.schema)
        if self._wrapper:
            shape = reader.members([Member(self._wrapper, hint)], owner)
        self._shape = reader.finish(shape)
        self.schema: Json = self._shape.schema

    def instruction(self) -> str:
        """Return the request for this schema, to go into the prompt.

        Not every model takes a schema, and few are shown it.
        """
        return schema_instruction(self.schema)

    def parse(self, text: str) -> Any:
        """Return the answer as the declared type. Raises Mismatch, with what the model must fix."""
        value = well_formed_json(_json_in(text))
        is_wrapped = isinstance(value, dict) and list(value) == [self._wrapper]
        if self._wrapper and not is_wrapped:
            value = {self._wrapper: value}
        try:
            built = self._shape.build(conform(value, self.schema))
        except Exception as error:  # the type's own checks may raise anything
            raise Mismatch("", str(error) or type(error).__name__) from None
        return built[self._wrapper] if self._wrapper else built


def schema_instruction(schema: Json) -> str:
    return SCHEMA_REQUEST + dump_json(schema)


def _answer_wrapper(schema: Json) -> str:
    """Return the key under which an answer is wrapped in an object, or "" if it is one already.

    Providers enforce only an object, so anything else travels in one.
    """
    if schema.get("type") == "object" or "$ref" in schema:
        return ""
    return "items" if schema.get("type") == "array" else "value"


def _first_class(hint: Any) -> Any:
    """Return the first class inside a hint, such as `City` in `dict[str, list[City]]`."""
    for argument in typing.get_args(hint):
        if argument not in (str, int, float, bool, type(None), Ellipsis):
            return _first_class(argument)
    return hint


def _json_in(text: str) -> Any:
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
            return parse_json(candidate.strip())
        except ValueError as error:
            problem = problem or str(error)
    raise Mismatch("", f"it is not valid JSON ({problem})")
