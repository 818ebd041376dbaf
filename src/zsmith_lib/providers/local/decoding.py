"""The one thread on which a context computes.

Ctrl-C cannot reach a thread that is inside the library, so that must not be the caller's. And
OpenMP keeps workers for each thread that has called it, and is slow once they outnumber the cores.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from typing import Any

from ...core.cancel import POLL_SECONDS, CancelToken


class DecodeThread:
    def __init__(self, api: Any, context: int | None) -> None:
        import ctypes

        self.was_stopped = False
        self._api, self._context = api, context
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # llama.cpp asks a function whether to stop. `strlen` can answer that without Python.
        self._stop_flag = ctypes.create_string_buffer(2)
        strlen = ctypes.CDLL("msvcrt" if os.name == "nt" else None).strlen
        api.set_abort_callback(context, ctypes.cast(strlen, ctypes.c_void_p), self._stop_flag)
        threading.Thread(target=self._work, name="zsmith-model", daemon=True).start()

    def _work(self) -> None:
        while True:
            batch, outcome = self._jobs.get()
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(self._api.decode(self._context, batch))

    def decode(self, batch: Any, cancel: CancelToken) -> int:
        """llama.cpp's code. It returns or raises only once the context is no longer in use."""
        import concurrent.futures

        outcome: concurrent.futures.Future[int] = concurrent.futures.Future()
        self.was_stopped = True
        try:
            self._jobs.put((batch, outcome))
            while not concurrent.futures.wait([outcome], POLL_SECONDS).done:
                cancel.check()
        finally:
            self._stop_flag.value = b"!"
            while not (outcome.cancel() or outcome.done()):
                with contextlib.suppress(KeyboardInterrupt):
                    concurrent.futures.wait([outcome])
            self._stop_flag.value = b""
        self.was_stopped = bool(outcome.result())
        return outcome.result()
