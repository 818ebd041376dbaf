"""The token that stops a run wherever it waits."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from .errors import Cancelled

POLL_SECONDS = 0.05


class CancelToken:
    """Tells a run, on any thread, that it should stop, and wakes whatever it waits for."""

    def __init__(self) -> None:
        self.reason = ""
        self._event = threading.Event()
        self._callbacks: list[Callable[[], object]] = []

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` has been called."""
        return bool(self.reason)

    def cancel(self, reason: str = "cancelled") -> None:
        """Stop the run, from any thread.

        Args:
            reason: The run's stop reason. The first one that is given counts.
        """
        self.reason = self.reason or reason
        self._event.set()
        for callback in list(self._callbacks):
            callback()

    def check(self) -> None:
        """Raise Cancelled if the run has been cancelled."""
        if self.reason:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """Wait, but raise Cancelled as soon as the run is cancelled."""
        self._event.wait(seconds)
        self.check()

    @contextlib.contextmanager
    def on_cancel(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` on a cancellation inside the block. It must tolerate repeats."""
        self._callbacks.append(callback)
        try:
            self.check()
            yield
        finally:
            self._callbacks.remove(callback)

    @contextlib.contextmanager
    def holding(self, lock: threading.Lock) -> Iterator[None]:
        """Hold a lock; the wait for it can be cancelled."""
        while not lock.acquire(timeout=POLL_SECONDS):
            self.check()
        try:
            yield
        finally:
            lock.release()


def do_nothing(*_given: object) -> None:
    """Stand in for a callback that nobody has given."""
