"""The words of a text and of a query, as SQLite's FTS5 gets them."""

from __future__ import annotations

import re

# Thai, Chinese, Japanese and Korean, where spaces do not part the words.
_UNSPACED_RUN = "[\u0e01-\u0e4e\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff]+"
_QUERY_WORD = r"[^\s\x00-/:-@\[-`{-\x7f\u2000-\u206f\u3000-\u303f]+"
_WORD_OVER_TWO_LINES = r"\b(\w+)-\n *(\w+)"
_THOUSANDS_COMMA = r",(?<=\d,)(?=\d{3}\b)"
_ACCENTS = "[\u00ad\u0300-\u036f\u05b0-\u05bd\u064b-\u0652]"  # with the soft hyphen and vowel marks
_LETTERS_WITH_STROKES = str.maketrans("łøđ\u0131", "lodi")
_MOST_QUERY_WORDS = 64
_STOP_WORDS = """
a about an and any are as at be been by can could did do does for from had has have how i if in into
is it its many me much my of on or our s should so such than that the their them then there these
they this those to us was we were what when where which who why will with would you your
"""


def searchable(text: str) -> str:
    """Give numbers and letters one form each, and write unspaced scripts as pairs of characters.

    FTS5 then takes off English endings.
    """
    if "-\n" in text:  # it may be one word or two
        text = re.sub(_WORD_OVER_TWO_LINES, r"\1 \2 \1\2", text)
    text = re.sub(_THOUSANDS_COMMA, "", text)
    if text.isascii():
        return text
    import unicodedata

    apart = unicodedata.normalize("NFKD", text.replace("™", " ")).casefold()
    bare = re.sub(_ACCENTS, "", apart).translate(_LETTERS_WITH_STROKES)
    folded = unicodedata.normalize("NFC", bare)
    return re.sub(_UNSPACED_RUN, lambda run: f" {' '.join(_character_pairs(run[0]))} ", folded)


def _character_pairs(run: str) -> list[str]:
    """Return "ab", "bc" and "c" for "abc", so that each character starts one."""
    return [run[start : start + 2] for start in range(len(run))]


def query_words(query: str) -> list[str]:
    """Return the words to look for. None has a quote, so each can be quoted as mere text."""
    words = list(dict.fromkeys(re.findall(_QUERY_WORD, searchable(query).lower())))
    common = _STOP_WORDS.split()
    telling = [word for word in words if word not in common and not _ends_a_pair(word, words)]
    return (telling or words)[:_MOST_QUERY_WORDS]


def _ends_a_pair(word: str, words: list[str]) -> bool:
    return is_one_unspaced_character(word) and any(other[1:] == word for other in words)


def is_one_unspaced_character(word: str) -> bool:
    return len(word) == 1 and not word.isascii() and bool(re.match(_UNSPACED_RUN, word))
