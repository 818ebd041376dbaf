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
_MINUS = "[-\u2212\u2013]"
_SPACE = "[ \u00a0\u202f\u2009]"
_WRITTEN_NUMBER = (
    rf"(?P<open>\()?(?P<sign>{_MINUS}|\+)?{_SPACE}?(?P<before>{CURRENCY})?{_SPACE}*"
    rf"(?P<inner>{_MINUS}|\()?(?P<digits>[.,]?[0-9](?:[0-9.,'\u2019]|{_SPACE}(?=[0-9]))*)"
    rf"(?P<power>[eE][-+]?[0-9]{{1,2}})?(?P<last>{_MINUS})?\)?{_SPACE}?(?P<after>{_UNIT})?\)?"
)
_PLAIN_NUMBER = r"-?(0|[1-9][0-9]{0,12})(\.[0-9]{1,2})?"
_GROUP_MARK = rf"['\u2019]|{_SPACE}"
_GROUPED_DIGITS = r"[0-9]*|[1-9][0-9]{0,2}(_[0-9]{3})+|[1-9][0-9]?(_[0-9]{2})+_[0-9]{3}"
_MOST_EXACT_DIGITS = 15


class WrittenNumber(Record):
    """What a text means with a decimal point, and with a decimal comma. None if it cannot."""

    with_point: float | None
    with_comma: float | None
    unit: str = ""

    def read_with(self, decimal_mark: str) -> float | None:
        return self.with_point if decimal_mark == "." else self.with_comma


@functools.lru_cache(maxsize=4096)
def written_number(text: str) -> WrittenNumber | None:
    """Read a number. A code such as 00501, or one of too many digits to be exact, is none."""
    if re.fullmatch(_PLAIN_NUMBER, text):  # most are, and the rest of this is slow
        return WrittenNumber(float(text), None if "." in text else float(text))
    found = re.fullmatch(_WRITTEN_NUMBER, text)
    if not found or text.count("(") != text.count(")"):
        return None
    digits = found["digits"]
    has_bare_power = (found["power"] or "").isalnum()  # as in the code 12E3
    is_code = digits.isdigit() and (len(digits) > _MOST_EXACT_DIGITS or has_bare_power)
    if is_code or re.match("0[0-9]", digits) or (found["before"] and found["after"]):
        return None
    is_negative = (
        found["open"] or found["inner"] or found["last"] or found["sign"] not in (None, "+")
    )
    readings: list[float | None] = []
    for decimal_mark, group_mark in (".", ","), (",", "."):
        whole, _, decimals = digits.partition(decimal_mark)
        grouped = re.sub(_GROUP_MARK, "_", whole.replace(group_mark, "_"))
        if re.fullmatch(_GROUPED_DIGITS, grouped) and re.fullmatch("[0-9]*", decimals):
            value = float(f"{grouped or 0}.{decimals}{found['power'] or ''}")
            readings.append(-value if is_negative else value)
        else:
            readings.append(None)
    if readings == [None, None]:
        return None
    return WrittenNumber(readings[0], readings[1], found["before"] or found["after"] or "")
