"""What a run has spent, and how much it may."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

from ..base.cancel import CancelToken
from ..base.jsondata import Json
from ..base.records import Record
from ..config.config import Config
from .messages import Usage
from .prices import added_costs


class Spent(Record):
    """What a run has used up. Its cost is in dollars, and None once a call's price was unknown."""

    usage: Usage = Usage()
    cost: float | None = 0.0
    seconds: float = 0.0
    turns: int = 0

    def to_json(self) -> Json:
        return {**self._asdict(), "usage": self.usage.to_dict()}

    @classmethod
    def from_json(cls, stored: Json) -> Spent:
        """Read what `to_json` gave. Raises one of `MALFORMED` for anything else."""
        usage = Usage(**{name: int(count) for name, count in stored["usage"].items()})
        cost = None if stored["cost"] is None else float(stored["cost"])
        return cls(usage, cost, float(stored["seconds"]), int(stored["turns"]))


class Budget:
    """One run's tokens, dollars and time. What it spends also counts for each run above it.

    Attributes:
        usage, cost, turns: What it has spent since it started or was resumed.
        earlier: What it had spent when it was paused. The limits hold for the sum.
    """

    def __init__(self, config: Config, cancel: CancelToken, parent: Budget | None) -> None:
        self.usage = Usage()
        self.cost: float | None = 0.0
        self.turns = 0
        self.earlier = Spent()
        self._most_cost = 0.0  # zero is no limit, here as for tokens
        if config.is_set("agent.budget.cost"):
            self._most_cost = config.number("agent.budget.cost")
        self._most_tokens = config.integer("agent.budget.tokens")
        self._most_seconds = config.duration("agent.budget.duration")
        self._started = time.monotonic()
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
    def total(self) -> Spent:
        """What the whole run has spent, across its pauses."""
        earlier = self.earlier
        usage = earlier.usage + self.usage
        cost = added_costs(earlier.cost, self.cost)
        seconds = earlier.seconds + time.monotonic() - self._started
        return Spent(usage, cost, seconds, earlier.turns + self.turns)

    @property
    def limits_cost(self) -> bool:
        """Whether this run, or one above it, has a limit in dollars."""
        if self._most_cost:
            return True
        return self._parent is not None and self._parent.limits_cost

    def check(self) -> None:
        """End the runs, from this one up, that have spent their budget. Raises Cancelled."""
        self._cancel_if_spent()
        self._cancel.check()

    def _cancel_if_spent(self) -> None:
        has_limit = self._most_tokens or self._most_cost
        if has_limit and self._is_spent():
            self._cancel.cancel("budget")
        if self._parent:
            self._parent._cancel_if_spent()

    def _is_spent(self) -> bool:
        total = self.total
        tokens = total.usage.input_tokens + total.usage.output_tokens
        cost = total.cost or 0
        has_spent_tokens = 0 < self._most_tokens <= tokens
        has_spent_dollars = 0 < self._most_cost <= cost
        return has_spent_tokens or has_spent_dollars

    @contextlib.contextmanager
    def time_limit(self) -> Iterator[None]:
        """Start the run's clock, and cancel the run if its time is up before the block ends."""
        self._started = time.monotonic()
        if not self._most_seconds:
            yield
            return
        seconds_left = self._most_seconds - self.earlier.seconds
        timer = threading.Timer(seconds_left, self._cancel.cancel, ["budget"])
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
