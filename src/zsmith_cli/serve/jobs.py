"""Work that goes on after the request that started it has been answered."""

from __future__ import annotations

import threading
from collections.abc import Callable

from zsmith import CancelToken

from .exchange import Refusal


class Jobs:
    """Runs each job on a thread of its own, and up to `most` at once."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._running: set[CancelToken] = set()
        self._lock = threading.Lock()

    @property
    def are_running(self) -> bool:
        return bool(self._running)

    def start(self, work: Callable[[], None], cancel: CancelToken) -> None:
        """Start a job that `cancel` stops. Raises a Refusal if there is no place for it."""
        with self._lock:
            if len(self._running) >= self._most:
                raise Refusal(503, "The server is busy. Try again.", {"Retry-After": "1"})
            self._running.add(cancel)
        threading.Thread(target=self._run, args=[work, cancel], daemon=True).start()

    def _run(self, work: Callable[[], None], cancel: CancelToken) -> None:
        try:
            work()
        finally:
            self._running.discard(cancel)

    def cancel(self) -> None:
        for token in list(self._running):
            token.cancel()
