"""What the loop asks of a model, whatever runs it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .jsondata import Json
from .messages import Message, Usage
from .scope import RunScope
from .tool import ToolSpec


class Request(NamedTuple):
    """`tool_choice` is "auto", "any" or "none". A model ignores what it cannot honour."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    tool_choice: str = "auto"
    temperature: float | None = None
    output_schema: Json | None = None
    web_search: bool = False
    max_tokens: int = 0  # below the configured limit; only a local model heeds it


class Reply(NamedTuple):
    """`stop` is "end_turn" (calls may follow), "max_tokens", "refusal" or "pause"."""

    content: list[Json]
    stop: str = "end_turn"
    usage: Usage = Usage()
    origin: str = ""
    refusal: str = ""
    sources: Sequence[tuple[str, str]] = ()  # (title, URL) of what a web search found
    continuation: Json | None = None  # fields that make the same request give the rest


class Model:
    """Answers requests, from any thread."""

    name = ""
    takes_images = False
    can_search = False
    learnt_window = 0  # from an overflow error

    def context_window(self, scope: RunScope) -> int:
        """In tokens; 0 if it is not known."""
        return 0

    def complete(self, request: Request, scope: RunScope) -> Reply:
        """Return the next reply, with one `model_call` event for each attempt at it."""
        raise NotImplementedError

    def close(self) -> None:
        """Free connections. The model stays usable."""


def reported_call(scope: RunScope, meta: Json, attempt: Callable[[], Reply]) -> Reply:
    """Make one attempt at a model call, count its tokens and report it, also when it fails."""
    started = time.monotonic()
    meta.setdefault("attempt", 1)
    meta.update(usage=Usage(), side=scope.is_muted)
    try:
        reply = attempt()
        has_calls = any(block["type"] == "tool_use" for block in reply.content)
        stop = "tool_use" if has_calls and reply.stop == "end_turn" else reply.stop
        meta.update(usage=reply.usage, stop_reason=stop)
        return reply
    except BaseException as error:
        meta["error_type"] = type(error).__name__
        raise
    finally:
        scope.spend(meta["usage"])
        scope.emit("model_call", {**meta, "duration": time.monotonic() - started})
