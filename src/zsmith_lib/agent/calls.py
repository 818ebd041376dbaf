"""Running the tool calls of one reply."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import functools
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ..core.cancel import POLL_SECONDS
from ..core.conform import Mismatch
from ..core.errors import Denied, ToolError, described_error
from ..core.jsondata import Json
from ..core.messages import result_block, text_of
from ..core.scope import CALL_IN_PROGRESS, RunScope, set_for_now
from ..core.tool import Tool
from .awaiting import await_in_run
from .conversation import INTERRUPTED, Conversation
from .hooks import Hooks
from .permissions import authorize
from .results import result_content


class UnknownTool(ToolError):
    pass


class InvalidArguments(ToolError):
    pass


_FAILED_OUTCOMES: dict[type, str] = {Denied: "denied", UnknownTool: "not_available"}


class _Job(NamedTuple):
    call: Json
    work: Callable[[], Any]
    admitted: bool = True


class CallRunner:
    """Neighbouring calls to parallel tools overlap. Any other call runs alone, in its place.

    A call that runs alone runs on the caller's thread, where the script's own objects live.
    """

    def __init__(
        self, tools: Mapping[str, Tool], conversation: Conversation, hooks: Hooks, scope: RunScope
    ) -> None:
        self._tools = tools
        self._hooks = hooks
        self._conversation = conversation
        self._scope = scope
        self._result_limit = scope.config.integer("tools.result.max.chars", minimum=100)
        self._most_threads = scope.config.integer("tools.max.parallel")
        self._running: dict[str, tuple[Json, float]] = {}

    def is_parallel(self, call: Json) -> bool:
        with contextlib.suppress(Exception):  # a faulty call is refused in its turn
            tool = self._tools[call["name"]]
            return bool(tool.is_parallel(tool._checked(call["input"])))
        return False

    def run(self, calls: list[Json]) -> None:
        try:
            done = 0
            while done < len(calls):  # wave by wave: a sub-agent turns parallel after its first run
                wave = list(itertools.takewhile(self.is_parallel, calls[done:])) or [calls[done]]
                jobs = [self._admit(call) for call in wave]
                if len(jobs) > 1 and all(self.is_parallel(job.call) for job in jobs):
                    self._run_together(jobs)
                else:  # a hook may have changed what a call does
                    for job in jobs:
                        self._perform(job)
                done += len(wave)
        finally:
            for call, _ in list(self._running.values()):
                self._finish(call, self._interrupted(call), "cancelled")
            self._conversation.close_calls()

    def _interrupted(self, call: Json) -> str | None:
        """No hook can run any more, so output that one would have to see first is left out."""
        printed = "" if self._hooks.has("after_tool") else self._scope.printed_by(call["id"])
        return f"{INTERRUPTED} The end of its output:\n{printed}" if printed else None

    def _admit(self, call: Json) -> _Job:
        """Check the call, and ask the user if need be. A refused call's work is to say why."""
        self._scope.cancel.check()
        try:
            tool = self._tool_for(call)
            # Hooks first: it is the call as they leave it that is checked and judged.
            call = {**call, "input": self._hooks.apply("before_tool", tool.name, call["input"])}
            work = self._bound(tool, call)
            authorize(tool, call["input"], self._scope)
        except Exception as error:  # also from a hook or a user interface: then nothing runs
            return _Job(call, _raising(error), admitted=False)
        return _Job(call, work)

    def _tool_for(self, call: Json) -> Tool:
        if "fault" in call:
            raise InvalidArguments(call["fault"])
        if call["name"] not in self._tools:
            known = ", ".join(sorted(self._tools)) or "none"
            raise UnknownTool(f"There is no tool {call['name']!r:.80}. The tools are: {known}.")
        return self._tools[call["name"]]

    @staticmethod
    def _bound(tool: Tool, call: Json) -> Callable[[], Any]:
        try:
            return tool._bind(call["input"])
        except Exception as error:  # a dataclass's own checks may raise anything
            problem = error if isinstance(error, Mismatch) else described_error(error)
            raise InvalidArguments(f"Wrong arguments for {tool.name}: {problem}") from None

    def _run_together(self, jobs: list[_Job]) -> None:
        waiting = collections.deque(jobs)
        ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        workers = min(len(jobs), self._most_threads)
        for _ in range(workers):
            # Daemons: a call that ignores a cancellation is left behind, not waited for.
            arguments = (self._work_off, waiting, ended)
            context = contextvars.copy_context()
            threading.Thread(
                target=context.run, args=arguments, name="zsmith-tool", daemon=True
            ).start()
        while workers:
            try:
                error = ended.get(timeout=POLL_SECONDS)
            except queue.Empty:
                self._scope.cancel.check()
                continue
            if error:
                raise error
            workers -= 1

    def _work_off(self, waiting: collections.deque[_Job], ended: queue.SimpleQueue[Any]) -> None:
        try:
            for job in _drained(waiting):
                self._perform(job)
        except BaseException as error:
            ended.put(error)
        else:
            ended.put(None)

    def _perform(self, job: _Job) -> None:
        call, scope = job.call, self._scope
        scope.cancel.check()
        self._running[call["id"]] = call, time.monotonic()
        meta = {**self._names_of(call), "parallel": self.is_parallel(call)}
        scope.emit("tool_start", meta, {"arguments": call["input"]})
        self._conversation.begin_call(call)
        with set_for_now(CALL_IN_PROGRESS, call["id"]):
            content, error = self._outcome_of(job)
        outcome = _FAILED_OUTCOMES.get(type(error), "error") if error else "success"
        self._finish(call, content, outcome, type(error).__name__ if error else "")

    def _outcome_of(self, job: _Job) -> tuple[str | list[Json], Exception | None]:
        scope, limit, call = self._scope, self._result_limit, job.call
        hooks = functools.partial(self._hooks.apply, "after_tool", call["name"], call["input"])
        failure = None
        try:
            value = job.work()
            if hasattr(value, "__await__") or hasattr(value, "__aiter__"):
                value = await_in_run(value, scope)
        except Exception as error:
            value, failure = "Error: " + described_error(error), error
        try:
            return result_content(value, limit, scope, hooks if job.admitted else str), failure
        except Exception as error:  # a hook withheld the result, or it has no form to send
            return result_content("Error: " + described_error(error), limit, scope), error

    def _names_of(self, call: Json) -> Json:
        """A name that the model made up is content, and so stays out of an event's metadata."""
        name = call["name"] if call["name"] in self._tools else "(unknown)"
        return {"tool": name, "tool_use_id": call["id"]}

    def _finish(
        self, call: Json, content: str | list[Json] | None, outcome: str, error_type: str = ""
    ) -> None:
        self._scope.printing.pop(call["id"], None)
        entry = self._running.pop(call["id"], None)
        if entry is None:  # it was left behind, and has been reported as cancelled
            return
        if content is not None:
            self._conversation.answer_call(result_block(call, content, outcome != "success"))
        text = text_of(content or "")
        meta = {**self._names_of(call), "outcome": outcome}
        meta.update(
            error_type=error_type, result_size=len(text), duration=time.monotonic() - entry[1]
        )
        self._scope.emit("tool_end", meta, {"text": text})


def _drained(waiting: collections.deque[_Job]) -> Iterator[_Job]:
    with contextlib.suppress(IndexError):
        while True:
            yield waiting.popleft()


def _raising(error: Exception) -> Callable[[], Any]:
    def work() -> None:
        raise error

    return work
