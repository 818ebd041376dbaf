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
from .quotes import QuoteReader, spans_with_value
from .text import SourceText, TextSpan
from .values import ReadValue

NOT_FOUND = "it was not found"
# A model that wants to invent a text, and is held to the source, copies just anything.
_LEAST_CONFIDENCE_IN_A_TEXT = 0.05
_MOST_OCCURRENCES = 200  # of a quote, among which its place is chosen
_MINUS_OR_DASH = "[-\u2212\u2013]"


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
        if self.is_misreading:
            return True
        return isinstance(self.value, list) and any(map(has_misreading, self.value))

    def doubted(self, doubt: str, is_misreading: bool = True) -> FieldFinding:
        """Return a copy with a doubt. An earlier doubt is more specific, so that one is kept."""
        evidence = self.evidence._replace(doubt=self.evidence.doubt or doubt)
        return FieldFinding(self.value, evidence, self.is_misreading or is_misreading)


FieldFindings = dict[str, FieldFinding]  # by the field's name


def empty_finding(field: WantedField) -> FieldFinding:
    return FieldFinding([] if field.kind == "list" else None)


def has_misreading(findings: FieldFindings) -> bool:
    return any(finding.is_misreading for finding in findings.values())


def values_found(findings: FieldFindings) -> Json:
    """Return the JSON of each field, without the evidence."""
    values = {}
    for name, finding in findings.items():
        if isinstance(finding.value, list):
            values[name] = [values_found(item) for item in finding.value]
        else:
            values[name] = finding.value
    return values


