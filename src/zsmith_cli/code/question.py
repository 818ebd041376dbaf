"""An approval at the terminal."""

from __future__ import annotations

import contextlib
import queue
import sys
import time

from zsmith import POLL_SECONDS, Approval, CancelToken, FileChange, counted, unified_diff

from ..terminal.styles import styled, wrapped
from .view import TurnView, described_call

STRAY_ENTER_SECONDS = 0.5  # an Enter that comes sooner was meant for something else
ANSWER_WORDS = {"": "y", "yes": "y", "no": "n"}


class Question:
    """An approval that is asked on the run's thread, and answered on the terminal's."""

    def __init__(self, request: Approval, reason: str, changes: list[FileChange]) -> None:
        self._request = request
        self._reason = reason
        self._changes = changes
        self.number = time.monotonic_ns()
        self._answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        # Leaving the sandbox is no matter of the mode, and takes more than a stray Enter.
        self._choices = ("y", "n") if request.explicit else ("y", "n", "a", "f")

    def show(self, view: TurnView) -> None:
        self._posed = time.monotonic()
        if not view.was_just_shown:
            view.show_call(self._request.tool, self._request.arguments)
            view.show_changes(self._changes, sys.maxsize)
        view.was_just_shown = True
        if self._request.explicit and self._changes:
            view.say("It writes to " + ", ".join(change.path for change in self._changes), "yellow")
        if self._reason:
            view.say(self._reason, "yellow")

    def whole_text(self) -> str:
        """Return the call, its diffs and the reason for asking, as plain text."""
        call = described_call(self._request.tool, self._request.arguments)
        return "\n".join([call, *map(unified_diff, self._changes), self._reason]).strip()

    def rows(self, width: int) -> list[str]:
        """Return the rows that offer the choices."""
        lines = described_call(self._request.tool, self._request.arguments).count("\n") + 1
        size = f" these {counted(lines, 'line')}" if lines > 1 else ""
        modes = "  [a]uto-review  [f] always approve" if "a" in self._choices else ""
        text = f"Allow{size}? [y]es  [n]o{modes}, or say what to do instead; then Enter"
        return [styled(row, "yellow") for row in wrapped(text, width)]

    def answer(self, choice: str) -> None:
        self._answers.put(choice)

    def choice_in(self, typed: str, last_key: float) -> str:
        """Return the answer that an entered text stands for, or "". A message is a "n".

        A letter alone is never enough: after any pause, it may still become a word.
        """
        word = typed.strip().lower()
        quiet_seconds = time.monotonic() - max(last_key, self._posed)
        may_be_stray = self._request.explicit or quiet_seconds < STRAY_ENTER_SECONDS
        if not word and may_be_stray:
            return ""
        choice = ANSWER_WORDS.get(word, word)
        return choice if choice in self._choices else "n"

    def wait(self, cancel: CancelToken) -> str:
        """Block until the answer comes, and return it. Raises Cancelled if the run stops first."""
        while True:
            cancel.check()
            with contextlib.suppress(queue.Empty):
                return self._answers.get(timeout=POLL_SECONDS)
