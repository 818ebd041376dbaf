"""Finding the look-ups that a conversation has the values for, and has not tried.

A small model tends to call the tool that has the final answer with whatever id is at hand. The
word before an id, such as "invoice" or `"customer_id":`, tells which parameter it is really for.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..base.jsondata import Json
from ..base.records import Record
from ..core.messages import Message, text_of, typed_text
from ..core.model import Request
from .grounding import ID_LIKE, ID_PARAMETER
from .shortlist import word_stems

# A token is a word, or a JSON text of a few words, such as a title.
_TOKEN_AND_SIGN = r"""((?<=: ")[^"\\]{1,80}(?=")|[\w@](?:[\w@.+/-]*\w)?)(["']?[:=])?"""
_VAGUE_STEMS = {"numbe", "code", "key", "name", "uuid"}
_FILLERS = ("id", "ids", "number", "no", "code", "key", "is")  # as in "order number 12"
_NO_VALUES = ("null", "None", "true", "false")
_LONGEST_TEXT = 2000  # characters of one result; the ids of a long list are no advice


class NamedValue(Record):
    """A value, with the stem of the word that says what it is."""

    text: str
    label: str
    key: str  # that it stood under, if any
    source: str  # the tool that gave it, or "" for the user


class Lead(Record):
    """A call that could be made next."""

    tool: str
    parameter: str
    value: NamedValue


class Leads:
    """The named values of a conversation, and the calls that they make possible."""

    def __init__(self, request: Request) -> None:
        messages = request.messages
        self._values = _named_values(messages)
        calls = [call for message in messages for call in message.blocks("tool_use")]
        self._tried = {(x["name"], str(value)) for x in calls for value in x["input"].values()}
        results = (result for message in messages for result in message.blocks("tool_result"))
        good = {result["tool_use_id"] for result in results if not result["is_error"]}
        self._accepted = {str(v) for x in calls if x["id"] in good for v in x["input"].values()}
        self._asked_about = set(word_stems(latest_prompt(messages)))
        self._parameters = {
            spec.name: str(required[0])
            for spec in request.tools
            if isinstance(required := spec.schema.get("required"), list) and len(required) == 1
        }

    def untried(self) -> list[Lead]:
        """List the calls not made yet, to tools that need one value which the conversation has."""
        leads: dict[tuple[str, str], Lead] = {}
        for value in self._values:
            for tool in self._tools_taking(value):
                leads.setdefault((tool, value.text), Lead(tool, self._parameters[tool], value))
        return [lead for call, lead in leads.items() if call not in self._tried]

    def _tools_taking(self, value: NamedValue) -> list[str]:
        parameters = self._parameters
        if not (value.label or value.source or value.text in self._accepted):
            # Nothing says what the user's id is, so it may be of any kind that they speak of.
            return [tool for tool in parameters if _subject(tool) in self._asked_about]
        tools = [tool for tool in parameters if _is_meant_for(value, tool, parameters[tool])]
        if not tools and _is_id(value.key) and _is_id(parameters.get(value.source, "")):
            return [value.source]  # a record that points to another of its kind, as its parent
        return tools

    def is_asked_for(self, lead: Lead) -> bool:
        """Say whether the prompt names what a lead looks up, and none of its kind has been."""
        used = {value for _, value in self._tried}
        done = {value.label for value in self._values if value.text in used}
        done.update(_subject(tool) for tool, _ in self._tried)
        named = {lead.value.label, _subject(lead.tool)} - done
        return bool(named & self._asked_about)

    def had_fitting_value(self, tool: str, arguments: Json) -> bool:
        """Say whether a call has passed a value to the parameter that it is meant for."""
        return any(
            value.text == str(given) and _is_meant_for(value, tool, parameter)
            for parameter, given in arguments.items()
            for value in self._values
        )


def latest_prompt(messages: Sequence[Message]) -> str:
    texts = (
        typed_text(message.content) for message in reversed(messages) if message.role == "user"
    )
    return next(filter(None, texts), "")


def _named_values(messages: Sequence[Message]) -> list[NamedValue]:
    """List the values in prompts and in good results, those of the latest message first."""
    values: list[NamedValue] = []
    for message in reversed(messages):
        if message.role == "user":
            values += _values_in(typed_text(message.content), "")
        for result in message.blocks("tool_result"):
            if not result["is_error"]:
                values += _values_in(text_of(result["content"]), result["name"])
    return values


def _values_in(text: str, source: str) -> Iterator[NamedValue]:
    label = _subject(source)  # of a bare list or a bare "id"
    key = ""
    for token, sign in re.findall(_TOKEN_AND_SIGN, text[:_LONGEST_TEXT]):
        is_value = not sign and token not in _NO_VALUES and (key or re.fullmatch(ID_LIKE, token))
        if is_value:
            yield NamedValue(token, "email" if "@" in token else label, key, source)
        elif sign:
            label = _subject(token) or _subject(source)
        elif token.casefold() not in _FILLERS:
            label = _subject(token)
        key = token if sign else ""


def _subject(name: str) -> str:
    """Return the last telling stem of a name: "order" for both `order_id` and `list_orders`."""
    return next((stem for stem in reversed(word_stems(name)) if stem not in _VAGUE_STEMS), "")


def _is_meant_for(value: NamedValue, tool: str, parameter: str) -> bool:
    """Say whether a parameter is named after a value. A bare `id` is named by its tool."""
    if _subject(parameter):
        return value.label == _subject(parameter)
    is_same_kind = not value.key or _is_id(value.key) == _is_id(parameter)
    # A record's own name would only lead back to it.
    return is_same_kind and value.key != "name" and "" != value.label == _subject(tool)


def _is_id(name: str) -> bool:
    return bool(re.search(ID_PARAMETER, name))
