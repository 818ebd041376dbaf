"""An approval at the terminal."""

from __future__ import annotations

import contextlib
import queue
import re
import sys
import time
from collections.abc import Sequence

from zsmith import POLL_SECONDS, Approval, CancelToken, counted, unified_diff

from ..terminal.styles import styled, wrapped
from .approval import MODE_OF_ANSWER, Proposal
from .view import TurnView, described_call

STRAY_ENTER_SECONDS = 0.5  # an Enter that comes sooner was meant for something else
ANSWER_WORDS = {"": "y", "yes": "y", "no": "n"}
NO_WITH_A_MESSAGE = r"(?is)(?:n[,:]|no[,:.!\s])\s*(\S.*)"  # such as "no, use pytest"
MODE_LABELS = {"a": "[a]uto-review", "w": "[w]orkspace mode", "f": "[f] approve all"}


class Question:
    """An approval that is asked on the run's thread, and answered on the terminal's."""

    def __init__(self, proposal: Proposal, modes: Sequence[str]) -> None:
        self._proposal = proposal
        self._request = proposal.approval
        self.number = time.monotonic_ns()
        self._answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._has_message = False  # it may have meant no, so Enter alone then approves nothing
        self._labels = {"y": "[y]es", "n": "[n]o"}
        if proposal.kinds:
            self._labels["p"] = f"[p] always {', '.join(proposal.kinds)} in this project"
        if not (self._request.explicit or self._request.doubt):  # no mode decides those
            for answer, mode in MODE_OF_ANSWER.items():
                if mode in modes:
                    self._labels[answer] = MODE_LABELS[answer]

    def _calls(self) -> list[Approval]:
        if not self._proposal.edits:
            return [self._request]
        return [edit.approval for edit in self._proposal.edits]

    def show(self, view: TurnView) -> None:
        self._posed = time.monotonic()
        changes = {edit.approval.call_id: edit.changes for edit in self._proposal.edits}
        for call in self._calls():
            if call.call_id not in view.asked_about:
                view.asked_about.add(call.call_id)
                view.show_call(call.tool, call.arguments)
                view.show_changes(changes.get(call.call_id, ()), sys.maxsize)
        if self._request.explicit and changes:
            paths = ", ".join(change.path for change in self._proposal.changes)
            view.say(f"It writes to {paths}", "yellow")
        if self._proposal.reason:
            view.say(self._proposal.reason, "yellow")

    def whole_text(self) -> str:
        """Return the calls, their diffs and the reason for asking, as plain text."""
        calls = [described_call(call.tool, call.arguments) for call in self._calls()]
        diffs = map(unified_diff, self._proposal.changes)
        return "\n".join([*calls, *diffs, self._proposal.reason]).strip()

    def rows(self, width: int) -> list[str]:
        """Return the rows that offer the choices."""
        lines = described_call(self._request.tool, self._request.arguments).count("\n") + 1
        what = ""
        if len(self._proposal.edits) > 1:
            what = f" these {len(self._proposal.edits)} edits"
        elif lines > 1:
            what = f" these {counted(lines, 'line')}"
        rows = wrapped(f"Allow{what}? {'  '.join(self._labels.values())}", width)
        advice = styled('Then Enter. "no, ..." also says what to do instead.', "dim")
        return [styled(row, "yellow") for row in rows] + [advice]

    def answer(self, choice: str) -> None:
        self._answers.put(choice)

    def read(self, typed: str, last_key: float) -> tuple[str, str]:
        """Return the answer in an entered text, and the message for the model. Either may be "".

        A message alone is no answer: it may have been typed before the question came.
        """
        typed = typed.strip()
        quiet_seconds = time.monotonic() - max(last_key, self._posed)
        may_be_stray = self._has_message or quiet_seconds < STRAY_ENTER_SECONDS
        if not typed and (may_be_stray or self._request.explicit):
            return "", ""
        if declined := re.fullmatch(NO_WITH_A_MESSAGE, typed):
            return "n", declined[1]
        choice = ANSWER_WORDS.get(typed.lower(), typed.lower())
        if choice in self._labels:
            return choice, ""
        self._has_message = True
        return "", typed

    def wait(self, cancel: CancelToken) -> str:
        """Block until the answer comes, and return it. Raises Cancelled if the run stops first."""
        while True:
            cancel.check()
            with contextlib.suppress(queue.Empty):
                return self._answers.get(timeout=POLL_SECONDS)
