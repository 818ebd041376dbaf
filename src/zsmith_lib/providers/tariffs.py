"""Prices that depend on the length of the prompt, on the date and on the hour."""

from __future__ import annotations

import time

from ..base.records import Record
from ..core.messages import Usage
from ..core.prices import Price

_SATURDAY = 5  # as `tm_wday` counts
_HOUR_CACHE_FACTOR = 2  # of the input price


class LongPrompts(Record):
    """A higher tier. It holds for the whole of a request with more input tokens than `above`."""

    above: int
    input_factor: float
    output_factor: float


class Tariff(Record):
    """What a model's tokens cost."""

    price: Price
    long_prompts: LongPrompts | None = None
    peak_hours: tuple[int, ...] = ()  # Monday to Friday, in UTC; at other times the price is half
    change: tuple[str, Price] | None = None  # a day in UTC, and the price from then on
    caches_for_an_hour: bool = False  # Claude's longer cache costs more to write

    def of(self, usage: Usage) -> float:
        """Return the dollars for a request that is made now."""
        return self.price_at(time.time(), usage.input_tokens).of(usage)

    def price_at(self, moment: float, input_tokens: int) -> Price:
        """Return the price for a request of some size, at a moment as `time.time` gives it."""
        clock = time.gmtime(moment)
        price = self.price
        if self.change:
            first_day, later_price = self.change
            if time.strftime("%Y-%m-%d", clock) >= first_day:
                price = later_price
        if self.caches_for_an_hour:
            price = price._replace(cache_write=price.input * _HOUR_CACHE_FACTOR)
        tier = self.long_prompts
        if tier and input_tokens > tier.above:
            price = _scaled_price(price, tier.input_factor, tier.output_factor)
        is_peak = clock.tm_wday < _SATURDAY and clock.tm_hour in self.peak_hours
        if self.peak_hours and not is_peak:
            price = _scaled_price(price, 0.5, 0.5)
        return price


def _scaled_price(price: Price, input_factor: float, output_factor: float) -> Price:
    return Price(
        price.input * input_factor,
        price.output * output_factor,
        price.cache_read * input_factor,
        price.cache_write * input_factor,
    )
