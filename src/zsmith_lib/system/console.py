"""The terminal: the one place that prints, and that reads a typed line."""

from __future__ import annotations

import contextlib
import contextvars
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TextIO

from ..base.cancel import POLL_SECONDS, CancelToken
from ..base.errors import ZsmithError, reason_of
from ..base.text import printable, well_formed

_ANSI_STYLES = {"dim": "2", "bold": "1", "warning": "33", "error": "31"}
_ERASE_CONSOLE_LINE = "\r\x1b[K"
_FALLBACK_CONSOLE_COLUMNS = 80


def is_terminal(stream: TextIO | None) -> bool:
    try:
        return stream is not None and stream.isatty()
    except ValueError:  # closed
        return False


def _takes_escapes(stream: TextIO | None) -> bool:
    """Say whether a stream is a terminal that understands ANSI escape sequences."""
    if sys.platform == "win32" and not {"WT_SESSION", "TERM"} & os.environ.keys():
        return False
    return is_terminal(stream) and os.environ.get("TERM") != "dumb"


def write_to(stream: TextIO | None, text: str) -> None:
    """Write and flush, but never raise: no narrow encoding or closed pipe should end a run."""
    with contextlib.suppress(OSError, ValueError):
        _write_and_flush(stream, text)


def _write_answer(stream: TextIO | None, text: str) -> None:
    """Write what must not be lost. A reader that has had enough, such as `head`, is no error."""
    try:
        _write_and_flush(stream, text)
    except BrokenPipeError:
        pass
    except (OSError, ValueError) as error:
        raise ZsmithError(f"Cannot write the answer to stdout: {reason_of(error)}.") from None


