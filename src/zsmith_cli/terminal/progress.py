"""Showing how far a long step has come."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

from zsmith import CONSOLE, is_terminal

_REDRAW_SECONDS = 0.2
_LOG_SECONDS = 15


@contextlib.contextmanager
def showing_progress(label: str, describe: Callable[[], str] = str) -> Iterator[None]:
    """Keep one line up to date on a terminal. Elsewhere, print a line now and then."""
    is_live = is_terminal(sys.stderr)
    show = CONSOLE.progress if is_live else CONSOLE.note
    pause = _REDRAW_SECONDS if is_live else _LOG_SECONDS
    started = time.monotonic()
    is_over = threading.Event()

    def keep_showing() -> None:
        while not is_over.wait(pause):
            minutes, seconds = divmod(int(time.monotonic() - started), 60)
            clock = f"{minutes}:{seconds:02}"
            if state := describe():
                show(f"{label}: {state}, {clock}")
            else:
                show(f"{label}: {clock}")

    thread = threading.Thread(target=keep_showing, name="zsmith-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
        CONSOLE.progress("")
