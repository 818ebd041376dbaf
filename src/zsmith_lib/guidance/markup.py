"""Recognising a call that a model has written into its prose, where nothing runs it."""

from __future__ import annotations

import re

from ..core.messages import text_of
from ..core.model import Request

_CALL_TAGS = r"</?tool_(?:call|response)|<\|tool_call|<function[= ]|<\|python_tag\|>|\[TOOL_CALLS\]"
_POSSIBLE_START = r"(?s)[<\[{`].{0,100}\Z"  # long enough for a fence and a tool's name


def call_markup_start(text: str, request: Request) -> int | None:
    """Return where a text starts to write a call, or None.

    Markup that the conversation holds is its subject, and may be quoted.
    """
    names = "|".join(re.escape(spec.name) for spec in request.tools)
    as_json = rf'\{{\s*"name":\s*"(?:{names})",\s*"(?:arguments|parameters)"'
    lead_in = r"(?:```\w*\s*)?(?:\[\s*)?"
    for found in re.finditer(rf"{lead_in}({_CALL_TAGS}|{as_json})", text):
        if not _is_mentioned(found[1], request):
            return found.start()
    return None


def tool_in_markup(markup: str, request: Request) -> str:
    """Name the first of a request's tools that a written call mentions, if any."""
    names = {spec.name for spec in request.tools}
    return next((word for word in re.findall(r"[\w-]+", markup) if word in names), "")


class MarkupScreen:
    """Passes a streamed text on, up to the place where it starts to write a call."""

    def __init__(self, request: Request) -> None:
        self.held = ""
        self.is_closed = False
        self._request = request

    def passed(self, piece: str) -> str:
        """Take a piece, and return the text that is now known to come before any call."""
        if self.is_closed:
            return ""
        text = self.held + piece
        end = call_markup_start(text, self._request)
        self.is_closed = end is not None
        if end is None:
            opener = re.search(_POSSIBLE_START, text)
            end = opener.start() if opener else len(text)
        self.held = "" if self.is_closed else text[end:]
        return text[:end]


def _is_mentioned(markup: str, request: Request) -> bool:
    for message in request.messages:
        results = (text_of(result["content"]) for result in message.blocks("tool_result"))
        texts = (message.text, *results) if message.role == "user" else ()
        if any(markup.strip("</|") in text for text in texts):
            return True
    return False
