"""Dates as people write them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...base.records import Record

_TIME_OF_DAY = (
    r"(?:[T ,]+(?:at |um |à )?(\d{1,2}):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([AaPp][Mm])?"
    r"(?:Z|[-+]00:?00)?)?"
)
_DATE_IN_DIGITS = r"(\d{4}|\d{1,2})([-./])(\d{1,2})\2(\d{4}|\d{1,2})"
_DAY_BEFORE_NAME = (
    r"(\d{1,2})(?:st|nd|rd|th|er|\.)?(?:[-/ ]| de | of )?([^\W\d]{3,})\.?,?(?:[-/ ]| de )?"
    r"(\d{4}|\d\d)"
)
_EAST_ASIAN_DATE = r"(\d{4}) ?[年년] ?(\d{1,2}) ?[月월] ?(\d{1,2}) ?[日일]"
_DAY_AFTER_NAME = r"([^\W\d]{3,})\.? (\d{1,2})(?:st|nd|rd|th)?,? (\d{4})"
_WEEKDAY = r"(?:[^\W\d]+, )?"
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
    """What a text means if its day comes first, and if its month does. None if it cannot.

    Each is as in ISO 8601: "2026-03-05", or "2026-03-05 14:30:00".
    """

    day_first: str | None
    month_first: str | None


def written_date(text: str) -> WrittenDate | None:
    if found := re.fullmatch(_DATE_IN_DIGITS + _TIME_OF_DAY, text):
        first, mark, second, third, *time = found.groups()
        if len(first) == 4:
            date = _unambiguous(_iso_date(first, int(second), third, time))
        elif len(third) == 1:  # such as a version
            return None
        elif mark == ".":  # nobody puts the month first with points
            date = _unambiguous(_iso_date(third, int(second), first, time))
        else:
            date = WrittenDate(
                _iso_date(third, int(second), first, time),
                _iso_date(third, int(first), second, time),
            )
    elif found := re.fullmatch(_WEEKDAY + _DAY_BEFORE_NAME + _TIME_OF_DAY, text):
        day, month, year, *time = found.groups()
        date = _unambiguous(_iso_date(year, _month_number(month), day, time))
    elif found := re.fullmatch(_WEEKDAY + _DAY_AFTER_NAME + _TIME_OF_DAY, text):
        month, day, year, *time = found.groups()
        date = _unambiguous(_iso_date(year, _month_number(month), day, time))
    elif found := re.fullmatch(_EAST_ASIAN_DATE + _TIME_OF_DAY, text):
        year, month, day, *time = found.groups()
        date = _unambiguous(_iso_date(year, int(month), day, time))
    else:
        return None
    return date if any(date) else None


def dates_in(text: str) -> Iterator[tuple[str, WrittenDate]]:
    """Yield each date in a text, with its words. It has the time of day if that follows."""
    for form in _DATE_IN_DIGITS, _DAY_BEFORE_NAME, _DAY_AFTER_NAME, _EAST_ASIAN_DATE:
        for found in re.finditer(rf"(?<!\d)(?<!\d[./]){form}{_TIME_OF_DAY}(?![./:]?\d)", text):
            if date := written_date(found[0]):
                yield found[0], date


def without_time_of_day(words: str) -> str:
    return re.sub(_TIME_OF_DAY + r"\Z", "", words)


def _unambiguous(date: str | None) -> WrittenDate:
    return WrittenDate(date, date)


def _month_number(name: str) -> int:
    """Return 0 for a word that names no month, or several."""
    numbers = [
        number
        for number, names in enumerate(_MONTHS_IN_LANGUAGES, 1)
        if any(each.startswith(name.lower()) for each in names.split())
    ]
    return numbers[0] if len(numbers) == 1 else 0


def _iso_date(year: str, month: int, day: str, time: list[str]) -> str | None:
    import datetime

    full_year = int(year)
    if len(year) == 2:
        full_year += 2000 if full_year <= _LAST_YEAR_OF_THIS_CENTURY else 1900
    hours, minutes, seconds, half = time
    hour = int(hours or 0)
    if half:
        hour = hour % 12 + (12 if half.lower() == "pm" else 0)
    try:
        clock = hour, int(minutes or 0), int(seconds or 0)
        moment = datetime.datetime(full_year, month, int(day), *clock)
    except ValueError:
        return None
    return moment.isoformat(" ").removesuffix(" 00:00:00")
