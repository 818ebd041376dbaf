"""How a run ends: with prose, with an answer of a type, or with a call to one tool."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..base.errors import ConfigError, OutputError, ToolError
from ..base.jsondata import Json
from ..schema.conform import Mismatch
from .definition import Definition
from .output import OutputType
from .pipeline import PreparedCall
from .task import Task


class Ending:
    """Follows one run, and decides whether a reply or a call ends it.

    This base class lets any answer in prose end the run.

    Attributes:
        tool: The name of the tool whose return ends the run, if there is one.
        missing: The tools that must still succeed before that one may run.
        returned: That tool's result as a text, once it has returned.
        schema: The JSON schema that an answer must fit, if there is one.
        output: The result's `output`.
        corrections: How many answers in a row have been sent back.
    """

    tool = ""
    most_corrections = 0

    def __init__(self) -> None:
        self.missing: list[str] = []
        self.returned: str | None = None
        self.schema: Json | None = None
        self.output: Any = None
        self.corrections = 0

    def tool_choice(self) -> str:
        """Say whether the next reply must call a tool ("any"), must not ("none"), or may."""
        return "auto"

    def checked(self, call: PreparedCall) -> PreparedCall:
        """Return a call, with a refusal if it comes too early."""
        return call

    def note_success(self, name: str, value: Any, text: str) -> None:
        """Take note of what a tool has returned."""

    def note_earlier(self, missing: Iterable[str], results: Iterable[Json]) -> None:
        """Restore `missing` after a pause: those named, except any that `results` show done."""
        succeeded = {result["name"] for result in results if not result["is_error"]}
        self.missing = [name for name in missing if name not in succeeded]

    def correction_for(self, answer: str) -> str:
        """Return what the model is told if this answer cannot end the run, or else ""."""
        return ""

    def give_up(self, model: str) -> str:
        """Return the stop reason, or raise the error, of a run whose corrections are used up."""
        return "stuck"


class TypedEnding(Ending):
    """The answer must be JSON of the output type."""

    most_corrections = 2

    def __init__(self, output_type: OutputType) -> None:
        super().__init__()
        self.schema = output_type.schema
        self._type = output_type
        self._problem = ""

    def tool_choice(self) -> str:
        """Turn tools off after a wrong answer, since more servers can then enforce the schema."""
        return "none" if self.corrections else "auto"

    def correction_for(self, answer: str) -> str:
        try:
            self.output = self._type.parse(answer)
        except Mismatch as problem:
            self._problem = str(problem)
            return f"That answer cannot be used: {problem}. Send the corrected JSON alone."
        return ""

    def give_up(self, model: str) -> str:
        raise OutputError(
            f"{model} gave no valid output_type in {self.most_corrections + 1} tries: "
            f"{self._problem}. Simplify the type, or choose a stronger model."
        )


class FinalToolEnding(Ending):
    """The run ends when its final tool has returned, and not with prose."""

    most_corrections = 3

    def __init__(self, definition: Definition) -> None:
        super().__init__()
        assert definition.final
        self.tool = definition.final.name
        after = definition.final.after
        for name in after:
            if name not in definition.tools or name == self.tool:
                others = ", ".join(sorted(definition.tools.keys() - {self.tool})) or "none"
                raise ConfigError(
                    f"with_final_tool waits for {name}, which is not one of the other tools: "
                    f"{others}. Add it, or correct `after`."
                )
        self.missing = list(after)

    def tool_choice(self) -> str:
        return "any" if self.corrections else "auto"

    def checked(self, call: PreparedCall) -> PreparedCall:
        if call.name != self.tool or not self.missing:
            return call
        missing = " and ".join(self.missing)
        problem = f"Not run: call {missing} first, and {self.tool} after that."
        return call._replace(tool=None, refusal=ToolError(problem))

    def note_success(self, name: str, value: Any, text: str) -> None:
        self.corrections = 0
        self.missing = [other for other in self.missing if other != name]
        if name == self.tool:
            self.output = value
            self.returned = text

    def correction_for(self, answer: str) -> str:
        steps = self.tool
        if self.missing:
            steps = " and ".join(self.missing) + f", then {self.tool}"
        return f"A reply in text does not finish this task. Call {steps}."


def ending_of(task: Task) -> Ending:
    """Return the kind of ending that a task asks for."""
    if task.definition.final:
        return FinalToolEnding(task.definition)
    if task.output:
        return TypedEnding(task.output)
    return Ending()
