"""A number as a spreadsheet shows it, by a format code such as `#,##0.00` or `d mmm yyyy`.

The codes are those of ECMA-376, part 1, 18.8.31. Separators and names are the English ones.
"""

from __future__ import annotations

import functools
import operator
import re

# By their ids. A date whose form depends on the reader's country is written as in ISO 8601, which
# all read alike.
_LOCAL_DATE_FORMATS = (14, 27, 28, 29, 30, 31, 36, 50, 51, 52, 53, 54, 55, 56, 57, 58)
_LOCAL_TIME_FORMATS = (21, 32, 33, 34, 35)
_WHOLE_MONEY_FORMATS = (5, 6, 37, 38, 41, 42)
_MONEY_FORMATS = (7, 8, 39, 40, 43, 44)
BUILT_IN_NUMBER_FORMATS = {
    **dict.fromkeys(_LOCAL_DATE_FORMATS, "yyyy-mm-dd"),
    **dict.fromkeys(_LOCAL_TIME_FORMATS, "h:mm:ss"),
    **dict.fromkeys(_WHOLE_MONEY_FORMATS, "#,##0;(#,##0)"),
    **dict.fromkeys(_MONEY_FORMATS, "#,##0.00;(#,##0.00)"),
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
    r'(?is)"[^"]*"|\\.'  # a text, or an escaped character
    r"|[_*]."  # padding
    r"|\[[^\]]*\]"  # a colour, a condition, a currency or a duration
    r"|general|am/pm|a/p"
    r"|e[+-]0+"  # an exponent
    r"|y+|m+|d+|h+|s+"
    r"|(?:[#0]+ +)?[?#0]+/(?:[1-9]\d*|[?#0]+)"  # a fraction, such as # ?/8
    r"|[#0?][#0?,]*(?:\.[#0?]*,*)?|\.[#0?]+,*"  # digits, such as #,##0.00 or .0
    r"|."
)
_DATE_TOKEN = r"(?i)y+|m+|d+|h+|s+|\[(h+|m+|s+)\]"
_DIGITS_TOKEN = r"[#0?.][#0?,.]*(?<!^\.)"  # but not a lone point
_FRACTION_TOKEN = r"(?P<whole>[#0]+ +)?[?#0]+/(?P<denominator>.+)"
_EXPONENT_TOKEN = r"(?i)e[+-]0+"
_SPLIT_SECOND_TOKEN = r"\.0+"
_SPACE_BEFORE_FRACTION = r'(?:\\ |" ")(?=[?#0]+/)'  # an escaped or a quoted one
_YEAR_OF_AN_ERA = r"(?i)g+|e"  # as in the Japanese calendar
_FORMAT_CONDITION = r"\[(?P<operator>[<>=]+)(?P<limit>-?[\d.]+)\]"  # such as [>=1000]
_BETWEEN_THOUSANDS = r"(?<=\d)(?=(\d{3})+$)"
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
_NUMBER_SECTIONS = 3  # for positive numbers, negative ones and zero; a fourth is for texts


def shown_number(value: float, code: str, counts_from_1904: bool = False) -> str:
    """Return the text that a cell with this value and format code shows."""
    if code == "General":  # most cells have it, and it needs no parsing
        return _in_general_format(value)
    sections = _format_sections(code[:_LONGEST_FORMAT])
    tokens, needs_sign = _section_for(value, sections)
    if any(re.fullmatch(_DATE_TOKEN, token) for token in tokens):
        if any(re.fullmatch(_YEAR_OF_AN_ERA, token) for token in tokens):
            tokens = ["yyyy", "-", "mm", "-", "dd"]
        return _shown_date(value, tokens, counts_from_1904)
    amount = _shown_amount(abs(value), tokens).strip()
    if not needs_sign:
        return amount
    rounds_to_zero = amount == _shown_amount(0, tokens).strip()
    return amount if rounds_to_zero else f"-{amount}"


def exact_value(value: float, code: str, counts_from_1904: bool = False) -> float | str:
    """Return what a cell holds: a date as in ISO 8601, a time as hours, or else the number."""
    units = _date_units(code[:_LONGEST_FORMAT])
    if not units:
        return value
    if units.isdisjoint("ymd"):
        return value * _SECONDS_OF["d"] / _SECONDS_OF["h"]
    form = "yyyy-mm-dd" if units.isdisjoint("hns") else "yyyy-mm-dd hh:mm:ss"
    return shown_number(value, form, counts_from_1904)


