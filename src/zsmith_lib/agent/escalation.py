"""Handing a run that is stuck or in doubt to the model that `agent.escalate` names."""

from __future__ import annotations

from ..base.jsondata import Json
from ..core.model import Model, Reply
from ..core.progress import EndedCall
from ..core.scope import RunScope
from ..providers.choice import choose_model
from ..providers.connect import open_model


class Escalation:
    """One run's second model. It goes on from the history, so it sees all that has been done."""

    def __init__(self, scope: RunScope) -> None:
        self._scope = scope
        self._first = scope.model
        self._second: Model | None = None
        self._actions: list[EndedCall] = []  # the first model's calls that may have had effects
        name = scope.config.text("agent.escalate")
        if name:  # opened now, so that a missing key fails before any action
            config = scope.config.overridden("model", name)
            key = Escalation, name
            self._second = scope.resources.get(
                key, lambda: open_model(choose_model(config), config)
            )

    @property
    def is_open(self) -> bool:
        """Whether the run can still be handed over."""
        return self._second is not None

    def hand_over(self, reason: str) -> None:
        """Let the second model go on with the run."""
        assert self._second
        scope = self._scope
        text = f"{self._second.name} takes over from {self._first.name}. {reason}"
        scope.emit("guidance", {"rule": "escalate"}, {"text": text})
        scope.hand_to(self._second)
        self._second = None
        self._actions = [call for call in scope.calls.so_far if call.may_have_acted]

    def take_back(self) -> None:
        """Return the run to the first model, for good."""
        self._scope.hand_to(self._first)
        self._actions = []

    def without_repeated_actions(self, reply: Reply) -> Reply:
        """Refuse each of the second model's calls that the first one has made."""
        if not self._actions:
            return reply
        return reply._replace(content=[self._unless_made(block) for block in reply.content])

    def _unless_made(self, block: Json) -> Json:
        """Return a block, with a fault if it is a call that has already been made."""
        if block["type"] != "tool_use":
            return block
        for action in self._actions:
            if action.is_same_as(block):
                return {**block, "fault": f"Not run again. This call has given: {action.result}"}
        return block
