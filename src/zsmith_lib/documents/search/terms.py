"""The words of a text and of a query, as SQLite's FTS5 gets them."""

from __future__ import annotations

import re

# Thai, Chinese, Japanese and Korean, where spaces do not part the words.
_UNSPACED_RUN = "[\u0e01-\u0e4e\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff]+"
# All but white space, and the punctuation of ASCII, of typography, and of Chinese and Japanese.
_QUERY_WORD = r"[^\s\x00-/:-@\[-`{-\x7f\u2000-\u206f\u3000-\u303f]+"
_WORD_OVER_TWO_LINES = r"\b(\w+)-\n *(\w+)"
_GROUPED_NUMBER = r"(?<![\d,])\d{1,3}(?:,\d{3})+(?![\d,]\d|\d)"  # such as 1,250,000
_ACCENTS = "[\u00ad\u0300-\u036f\u05b0-\u05bd\u064b-\u0652]"  # with the soft hyphen and vowel marks
_PLAIN_LETTERS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "\u0131": "i", "œ": "oe", "æ": "ae"})
# How these are written where a keyboard lacks them.
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_WORD_TO_SPELL_OUT = r"\b\w*[äöüøå]\w*"
_MOST_QUERY_WORDS = 64
_SHORTEST_CODE = 5  # letters and digits
_WORDS_BEFORE_A_YEAR = 2  # as in "3 March 2026"
_STOP_WORDS = """
a about an and any are as at be been by can could did do does for from had has have how i if in into
is it its many me much my of on or our s should so such than that the their them then there these
they this those to us was we were what when where which who why will with would you your
"""


def searchable(text: str) -> str:
    """Return a text as it is indexed: in one form, followed by its words' second spellings.

    FTS5 then takes off English endings.
    """
    return f"{_in_one_form(text)} {_in_one_form(_second_spellings(text))}"


def _in_one_form(text: str) -> str:
    """Give numbers and letters one form each, and write unspaced scripts as pairs of characters."""
    if "-\n" in text:  # it may be one word or two
        text = re.sub(_WORD_OVER_TWO_LINES, r"\1 \2 \1\2", text)
    if "," in text:
        text = re.sub(_GROUPED_NUMBER, lambda number: number[0].replace(",", ""), text)
    if text.isascii():
        return text
    import unicodedata

    apart = unicodedata.normalize("NFKD", text.replace("™", " ")).casefold()
    bare = re.sub(_ACCENTS, "", apart).translate(_PLAIN_LETTERS)
    folded = unicodedata.normalize("NFC", bare)
    return re.sub(_UNSPACED_RUN, _as_character_pairs, folded)


def _second_spellings(text: str) -> str:
    """Return "mueller" for "Müller", and "120 450" for "120,450", which may be a list."""
    spellings = []
    if "," in text:
        for number in re.findall(_GROUPED_NUMBER, text):
            if not number.endswith("000"):
                spellings.append(number.replace(",", " "))
    if not text.isascii():
        import unicodedata

        words = re.findall(_WORD_TO_SPELL_OUT, unicodedata.normalize("NFC", text).lower())
        spellings += [word.translate(_SPELT_OUT) for word in words]
    return " ".join(spellings)


def _as_character_pairs(found: re.Match[str]) -> str:
    """Return " ab bc c " for "abc", so that each character starts a word."""
    run = found[0]
    pairs = [run[start : start + 2] for start in range(len(run))]
    return f" {' '.join(pairs)} "


def words_in(text: str) -> list[str]:
    """Return a text's words in order. None has a quote, so each can be quoted as mere text."""
    return re.findall(_QUERY_WORD, _in_one_form(text).lower())


def query_words(query: str) -> list[str]:
    """Return the words to look for."""
    spellings = [word for word in words_in(_second_spellings(query)) if not word.isdigit()]
    words = list(dict.fromkeys(words_in(query) + spellings))  # each once
    wanted = telling_words(words) or words
    return wanted[:_MOST_QUERY_WORDS]


def telling_words(words: list[str]) -> list[str]:
    """Leave out the stop words, and each lone character that only ends a pair."""
    common = _STOP_WORDS.split()
    uncommon = [word for word in words if word not in common]
    return [word for word in uncommon if not _ends_a_pair(word, words)]


def exact_phrases(query: str) -> list[str]:
    """Return what a passage may have word for word: the query, and each code or date in it."""
    phrases = []
    whole = words_in(query)
    if 1 < len(whole) <= _MOST_QUERY_WORDS:
        phrases.append(" ".join(whole))
    pieces = query.split()[:_MOST_QUERY_WORDS]
    for index, piece in enumerate(pieces):
        words = words_in(piece)
        if re.search(r"\d", piece) and len("".join(words)) >= _SHORTEST_CODE:
            phrases.append(" ".join(words))
        elif re.fullmatch(r"\d{4}\W*", piece):  # a year may end a date in words
            start = max(index - _WORDS_BEFORE_A_YEAR, 0)
            date = words_in(" ".join(pieces[start : index + 1]))
            numbers = [word for word in date if word.isdigit()]
            if len(numbers) > 1:  # a day as well as the year
                phrases.append(" ".join(date))
    return list(dict.fromkeys(phrases))


def _ends_a_pair(word: str, words: list[str]) -> bool:
    return is_one_unspaced_character(word) and any(other[1:] == word for other in words)


def is_one_unspaced_character(word: str) -> bool:
    if len(word) != 1 or word.isascii():
        return False
    return bool(re.match(_UNSPACED_RUN, word))
