"""Recognising a call that a model has written into its prose, where nothing runs it."""

from __future__ import annotations

import re

from ..base.records import Record
from ..core.model import Request

_CALL_TAG = r"<tool_call>|<\|tool_call\w*\|?>|<function[= ]|<\|python_tag\|>|\[TOOL_CALLS\]"
_POSSIBLE_START = r"(?s)[<\[{`].{0,100}\Z"  # long enough for a fence and a tool's name


class WrittenCall(Record):
    start: int
    tool: str


def written_call(text: str, request: Request) -> WrittenCall | None:
    """Find the first call to one of a request's tools. A tag by itself may be a text's subject."""
    name = "(" + "|".join(re.escape(spec.name) for spec in request.tools) + r")(?![\w-])"
    tagged = rf'(?:{_CALL_TAG})[\s\[{{]*(?:"?name"?\s*[:=]\s*")?{name}'
    as_json = rf'\[?\s*\{{\s*"name":\s*"{name}",\s*"(?:arguments|parameters)"'
    found = re.search(rf"(?:```\w*\s*)?(?:{tagged}|(?=\S){as_json})", text)
    if not (found and request.tools):
        return None
    return WrittenCall(found.start(), found[1] or found[2])


class MarkupScreen:
    """Passes a streamed text on, up to the place where it starts to write a call."""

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
