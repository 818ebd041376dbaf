"""A wrapper around a model, which holds its answers to the documents and adds their sources."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from ...base.text import counted, listed, one_line
from ...core.judging import Judge
from ...core.messages import Message, call_block, text_block, text_of
from ...core.model import Model, Reply, Request, ask_of
from ...core.scope import RunScope
from ...core.sources import Source
from ...guidance.facts import LIKELY, LONGEST_QUOTE
from ...guidance.questions import NUMBER
from ..collection import DocumentCollection
from ..excerpts import Excerpt
from ..offer import QueryTablesTool, SearchDocumentsTool, tables_for
from ..session import open_documents
from ..sheets.queries import NO_ROWS
from .choosing import Chooser
from .citing import (
    QUOTE_START,
    SOURCES_START,
    citation_lines,
    located_quote,
    sources_by_words,
    without_citations,
)
from .claims import Claim, KnownText, claims_in, sentences_of
from .evidence import DOCUMENT_TOOLS, PASSAGE_TOOLS, ToolEvidence, known_texts
from .questions import NAME

DOCUMENTS_DO_NOT_SAY = "The documents do not say."
_SEND_BACK = (
    "Your answer has {}, which its sources do not have. Answer my question again, with only what "
    "they say."
)
_MOST_JUDGED_CLAIMS = 4  # in one answer; any more count as missing
_LARGEST_NUMBER_IN_WORDS = 2  # digits


class _AnswerScreen:
    """Streams an answer by its sentences, and stops at the first that must be checked."""

    def __init__(self, may_pass: Callable[[str], bool]) -> None:
        self.shown = ""
        self._held = ""
        self._may_pass = may_pass
        self._is_closed = False

    def passed(self, piece: str) -> str:
        if self._is_closed:
            return ""
        self._held += piece
        ends = [found.start() for found in re.finditer(r"(?<=[^\d\s][.!?]) |(?<=\S)\n", self._held)]
        if not ends:
            return ""
        text = self._held[: ends[-1]]
        has_citations = QUOTE_START in text or re.search(f"\n{SOURCES_START}", text)
        if has_citations or not self._may_pass(text):
            self._is_closed = True
            return ""
        self._held = self._held[len(text) :]
        self.shown += text
        return text

    def rest_of(self, text: str) -> str:
        """Return what must still be shown. An answer that was written anew is shown whole."""
        return text[len(self.shown) :] if text.startswith(self.shown) else f"\n\n{text}"


class GroundedModel(Model):
    """Follows one run of an agent that has documents.

    A small model first chooses the passages that answer a question, and sees only those. Any other
    quotes them after its answer.
    """

    reports_attempts = True

    def __init__(
        self,
        model: Model,
        collection: DocumentCollection,
        prompts: Sequence[Message],
        is_small: bool,
        scope: RunScope,
    ) -> None:
        self.name = model.name
        self._model = model
        self._collection = collection
        self._prompts = prompts
        self._is_small = is_small
        self._scope = scope
        self._judge = Judge(scope.model, scope)
        self._documents = open_documents(collection, scope)
        self._has_sent_back = False

    def complete(self, request: Request, scope: RunScope) -> Reply:
        evidence = ToolEvidence(request.messages, self._prompts, self._collection)
        if self._is_small:
            return self._small_models_reply(request, evidence)._replace(origin="")
        if not (evidence.has_tried(*DOCUMENT_TOOLS) or evidence.earlier_excerpts()):
            return ask_of(self._model, request, scope)
        passages = [*evidence.excerpts(*PASSAGE_TOOLS), *evidence.earlier_excerpts()]
        return self._checked_reply(request, evidence, passages, are_chosen=False)

    def _small_models_reply(self, request: Request, evidence: ToolEvidence) -> Reply:
        chooser = Chooser(self._judge, evidence)
        purpose = chooser.purpose()
        has_only_documents = all(spec.name in DOCUMENT_TOOLS for spec in request.tools)
        may_call = request.tool_choice != "none"
        if purpose != "other" and may_call and (call := self._next_call(evidence, chooser)):
            return call
        if purpose == "question" and has_only_documents and evidence.succeeded(*PASSAGE_TOOLS):
            return self._answer_to_a_question(request, evidence, chooser)

        # Other tools may need what a passage says, so here the choice comes only with an answer.
        shown = request._replace(messages=chooser.shown_messages(None))
        passages = evidence.excerpts(*PASSAGE_TOOLS)
        needs_support = purpose != "other" and evidence.has_only_passages()
        with self._scope.reply.behind(lambda piece: "" if needs_support else piece):
            reply = self._checked_reply(shown, evidence, passages, are_chosen=False)
        if not needs_support:
            return reply
        if _is_answer(reply) and evidence.succeeded(*PASSAGE_TOOLS):
            if purpose == "question" and not chooser.passages() and not request.output_schema:
                return self._declined()
            if not reply.citations:
                reply = _doubted(reply, "No passage was found that says this.")
        self._scope.show("text", text_of(reply.content))
        return reply

    def _next_call(self, evidence: ToolEvidence, chooser: Chooser) -> Reply | None:
        """Search for a first question as it was put, and then query a table that it is about."""
        if not evidence.results and not evidence.earlier_question():
            return Reply([call_block(None, SearchDocumentsTool.name, {"query": evidence.question})])
        if len(evidence.results) != 1 or not evidence.succeeded(SearchDocumentsTool.name):
            return None
        files = [excerpt.file for excerpt in evidence.excerpts(SearchDocumentsTool.name)]
        sheets = tables_for(files, self._documents.index(self._scope).sheets())
        sql = chooser.query_on(sheets)
        return Reply([call_block(None, QueryTablesTool.name, {"sql": sql})]) if sql else None

    def _answer_to_a_question(
        self, request: Request, evidence: ToolEvidence, chooser: Chooser
    ) -> Reply:
        rows = [each for each in evidence.excerpts(QueryTablesTool.name) if each.text != NO_ROWS]
        has_failed_query = evidence.results[-1]["is_error"] and evidence.has_tried(
            QueryTablesTool.name
        )
        chosen = [] if rows or has_failed_query else chooser.passages()
        shown = request._replace(messages=chooser.shown_messages(chosen))
        if rows or chosen:
            if not request.output_schema:
                shown = shown._replace(tool_choice="none")
            return self._checked_reply(shown, evidence, chosen, are_chosen=True)
        if evidence.has_tried(
            QueryTablesTool.name
        ):  # it may correct its query, or say what is wrong
            return self._checked_reply(shown, evidence, [], are_chosen=True)

        may_search_again = len(evidence.results) == 1 and request.tool_choice != "none"
        if may_search_again and not self._documents.meaning(self._scope):  # other words may help
            with self._scope.muted():
                reply = ask_of(self._model, shown._replace(tool_choice="any"), self._scope)
            if not _is_answer(reply):
                return reply
        if not request.output_schema:
            return self._declined()
        reply = self._checked_reply(shown, evidence, [], are_chosen=True)
        return _doubted(reply, DOCUMENTS_DO_NOT_SAY) if _is_answer(reply) else reply

    def _declined(self) -> Reply:
        gaps = self._documents.gaps
        doubts = []
        if names := [*gaps.skipped, *gaps.partial]:
            files = counted(len(names), "file")
            doubts.append(f"The answer may be in what was not read of {files}: {listed(names)}.")
        if waiting := self._documents.waiting:
            doubts.append(f"{counted(waiting, 'passage')} could be searched only by words.")
        self._scope.show("text", DOCUMENTS_DO_NOT_SAY)
        return Reply([text_block(DOCUMENTS_DO_NOT_SAY)], doubts=doubts)

    def _checked_reply(
        self, request: Request, evidence: ToolEvidence, passages: list[Excerpt], are_chosen: bool
    ) -> Reply:
        """Get a reply. An answer with something that its sources lack is sent back once."""
        scope = self._scope
        known = KnownText([request.system, *known_texts(request.messages)])
        screen = _AnswerScreen(lambda text: not self._unknown_claims(text, known))
        with scope.reply.behind(screen.passed):
            reply = ask_of(self._model, request, scope)
        missing = self._missing(reply, known, evidence, passages)
        if missing and not self._has_sent_back:
            self._has_sent_back = True
            reply = self._second_try(request, reply, missing)
            missing = self._missing(reply, known, evidence, passages)
        if _is_answer(reply):
            reply = self._cited(reply, request, evidence, passages, are_chosen)
        if missing:
            reply = _doubted(reply, f"The answer has {listed(missing)}, which its sources lack.")
        if text := text_of(reply.content):
            scope.show("text", screen.rest_of(text))
        return reply

    def _second_try(self, request: Request, reply: Reply, missing: list[str]) -> Reply:
        advice = _SEND_BACK.format(listed(missing))
        self._scope.emit("guidance", {"rule": "sources"}, {"text": advice})
        first = Message("assistant", [text_block(text_of(reply.content))])
        messages = [*request.messages, first, Message("user", [text_block(advice)])]
        with self._scope.reply.behind(lambda _: ""):
            again = ask_of(self._model, request._replace(messages=messages), self._scope)
        # Signed thinking holds only after the very messages that it was written for.
        return again._replace(origin="")

    def _unknown_claims(self, text: str, known: KnownText) -> list[Claim]:
        """A large model's first words are trusted, or nearly every answer would need a check."""
        claims = (claim for claim in claims_in(text) if self._is_small or claim.kind != "opener")
        return list({claim.text: claim for claim in claims if not known.has(claim)}.values())

    def _missing(
        self, reply: Reply, known: KnownText, evidence: ToolEvidence, passages: list[Excerpt]
    ) -> list[str]:
        """List an answer's names, numbers and quotes that nothing in the conversation has."""
        if not (_is_answer(reply) and evidence.has_tried(*DOCUMENT_TOOLS)):
            return []
        text, quotes = without_citations(text_of(reply.content))
        claims = self._unknown_claims(text, known)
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
            for source in sources_by_words(claim.sentence, "", passages, are_chosen=True):
                quote = one_line(source.quote, LONGEST_QUOTE)
                return self._judge.chances(NUMBER, quote, claim.text).get("yes", 0) <= LIKELY
        return True

    def _cited(
        self,
        reply: Reply,
        request: Request,
        evidence: ToolEvidence,
        passages: list[Excerpt],
        are_chosen: bool,
    ) -> Reply:
        """Replace what the model has written of its sources with those that were found."""
        written = text_of(reply.content)
        text, quotes = without_citations(written)
        rows = evidence.excerpts(QueryTablesTool.name)
        sources = list(filter(None, (located_quote(quote, passages) for quote in quotes)))
        if not sources and (are_chosen or not rows):
            sources = sources_by_words(text, evidence.question, passages, are_chosen)
        sources += [Source(*each) for each in rows if each.text != NO_ROWS or not sources]
        if not request.output_schema:
            text = text.rstrip() + citation_lines(sources) if sources else text
        if text != written:
            thoughts = [block for block in reply.content if block["type"] != "text"]
            reply = reply._replace(content=[*thoughts, text_block(text)])
        for doubt in _doubts_of_queries(evidence) if self._is_small else ():
            reply = _doubted(reply, doubt)
        return reply._replace(citations=list(dict.fromkeys(sources)))


def _doubts_of_queries(evidence: ToolEvidence) -> list[str]:
    """Say if the last query has failed, or has found nothing, which a wrong filter also does."""
    for last in [each for each in evidence.results if each["name"] == QueryTablesTool.name][-1:]:
        if last["is_error"]:
            return [sentences_of(text_of(last["content"]))[0]]
        if all(each.text == NO_ROWS for each in evidence.excerpts_of(last)):
            return ["The query has found no row, so its filter may be wrong."]
    return []


def _is_answer(reply: Reply) -> bool:
    has_calls = any(block["type"] == "tool_use" for block in reply.content)
    return reply.stop == "end_turn" and not has_calls


def _doubted(reply: Reply, doubt: str) -> Reply:
    return reply._replace(doubts=[*reply.doubts, doubt])
