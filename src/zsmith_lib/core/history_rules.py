"""What every provider demands of a history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..base.text import well_formed
from .messages import Message


def history_problem(messages: Sequence[Message]) -> str | None:
    """Return the first reason why a provider would reject a history, or None."""
    waiting: list[str] = []  # the ids of the calls in the message before
    used: set[str] = set()
    for index, message in enumerate(messages):
        texts = [block["text"] for block in message.blocks("text")]
        if not message.content or not all(text.strip() for text in texts):
            return f"message {index} is empty or has a blank text block"
        if _has_lone_surrogate(message.content):
            return f"message {index} holds a lone surrogate"
        if not _starts_with_results_for(waiting, message):
            return f"message {index} must start with one result for each call before it"
        waiting = [block["id"] for block in message.blocks("tool_use")]
        if used.intersection(waiting) or len(set(waiting)) < len(waiting):
            return f"message {index} repeats a call id"
        used.update(waiting)
    return "the last calls have no results" if waiting else None


def _starts_with_results_for(call_ids: list[str], message: Message) -> bool:
    """Say whether a message starts with the results of these calls, in order, and has no others."""
    leading = message.content[: len(call_ids)]
    answered = [block.get("tool_use_id") for block in leading]
    return answered == call_ids and len(message.blocks("tool_result")) == len(call_ids)


def _has_lone_surrogate(value: Any) -> bool:
    if isinstance(value, str):
        return value != well_formed(value)
    if isinstance(value, dict):
        return any(map(_has_lone_surrogate, [*value.keys(), *value.values()]))
    if isinstance(value, list):
        return any(map(_has_lone_surrogate, value))
    return False
