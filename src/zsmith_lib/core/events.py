"""The one stream of events that feeds the console, the log and the user's listeners."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .jsondata import Json


class Event(NamedTuple):
    """Something that happened in a run.

    `meta` holds names, counts and outcomes, and may be recorded. `content` holds what the user,
    the model or a tool said, and never is.
    """

    kind: str
    agent: str
    run_id: str
    depth: int
    time: float
    meta: Json
    content: Json

    @property
    def text(self) -> str:
        """The event's prompt, piece of text, tool result, answer or notice."""
        return str(self.content.get("text", ""))


Listener = Callable[[Event], object]