def evidence_found(
    fields: Sequence[WantedField], findings: FieldFindings
) -> dict[str, FieldEvidence]:
    """Return the evidence of each value by its name, such as "total" or "lines[0].price"."""
    evidence = {}
    for field in fields:
        finding = findings[field.name]
        evidence[field.name] = finding.evidence
        if not field.members:
            continue
        for index, item in enumerate(finding.value):
            for member in field.members:
                evidence[field.name_of(member, index)] = item[member.name].evidence
    return evidence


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
        self._anchor: TextSpan | None = None  # where the list item under check is in the source
        self._anchored_lines: set[int] = set()  # the lines of all items of that list

    def findings(self, fields: Sequence[WantedField], answer: Json) -> FieldFindings:
        """Return a finding for each field. One that is missing is not doubted here.

        Raises Mismatch for an answer of another form.
        """
        if not any(field.name in answer or field.path[0] in answer for field in fields):
            raise Mismatch("", "it has none of the fields")
        return {field.name: self._finding(field, answer, ()) for field in fields}

    def _finding(self, field: WantedField, values: Any, item_path: AnswerPath) -> FieldFinding:
        """Check one field of `values`: the whole answer, or the list item at `item_path`."""
        in_list = bool(item_path)
        path = (*item_path, field.name) if field.path else item_path
        written = _written_value(field, values)
        if written is None:
            finding = empty_finding(field)
        elif field.members:
            finding = self._list(field, written, path)
        elif field.kind not in COPIED_KINDS:
            finding = _judged_finding(field, written)
        else:
            quote = written if isinstance(written, str) else dump_json(written)
            if in_list:
                finding = self._copied(field, quote, label="", anchor=self._anchor)
            else:
                label = str(values.get(field.label_key) or "")
                finding = self._copied(field, quote, label, anchor=None)
        is_required_in_item = in_list and not field.is_optional
        if is_required_in_item and finding.is_empty:
            finding = finding.doubted(NOT_FOUND)
        finding = self._weighed(finding, self._weights.confidence(path, field.kind))
        if field.kind == "text" and _is_forced_quote(finding.evidence):
            return finding._replace(value=None)
        return finding

    def _weighed(self, finding: FieldFinding, confidence: float | None) -> FieldFinding:
        """Note the model's confidence in a finding, and doubt it if that is too low."""
        if confidence is None:
            return finding
        confidence = round(confidence, 4)
        finding = finding._replace(evidence=finding.evidence._replace(confidence=confidence))
        if confidence >= self._least_confidence:
            return finding
        doubt = f"the model was only {int(confidence * 100)}% sure"
        if isinstance(finding.value, list):
            doubt += " that the list is whole"
        return finding.doubted(doubt)

    def _list(self, field: WantedField, written: list[Any], path: AnswerPath) -> FieldFinding:
        anchors = list(self._anchors(written))
        self._anchored_lines = {self._source.line_at(each.start) for each in anchors if each}
        items = []
        counts: collections.Counter[str] = collections.Counter()
        for index, values in enumerate(written):
            self._anchor = anchors[index]
            item_path = (*path, index)
            item = {each.name: self._finding(each, values, item_path) for each in field.members}
            key = dump_json(values)
            counts[key] += 1
            if counts[key] > 1:
                item = {name: self._repeated(each, counts[key]) for name, each in item.items()}
            items.append(item)
        return FieldFinding(items)

    def _anchors(self, items: list[Any]) -> Iterator[TextSpan | None]:
        """Yield where each item is in the source: after the item before it, if possible."""
        offset = 0
        for item in items:
            spans = self._spans_of_rarest_quote(item)
            if not spans:
                yield None
                continue
            later = [span for span in spans if span.start >= offset]
            anchor = later[0] if later else spans[0]
            offset = anchor.end
            yield anchor

    def _spans_of_rarest_quote(self, item: Any) -> list[TextSpan]:
        quotes = item.values() if isinstance(item, dict) else [item]
        found = []
        for quote in quotes:
            if not isinstance(quote, str) or not quote.strip():
                continue
            if spans := list(self._source.spans_of(quote)):
                found.append(spans)
        return min(found, key=len, default=[])

    def _repeated(self, finding: FieldFinding, times: int) -> FieldFinding:
        """Doubt a value that the model has given more often than the source has it."""
        quote = finding.evidence.quote
        if quote and len(list(self._source.spans_of(quote))) < times:
            return finding.doubted("the source does not have it so often")
        return finding

    def _copied(
        self, field: WantedField, written: str, label: str, anchor: TextSpan | None
    ) -> FieldFinding:
        """Find a quote in the source, and read the value from there."""
        source = self._source
        spans = list(source.spans_of(written)) or spans_with_value(source, field.kind, written)
        if not spans:
            doubt = f'the model wrote "{written:.60}", which is not in the source'
            return FieldFinding(None).doubted(doubt)
        spans = self._likeliest(spans, field, label, anchor)
        span = spans[0]
        read = self._read_at(field, spans)
        doubt = read.doubt or _misfit_of(field, read.value)
        is_misreading = read.is_misreading
        if anchor and not doubt:
            if self._is_in_another_item(span, anchor):
                doubt = "it stands in the line of another item"
                is_misreading = True
            elif _lacks_its_sign(field, written, read.value):
                doubt = "the model wrote it without a minus"
        if not doubt and source.before(span).count("~~") % 2:
            doubt = "it is struck out"
            is_misreading = True
        if not doubt and (word := source.unsure_word_in(span)):
            doubt = f'"{word}" is unclear in the scan'
        evidence = FieldEvidence(source.at(span), source.place_of(span), doubt=doubt)
        return FieldFinding(read.value, evidence, is_misreading)

    def _likeliest(
        self, spans: list[TextSpan], field: WantedField, label: str, anchor: TextSpan | None
    ) -> list[TextSpan]:
        """Narrow a quote's places down: by its list item, its label, or else its field's name."""
        source = self._source
        if anchor:
            return [min(spans, key=lambda span: source.distance(anchor, span))]
        spans = spans[:_MOST_OCCURRENCES]
        if labelled := source.labelled(spans, label):
            return labelled
        return source.named(spans, field.name) or spans

    def _is_in_another_item(self, span: TextSpan, anchor: TextSpan) -> bool:
        line = self._source.line_at(span.start)
        return line != self._source.line_at(anchor.start) and line in self._anchored_lines

    def _read_at(self, field: WantedField, spans: list[TextSpan]) -> ReadValue:
        """Read the value at the first span. Doubt it if another gives another number or date."""
        read = self._reader.read(field.kind, spans[0])
        if field.kind == "text" or read.doubt:
            return read
        for span in spans[1:]:
            other = self._reader.read(field.kind, span).value
            if other != read.value:
                return read._replace(doubt=f"it may be {read.value} or {other}")
        return read


def _written_value(field: WantedField, values: Any) -> Any:
    """Return what the model wrote for a field, or None. Raises Mismatch for the wrong form."""
    try:
        written = value_at(values, field)
    except LookupError:
        return None
    is_blank = isinstance(written, str) and not written.strip()
    if written is None or is_blank:
        return None
    if field.kind == "list":
        if not isinstance(written, list):
            raise Mismatch(field.name, "expected a list")
    elif isinstance(written, (list, dict)):
        raise Mismatch(field.name, "expected one value")
    return written


def _is_forced_quote(evidence: FieldEvidence) -> bool:
    if evidence.confidence is None or not evidence.doubt:
        return False
    return evidence.confidence < _LEAST_CONFIDENCE_IN_A_TEXT


def _lacks_its_sign(field: WantedField, written: str, value: Any) -> bool:
    is_negative = field.kind in NUMBER_KINDS and str(value).startswith("-")
    return is_negative and not re.search(_MINUS_OR_DASH, written)


def _judged_finding(field: WantedField, written: Any) -> FieldFinding:
    """Check a choice, a boolean or prose, which have no quote, against the field's schema."""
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
