"""A program on a pseudo-terminal of ours, which goes on between the calls that talk to it."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from ..base.cancel import CancelToken, do_nothing
from .process import PIPE_READ_BYTES, Launch, end_process_group, readable

_IDLE_SECONDS = 2.0  # how late an end is noticed if a job in the background holds the terminal
_PTY_RETRY_SECONDS = 0.005
_PTY_DRAIN_SECONDS = 1.0
_TERMIOS_LOCAL_MODES = 3  # their place in the list from `tcgetattr`


class TerminalProcess:
    """A running program, and our end of its terminal.

    Args:
        launch: The program.
        deliver: Gets its output, on another thread. `ended` is set after the last of it.
        echo: Whether the terminal repeats what is typed.
        on_end: Called on that thread when the program has ended, before `ended` is set.
    """

    def __init__(
        self,
        launch: Launch,
        deliver: Callable[[bytes], object],
        echo: bool = True,
        on_end: Callable[[], object] = do_nothing,
    ) -> None:
        import termios

        self.ended = threading.Event()
        self._is_closing = False
        self._deliver = deliver
        self._on_end = on_end
        self._terminal_lock = threading.Lock()
        self._terminal, far_end = os.openpty()
        self._wake_reader, self._wake_writer = os.pipe()
        os.set_blocking(self._terminal, False)
        self.resize(rows=50, columns=200)
        modes = termios.tcgetattr(far_end)
        if not echo:
            modes[_TERMIOS_LOCAL_MODES] &= ~termios.ECHO
        termios.tcsetattr(far_end, termios.TCSANOW, modes)
        started: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # Started on the thread that outlives it: bubblewrap ends with the thread that began it.
        arguments = (_with_controlling_terminal(launch), far_end, started)
        self._thread = threading.Thread(
            target=self._serve, args=arguments, name="zsmith-pty", daemon=True
        )
        self._thread.start()
        outcome = started.get()
        if isinstance(outcome, OSError):
            raise outcome
        self.process = outcome

    def _serve(self, launch: Launch, far_end: int, started: queue.SimpleQueue[object]) -> None:
        """Start the program, put it or its OSError into `started`, and pass its output on."""
        descriptors = {far_end, self._terminal, self._wake_reader, self._wake_writer}
        try:
            process = launch.start(far_end, far_end, far_end)
        except OSError as error:
            started.put(error)
        else:
            started.put(process)
            os.close(far_end)  # so that the program's end wakes us, and we need not poll
            descriptors.remove(far_end)
            while process.poll() is None and not self._is_closing:
                if not self._pass_on(_IDLE_SECONDS):
                    time.sleep(_PTY_RETRY_SECONDS)
            end_process_group(process)
            deadline = time.monotonic() + _PTY_DRAIN_SECONDS
            while self._pass_on(0) and time.monotonic() < deadline:
                pass
            self._on_end()
        finally:
            with self._terminal_lock:
                for descriptor in descriptors:
                    os.close(descriptor)
                self.ended.set()

    def _pass_on(self, wait: float) -> bool:
        """Deliver the output that comes within `wait` seconds, and say whether there was any."""
        with contextlib.suppress(OSError):
            if self._terminal in readable([self._terminal, self._wake_reader], wait):
                data = os.read(self._terminal, PIPE_READ_BYTES)
                if data:
                    self._deliver(data)
                    return True
        return False

    def write(self, data: bytes, deadline: float, cancel: CancelToken) -> int:
        """Type `data`. Return how many bytes were left when time ran out or the program ended."""
        while data and time.monotonic() < deadline:
            with self._terminal_lock, contextlib.suppress(OSError):
                if self.ended.is_set():
                    break
                written = os.write(self._terminal, data)
                data = data[written:]
            cancel.sleep(_PTY_RETRY_SECONDS if data else 0)
        return len(data)

    def resize(self, rows: int, columns: int) -> None:
        import fcntl
        import struct
        import termios

        size = struct.pack("HHHH", rows, columns, 0, 0)
        with self._terminal_lock:
            if not self.ended.is_set():
                fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, size)

    def has_other_foreground(self) -> bool:
        """Say whether another process group has the terminal, as when a shell runs a job."""
        with self._terminal_lock, contextlib.suppress(OSError):
            return not self.ended.is_set() and os.tcgetpgrp(self._terminal) != self.process.pid
        return False

    def close(self) -> None:
        """End the program, and wait until the last of its output has been delivered."""
        self._is_closing = True
        if threading.current_thread() is self._thread:  # the garbage collector runs anywhere
            return
        with self._terminal_lock:
            if not self.ended.is_set():
                os.write(self._wake_writer, b".")
        self.ended.wait()


def _with_controlling_terminal(launch: Launch) -> Launch:
    import fcntl
    import termios

    take_terminal = functools.partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0)

    def prepare() -> None:
        take_terminal()
        if launch.prepare:
            launch.prepare()

    return launch._replace(prepare=prepare)