def _in_general_format(value: float) -> str:
    """Write a number with the 15 digits that a spreadsheet keeps."""
    return f"{value:.15g}".upper()


@functools.lru_cache(maxsize=256)
def _date_units(code: str) -> set[str]:
    """Return the first letter of each unit of time that a code shows, with "n" for minutes."""
    tokens = _format_sections(code)[0]
    units = set()
    for token, key in zip(tokens, _with_minutes_as_n(tokens)):
        if re.fullmatch(_DATE_TOKEN, token):
            units.add(_unit_letter(key))
    return units


def _unit_letter(key: str) -> str:
    """Return "h" for "hh" and for "[h]"."""
    return key.lstrip("[")[0]


@functools.lru_cache(maxsize=256)
def _format_sections(code: str) -> list[list[str]]:
    """Split a code at its semicolons, and return the tokens of each part that is for numbers."""
    code = re.sub(_SPACE_BEFORE_FRACTION, " ", code) or "General"
    sections: list[list[str]] = [[]]
    for token in re.findall(_FORMAT_TOKEN, code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    # An "@" stands for a cell's text.
    for_numbers = [tokens for tokens in sections[:_NUMBER_SECTIONS] if "@" not in tokens]
    return for_numbers or [["General"]]


def _section_for(value: float, sections: list[list[str]]) -> tuple[list[str], bool]:
    """Choose among the parts between semicolons, and say whether a minus must be added."""
    conditions = [re.search(_FORMAT_CONDITION, "".join(tokens)) for tokens in sections]
    if conditions[0]:
        for tokens, condition in zip(sections, conditions):
            if _meets_format_condition(value, condition):
                # A minus of its own may follow a colour and the condition.
                has_own_minus = "-" in map(_literal_of, tokens[:3])
                return tokens, value < 0 and not has_own_minus
        return ["General"], value < 0
    if value < 0 and len(sections) > 1:
        # Where only a colour marks it as negative, a text needs the sign.
        return sections[1], _marks_of(sections[1]) == _marks_of(sections[0])
    if value == 0 and len(sections) > 2:
        return sections[2], False
    return sections[0], value < 0


def _meets_format_condition(value: float, condition: re.Match[str] | None) -> bool:
    """Say whether a part applies to a value. One without a valid condition takes any."""
    if not condition or condition["operator"] not in _COMPARISONS:
        return True
    compare = _COMPARISONS[condition["operator"]]
    return bool(compare(value, float(condition["limit"])))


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
    """Write a number that is not negative and no date."""
    value *= 100 ** tokens.count("%")
    places = [index for index, token in enumerate(tokens) if re.fullmatch(_DIGITS_TOKEN, token)]
    shown = [_literal_of(token) for token in tokens]
    for index, token in enumerate(tokens):
        if token.lower() == "general":
            shown[index] = _in_general_format(value)
        elif fraction := re.fullmatch(_FRACTION_TOKEN, token):
            shown[index] = _shown_fraction(value, bool(fraction["whole"]), fraction["denominator"])
        elif re.fullmatch(_EXPONENT_TOKEN, token) and places:
            value, power = _mantissa_and_power(value, tokens[places[0]])
            shown[index] = _shown_exponent(power, token)
    if not places:
        return "".join(shown)
    pattern = "".join(tokens[index] for index in places)
    digits = _shown_digits(value, pattern)
    # As in 000-0000, each group takes its share from the right, and the first takes the rest.
    for index in reversed(places[1:]):
        share = len(tokens[index])
        shown[index] = digits[-share:]
        digits = digits[:-share]
    shown[places[0]] = digits
    return "".join(shown)


def _mantissa_and_power(value: float, pattern: str) -> tuple[float, int]:
    """Split a number for an exponent. With a pattern such as `##0.0`, that is a multiple of 3."""
    whole, _, decimals = pattern.partition(".")
    scientific = f"{value:.{len(decimals)}e}"
    power = int(scientific.partition("e")[2])
    power -= power % max(len(whole), 1)
    return value / 10.0**power, power


def _shown_exponent(power: int, token: str) -> str:
    """Write an exponent by a token such as `E+00`. With `E-00`, a positive one has no sign."""
    letter = token[0]
    digits = str(abs(power)).zfill(token.count("0"))
    if power < 0:
        return f"{letter}-{digits}"
    sign = "+" if "+" in token else ""
    return f"{letter}{sign}{digits}"


def _shown_digits(value: float, pattern: str) -> str:
    """Write a number by a pattern such as `#,##0.0#`. Each comma at its end divides by 1,000."""
    import decimal

    thousands = len(pattern) - len(pattern.rstrip(","))
    whole, point, decimals = pattern.rstrip(",").partition(".")
    exact = decimal.Decimal(f"{value:.15g}") / 1000**thousands
    last_place = decimal.Decimal(10) ** -len(decimals)
    rounded = exact.quantize(last_place, decimal.ROUND_HALF_UP)
    before, _, after = f"{rounded:f}".partition(".")
    # A "0" always shows a digit. A "#" or a "?" shows none that is a needless zero.
    least_digits = len(whole.replace(",", "").lstrip("#?"))
    before = before.lstrip("0").zfill(least_digits)
    if "," in whole:
        before = re.sub(_BETWEEN_THOUSANDS, ",", before)
    after = after.rstrip("0").ljust(decimals.count("0"), "0")
    return before + point + after if after else before


def _shown_fraction(value: float, is_mixed: bool, denominator: str) -> str:
    """Write "7/4", or "1 3/4" if it `is_mixed`. The denominator is fixed, or a pattern: "??"."""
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
    if not rest:
        return str(whole)
    if not whole:
        return f"{rest}/{parts}"
    return f"{whole} {rest}/{parts}"


def _shown_date(days: float, tokens: list[str], counts_from_1904: bool) -> str:
    """Write a date, a time or a duration, which a spreadsheet holds as a number of days."""
    import datetime

    keys = _with_minutes_as_n(tokens)
    if days < 0 and any(key in ("[h]", "[hh]", "[m]", "[mm]") for key in keys):
        return "-" + _shown_date(-days, tokens, counts_from_1904)
    if counts_from_1904:
        start = datetime.datetime(1904, 1, 1)
    elif 0 <= days < _DAY_THAT_NEVER_WAS:
        start = datetime.datetime(1899, 12, 31)
    else:
        start = datetime.datetime(1899, 12, 30)
    decimals = sum(key.count("0") for key in keys if re.fullmatch(_SPLIT_SECOND_TOKEN, key))
    seconds = round(days * _SECONDS_OF["d"], decimals)
    moment = start + datetime.timedelta(seconds=seconds)
    hour = moment.hour
    if "am/pm" in keys or "a/p" in keys:
        hour = hour % 12 or 12
    numbers = {
        "m": moment.month,
        "d": moment.day,
        "h": hour,
        "n": moment.minute,
        "s": moment.second,
    }
    month = _MONTH_NAMES.split()[moment.month - 1]
    weekday = _DAY_NAMES.split()[moment.weekday()]
    half = "AM" if moment.hour < 12 else "PM"
    words = {
        "yy": f"{moment.year % 100:02}",
        "mmm": month[:3],
        "mmmm": month,
        "mmmmm": month[0],
        "ddd": weekday[:3],
        "dddd": weekday,
        "am/pm": half,
        "a/p": half[0],
    }
    shown = []
    for token, key in zip(tokens, keys):
        if key in words:
            shown.append(words[key])
        elif re.fullmatch(_SPLIT_SECOND_TOKEN, key):
            shown.append(f".{moment.microsecond:06}"[: len(key)])
        elif not re.fullmatch(_DATE_TOKEN, token):
            shown.append(_literal_of(token))
        elif key[0] == "[":  # a duration, which does not start again after a day
            letters = key.strip("[]")
            count = int(seconds // _SECONDS_OF[letters[0]])
            shown.append(str(count).zfill(len(letters)))
        elif key[0] in numbers:
            shown.append(str(numbers[key[0]]).zfill(min(len(key), 2)))
        else:
            shown.append(f"{moment.year:04}")
    return "".join(shown)


def _with_minutes_as_n(tokens: list[str]) -> list[str]:
    """Return the tokens in lower case. An `m` after hours or before seconds is minutes: an `n`."""
    keys = [token.lower() for token in tokens]
    places = [index for index, key in enumerate(keys) if re.fullmatch(_DATE_TOKEN, key)]
    units = [_unit_letter(keys[index]) for index in places]
    units_before = ["", *units]
    units_after = [*units[1:], ""]
    for index, before, after in zip(places, units_before, units_after):
        is_beside_a_time = before == "h" or after == "s"
        if keys[index] in ("m", "mm") and is_beside_a_time:
            keys[index] = keys[index].replace("m", "n")
    return keys
