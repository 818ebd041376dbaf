"""Another agent as a tool."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Annotated, Protocol, runtime_checkable

from ..base.cancel import CancelToken
from ..base.errors import ConfigError, ModelError, NetworkError, ToolError
from ..base.files import write_atomically
from ..base.jsondata import Json
from ..config.home import home_path
from ..core.progress import CALL_IN_PROGRESS
from ..core.scope import RunScope, current_scope
from ..core.tool import Tool, tool_name_for
from ..providers.choice import names_own_model
from ..providers.connect import inherited_model
from .conversation import Control, Conversation
from .definition import Definition
from .history import blocks_in_messages
from .pausing import Deferred
from .rows import rows_of
from .task import Result, resuming_task


@runtime_checkable
class Delegate(Protocol):
    """What sub-agents need of an `Agent`, which is defined in terms of them."""

    _conversation: Conversation

    @property
    def name(self) -> str: ...

    def fork(self) -> Delegate: ...

    def run(self, prompt: str) -> Result: ...

    def close(self) -> None: ...


class SubAgentTool(Tool):
    """A tool that hands a task to another agent, and returns that agent's answer.

    The agent starts each task with an empty history. Calls run in parallel only once it has
    finished one run, so that its first requests for permission come one after the other.

    Args:
        agent: The agent that gets the tasks.
        name: The tool's name. By default, `delegate_to_` followed by the agent's name.
        description: Tells the model when to use it. By default, a sentence that names the agent.
        max_depth: How long a chain of delegations may get. A call beyond that fails.
        parallel: Whether several tasks may run at once.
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

    def __getstate__(self) -> Json:
        return {**super().__getstate__(), "_one_at_a_time": None, "_has_run": False}

    def __setstate__(self, state: Json) -> None:
        vars(self).update(state, _one_at_a_time=threading.Lock())

    @property
    def parallel(self) -> bool:  # type: ignore[override]
        """Whether tasks may overlap now."""
        return self._may_overlap and not self._is_first_run()

    def _marker_path(self) -> str:
        return home_path(self._agent.name, ".first_run_completed")

    def _is_first_run(self) -> bool:
        return not (self._has_run or os.path.exists(self._marker_path()))

    def execute(self, task: Annotated[str, "All that it needs: it sees nothing else."]) -> str:
        """Run one task, and return the agent's answer.

        Args:
            task: The sub-agent's prompt.
        """
        scope = current_scope()
        started = time.monotonic()
        meta = {
            "child": self._agent.name,
            "first_run": self._is_first_run(),
            "task_size": len(task),
            "mode": "parallel" if self.parallel else "sequential",
        }
        outcome = "error"
        try:
            if scope.depth >= self._max_depth:
                outcome = "depth_exceeded"
                raise ToolError(
                    f"Delegation ends at a depth of {self._max_depth}. Do this task yourself."
                )
            if not task.strip():
                outcome = "missing_task"
                raise ToolError("The task is empty.")
            answer = self._answer(task, scope)
            outcome = "success"
        except Deferred:
            outcome = "paused"
            raise
        finally:
            duration = time.monotonic() - started
            scope.emit("delegation", {**meta, "outcome": outcome, "duration": duration})
        return answer

    def _answer(self, task: str, scope: RunScope) -> str:
        """Return the agent's answer with its doubts. Raises ToolError if it does not finish."""
        # A sequential agent needs the lock, since its callers may themselves run in parallel.
        # Inside one of its own runs it would wait for itself.
        is_inside = any(above.config.agent == self._agent.name for above in scope.lineage())
        may_start = self._may_overlap or is_inside
        turn = contextlib.nullcontext() if may_start else scope.cancel.holding(self._one_at_a_time)
        with turn:
            result = _run_delegated(self._agent, task, scope)
        scope.cancel.check()
        scope.doubts += [f"{self._agent.name}: {doubt}" for doubt in result.doubts]
        result = result._replace(text=result.text_with_doubts())
        if result.stop_reason != "end_turn":
            so_far = f" Its text so far: {result.text}" if result.text else ""
            raise ToolError(f"{self._agent.name} did not finish. {result.stop_warning()}{so_far}")
        if self._is_first_run():
            try:
                write_atomically(self._marker_path(), b"")
            except OSError:  # a read-only home
                self._has_run = True
        return result.text


def with_sub_agents(conversation: Conversation) -> list[Conversation]:
    """Return a conversation, and those of all the agents that it can delegate to, at any depth."""
    found = [conversation]
    for caller in found:  # it grows meanwhile
        for tool in caller.definition.tools.values():
            if isinstance(tool, SubAgentTool) and tool._agent._conversation not in found:
                found.append(tool._agent._conversation)
    return found


def has_own_model(definition: Definition) -> bool:
    """Say whether a sub-agent keeps a model of its own, rather than taking its caller's."""
    return definition.was_given_model or names_own_model(definition.config)


def _run_delegated(agent: Delegate, task: str, caller: RunScope) -> Result:
    """Run a task in a fork, on the caller's model unless the agent has its own.

    The result's text is all that the agent has said, and not only its last reply.
    """
    definition = agent._conversation.definition
    if has_own_model(definition):
        model = agent._conversation.open_model()
    else:
        model = inherited_model(caller.model, definition.config)
    fork = agent.fork()
    conversation = fork._conversation
    definition = conversation.definition._replace(model=model, defers=caller.pauses.defers)
    conversation.definition = definition
    delegation_id = CALL_IN_PROGRESS.get()
    prefix = delegation_id + "/"  # keeps apart the ids of several sub-agents' calls
    with contextlib.closing(conversation), _naming_calls_on_failure(conversation):
        if resumed := caller.pauses.resumed.pop(delegation_id, None):
            rows, decisions = resumed
            conversation.take_rows(rows)
            own = {call_id.removeprefix(prefix): value for call_id, value in decisions.items()}
            resumption = resuming_task(definition, own, output_type=None)
            result = conversation.run(resumption, Control(CancelToken()))
        else:
            result = fork.run(task)
    if result.stop_reason == "paused":
        pending = [each._replace(call_id=prefix + each.call_id) for each in result.pending]
        raise Deferred(pending, rows_of(conversation.history))
    if definition.final and result.stop_reason == "end_turn":
        return result
    replies = [message for message in conversation.history.messages if message.role == "assistant"]
    said = "\n\n".join(reply.text for reply in replies if reply.text)
    return result._replace(text=said or result.text)


@contextlib.contextmanager
def _naming_calls_on_failure(conversation: Conversation) -> Iterator[None]:
    """Say what a sub-agent had done before its model failed, so that it is not done again."""
    try:
        yield
    except (ModelError, NetworkError) as error:
        done = []
        for result in blocks_in_messages(conversation.history.messages, "tool_result"):
            if not result["is_error"] and result["name"] not in done:
                done.append(result["name"])
        if done:
            error.args = (f"{error} Before that, it had run: {', '.join(done)}.",)
        raise
