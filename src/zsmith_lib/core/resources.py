"""What tools keep open for one conversation, such as processes and a temporary folder."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from ..base.ownership import finalizer


class Closable(Protocol):
    def close(self) -> object: ...


Held = TypeVar("Held", bound=Closable)


class Resources:
    """Holds the tools' state for one conversation, until the agent ends or Python exits.

    A tool cannot hold that itself, since forks share their tools.
    """

    def __init__(self) -> None:
        self._start_empty()

    def _start_empty(self) -> None:
        self._held: dict[object, Any] = {}
        self._lock = threading.RLock()
        self._process = os.getpid()

    def _forget_if_forked(self) -> None:
        """In a forked child, let go of what is the parent's without closing it."""
        if self._process != os.getpid():
            self._start_empty()

    def get(self, key: object, make: Callable[[], Held]) -> Held:
        """Return what is held under a key. The first time, `make` creates it."""
        self._forget_if_forked()
        with self._lock:
            if key not in self._held:
                self._held[key] = make()
                finalizer(self, functools.partial(_close_all, self._held))
            held: Held = self._held[key]
            return held

    def close(self) -> None:
        """Close all that is held, the newest first."""
        self._forget_if_forked()
        with self._lock:
            _close_all(self._held)


def _close_all(held: dict[object, Closable]) -> None:
    while held:
        _, newest = held.popitem()
        with contextlib.suppress(OSError):
            newest.close()
