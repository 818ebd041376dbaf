"""Using as many threads as there are cores to be had.

llama.cpp's threads spin while they wait for each other, hundreds of times for each token. If one
has lost its core to another program, the rest burn theirs, and a token takes several times as long.
"""

from __future__ import annotations

_SHORTEST_MEASURE = 0.4  # seconds of work
# Threads that run for less than this share of the time are competing for cores. It is low, since
# the host of an idle virtual machine takes some time away too.
_FAIR_SHARE = 0.62
_FIRST_PAUSE = 1.0  # seconds with fewer threads, until all are tried again
_LONGEST_PAUSE = 16.0


class ThreadCount:
    """Follows the CPU time that batches get, and chooses the threads for the next one."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._count = most
        self._seconds = 0.0
        self._cpu_seconds = 0.0
        self._pause = _FIRST_PAUSE
        self._pause_ends = 0.0

    def at(self, now: float) -> int:
        """Return the count for a batch that starts at this time."""
        if self._count < self._most and now >= self._pause_ends:
            self._count = self._most
            self._start_measure()
        return self._count

    def record(self, started: float, ended: float, cpu_seconds: float) -> None:
        """Note a batch's times, and use fewer threads for a while if they lack cores."""
        self._seconds += ended - started
        self._cpu_seconds += cpu_seconds
        if self._seconds < _SHORTEST_MEASURE:
            return
        cores = self._cpu_seconds / self._seconds
        self._start_measure()
        if self._count > 1 and cores < self._count * _FAIR_SHARE:
            # Waiting for the disk looks the same, so one measure takes away half at most.
            self._count = max(round(cores), self._count // 2)
            self._pause_ends = ended + self._pause
            self._pause = min(4 * self._pause, _LONGEST_PAUSE)
        elif self._count == self._most:
            self._pause = _FIRST_PAUSE

    def _start_measure(self) -> None:
        self._seconds = 0.0
        self._cpu_seconds = 0.0
