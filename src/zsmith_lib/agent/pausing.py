"""Calls that wait for an approval which comes later, maybe in another process.

A held call is a `tool_use` block with its checked arguments. Under "pending" it lists the approvals
that it waits for: its own, or those inside the sub-agent whose rows are under "inner". One with
neither only waits for its turn. Under "spent", the first has what the run had used up by then,
and under "prompts" how many of the user's last messages are the run's.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ..base.errors import ConfigError, Denied
from ..base.jsondata import Json, well_formed_json
from ..core.budget import Spent
from ..core.user import Approval


class Deferred(Denied):
    """A call cannot go on until these approvals have come."""

    def __init__(self, approvals: Sequence[Approval], inner: list[Json] | None = None) -> None:
        super().__init__(f"{approvals[0].tool} needs an approval, which cannot be awaited here.")
        self.approvals = approvals
        self.inner = inner

    def held(self, call: Json) -> Json:
        """Return a `tool_use` block as a held call, which waits for these approvals."""
        pending = [approval._asdict() for approval in self.approvals]
        held = {**call, "pending": pending}
        if self.inner:
            held["inner"] = self.inner
        return held


def approvals_in(held_calls: Iterable[Json]) -> tuple[Approval, ...]:
    """Return what held calls wait for. Each has a copy of what its tool will really get."""
    approvals = []
    for call in held_calls:
        for stored in call.get("pending", ()):
            approval = Approval(**stored)
            if "inner" not in call:
                approval = approval._replace(tool=call["name"], arguments=call["input"])
            approvals.append(approval._replace(arguments=well_formed_json(approval.arguments)))
    return tuple(approvals)


def spent_before(held_calls: Sequence[Json]) -> Spent:
    """Return what a run had used up when it was paused at these calls."""
    if not held_calls:
        return Spent()
    stored = held_calls[0].get("spent")
    return Spent.from_json(stored) if stored else Spent()


def prompts_before(held_calls: Sequence[Json]) -> int:
    """Return how many prompts a run had when it was paused at these calls."""
    if not held_calls:
        return 1
    stored = int(held_calls[0].get("prompts", 1))
    return max(stored, 1)


def check_decisions(decisions: Mapping[str, bool], held_calls: Sequence[Json]) -> None:
    """Raise ConfigError unless there is one decision for each pending approval, and no other."""
    waiting = [approval.call_id for approval in approvals_in(held_calls)]
    listed = f"These wait: {', '.join(waiting)}." if waiting else "Nothing waits for one."
    if not isinstance(decisions, Mapping):
        raise ConfigError(f"resume takes a dict of each call's id and True or False. {listed}")
    for call_id, decision in decisions.items():
        if call_id not in waiting:
            raise ConfigError(f"The approval {call_id!r:.80} is unknown or decided. {listed}")
        if not isinstance(decision, bool):
            raise ConfigError(f"The decision on {call_id} is {decision!r:.40}. Give True or False.")
    if not held_calls:
        raise ConfigError("This conversation is not paused. Open its session or messages first.")
    if len(decisions) < len(waiting):
        raise ConfigError(f"Decide on every pending call at once. {listed}")
