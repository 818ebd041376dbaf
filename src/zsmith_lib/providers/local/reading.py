"""Telling a reply's thinking, prose and calls apart while its text arrives."""

from __future__ import annotations

from collections.abc import Callable

from ..wires.think import hold_back
from .dialects import Dialect
from .rules import Follower


class ReplyText:
    """`part` is "start", "thinking", "answer", "prose", "undecided" or "calls".

    "answer" is the moment at which thinking is over or has not come. `dialect` is None where no
    call may be made.
    """

    def __init__(
        self,
        marks: tuple[str, str],
        dialect: Dialect | None,
        is_thinking: bool,
        show: Callable[[str, str], object],
    ) -> None:
        self.part = "thinking" if is_thinking else "start"
        self.thinking = self.prose = self.held = ""
        self._marks, self._dialect, self._show = marks, dialect, show
        self._as_calls: Follower | None = None

    def decide_by(self, as_calls: Follower | None) -> None:
        """From here a grammar holds the text. It is calls for as long as it fits `as_calls`."""
        self.part, self.held, self._as_calls, self._dialect = "undecided", "", as_calls, None

    def opening_in(self, piece: str) -> tuple[str, str] | None:
        """If this piece would complete a trigger: that, and the piece as far as it goes."""
        dialect, text = self._dialect, self.held + piece
        if not dialect or self.part not in ("start", "answer", "prose"):
            return None
        for trigger in dialect.triggers:
            start = text.find(trigger)
            is_late = dialect.opens_only_at_start and (self.prose + text[:start]).strip()
            if start >= 0 and not is_late:
                return trigger, piece[: start + len(trigger) - len(self.held)]
        return None

    def feed(self, piece: str) -> None:
        if opening := self.opening_in(piece):
            before, trigger, after = (self.held + piece).partition(opening[0])
            self._pass_on("text", before)
            self.part, self.held = "calls", trigger + after
            return
        self.held += piece
        if self.part == "undecided" and self._as_calls is not None:
            self._as_calls.feed(piece)
        for part, step in (("start", self._start), ("thinking", self._think)):
            if self.part == part:
                step()
        if self.part in ("answer", "undecided") and self.held.strip() and not self._as_calls:
            self.part, self.held = "prose", self.held.lstrip("\n")
        if self.part == "prose":
            triggers = self._dialect.triggers if self._dialect else ()
            self._release(
                "text", max((hold_back(self.held, x)[1] for x in triggers), key=len, default="")
            )

    def _start(self) -> None:
        text = self.held.lstrip()
        if text.startswith(self._marks[0]):
            self.part, self.held = "thinking", text.removeprefix(self._marks[0])
        elif not self._marks[0].startswith(text):
            self.part = "answer"

    def _think(self) -> None:
        thought, closed, rest = self.held.partition(self._marks[1])
        if closed:
            self._pass_on("reasoning", thought)
            self.part, self.held = "answer", rest
        else:
            self._release("reasoning", hold_back(thought, self._marks[1])[1])

    def _release(self, kind: str, kept: str) -> None:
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

    def finish(self) -> str:
        """The text of the calls, if there are any."""
        if self.part == "calls" or (self.part == "undecided" and self._as_calls):
            return self.held
        self._release("reasoning" if self.part == "thinking" else "text", "")
        return ""
