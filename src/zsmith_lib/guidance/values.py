"""Finding a value in what a conversation has told."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ..base.ranking import word_stems

# Only an ASCII letter or digit continues a value, since some scripts put no space around one.
_VALUE_START = r"(?<![a-z0-9])"
_VALUE_END = r"(?![a-z0-9])"
_GAP = r"[ _-]?"  # as in a number that is read out in groups
EMAIL_ADDRESS = r"[\w.+-]+@[\w.-]*\w"
ADDRESS = rf"{EMAIL_ADDRESS}|\w+://\S*[\w/]"  # or a URL
_CODE = r"\b[a-z][a-z_-]*\d[\w-]*\w"  # letters and then digits, as in "T-4410" and not in "10am"
WRITTEN_NUMBER = r"[0-9](?:[.,]?[0-9])*"  # such as 7, 1,250.50 or 31.12.2026
_NUMBER_OF_SEVERAL_DIGITS = r"[0-9](?:[.,]?[0-9])+"
_SIGN_OF_ADDRESS_OR_FILE = r"[@/\\]|\.\w"
WORD_OF_LETTERS = r"[^\W\d_]{2,}"
# Semicolons and line breaks part the records of a list in prose. After the last, commas do.
_RECORD_SEPARATOR = r"[;\n]|, (?!.*[;\n])"


class SeenValues:
    """Says whether a value stands in some texts, however it is spaced or its digits are written."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._text = _folded("\n".join(texts))
        self._numbers = set(_numbers_in(self._text))

    def holds(self, value: str | float) -> bool:
        if not isinstance(value, str):
            return abs(value) in self._numbers or self.holds(str(abs(value)))
        characters = re.sub(_GAP, "", _folded(value).removeprefix("./"))
        if not characters:
            return True
        pattern = _VALUE_START + _GAP.join(map(re.escape, characters)) + _VALUE_END
        return bool(re.search(pattern, self._text))

    def holds_number(self, written: str) -> bool:
        """Say whether a number is there as it is written, or in another notation."""
        return self.holds(written) or not self._numbers.isdisjoint(readings_of(written))


def numbers_written_in(text: str) -> list[str]:
    """List a text's numbers of two or more digits."""
    return re.findall(_NUMBER_OF_SEVERAL_DIGITS, _folded(text))


def codes_in(text: str) -> list[str]:
    """List a text's addresses, and what looks like an id."""
    return re.findall(f"{ADDRESS}|{_CODE}", text, re.ASCII | re.IGNORECASE)


def is_a_description(value: str | float, request: str) -> bool:
    """Say whether a value is several words, or a request's words that were joined like an id."""
    if not isinstance(value, str) or re.search(_SIGN_OF_ADDRESS_OR_FILE, value):
        return False
    if len(re.findall(WORD_OF_LETTERS, value)) < 2:
        return False
    return " " in value or _folded(value) not in _folded(request)


def _folded(text: str) -> str:
    """Give each character one form and one case, for comparing."""
    import unicodedata

    text = re.sub(r"\\[nt]", " ", text)  # in JSON, a line's first word follows an "n"
    return unicodedata.normalize("NFKC", text).casefold()


def _numbers_in(text: str) -> Iterator[float]:
    for written in re.findall(WRITTEN_NUMBER, text):
        yield from readings_of(written)
        yield from map(float, re.split(r"[.,]", written))  # it may be a list, or a date


def readings_of(written: str) -> Iterator[float]:
    """Yield what a number means with a decimal point, and with a decimal comma."""
    for decimal_mark, group_mark in (".", ","), (",", "."):
        mark_without_three_digits = rf"[{group_mark}](?![0-9]{{3}}(?![0-9]))"
        if re.search(mark_without_three_digits, written) or written.count(decimal_mark) > 1:
            continue
        if written.startswith("0" + group_mark):  # 0.125 is never 125
            continue
        yield float(written.replace(group_mark, "").replace(decimal_mark, "."))


def unnamed_pick(value: str | float, result: str, request: str) -> str:
    """Return the record that a value was picked from, if nothing in the request points to it.

    That is so where a result lists several records, and no word that only this one has is in the
    request. In any other case, return "".
    """
    separator = r"[{}]" if "{" in result else _RECORD_SEPARATOR
    parts = re.split(separator, result)
    records = [part.strip(" ,[]") for part in parts if len(word_stems(part)) > 1]
    holders = [record for record in records if SeenValues([record]).holds(value)]
    if len(holders) != 1 or len(records) < 2:
        return ""
    picked = holders[0]
    own_stems = set(word_stems(picked))
    for record in records:
        if record != picked:
            own_stems.difference_update(word_stems(record))
    return picked if own_stems.isdisjoint(word_stems(request)) else ""
