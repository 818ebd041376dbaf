"""Reading a quote as a number, by the conventions of its document."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

from ..documents.sheets.numbers import CURRENCY, written_number
from .text import SourceText, TextSpan
from .values import ReadValue, unreadable_quote

if TYPE_CHECKING:
    from decimal import Decimal

NUMBER_IN_A_SOURCE = (
    r"(?<![\d.,])\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?![.,]?\d)"  # 1 234,50
    r"|(?:(?<![\w.,])[.,])?\d+(?:[.,'\u2019]\d+)*"  # 1,234.50 or 1'234 or .5
)
# 12.50 or 1.234,50, but not a time such as "12.30 Uhr"
_AMOUNT_WITH_CENTS = r"(?<![\d.,])\d[\d.,]*[.,]\d\d(?![.,]?\d)(?! ?(?i:uhr|h|[ap]m)\b)"
# 10.30 or 15.03, which are surely amounts only beside a currency
_DAY_OR_TIME = r"([01]?\d|2[0-4])\.[0-5]\d|([0-2]?\d|3[01])\.(0[1-9]|1[0-2])"
_LEADING_ZEROS = r"^0+(?=\d)"

# These match the text just before or just after a number's digits.
_CURRENCY_BEFORE = rf"(?:(?:{CURRENCY}) ?)?\Z"  # which may be absent
# -12, -$12 or $-12, but not 5-12
_MINUS_BEFORE = rf"(?:(?<![\w-])|(?:{CURRENCY}))[-\u2212\u2013]{_CURRENCY_BEFORE}"
_MINUS_AFTER = r"[-\u2212](?![\w-])"  # 12,00-
_DASH_BEFORE = rf"(?<!\d)(?<!\d )[-\u2212\u2013\u2014] ?{_CURRENCY_BEFORE}"  # "Discount - 12"
_SIGN_AFTER = rf"(?: ?(?:{CURRENCY}))?(?:{_MINUS_AFTER}| ?[CD][Rr]\b)"  # "12 €-" or "12 CR"
_BRACKET_BEFORE = rf"\( ?{_CURRENCY_BEFORE}"
_BRACKET_AFTER = r"[^()\d]*\)"
_DOLLAR_OR_POUND_BEFORE = r"[$£]\Z"
_POWERS_OF_TEN = {
    "thousand|tausend|tsd": 3,
    "millions?|millionen|millones|mio|mn": 6,
    "billions?|bn|milliards?|milliarden?|mrd": 9,
}
# 12k, 12e3, 12 lakh, 12 MM, 12 1/2, 12万 or 12½
_UNCLEAR_SCALE = (
    r"(?:(?i:[kmb]|e[-+]?\d+| ?(?:mill?|bio(?!-)|billionen|trillion|lakhs?|crores?))"
    r"| ?(?:[KMB]|MM)|(?: \d+)?/\d+)\b"
    r"| ?[万億亿千¼-¾⅐-⅞]"
)
_LONGEST_CONTEXT = 16  # characters on either side


class QuotedNumbers:
    """Reads the numbers of one document."""

    def __init__(self, source: SourceText) -> None:
        self._source = source

    def read(self, kind: str, span: TextSpan) -> ReadValue:
        """Read the number in a quote, with the sign and the scale that stand around it."""
        quote = self._source.at(span)
        matches = list(re.finditer(NUMBER_IN_A_SOURCE, quote))
        if len(matches) != 1:
            return unreadable_quote(quote, "number")
        [found] = matches
        digits = found[0]
        readings = number_readings(digits)
        if not readings:
            return unreadable_quote(quote, "number")

        digits_span = TextSpan(span.start + found.start(), span.start + found.end())
        before, after = self._context_of(digits_span)
        power = _power_named(after)
        readings = {mark: value.scaleb(power) for mark, value in readings.items()}
        if kind == "integer":
            readings = {mark: value for mark, value in readings.items() if value == int(value)}
            if not readings:
                return unreadable_quote(quote, "whole number")

        doubt = _doubt_of_size(digits, before, after)
        if _has_minus_sign(digits, before, after):
            readings = {mark: -value for mark, value in readings.items()}
        elif not doubt:
            doubt = _doubt_of_sign(before, after)

        numbers = list(readings.values())
        if len(set(numbers)) == 1:
            number = numbers[0]
        elif mark := self._decimal_mark_after(before):
            number = readings[mark]
        else:
            smaller, number = sorted(numbers, key=abs)
            doubt = f"it may be {number:f} or {smaller:f}"
        return ReadValue(_json_number(number, kind), doubt)

    def _decimal_mark_after(self, before: str) -> str:
        """Return the decimal mark of a number that follows `before`, or "" if nothing shows it."""
        if self._decimal_mark:
            return self._decimal_mark
        return "." if re.search(_DOLLAR_OR_POUND_BEFORE, before) else ""

    @functools.cached_property
    def _decimal_mark(self) -> str:
        """The mark that the document's amounts show, if they agree."""
        marks: set[str] = set()
        is_shown = False
        for amount in re.finditer(_AMOUNT_WITH_CENTS, self._source.text):
            marks.update(number_readings(amount[0]))
            is_shown = is_shown or self._is_surely_an_amount(amount)
        return marks.pop() if is_shown and len(marks) == 1 else ""

    def _is_surely_an_amount(self, number: re.Match[str]) -> bool:
        if not re.fullmatch(_DAY_OR_TIME, number[0]):
            return True
        return _has_a_currency(*self._context_of(TextSpan(*number.span())))

    def _context_of(self, span: TextSpan) -> tuple[str, str]:
        """Return what stands just before a span, and just after it."""
        before = self._source.before(span)[-_LONGEST_CONTEXT:]
        after = self._source.after(span)[:_LONGEST_CONTEXT]
        return before, after


