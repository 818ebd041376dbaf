"""Running totals since the program started: tokens by model, and how full the context is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from zsmith import Event, Message, Usage, added_costs, counted, describe_usage, estimated_tokens


class ModelTotals(NamedTuple):
    calls: int
    usage: Usage
    cost: float | None


class Tally:
    def __init__(self) -> None:
        self.context_tokens = 0
        self.context_window = 0
        self._models: dict[str, ModelTotals] = {}

    def observe(self, event: Event) -> None:
        meta = event.meta
        if event.kind == "model_call":
            self.count_call(event)
        elif event.kind == "turn_end" and not event.depth:
            self.context_tokens = meta["context_tokens"]
            self.context_window = meta["context_window"]
        elif event.kind == "compaction":
            self.context_tokens = meta["tokens_after"]

    def start_from(self, history: Sequence[Message]) -> None:
        """Estimate the context of a history that no model has counted yet."""
        self.context_tokens = round(sum(estimated_tokens(message.content) for message in history))

    def count_call(self, event: Event) -> None:
        model = event.meta["model"]
        before = self._models.get(model, ModelTotals(calls=0, usage=Usage(), cost=0.0))
        self._models[model] = ModelTotals(
            calls=before.calls + 1,
            usage=before.usage + event.meta["usage"],
            cost=added_costs(before.cost, event.meta["cost"]),
        )

    @property
    def tokens(self) -> int:
        """The input and output tokens of all models together."""
        totals = list(self._models.values())  # a copy, since the turn's threads add to it
        return sum(each.usage.input_tokens + each.usage.output_tokens for each in totals)

    def context(self) -> str:
        """Describe how full the context is, for the status row."""
        if not self.context_window:
            return f"context {self.context_tokens:,}"
        share = self.context_tokens / self.context_window
        return f"context {share:.0%} of {self.context_window / 1000:,.0f}k"

    def report(self) -> str:
        """Describe the calls and tokens so far, one model a line."""
        lines = []
        for model, (calls, usage, cost) in list(self._models.items()):
            lines.append(f"{model}: {counted(calls, 'call')}, {describe_usage(usage, cost)}")
        return "\n".join(lines) or "No model has been called yet."
