"""Running the tool calls of one reply: in which order, on which threads, and into the history."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import itertools
import queue
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence

from ..base.cancel import POLL_SECONDS
from ..base.context import set_for_now
from ..base.errors import Denied
from ..base.jsondata import Json
from ..core.messages import Message, images_of, result_block, text_of
from ..core.progress import CALL_IN_PROGRESS, EndedCall
from ..core.scope import RunScope
from ..core.tool import Tool
from ..skills.offer import SkillOffer
from .ending import Ending
from .history import INTERRUPTED, NOT_RUN, History, blocks_in_messages
from .pausing import Deferred
from .permissions import Unconfirmed, declined
from .pipeline import CallOutcome, CallPipeline, PreparedCall, UnknownTool, failed_outcome
from .results import result_content

_FAILED_OUTCOMES: dict[type, str] = {
    Denied: "denied",
    Unconfirmed: "denied",
    UnknownTool: "not_available",
}


class CallRunner:
    """Runs the tool calls of one run's replies, and puts their results into the history.

    Neighbouring calls to parallel tools overlap. Any other call runs alone, in its place, and on
    the caller's thread, where the script's own objects live.

    Attributes:
        has_paused: Whether a call is held until an approval comes.
        unconfirmed: Says which doubted call could not run, if nobody was there to confirm one.
    """

    def __init__(
        self,
        pipeline: CallPipeline,
        history: History,
        scope: RunScope,
        ending: Ending,
    ) -> None:
        self._pipeline = pipeline
        self._history = history
        self._ending = ending
        self._scope = scope
        self._result_limit = scope.config.integer("tools.result.max.chars", minimum=100)
        self._most_threads = scope.config.integer("tools.max.parallel")
        self._running: dict[str, tuple[PreparedCall, float]] = {}  # with the time of its start
        self.has_paused = False
        self.unconfirmed = ""

    def prepared(self, blocks: list[Json], doubts: Sequence[str]) -> list[PreparedCall]:
        """Prepare the calls of one reply. With `doubts`, each needs confirmation."""
        calls = []
        for block in blocks:
            call = self._ending.checked(self._pipeline.prepare(block))
            if doubts:
                call = call._replace(doubt=" ".join(doubts))
            calls.append(call)
        return calls

    def run(self, calls: list[PreparedCall]) -> None:
        """Run the calls. However that ends, each has a result in the history afterwards."""
        try:
            for wave in _waves(calls, self._ending.tool):
                if self._ending.returned is not None:  # the final tool has ended the run
                    for held in self._history.held_calls:
                        self._history.answer_call(result_block(held, NOT_RUN, is_error=True))
                    return
                self._run_wave(wave)
        finally:
            for call, _ in list(self._running.values()):
                self._finish(call, self._interruption_report(call), "cancelled")
            self._history.close_calls()

    def _run_wave(self, wave: list[PreparedCall]) -> None:
        admitted = [self._pipeline.admit(call) for call in wave]
        calls = self._hold_waiting(admitted)
        # Asked again, since a hook may have changed what a call does.
        if len(calls) > 1 and all(call.is_parallel for call in calls):
            self._run_together(calls)
        else:
            for call in calls:
                self._perform(call)

    def resume(self, decisions: Mapping[str, bool], messages: Sequence[Message]) -> None:
        """Go on with the held calls. `messages` are those of the run that was paused."""
        self._scope.calls.before_the_pause = self._answered_in(messages)
        self.run([self._resumed_call(held, decisions) for held in self._history.held_calls])

    def _resumed_call(self, held: Json, decisions: Mapping[str, bool]) -> PreparedCall:
        """Prepare a held call again, with the decisions on the approvals that it waits for."""
        awaited_ids = [approval["call_id"] for approval in held.get("pending", ())]
        own = {call_id: decisions[call_id] for call_id in awaited_ids}
        is_approved = bool(own) or held.get("is_approved") is True
        call = self._pipeline.prepare(held)._replace(was_held=True, is_approved=is_approved)
        if "final_waits_for" in held:
            self._ending.note_earlier(held["final_waits_for"], self._history.results_so_far)
        if "inner" in held:  # a delegation: the decisions are for the sub-agent's calls
            self._scope.pauses.resumed[call.id] = held["inner"], own
        elif not all(own.values()):
            call = call._replace(refusal=declined(call.name))
        return call

    def _answered_in(self, messages: Sequence[Message]) -> list[EndedCall]:
        """Read the ended calls back from the history, which does not know why one has failed."""
        calls = {call["id"]: call for call in blocks_in_messages(messages, "tool_use")}
        results = blocks_in_messages(messages, "tool_result") + self._history.results_so_far
        ended = []
        for result in results:
            call = calls[result["tool_use_id"]]
            tool = self._pipeline.tools.get(call["name"])
            has_succeeded = not result["is_error"]
            ended.append(
                EndedCall(
                    tool=call["name"],
                    arguments=call["input"],
                    result=text_of(result["content"]),
                    outcome="success" if has_succeeded else "error",
                    call_id=call["id"],
                    may_have_acted=has_succeeded and _is_unsafe_tool(tool),
                )
            )
        return ended

    def _hold_waiting(self, calls: list[PreparedCall]) -> list[PreparedCall]:
        """Hold the calls that must wait, and return the others.

        A call waits for its approval. So do the admitted ones after it, which may build on it.
        """
        free = []
        for call in calls:
            if isinstance(call.refusal, Deferred):
                self._hold(call.refusal.held(call.block))
            elif self.has_paused and call.work:
                # A delegation that was to go on stays held as it was, and is asked about again.
                if call.id not in self._scope.pauses.resumed:
                    self._hold({**call.block, "is_approved": call.is_approved})
            else:
                free.append(call)
        return free

    def _hold(self, call: Json) -> None:
        """Keep a call open in the history, and so pause the run."""
        self.has_paused = True
        if self._ending.tool:
            call = {**call, "final_waits_for": self._ending.missing}
        self._history.hold_call(call)

    def _interruption_report(self, call: PreparedCall) -> str | None:
        """Quote what an interrupted call has printed, unless a hook would have to see it first."""
        printed = self._scope.calls.printed_by(call.id)
        if not printed or self._pipeline.hooks.of("after_tool"):
            return None
        return f"{INTERRUPTED} The end of its output:\n{printed}"

    def _run_together(self, calls: list[PreparedCall]) -> None:
        """Run calls on several threads, and wait until all have ended or one has raised."""
        waiting = collections.deque(calls)
        ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        workers = min(len(calls), self._most_threads)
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

    def _work_off(
        self,
        waiting: collections.deque[PreparedCall],
        ended: queue.SimpleQueue[BaseException | None],
    ) -> None:
        """Run waiting calls until none is left. Then put None into `ended`, or what was raised."""
        try:
            for call in _drained(waiting):
                self._perform(call)
        except BaseException as error:
            ended.put(error)
        else:
            ended.put(None)

    def _perform(self, call: PreparedCall) -> None:
        """Run one call, and report its start and its end."""
        scope = self._scope
        scope.cancel.check()
        self._running[call.id] = call, time.monotonic()
        meta = {**self._names_of(call), "parallel": call.is_parallel, "acts": call.acts}
        scope.emit("tool_start", meta, {"arguments": call.arguments})
        self._history.begin_call(call.block)
        outcome = self._pipeline.run(call)
        if call.work and isinstance(outcome.error, Deferred):  # inside a sub-agent
            self._hold(outcome.error.held(call.block))
            self._finish(call, None, "paused")
            return
        with set_for_now(CALL_IN_PROGRESS, call.id):  # a lazy iterator runs only now
            content, error = self._content_of(outcome, self._limit_for(call))
        if isinstance(error, Unconfirmed):
            self.unconfirmed = str(error)
            scope.doubts.append(call.doubt)
        if error:
            verdict = _FAILED_OUTCOMES.get(type(error), "error")
            self._finish(call, content, verdict, type(error))
            return
        lines = 0
        if isinstance(outcome.value, str):
            lines = outcome.value.count("\n") + 1
        self._finish(call, content, "success", lines=lines)
        self._ending.note_success(call.name, outcome.returned, text_of(content))

    def _limit_for(self, call: PreparedCall) -> int:
        """Return how many characters a call's result may have.

        A skill with its middle left out would be followed all the same, so it comes whole.
        """
        return sys.maxsize if isinstance(call.tool, SkillOffer) else self._result_limit

    def _content_of(
        self, outcome: CallOutcome, limit: int
    ) -> tuple[str | list[Json], Exception | None]:
        """Return an outcome in the form that the model reads, and its error if it has one.

        A value that cannot be put into that form is an error too.
        """
        model = self._scope.model
        try:
            content = result_content(outcome.value, limit, self._scope)
            if images_of(content) and not model.takes_images:
                note = f"[The tool returned an image, which {model.name} cannot see.]"
                content = f"{text_of(content)}\n{note}"
        except Exception as error:
            report = failed_outcome(error).value
            return result_content(report, self._result_limit, self._scope), error
        return content, outcome.error

    def _names_of(self, call: PreparedCall) -> Json:
        """Name a call for an event's `meta`. That is recorded, so a made-up name stays out."""
        name = call.name if call.name in self._pipeline.tools else "(unknown)"
        return {"tool": name, "tool_use_id": call.id}

    def _finish(
        self,
        call: PreparedCall,
        content: str | list[Json] | None,
        verdict: str,
        error: type[Exception] | None = None,
        lines: int = 0,
    ) -> None:
        """Store and report a call's end. `lines` counts those of a text before it was shortened."""
        self._scope.calls.outputs.pop(call.id, None)
        entry = self._running.pop(call.id, None)
        if entry is None:  # it was left behind, and has been reported as cancelled
            return
        _, started = entry
        if content is not None:
            result = result_block(call.block, content, is_error=verdict != "success")
            self._history.answer_call(result)
        text = text_of(content or "")
        if verdict != "paused":
            was_admitted = call.work is not None
            ended = EndedCall(
                tool=call.name,
                arguments=call.arguments,
                result=text,
                outcome=verdict,
                call_id=call.id,
                may_have_acted=was_admitted and _is_unsafe_tool(call.tool),
                error=error,
                as_written=call.as_written,
            )
            self._scope.calls.ended.append(ended)
        meta = {
            **self._names_of(call),
            "outcome": verdict,
            "error_type": error.__name__ if error else "",
            "result_size": len(text),
            "result_lines": lines or text.count("\n") + 1,
            "duration": time.monotonic() - started,
        }
        self._scope.emit("tool_end", meta, {"text": text})


def _is_unsafe_tool(tool: Tool | None) -> bool:
    return tool is not None and not tool.safe


def _waves(calls: list[PreparedCall], final_tool: str) -> Iterator[list[PreparedCall]]:
    """Yield the calls in groups: neighbours that may overlap, or else one call alone.

    A group is formed only when it is due, since a sub-agent turns parallel after its first run.
    """

    def may_overlap(call: PreparedCall) -> bool:
        return call.is_parallel and call.name != final_tool

    done = 0
    while done < len(calls):
        parallel = list(itertools.takewhile(may_overlap, calls[done:]))
        wave = parallel or [calls[done]]
        yield wave
        done += len(wave)


def _drained(waiting: collections.deque[PreparedCall]) -> Iterator[PreparedCall]:
    """Take calls off a queue that other threads take from too, until it is empty."""
    with contextlib.suppress(IndexError):
        while True:
            yield waiting.popleft()
