"""A guess at the user's next prompt."""

from __future__ import annotations

import contextlib
import threading

from zsmith import Event, ZsmithError, one_line

from .coder import Coder
from .tally import Tally

SUGGESTION_BRIEF = (
    "Here is what a user asked of a coding agent, and its answer. Write the prompt that this user "
    "would most likely send next, in at most twelve words. Reply with that prompt alone."
)
SHOWN_TASK_CHARS = 1000
SHOWN_ANSWER_CHARS = 2000
SUGGESTION_CHARS = 120


class Suggestion:
    """Asks the model in the background, and fills `text` if it answers."""

    def __init__(self, coder: Coder, tally: Tally) -> None:
        def count_usage(event: Event) -> None:
            if event.kind == "model_call":
                tally.count_call(event)

        self.text = ""
        self._agent = coder.aside(SUGGESTION_BRIEF).with_listener(count_usage)
        task = coder.task()[-SHOWN_TASK_CHARS:]
        answer = coder.history[-1].text[-SHOWN_ANSWER_CHARS:]
        case = f"User: {task}\n\nAgent: {answer}"
        threading.Thread(target=self._guess, args=[case], daemon=True).start()

    def _guess(self, case: str) -> None:
        with contextlib.suppress(ZsmithError):
            reply = self._agent.run(case).text
            self.text = one_line(reply, SUGGESTION_CHARS).strip('"')

    def cancel(self) -> None:
        self._agent.cancel()
