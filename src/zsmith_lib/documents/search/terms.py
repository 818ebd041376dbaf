"""The words of a text and of a query, as SQLite's FTS5 gets them."""

from __future__ import annotations

import re

# Thai, Chinese, Japanese and Korean, where spaces do not part the words.
_UNSPACED_RUN = "[\u0e01-\u0e4e\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff]+"
_QUERY_WORD = r"[^\s\x00-/:-@\[-`{-\x7f\u2000-\u206f\u3000-\u303f]+"
_WORD_OVER_TWO_LINES = r"\b(\w+)-\n *(\w+)"
_GROUPED_NUMBER = r"(?<![\d,])\d{1,3}(?:,\d{3})+(?![\d,]\d|\d)"
_ACCENTS = "[\u00ad\u0300-\u036f\u05b0-\u05bd\u064b-\u0652]"  # with the soft hyphen and vowel marks
_PLAIN_LETTERS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "\u0131": "i", "œ": "oe", "æ": "ae"})
# How these are written where a keyboard lacks them.
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_WORD_TO_SPELL_OUT = r"\b\w*[äöüøå]\w*"
_MOST_QUERY_WORDS = 64
_SHORTEST_CODE = 5
_STOP_WORDS = """
a about an and any are as at be been by can could did do does for from had has have how i if in into
is it its many me much my of on or our s should so such than that the their them then there these
they this those to us was we were what when where which who why will with would you your
"""


def searchable(text: str) -> str:
    """Give numbers and letters one form each, and write unspaced scripts as pairs of characters.

    A word's second spelling follows the text. FTS5 then takes off English endings.
    """
    return f"{_in_one_form(text)} {_in_one_form(_second_spellings(text))}"


def _in_one_form(text: str) -> str:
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
    return re.sub(_UNSPACED_RUN, lambda run: f" {' '.join(_character_pairs(run[0]))} ", folded)


def _second_spellings(text: str) -> str:
    """Return "mueller" for "Müller", and "120 450" for "120,450", which may be a list."""
    numbers = re.findall(_GROUPED_NUMBER, text) if "," in text else []
    spellings = [number.replace(",", " ") for number in numbers if not number.endswith("000")]
    if not text.isascii():
        import unicodedata

        words = re.findall(_WORD_TO_SPELL_OUT, unicodedata.normalize("NFC", text).lower())
        spellings += [word.translate(_SPELT_OUT) for word in words]
    return " ".join(spellings)


def _character_pairs(run: str) -> list[str]:
    """Return "ab", "bc" and "c" for "abc", so that each character starts one."""
    return [run[start : start + 2] for start in range(len(run))]


def words_in(text: str) -> list[str]:
    """Return a text's words in order. None has a quote, so each can be quoted as mere text."""
    return re.findall(_QUERY_WORD, _in_one_form(text).lower())


def query_words(query: str) -> list[str]:
    """Return the words to look for."""
    spellings = [word for word in words_in(_second_spellings(query)) if not word.isdigit()]
    words = list(dict.fromkeys([*words_in(query), *spellings]))
    return (telling_words(words) or words)[:_MOST_QUERY_WORDS]


def telling_words(words: list[str]) -> list[str]:
    common = _STOP_WORDS.split()
    return [word for word in words if word not in common and not _ends_a_pair(word, words)]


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
            date = words_in(" ".join(pieces[max(index - 2, 0) : index + 1]))
            if sum(word.isdigit() for word in date) > 1:
                phrases.append(" ".join(date))
    return list(dict.fromkeys(phrases))


def _ends_a_pair(word: str, words: list[str]) -> bool:
    return is_one_unspaced_character(word) and any(other[1:] == word for other in words)


def is_one_unspaced_character(word: str) -> bool:
    return len(word) == 1 and not word.isascii() and bool(re.match(_UNSPACED_RUN, word))
