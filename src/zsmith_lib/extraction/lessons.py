"""Turning examples, which are sources with their right values, into messages for the model."""

from __future__ import annotations

import collections
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..base.errors import ConfigError
from ..base.jsondata import Json, dump_json
from ..base.records import Record
from ..base.text import counted, listed
from ..core.messages import Message, text_block
from ..documents.passages import passages_of
from ..documents.sections import Section
from ..documents.sheets.dates import dates_in
from ..schema.conform import Mismatch, conform
from ..system.console import CONSOLE
from .dates import possible_dates_in, readings_of_date
from .fields import COPIED_KINDS, DATE_KINDS, NUMBER_KINDS, WantedField, value_at
from .prompting import closing_question
from .quotes import spans_with_value
from .text import TextSpan, plain_source

# Examples are read once and then cached, but they take their share of every request's window.
_MOST_SHOWN_EXAMPLES = 30
_MOST_EXAMPLE_CHARACTERS = 6000
_LONGEST_EXAMPLE = 3000
_MOST_EXAMPLES_READ = 100


class ExtractionExample(Record):
    """A source with its right values. `read` returns its text, or raises OSError or ValueError."""

    name: str
    read: Callable[[], str]
    values: Json


class Lessons(Record):
    """What examples teach.

    Attributes:
        messages: A question and its answer for each example.
        date_order: How their ambiguous dates were meant, or "".
    """

    messages: Sequence[Message] = ()
    date_order: str = ""


def lessons_from(examples: Iterable[ExtractionExample], fields: Sequence[WantedField]) -> Lessons:
    """Take the first examples that fit, spread over the choices. Raises ConfigError."""
    messages: list[Message] = []
    orders: set[str] = set()
    problems = []
    room = _MOST_EXAMPLE_CHARACTERS
    for example in itertools.islice(_spread_over_choices(examples, fields), _MOST_EXAMPLES_READ):
        try:
            writer = _ExampleAnswer(example.read())
            answer = json.dumps(writer.answer(fields, example.values), ensure_ascii=False)
        except (OSError, ValueError) as error:
            problems.append(f"{example.name} ({error})")
            continue
        orders |= writer.date_orders
        text = writer.shortened() + closing_question(fields)
        room -= len(text) + len(answer)
        is_full = room < 0 or len(messages) == 2 * _MOST_SHOWN_EXAMPLES
        if is_full and messages:  # the first is shown however long it is
            break
        messages += [
            Message("user", [text_block(text)]),
            Message("assistant", [text_block(answer)]),
        ]
    if problems and not messages:
        raise ConfigError(f"No example can be used: {listed(problems)}. Correct them.")
    if problems:
        CONSOLE.warn(f"Left out {counted(len(problems), 'example')}: {listed(problems)}.")
    date_order = orders.pop() if len(orders) == 1 else ""
    return Lessons(messages, date_order)


def _spread_over_choices(
    examples: Iterable[ExtractionExample], fields: Sequence[WantedField]
) -> Iterator[ExtractionExample]:
    """Yield examples so that the values of the first choice field take turns.

    Otherwise the model would learn to prefer the most common one.
    """
    choice_fields = [field for field in fields if field.kind == "choice"]
    groups: dict[str, list[ExtractionExample]] = collections.defaultdict(list)
    for example in examples:
        choice = ""
        if choice_fields:
            choice = str(example.values.get(choice_fields[0].name))
        if len(groups[choice]) < _MOST_EXAMPLES_READ:
            groups[choice].append(example)
    for one_of_each in itertools.zip_longest(*groups.values()):
        yield from filter(None, one_of_each)


class _ExampleAnswer:
    """Writes an example's values as the model is to write them: in the words of the source."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._source = plain_source(text)
        self._quotes: list[str] = []
        self._label = ""  # of the last value
        self.date_orders: set[str] = set()

    def answer(self, fields: Sequence[WantedField], values: Any, has_labels: bool = True) -> Any:
        """Return the model's answer. Raises ValueError for a value it could not have given."""
        answer = {}
        for field in fields:
            try:
                value = value_at(values, field)
            except LookupError:
                if not field.is_optional:
                    raise ValueError(f"it lacks {field.name}") from None
                value = None
            self._label = ""
            written = self._written(field, value)
            if field.label_key and has_labels:
                answer[field.label_key] = self._label or None
            answer[field.name] = written
        if "" in answer:  # the item of a plain list has no name, and is not put into an object
            return answer[""]
        return answer

    def _written(self, field: WantedField, value: Any) -> Any:
        if field.kind == "list":
            items = value or ()
            return [self.answer(field.members, item, has_labels=False) for item in items]
        text = value.strip() if isinstance(value, str) else dump_json(value)
        if value is None or not text:
            return None
        if field.kind not in COPIED_KINDS:
            try:
                return conform(value, field.schema)
            except Mismatch as problem:
                raise ValueError(f"{field.name}: {problem}") from None
        return self._quote_for(field, text)

    def _quote_for(self, field: WantedField, text: str) -> str:
        """Return the source's words for a value, and note their label and their date order."""
        spans = self._spans_of(field, text)
        if not spans:
            raise ValueError(f'its {field.name or "item"} "{text:.40}" is not in its text')
        spans = self._source.named(spans, field.name) or spans
        span = max(spans, key=lambda span: span.end - span.start)  # "5.00" sooner than a "5"
        quote = self._source.at(span)
        self._label = self._source.label_of(span)
        if field.kind in DATE_KINDS:
            self._learn_date_order(quote, text)
        self._quotes.append(quote)
        return quote

    def _spans_of(self, field: WantedField, text: str) -> list[TextSpan]:
        """Find a value in the source, also if the user's spelling differs a little."""
        spellings = [text]
        if field.kind in NUMBER_KINDS:  # the user may have added a sign that was unclear
            spellings.append(text.lstrip("-"))
        elif text.isdigit():  # spreadsheets drop leading zeros
            spellings += re.findall(f"0+{text}", self._source.text)
        for spelling in spellings:
            if spans := spans_with_value(self._source, field.kind, spelling):
                return spans
        return []

    def _learn_date_order(self, quote: str, value: str) -> None:
        """Note which way an ambiguous quote was meant, if its right value shows that."""
        meant = possible_dates_in(value, "date")
        if len(meant) != 1:
            return
        for _, date in dates_in(quote):
            readings = readings_of_date(date, "date")
            if len(readings) == 2:
                _, month_first = readings
                self.date_orders.add("month-first" if month_first in meant else "day-first")

    def shortened(self) -> str:
        """Return the text, cut if it is long to the first passage and the first with each quote."""
        if len(self._text) <= _LONGEST_EXAMPLE:
            return self._text
        passages = [each.text for each in passages_of([Section("", self._text)])]
        sources = [plain_source(passage) for passage in passages]
        needed = {0}
        for quote in self._quotes:
            for index, source in enumerate(sources):
                if source.has(quote):
                    needed.add(index)
                    break
        return "\n\n".join(passages[index] for index in sorted(needed))
