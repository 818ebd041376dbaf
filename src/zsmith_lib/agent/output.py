"""Typed answers: the schema that is asked for, and reading the model's text as that type."""

from __future__ import annotations

from typing import Any

from ..base.errors import ConfigError
from ..base.jsondata import Json, dump_json
from ..core.model import SCHEMA_REQUEST
from ..schema.conform import Mismatch, conform
from ..schema.hints import first_class, local_types
from ..schema.loose_json import json_in
from ..schema.members import Member
from ..schema.shape_reader import ShapeReader
from ..schema.shapes import answer_wrapper

_MARKS_AROUND_A_CHOICE = "`*'."  # as in "**Yes**."


class OutputType:
    """The type that a run's answer must have, with its JSON schema."""

    def __init__(self, hint: Any) -> None:
        owner = first_class(hint)
        reader = ShapeReader(local_types(owner))
        try:
            shape = reader.read(hint, owner)
        except ConfigError as error:
            raise ConfigError(f"output_type: {error}.") from None
        self._wrapper = answer_wrapper(shape.schema)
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
        value = self._bare_choice(text) or json_in(text)
        is_wrapped = isinstance(value, dict) and list(value) == [self._wrapper]
        if self._wrapper and not is_wrapped:
            value = {self._wrapper: value}
        try:
            built = self._shape.build(conform(value, self.schema))
        except Exception as error:  # the type's own checks may raise anything
            raise Mismatch("", str(error) or type(error).__name__) from None
        return built[self._wrapper] if self._wrapper else built

    def _bare_choice(self, text: str) -> Json | None:
        """Read an answer that is one of the type's choices and nothing else, without JSON."""
        if self._wrapper != "value":
            return None
        schema = self.schema["properties"]["value"]
        choices = _text_choices(schema)
        answer = text.strip()
        fitting = [choice for choice in choices if choice == answer]
        if not fitting:
            bare = answer.strip(_MARKS_AROUND_A_CHOICE).casefold()
            fitting = [choice for choice in choices if choice.casefold() == bare]
        if len(fitting) != 1:
            return None
        return {"value": fitting[0]}


def _text_choices(schema: Json) -> list[str]:
    """List the texts in a schema's `enum`, or in those of its alternatives."""
    choices = []
    for option in schema.get("anyOf", [schema]):
        choices += option.get("enum", ())
    return [choice for choice in choices if isinstance(choice, str)]


def schema_instruction(schema: Json) -> str:
    return SCHEMA_REQUEST + dump_json(schema)
