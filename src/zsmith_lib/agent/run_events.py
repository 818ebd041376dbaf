"""What every kind of run tells its listeners, and leaves on its error."""

from __future__ import annotations

import re

from ..base.errors import ZsmithError
from ..config.config import Config
from ..core.scope import RunScope

_CACHE_TTL_FORM = r"([0-9]{1,6})([smh])"  # such as "5m" or "1h"
_CACHE_TTL_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600}
_USUAL_CACHE_SECONDS = 300


def announce_run(scope: RunScope, prompt: str) -> None:
    """Send the `run_start` event."""
    meta = {
        "model": scope.model.name,
        "cache_ttl": _cache_seconds(scope.config),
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


def _cache_seconds(config: Config) -> int:
    """Say how long a cached prompt lives: as `claude.cache.ttl` asks, or the usual five minutes."""
    ttl = re.fullmatch(_CACHE_TTL_FORM, config.text("claude.cache.ttl").lower())
    if not ttl:
        return _USUAL_CACHE_SECONDS
    amount, unit = ttl.groups()
    return int(amount) * _CACHE_TTL_UNIT_SECONDS[unit]
