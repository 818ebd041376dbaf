"""Ranking a few short texts by the words that they share with another."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Mapping
from typing import TypeVar

Key = TypeVar("Key")
_STEM_LENGTH = 5
_WITHOUT_SPACES = r"[\u0e00-\u0eff\u3040-\u9fff]"  # Thai, Lao, Japanese and Chinese
_WORD_OR_PAIR = rf"(?=({_WITHOUT_SPACES}{{2}}))|((?:(?!{_WITHOUT_SPACES})[^\W\d_]){{3,}})"


def word_stems(text: str) -> list[str]:
    """Split a text into words, also at "_" and inside camelCase, and cut their endings off.

    In a script without spaces, each pair of characters counts as a word.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    words = (pair or word for pair, word in re.findall(_WORD_OR_PAIR, spaced))
    return [word.removesuffix("s")[:_STEM_LENGTH] for word in words]


def overlap_scores(
    wanted: Mapping[str, float], candidates: Mapping[Key, Mapping[str, float]]
) -> dict[Key, float]:
    """Score each candidate by the weighted stems that it shares with `wanted`.

    The fewer candidates have a stem, the more it counts.
    """
    spread: collections.Counter[str] = collections.Counter()
    for stems in candidates.values():
        spread.update(stems.keys())
    scores = dict.fromkeys(candidates, 0.0)
    for key, stems in candidates.items():
        for stem, weight in stems.items():
            rarity = math.log(len(candidates) / spread[stem])
            scores[key] += wanted.get(stem, 0) * weight * rarity
    return scores
