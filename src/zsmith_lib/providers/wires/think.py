"""Markers inside streamed text, which may be cut anywhere between two pieces."""

from __future__ import annotations

import re

from .decoder import DeltaHandler

_STRAY_THINK_END = r"""(?<![`'" ])</think>(?![`'"])\s*"""  # an answer may also quote the tag


class ThinkSplitter:
    """Separates a leading `<think>...</think>` from the answer as the text streams in.

    It keeps no `deliver`: that cycle would hold a finished run until the next full collection.
    """

    def __init__(self) -> None:
        self._state = "start"
        self._held = ""

    def feed(self, piece: str, deliver: DeltaHandler) -> None:
        text = self._held + piece
        self._held = ""
        if self._state == "start":
            if text.lstrip().startswith("<think>"):
                self._state = "thinking"
                text = text.lstrip().removeprefix("<think>")
            elif "<think>".startswith(text.lstrip()):
                self._held = text
                return
            else:
                self._state = "answer"
        if self._state == "thinking":
            thought, closed, text = text.partition("</think>")
            if closed:
                self._state = "after"
            else:
                thought, self._held = hold_back(thought, "</think>")
            deliver("reasoning", thought)
        if self._state == "after":
            text = text.lstrip()
            if text:
                self._state = "answer"
        deliver("text", text)

    def flush(self, deliver: DeltaHandler) -> None:
        """Deliver what was held back, now that no more will come."""
        deliver("reasoning" if self._state == "thinking" else "text", self._held)
        self._held = ""


def parted_at_stray_end(reasoning: str, text: str) -> tuple[str, str]:
    """Return the reasoning and the answer of a model whose template has opened `<think>` for it."""
    if reasoning or "<think>" in text or "</think>" not in text:
        return reasoning, text
    for end in re.finditer(_STRAY_THINK_END, text):
        before = text[: end.start()]
        is_in_code = before.count("```") % 2 == 1
        if not is_in_code:
            return before, text[end.end() :]
    return reasoning, text


def hold_back(text: str, marker: str) -> tuple[str, str]:
    """Split off the end of a text if it could be the start of `marker`."""
    for size in range(min(len(marker) - 1, len(text)), 0, -1):
        if text.endswith(marker[:size]):
            return text[:-size], text[-size:]
    return text, ""
