"""The names and numbers in an answer, and whether some texts have them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ...base.records import Record
from ...guidance.values import SeenValues, readings_of
from ..search.terms import searchable, words_in

_SENTENCE = r"\S.*?(?:[.!?](?<![A-Z]\.)[\"')\u201d]*(?= +[^a-z0-9 ])|[\u3002\uff01\uff1f]|$)"
_LIST_MARK = r"^(?:[-*>#]+ +|\d{1,2}[.)] +)+"
_CLAIMED_NUMBER = r"[0-9](?:[.,]?[0-9])*"
_CLAIMED_FILE = r"[\w-]+\.(?:pdf|docx?|xlsx?|pptx?|txt|md|csv|eml|html?)\b"
_SPACED_NUMBER = r"[0-9]{1,3}(?:[\s'\u2019][0-9]{3})+(?:[.,][0-9]+)?"
_SCALE_WORD = r" ?(k|m|bn|mio|mrd|thousand|tausend|[mb]illi\w+)\b"
_SCALES = (1e3, 1e6, 1e9)
_LEAST_ROUNDED_TO_WHOLE = 100
_LONGEST_INFLECTION = 3  # letters by which two forms of a word differ
_SHORTEST_INFLECTED = 4


class Claim(Record):
    """A "number", a "file", a "name", or an "opener", whose capital may only start a sentence."""

    kind: str
    text: str
    sentence: str


def sentences_of(text: str) -> list[str]:
    """Split a text into sentences, each within a line."""
    return re.findall(_SENTENCE, text, re.MULTILINE)


def claims_in(text: str) -> Iterator[Claim]:
    for line in text.split("\n"):
        for sentence in sentences_of(re.sub(_LIST_MARK, "", line.strip())):
            for file in re.findall(_CLAIMED_FILE, sentence):
                yield Claim("file", file, sentence)
            for number in re.findall(_CLAIMED_NUMBER, sentence):
                yield Claim("number", number, sentence)
            for word in re.finditer(r"[^\W\d_]{2,}", sentence):
                if word[0][0].isupper():
                    is_first = not re.search(r"\w[^:|]*$", sentence[: word.start()])
                    yield Claim("opener" if is_first else "name", word[0], sentence)


class KnownText:
    """Says whether some texts have a claim, however it is spelt, inflected or rounded."""

    def __init__(self, texts: Iterable[str]) -> None:
        whole = "\n".join(texts)
        self._values = SeenValues([whole])
        self._words = set(words_in(searchable(whole)))
        self._stems = {stem for word in self._words for stem in _stems_of(word)}
        self._written = set(re.findall(_CLAIMED_NUMBER, whole))
        self._numbers: set[float] = set()
        for written in self._written:
            parts = map(float, re.split("[.,]", written))  # of a list or a date, if it is no number
            self._numbers.update(list(readings_of(written)) or parts)
        for grouped in re.findall(_SPACED_NUMBER, whole):
            self._numbers.update(readings_of(re.sub(r"[^0-9.,]", "", grouped)))

    def has(self, claim: Claim) -> bool:
        if claim.kind == "file":
            return self._values.holds(claim.text)
        if claim.kind == "number":
            return self._has_number(claim.text) or self._has_in_millions(claim)
        return all(map(self._has_word, words_in(claim.text)))

    def _has_word(self, word: str) -> bool:
        return word in self._stems or not self._words.isdisjoint(_stems_of(word))

    def _has_in_millions(self, claim: Claim) -> bool:
        """Say whether a number stands for a large one, as in "2.5 million"."""
        if not re.search(re.escape(claim.text) + _SCALE_WORD, claim.sentence, re.IGNORECASE):
            return False
        scaled = [each / scale for each in self._numbers for scale in _SCALES if each >= scale]
        return any(_is_rounded_from(number, scaled) for number in readings_of(claim.text))

    def _has_number(self, written: str) -> bool:
        """Unlike a word, a number is not found within another: 25 is not in 1,250 or in 2.25."""
        if written in self._written:  # such as a date or a clause's number
            return True
        for number in readings_of(written):
            if number in self._numbers:
                return True
            is_exact_enough = number % 1 or number >= _LEAST_ROUNDED_TO_WHOLE
            if is_exact_enough and _is_rounded_from(number, self._numbers):
                return True
        return False


def _is_rounded_from(number: float, exact: Iterable[float]) -> bool:
    decimals = len(f"{number:.15g}".partition(".")[2])
    return any(round(each, decimals) == number for each in exact)


def _stems_of(word: str) -> list[str]:
    shortest = max(len(word) - _LONGEST_INFLECTION, _SHORTEST_INFLECTED)
    return [word, *(word[:length] for length in range(shortest, len(word)))]
