"""A run that ends with a call to one tool, and not with prose."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..base.errors import ConfigError, ToolError
from ..base.jsondata import Json
from .definition import Definition
from .pipeline import PreparedCall

_MOST_REMINDERS = 3  # in a row


class FinalStep:
    """Follows one run's calls, until its final tool has returned."""

    def __init__(self, definition: Definition) -> None:
        assert definition.final
        self.name, after = definition.final
        for name in after:
            if name not in definition.tools or name == self.name:
                others = ", ".join(sorted(definition.tools.keys() - {self.name})) or "none"
                raise ConfigError(
                    f"with_final_tool waits for {name}, which is not one of the other tools: "
                    f"{others}. Add it, or correct `after`."
                )
        self.missing = list(after)  # the tools that must still succeed
        self.has_returned = False
        self.value: Any = None
        self.text = ""
        self.reminders = 0

    def checked(self, call: PreparedCall) -> PreparedCall:
        """Refuse a final call that was written before the results that it must wait for."""
        if call.name != self.name or not self.missing:
            return call
        problem = f"Not run: call {' and '.join(self.missing)} first, and {self.name} after that."
        return call._replace(tool=None, refusal=ToolError(problem))

    def note_success(self, name: str, value: Any, text: str) -> None:
        self.reminders = 0
        self.missing = [other for other in self.missing if other != name]
        if name == self.name:
            self.has_returned = True
            self.value = value
            self.text = text

    def note_earlier(self, missing: Iterable[str], results: Iterable[Json]) -> None:
        """Count the tools that had succeeded before the run was paused."""
        succeeded = {result["name"] for result in results if not result["is_error"]}
        self.missing = [name for name in missing if name not in succeeded]

    def reminder(self) -> str:
        """Return what answers a reply without calls, or nothing if enough have been sent."""
        if self.reminders == _MOST_REMINDERS:
            return ""
        self.reminders += 1
        steps = ", then ".join(filter(None, [" and ".join(self.missing), self.name]))
        return f"A reply in text does not finish this task. Call {steps}."