def _write_and_flush(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    try:
        stream.write(text)
    except UnicodeEncodeError:
        stream.write(text.encode(stream.encoding, "replace").decode(stream.encoding))
    stream.flush()


class Console:
    """Answers go to stdout. All else goes to stderr, above one progress line."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._progress = ""
        # While a line is being typed, the output that waits for it. Otherwise None.
        self._held: list[tuple[TextIO, str]] | None = None
        self._warned: set[str] = set()

    def answer(self, text: str) -> None:
        """Print a line to stdout. Only on a terminal are its control characters spelt out."""
        if sys.stdout is None and os.name == "posix":  # on Windows, a program may have no console
            raise ZsmithError("Cannot write the answer: stdout is closed.")
        self._print(sys.stdout, printable(text) if is_terminal(sys.stdout) else text)

    def note(self, text: str, style: str = "") -> None:
        """Print a line to stderr. `style` is "dim", "bold", "warning", "error" or empty."""
        self._print(sys.stderr, self._styled(printable(text), style))

    def warn(self, text: str) -> None:
        self.note("zsmith: " + text, "warning")

    def warn_once(self, text: str) -> None:
        with self._lock:
            if text not in self._warned:
                self._warned.add(text)
                self.warn(text)

    def progress(self, text: str) -> None:
        """Show a line that the next one replaces. An empty text removes it."""
        if not (text or self._progress) or not _takes_escapes(sys.stderr):
            return
        with self._lock:
            if self._held is None:
                self._progress = printable(text)[: _terminal_width() - 1]
                write_to(sys.stderr, _ERASE_CONSOLE_LINE + self._styled(self._progress, "dim"))

    def read_line(self, prompt: str, cancel: CancelToken) -> str | None:
        """Ask for a line on stdin, or at the terminal once a pipe has ended. None is no answer."""
        return self._read_reply(prompt, cancel, prefers_terminal=False)[0]

    def read_approval(self, prompt: str, cancel: CancelToken) -> tuple[str | None, bool]:
        """Ask at the terminal if there is one. Return the line, and whether a person typed it."""
        return self._read_reply(prompt, cancel, prefers_terminal=True)

    def confirm(self, prompt: str) -> bool:
        """Ask a yes-or-no question outside any run. Only a person at a terminal can say yes."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        if not (is_main_thread and is_terminal(sys.stderr) and _is_in_foreground()):
            return False
        answer, was_typed = self.read_approval(prompt, CancelToken())
        return was_typed and (answer or "").lower() in ("y", "yes")

    def _read_reply(
        self, prompt: str, cancel: CancelToken, prefers_terminal: bool
    ) -> tuple[str | None, bool]:
        """Other output waits until the line has been typed."""
        with self._lock:
            self.progress("")
            self._held = []
        line = None
        at_terminal = is_terminal(sys.stdin)
        try:
            write_to(sys.stderr, self._styled(printable(well_formed(prompt)), "bold"))
            with _terminal_beside_a_pipe() as terminal:
                if not (terminal and prefers_terminal):
                    line = _read_input_line(sys.stdin, cancel)
                if terminal and line is None:
                    at_terminal = True
                    line = _read_input_line(terminal, cancel)
            return line, at_terminal or not _has_builtin_input()
        finally:
            self._release_output(echoed=line is not None and at_terminal)

    def _release_output(self, echoed: bool) -> None:
        """Print what waited for a typed line. The prompt's line is ended unless its echo did so."""
        with self._lock:
            held = self._held or []
            self._held = None
            write_to(sys.stderr, "" if echoed else "\n")
            for stream, text in held:
                self._print(stream, text)

    def _print(self, stream: TextIO, text: str) -> None:
        with self._lock:
            if self._held is not None:
                self._held.append((stream, text))
                return
            progress = self._progress
            self.progress("")
            write = _write_answer if stream is sys.stdout else write_to
            write(stream, well_formed(text) + "\n")
            self.progress(progress)

    @staticmethod
    def _styled(text: str, style: str) -> str:
        if not style or not text:
            return text
        if not _takes_escapes(sys.stderr) or os.environ.get("NO_COLOR"):
            return text
        return f"\x1b[{_ANSI_STYLES[style]}m{text}\x1b[0m"


def _is_in_foreground() -> bool:
    """Say whether stderr's terminal can be read. A job in the background would be stopped."""
    if sys.platform == "win32":
        return is_terminal(sys.stdin)
    with contextlib.suppress(OSError, ValueError):
        return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    return False


def _terminal_width() -> int:
    with contextlib.suppress(OSError, ValueError):
        return os.get_terminal_size(sys.stderr.fileno()).columns or _FALLBACK_CONSOLE_COLUMNS
    return _FALLBACK_CONSOLE_COLUMNS


@contextlib.contextmanager
def _terminal_beside_a_pipe() -> Iterator[TextIO | None]:
    """Open the terminal that shows our questions, if stdin is something else."""
    with contextlib.ExitStack() as stack:
        terminal = None
        if is_terminal(sys.stderr) and not is_terminal(sys.stdin) and _has_builtin_input():
            with contextlib.suppress(OSError):
                terminal = stack.enter_context(open("/dev/tty", encoding="utf-8", errors="replace"))
        yield terminal


def _has_builtin_input() -> bool:
    """Say whether `input` is Python's own. A notebook replaces it, to ask its user."""
    return isinstance(input, type(len))


def _read_input_line(stdin: TextIO, cancel: CancelToken) -> str | None:
    if isinstance(stdin, io.TextIOWrapper) and not is_terminal(stdin):
        with contextlib.suppress(OSError, ValueError):  # too late once the script has read
            stdin.reconfigure(encoding="utf-8", errors="replace")
    try:
        # Windows cannot wait on its console.
        can_wait = sys.platform != "win32" and _has_builtin_input() and _has_fileno(stdin)
        line = _wait_for_line(stdin, cancel) if can_wait else input() + "\n"
    except (EOFError, OSError, ValueError, RuntimeError):
        return None
    if not line:
        return None
    return well_formed(line).lstrip("\ufeff").strip()


def _has_fileno(stream: TextIO | None) -> bool:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        return stream is not None and stream.fileno() >= 0
    return False


def _wait_for_line(stdin: TextIO, cancel: CancelToken) -> str:
    """Read up to a line break or the end of input, in a wait that can be cancelled."""
    import select

    line = ""
    wait = 0.0
    while not line.endswith("\n"):
        cancel.check()
        ready, _, _ = select.select([stdin], [], [], wait)
        if not is_terminal(stdin):
            part = _read_buffered_line(stdin)
        elif ready:
            part = stdin.readline()
        else:
            part = ""
        if ready and not part:  # the end of input
            break
        line += part
        wait = POLL_SECONDS
    return line


def _read_buffered_line(stdin: TextIO) -> str:
    """Read as much of a line as there is, without blocking.

    A pipe's next line may already be in Python's buffer, where select cannot see it.
    """
    descriptor = stdin.fileno()
    was_blocking = os.get_blocking(descriptor)
    os.set_blocking(descriptor, False)
    try:
        return stdin.readline()
    except BlockingIOError:
        return ""
    finally:
        os.set_blocking(descriptor, was_blocking)


CONSOLE = Console()

# Takes the reports of long steps from the terminal, for a front end that shows them itself.
PROGRESS_LISTENER: contextvars.ContextVar[Callable[[str], object]] = contextvars.ContextVar(
    "zsmith_progress", default=CONSOLE.progress
)


def report_progress(text: str) -> None:
    """Say how far a long step, such as indexing, has come. An empty text says that it is over."""
    PROGRESS_LISTENER.get()(text)