def _has_a_currency(before: str, after: str) -> bool:
    return bool(re.search(rf"(?:{CURRENCY}) ?\Z", before) or re.match(rf" ?(?:{CURRENCY})", after))


def _power_named(after: str) -> int:
    """Return the power of ten that a word such as "million" gives, or 0."""
    for words, power in _POWERS_OF_TEN.items():
        if re.match(rf"(?i) ?(?:{words})\b", after):
            return power
    return 0


def _has_minus_sign(digits: str, before: str, after: str) -> bool:
    if re.search(_MINUS_BEFORE, before):
        return True
    has_decimals = not digits.isdigit()
    return has_decimals and bool(re.match(_MINUS_AFTER, after))


def _doubt_of_sign(before: str, after: str) -> str:
    if re.search(_BRACKET_BEFORE, before) and re.match(_BRACKET_AFTER, after):
        return "its brackets may mean that it is negative"
    mark = re.search(_DASH_BEFORE, before) or re.match(_SIGN_AFTER, after)
    if mark:
        return f'"{mark[0].strip()}" may mean that it is negative'
    return ""


def _doubt_of_size(digits: str, before: str, after: str) -> str:
    scale = re.match(_UNCLEAR_SCALE, after)
    if not scale and _has_a_currency(before, ""):
        scale = re.match(r" [kmb]\b", after)  # "$5 m", where "5 m" would be metres
    if scale:
        return f'"{scale[0].strip()}" follows it'
    # The model may have quoted only the "234,50", or only the "1", of "1 234,50".
    is_last_group = re.fullmatch(r"\d{3}(,\d+)?", digits) and re.search(r"(^| )\d{1,3} \Z", before)
    is_first_group = re.fullmatch(r"\d{1,3}", digits) and re.match(r" \d{3}(?![.\d])", after)
    if is_last_group or is_first_group:
        return "it may be a part of a longer number"
    return ""


def number_readings(digits: str) -> dict[str, Decimal]:
    """Return the exact value of some digits under each decimal mark that can apply.

    So "1,234" gives 1234 for ".", and 1.234 for ",".
    """
    from decimal import Decimal

    number = written_number(re.sub(_LEADING_ZEROS, "", digits))
    if not number:
        return {}
    readings = {}
    for mark in ".,":
        if number.read_with(mark) is not None:
            ungrouped = re.sub(rf"[^\d{mark}]", "", digits)
            readings[mark] = Decimal(ungrouped.replace(",", "."))
    return readings


def possible_numbers_in(text: str) -> set[float]:
    """Return what the one number in a text may mean. With none or several, the set is empty."""
    found = re.findall(NUMBER_IN_A_SOURCE, text)
    if len(found) != 1:
        return set()
    sign = -1 if re.match(r"\D*-", text) else 1
    return {float(sign * number) for number in number_readings(found[0]).values()}


def _json_number(number: Decimal, kind: str) -> str | int | float:
    """Convert a number for JSON. A decimal becomes a string, so that it stays exact."""
    if kind == "decimal":
        return f"{number:f}"
    return int(number) if kind == "integer" else float(number)
