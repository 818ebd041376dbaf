"""From a quote to a date or a number, by the conventions of its document."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..base.records import Record
from ..documents.sheets.dates import dates_in, without_time_of_day, written_date
from ..documents.sheets.numbers import CURRENCY, written_number
from .fields import DATE_KINDS, NUMBER_KINDS
from .text import SourceText, TextSpan

if TYPE_CHECKING:
    from decimal import Decimal

DATE_ORDERS = ("day-first", "month-first")
_NUMBER_IN_TEXT = (
    r"(?<![\d.,])\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?![.,]?\d)"
    r"|(?:(?<![\w.,])[.,])?\d+(?:[.,'\u2019]\d+)*"
)
_MINUS_BEFORE = rf"(?:(?<![\w-])|(?:{CURRENCY}))[-\u2212\u2013](?:(?:{CURRENCY}) ?)?\Z"
_MINUS_AFTER = r"[-\u2212](?![\w-])"
_CURRENCY_BEFORE = rf"(?:(?:{CURRENCY}) ?)?\Z"
_DASH_BEFORE = rf"(?<!\d)(?<!\d )[-\u2212\u2013\u2014] ?{_CURRENCY_BEFORE}"
_SIGN_AFTER = rf"(?: ?(?:{CURRENCY}))?(?:[-\u2212](?![\w-])| ?[CD][Rr]\b)"
_BRACKET_BEFORE = rf"\( ?{_CURRENCY_BEFORE}"
_BRACKET_AFTER = r"[^()\d]*\)"
_POWERS_OF_TEN = {
    "thousand|tausend|tsd": 3,
    "millions?|millionen|millones|mio|mn": 6,
    "billions?|bn|milliards?|milliarden?|mrd": 9,
}
_UNCLEAR_SCALE = (
    r"(?:(?i:[kmb]|e[-+]?\d+| ?(?:mill?|trillion|lakhs?|crores?))| ?(?:[KMB]|MM)|(?: \d+)?/\d+)\b"
    r"| ?[万億亿千¼-¾⅐-⅞]"
)
_AMOUNT_WITH_CENTS = r"(?<![\d.,])\d[\d.,]*[.,]\d\d(?![.,]?\d)(?! ?(?i:uhr|h|[ap]m)\b)"
_HALF_OF_THE_DAY = r"(?i) ?[ap]\.?m\b"
_TIME_ZONE = r" ?(?:[-+]\d\d:?\d\d|[A-Z]{1,3}[CT]\b)"
_MOST_YEARS_AHEAD = 10  # for which a year of two digits is taken to be of this century
_LONGEST_CONTEXT = 16  # characters


class ReadValue(Record):
    """A value as JSON has it, or None. A doubt `is_misreading` if another model may do better."""

    value: Any
    doubt: str = ""
    is_misreading: bool = False


class QuoteReader:
    """Reads the quotes of one document.

    Args:
        source: The document.
        date_order: One of `DATE_ORDERS` for where the document does not show its own, or "".
    """

    def __init__(self, source: SourceText, date_order: str = "") -> None:
        self._source = source
        self._usual_date_order = date_order

    def read(self, kind: str, span: TextSpan) -> ReadValue:
        quote = self._source.at(span)
        if kind in DATE_KINDS:
            return self._date(span, kind)
        if kind in NUMBER_KINDS:
            return self._number(span, kind)
        if kind != "time":
            return ReadValue(quote)
        half = re.match(_HALF_OF_THE_DAY, self._source.after(span))
        return _time_of_day(quote + half[0] if half else quote)

    def candidates(self, kind: str) -> Iterator[TextSpan]:
        """Find all that could be a value of this kind."""
        text = self._source.text
        if kind in NUMBER_KINDS:
            yield from (TextSpan(*found.span()) for found in re.finditer(_NUMBER_IN_TEXT, text))
        elif kind in DATE_KINDS:
            for words in dict(dates_in(text)):
                bare = without_time_of_day(words) if kind == "date" else words
                yield from self._source.spans_of(bare)
        elif kind == "time":
            times = re.finditer(r"(?i)\d\d?:\d\d(:\d\d)?( ?[ap]m)?", text)
            yield from (TextSpan(*found.span()) for found in times)

    def _date(self, span: TextSpan, kind: str) -> ReadValue:
        quote = self._source.at(span)
        dates = {date: words for words, date in dates_in(quote)}
        if len(dates) != 1:
            return _unreadable_quote(quote, "date")
        [(date, words)] = dates.items()
        readings = list(dict.fromkeys(iso_moment(each, kind) for each in date if each))
        if len(readings) > 1 and (order := self._date_order(words)):
            readings = [readings[DATE_ORDERS.index(order)]]
        if len(readings) > 1:
            return ReadValue(readings[0], f"it may be {readings[0]} or {readings[1]}")
        rest = quote.partition(words)[2] + self._source.after(span)
        return ReadValue(readings[0], _doubt_of_date(readings[0], words, rest))

    def _date_order(self, words: str) -> str:
        """Return the order that the document's dates of the same form show, or the usual one."""
        orders = self._orders_by_form.get(_form_of_date(words), set())
        if len(orders) > 1:
            return ""
        return next(iter(orders), self._usual_date_order)

    @functools.cached_property
    def _orders_by_form(self) -> dict[tuple[str, bool], set[str]]:
        orders: dict[tuple[str, bool], set[str]] = {}
        for words, date in dates_in(self._source.text):
            if None in date:
                order = DATE_ORDERS[date.day_first is None]
                orders.setdefault(_form_of_date(words), set()).add(order)
        return orders

    def _number(self, span: TextSpan, kind: str) -> ReadValue:
        quote = self._source.at(span)
        found = list(re.finditer(_NUMBER_IN_TEXT, quote))
        readings = number_readings(found[0][0]) if len(found) == 1 else {}
        if not readings:
            return _unreadable_quote(quote, "number")
        digits = TextSpan(span.start + found[0].start(), span.start + found[0].end())
        before = self._source.before(digits)[-_LONGEST_CONTEXT:]
        after = self._source.after(digits)[:_LONGEST_CONTEXT]
        power = _power_named(after)
        values = {mark: value.scaleb(power) for mark, value in readings.items()}
        if kind == "integer":
            values = {mark: value for mark, value in values.items() if value == int(value)}
            if not values:
                return _unreadable_quote(quote, "whole number")
        doubt = _doubt_of_size(found[0][0], before, after)
        has_decimals = not found[0][0].isdigit()
        if re.search(_MINUS_BEFORE, before) or (has_decimals and re.match(_MINUS_AFTER, after)):
            values = {mark: -value for mark, value in values.items()}
        else:
            doubt = doubt or _doubt_of_sign(before, after)
        number = next(iter(values.values()))
        if len(set(values.values())) > 1:
            if mark := self._decimal_mark or ("." if re.search(r"[$£]\Z", before) else ""):
                number = values[mark]
            else:
                other, number = sorted(values.values(), key=abs)
                doubt = f"it may be {number:f} or {other:f}"
        return ReadValue(json_number(number, kind), doubt)

    @functools.cached_property
    def _decimal_mark(self) -> str:
        """The mark that the document's amounts show, if they agree."""
        amounts = re.findall(_AMOUNT_WITH_CENTS, self._source.text)
        marks = {mark for amount in amounts for mark in number_readings(amount)}
        return marks.pop() if len(marks) == 1 else ""


