"""What a batch of each size costs on this machine, and so which size to choose."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

from .drafting import DraftedToken

_KERNEL_WIDTH = 4  # a CPU's fast kernels take tokens in fours, so four may cost less than three
_WIDE_KERNEL = 16  # AVX-512 has one that can make sixteen cost less than eight
MOST_PADDING = _WIDE_KERNEL // 2
_LONGEST_TIMED_START = 16
_LARGEST_TIMED_BATCH = 64
_TIMINGS_KEPT = 5  # of each size
_TIMING_LIFE = 256  # batches; a size that was slow at a busy moment then gets another try
_WORTH_A_TRY = 0.75  # the share of its estimate that an untimed size is hoped to cost
_WORTH_A_SPLIT = 0.9  # a smaller gain is noise, or is lost again outside the batch


def typical_cpu_cost(size: int) -> float:
    """Estimate a batch's cost, where a single token costs 1."""
    fours, singles = divmod(size, _KERNEL_WIDTH)
    return 0.4 + 1.6 * fours + 0.6 * singles


def typical_gpu_cost(size: int) -> float:
    """Estimate a batch's cost on a GPU, where a small one's time goes into reading the weights."""
    return 0.92 + 0.08 * size


class BatchCosts:
    """The cost of each batch size, from recent timings or else from the typical costs."""

    def __init__(self, typical: Callable[[int], float] = typical_cpu_cost) -> None:
        self._typical = typical
        self._timings: dict[int, collections.deque[float]] = {}
        self._best: dict[int, float] = {}  # noise only ever adds time
        self._unit = 1.0  # the least that a single token may cost, to judge by the timings
        self._count = 0  # of all batches so far
        self._last_timed: dict[int, int] = {}  # for each size, that count at its last timing

    def untimed(self) -> BatchCosts:
        """Return costs that ignore the timings, and so choose the same sizes in every run."""
        return BatchCosts(self._typical)

    def record(self, size: int, seconds: float) -> None:
        """Note how long a batch took, and forget the sizes that were last timed long ago."""
        self._count += 1
        if size <= _LARGEST_TIMED_BATCH:
            timings = self._timings.setdefault(size, collections.deque(maxlen=_TIMINGS_KEPT))
            timings.append(seconds)
            self._last_timed[size] = self._count
            if len(timings) > 1:  # the first batches after a load are slow
                self._best[size] = min(timings)
        for known, when in list(self._last_timed.items()):
            if self._count - when > _TIMING_LIFE:
                del self._timings[known]
                del self._last_timed[known]
                self._best.pop(known, None)
        units = (best / self._typical(known) for known, best in self._best.items())
        self._unit = min(units, default=1.0)

    def cost(self, size: int) -> float:
        """Give a size's best recent timing, or else a low estimate, so that it is tried."""
        if size in self._best:
            return self._best[size]
        estimate = self._typical(size) * self._unit
        if size == _WIDE_KERNEL:  # it may beat the sizes that could be padded up to it
            for timing in self._best_timings(range(size - MOST_PADDING, size)):
                estimate = min(estimate, timing * _WORTH_A_TRY)
            return estimate
        for smaller in range(0, size, _KERNEL_WIDTH):
            timing = self._best.get(smaller, 0.0)
            if timing > estimate:
                estimate = timing
        return estimate

    def _best_timings(self, sizes: range) -> list[float]:
        """List the best timing of each of these sizes that has one."""
        return [self._best[size] for size in sizes if self._best.get(size)]

    def first_part(self, size: int) -> int:
        """Say how many of so many tokens to evaluate now. Two batches may cost less than one."""
        if size > _LONGEST_TIMED_START or not self._best.get(size):
            return size

        def hoped(part: int) -> float:
            return self._best.get(part) or self.cost(part) * _WORTH_A_TRY

        with_padding = range(size, size + MOST_PADDING + 1)
        costs = {size: min(self._best_timings(with_padding)) * _WORTH_A_SPLIT}
        for part in range(_KERNEL_WIDTH, size, _KERNEL_WIDTH):
            costs[part] = hoped(part) + hoped(size - part)
        return min(costs, key=costs.__getitem__)

    def worth_trying(self, certain: int, replies: int, draft: Sequence[DraftedToken]) -> int:
        """Count the drafted tokens that give the most sampled tokens for the time.

        The batch has `certain` tokens anyway, from which so many `replies` each get a new one.
        """
        # Noise in a long prompt's timing would drown the cost of a few more tokens.
        cost = self.cost if certain <= _LONGEST_TIMED_START else self._typical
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
