"""Telling a reply's thinking, prose and calls apart while its text arrives."""

from __future__ import annotations

from collections.abc import Callable

from ...wires.think import hold_back
from .dialects import Dialect
from .rules import Follower


class ReplyText:
    """Sorts a reply's text as it arrives, and shows its thinking and prose.

    `part` is "start", "thinking", "answer", "prose", "undecided" or "calls". "answer" is the
    moment at which thinking is over or has not come. `held` is the text that has not been passed
    on yet. `dialect` is None where no call may be made.
    """

    def __init__(
        self,
        marks: tuple[str, str],
        dialect: Dialect | None,
        is_thinking: bool,
        show: Callable[[str, str], object],
    ) -> None:
        self.part = "thinking" if is_thinking else "start"
        self.thinking = ""
        self.prose = ""
        self.held = ""
        self._thinking_start, self._thinking_end = marks
        self._dialect = dialect
        self._show = show
        self._as_calls: Follower | None = None

    def decide_by(self, as_calls: Follower | None) -> None:
        """Note that a grammar now holds the text. It counts as calls while it fits `as_calls`."""
        self.part = "undecided"
        self.held = ""
        self._as_calls = as_calls
        self._dialect = None

    def opening_in(self, piece: str) -> tuple[str, str] | None:
        """Return the trigger that this piece would complete, and the piece up to its end."""
        dialect = self._dialect
        text = self.held + piece
        if not dialect or self.part not in ("start", "answer", "prose"):
            return None
        for trigger in dialect.triggers:
            start = text.find(trigger)
            if start < 0:
                continue
            if dialect.opens_only_at_start and (self.prose + text[:start]).strip():
                continue
            end_in_piece = start + len(trigger) - len(self.held)
            return trigger, piece[:end_in_piece]
        return None

    def feed(self, piece: str) -> None:
        """Take the reply's next piece, and show all that is now known to be thinking or prose."""
        if opening := self.opening_in(piece):
            trigger, _ = opening
            before, _, after = (self.held + piece).partition(trigger)
            self._pass_on("text", before)
            self.part = "calls"
            self.held = trigger + after
            return
        self.held += piece
        if self.part == "undecided" and self._as_calls is not None:
            self._as_calls.feed(piece)
        if self.part == "start":
            self._start()
        if self.part == "thinking":
            self._think()
        may_turn_to_prose = self.part in ("answer", "undecided") and not self._as_calls
        if may_turn_to_prose and self.held.strip():
            self.part = "prose"
            self.held = self.held.lstrip("\n")
        if self.part == "prose":
            self._release("text", kept=self._start_of_trigger())

    def _start_of_trigger(self) -> str:
        """Return the longest end of the held text that could still become a trigger."""
        longest = ""
        if self._dialect:
            for trigger in self._dialect.triggers:
                _, start = hold_back(self.held, trigger)
                if len(start) > len(longest):
                    longest = start
        return longest

    def _start(self) -> None:
        """Decide whether the reply opens with a thought, as soon as its text shows that."""
        text = self.held.lstrip()
        if text.startswith(self._thinking_start):
            self.part = "thinking"
            self.held = text.removeprefix(self._thinking_start)
        elif not self._thinking_start.startswith(text):
            self.part = "answer"

    def _think(self) -> None:
        """Pass on the thought so far, and notice its end."""
        thought, closed, rest = self.held.partition(self._thinking_end)
        if closed:
            self._pass_on("reasoning", thought)
            self.part = "answer"
            self.held = rest
        else:
            _, kept = hold_back(thought, self._thinking_end)
            self._release("reasoning", kept)

    def _release(self, kind: str, kept: str) -> None:
        """Pass on what is held, except for its end, `kept`."""
        self._pass_on(kind, self.held[: len(self.held) - len(kept)])
        self.held = kept

    def _pass_on(self, kind: str, text: str) -> None:
        if kind == "reasoning":
            self.thinking += text
        elif text.strip() or self.prose:
            self.prose += text
        else:
            return
        self._show(kind, text)

    @property
    def calls(self) -> str:
        """The text of the calls so far."""
        if self.part == "calls":
            return self.held
        if self.part == "undecided" and self._as_calls:
            return self.held
        return ""

    def finish(self) -> str:
        """Return the text of the calls. If there are none, pass on what is still held."""
        if self.calls:
            return self.calls
        kind = "reasoning" if self.part == "thinking" else "text"
        self._release(kind, kept="")
        return ""
