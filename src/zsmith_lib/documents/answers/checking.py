"""Getting an answer, checking it against what the model was shown, and adding its sources."""

from __future__ import annotations

import re
from collections.abc import Callable

from ...base.text import listed, one_line
from ...core.judging import Judge
from ...core.messages import Message, text_block, text_of
from ...core.model import Model, Reply, Request, ask_of
from ...core.progress import hide_all
from ...core.scope import RunScope
from ...core.sources import Source
from ...guidance.facts import LIKELY, LONGEST_QUOTE
from ...guidance.questions import CLAIM, NUMBER
from ..excerpts import Excerpt
from ..offer import QueryTablesTool
from ..passages import is_in_rows
from ..sheets.queries import is_empty_result
from .citing import (
    CITATION_START,
    citation_lines,
    located_quote,
    sources_by_words,
    without_citations,
)
from .claims import Claim, KnownText, claims_in
from .evidence import DOCUMENT_TOOLS, POSITION, ToolEvidence
from .questions import NAME

_SEND_BACK = (
    "Your answer has {}, which its sources do not have. Answer again, briefly and with only what "
    "they say: {}"
)
# The space after a stop that follows no digit, or the end of a line.
_SENTENCE_END = r"(?<=[^\d\s][.!?]) |(?<=\S)\n"
_MOST_JUDGED_CLAIMS = 6  # in one answer; of any more, only the numbers count
_LARGEST_NUMBER_IN_WORDS = 2  # digits
_LONGEST_MISSING_QUOTE = 60  # characters that are repeated of a quote that was not found


class _AnswerScreen:
    """Streams an answer by its sentences, and stops at the first that must be checked."""

    def __init__(self, may_pass: Callable[[str], bool]) -> None:
        self._shown = ""
        self._held = ""
        self._may_pass = may_pass
        self._is_closed = False

    def passed(self, piece: str) -> str:
        """Take a piece of the stream, and return the whole sentences that may be shown now."""
        if self._is_closed:
            return ""
        self._held += piece
        ends = [found.start() for found in re.finditer(_SENTENCE_END, self._held)]
        if not ends:
            return ""
        text = self._held[: ends[-1]]
        if re.search(CITATION_START, text) or not self._may_pass(text):
            self._is_closed = True
            return ""
        self._held = self._held[len(text) :]
        self._shown += text
        return text

    def rest_of(self, text: str) -> str:
        """Return what must still be shown. An answer that was written anew is shown whole."""
        if text.startswith(self._shown):
            return text[len(self._shown) :]
        return f"\n\nCorrected: {text}"


