"""What a batch of each size costs on this machine, and so how much of a draft is worth trying."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from .drafting import DraftedToken

_KERNEL_WIDTH = 4  # a CPU's fast kernels take tokens in fours, so four may cost less than three
MOST_PADDING = _KERNEL_WIDTH - 1
_LONGEST_TIMED_START = 16
_LARGEST_TIMED_BATCH = 64
_TIMINGS_KEPT = 5  # of each size
_TIMING_LIFE = 256  # batches; a size that was slow at a busy moment then gets another try


def typical_cost(size: int) -> float:
    """Estimate a batch's cost on a CPU, where a single token costs 1."""
    fours, singles = divmod(size, _KERNEL_WIDTH)
    return 0.4 + 1.6 * fours + 0.6 * singles


class BatchCosts:
    """Recent timings. With none, it gives the typical costs."""

    def __init__(self) -> None:
        self._timings: dict[int, collections.deque[float]] = {}
        self._last_timed: dict[int, int] = {}
        self._count = 0

    def record(self, size: int, seconds: float) -> None:
        self._count += 1
        if size <= _LARGEST_TIMED_BATCH:
            timings = self._timings.setdefault(size, collections.deque(maxlen=_TIMINGS_KEPT))
            timings.append(seconds)
            self._last_timed[size] = self._count
        for known, when in list(self._last_timed.items()):
            if self._count - when > _TIMING_LIFE:
                del self._timings[known], self._last_timed[known]

    def cost(self, size: int) -> float:
        """Give a size's best recent timing, since noise only ever adds time.

        A size without timings gets the lowest estimate that the others suggest, so it is tried.
        """
        # The first batches after a load are slow, so a single timing is not believed.
        known = {size: min(timings) for size, timings in self._timings.items() if len(timings) > 1}
        if size in known:
            return known[size]
        units = (seconds / typical_cost(other) for other, seconds in known.items())
        return typical_cost(size) * min(units, default=1.0)

    def worth_trying(self, certain: int, replies: int, draft: Sequence[DraftedToken]) -> int:
        """Count the drafted tokens that give the most sampled tokens for the time.

        The batch has `certain` tokens anyway, from which so many `replies` each get a new one.
        """
        # Noise in a long prompt's timing would drown the cost of a few more tokens.
        cost = self.cost if certain <= _LONGEST_TIMED_START else typical_cost
        base = cost(certain)
        step = cost(replies)
        token_cost = cost(_LONGEST_TIMED_START) / _LONGEST_TIMED_START
        best_count = 0
        best_rate = replies / step
        sampled = float(replies)
        fixed = 0.0  # these must be evaluated at some point, so their least cost is left out
        for count, drafted in enumerate(draft, 1):
            if drafted.is_fixed:
                fixed += drafted.chance
            else:
                sampled += drafted.chance
            # Each size must be tried to be timed, so those that are rarely good are left out.
            if count < _KERNEL_WIDTH - 1 or (certain + count) % _KERNEL_WIDTH == 0:
                seconds = step + cost(certain + count) - base - fixed * token_cost
                rate = sampled / max(seconds, token_cost)
                if rate > best_rate:
                    best_count = count
                    best_rate = rate
        return best_count