def _doubt_of_sign(before: str, after: str) -> str:
    if re.search(_BRACKET_BEFORE, before) and re.match(_BRACKET_AFTER, after):
        return "its brackets may mean that it is negative"
    if mark := re.search(_DASH_BEFORE, before) or re.match(_SIGN_AFTER, after):
        return f'"{mark[0].strip()}" may mean that it is negative'
    return ""


def _doubt_of_size(digits: str, before: str, after: str) -> str:
    if scale := re.match(_UNCLEAR_SCALE, after):
        return f'"{scale[0].strip()}" follows it'
    is_last_group = re.fullmatch(r"\d{3}(,\d+)?", digits) and re.search(r"(^| )\d{1,3} \Z", before)
    is_first_group = re.fullmatch(r"\d{1,3}", digits) and re.match(r" \d{3}(?![.\d])", after)
    return "it may be a part of a longer number" if is_last_group or is_first_group else ""


def _form_of_date(words: str) -> tuple[str, bool]:
    """Return a date's separators, and whether its year is written out."""
    bare = without_time_of_day(words)
    return re.sub(r"\d", "", bare), bool(re.search(r"\d{4}", bare))


def _doubt_of_date(value: str, words: str, after: str) -> str:
    if value[:4] not in words and int(value[:4]) > time.localtime().tm_year + _MOST_YEARS_AHEAD:
        return "its century is not written"
    if "T" not in value:
        return ""
    if words == without_time_of_day(words):
        return "no time follows its date"
    if more := re.match(f"{_HALF_OF_THE_DAY}|(?-i:{_TIME_ZONE})", after):
        return f'"{more[0].strip()}" follows it'
    return ""


