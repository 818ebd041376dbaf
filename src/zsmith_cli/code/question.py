"""An approval at the terminal."""

from __future__ import annotations

import contextlib
import queue
import sys

from zsmith import POLL_SECONDS, Approval, CancelToken, FileChange, counted

from ..terminal.keys import Key
from ..terminal.styles import styled, wrapped
from .view import TurnView, described_call

ANSWER_KEYS = {"enter": "y", "escape": "n", "ctrl-g": "n", "ctrl-c": "n"}


class Question:
    """Asked on the run's thread, and answered on the terminal's."""

    def __init__(self, request: Approval, reason: str, changes: list[FileChange]) -> None:
        self._request, self._reason, self._changes = request, reason, changes
        self._answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        # Leaving the sandbox is no matter of the mode, and takes more than a stray Enter.
        self._choices = "yn" if request.explicit else "ynaf"

    def show(self, view: TurnView) -> None:
        if not view.was_just_shown:
            view.show_call(self._request.tool, self._request.arguments)
            view.show_changes(self._changes, sys.maxsize)
        view.was_just_shown = True
        if self._request.explicit and self._changes:
            view.say("It writes to " + ", ".join(change.path for change in self._changes), "yellow")
        if self._reason:
            view.say(self._reason, "yellow")

    def rows(self, width: int) -> list[str]:
        lines = described_call(self._request.tool, self._request.arguments).count("\n") + 1
        size = f" these {counted(lines, 'line')}" if lines > 1 else ""
        modes = "  [a]uto-review  [f] always approve" if "a" in self._choices else ""
        return [styled(x, "yellow") for x in wrapped(f"Allow{size}? [y]es  [n]o{modes}", width)]

    def press(self, key: Key) -> bool:
        """Whether the key was an answer."""
        answer = key.text.lower() if key.name == "text" else ANSWER_KEYS.get(key.name, "")
        if answer not in tuple(self._choices) or (key.name == "enter" and self._request.explicit):
            return False
        self._answers.put(answer)
        return True

    def wait(self, cancel: CancelToken) -> str:
        while True:
            cancel.check()
            with contextlib.suppress(queue.Empty):
                return self._answers.get(timeout=POLL_SECONDS)
