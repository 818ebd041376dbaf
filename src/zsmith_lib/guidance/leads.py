"""Finding the look-ups that a conversation has the values for, and has not tried.

A small model tends to call the tool that has the final answer with whatever id is at hand. The
word before an id, such as "invoice" or `"customer_id":`, tells which parameter it is really for.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..base.records import Record
from ..core.messages import Message, text_of
from ..core.tool import ToolSpec
from .grounding import ID_LIKE, ID_PARAMETER
from .repeats import EarlierCall
from .shortlist import word_stems

_TOKEN_AND_SIGN = r"""([\w@](?:[\w@.+/-]*\w)?)(["']?[:=])?"""
_VAGUE_STEMS = {"numbe", "code", "key", "name", "uuid", "the"}
_NO_VALUES = ("null", "None", "true", "false")
_LONGEST_TEXT = 2000  # characters of one result; the ids of a long list are no advice


class NamedValue(Record):
    """A value, with the stem of the word that says what it is."""

    text: str
    label: str
    is_id: bool  # by the key that it stood under
    source: str  # the tool that gave it, or "" for the user


class Lead(Record):
    """A call that could be made next."""

    tool: str
    parameter: str
    value: str


def named_values(messages: Sequence[Message]) -> list[NamedValue]:
    """List the values in prompts and in good results, those of the latest message first."""
    values: list[NamedValue] = []
    for message in reversed(messages):
        if message.role == "user":
            values += _values_in(message.text, "")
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
            is_id = bool(re.search(ID_PARAMETER, key))
            yield NamedValue(token, "email" if "@" in token else label, is_id, source)
        else:
            label = _subject(token) or label
        key = token if sign else ""


def _subject(name: str) -> str:
    """Return the last telling stem of a name: "order" for both `order_id` and `list_orders`."""
    return next((stem for stem in reversed(word_stems(name)) if stem not in _VAGUE_STEMS), "")


def is_meant_for(value: NamedValue, tool: str, parameter: str) -> bool:
    """Say whether a parameter is named after a value. A bare `id` is named by its tool."""
    return bool(value.label) and value.label == (_subject(parameter) or _subject(tool))


def open_leads(
    values: list[NamedValue], specs: Sequence[ToolSpec], earlier: list[EarlierCall]
) -> list[Lead]:
    """List the untried calls to tools that need one value, which the conversation has."""
    takers = {
        spec.name: str(required[0])
        for spec in specs
        if isinstance(required := spec.schema.get("required"), list) and len(required) == 1
    }
    leads: list[Lead] = []
    for value in values:
        names = [name for name in takers if is_meant_for(value, name, takers[name])]
        if not names and value.is_id and re.search(ID_PARAMETER, takers.get(value.source, "")):
            names = [value.source]  # a record that points to another of its kind, as its parent
        leads += (Lead(name, takers[name], value.text) for name in names)
    tried = {(call.name, str(value)) for call in earlier for value in call.arguments.values()}
    return [lead for lead in dict.fromkeys(leads) if (lead.tool, lead.value) not in tried]
