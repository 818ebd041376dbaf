"""The choices that a small model makes one at a time: which passage, or which table and query."""

from __future__ import annotations

import re

from ...base.jsondata import Json
from ...core.judging import Judge
from ...core.messages import Message, has_attachments, text_block
from ...guidance.facts import LIKELY, SURE
from ..excerpts import Excerpt
from ..passages import cuts_of
from ..sheets.shapes import StoredSheet
from .citing import without_citations
from .evidence import PASSAGE_TOOLS, ToolEvidence, is_success_of
from .questions import PURPOSE, SQL, SUPPORT, TABLE

_LONGEST_QUESTION = 600  # characters; a longer prompt brings its own material
_LEAST_SUPPORT_OF_THE_FIRST = 0.3  # lower than for the rest, since the search has ranked it first
_SURE_SUPPORT = 0.6
# A query up to a semicolon, the end of a code block or an empty line.
_WRITTEN_QUERY = r"(?is)\b(SELECT|WITH)\b.*?(?=;|```|\n\n|\Z)"
_NO_PASSAGE = "No passage here answers the question."
_EARLIER_PASSAGES = "(These passages are no longer shown.)"


class Chooser:
    """Puts one step's choices to the model. The judge remembers them for the whole run."""

    def __init__(self, judge: Judge, evidence: ToolEvidence) -> None:
        self._judge = judge
        self._evidence = evidence
        self._question = " ".join(evidence.question.split())
        if earlier := evidence.earlier_question():  # "And in 2025?" needs it
            self._question += f" (Asked after: {earlier[:_LONGEST_QUESTION]})"

    def purpose(self) -> str:
        """Label the prompt "question", "overview" or "other". It is "other" if unknown."""
        evidence = self._evidence
        if has_attachments(evidence.messages) or len(evidence.question) > _LONGEST_QUESTION:
            return "other"
        chances = self._judge.chances(PURPOSE, " ".join(evidence.question.split()))
        if chances.get("other", 1) > LIKELY:
            return "other"
        return "overview" if chances["overview"] > SURE else "question"

    def passages(self) -> list[Excerpt]:
        """List the passages of this run that answer the question."""
        passages = []
        for result in self._evidence.succeeded(*PASSAGE_TOOLS):
            passages += self._passages_in(result)
        return passages

    def _passages_in(self, result: Json) -> list[Excerpt]:
        """Return the first unbroken row of passages in a result that answer the question.

        So a second passage that says otherwise is seen too, and the rest cost no time.
        """
        chosen: list[Excerpt] = []
        least = _LEAST_SUPPORT_OF_THE_FIRST
        for excerpt in self._evidence.excerpts_of(result):
            for start, end in cuts_of(excerpt.text):
                passage = excerpt._replace(text=excerpt.text[start:end].strip("\n"))
                if self._support_of(passage) > least:
                    chosen.append(passage)
                elif chosen:
                    return chosen
                least = LIKELY
        return chosen

    def is_sure_of(self, passages: list[Excerpt]) -> bool:
        """Say whether the model is sure that one of some passages answers the question."""
        return any(self._support_of(passage) > _SURE_SUPPORT for passage in passages)

    def _support_of(self, passage: Excerpt) -> float:
        """Return the chance that a passage answers the question. It is 1 if unknown."""
        return self._judge.chances(SUPPORT, passage.shown(), self._question).get("Yes", 1)

    def query_on(self, sheets: list[StoredSheet], is_best_match: bool) -> str:
        """Return SQL for the table that fits the question best, or "" if none does.

        Where a table `is_best_match` of the search, the model need not be as sure.
        """
        fits = []
        for sheet in sheets:
            chances = self._judge.chances(TABLE, sheet.description, self._question)
            fits.append(chances.get("Yes", 0))
        best_fit = max(fits, default=0)
        threshold = _LEAST_SUPPORT_OF_THE_FIRST if is_best_match else SURE
        if best_fit <= threshold:
            return ""
        best = sheets[fits.index(best_fit)]
        written = self._judge.line(SQL, best.description, self._question)
        found = re.search(_WRITTEN_QUERY, written)
        return found[0].strip() if found else ""

    def shown_messages(self, chosen: list[Excerpt] | None) -> list[Message]:
        """Return the conversation without earlier passages and sources, which would mislead.

        Of this run's passages only the `chosen` are left. With None, all of them are.
        """
        evidence = self._evidence
        messages = []
        for index, message in enumerate(evidence.messages):
            is_earlier = index < evidence.start
            if message.role == "assistant" and is_earlier:
                content = _without_sources(message)
            else:
                content = [self._shown_block(each, is_earlier, chosen) for each in message.content]
            if content == message.content:
                messages.append(message)
            else:
                messages.append(Message(message.role, content))
        return messages

    def _shown_block(self, block: Json, is_earlier: bool, chosen: list[Excerpt] | None) -> Json:
        if block["type"] != "tool_result" or not is_success_of(block, PASSAGE_TOOLS):
            return block
        if is_earlier:
            return {**block, "content": _EARLIER_PASSAGES}
        if chosen is None:
            return block
        excerpts = self._evidence.excerpts_of(block)
        kept = []
        for passage in chosen:
            if any(passage.text in excerpt.text for excerpt in excerpts):
                kept.append(passage.shown())
        return {**block, "content": "\n\n".join(kept) or _NO_PASSAGE}


def _without_sources(message: Message) -> list[Json]:
    """Return the blocks of an earlier answer, without its list of sources."""
    text, _ = without_citations(message.text)
    if text == message.text or message.blocks("tool_use"):
        return message.content
    return [text_block(text)]
