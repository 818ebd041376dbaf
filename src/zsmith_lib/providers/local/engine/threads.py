"""Using as many threads as there are cores to be had.

llama.cpp's threads spin while they wait for each other, hundreds of times for each token. If one
has lost its core to another program, the rest burn theirs, and a token takes several times as long.
"""

from __future__ import annotations

_SHORTEST_MEASURE = 0.15  # seconds; Windows counts CPU time in steps of 16 ms
_FAIR_SHARE = 0.72  # of its threads' time, which a process gets at least on an idle machine
_FIRST_PAUSE = 1.0  # seconds of work with fewer threads, until all are tried again
_LONGEST_PAUSE = 16.0


class ThreadCount:
    """Follows the CPU time that batches get. `current` is the count for the next one."""

    def __init__(self, most: int) -> None:
        self.current = most
        self._most = most
        self._seconds = 0.0
        self._cpu_seconds = 0.0
        self._pause = _FIRST_PAUSE
        self._pause_left = 0.0

    def record(self, seconds: float, cpu_seconds: float) -> None:
        self._seconds += seconds
        self._cpu_seconds += cpu_seconds
        if self._seconds < _SHORTEST_MEASURE:
            return
        cores = self._cpu_seconds / self._seconds
        self._pause_left -= self._seconds
        self._seconds = self._cpu_seconds = 0.0
        if self.current > 1 and cores < self.current * _FAIR_SHARE:
            self.current = max(1, round(cores))
            self._pause_left = self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        elif self.current == self._most:
            self._pause = _FIRST_PAUSE
        elif self._pause_left <= 0:
            self.current = self._most
