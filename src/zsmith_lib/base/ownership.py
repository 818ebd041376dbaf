"""Resources belong to the process that made them. A forked child must leave them alone."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable


def finalizer(owner: object, close: Callable[[], object]) -> Callable[[], object]:
    """Arrange for `close` to run once: when the result is called, or `owner` or Python ends.

    It never runs in a forked child.
    """
    return weakref.finalize(owner, _only_in, os.getpid(), close)


def _only_in(process: int, close: Callable[[], object]) -> None:
    if os.getpid() == process:
        close()
