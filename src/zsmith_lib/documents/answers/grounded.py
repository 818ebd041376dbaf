"""A wrapper around a model, which holds its answers to the documents."""

from __future__ import annotations

from collections.abc import Sequence

from ...base.jsondata import Json
from ...base.text import counted, listed
from ...core.judging import Judge
from ...core.messages import Message, call_block, text_block, text_of
from ...core.model import Model, Reply, Request, ask_of
from ...core.progress import hide_all
from ...core.scope import RunScope
from ..collection import DocumentCollection
from ..excerpts import Excerpt
from ..offer import QueryTablesTool, SearchDocumentsTool, tables_for
from ..session import open_documents
from .checking import AnswerChecker, doubted, is_answer
from .choosing import Chooser
from .evidence import DOCUMENT_TOOLS, PASSAGE_TOOLS, ToolEvidence

DOCUMENTS_DO_NOT_SAY = "The documents do not say."
_ANSWER_FROM_PASSAGES = "Now answer in one short sentence, with the words that the passage uses: {}"
_ANSWER_FROM_ROWS = "Now answer briefly, with the values that the query has given: {}"
_WEAK_SUPPORT = "The passage that the answer rests on may not be about just this."


class GroundedModel(Model):
    """Holds a model to the documents, for one run.

    A small model first chooses the passages that answer a question, and sees only those. A large
    one sees them all, and quotes those that it has used after its answer.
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
        self._checker = AnswerChecker(model, self._judge, is_small, scope)
        self._documents = open_documents(collection, scope)

    def complete(self, request: Request, scope: RunScope) -> Reply:
        evidence = ToolEvidence(request.messages, self._prompts, self._collection)
        if self._is_small:  # it sees a changed history, to which no signed thinking may be bound
            return self._small_models_reply(request, evidence)._replace(origin="")
        passages = evidence.excerpts(*PASSAGE_TOOLS) + evidence.earlier_excerpts()
        if not passages and not evidence.has_tried(*DOCUMENT_TOOLS):
            return ask_of(self._model, request, scope)
        return self._checker.reply(request, evidence, passages, are_chosen=False)

    def _small_models_reply(self, request: Request, evidence: ToolEvidence) -> Reply:
        chooser = Chooser(self._judge, evidence)
        purpose = chooser.purpose()
        if purpose == "other":
            return self._free_reply(request, evidence, chooser, purpose)
        if request.tool_choice != "none":
            call = self._next_call(evidence, chooser)
            if call:
                return Reply([call])

        has_only_document_tools = all(spec.name in DOCUMENT_TOOLS for spec in request.tools)
        if has_only_document_tools:
            if evidence.has_rows():
                shown = request._replace(messages=chooser.shown_messages([]))
                asked = _to_answer_now(shown, _ANSWER_FROM_ROWS.format(evidence.question))
                return self._checker.reply(asked, evidence, [], are_chosen=True)
            if purpose == "question" and evidence.succeeded(*PASSAGE_TOOLS):
                return self._answer_to_a_question(request, evidence, chooser)
        return self._free_reply(request, evidence, chooser, purpose)

    def _next_call(self, evidence: ToolEvidence, chooser: Chooser) -> Json | None:
        """Return a call to make for the model, if one is due.

        A first question is searched for as it was put. A query may follow a run's first search.
        """
        if not evidence.results and not evidence.earlier_question():
            return call_block(None, SearchDocumentsTool.name, {"query": evidence.question})
        if len(evidence.results) != 1 or not evidence.succeeded(SearchDocumentsTool.name):
            return None
        sql = self._query_after_search(evidence.excerpts(SearchDocumentsTool.name), chooser)
        if not sql:
            return None
        return call_block(None, QueryTablesTool.name, {"sql": sql})

    def _query_after_search(self, found: list[Excerpt], chooser: Chooser) -> str:
        """Return SQL if a table answers the question better than what was found, or else ""."""
        all_sheets = self._documents.index(self._scope).sheets()
        sheets = tables_for([excerpt.file for excerpt in found], all_sheets)
        if not sheets:
            return ""
        if not found:
            return chooser.query_on(sheets, is_best_match=False)
        best = found[0]
        is_from_a_table = any(sheet.file == best.file for sheet in sheets)
        if not is_from_a_table and chooser.is_sure_of([best]):
            return ""
        return chooser.query_on(sheets, is_best_match=is_from_a_table)

    def _answer_to_a_question(
        self, request: Request, evidence: ToolEvidence, chooser: Chooser
    ) -> Reply:
        """Answer from the passages that the model picks. Without any, search again or decline."""
        has_queried = evidence.has_tried(QueryTablesTool.name)
        has_just_failed = has_queried and evidence.results[-1]["is_error"]
        chosen = [] if has_just_failed else chooser.passages()
        shown = request._replace(messages=chooser.shown_messages(chosen))
        if chosen:
            asked = _to_answer_now(shown, _ANSWER_FROM_PASSAGES.format(evidence.question))
            reply = self._checker.reply(asked, evidence, chosen, are_chosen=True)
            if reply.citations and not chooser.is_sure_of(chosen):
                return doubted(reply, _WEAK_SUPPORT)
            return reply
        if has_queried:  # it may correct its query, or say what is wrong
            return self._checker.reply(shown, evidence, [], are_chosen=True)

        may_search_again = len(evidence.results) == 1 and request.tool_choice != "none"
        if may_search_again and not self._documents.meaning(self._scope):  # other words may help
            with self._scope.reply.behind(hide_all):
                reply = ask_of(self._model, shown._replace(tool_choice="any"), self._scope)
            if any(block["type"] == "tool_use" for block in reply.content):
                return reply
        if not request.output_schema:
            return self._declined()
        reply = self._checker.reply(shown, evidence, [], are_chosen=True)
        return doubted(reply, DOCUMENTS_DO_NOT_SAY) if is_answer(reply) else reply

    def _free_reply(
        self, request: Request, evidence: ToolEvidence, chooser: Chooser, purpose: str
    ) -> Reply:
        """Let the model go on with all passages, since a summary or another tool may need any.

        Whether they answer the question is judged afterwards.
        """
        shown = request._replace(messages=chooser.shown_messages(None))
        passages = evidence.excerpts(*PASSAGE_TOOLS)
        has_searched = bool(evidence.succeeded(*PASSAGE_TOOLS))
        rests_on_passages = has_searched and evidence.has_only_passages()
        if purpose == "other" or not rests_on_passages:
            return self._checker.reply(shown, evidence, passages, are_chosen=False)
        with self._scope.reply.behind(hide_all):  # it may yet be dropped
            reply = self._checker.reply(shown, evidence, passages, are_chosen=False)
        if is_answer(reply):
            may_decline = purpose == "question" and not request.output_schema
            if may_decline and not chooser.passages():
                return self._declined()
            if not reply.citations:
                reply = doubted(reply, "No passage was found that says this.")
        self._scope.show("text", text_of(reply.content))
        return reply

    def _declined(self) -> Reply:
        """Answer that the documents do not say, with a doubt for what the search has missed."""
        gaps = self._documents.gaps
        doubts = []
        if names := [*gaps.skipped, *gaps.partial]:
            files = counted(len(names), "file")
            doubts.append(f"The answer may be in what was not read of {files}: {listed(names)}.")
        if waiting := self._documents.waiting:
            doubts.append(f"{counted(waiting, 'passage')} could be searched only by words.")
        self._scope.show("text", DOCUMENTS_DO_NOT_SAY)
        return Reply([text_block(DOCUMENTS_DO_NOT_SAY)], doubts=doubts)


def _to_answer_now(request: Request, reminder: str) -> Request:
    """End a request with a reminder of the question, and allow no more calls.

    Without it, a small model retells the passage. A typed answer needs no such help.
    """
    if request.output_schema:
        return request
    messages = [*request.messages, Message("user", [text_block(reminder)])]
    return request._replace(messages=messages, tool_choice="none")
