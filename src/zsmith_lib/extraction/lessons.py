"""Examples: sources with their right values, as the messages that would have given those."""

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
from .fields import COPIED_KINDS, DATE_KINDS, NUMBER_KINDS, WantedField, value_at
from .prompting import closing_question
from .quotes import DATE_ORDERS, spans_with_value
from .text import TextSpan, plain_source

# Examples are read once and then cached, but they take their share of every request's window.
_MOST_SHOWN_EXAMPLES = 30
_MOST_EXAMPLE_CHARACTERS = 6000
_LONGEST_EXAMPLE = 3000
_MOST_EXAMPLES_READ = 100


class ExtractionExample(Record):
    """A source's name, what gives its text or raises OSError or ValueError, and its values."""

    name: str
    read: Callable[[], str]
    values: Json


class Lessons(Record):
    """`date_order` is how the examples' ambiguous dates were meant, or ""."""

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
        if messages and (room < 0 or len(messages) == 2 * _MOST_SHOWN_EXAMPLES):
            break
        messages += [
            Message("user", [text_block(text)]),
            Message("assistant", [text_block(answer)]),
        ]
    if problems and not messages:
        raise ConfigError(f"No example can be used: {listed(problems)}. Correct them.")
    if problems:
        CONSOLE.warn(f"Left out {counted(len(problems), 'example')}: {listed(problems)}.")
    return Lessons(messages, orders.pop() if len(orders) == 1 else "")


def _spread_over_choices(
    examples: Iterable[ExtractionExample], fields: Sequence[WantedField]
) -> Iterator[ExtractionExample]:
    """Let each choice have its turn, or the model would learn to prefer the most common one."""
    choice = next((field for field in fields if field.kind == "choice"), None)
    groups: dict[str, list[ExtractionExample]] = collections.defaultdict(list)
    for example in examples:
        group = groups[str(example.values.get(choice.name)) if choice else ""]
        if len(group) < _MOST_EXAMPLES_READ:
            group.append(example)
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*groups.values())))


class _ExampleAnswer:
    """Writes an example's values as the model is to write them: in the words of the source."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._source = plain_source(text)
        self._quotes: list[str] = []
        self._label = ""  # of the last value
        self.date_orders: set[str] = set()

    def answer(self, fields: Sequence[WantedField], values: Any, has_labels: bool = True) -> Any:
        """Raises ValueError for a value that the model could not have given."""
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
        return answer.get("", answer)

    def _written(self, field: WantedField, value: Any) -> Any:
        if field.kind == "list":
            return [self.answer(field.members, item, has_labels=False) for item in value or ()]
        text = (value if isinstance(value, str) else dump_json(value)).strip()
        if value is None or not text:
            return None
        if field.kind not in COPIED_KINDS:
            try:
                return conform(value, field.schema)
            except Mismatch as problem:
                raise ValueError(f"{field.name}: {problem}") from None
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
        """The user may have added a sign that was unclear, and spreadsheets drop leading zeros."""
        spellings = [text]
        if field.kind in NUMBER_KINDS:
            spellings.append(text.lstrip("-"))
        elif text.isdigit():
            spellings += re.findall(f"0+{text}", self._source.text)
        found = (spans_with_value(self._source, field.kind, each) for each in spellings)
        return next(filter(None, found), [])

    def _learn_date_order(self, quote: str, value: str) -> None:
        meant = {each[:10] for _, date in dates_in(value) for each in date if each}
        for _, date in dates_in(quote):
            days = [each[:10] for each in date if each]
            if len(set(days)) == 2 and len(meant) == 1:
                self.date_orders.add(DATE_ORDERS[days[1] in meant])

    def shortened(self) -> str:
        """Return the text; of a long one, the first passage and the first with each quote."""
        if len(self._text) <= _LONGEST_EXAMPLE:
            return self._text
        passages = [each.text for each in passages_of([Section("", self._text)])]
        sources = list(map(plain_source, passages))
        needed = {
            next((index for index, each in enumerate(sources) if each.has(quote)), 0)
            for quote in self._quotes
        }
        return "\n\n".join(passages[index] for index in sorted({0, *needed}))
