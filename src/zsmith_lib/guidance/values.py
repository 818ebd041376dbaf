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
ADDRESS = rf"{EMAIL_ADDRESS}|\w+://\S*[\w/]"
_CODE = r"\b[a-z][a-z_-]*\d[\w-]*\w"  # letters and then digits, as in "T-4410" and not in "10am"


class SeenValues:
    """Says whether a value stands in some texts, however it is spaced or its digits are written."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._text = _folded("\n".join(texts))
        self._numbers = set(_numbers_in(self._text))

    def holds(self, value: str | float) -> bool:
        if not isinstance(value, str):
            return abs(value) in self._numbers or self.holds(str(abs(value)))
        characters = re.sub(_GAP, "", _folded(value).removeprefix("./"))
        pattern = _VALUE_START + _GAP.join(map(re.escape, characters)) + _VALUE_END
        return not characters or bool(re.search(pattern, self._text))

    def holds_number(self, written: str) -> bool:
        return self.holds(written) or not self._numbers.isdisjoint(readings_of(written))


def numbers_written_in(text: str) -> list[str]:
    """List a text's numbers of two or more digits."""
    return re.findall(r"[0-9](?:[.,]?[0-9])+", _folded(text))


def codes_in(text: str) -> list[str]:
    """List a text's addresses, and what looks like an id."""
    return re.findall(f"{ADDRESS}|{_CODE}", text, re.ASCII | re.IGNORECASE)


def is_a_description(value: str | float, request: str) -> bool:
    """Say whether a value is several words, or a request's words that were joined like an id."""
    if not isinstance(value, str) or re.search(r"[@/\\]|\.\w", value):  # an address or a file
        return False
    has_words = len(re.findall(r"[^\W\d_]{2,}", value)) > 1
    return has_words and (" " in value or _folded(value) not in _folded(request))


def _folded(text: str) -> str:
    import unicodedata

    text = re.sub(r"\\[nt]", " ", text)  # in JSON, a line's first word follows an "n"
    return unicodedata.normalize("NFKC", text).casefold()


def _numbers_in(text: str) -> Iterator[float]:
    for written in re.findall(r"[0-9](?:[.,]?[0-9])*", text):
        yield from readings_of(written)
        yield from map(float, re.split(r"[.,]", written))  # it may be a list, or a date


def readings_of(written: str) -> Iterator[float]:
    """Yield what a number means with a decimal point, and with a decimal comma."""
    for decimal_mark, group_mark in (".", ","), (",", "."):
        is_grouped_right = not re.search(rf"[{group_mark}](?![0-9]{{3}}(?![0-9]))", written)
        if is_grouped_right and written.count(decimal_mark) <= 1:
            yield float(written.replace(group_mark, "").replace(decimal_mark, "."))


def unnamed_pick(value: str | float, result: str, request: str) -> str:
    """Return the record that a value was picked from, if nothing in the request points to it.

    That is so where a result lists several, and this one has no word of the request to itself.
    """
    parts = re.split(r"[{}]" if "{" in result else r"[;\n]|, (?!.*[;\n])", result)
    records = [part.strip(" ,[]") for part in parts if len(word_stems(part)) > 1]
    picked = [record for record in records if SeenValues([record]).holds(value)]
    if len(picked) != 1 or len(records) < 2:
        return ""
    others = {stem for record in records if record not in picked for stem in word_stems(record)}
    own = set(word_stems(picked[0])) - others
    return picked[0] if own.isdisjoint(word_stems(request)) else ""
