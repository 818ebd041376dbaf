"""A number as a spreadsheet shows it, by a format code such as `#,##0.00` or `d mmm yyyy`.

The codes are those of ECMA-376, part 1, 18.8.31. Separators and names are the English ones.
"""

from __future__ import annotations

import functools
import operator
import re

# A date whose form depends on the reader's country is written as in ISO 8601, which all read alike.
BUILT_IN_NUMBER_FORMATS = {
    **dict.fromkeys((14, *range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd"),
    **dict.fromkeys((21, 32, 33, 34, 35), "h:mm:ss"),
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    22: "yyyy-mm-dd h:mm",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
}
_FORMAT_TOKEN = (
    r'(?is)"[^"]*"|\\.|[_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]0+|y+|m+|d+|h+|s+'
    r"|(?:[#0]+ +)?[?#0]+/(?:[1-9]\d*|[?#0]+)|[#0?][#0?,]*(?:\.[#0?]*,*)?|\.[#0?]+,*|."
)
_DATE_TOKEN = r"(?i)y+|m+|d+|h+|s+|\[(h+|m+|s+)\]"
_DIGITS_TOKEN = r"[#0?.][#0?,.]*(?<!^\.)"
_FRACTION_TOKEN = r"([#0]+ +)?[?#0]+/(.+)"
_SPACE_BEFORE_FRACTION = r'(?:\\ |" ")(?=[?#0]+/)'
_YEAR_OF_AN_ERA = r"(?i)g+|e"
_FORMAT_CONDITION = r"\[([<>=]+)(-?[\d.]+)\]"
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_SECONDS_OF = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MONTH_NAMES = (
    "January February March April May June July August September October November December"
)
_DAY_NAMES = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_DAY_THAT_NEVER_WAS = 60  # spreadsheets count a 29 February 1900
_LONGEST_FORMAT = 255


def shown_number(value: float, code: str, counts_from_1904: bool = False) -> str:
    if code == "General":  # most cells have it, and it needs no parsing
        return f"{value:.15g}".upper()
    tokens, needs_sign = _section_for(value, _format_sections(code[:_LONGEST_FORMAT]))
    if any(re.fullmatch(_DATE_TOKEN, token) for token in tokens):
        if any(re.fullmatch(_YEAR_OF_AN_ERA, token) for token in tokens):
            tokens = ["yyyy", "-", "mm", "-", "dd"]
        return _shown_date(value, tokens, counts_from_1904)
    amount = _shown_amount(abs(value), tokens).strip()
    is_zero = amount == _shown_amount(0, tokens).strip() if needs_sign else False
    return f"-{amount}" if needs_sign and not is_zero else amount


def exact_value(value: float, code: str, counts_from_1904: bool = False) -> float | str:
    """Return what a cell holds: a date as in ISO 8601, a time as hours, or else the number."""
    units = _date_units(code[:_LONGEST_FORMAT])
    if not units:
        return value
    if units.isdisjoint("ymd"):
        return value * _SECONDS_OF["d"] / _SECONDS_OF["h"]
    form = "yyyy-mm-dd" if units.isdisjoint("hns") else "yyyy-mm-dd hh:mm:ss"
    return shown_number(value, form, counts_from_1904)


@functools.lru_cache(maxsize=256)
def _date_units(code: str) -> set[str]:
    """Return the first letter of each unit of time that a code shows, with "n" for minutes."""
    tokens = _format_sections(code)[0]
    keys = zip(tokens, _with_minutes_as_n(tokens))
    return {key.lstrip("[")[0] for token, key in keys if re.fullmatch(_DATE_TOKEN, token)}


@functools.lru_cache(maxsize=256)
def _format_sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in re.findall(_FORMAT_TOKEN, re.sub(_SPACE_BEFORE_FRACTION, " ", code) or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return [tokens for tokens in sections[:3] if "@" not in tokens] or [["General"]]


def _section_for(value: float, sections: list[list[str]]) -> tuple[list[str], bool]:
    """Choose among the parts between semicolons, and say whether a minus must be added."""
    conditions = [re.search(_FORMAT_CONDITION, "".join(tokens)) for tokens in sections]
    if conditions[0]:
        for tokens, condition in zip(sections, conditions):
            compare = _COMPARISONS.get(condition[1] if condition else "")
            if not (condition and compare) or compare(value, float(condition[2])):
                return tokens, value < 0 and "-" not in map(_literal_of, tokens[:3])
        return ["General"], value < 0
    if value < 0 and len(sections) > 1:
        # Where only a colour marks it as negative, a text needs the sign.
        return sections[1], _marks_of(sections[1]) == _marks_of(sections[0])
    return sections[2 if value == 0 and len(sections) > 2 else 0], value < 0


def _marks_of(tokens: list[str]) -> str:
    """Return what a part shows beside its digits, such as brackets or a currency."""
    marks = (_literal_of(token) for token in tokens if not re.fullmatch(_DIGITS_TOKEN, token))
    return "".join(marks).replace(" ", "")


def _literal_of(token: str) -> str:
    """Return the text that a token shows, if it stands for no part of the value."""
    if token.startswith("[$"):  # a currency and its locale, as in [$€-407]
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":  # a colour, a condition or padding
        return ""
    if token[0] == "\\":
        return token[1:]
    return token.strip('"')


def _shown_amount(value: float, tokens: list[str]) -> str:
    value *= 100 ** tokens.count("%")
    places = [index for index, token in enumerate(tokens) if re.fullmatch(_DIGITS_TOKEN, token)]
    shown = [_literal_of(token) for token in tokens]
    for index, token in enumerate(tokens):
        if token.lower() == "general":
            shown[index] = f"{value:.15g}".upper()
        elif fraction := re.fullmatch(_FRACTION_TOKEN, token):
            shown[index] = _shown_fraction(value, bool(fraction[1]), fraction[2])
        elif re.fullmatch(r"(?i)e[+-]0+", token) and places:
            value, power = _mantissa_and_power(value, tokens[places[0]])
            sign = "-" if power < 0 else token[1].strip("-")
            shown[index] = f"{token[0]}{sign}{abs(power):0{len(token) - 2}}"
    digits = _shown_digits(value, "".join(tokens[index] for index in places)) if places else ""
    for index in reversed(places):  # as in 000-0000, each group takes its share from the right
        share = len(digits) if index == places[0] else len(tokens[index])
        shown[index] = digits[-share:] if share else ""
        digits = digits[:-share]
    return "".join(shown)


def _mantissa_and_power(value: float, pattern: str) -> tuple[float, int]:
    whole, _, decimals = pattern.partition(".")
    power = int(f"{value:.{len(decimals)}e}".partition("e")[2])
    power -= power % max(len(whole), 1)
    return value / 10.0**power, power


def _shown_digits(value: float, pattern: str) -> str:
    """Write a number by a pattern such as `#,##0.0#`. Each comma at its end divides by 1,000."""
    import decimal

    thousands = len(pattern) - len(pattern.rstrip(","))
    whole, point, decimals = pattern.rstrip(",").partition(".")
    exact = decimal.Decimal(f"{value:.15g}") / 1000**thousands
    rounded = exact.quantize(decimal.Decimal(10) ** -len(decimals), decimal.ROUND_HALF_UP)
    before, _, after = f"{rounded:f}".partition(".")
    before = before.lstrip("0").zfill(len(whole.replace(",", "").lstrip("#?")))
    if "," in whole:
        before = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", before)
    after = after.rstrip("0").ljust(decimals.count("0"), "0")
    return before + point + after if after else before


def _shown_fraction(value: float, is_mixed: bool, denominator: str) -> str:
    import fractions

    if denominator[0] in "?#0":
        nearest = fractions.Fraction(value).limit_denominator(10 ** len(denominator) - 1)
        parts = nearest.denominator
    else:
        parts = int(denominator)
    count = round(value * parts)
    if not is_mixed:
        return f"{count}/{parts}"
    whole, rest = divmod(count, parts)
    return f"{whole or ''} {rest}/{parts}".strip() if rest else str(whole)


def _shown_date(days: float, tokens: list[str], counts_from_1904: bool) -> str:
    import datetime

    if days < 0 and any(token.lower() in ("[h]", "[hh]", "[m]", "[mm]") for token in tokens):
        return "-" + _shown_date(-days, tokens, counts_from_1904)
    if counts_from_1904:
        start = datetime.datetime(1904, 1, 1)
    else:
        start = datetime.datetime(1899, 12, 31 if 0 <= days < _DAY_THAT_NEVER_WAS else 30)
    decimals = sum(len(token) - 1 for token in tokens if re.fullmatch(r"\.0+", token))
    seconds = round(days * _SECONDS_OF["d"], decimals)
    moment = start + datetime.timedelta(seconds=seconds)
    has_half_days = any(token.lower() in ("am/pm", "a/p") for token in tokens)
    month = _MONTH_NAMES.split()[moment.month - 1]
    day = _DAY_NAMES.split()[moment.weekday()]
    half = "AM" if moment.hour < 12 else "PM"
    hour = (moment.hour % 12 or 12) if has_half_days else moment.hour
    numbers = {
        "m": moment.month,
        "d": moment.day,
        "h": hour,
        "n": moment.minute,
        "s": moment.second,
    }
    words = {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": day[:3], "dddd": day}
    words.update({"am/pm": half, "a/p": half[0], "yy": f"{moment.year % 100:02}"})
    shown = []
    for token, key in zip(tokens, _with_minutes_as_n(tokens)):
        if key in words:
            shown.append(words[key])
        elif re.fullmatch(r"\.0+", key):
            shown.append(f".{moment.microsecond:06}"[: len(key)])
        elif not re.fullmatch(_DATE_TOKEN, token):
            shown.append(_literal_of(token))
        elif key[0] == "[":  # a duration, which does not start again after a day
            shown.append(f"{int(seconds // _SECONDS_OF[key[1]]):0{len(key) - 2}}")
        else:
            shown.append(f"{numbers.get(key[0], moment.year):0{min(len(key), 2)}}")
    return "".join(shown)


def _with_minutes_as_n(tokens: list[str]) -> list[str]:
    """Return the tokens in lower case. An `m` after hours or before seconds is minutes: an `n`."""
    keys = [token.lower() for token in tokens]
    places = [index for index, key in enumerate(keys) if re.fullmatch(_DATE_TOKEN, key)]
    units = ["", *(keys[index].lstrip("[")[0] for index in places), ""]
    for before, index, after in zip(units, places, units[2:]):
        if keys[index] in ("m", "mm") and (before == "h" or after == "s"):
            keys[index] = "n" * len(keys[index])
    return keys
