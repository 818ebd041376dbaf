"""Dates as people write them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...base.records import Record

# It may follow any date, as in "T14:30:00Z" or " at 2:30 pm".
_TIME_OF_DAY = (
    r"(?:[T ,]+(?:at |um |à )?"
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:\.\d+)?)?"
    r" ?(?P<half>[AaPp][Mm])?"
    r"(?:Z|[-+]00:?00)?)?"  # of the time zones, only UTC
)
# Such as "2026-03-05", "5.3.26" or "3/5/2026".
_DATE_IN_DIGITS = (
    r"(?P<first>\d{4}|\d{1,2})(?P<mark>[-./])(?P<middle>\d{1,2})(?P=mark)(?P<last>\d{4}|\d{1,2})"
)
# Such as "5th of March 2026", "5-Mar-26" or "5 de marzo de 2026".
_DAY_BEFORE_NAME = (
    r"(?P<day>\d{1,2})(?:st|nd|rd|th|er|\.)?(?:[-/ ]| de | of )?"
    r"(?P<month>[^\W\d]{3,})\.?,?(?:[-/ ]| de )?"
    r"(?P<year>\d{4}|\d\d)"
)
# Such as "March 5th, 2026".
_DAY_AFTER_NAME = r"(?P<month>[^\W\d]{3,})\.? (?P<day>\d{1,2})(?:st|nd|rd|th)?,? (?P<year>\d{4})"
# Such as "2026年3月5日".
_EAST_ASIAN_DATE = r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d{1,2}) ?[月월] ?(?P<day>\d{1,2}) ?[日일]"
_WEEKDAY = r"(?:[^\W\d]+, )?"  # any word with a comma, such as "Thursday, "
# Within a text, a date is no part of a longer number, such as a version.
_NO_NUMBER_BEFORE_DATE = r"(?<!\d)(?<!\d[./])"
_NO_NUMBER_AFTER_DATE = r"(?![./:]?\d)"
# In English, German, French and Spanish. Any start of three letters or more names one too.
_MONTHS_IN_LANGUAGES = (
    "january januar janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
)
_LAST_YEAR_OF_THIS_CENTURY = 68  # of two digits, as POSIX has it


class WrittenDate(Record):
    """A text's date if the day comes first, and if the month does. Each is None if invalid.

    Each is as in ISO 8601: "2026-03-05", or "2026-03-05 14:30:00".
    """

    day_first: str | None
    month_first: str | None


def written_date(text: str) -> WrittenDate | None:
    """Read a whole text as a date. Return None if it is no date."""
    if found := re.fullmatch(_DATE_IN_DIGITS + _TIME_OF_DAY, text):
        return _date_in_digits(found)
    for form in _WEEKDAY + _DAY_BEFORE_NAME, _WEEKDAY + _DAY_AFTER_NAME, _EAST_ASIAN_DATE:
        if found := re.fullmatch(form + _TIME_OF_DAY, text):
            return _unambiguous(_iso_date(found["year"], found["month"], found["day"], found))
    return None


def dates_in(text: str) -> Iterator[tuple[str, WrittenDate]]:
    """Yield the words of each date in a text, with any time of day that follows, and the date."""
    for form in _DATE_IN_DIGITS, _DAY_BEFORE_NAME, _DAY_AFTER_NAME, _EAST_ASIAN_DATE:
        pattern = _NO_NUMBER_BEFORE_DATE + form + _TIME_OF_DAY + _NO_NUMBER_AFTER_DATE
        for found in re.finditer(pattern, text):
            if date := written_date(found[0]):
                yield found[0], date


def without_time_of_day(words: str) -> str:
    return re.sub(_TIME_OF_DAY + r"\Z", "", words)


def _date_in_digits(found: re.Match[str]) -> WrittenDate | None:
    """Read a match of `_DATE_IN_DIGITS`, in each order that its numbers may have."""
    first, middle, last = found.group("first", "middle", "last")
    if len(first) == 4:
        return _unambiguous(_iso_date(year=first, month=middle, day=last, time=found))
    if len(last) == 1:  # such as a version
        return None
    day_first = _iso_date(year=last, month=middle, day=first, time=found)
    if found["mark"] == ".":  # nobody puts the month first with points
        return _unambiguous(day_first)
    month_first = _iso_date(year=last, month=first, day=middle, time=found)
    if day_first is None and month_first is None:
        return None
    return WrittenDate(day_first, month_first)


def _unambiguous(date: str | None) -> WrittenDate | None:
    return WrittenDate(date, date) if date else None


def _month_number(month: str) -> int:
    """Return the number of a month in digits or words. It is 0 unless a word names just one."""
    if month.isdecimal():
        return int(month)
    start = month.lower()
    numbers = []
    for number, names in enumerate(_MONTHS_IN_LANGUAGES, 1):
        if any(name.startswith(start) for name in names.split()):
            numbers.append(number)
    return numbers[0] if len(numbers) == 1 else 0


def _iso_date(year: str, month: str, day: str, time: re.Match[str]) -> str | None:
    """Write a date as in ISO 8601, or return None if there is no such date.

    `time` is a match that has the groups of `_TIME_OF_DAY`.
    """
    import datetime

    full_year = int(year)
    if len(year) == 2:
        full_year += 2000 if full_year <= _LAST_YEAR_OF_THIS_CENTURY else 1900
    hour = int(time["hour"] or 0)
    minute = int(time["minute"] or 0)
    second = int(time["second"] or 0)
    if time["half"]:
        hour %= 12
        if time["half"].lower() == "pm":
            hour += 12
    try:
        moment = datetime.datetime(full_year, _month_number(month), int(day), hour, minute, second)
    except ValueError:
        return None
    return moment.isoformat(" ").removesuffix(" 00:00:00")
