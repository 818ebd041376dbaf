"""Choosing the likeliest token that is admitted, and saying how likely it was."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from ....base.records import Record

_NEGLIGIBLE_LOGITS = 6.0  # a token so far below the chosen one has a quarter of a percent of it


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

    What the model would rather have written counts against it.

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
        highest = logit if highest is None else highest
        spelt = spelling(token)
        if spelt is not None and spelt not in weights and admits(spelt):
            admitted.append(spelt)
            lowest = max(lowest, logit - _NEGLIGIBLE_LOGITS)
        weights[spelt] = weights.get(spelt, 0.0) + math.exp(max(logit - highest, -100))
    if not admitted:
        return None
    best = max(admitted, key=weights.__getitem__)
    support = sum(weights[token] for token in admitted if _agree(piece(token), piece(best)))
    return WeighedToken(best, math.log(support / sum(weights.values())))


def _agree(one: bytes, other: bytes) -> bool:
    """Say whether two tokens are alike up to a quotation mark with which one of them ends."""
    shorter, longer = sorted((one, other), key=len)
    return one == other or (shorter.endswith(b'"') and longer.startswith(shorter))