class AnswerChecker:
    """Checks the answers of one run. Once in that run, it may send one back to the model."""

    def __init__(self, model: Model, judge: Judge, is_small: bool, scope: RunScope) -> None:
        self._model = model
        self._judge = judge
        self._is_small = is_small
        self._scope = scope
        self._has_sent_back = False

    def reply(
        self, request: Request, evidence: ToolEvidence, passages: list[Excerpt], are_chosen: bool
    ) -> Reply:
        """Get the model's next reply. If it is an answer, check it and add its sources.

        Args:
            passages: What an answer may rest on, beside this run's queries.
            are_chosen: Whether the model has picked them as those that answer the question.
        """
        scope = self._scope
        known = KnownText([request.system, *evidence.known_texts(request.messages)])
        screen = _AnswerScreen(lambda text: not self._unknown_claims(text, known, passages))
        with scope.reply.behind(screen.passed):
            reply = ask_of(self._model, request, scope)
        missing = self._missing(reply, known, evidence, passages)
        if missing and not self._has_sent_back:
            self._has_sent_back = True
            reply = self._second_try(request, reply, missing, evidence.question)
            missing = self._missing(reply, known, evidence, passages)
        if is_answer(reply):
            sources = self._sources(reply, evidence, passages, are_chosen)
            if not request.output_schema:
                reply = _with_citations(reply, sources, self._rows_to_show(evidence))
            reply = reply._replace(citations=sources)
            reply = doubted(reply, *evidence.doubts_of_queries())
            sheets = [source.file for source in sources if is_in_rows(source.place)]
            if self._is_small and sheets:
                reply = doubted(reply, f"The model has seen only some rows of {sheets[0]}.")
        if missing:
            reply = doubted(reply, f"The answer has {listed(missing)}, which its sources lack.")
        if text := text_of(reply.content):
            scope.show("text", screen.rest_of(text))
        return reply

    def _rows_to_show(self, evidence: ToolEvidence) -> Excerpt | None:
        """Return the last query's rows if the model is small, and so may leave some out."""
        if not self._is_small:
            return None
        queries = evidence.excerpts(QueryTablesTool.name)
        return queries[-1] if queries else None

    def _second_try(
        self, request: Request, reply: Reply, missing: list[str], question: str
    ) -> Reply:
        """Tell the model what its answer has made up, and get another."""
        advice = _SEND_BACK.format(listed(missing), one_line(question, LONGEST_QUOTE))
        self._scope.emit("guidance", {"rule": "sources"}, {"text": advice})
        first = Message("assistant", [text_block(text_of(reply.content))])
        messages = [*request.messages, first, Message("user", [text_block(advice)])]
        with self._scope.reply.behind(hide_all):
            again = ask_of(self._model, request._replace(messages=messages), self._scope)
        # Signed thinking holds only after the very messages that it was written for.
        return again._replace(origin="")

    def _unknown_claims(self, text: str, known: KnownText, passages: list[Excerpt]) -> list[Claim]:
        """List the claims of a text that may be invented, each once."""
        unknown: dict[str, Claim] = {}
        for claim in claims_in(_without_shown_positions(text, passages)):
            # A large model's first words are trusted, or nearly every answer would need a check.
            if claim.kind == "opener" and not self._is_small:
                continue
            if not known.has(claim):
                unknown[claim.text] = claim
        return list(unknown.values())

    def _missing(
        self, reply: Reply, known: KnownText, evidence: ToolEvidence, passages: list[Excerpt]
    ) -> list[str]:
        """List an answer's names, numbers and quotes that nothing in the conversation has."""
        if not is_answer(reply) or not evidence.has_tried(*DOCUMENT_TOOLS):
            return []
        text, quotes = without_citations(text_of(reply.content))
        claims = self._unknown_claims(text, known, passages)
        missing = []
        for claim in claims[:_MOST_JUDGED_CLAIMS]:
            if self._is_really_missing(claim, passages):
                missing.append(claim.text)
        for claim in claims[_MOST_JUDGED_CLAIMS:]:
            if claim.kind == "number":
                missing.append(claim.text)
        quotable = passages + evidence.excerpts(QueryTablesTool.name)
        for quote in quotes:
            if not located_quote(quote, quotable):
                missing.append(f'the quote "{one_line(quote, _LONGEST_MISSING_QUOTE)}"')
        return missing

    def _is_really_missing(self, claim: Claim, passages: list[Excerpt]) -> bool:
        """Ask the model about an unknown claim: a word may be no name, or a number spelt out."""
        if claim.kind in ("name", "opener"):
            sentence = one_line(claim.sentence, LONGEST_QUOTE)
            chances = self._judge.chances(NAME, sentence, claim.text)
            if not chances:
                return claim.kind == "name"
            return chances["yes"] > LIKELY
        if claim.kind == "number" and len(claim.text) <= _LARGEST_NUMBER_IN_WORDS:
            sources = sources_by_words(claim.sentence, "", passages, needs_one=True)
            if sources:
                quote = one_line(sources[0].quote, LONGEST_QUOTE)
                chances = self._judge.chances(NUMBER, quote, claim.text)
                return chances.get("yes", 0) <= LIKELY
        return True

    def _sources(
        self, reply: Reply, evidence: ToolEvidence, passages: list[Excerpt], are_chosen: bool
    ) -> list[Source]:
        """List what an answer rests on: sentences of the passages, and this run's queries.

        The sentences are its quotes that can be found, or else those that have its words.
        """
        text, quotes = without_citations(text_of(reply.content))
        queries = evidence.excerpts(QueryTablesTool.name)
        sources = []
        for quote in quotes:
            if source := located_quote(quote, passages):
                sources.append(source)
        may_go_by_words = are_chosen or not queries
        if not sources and may_go_by_words:
            sources = sources_by_words(text, evidence.question, passages)
        lacks_its_chosen_passage = are_chosen and passages and not sources
        if lacks_its_chosen_passage and not self._is_a_refusal(text):
            sources = sources_by_words(text, evidence.question, passages, needs_one=True)
        if sources:  # then the answer does not rest on a query that has found nothing
            queries = [query for query in queries if not is_empty_result(query.text)]
        sources += [Source(query.file, query.place, query.text) for query in queries]
        return list(dict.fromkeys(sources))  # each once

    def _is_a_refusal(self, text: str) -> bool:
        chances = self._judge.chances(CLAIM, one_line(text, LONGEST_QUOTE))
        return chances.get("unable", 0) > LIKELY


def _without_shown_positions(text: str, passages: list[Excerpt]) -> str:
    """Replace each place such as "page 3" that the model was shown, since it is no claim."""
    shown = set()
    for passage in passages:
        for position in re.finditer(POSITION, passage.place):
            shown.add(position[0])

    def unless_shown(position: re.Match[str]) -> str:
        return "it" if position[0].lower() in shown else position[0]

    return re.sub(POSITION, unless_shown, text)


def _with_citations(reply: Reply, sources: list[Source], rows: Excerpt | None) -> Reply:
    """Replace what the model has written of its sources with those that were found.

    A query's `rows` are added if the answer leaves any out: the user cannot see "the table above".
    """
    written = text_of(reply.content)
    text, _ = without_citations(written)
    if rows:
        values = rows.text.partition("\n")[2]  # without the headings
        has_several_rows = "\n" in values
        said = KnownText([text])
        if has_several_rows and not all(map(said.has, claims_in(values))):
            text = f"{text.rstrip()}\n\n{rows.text}"
    if sources:
        text = text.rstrip() + citation_lines(sources)
    if text == written:
        return reply
    thoughts = [block for block in reply.content if block["type"] != "text"]
    return reply._replace(content=[*thoughts, text_block(text)])


def is_answer(reply: Reply) -> bool:
    has_calls = any(block["type"] == "tool_use" for block in reply.content)
    return reply.stop == "end_turn" and not has_calls


def doubted(reply: Reply, *doubts: str) -> Reply:
    """Return a reply with these doubts added."""
    return reply._replace(doubts=[*reply.doubts, *doubts])
