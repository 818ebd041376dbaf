"""From a quote to its value, and from a value back to the quotes that may give it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from ..documents.sheets.dates import dates_in, without_time_of_day
from .dates import DATE_ORDERS, HALF_OF_THE_DAY, QuotedDates, possible_dates_in, read_time_of_day
from .fields import DATE_KINDS, NUMBER_KINDS
from .numbers import NUMBER_IN_A_SOURCE, QuotedNumbers, possible_numbers_in
from .text import SourceText, TextSpan
from .values import ReadValue

_TIME_IN_A_SOURCE = r"(?i)\d\d?:\d\d(:\d\d)?( ?[ap]m)?"  # 14:30:00 or 2:30 pm
_BARE_TIME = r"(\d\d?)[:.]\d\d"  # without am or pm
_END_IN_THE_AFTERNOON = r"(?i) ?(?:[-\u2013\u2014]|to|until) ?(\d\d?)(?:[:.]\d\d)? ?p\.?m\b"


class QuoteReader:
    """Reads the quotes of one document.

    Args:
        source: The document.
        date_order: One of `DATE_ORDERS` for where the document does not show its own, or "".
    """

    def __init__(self, source: SourceText, date_order: str) -> None:
        self._source = source
        self._dates = QuotedDates(source, date_order)
        self._numbers = QuotedNumbers(source)

    def read(self, kind: str, span: TextSpan) -> ReadValue:
        if kind in DATE_KINDS:
            return self._dates.read(kind, span)
        if kind in NUMBER_KINDS:
            return self._numbers.read(kind, span)
        quote = self._source.at(span)
        if kind != "time":
            return ReadValue(quote)
        after = self._source.after(span)
        if half := re.match(HALF_OF_THE_DAY, after):
            quote += half[0]
        read = read_time_of_day(quote)
        if not read.doubt and _may_be_pm(quote, after):
            return read._replace(doubt="the pm at the end of its range may apply to it too")
        return read


def _may_be_pm(start: str, after: str) -> bool:
    """Say whether a time may share the pm at the end of its range, as in "2:30-4:00 pm"."""
    hour = re.fullmatch(_BARE_TIME, start.strip())
    end = re.match(_END_IN_THE_AFTERNOON, after)
    if not (hour and end):
        return False
    return 0 < int(hour[1]) <= int(end[1]) % 12


def decisive_part(kind: str, quote: str) -> TextSpan | None:
    """Find the date or the number in a quote. A time or a currency beside it changes nothing."""
    if kind == "date":
        for words, _ in dates_in(quote):
            start = quote.index(words)
            return TextSpan(start, start + len(without_time_of_day(words)))
    if kind not in NUMBER_KINDS:
        return None
    found = re.search(f"-?(?:{NUMBER_IN_A_SOURCE})", quote)
    if not found:
        return None
    if found[0].isdigit():  # it might have gone on, so the next character has decided too
        return TextSpan(found.start(), found.end() + 1)
    return TextSpan(found.start(), found.end())


def spans_with_value(source: SourceText, kind: str, written: str) -> list[TextSpan]:
    """Find where a source has a value, in whatever way each of the two is written."""
    wanted: Collection[object]
    if kind in NUMBER_KINDS:
        wanted = possible_numbers_in(written)
        kind = "float"
    elif kind in DATE_KINDS:
        wanted = possible_dates_in(written, kind)
    elif kind == "time":
        wanted = {read_time_of_day(written).value} - {None}
    else:
        return list(source.spans_of(written))
    readers = [QuoteReader(source, order) for order in DATE_ORDERS]
    spans = []
    for span in _candidate_spans(source, kind):
        if any(reader.read(kind, span).value in wanted for reader in readers):
            spans.append(span)
    return spans


def _candidate_spans(source: SourceText, kind: str) -> Iterator[TextSpan]:
    """Find all that could be a date, a time or a number, according to `kind`."""
    if kind in DATE_KINDS:
        distinct_dates = dict(dates_in(source.text))
        for words in distinct_dates:
            quote = without_time_of_day(words) if kind == "date" else words
            yield from source.spans_of(quote)
        return
    pattern = _TIME_IN_A_SOURCE if kind == "time" else NUMBER_IN_A_SOURCE
    for found in re.finditer(pattern, source.text):
        yield TextSpan(found.start(), found.end())
