"""Finding the best passages for a query, by merging the searches by words and by meaning."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...base.records import Record
from ..passages import Passage, is_in_rows
from .meaning import MeaningSearch
from .words import WordQuery

if TYPE_CHECKING:
    import sqlite3

_FUSED_PASSAGES = 50  # of each ranking
_EMBEDDED_AT_ONCE = 20  # of the best by words, while others still wait
_RANK_OFFSET = 10  # the larger, the less a first place counts against two middling ones
_MOST_HITS_IN_ROWS = 2  # of one file


class Hit(Record):
    """A passage that was found, and the name of its file."""

    name: str
    passage: Passage


class Matches(Record):
    """The best passages, and how many have some and all of the query's words."""

    hits: list[Hit]
    with_some_words: int
    with_all_words: int


def best_matches(
    database: sqlite3.Connection, query: str, most: int, meaning: MeaningSearch | None
) -> Matches:
    """Find the passages that fit a query best. Those with an exact phrase of it come first."""
    words = WordQuery(database, query)
    ranking = words.best(_FUSED_PASSAGES)
    if meaning and query.strip():
        # Without their vectors, these would lose against worse passages that have theirs.
        meaning.embed(database, ranking[:_EMBEDDED_AT_ONCE])
        ranking = _fused(ranking, meaning.nearest(database, query, _FUSED_PASSAGES))
    ids = dict.fromkeys(words.exact() + ranking)  # each once
    hits = _first_hits(database, ids, most)
    return Matches(hits, words.count("OR"), words.count("AND"))


def _fused(*rankings: list[int]) -> list[int]:
    """Merge rankings by the sum of each passage's reciprocal ranks."""
    scores: dict[int, float] = collections.defaultdict(float)
    for ranking in rankings:
        for rank, number in enumerate(ranking, 1):
            scores[number] += 1 / (_RANK_OFFSET + rank)
    return sorted(scores, key=lambda number: scores[number], reverse=True)


def _first_hits(database: sqlite3.Connection, ids: Iterable[int], most: int) -> list[Hit]:
    """Fetch passages in their order. One long sheet must not crowd all else out."""
    hits: list[Hit] = []
    in_rows: collections.Counter[bytes] = collections.Counter()
    statement = "SELECT name, place, start, text FROM passages WHERE id = ?"
    for number in ids:
        for name, place, offset, text in database.execute(statement, [number]):
            if is_in_rows(place):
                in_rows[name] += 1
                if in_rows[name] > _MOST_HITS_IN_ROWS:
                    continue
            hits.append(Hit(os.fsdecode(name), Passage(place, offset, text)))
        if len(hits) == most:
            break
    return hits
