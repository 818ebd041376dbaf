"""What every kind of run tells its listeners, and leaves on its error."""

from __future__ import annotations

from ..base.errors import ZsmithError
from ..core.scope import RunScope

_USUAL_CACHE_SECONDS = 300


def announce_run(scope: RunScope, prompt: str) -> None:
    """Send the `run_start` event."""
    meta = {
        "model": scope.model.name,
        "cache_ttl": int(scope.config.duration("claude.cache.ttl") or _USUAL_CACHE_SECONDS),
        "parent_run_id": scope.parent.run_id if scope.parent else "",
        "parent_tool_use_id": scope.parent_call,
    }
    scope.emit("run_start", meta, {"text": prompt})


def announce_end(
    scope: RunScope, stop_reason: str, error_type: str, duration: float, answer: str
) -> None:
    """Send the `run_end` event."""
    meta = {
        "stop_reason": stop_reason,
        "error_type": error_type,
        "turns": scope.budget.turns,
        "usage": scope.budget.usage,
        "cost": scope.budget.cost,
        "duration": duration,
    }
    scope.emit("run_end", meta, {"text": answer})


def note_run_on(error: ZsmithError, scope: RunScope, answer: str) -> None:
    """Let an error say which run it has ended, what that had spent, and what it had written."""
    total = scope.budget.total
    error.run_id = scope.run_id
    error.text = answer
    error.usage = total.usage
    error.cost = total.cost
