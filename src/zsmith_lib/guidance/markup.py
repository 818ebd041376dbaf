"""Recognising a call that a model has written into its prose, where nothing runs it."""

from __future__ import annotations

import re

from ..core.messages import text_of
from ..core.model import Request

_CALL_TAGS = (
    r"</?tool_(?:call|response)|<\|tool_call|<function[= ]|<\|python_tag\|>|\[TOOL_CALLS\]"
)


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


def _is_mentioned(markup: str, request: Request) -> bool:
    for message in request.messages:
        results = (text_of(result["content"]) for result in message.blocks("tool_result"))
        texts = (message.text, *results) if message.role == "user" else ()
        if any(markup.strip("</|") in text for text in texts):
            return True
    return False
