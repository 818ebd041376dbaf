"""Checking a model's answer against its source, value by value."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..base.jsondata import Json, dump_json
from ..base.records import Record
from ..core.evidence import FieldEvidence
from ..schema.conform import Mismatch, conform
from .answers import AnswerPath, AnswerWeights
from .fields import COPIED_KINDS, NUMBER_KINDS, WantedField, value_at
from .quotes import QuoteReader, ReadValue, spans_with_value
from .text import SourceText, TextSpan

NOT_FOUND = "it was not found"
# A model that wants to invent a text, and is held to the source, copies just anything.
_LEAST_CONFIDENCE_IN_A_TEXT = 0.05
_MOST_OCCURRENCES = 200  # of a quote, among which its place is chosen


class FieldFinding(Record):
    """What has been found for a field.

    Attributes:
        value: As JSON has it. That of a list is its items, each with a finding for each member.
        is_misreading: Whether its doubt is about the model, and not about the source.
    """

    value: Any
    evidence: FieldEvidence = FieldEvidence()
    is_misreading: bool = False

    @property
    def is_empty(self) -> bool:
        return self.value is None or self.value == []

    @property
    def needs_another_reading(self) -> bool:
        items = self.value if isinstance(self.value, list) else []
        return self.is_misreading or any(x.is_misreading for item in items for x in item.values())

    def doubted(self, doubt: str, is_misreading: bool = True) -> FieldFinding:
        """Add a doubt. One that is there already says more, and stays."""
        evidence = self.evidence._replace(doubt=self.evidence.doubt or doubt)
        return FieldFinding(self.value, evidence, self.is_misreading or is_misreading)


FieldFindings = dict[str, FieldFinding]  # by the field's name


def empty_finding(field: WantedField) -> FieldFinding:
    return FieldFinding([] if field.kind == "list" else None)


def values_found(findings: FieldFindings) -> Json:
    return {
        name: list(map(values_found, each.value)) if isinstance(each.value, list) else each.value
        for name, each in findings.items()
    }


def evidence_found(
    fields: Sequence[WantedField], findings: FieldFindings
) -> Iterator[tuple[str, FieldEvidence]]:
    for field in fields:
        finding = findings[field.name]
        yield field.name, finding.evidence
        for index, item in enumerate(finding.value if field.members else ()):
            for member in field.members:
                yield field.name_of(member, index), item[member.name].evidence


class AnswerCheck:
    """Turns one answer into findings.

    Args:
        source: The whole document.
        date_order: As for `QuoteReader`.
        weights: How likely each value of the answer was.
        least_confidence: A value below it is doubted.
    """

    def __init__(
        self,
        source: SourceText,
        date_order: str,
        weights: AnswerWeights,
        least_confidence: float,
    ) -> None:
        self._source = source
        self._reader = QuoteReader(source, date_order)
        self._weights = weights
        self._least_confidence = least_confidence
        self._anchor: TextSpan | None = None  # of the list's item that is being checked
        self._anchored_lines: set[int] = set()  # of all its items

    def findings(self, fields: Sequence[WantedField], answer: Json) -> FieldFindings:
        """Raises Mismatch for an answer of another form. A missing field is not doubted here."""
        if not any(field.name in answer or field.path[0] in answer for field in fields):
            raise Mismatch("", "it has none of the fields")
        return {field.name: self._finding(field, answer, ()) for field in fields}

    def _finding(self, field: WantedField, values: Any, above: AnswerPath) -> FieldFinding:
        path = (*above, field.name) if field.path else above
        try:
            written = value_at(values, field)
        except LookupError:
            written = None
        if written is None or (isinstance(written, str) and not written.strip()):
            finding = empty_finding(field)
        elif isinstance(written, list) != (field.kind == "list") or isinstance(written, dict):
            raise Mismatch(field.name, "expected " + ("a list" if field.members else "one value"))
        elif field.members:
            finding = self._list(field, written, path)
        elif field.kind in COPIED_KINDS:
            text = written if isinstance(written, str) else dump_json(written)
            label = "" if above else str(values.get(field.label_key) or "")
            finding = self._copied(field, text, label, in_list=bool(above))
        else:
            finding = _judged_finding(field, written)
        if above and finding.is_empty and not field.is_optional:
            finding = finding.doubted(NOT_FOUND)
        finding = self._weighed(finding, self._weights.confidence(path, field.kind))
        confidence = finding.evidence.confidence
        is_forced = confidence is not None and confidence < _LEAST_CONFIDENCE_IN_A_TEXT
        if field.kind == "text" and is_forced and finding.evidence.doubt:
            return finding._replace(value=None)
        return finding

    def _weighed(self, finding: FieldFinding, confidence: float | None) -> FieldFinding:
        if confidence is None:
            return finding
        confidence = round(confidence, 4)
        finding = finding._replace(evidence=finding.evidence._replace(confidence=confidence))
        if confidence >= self._least_confidence:
            return finding
        about = " that the list is whole" if isinstance(finding.value, list) else ""
        return finding.doubted(f"the model was only {int(confidence * 100)}% sure{about}")

    def _list(self, field: WantedField, written: list[Any], path: AnswerPath) -> FieldFinding:
        anchors = list(self._anchors(written))
        self._anchored_lines = {self._source.line_at(each.start) for each in anchors if each}
        items = []
        counts: collections.Counter[str] = collections.Counter()
        for index, values in enumerate(written):
            self._anchor = anchors[index]
            item = {
                each.name: self._finding(each, values, (*path, index)) for each in field.members
            }
            key = dump_json(values)
            counts[key] += 1
            if counts[key] > 1:
                item = {name: self._repeated(each, counts[key]) for name, each in item.items()}
            items.append(item)
        return FieldFinding(items)

    def _anchors(self, items: list[Any]) -> Iterator[TextSpan | None]:
        """Place each item by its rarest quote: behind the item before it, if it stands there."""
        offset = 0
        for item in items:
            quotes = item.values() if isinstance(item, dict) else [item]
            places = [
                list(self._source.spans_of(x)) for x in quotes if isinstance(x, str) and x.strip()
            ]
            spans = min(filter(None, places), key=len, default=[])
            anchor = next((span for span in spans if span.start >= offset), next(iter(spans), None))
            offset = anchor.end if anchor else offset
            yield anchor

    def _repeated(self, finding: FieldFinding, times: int) -> FieldFinding:
        quote = finding.evidence.quote
        if quote and len(list(self._source.spans_of(quote))) < times:
            return finding.doubted("the source does not have it so often")
        return finding

    def _copied(self, field: WantedField, written: str, label: str, in_list: bool) -> FieldFinding:
        source = self._source
        spans = list(source.spans_of(written)) or spans_with_value(source, field.kind, written)
        if not spans:
            doubt = f'the model wrote "{written:.60}", which is not in the source'
            return FieldFinding(None).doubted(doubt)
        anchor = self._anchor if in_list else None
        if anchor:
            spans = [min(spans, key=lambda span: source.distance(anchor, span))]
        else:
            spans = spans[:_MOST_OCCURRENCES]
            spans = source.labelled(spans, label) or source.named(spans, field.name) or spans
        span = spans[0]
        read = self._read_at(field, spans)
        doubt = read.doubt or _misfit_of(field, read.value)
        if not doubt and anchor and self._is_in_another_item(span, anchor):
            read = read._replace(is_misreading=True)
            doubt = "it stands in the line of another item"
        if not doubt and anchor and _lacks_its_sign(field, written, read.value):
            doubt = "the model wrote it without a minus"
        if not doubt and (word := source.unsure_word_in(span)):
            doubt = f'"{word}" is unclear in the scan'
        evidence = FieldEvidence(source.at(span), source.place_of(span), doubt=doubt)
        return FieldFinding(read.value, evidence, read.is_misreading)

    def _is_in_another_item(self, span: TextSpan, anchor: TextSpan) -> bool:
        line = self._source.line_at(span.start)
        return line != self._source.line_at(anchor.start) and line in self._anchored_lines

    def _read_at(self, field: WantedField, spans: list[TextSpan]) -> ReadValue:
        """Read the first place. Another one that gives another number or date is a doubt."""
        read = self._reader.read(field.kind, spans[0])
        for span in spans[1:] if field.kind != "text" else ():
            other = self._reader.read(field.kind, span).value
            if other != read.value and not read.doubt:
                read = read._replace(doubt=f"it may be {read.value} or {other}")
        return read


def _lacks_its_sign(field: WantedField, written: str, value: Any) -> bool:
    is_negative = field.kind in NUMBER_KINDS and str(value).startswith("-")
    return is_negative and not re.search("[-\u2212\u2013]", written)


def _judged_finding(field: WantedField, written: Any) -> FieldFinding:
    try:
        finding = FieldFinding(conform(written, field.schema))
    except Mismatch as problem:
        return FieldFinding(None).doubted(str(problem))
    if field.kind == "prose":
        return finding.doubted("it is in the model's own words", is_misreading=False)
    return finding


def _misfit_of(field: WantedField, value: Any) -> str:
    """Say how a value breaks its field's bounds or pattern, if it does."""
    try:
        conform(value, field.schema)
    except Mismatch as problem:
        return str(problem)
    return ""
