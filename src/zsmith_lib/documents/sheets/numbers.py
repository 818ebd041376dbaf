"""Numbers as people write them: with a decimal point or comma, groups, a sign and a unit."""

from __future__ import annotations

import functools
import re

from ...base.records import Record

CURRENCY = (
    r"[A-Z]{0,2}[$€£¥₹₽₩₺₪฿¢]|kr\.?|zł|Kč|Fr\.|RM|AED|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD"
    r"|HUF|IDR|ILS|INR|JPY|KRW|MXN|MYR|NOK|NZD|PLN|RON|RUB|SAR|SEK|SGD|THB|TRY|UAH|USD|ZAR"
)
_UNIT = rf"{CURRENCY}|%|kg|km|kWh|lbs?|pcs|h"
_MINUS = "[-\u2212\u2013]"  # a hyphen, a minus sign or an en dash
_SPACE = "[ \u00a0\u202f\u2009]"  # also the no-break and the thin ones
# Such as "-$1,200.50", "(12.5%)", "1 200,50 EUR" or "1.5e3".
_WRITTEN_NUMBER = (
    r"(?P<open>\()?"  # accountants put a negative amount in brackets
    rf"(?P<sign>{_MINUS}|\+)?{_SPACE}?"
    rf"(?P<before>{CURRENCY})?{_SPACE}*"
    rf"(?P<inner>{_MINUS}|\()?"  # as in "$-5" or "$(5)"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,'\u2019]|{_SPACE}(?=[0-9]))*)"
    r"(?P<power>[eE][-+]?[0-9]{1,2})?"
    rf"(?P<last>{_MINUS})?"  # as in "5-"
    rf"\)?{_SPACE}?(?P<after>{_UNIT})?\)?"
)
_PLAIN_NUMBER = r"-?(0|[1-9][0-9]{0,12})(\.[0-9]{1,2})?"  # such as "12" or "-3.50"
_GROUP_MARK = rf"['\u2019]|{_SPACE}"
# The digits before the decimal mark, with "_" for each group mark.
_GROUPED_DIGITS = (
    r"[0-9]*"  # 1234567
    r"|[1-9][0-9]{0,2}(_[0-9]{3})+"  # 1_234_567
    r"|[1-9][0-9]?(_[0-9]{2})+_[0-9]{3}"  # 12_34_567, as in India
)
_MOST_EXACT_DIGITS = 15
_SHORTEST_PHONE_NUMBER = 11  # in digits, with its country's code


class WrittenNumber(Record):
    """A text's value with a decimal point, and with a decimal comma. Each is None if invalid."""

    with_point: float | None
    with_comma: float | None
    unit: str = ""

    def read_with(self, decimal_mark: str) -> float | None:
        return self.with_point if decimal_mark == "." else self.with_comma


@functools.lru_cache(maxsize=4096)
def written_number(text: str) -> WrittenNumber | None:
    """Read a text as a number. Return None if it is no number, or a code such as 00501."""
    if re.fullmatch(_PLAIN_NUMBER, text):  # most are, and the rest of this is slow
        value = float(text)
        with_comma = None if "." in text else value
        return WrittenNumber(value, with_comma)
    found = re.fullmatch(_WRITTEN_NUMBER, text)
    if not found or text.count("(") != text.count(")"):
        return None
    has_two_units = found["before"] and found["after"]
    if has_two_units or _is_numeric_code(found):
        return None
    with_point = _number_value(found, decimal_mark=".", group_mark=",")
    with_comma = _number_value(found, decimal_mark=",", group_mark=".")
    if with_point is None and with_comma is None:
        return None
    unit = found["before"] or found["after"]
    return WrittenNumber(with_point, with_comma, unit or "")


def _is_numeric_code(found: re.Match[str]) -> bool:
    """Say whether what matches `_WRITTEN_NUMBER` is a code, such as an account's number."""
    digits = found["digits"]
    if re.match("0[0-9]", digits):  # as in 00501
        return True
    if not digits.isdigit():
        return False
    if found["sign"] == "+" and len(digits) >= _SHORTEST_PHONE_NUMBER:
        return True
    power = found["power"] or ""
    has_bare_power = power.isalnum()  # as in 12E3
    return has_bare_power or len(digits) > _MOST_EXACT_DIGITS


def _number_value(found: re.Match[str], decimal_mark: str, group_mark: str) -> float | None:
    """Return the value of a match of `_WRITTEN_NUMBER`, or None if these marks do not fit it."""
    whole, _, decimals = found["digits"].partition(decimal_mark)
    grouped = re.sub(_GROUP_MARK, "_", whole.replace(group_mark, "_"))
    if not re.fullmatch(_GROUPED_DIGITS, grouped) or not re.fullmatch("[0-9]*", decimals):
        return None
    power = found["power"] or ""
    value = float(f"{grouped or 0}.{decimals}{power}")
    has_minus_first = found["sign"] not in (None, "+")
    is_negative = has_minus_first or any(found.group("open", "inner", "last"))
    return -value if is_negative else value
