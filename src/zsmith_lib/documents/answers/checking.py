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
_SENTENCE_END = r"(?<=[^\d\s][.!?]) |(?<=\S)\n"
_MOST_JUDGED_CLAIMS = 6  # in one answer; of any more, only the numbers count
_LARGEST_NUMBER_IN_WORDS = 2  # digits


class _AnswerScreen:
    """Streams an answer by its sentences, and stops at the first that must be checked."""

    def __init__(self, may_pass: Callable[[str], bool]) -> None:
        self._shown = ""
        self._held = ""
        self._may_pass = may_pass
        self._is_closed = False

    def passed(self, piece: str) -> str:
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
    """Follows one run, in which one answer may be sent back."""

    def __init__(self, model: Model, judge: Judge, is_small: bool, scope: RunScope) -> None:
        self._model = model
        self._judge = judge
        self._is_small = is_small
        self._scope = scope
        self._has_sent_back = False

    def reply(
        self, request: Request, evidence: ToolEvidence, passages: list[Excerpt], are_chosen: bool
    ) -> Reply:
        """Get the next reply. An answer may rest on these passages, and on this run's queries."""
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
            rows = evidence.excerpts(QueryTablesTool.name)[-1:] if self._is_small else []
            if not request.output_schema:
                reply = _with_citations(reply, sources, rows)
            reply = reply._replace(citations=sources)
            reply = doubted(reply, *evidence.doubts_of_queries())
            if self._is_small and (files := [x.file for x in sources if is_in_rows(x.place)]):
                reply = doubted(reply, f"The model has seen only some rows of {files[0]}.")
        if missing:
            reply = doubted(reply, f"The answer has {listed(missing)}, which its sources lack.")
        if text := text_of(reply.content):
            scope.show("text", screen.rest_of(text))
        return reply

    def _second_try(
        self, request: Request, reply: Reply, missing: list[str], question: str
    ) -> Reply:
        advice = _SEND_BACK.format(listed(missing), one_line(question, LONGEST_QUOTE))
        self._scope.emit("guidance", {"rule": "sources"}, {"text": advice})
        first = Message("assistant", [text_block(text_of(reply.content))])
        messages = [*request.messages, first, Message("user", [text_block(advice)])]
        with self._scope.reply.behind(hide_all):
            again = ask_of(self._model, request._replace(messages=messages), self._scope)
        # Signed thinking holds only after the very messages that it was written for.
        return again._replace(origin="")

    def _unknown_claims(self, text: str, known: KnownText, passages: list[Excerpt]) -> list[Claim]:
        """List what may be invented. A place such as "page 3" is no claim, if it was shown."""
        shown = {found[0] for each in passages for found in re.finditer(POSITION, each.place)}
        text = re.sub(POSITION, lambda found: "it" if found[0].lower() in shown else found[0], text)
        # A large model's first words are trusted, or nearly every answer would need a check.
        claims = (claim for claim in claims_in(text) if self._is_small or claim.kind != "opener")
        return list({claim.text: claim for claim in claims if not known.has(claim)}.values())

    def _missing(
        self, reply: Reply, known: KnownText, evidence: ToolEvidence, passages: list[Excerpt]
    ) -> list[str]:
        """List an answer's names, numbers and quotes that nothing in the conversation has."""
        if not (is_answer(reply) and evidence.has_tried(*DOCUMENT_TOOLS)):
            return []
        text, quotes = without_citations(text_of(reply.content))
        claims = self._unknown_claims(text, known, passages)
        judged = [claim for claim in claims[:_MOST_JUDGED_CLAIMS] if self._counts(claim, passages)]
        unjudged = [claim for claim in claims[_MOST_JUDGED_CLAIMS:] if claim.kind == "number"]
        quotable = [*passages, *evidence.excerpts(QueryTablesTool.name)]
        invented = [quote for quote in quotes if not located_quote(quote, quotable)]
        return [
            *(claim.text for claim in [*judged, *unjudged]),
            *(f'the quote "{one_line(quote, 60)}"' for quote in invented),
        ]

    def _counts(self, claim: Claim, passages: list[Excerpt]) -> bool:
        """Say whether a claim is missing after all. A word may be no name, or a number in words."""
        if claim.kind in ("name", "opener"):
            sentence = one_line(claim.sentence, LONGEST_QUOTE)
            chances = self._judge.chances(NAME, sentence, claim.text)
            return chances.get("yes", float(claim.kind == "name")) > LIKELY
        if claim.kind == "number" and len(claim.text) <= _LARGEST_NUMBER_IN_WORDS:
            for source in sources_by_words(claim.sentence, "", passages, needs_one=True):
                quote = one_line(source.quote, LONGEST_QUOTE)
                return self._judge.chances(NUMBER, quote, claim.text).get("yes", 0) <= LIKELY
        return True

    def _sources(
        self, reply: Reply, evidence: ToolEvidence, passages: list[Excerpt], are_chosen: bool
    ) -> list[Source]:
        """Take the quotes that can be found, or else the sentences that have the answer's words."""
        text, quotes = without_citations(text_of(reply.content))
        queries = evidence.excerpts(QueryTablesTool.name)
        sources = list(filter(None, (located_quote(quote, passages) for quote in quotes)))
        if not sources and (are_chosen or not queries):
            sources = sources_by_words(text, evidence.question, passages)
        if not sources and are_chosen and passages and not self._is_a_refusal(text):
            sources = sources_by_words(text, evidence.question, passages, needs_one=True)
        sources += [
            Source(*each) for each in queries if not (sources and is_empty_result(each.text))
        ]
        return list(dict.fromkeys(sources))

    def _is_a_refusal(self, text: str) -> bool:
        chances = self._judge.chances(CLAIM, one_line(text, LONGEST_QUOTE))
        return chances.get("unable", 0) > LIKELY


def _with_citations(reply: Reply, sources: list[Source], rows: list[Excerpt]) -> Reply:
    """Replace what the model has written of its sources with those that were found.

    A query's `rows` are added if the answer leaves any out: the user cannot see "the table above".
    """
    written = text_of(reply.content)
    text, _ = without_citations(written)
    for table in rows:
        values = table.text.partition("\n")[2]
        said = KnownText([text])
        if "\n" in values and not all(map(said.has, claims_in(values))):
            text = f"{text.rstrip()}\n\n{table.text}"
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
    return reply._replace(doubts=[*reply.doubts, *doubts])
