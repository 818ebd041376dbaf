"""The figures of a sitting: tokens by model, and how full the context is."""

from __future__ import annotations

from zsmith import Event, Usage, counted, describe_usage


class Tally:
    def __init__(self) -> None:
        self.context_tokens = self.context_window = 0
        self._models: dict[str, tuple[int, Usage]] = {}

    def observe(self, event: Event) -> None:
        meta = event.meta
        if event.kind == "model_call":
            self.count_call(event)
        elif event.kind == "turn_end" and not event.depth:
            self.context_tokens = meta["context_tokens"]
            self.context_window = meta["context_window"]
        elif event.kind == "compaction":
            self.context_tokens = meta["tokens_after"]

    def count_call(self, event: Event) -> None:
        calls, usage = self._models.get(event.meta["model"], (0, Usage()))
        self._models[event.meta["model"]] = calls + 1, usage + event.meta["usage"]

    @property
    def tokens(self) -> int:
        return sum(x.input_tokens + x.output_tokens for _, x in list(self._models.values()))

    def context(self) -> str:
        if not self.context_window:
            return f"context {self.context_tokens:,}"
        share = self.context_tokens / self.context_window
        return f"context {share:.0%} of {self.context_window / 1000:,.0f}k"

    def report(self) -> str:
        rows = self._models.items()
        lines = (f"{name}: {counted(n, 'call')}, {describe_usage(x)}" for name, (n, x) in rows)
        return "\n".join(lines) or "No model has been called yet."
