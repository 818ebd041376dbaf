"""The run that extracts the fields of one source."""

from __future__ import annotations

import functools
import time
from typing import cast

from ...base.cancel import CancelToken
from ...base.errors import Cancelled, ModelError, NetworkError, OutputError, ZsmithError
from ...base.records import Record
from ...core.evidence import FieldEvidence
from ...core.scope import RunScope
from ...documents.sections import Document, UnreadableDocument
from ...extraction.findings import (
    FieldFinding,
    FieldFindings,
    evidence_found,
    has_misreading,
    values_found,
)
from ...extraction.reading import ExtractionPlan, FieldReader
from ...extraction.sources import SourceItem
from ..conversation import Control, Conversation
from ..escalation import Escalation
from ..hooks import Hooks
from ..run_events import announce_end, announce_run, note_run_on
from ..task import Result, StopReason
from .engine import SharedByJobs


class ExtractionSetup(Record):
    """What all jobs of one extraction share."""

    conversation: Conversation
    plan: ExtractionPlan


class ExtractionJob:
    """Extracts the fields of one source. No tool is offered, so none can act.

    The `output` of its result is the JSON of each field.

    Attributes:
        number: Its place among the sources.
        digest: Of the source's content, or "" if that is not needed or cannot be had.
    """

    def __init__(
        self, setup: SharedByJobs[ExtractionSetup], number: int, item: SourceItem, digest: str
    ) -> None:
        self.number = number
        self.item = item
        self.digest = digest
        self._setup = setup

    def __call__(self, cancel: CancelToken) -> Result:
        conversation, plan = self._setup.value
        with conversation.scope(Control(cancel, is_last_run=True), takes_turn=False) as scope:
            try:
                document = self.item.document(scope.config)
            except UnreadableDocument as error:
                raise ZsmithError(f"Cannot read {self.item.name}: {error}.") from None
            definition = conversation.definition
            screen = functools.partial(Hooks(definition.hooks, scope).apply, "prompt")
            reader = FieldReader(plan, definition.prompt_for(scope), screen, scope)
            return _extraction_run(reader, plan, document, scope)


def _extraction_run(
    reader: FieldReader, plan: ExtractionPlan, document: Document, scope: RunScope
) -> Result:
    """Read a document, with the events and the budget of a run."""
    started = time.monotonic()
    findings: FieldFindings = {}
    stop_reason = "error"
    error_type = ""
    try:
        announce_run(scope, "")
        with scope.budget.time_limit():
            findings = _escalated_findings(reader, document, scope)
        stop_reason = "end_turn"
    except Cancelled:
        stop_reason = scope.cancel.reason or "cancelled"
    except ZsmithError as error:
        error_type = type(error).__name__
        note_run_on(error, scope, reader.answer)
        raise
    finally:
        announce_end(scope, stop_reason, error_type, time.monotonic() - started, reader.answer)
    output = None  # if it was stopped
    evidence = {}
    if findings:
        output = values_found(findings)
        evidence = evidence_found(plan.fields, findings)
    total = scope.budget.total
    result = Result(
        reader.answer,
        output,
        scope.run_id,
        total.usage,
        cast("StopReason", stop_reason),
        model=scope.reply.model,
        cost=total.cost,
        duration=total.seconds,
    )
    return with_evidence(result, evidence)


def with_evidence(result: Result, evidence: dict[str, FieldEvidence]) -> Result:
    """Return a result with its evidence, and with the doubts in that as sentences."""
    doubts = (f"{name}: {each.doubt}." for name, each in evidence.items() if each.doubt)
    return result._replace(evidence=evidence, doubts=tuple(doubts))


def _escalated_findings(reader: FieldReader, document: Document, scope: RunScope) -> FieldFindings:
    """Let the second model read a source again if the first may have misread it.

    It replaces only what was in doubt. Where it is sure of another value, that is a new doubt.
    """
    escalation = Escalation(scope)
    try:
        first = reader.read(document)
    except OutputError as error:
        if not escalation.is_open:
            raise
        escalation.hand_over(str(error))
        return reader.read(document)
    doubted = [name for name, finding in first.items() if finding.needs_another_reading]
    if not doubted or not escalation.is_open:
        return first
    escalation.hand_over(f"It is unsure of {', '.join(doubted)}.")
    try:
        second = reader.read(document)
    except (ModelError, NetworkError, OutputError) as error:
        scope.notice("not_escalated", f"{scope.model.name} could not take over. {error}")
        return first
    earlier = values_found(first)
    for name, value in values_found(second).items():
        if name in doubted:
            first[name] = _second_opinion(first[name], second[name])
        elif value != earlier[name] and not second[name].needs_another_reading:
            first[name] = first[name].doubted(f'{scope.model.name} reads "{value!s:.60}"')
    return first


def _second_opinion(first: FieldFinding, second: FieldFinding) -> FieldFinding:
    """Prefer the second model's finding, but do not trust it where it has found less."""
    if isinstance(first.value, list):
        found = sum(not has_misreading(item) for item in first.value)
        if len(second.value) < found:
            return second.doubted(f"the first model found {found} items")
        return second
    if second.is_empty and not first.is_empty:
        return first
    return second
