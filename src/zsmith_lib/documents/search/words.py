"""Finding passages by their words, with SQLite's FTS5."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ...base.text import well_formed
from .database import index_fact, set_index_fact
from .terms import exact_phrases, is_one_unspaced_character, query_words, searchable

if TYPE_CHECKING:
    import sqlite3

_BEST_PASSAGES = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words) LIMIT ?"
_SOME_PASSAGES = "SELECT rowid FROM words WHERE words MATCH ? LIMIT ?"
_PASSAGE_COUNT = "SELECT count(*) FROM words WHERE words MATCH ?"
_LONG_WORDS = "SELECT term FROM vocabulary WHERE length(term) > 6 AND term NOT GLOB '*[0-9]*'"
_RARE = 5  # passages at most
_SHORTEST_STEM = 4  # letters
_LONGEST_WORD_ENDING = 2  # letters that are dropped from a word that no passage has
_LONGEST_STEMMED_ENDING = 3  # letters that FTS5 may have dropped from a compound
_SHORTEST_FIRST_PART = 3  # of a compound
_MOST_COMPOUNDS = 8


def add_words(database: sqlite3.Connection, number: int, name: str, place: str, text: str) -> None:
    row = (number, *_indexed_words(name, place, text))
    database.execute("INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)", row)


def forget_words(
    database: sqlite3.Connection, number: int, name: str, place: str, text: str
) -> None:
    row = (number, *_indexed_words(name, place, text))
    database.execute(
        "INSERT INTO words (words, rowid, title, body) VALUES ('delete', ?, ?, ?)", row
    )


def _indexed_words(name: str, place: str, text: str) -> tuple[str, str]:
    return searchable(well_formed(f"{name} {place}")), searchable(text)


def list_long_words(database: sqlite3.Connection) -> None:
    """Store the words that may be compounds as one text, with a word on each line.

    FTS5 finds a word only by its start, so the end of a compound is looked for in that text.
    """
    if index_fact(database, "long words") is None:
        terms = (term for (term,) in database.execute(_LONG_WORDS))
        set_index_fact(database, "long words", "\n".join(["", *terms, ""]))


class WordQuery:
    """One query's words, as terms for FTS5."""

    def __init__(self, database: sqlite3.Connection, query: str) -> None:
        self._database = database
        self._query = query
        self._long_words: str | None = None
        self._terms = [self._term_for(word) for word in query_words(query)]

    def best(self, most: int) -> list[int]:
        """Return the ids of the passages that fit best."""
        return self._ids(_BEST_PASSAGES, " OR ".join(self._terms), most)

    def exact(self) -> list[int]:
        """Return the passages that have one of the exact phrases, where those are few."""
        ids = []
        for phrase in exact_phrases(self._query):
            term = f'"{phrase}"'
            if self._count_up_to(term, _RARE + 1) <= _RARE:
                ids += self._ids(_BEST_PASSAGES, term, _RARE)
        return ids

    def count(self, joint: str) -> int:
        """Count the passages that have any of the words, with "OR", or all of them, with "AND"."""
        if not self._terms:
            return 0
        match = f" {joint} ".join(self._terms)
        (count,) = self._database.execute(_PASSAGE_COUNT, [match]).fetchone()
        return int(count)

    def _ids(self, statement: str, match: str, most: int) -> list[int]:
        if not match:
            return []
        rows = self._database.execute(statement, (match, most))
        return [number for (number,) in rows]

    def _count_up_to(self, match: str, most: int) -> int:
        return len(self._ids(_SOME_PASSAGES, match, most))

    def _term_for(self, word: str) -> str:
        """Return the FTS5 term for a word.

        FTS5 knows only English endings, so a rare word is looked for in other forms too.
        """
        term = f'"{word}"'
        if is_one_unspaced_character(word):
            return term + "*"
        if len(word) <= _SHORTEST_STEM or not word.isalpha():
            return term
        count = self._count_up_to(term, _RARE)
        if count == _RARE:
            return term
        if not count:
            term = f'"{_without_word_ending(word, _LONGEST_WORD_ENDING)}"*'
        forms = [term] + [f'"{compound}"*' for compound in self._compounds_ending_in(word)]
        return f"({' OR '.join(forms)})"

    def _compounds_ending_in(self, word: str) -> list[str]:
        """List the indexed compounds that end in a word, the shortest first.

        For "kaution" that is "mietkaut", which is what FTS5 keeps of "Mietkaution".
        """
        if self._long_words is None:
            self._long_words = index_fact(self._database, "long words") or ""
        words = self._long_words
        stem = _without_word_ending(word, _LONGEST_STEMMED_ENDING)
        compounds = []
        for found in re.finditer(re.escape(stem) + ".*", words):
            start = words.rfind("\n", 0, found.start()) + 1
            last_part = found[0]
            is_the_word = word.startswith(last_part) or last_part.startswith(word)
            if is_the_word and found.start() - start >= _SHORTEST_FIRST_PART:
                compounds.append(words[start : found.end()])
        return sorted(compounds, key=len)[:_MOST_COMPOUNDS]


def _without_word_ending(word: str, letters: int) -> str:
    return word[: max(len(word) - letters, _SHORTEST_STEM)]
