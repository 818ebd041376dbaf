"""Forge's own tool calls, which pass the same hooks and permissions as an agent's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from zsmith import (
    CallPipeline,
    Definition,
    Denied,
    ForgedScript,
    ForgedTool,
    Json,
    ToolError,
    current_scope,
    run_forged,
    tool,
    try_forged,
)


def call_tool(which: Any, arguments: Json) -> Any:
    """Call a tool through the pipeline, and return its result or raise its error."""
    scope = current_scope()
    definition = Definition(scope.config, tools={which.name: tool(which, safe=True)})
    outcome = CallPipeline(definition, scope).call(which.name, arguments)
    if not outcome.error:
        return outcome.value
    if isinstance(outcome.error, Denied):
        raise Denied(outcome.problem)
    if isinstance(outcome.error, ToolError):
        raise ToolError(outcome.problem)
    raise outcome.error


class StepTool(ForgedTool):
    """A forged tool in a workflow's step. Its result is its output alone, for the next step."""

    def __init__(
        self, folder: str, script: ForgedScript, on_saved: Callable[[str], object]
    ) -> None:
        super().__init__(folder, script)
        self._script = script
        self._on_saved = on_saved

    def execute(self, args: list[str] | None = None) -> str:
        text, swept = run_forged(self._script, args or [], self.tree)
        for name in swept:
            self._on_saved(name)
        return text


class TrialTool(ForgedTool):
    """A draft under test, with sample files. What it writes is thrown away."""

    def __init__(self, folder: str, draft: ForgedScript, files: Mapping[str, str]) -> None:
        super().__init__(folder, draft)
        self._draft = draft
        self._files = files

    def execute(self, args: list[str] | None = None) -> str:
        has_output = try_forged(self._draft, args or [], self._files, self.tree)
        acts_elsewhere = self._draft.meta.get("network") or self._draft.meta.get("display")
        if not (has_output or acts_elsewhere):
            raise ToolError(
                f"{self._draft.file} printed nothing and saved nothing in its test. It must print "
                "its result, or say that it has found none."
            )
        return "The test passed."
