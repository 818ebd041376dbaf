"""What tokens cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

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


class Pricing(Protocol):
    """Whatever knows the cost of a request: a `Price`, or a vendor's tariff."""

    def of(self, usage: Usage) -> float: ...


FREE = Price(0, 0, 0, 0)


def listed_price(figures: Sequence[float]) -> Price:
    """Make a price of two to four figures. Cached tokens cost as much as others, unless listed."""
    sent, received, *cached = figures
    read = cached[0] if cached else sent
    written = cached[1] if len(cached) > 1 else sent
    return Price(sent, received, read, written)


def configured_price(config: Config, key: str = "llm.price") -> Price | None:
    """Return the price that a key lists, or None if it is not set."""
    if not config.is_set(key):
        return None
    try:
        figures = [float(item) for item in config.items(key)]
    except ValueError:
        figures = []
    are_amounts = all(0 <= figure < math.inf for figure in figures)
    if not (are_amounts and 2 <= len(figures) <= len(Price._fields)):
        config.reject(key, "the dollars for a million tokens in and out, such as 2.5,10")
    return listed_price(figures)


def added_costs(one: float | None, other: float | None) -> float | None:
    """Add two costs. If either is unknown, so is their sum."""
    return None if one is None or other is None else one + other


def describe_cost(cost: float | None) -> str:
    """Return a cost such as "$0.0042" or "$1.20", or "" if it is unknown."""
    if cost is None:
        return ""
    if 0 < cost < 1:
        return f"${cost:.4f}"
    return f"${cost:,.2f}"
