"""What a run has spent, and how much it may."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from ..base.cancel import CancelToken
from ..config.config import Config
from .messages import Usage
from .prices import added_costs


class Budget:
    """One run's tokens, dollars and time. What it spends also counts for each run above it."""

    def __init__(self, config: Config, cancel: CancelToken, parent: Budget | None) -> None:
        self.usage = Usage()
        self.cost: float | None = 0.0  # in dollars; None once a call's price was unknown
        self._most_cost = (
            config.number("agent.budget.cost") if config.is_set("agent.budget.cost") else 0
        )
        self._most_tokens = config.integer("agent.budget.tokens")
        self._most_seconds = config.duration("agent.budget.duration")
        self._cancel = cancel
        self._parent = parent
        self._lock = threading.Lock()

    def spend(self, usage: Usage, cost: float | None) -> None:
        """Count a model call's tokens and dollars."""
        with self._lock:
            self.usage += usage
            self.cost = added_costs(self.cost, cost)
        if self._parent:
            self._parent.spend(usage, cost)

    @property
    def limits_cost(self) -> bool:
        return bool(self._most_cost or (self._parent and self._parent.limits_cost))

    def check(self) -> None:
        """End the runs, from this one up, that have spent their budget. Raises Cancelled."""
        self._cancel_if_spent()
        self._cancel.check()

    def _cancel_if_spent(self) -> None:
        spent = self.usage.input_tokens + self.usage.output_tokens
        if 0 < self._most_tokens <= spent or 0 < self._most_cost <= (self.cost or 0):
            self._cancel.cancel("budget")
        if self._parent:
            self._parent._cancel_if_spent()

    @contextlib.contextmanager
    def time_limit(self) -> Iterator[None]:
        """Cancel the run if it is still inside when its time is up."""
        if not self._most_seconds:
            yield
            return
        timer = threading.Timer(self._most_seconds, self._cancel.cancel, ["budget"])
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
