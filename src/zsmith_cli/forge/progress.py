"""Telling the user what happens: the session's log, and a live view of the steps."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence

from zsmith import (
    Approval,
    ConsoleUser,
    is_terminal,
    one_line,
    open_for_append,
    own_path,
    printable,
    well_formed,
    write_to,
)

from ..terminal.loop import Printed
from ..terminal.screen import Screen
from ..terminal.styles import cropped, styled
from .shelf import new_path, optional_writing
from .workflow import Step

LOG_HEADER = "zsmith forge session\n"
# The sign and the style of each state.
MARKS = {
    "waiting": ("○", "dim"),
    "running": ("●", "cyan"),
    "done": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("○", "yellow"),
}
LONGEST_TEXT = 200
REDRAW_SECONDS = 0.1


class Row:
    """One step in the live view."""

    def __init__(self, goal: str) -> None:
        self.goal = goal
        self.state = "waiting"
        self.detail = ""
        self.started = 0.0  # when it entered its state

    def line(self, name: str, width: int) -> str:
        detail = self.detail
        if self.state == "running":
            detail += f" · {time.monotonic() - self.started:.0f} s"
        goal = cropped(styled(f"{name} {one_line(self.goal, LONGEST_TEXT)}"), width // 2)
        mark = styled(*MARKS[self.state])
        return cropped(f"{mark} {goal}  {styled(detail, 'dim')}", width)


class Progress(ConsoleUser):
    """Shows and logs what the steps do.

    It is also the user interface, since a question must have the terminal to itself.
    """

    def __init__(self, folder: str, is_silent: bool) -> None:
        self._folder = folder
        self._log = ""  # its path, from the first line on
        self._stderr = sys.stderr
        self._is_silent = is_silent
        is_live = is_terminal(sys.stderr) and os.environ.get("TERM") != "dumb" and not is_silent
        self._screen = Screen(sys.stderr) if is_live else None
        self._rows: dict[str, Row] = {}
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def showing(self) -> Iterator[None]:
        """Keep the live view up to date, and print what goes to stderr above it."""
        ended = threading.Event()
        painter = threading.Thread(target=self._draw_until, args=[ended], daemon=True)
        painter.start()
        try:
            with contextlib.redirect_stderr(Printed(lambda line: self._print(line, "yellow"))):
                yield
        finally:
            ended.set()
            painter.join()
            lines = self._lines()
            self._rows = {}
            if self._screen:
                self._screen.show(lines)

    def plan(self, steps: Sequence[Step]) -> None:
        """Show these steps from now on. Those that are done keep their rows."""
        with self._lock:
            done = {name: row for name, row in self._rows.items() if row.state == "done"}
            self._rows = {step.id: done.get(step.id) or Row(step.goal) for step in steps}

    def step(self, name: str, state: str, detail: str) -> None:
        """Record a step's state, and what it is doing or has given."""
        with self._lock:
            row = self._rows[name]
            if row.state != state:
                row.started = time.monotonic()
            row.state = state
            row.detail = one_line(detail, LONGEST_TEXT)
        self.log(f"{name} {state}: {detail}")
        if not (self._screen or self._is_silent):
            news = row.detail if state == "running" else state
            self._print(f"{name} {news}", "")

    def note(self, text: str) -> None:
        self.log(text)
        if not self._is_silent:
            self._print(text, "dim")

    def log(self, text: str) -> None:
        line = f"{time.strftime('%H:%M:%S')} {printable(well_formed(text))}\n"
        with self._lock, optional_writing("the log"):
            if not self._log:
                self._log = new_path(own_path(self._folder, "logs"), "session_{}.log")
                os.chmod(self._log, 0o600)
                line = LOG_HEADER + line
            with open_for_append(self._log) as file:
                file.write(line.encode())

    def _draw_until(self, ended: threading.Event) -> None:
        while self._screen and not ended.wait(REDRAW_SECONDS):
            with self._lock:
                self._screen.show([], self._lines())

    def _lines(self) -> list[str]:
        width = self._screen.size[0] if self._screen else 80
        return [row.line(name, width) for name, row in list(self._rows.items())]

    def _print(self, text: str, style: str) -> None:
        with self._lock:
            if self._screen:
                self._screen.show([styled(text, style)], self._lines())
            else:
                write_to(self._stderr, printable(well_formed(text)) + "\n")

    def approve(self, request: Approval) -> str | None:
        with self._lock, contextlib.redirect_stderr(self._stderr):
            if self._screen:
                self._screen.show([])
            return super().approve(request)
