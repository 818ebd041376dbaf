"""Remembering what a service has refused, so that later requests need not be refused again."""

from __future__ import annotations

from collections.abc import Sequence

from ..base.jsondata import dump_json
from ..core.model import Request
from .adapting import Adaptation, is_of_kind
from .target import Target
from .wires.wire import Wire


class RefusalMemory:
    """What each model at each host has turned down, for the life of the process."""

    def __init__(self) -> None:
        self._fields: dict[str, frozenset[str]] = {}
        self._efforts: dict[str, tuple[str, ...] | None] = {}

    def applied_to(self, target: Target) -> Target:
        """Return a target with the levels of effort that it has turned out to take."""
        if target.issuer not in self._efforts:
            return target
        return target._replace(traits=target.traits._replace(efforts=self._efforts[target.issuer]))

    def refused_fields(self, wire: Wire, request: Request) -> set[str]:
        """Return the optional fields to leave out of a request."""
        refused: set[str] = set()
        if self._fields:
            for field in ("", *wire.schema_fields):
                refused.update(self._fields.get(_refusal_key(field, wire, request), ()))
        return refused

    def learn(self, changes: Sequence[Adaptation], wire: Wire, request: Request) -> Wire:
        """Keep the changes that got a request through, and return the wire for later requests.

        Args:
            changes: In the order in which they were made. Each builds on the one before.
            wire: The one that the request was first sent on.
        """
        for change in changes:
            if change.left_out and change.is_lasting:
                key = _refusal_key(change.left_out, wire, request)
                self._fields[key] = self._fields.get(key, frozenset()) | {change.left_out}
        _mark_withheld(changes[-1].wire.target, request)
        lasting = wire.target
        for change in changes:
            if change.left_out:
                continue
            if not change.is_lasting:
                break
            lasting = change.wire.target._replace(withheld=())
        if lasting.traits.efforts != wire.traits.efforts:
            self._efforts[wire.issuer] = lasting.traits.efforts
        return wire if lasting == wire.target else wire.retargeted(lasting)


REFUSALS = RefusalMemory()


def _refusal_key(field: str, wire: Wire, request: Request) -> str:
    """Name what a field's refusal holds for: the model, or the model with this one schema."""
    if field in wire.schema_fields:
        return f"{wire.issuer} {dump_json(request.output_schema)}"
    return wire.issuer


def _mark_withheld(target: Target, request: Request) -> None:
    """Note in each message what was withheld from it, so that it is sent like that from now on.

    Later attachments are still tried. What the model thinks next fits the history as it was sent.
    """
    for kind in target.withheld:
        for message in request.messages:
            if any(is_of_kind(block, kind) for block in message.content):
                message.refused += ((target.issuer, kind),)
                message.encoded_for = None
