"""`/undo` and `/redo` as the user meets them: what they report, and what they ask first."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from zsmith import do_nothing, listed

from .journal import Journal
from .reversal import Reversal

MOST_DOUBTS_LISTED = 40
ANSWERS = {"y": "y", "yes": "y", "k": "k", "keep": "k", "n": "n", "no": "n"}


class UndoDialogue:
    """One use of `/undo` or `/redo`.

    `on_done` is called if files have changed, with words that tell the model what the user did.

    Attributes:
        question: What has been asked and waits for its answer, or "".
    """

    def __init__(self, journal: Journal, is_redo: bool, on_done: Callable[[str], object]) -> None:
        self.question = ""
        self._journal = journal
        self._is_redo = is_redo
        self._verb = "redo" if is_redo else "undo"
        self._on_done = on_done

    def start(self) -> str:
        """Do it if nothing is in doubt, or else ask. Return what the user reads."""
        reply = self._go_on("")
        if self._journal.has_background:
            return f"A command ran on after its turn. What it changed between turns stays.\n{reply}"
        return reply

    def takes(self, typed: str) -> bool:
        """Say whether a typed line answers the question. Any other line leaves all as it is."""
        return typed.lower() in ANSWERS

    def answer(self, typed: str) -> str:
        choice = ANSWERS[typed.lower()]
        if choice == "n":
            self.question = ""
            return "Nothing was changed."
        return self._go_on(choice)

    def _go_on(self, choice: str) -> str:
        """Carry out the reversal, unless it raises a question that has not been answered.

        It is planned afresh each time, since files may have been saved while the question stood.
        """
        asked = self.question
        self.question = ""
        reversal = self._plan()
        if not reversal:
            return f"There is nothing to {self._verb}."
        question = self._question_on(reversal)
        if question and question != asked:
            self.question = question
            return question
        changed = self._journal.carry_out(reversal, keeps_doubts=choice == "k")
        return self._account_of(reversal, changed)

    def _plan(self) -> Reversal | None:
        return self._journal.plan(self._is_redo)

    def _listed(self, paths: Iterable[str]) -> str:
        return listed(self._journal.names(paths))

    def _question_on(self, reversal: Reversal) -> str:
        """Return what to ask before a reversal, or "" if nothing is in doubt."""
        reaches_back = self._verb == "undo" and self._journal.has_quiet_last_turn
        if not (reaches_back or reversal.needs_consent):
            return ""
        lines = []
        if reaches_back:
            title = f', "{reversal.turn.title}",' if reversal.turn.title else ""
            lines.append(f"The last turn changed no file. An earlier one{title} did.")
        lines += self._what_is_missing(reversal)
        if reversal.changes:
            lines.append(f"/{self._verb} would change {self._listed(reversal.changes)}.")
        lines += self._doubts("These have changed since:", reversal.changed_since)
        lines += self._doubts("These changed while a command ran:", reversal.unsure)
        choices = "[y]es / [n]o"
        if reversal.doubts:
            other = "/undo" if self._is_redo else "/redo"
            lines.append(f"They may be your own work. {other} would bring them back.")
            choices = "[y]es / [k]eep those, and do the rest / [n]o"
        lines.append(f"Nothing has been done yet. Go on? {choices}")
        return "\n".join(lines)

    def _what_is_missing(self, reversal: Reversal) -> list[str]:
        lines = list(reversal.turn.gaps)
        if reversal.missing:
            lines.append(
                f"These cannot be restored: {self._listed(reversal.missing)}. They were past "
                "code.undo.max.bytes, their copies have expired, their folder is closed, or git "
                "has packed them since."
            )
        if reversal.spared:
            lines.append(
                f"These stay, since they may hold the rest: {self._listed(reversal.spared)}."
            )
        return lines

    def _doubts(self, heading: str, paths: list[str]) -> list[str]:
        """Return a heading with some paths' names below it, or nothing if there are none."""
        names = self._journal.names(paths)
        if not names:
            return []
        lines = [heading]
        lines += [f"  {name}" for name in names[:MOST_DOUBTS_LISTED]]
        if len(names) > MOST_DOUBTS_LISTED:
            lines.append(f"  and {len(names) - MOST_DOUBTS_LISTED:,} more")
        return lines

    def _account_of(self, reversal: Reversal, changed: list[str]) -> str:
        """Call `on_done` if files have changed, and return the report for the user."""
        sentences = ["No file was changed."]
        if changed:
            names = self._listed(changed)
            if self._is_redo:
                self._on_done(f"redone your last changes to {names}")
                sentences = [f"Redid the changes to {names}."]
            else:
                self._on_done(f"undone your last changes to {names}")
                sentences = [f"Undid the changes to {names}."]
        kept_by_choice = reversal.changes.keys() - set(changed)
        left = [*reversal.missing, *reversal.spared, *kept_by_choice]
        if left:
            sentences.append(f"Left as they were: {self._listed(left)}.")
        if reversal.lost_caches:
            sentences.append(f"Caches are not restored: {self._listed(reversal.lost_caches)}.")
        if changed and not self._is_redo:
            sentences.append("/redo takes that back.")
        return " ".join(sentences)


class RewindDialogue(UndoDialogue):
    """Takes back all turns from one prompt on.

    `then` is called once that is done, with the names of what has been restored. Its text is
    added to the report.
    """

    def __init__(self, journal: Journal, number: int, then: Callable[[list[str]], str]) -> None:
        super().__init__(journal, is_redo=False, on_done=do_nothing)
        self._verb = "rewind"
        self._number = number
        self._then = then

    def _plan(self) -> Reversal:
        return self._journal.plan_rewind(self._number)

    def _account_of(self, reversal: Reversal, changed: list[str]) -> str:
        report = super()._account_of(reversal, changed)
        return f"{report}\n{self._then(self._journal.names(changed))}"
