"""Recognising a call that a model has written into its prose, where nothing runs it."""

from __future__ import annotations

import re

from ..base.records import Record
from ..core.model import Request

_CALL_TAG = r"<tool_call>|<\|tool_call\w*\|?>|<function[= ]|<\|python_tag\|>|\[TOOL_CALLS\]"
# The end of a text that may grow into a call. It is long enough for a fence and a tool's name.
_POSSIBLE_START = r"(?s)[<\[{`].{0,100}\Z"


class WrittenCall(Record):
    """Where in a text a call starts, and the tool that it names."""

    start: int
    tool: str


def written_call(text: str, request: Request) -> WrittenCall | None:
    """Find the first call to one of a request's tools that is written in a text.

    A tag without a tool's name is no call, since a text may be about such tags.
    """
    if not request.tools:
        return None
    names = "|".join(re.escape(spec.name) for spec in request.tools)
    name = rf"({names})(?![\w-])"
    # <tool_call>{"name": "get_van"  or  <function=get_van
    tagged = rf'(?:{_CALL_TAG})[\s\[{{]*(?:"?name"?\s*[:=]\s*")?{name}'
    # [{"name": "get_van", "arguments"
    as_json = rf'(?=\S)\[?\s*\{{\s*"name":\s*"{name}",\s*"(?:arguments|parameters)"'
    code_fence = r"```\w*\s*"
    found = re.search(rf"(?:{code_fence})?(?:{tagged}|{as_json})", text)
    if not found:
        return None
    return WrittenCall(found.start(), found[1] or found[2])


class MarkupScreen:
    """Passes a streamed text on, up to the place where it starts to write a call.

    Attributes:
        held: The end of the text so far, which may yet turn out to start a call.
    """

    def __init__(self, request: Request) -> None:
        self.held = ""
        self._is_closed = False
        self._request = request

    def passed(self, piece: str) -> str:
        """Take a piece, and return the text that is now known to come before any call."""
        if self._is_closed:
            return ""
        text = self.held + piece
        if found := written_call(text, self._request):
            self._is_closed = True
            self.held = ""
            return text[: found.start]
        opener = re.search(_POSSIBLE_START, text)
        end = opener.start() if opener else len(text)
        self.held = text[end:]
        return text[:end]
