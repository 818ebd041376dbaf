"""The names and numbers in an answer, and whether some texts have them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ...base.records import Record
from ...guidance.values import WORD_OF_LETTERS, WRITTEN_NUMBER, SeenValues, readings_of
from ..search.terms import searchable, words_in

_SENTENCE = (
    r"\S.*?(?:"
    r"[.!?](?<![A-Z]\.)[\"')\u201d]*"  # a stop that ends no initial, and any closing marks,
    r"(?= +[^a-z0-9 ])"  # unless a small letter or a digit follows
    r"|[\u3002\uff01\uff1f]"  # a Chinese or Japanese stop
    r"|$)"
)
_LIST_MARK = r"^(?:[-*>#]+ +|\d{1,2}[.)] +)+"  # such as "- ", "## " or "2) "
_CLAIMED_FILE = r"[\w-]+\.(?:pdf|docx?|xlsx?|pptx?|txt|md|csv|eml|html?)\b"
_ENDS_WITHIN_A_CLAUSE = r"\w[^:|]*$"  # a colon or a table's cell starts a new one
_SPACED_NUMBER = r"[0-9]{1,3}(?:[\s'\u2019][0-9]{3})+(?:[.,][0-9]+)?"  # 1 250 000 or 1'250.50
_SCALE_WORD = r" ?(k|m|bn|mio|mrd|thousand|tausend|[mb]illi\w+)\b"
_SCALES = (1e3, 1e6, 1e9)
_LEAST_ROUNDED_TO_WHOLE = 100  # a smaller whole number must be there exactly
_LONGEST_INFLECTION = 3  # letters by which two forms of a word differ
_SHORTEST_INFLECTED = 4  # letters that they share


class Claim(Record):
    """A word or number of an answer that its sources should have.

    Args:
        kind: "number", "file", "name", or "opener" for a word that may have its capital only
            because it starts a sentence.
        text: The word or number.
        sentence: The sentence that it stands in.
    """

    kind: str
    text: str
    sentence: str


def sentences_of(text: str) -> list[str]:
    """Split a text into sentences, each within a line."""
    return re.findall(_SENTENCE, text, re.MULTILINE)


def claims_in(text: str) -> Iterator[Claim]:
    """Yield the file names, numbers and capitalised words of a text."""
    for line in text.split("\n"):
        prose = re.sub(_LIST_MARK, "", line.strip())
        for sentence in sentences_of(prose):
            yield from _claims_in_sentence(sentence)


def _claims_in_sentence(sentence: str) -> Iterator[Claim]:
    for file in re.findall(_CLAIMED_FILE, sentence):
        yield Claim("file", file, sentence)
    for number in re.findall(WRITTEN_NUMBER, sentence):
        yield Claim("number", number, sentence)
    for found in re.finditer(WORD_OF_LETTERS, sentence):
        word = found[0]
        if word[0].isupper():
            preceding = sentence[: found.start()]
            kind = "name" if re.search(_ENDS_WITHIN_A_CLAUSE, preceding) else "opener"
            yield Claim(kind, word, sentence)


class KnownText:
    """Says whether some texts have a claim, however it is spelt, inflected or rounded."""

    def __init__(self, texts: Iterable[str]) -> None:
        whole = "\n".join(texts)
        self._values = SeenValues([whole])
        self._words = set(words_in(searchable(whole)))
        self._stems: set[str] = set()
        for word in self._words:
            self._stems.update(_stems_of(word))
        self._written = set(re.findall(WRITTEN_NUMBER, whole))
        self._numbers: set[float] = set()
        for written in self._written:
            readings = list(readings_of(written))
            if not readings:  # it is a list or a date, so each part is a number
                readings = [float(part) for part in re.split("[.,]", written)]
            self._numbers.update(readings)
        for grouped in re.findall(_SPACED_NUMBER, whole):
            ungrouped = re.sub(r"[^0-9.,]", "", grouped)
            self._numbers.update(readings_of(ungrouped))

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
        scaled = []
        for scale in _SCALES:
            scaled += [number / scale for number in self._numbers if number >= scale]
        return any(_is_rounded_from(number, scaled) for number in readings_of(claim.text))

    def _has_number(self, written: str) -> bool:
        """Say whether the texts have a number, or one that rounds to it.

        Unlike a word, a number is not found within another: 25 is not in 1,250 or in 2.25.
        """
        if written in self._written:  # such as a date or a clause's number
            return True
        for number in readings_of(written):
            if number in self._numbers:
                return True
            has_decimals = number % 1 != 0
            is_exact_enough = has_decimals or number >= _LEAST_ROUNDED_TO_WHOLE
            if is_exact_enough and _is_rounded_from(number, self._numbers):
                return True
        return False


def _is_rounded_from(number: float, exact: Iterable[float]) -> bool:
    """Say whether any of the exact numbers gives this one, when rounded to as many decimals."""
    decimals = len(f"{number:.15g}".partition(".")[2])
    return any(round(each, decimals) == number for each in exact)


def _stems_of(word: str) -> list[str]:
    """List a word, and what is left of it without each ending that it may have."""
    shortest = max(len(word) - _LONGEST_INFLECTION, _SHORTEST_INFLECTED)
    shortened = [word[:length] for length in range(shortest, len(word))]
    return [word, *shortened]
