"""What tokens cost."""

from __future__ import annotations

import math

from ..base.records import Record
from ..config.config import Config
from .messages import Usage

_TOKENS_PER_PRICE = 1_000_000


class Price(Record):
    """US dollars for a million tokens.

    Args:
        input: For tokens that are sent, and neither read from nor written to a cache.
        output: For tokens that the model writes.
        cache_read: For tokens that come from the provider's cache.
        cache_write: For tokens that go into that cache.
    """

    input: float
    output: float
    cache_read: float
    cache_write: float

    def of(self, usage: Usage) -> float:
        """Return the dollars for some tokens.

        Args:
            usage: Their counts.
        """
        uncached = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
        total = uncached * self.input + usage.output_tokens * self.output
        total += usage.cache_read_tokens * self.cache_read
        total += usage.cache_write_tokens * self.cache_write
        return total / _TOKENS_PER_PRICE


FREE = Price(0, 0, 0, 0)


def configured_price(config: Config, key: str = "llm.price") -> Price | None:
    """Return the price that a key lists. Cached tokens cost as much as others, unless it says."""
    if not config.is_set(key):
        return None
    try:
        figures = [float(item) for item in config.items(key)]
    except ValueError:
        figures = []
    if not (2 <= len(figures) <= 4 and all(0 <= figure < math.inf for figure in figures)):
        config.reject(key, "the dollars for a million tokens in and out, such as 2.5,10")
    return Price(*figures, *[figures[0]] * (4 - len(figures)))


def added_costs(one: float | None, other: float | None) -> float | None:
    """Add two costs. If either is unknown, so is their sum."""
    return None if one is None or other is None else one + other


def describe_cost(cost: float | None) -> str:
    """Return a cost such as "$0.0042" or "$1.20", or "" if it is unknown."""
    if cost is None:
        return ""
    return f"${cost:,.2f}" if cost >= 1 or not cost else f"${cost:.4f}"
