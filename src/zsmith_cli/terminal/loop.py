"""Waiting for keys and for other threads at once, with the terminal in raw mode."""

from __future__ import annotations

import contextlib
import io
import os
import queue
import signal
import sys
from collections.abc import Callable, Iterator

from zsmith import ConfigError, do_nothing, is_terminal, readable

from .keys import Key, KeyDecoder
from .screen import Screen

ESCAPE_SECONDS = 0.05  # how long the rest of an escape sequence may take
BRACKETED_PASTE = "\x1b[?2004h"
NO_BRACKETED_PASTE = "\x1b[?2004l"
INPUT_BYTES = 1 << 20
WAKE_BYTES = 65536

# Positions in the list that termios.tcgetattr returns.
INPUT_FLAGS = 0
LOCAL_FLAGS = 3
CONTROL_CHARACTERS = 6


class TerminalLoop:
    """Owns the terminal. Only its own thread touches the screen; others `post` work to it."""

    def __init__(self) -> None:
        is_capable = sys.platform != "win32" and os.environ.get("TERM") != "dumb"
        is_attached = is_terminal(sys.stdin) and is_terminal(sys.stdout)
        if not is_capable or not is_attached:
            raise ConfigError("This needs a terminal on Linux or macOS. Without one, add -p.")
        self.screen = Screen(sys.stdout)
        self._input = sys.stdin.fileno()
        self._decoder = KeyDecoder()
        self._posted: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        self._raw_mode = contextlib.ExitStack()

    @contextlib.contextmanager
    def running(self, on_print: Callable[[str], object]) -> Iterator[None]:
        """Hold the terminal in raw mode.

        What anything prints meanwhile goes to `on_print`, or it would tear the live rows.
        """
        printed = Printed(lambda line: self.post(lambda: on_print(line)))
        signal.signal(signal.SIGWINCH, lambda *_: self.post(do_nothing))  # wakes the loop to draw
        self._enter_raw_mode()
        with self._raw_mode, contextlib.redirect_stdout(printed):  # noqa: SIM117
            with contextlib.redirect_stderr(printed):
                yield

    def _enter_raw_mode(self) -> None:
        import termios

        modes = termios.tcgetattr(self._input)
        self._raw_mode.callback(self._restore, termios.tcgetattr(self._input))
        modes[INPUT_FLAGS] &= ~(termios.ICRNL | termios.IXON)
        modes[LOCAL_FLAGS] &= ~(termios.ECHO | termios.ICANON | termios.ISIG | termios.IEXTEN)
        modes[CONTROL_CHARACTERS][termios.VMIN] = 1
        modes[CONTROL_CHARACTERS][termios.VTIME] = 0
        termios.tcsetattr(self._input, termios.TCSANOW, modes)
        self.screen.write(BRACKETED_PASTE)

    def _restore(self, modes: list[int | list[bytes | int]]) -> None:
        import termios

        self.screen.show([])
        self.screen.write(NO_BRACKETED_PASTE)
        with contextlib.suppress(termios.error):
            termios.tcsetattr(self._input, termios.TCSADRAIN, modes)

    def suspend(self) -> None:
        """Hand the terminal back to the shell, as Ctrl-Z does, until the process is continued."""
        with self.lent():
            os.kill(os.getpid(), signal.SIGTSTP)

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Leave the terminal to another program meanwhile."""
        self._raw_mode.close()
        try:
            yield
        finally:
            self._enter_raw_mode()

    def post(self, work: Callable[[], object]) -> None:
        """Have the loop's thread do the work soon. Any thread may call this."""
        self._posted.put(work)
        with contextlib.suppress(BlockingIOError):
            os.write(self._wake, b".")

    def wait(self, seconds: float) -> list[Key]:
        """Do what was posted, and return what was typed. Raises EOFError at the end of input."""
        is_undecided = self._decoder.is_undecided
        timeout = ESCAPE_SECONDS if is_undecided else seconds
        ready = readable([self._input, self._woken], timeout)
        if self._woken in ready:
            os.read(self._woken, WAKE_BYTES)
        for _ in range(self._posted.qsize()):
            work = self._posted.get()
            work()
        if self._input not in ready:
            return self._decoder.flush() if is_undecided else []
        with contextlib.suppress(OSError):
            if data := os.read(self._input, INPUT_BYTES):
                return self._decoder.feed(data)
        raise EOFError


class Printed(io.StringIO):
    """Stands in for stdout or stderr, and hands each write that is not blank to `deliver`."""

    def __init__(self, deliver: Callable[[str], object]) -> None:
        super().__init__()
        self._deliver = deliver

    def write(self, text: str) -> int:
        if text.strip():
            self._deliver(text.rstrip("\n"))
        return len(text)
