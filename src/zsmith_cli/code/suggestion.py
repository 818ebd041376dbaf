"""A guess at the user's next prompt."""

from __future__ import annotations

import contextlib
import threading

from zsmith import ZsmithError, one_line

from .coder import Coder
from .tally import Tally

SUGGESTION_BRIEF = (
    "Here is what a user asked of a coding agent, and its answer. Write the prompt that this user "
    "would most likely send next, in at most twelve words. Reply with that prompt alone."
)


class Suggestion:
    """`text` is filled in the background, if the model answers."""

    def __init__(self, coder: Coder, tally: Tally) -> None:
        self.text = ""
        self._agent = coder.aside(SUGGESTION_BRIEF).with_listener(
            lambda event: tally.count_call(event) if event.kind == "model_call" else None
        )
        case = f"User: {coder.task()[-1000:]}\n\nAgent: {coder.messages[-1].text[-2000:]}"
        threading.Thread(target=self._guess, args=[case], daemon=True).start()

    def _guess(self, case: str) -> None:
        with contextlib.suppress(ZsmithError):
            self.text = one_line(self._agent.run(case).text, 120).strip('"')

    def cancel(self) -> None:
        self._agent.cancel()
