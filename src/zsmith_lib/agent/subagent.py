"""Another agent as a tool."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
from typing import Annotated, Any, Protocol, runtime_checkable

from ..core.errors import ConfigError, ToolError
from ..core.files import write_atomically
from ..core.home import home_path
from ..core.model import Model
from ..core.scope import RunScope, current_scope
from ..core.tool import Tool, tool_name_for
from .task import Result, stop_warning


@runtime_checkable
class Delegate(Protocol):
    """What a sub-agent is to the tool that calls it: an `Agent`, which is defined later."""

    @property
    def name(self) -> str: ...

    def _run_delegated(self, task: str, callers_model: Model) -> Result: ...


class SubAgentTool(Tool):
    """Hands a task to another agent, which starts each one with a history of its own.

    Calls run in parallel once that agent has finished one run, so that its first permission
    prompts come in a plain order. A chain of delegations ends at `max_depth`.
    """

    def __init__(
        self,
        agent: Delegate,
        name: str | None = None,
        description: str | None = None,
        max_depth: int = 3,
        *,
        parallel: bool = True,
    ) -> None:
        if not isinstance(agent, Delegate):
            raise ConfigError(f"A sub-agent must be an Agent, not {type(agent).__name__}.")
        self.name = name or tool_name_for("delegate_to_" + agent.name)
        self.description = (
            description or f"Hand a task to the agent {agent.name}, and get its answer."
        )
        self._agent = agent
        self._max_depth = max_depth
        self._may_overlap = parallel
        self._has_run = False
        self._one_at_a_time = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        made = functools.partial(type(self), parallel=self._may_overlap)
        return made, (self._agent, self.name, self.description, self._max_depth)

    @property
    def parallel(self) -> bool:  # type: ignore[override]
        return self._may_overlap and not self._is_first_run()

    def _marker_path(self) -> str:
        return home_path(self._agent.name, ".first_run_completed")

    def _is_first_run(self) -> bool:
        return not (self._has_run or os.path.exists(self._marker_path()))

    def execute(self, task: Annotated[str, "All that it needs: it sees nothing else."]) -> str:
        scope, started = current_scope(), time.monotonic()
        meta = {
            "child": self._agent.name,
            "first_run": self._is_first_run(),
            "task_size": len(task),
        }
        meta["mode"] = "parallel" if self.parallel else "sequential"
        outcome = "missing_task" if not task.strip() else "error"
        if scope.depth >= self._max_depth:
            outcome = "depth_exceeded"
        try:
            if outcome != "error":
                raise ToolError(_REFUSED_DELEGATIONS[outcome].format(self._max_depth))
            answer, outcome = self._answer(task, scope), "success"
        finally:
            scope.emit(
                "delegation", {**meta, "outcome": outcome, "duration": time.monotonic() - started}
            )
        return answer

    def _answer(self, task: str, scope: RunScope) -> str:
        # Its callers may themselves run in parallel. Inside one of its own runs it cannot wait.
        is_inside = any(above.config.agent == self._agent.name for above in scope.lineage())
        may_start = self._may_overlap or is_inside
        with contextlib.nullcontext() if may_start else scope.cancel.holding(self._one_at_a_time):
            result = self._agent._run_delegated(task, scope.model)
        scope.cancel.check()
        if result.stop_reason != "end_turn":
            so_far = f" Its text so far: {result.text}" if result.text else ""
            raise ToolError(f"{self._agent.name} did not finish. {stop_warning(result)}{so_far}")
        if self._is_first_run():
            try:
                write_atomically(self._marker_path(), b"")
            except OSError:  # a read-only home
                self._has_run = True
        return result.text


_REFUSED_DELEGATIONS = {
    "missing_task": "The task is empty.",
    "depth_exceeded": "Delegation ends at a depth of {}. Do this task yourself.",
}
