"""Ranking texts for a query, by BM25."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

_BM25_K1, _BM25_B = 1.2, 0.75
# A word; or one character of a script that puts no spaces between words.
_SEARCH_TERM = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+"


def bm25_scores(query: str, texts: Sequence[str]) -> list[float]:
    """A query's term also matches the longer words that start with it."""
    find_terms = re.compile(_SEARCH_TERM).findall
    documents = [find_terms(text.casefold()) for text in texts]
    spaced = [" " + " ".join(terms) for terms in documents]
    mean_length = sum(map(len, documents)) / max(len(documents), 1)
    scores = [0.0] * len(documents)
    for term in set(find_terms(query.casefold())):
        counts = {i: count for i, text in enumerate(spaced) if (count := text.count(" " + term))}
        rarity = math.log(1 + (len(documents) - len(counts) + 0.5) / (len(counts) + 0.5))
        for i, count in counts.items():
            damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * len(documents[i]) / mean_length)
            scores[i] += rarity * count * (_BM25_K1 + 1) / (count + damping)
    return scores
