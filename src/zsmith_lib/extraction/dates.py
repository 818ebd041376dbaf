"""Reading a quote as a date or a time, by the conventions of its document."""

from __future__ import annotations

import functools
import re
import time

from ..base.records import Record
from ..documents.sheets.dates import WrittenDate, dates_in, without_time_of_day, written_date
from .text import SourceText, TextSpan
from .values import ReadValue, unreadable_quote

DATE_ORDERS = ("day-first", "month-first")
HALF_OF_THE_DAY = r"(?i) ?[ap]\.?m\b"  # " PM", "a.m"
_TIME_ZONE = r" ?(?:[-+]\d\d:?\d\d|[A-Z]{1,3}[CT]\b)"  # "+02:00", " UTC", " CEST"
_POINT_IN_AM_OR_PM = r"(?i)(?<=[apm])\."
_MOST_YEARS_AHEAD = 10  # for which a year of two digits is taken to be of this century


class _DateForm(Record):
    """How a date is written. Dates of one form are taken to have day and month in one order."""

    separators: str
    has_full_year: bool


class QuotedDates:
    """Reads the dates of one document.

    Args:
        source: The document.
        usual_order: One of `DATE_ORDERS` for where the document does not show its own, or "".
    """

    def __init__(self, source: SourceText, usual_order: str) -> None:
        self._source = source
        self._usual_order = usual_order

    def read(self, kind: str, span: TextSpan) -> ReadValue:
        quote = self._source.at(span)
        words_by_date = {date: words for words, date in dates_in(quote)}
        if len(words_by_date) != 1:
            return unreadable_quote(quote, "date")
        date, words = words_by_date.popitem()
        readings = readings_of_date(date, kind)
        value = readings[0]
        if len(readings) > 1:
            order = self._order_of(words)
            if not order:
                return ReadValue(value, f"it may be {readings[0]} or {readings[1]}")
            value = readings[DATE_ORDERS.index(order)]
        _, _, rest_of_quote = quote.partition(words)
        after = rest_of_quote + self._source.after(span)
        return ReadValue(value, _doubt_of_date(value, words, after))

    def _order_of(self, words: str) -> str:
        """Return the order of the document's dates of the same form, or "" if they disagree."""
        orders = self._orders_by_form.get(_form_of_date(words))
        if not orders:
            return self._usual_order
        if len(orders) > 1:
            return ""
        [order] = orders
        return order

    @functools.cached_property
    def _orders_by_form(self) -> dict[_DateForm, set[str]]:
        """The orders shown by dates that can be read in only one way, such as 25/12/2026."""
        orders: dict[_DateForm, set[str]] = {}
        for words, date in dates_in(self._source.text):
            if date.day_first and date.month_first:
                continue
            order = "day-first" if date.day_first else "month-first"
            orders.setdefault(_form_of_date(words), set()).add(order)
        return orders


def _form_of_date(words: str) -> _DateForm:
    bare = without_time_of_day(words)
    return _DateForm(re.sub(r"\d", "", bare), bool(re.search(r"\d{4}", bare)))


def _doubt_of_date(value: str, words: str, after: str) -> str:
    """Say what is unclear about the ISO `value` that was read from `words`, or return ""."""
    year = value[:4]
    if year not in words and int(year) > time.localtime().tm_year + _MOST_YEARS_AHEAD:
        return "its century is not written"
    if "T" not in value:  # no time was asked for
        return ""
    if words == without_time_of_day(words):
        return "no time follows its date"
    if more := re.match(f"{HALF_OF_THE_DAY}|(?-i:{_TIME_ZONE})", after):
        return f'"{more[0].strip()}" follows it'
    return ""


def readings_of_date(date: WrittenDate, kind: str) -> list[str]:
    """Return the one or two things that a date may mean, in ISO form. Day-first comes first."""
    readings = []
    for moment in filter(None, date):
        reading = _iso_moment(moment, kind)
        if reading not in readings:
            readings.append(reading)
    return readings


def possible_dates_in(text: str, kind: str) -> set[str]:
    """Return all that the dates in a text may mean, each as an ISO "date" or "datetime"."""
    readings: set[str] = set()
    for _, date in dates_in(text):
        readings.update(readings_of_date(date, kind))
    return readings


def _iso_moment(moment: str, kind: str) -> str:
    """Write what `written_date` gives as a "date" or a "datetime"."""
    day, _, clock = moment.partition(" ")
    if kind == "date":
        return day
    return f"{day}T{clock or '00:00:00'}"


def read_time_of_day(quote: str) -> ReadValue:
    """Read a time such as "7:30 p.m.". Only dates can be parsed, so it is put after one."""
    moment = written_date("2000-01-01 " + re.sub(_POINT_IN_AM_OR_PM, "", quote))
    if not moment or not moment.day_first:
        return unreadable_quote(quote, "time")
    _, _, clock = _iso_moment(moment.day_first, "datetime").partition("T")
    return ReadValue(clock)
