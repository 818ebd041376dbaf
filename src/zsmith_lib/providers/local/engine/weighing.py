"""Choosing the likeliest token that is admitted, and saying how likely it was."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from ....base.records import Record

_NEGLIGIBLE_LOGITS = 6.0  # a token so far below the chosen one has a quarter of a percent of it
_LEAST_LOG_WEIGHT = -100  # so that no weight is zero, which has no logarithm


class WeighedToken(Record):
    token: int
    logprob: float


def weighed_choice(
    ranked: Iterable[tuple[int, float]],
    spelling: Callable[[int], int | None],
    admits: Callable[[int], bool],
    piece: Callable[[int], bytes],
) -> WeighedToken | None:
    """Return the best token that is admitted, or None if there is none among them.

    Its logprob is its share among all the ranked tokens, so it is low if the model would rather
    have written one that is not admitted.

    Args:
        ranked: Tokens with their logits, the highest first.
        spelling: Gives the token by which the grammar lets the model say the same, or None.
        admits: Says whether a token that the grammar allows may be taken.
        piece: Gives a token's text.
    """
    weights: dict[int | None, float] = {}
    admitted: list[int] = []
    highest = None
    lowest = -math.inf
    for token, logit in ranked:
        if logit < lowest:
            break
        if highest is None:
            highest = logit
        spelt = spelling(token)
        is_new = spelt not in weights
        if is_new and spelt is not None and admits(spelt):
            admitted.append(spelt)
            lowest = max(lowest, logit - _NEGLIGIBLE_LOGITS)
        weight = math.exp(max(logit - highest, _LEAST_LOG_WEIGHT))
        weights[spelt] = weights.get(spelt, 0.0) + weight
    if not admitted:
        return None
    best = max(admitted, key=weights.__getitem__)
    support = sum(weights[token] for token in admitted if _agree(piece(token), piece(best)))
    return WeighedToken(best, math.log(support / sum(weights.values())))


def _agree(one: bytes, other: bytes) -> bool:
    """Say whether two tokens are alike up to a quotation mark with which one of them ends."""
    if one == other:
        return True
    shorter, longer = sorted((one, other), key=len)
    return shorter.endswith(b'"') and longer.startswith(shorter)
