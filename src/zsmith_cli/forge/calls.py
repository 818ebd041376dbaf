"""Forge's own tool calls, which pass the same hooks and permissions as an agent's."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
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
    """Return a call's result, or raise its error."""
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
        saved_before = _saved_files(self.tree)
        text, swept = run_forged(self._script, args or [], self.tree)
        acts_elsewhere = self._script.meta.get("network") or self._script.meta.get("display")
        if not (text or acts_elsewhere) and _saved_files(self.tree) == saved_before:
            raise ToolError(
                f"{self._script.file} printed nothing and saved nothing. It must print its result."
            )
        for name in swept:
            self._on_saved(name)
        return text


def _saved_files(folder: str) -> dict[str, int]:
    """Return when each file in the tools' output folders was last written."""
    written = {}
    for name in ("products", "artifacts"):
        for path in Path(folder, name).rglob("*"):
            with contextlib.suppress(OSError):  # a parallel step may have removed it
                written[str(path)] = path.lstat().st_mtime_ns
    return written


class TrialTool(ForgedTool):
    """A draft under test, with sample files. What it writes is thrown away."""

    def __init__(self, folder: str, draft: ForgedScript, files: Mapping[str, str]) -> None:
        super().__init__(folder, draft)
        self._draft = draft
        self._files = files

    def execute(self, args: list[str] | None = None) -> str:
        try_forged(self._draft, args or [], self._files, self.tree)
        return "The test passed."
