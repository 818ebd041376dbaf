"""A batch's line of progress on a terminal."""

from __future__ import annotations

import time

from ...base.text import describe_seconds
from ...system.console import CONSOLE
from ..task import Result

_BAR_WIDTH = 24
_SECONDS_BETWEEN_SHOWINGS = 0.1


class BatchProgress:
    """Counts results, and shows a bar with an estimate of the time that is left."""

    def __init__(self, total: int | None) -> None:
        self._total = total
        self._done = 0
        self._new = 0  # the rest were stored, and took no time
        self._flagged = 0
        self._failed = 0
        self._started = time.monotonic()
        self._last_result = self._started
        self._next_showing = 0.0

    def count(self, result: Result, is_new: bool) -> None:
        self._done += 1
        if result.doubts:
            self._flagged += 1
        if result.stop_reason == "error":
            self._failed += 1
        if is_new:
            self._new += 1
            self._last_result = time.monotonic()

    def show(self) -> None:
        if time.monotonic() < self._next_showing:
            return
        self._next_showing = time.monotonic() + _SECONDS_BETWEEN_SHOWINGS
        parts = [self._bar()]
        if self._flagged:
            parts.append(f"{self._flagged:,} flagged")
        if self._failed:
            parts.append(f"{self._failed:,} failed")
        if self._total and self._new:
            seconds_per_job = (self._last_result - self._started) / self._new
            seconds_left = round(seconds_per_job * (self._total - self._done))
            time_left = describe_seconds(max(seconds_left, 1)).replace(".0s", "s")
            parts.append(f"about {time_left} left")
        CONSOLE.progress(", ".join(parts))

    def _bar(self) -> str:
        if not self._total:
            return f"{self._done:,} done"
        filled = _BAR_WIDTH * self._done // self._total
        bar = ("#" * filled).ljust(_BAR_WIDTH, ".")
        return f"[{bar}] {self._done:,} of {self._total:,}"
