"""The one stream of events that feeds the console, the log and the user's listeners."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from ..base.context import set_for_now
from ..base.jsondata import Json
from ..system.console import CONSOLE

EventKind = Literal[
    "run_start",
    "turn_start",
    "reasoning",
    "text",
    "model_call",
    "guidance",
    "tool_start",
    "tool_end",
    "turn_end",
    "run_end",
    "delegation",
    "skill_load",
    "compaction",
    "memory_access",
    "notice",
]


class Event(NamedTuple):
    """Something that happened in a run.

    Args:
        kind: What happened, such as "text", "tool_start" or "run_end".
        agent: The name of the agent.
        run_id: The run that it happened in.
        depth: 0 for the run that you started, 1 for its sub-agents, and so on.
        time: When it happened, in seconds since the epoch.
        meta: Names, counts and outcomes. These may be recorded.
        content: What the user, the model or a tool said. This is never recorded.
    """

    kind: EventKind
    agent: str
    run_id: str
    depth: int
    time: float
    meta: Json
    content: Json

    @property
    def text(self) -> str:
        """The event's prompt, piece of text, tool result, answer or notice. Otherwise empty."""
        return str(self.content.get("text", ""))

    def to_dict(self) -> Json:
        """Return the event as a dict of its fields, which can be written as JSON."""
        meta = dict(self.meta)
        if "usage" in meta:
            meta["usage"] = meta["usage"].to_dict()
        return {**self._asdict(), "meta": meta}


Listener = Callable[[Event], object]

# True while this thread is inside a listener. An agent that is run from there must not report
# to that listener again.
IN_LISTENER = contextvars.ContextVar("zsmith_in_listener", default=False)


class Log(Protocol):
    """Where a run's log lines go, by channel."""

    def wants(self, channel: str) -> bool:
        """Say whether a line on this channel would be kept, so that none is built in vain."""
        ...

    def write(self, channel: str, text: str) -> None:
        """Add one line."""

    def tool_failed(self, name: str, error: Exception) -> None:
        """Report an exception that a tool did not mean to raise."""

    def observe(self, event: Event) -> None:
        """Add the line for an event, if it has one."""


class Audience:
    """Everyone who is told of a run's events, one event at a time.

    `listeners` get every event. `observers`, such as a recording, get all but the pieces of text.
    A run inside another has its own audience, which includes that of the run `above`.
    """

    def __init__(
        self,
        log: Log,
        listeners: Sequence[Listener],
        observers: Sequence[Listener],
        above: Audience | None,
    ) -> None:
        inherited = above.listeners if above else []
        own = [listener for listener in listeners if listener not in inherited]
        self.log = log
        self.listeners: list[Listener] = own + inherited
        self.observers = list(observers)
        self._lock: threading.RLock = above._lock if above else threading.RLock()

    def deliver(self, event: Event) -> None:
        """Pass an event on. A listener that raises is reported, and cannot fail the run."""
        with self._lock:
            self.log.observe(event)
            for listener in self.observers + self.listeners:
                try:
                    with set_for_now(IN_LISTENER, True):
                        listener(event)
                except Exception as error:
                    name = getattr(listener, "__name__", type(listener).__name__)
                    CONSOLE.warn_once(f"The listener {name} raised {type(error).__name__}: {error}")