def decisive_part(kind: str, quote: str) -> TextSpan | None:
    """Find the date or the number in a quote. A time or a currency beside it changes nothing."""
    if kind == "date":
        for words, _ in dates_in(quote):
            start = quote.index(words)
            return TextSpan(start, start + len(without_time_of_day(words)))
    if kind in NUMBER_KINDS and (found := re.search(f"-?(?:{_NUMBER_IN_TEXT})", quote)):
        might_go_on = found[0].isdigit()  # so what follows it has decided too
        return TextSpan(found.start(), found.end() + might_go_on)
    return None


def number_readings(digits: str) -> dict[str, Decimal]:
    """Return what digits mean, exactly, by each decimal mark with which they are a number."""
    from decimal import Decimal

    number = written_number(re.sub(r"^0+(?=\d)", "", digits))
    return {
        mark: Decimal(re.sub(rf"[^\d{mark}]", "", digits).replace(",", "."))
        for mark in ".,"
        if number and number.read_with(mark) is not None
    }


def json_number(number: Decimal, kind: str) -> str | int | float:
    if kind == "decimal":
        return f"{number:f}"
    return int(number) if kind == "integer" else float(number)


def iso_moment(moment: str, kind: str) -> str:
    """Write what `written_date` gives as a "date" or a "datetime"."""
    day, _, clock = moment.partition(" ")
    return day if kind == "date" else f"{day}T{clock or '00:00:00'}"


def _power_named(after: str) -> int:
    for words, power in _POWERS_OF_TEN.items():
        if re.match(rf"(?i) ?(?:{words})\b", after):
            return power
    return 0


def _time_of_day(quote: str) -> ReadValue:
    moment = written_date("2000-01-01 " + re.sub(r"(?i)(?<=[apm])\.", "", quote))
    if not (moment and moment.day_first):
        return _unreadable_quote(quote, "time")
    return ReadValue(iso_moment(moment.day_first, "datetime").partition("T")[2])


def _unreadable_quote(quote: str, what: str) -> ReadValue:
    return ReadValue(None, f'"{quote:.60}" cannot be read as one {what}', is_misreading=True)


def spans_with_value(source: SourceText, kind: str, written: str) -> list[TextSpan]:
    """Find where a source has a value, in whatever way each of the two is written."""
    if kind in NUMBER_KINDS:
        found = re.findall(_NUMBER_IN_TEXT, written)
        numbers = number_readings(found[0]).values() if len(found) == 1 else ()
        sign = -1 if re.match(r"\D*-", written) else 1
        wanted = {json_number(sign * number, "float") for number in numbers}
        kind = "float"
    elif kind in DATE_KINDS:
        wanted = {iso_moment(each, kind) for _, date in dates_in(written) for each in date if each}
    elif kind == "time":
        wanted = {_time_of_day(written).value} - {None}
    else:
        return list(source.spans_of(written))
    readers = [QuoteReader(source, order) for order in DATE_ORDERS]
    return [
        span
        for span in readers[0].candidates(kind)
        if any(reader.read(kind, span).value in wanted for reader in readers)
    ]
