"""Asking a model for one document's fields, in as many parts as it takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..base.errors import ContextOverflowError, OutputError, RefusalError
from ..base.records import Record
from ..core.messages import Message, estimated_tokens, text_block, text_of
from ..core.model import Constraints, Reply, Request, ask_of
from ..core.scope import RunScope
from ..documents.sections import Document
from ..schema.conform import Mismatch
from ..schema.loose_json import json_in
from .answers import AnswerWeights
from .dates import DATE_ORDERS
from .fields import COPIED_KINDS, WantedField, has_list_field
from .findings import NOT_FOUND, AnswerCheck, FieldFinding, FieldFindings, empty_finding
from .hold import QuoteHold
from .lessons import Lessons
from .parts import DocumentPart, parts_of
from .prompting import answer_schema, closing_question, extraction_brief
from .text import SourceText, plain_source, text_to_show

_USUAL_WINDOW = 128_000  # tokens, while the model's is not known
_BYTES_PER_DOCUMENT_TOKEN = 3  # fewer than in prose, since documents have many numbers
_SHARE_FOR_THE_DOCUMENT = 0.8  # of the free window; with a list the answer needs more of it
_SHARE_BESIDE_A_LIST = 0.3
_SMALLEST_PART = 1500  # bytes


class ExtractionPlan(Record):
    """What is the same for all sources of a job."""

    fields: Sequence[WantedField]
    lessons: Lessons = Lessons()


class _CutAnswer(OutputError):
    """The answer did not fit the output limit."""


class FieldReader:
    """Reads one document in one run.

    Args:
        plan: What to look for.
        system: The agent's own instructions.
        screen: Passes a text through the hooks, and returns what the model may see of it.
        scope: The run. Its model is asked.

    Attributes:
        answer: What the model wrote last.
    """

    def __init__(
        self, plan: ExtractionPlan, system: str, screen: Callable[[str], str], scope: RunScope
    ) -> None:
        config = scope.config
        self.answer = ""
        self._fields = plan.fields
        self._examples = plan.lessons.messages
        self._system = f"{system}\n\n{extraction_brief(plan.fields)}".lstrip()
        self._screen = screen
        self._scope = scope
        self._date_order = (
            config.choice("extract.date.order", DATE_ORDERS) or plan.lessons.date_order
        )
        self._least_confidence = config.number("extract.confidence")
        self._temperature = 0.0
        if config.is_set("agent.temperature"):
            self._temperature = config.number("agent.temperature")

    def read(self, document: Document) -> FieldFindings:
        """Return a finding for each field.

        Raises what the model raises, and OutputError for an answer that cannot be used.
        """
        source = SourceText(document)
        if not source.text:
            return {
                field.name: empty_finding(field).doubted("there is no text", is_misreading=False)
                for field in self._fields
            }
        findings = self._read_in_fitting_parts(source)
        return {
            field.name: _with_gaps_doubted(field, findings[field.name], document)
            for field in self._fields
        }

    def _read_in_fitting_parts(self, source: SourceText) -> FieldFindings:
        """Read a document, and halve its parts whenever a request or an answer does not fit."""
        size = self._room()
        while True:
            parts = parts_of(source.document, self._fields, size)
            try:
                return self._read_parts(parts, source)
            except (ContextOverflowError, _CutAnswer) as error:
                if isinstance(error, _CutAnswer) and not has_list_field(self._fields):
                    raise  # only a list gets shorter with its part
                whole_size = len(text_to_show(source.document).encode())
                size = min(size, whole_size) // 2
                if size < _SMALLEST_PART:
                    raise

    def _room(self) -> int:
        """Estimate how many bytes of the document fit one request."""
        scope = self._scope
        window = scope.model.context_window(scope) or scope.config.integer("llm.context.window")
        texts = [self._system, *(text_of(message.content) for message in self._examples)]
        free = (window or _USUAL_WINDOW) - sum(map(estimated_tokens, texts))
        share = _SHARE_BESIDE_A_LIST if has_list_field(self._fields) else _SHARE_FOR_THE_DOCUMENT
        return max(int(free * share * _BYTES_PER_DOCUMENT_TOKEN), _SMALLEST_PART)

    def _read_parts(self, parts: list[DocumentPart], source: SourceText) -> FieldFindings:
        """Read the first part, and each other that may add a value or contradict one."""
        findings = self._ask(parts[0].text, source)
        for part in parts[1:]:
            if any(_may_change(field, findings[field.name], part) for field in self._fields):
                more = self._ask(part.text, source)
                findings = {name: _joined_findings(findings[name], more[name]) for name in more}
        return findings

    def _ask(self, text: str, source: SourceText) -> FieldFindings:
        """Ask about one part. After an answer of the wrong form, ask once more."""
        shown = self._screen(text)
        question = Message("user", [text_block(shown + closing_question(self._fields))])
        request = Request(
            self._system,
            [*self._examples, question],
            temperature=self._temperature,
            output_schema=answer_schema(self._fields),
            fixed_messages=len(self._examples),
            wants_logprobs=True,
        )
        if self._scope.model.takes_constraints:
            hold = QuoteHold(self._fields, plain_source(shown))
            request = request._replace(constraints=Constraints(admits=hold))
        try:
            return self._checked(self._reply(request), source)
        except Mismatch as problem:
            complaint = f"That cannot be used: {problem}. Give the JSON object alone."
        correction = [
            Message("assistant", [text_block(self.answer or "(nothing)")]),
            Message("user", [text_block(complaint)]),
        ]
        again = request._replace(messages=[*request.messages, *correction])
        try:
            return self._checked(self._reply(again), source)
        except Mismatch as problem:
            raise OutputError(
                f"The model's answer cannot be used: {problem}. Try a stronger model."
            ) from None

    def _reply(self, request: Request) -> Reply:
        scope = self._scope
        scope.budget.check()
        scope.budget.turns += 1
        reply = ask_of(scope.model, request, scope)
        self.answer = text_of(reply.content).strip()
        if reply.stop == "refusal":
            raise RefusalError(f"{scope.model.name} declined to answer. {reply.refusal}".strip())
        if reply.stop == "max_tokens":
            raise _CutAnswer("The answer was cut off at the output limit. Raise llm.max.tokens.")
        return reply

    def _checked(self, reply: Reply, source: SourceText) -> FieldFindings:
        answer = json_in(self.answer)
        if not isinstance(answer, dict):
            raise Mismatch("", "it is not an object")
        weights = AnswerWeights(self.answer, reply.logprobs)
        check = AnswerCheck(source, self._date_order, weights, self._least_confidence)
        return check.findings(self._fields, answer)


def _may_change(field: WantedField, finding: FieldFinding, part: DocumentPart) -> bool:
    """Say whether reading another part could change what has been found for a field."""
    if finding.is_empty or finding.is_misreading:
        return True
    return field.kind not in COPIED_KINDS or field.name in part.mentions


def _joined_findings(earlier: FieldFinding, later: FieldFinding) -> FieldFinding:
    """Join what two parts gave for a field. Two values that differ are a doubt."""
    if isinstance(earlier.value, list):
        doubted = earlier if earlier.evidence.doubt else later
        return doubted._replace(value=earlier.value + later.value)
    if earlier.is_empty and later.is_empty:
        return later if later.evidence.doubt else earlier
    if earlier.is_empty:
        return later
    if later.is_empty or later.is_misreading:
        return earlier
    if earlier.is_misreading:
        return later
    if later.value == earlier.value:
        return earlier
    place = later.evidence.place or "another part"
    return earlier.doubted(f'{place} gives "{later.value!s:.60}"', is_misreading=False)


def _with_gaps_doubted(
    field: WantedField, finding: FieldFinding, document: Document
) -> FieldFinding:
    """Doubt a missing value unless it may well be absent, and all of the document was read."""
    unread = "; ".join(document.unread)
    if finding.is_empty and not field.is_optional:
        return finding.doubted(NOT_FOUND)
    may_be_incomplete = finding.is_empty or field.kind == "list"
    if unread and may_be_incomplete:
        return finding.doubted(f"not read: {unread}", is_misreading=False)
    return finding
