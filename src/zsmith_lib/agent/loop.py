"""The one loop: prepare, ask, act, record."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import cast

from ..base.errors import Cancelled, Denied, RefusalError, ZsmithError
from ..base.jsondata import Json
from ..core.messages import Message, text_block, text_of
from ..core.model import Reply
from ..core.scope import RunScope
from ..core.sources import Source
from ..memory.transcripts import save_transcript
from .asking import Asker
from .attachments import prompt_for_model
from .calls import CallRunner
from .context import user_prompt_indexes
from .ending import ending_of
from .history import History
from .pausing import approvals_in, check_decisions, prompts_before, spent_before
from .pipeline import CallPipeline, PreparedCall
from .run_events import announce_end, announce_run, note_run_on
from .task import Result, StopReason, Task, tool_call_of

MAX_ITERATIONS_TEXT = "Max iterations reached"
_STOPPED_MARK = "\n[This reply was stopped here.]"
_MOST_CUT_REPLIES = 3  # in a row; each has cost a whole output limit


class _Answer:
    """What a run's replies have said so far."""

    def __init__(self) -> None:
        self.text = ""
        self.doubts: Sequence[str] = ()  # of the last reply
        self.sources: Sequence[Source] = ()
        self.refusal: RefusalError | None = None
        self.cut_replies = 0  # in a row
        self._goes_on = False  # the last reply was only a first part

    def take(self, reply: Reply, has_calls: bool, model: str) -> None:
        """Take in the next reply. A blank one keeps the earlier text, unless it is the answer."""
        text = text_of(reply.content)
        is_answer = reply.stop in ("end_turn", "stuck") and not has_calls
        if self._goes_on:
            self.text += text
        elif text.strip() or is_answer:
            self.text = text
        self._goes_on = reply.stop == "pause"
        self.doubts = () if has_calls else reply.doubts
        self.sources = reply.citations
        if reply.stop == "max_tokens":
            self.cut_replies += 1
        else:
            self.cut_replies = 0
        if reply.stop == "refusal":
            reason = f": {reply.refusal}" if reply.refusal else "."
            self.refusal = RefusalError(f"{model} declined to answer{reason}")


class Run:
    """One prompt, from its first event to its result."""

    def __init__(self, task: Task, history: History, scope: RunScope) -> None:
        task = task._replace(prompt=prompt_for_model(task.prompt, scope))
        if task.decisions is not None:
            check_decisions(task.decisions, history.held_calls)
            scope.budget.earlier = spent_before(history.held_calls)
        scope.pauses.defers = task.definition.defers
        pipeline = CallPipeline(task.definition, scope)
        self._task = task
        self._history = history
        self._scope = scope
        self._hooks = pipeline.hooks
        self._ending = ending_of(task)
        self._asker = Asker(task, history, self._ending, scope)
        self._calls = CallRunner(pipeline, history, scope, self._ending)
        self._max_iterations = scope.config.integer("agent.max.iterations")
        self._keeps_transcript = any(
            run.config.flag("transcripts.enabled") for run in scope.lineage()
        )
        self._corrections: list[Message] = []  # of answers that could not end the run
        self._answer = _Answer()

    def execute(self) -> Result:
        """Run until the loop stops, and return the result. A cancellation is a result too."""
        scope = self._scope
        started = time.monotonic()
        stop_reason = "error"
        error_type = ""
        try:
            with scope.budget.time_limit():
                if self._task.decisions is None:
                    self._open()
                    stop_reason = self._loop()
                else:
                    stop_reason = self._resume(self._task.decisions) or self._loop()
                self._store_what_was_spent()
        except Cancelled:
            stop_reason = scope.cancel.reason or "cancelled"
            self._keep_partial_reply()
        except BaseException as error:
            stop_reason = self._abandon(error)
            error_type = type(error).__name__
            raise
        finally:
            self._close(stop_reason, error_type, time.monotonic() - started)
        return self._result(stop_reason)

    def _result(self, stop_reason: str) -> Result:
        scope = self._scope
        total = scope.budget.total
        distinct_doubts = dict.fromkeys([*scope.doubts, *self._answer.doubts])
        return Result(
            text=self._answer.text,
            output=self._ending.output,
            run_id=scope.run_id,
            usage=total.usage,
            stop_reason=cast("StopReason", stop_reason),
            error=self._answer.refusal,
            pending=approvals_in(self._history.held_calls),
            model=scope.reply.model or scope.model.name,
            cost=total.cost,
            calls=tuple(map(tool_call_of, scope.calls.ended)),
            duration=total.seconds,
            doubts=tuple(distinct_doubts),
            sources=tuple(self._answer.sources),
        )

    @property
    def _has_turns_left(self) -> bool:
        budget = self._scope.budget
        return budget.earlier.turns + budget.turns < self._max_iterations

    def _store_what_was_spent(self) -> None:
        """If the run is paused, store what it has used up for whichever process resumes it."""
        if held := self._history.held_calls:
            account = {
                "spent": self._scope.budget.total.to_json(),
                "prompts": len(self._asker.prompts) + len(self._corrections),
            }
            self._history.hold_call({**held[0], **account})

    def _keep_partial_reply(self) -> None:
        """Keep what was streamed before a stop: the user has read it, and may refer to it."""
        streamed = "".join(self._scope.reply.pieces)
        self._answer.text = streamed or self._answer.text
        if streamed.strip():
            self._history.add_reply(Reply([text_block(streamed + _STOPPED_MARK)]))

    def _open(self) -> None:
        """Pass the typed prompt through the hooks, announce the run, and add it to the history."""
        content = list(self._task.prompt)
        is_typed = [block["type"] == "text" and "file" not in block for block in content]
        place = is_typed.index(True)
        prompt = ""
        try:  # listeners must not see what a hook takes out
            prompt = self._hooks.apply("prompt", content[place]["text"])
        finally:
            announce_run(self._scope, prompt)
        content[place] = text_block(prompt)
        self._asker.set_up(content)
        self._asker.prompts.append(self._history.add_prompt(content))

    def _resume(self, decisions: Mapping[str, bool]) -> str | None:
        """Finish the step at which a run was paused. Returns a stop reason if this one is over."""
        messages = self._history.messages
        # The run's own prompts are the last few. If none is left, it began with the first message.
        count = prompts_before(self._history.held_calls)
        indexes = user_prompt_indexes(messages)[-count:] or [0]
        start = indexes[0]
        announce_run(self._scope, "")
        self._asker.set_up(messages[start].content)
        self._asker.prompts += [messages[index] for index in indexes]
        self._calls.resume(decisions, messages[start:])
        return self._verdict("end_turn", has_calls=True)

    def _close(self, stop_reason: str, error_type: str, duration: float) -> None:
        """Leave the history ready for the next prompt, and announce the run's end."""
        scope = self._scope
        history = self._history
        history.close_calls()
        transcript = list(history.messages) if self._keeps_transcript else None
        with contextlib.suppress(ZsmithError):  # a full disk must not hide the run's own error
            self._withdraw_what_came_to_nothing(stop_reason)
        if stop_reason in ("cancelled", "error"):
            history.steering.clear()
        if transcript:
            save_transcript(scope, transcript, stop_reason, scope.budget.turns)
        announce_end(scope, stop_reason, error_type, duration, self._answer.text)

    def _withdraw_what_came_to_nothing(self, stop_reason: str) -> None:
        """Take back the prompts that got no reply, and the corrections of a run that has failed.

        A demand for corrected JSON would otherwise bear on the next prompt.
        """
        if self._corrections and stop_reason not in ("end_turn", "paused"):
            self._history.withdraw_from(self._corrections[0])
        for message in reversed([*self._asker.prompts, *self._corrections]):
            self._history.withdraw_if_unanswered(message)

    def _abandon(self, error: BaseException) -> str:
        """Stop what is left of a run that has raised, and return its stop reason."""
        self._scope.cancel.cancel()  # parallel tools and sub-agents may still be at work
        if isinstance(error, ZsmithError):
            note_run_on(error, self._scope, self._answer.text)
        return "cancelled" if isinstance(error, KeyboardInterrupt) else "error"

    def _loop(self) -> str:
        """Take turns until one ends the run, and return the stop reason."""
        while self._has_turns_left:
            self._scope.budget.check()
            if stop_reason := self._turn():
                return stop_reason
        self._answer.text = MAX_ITERATIONS_TEXT
        return "max_iterations"

    def _turn(self) -> str | None:
        """Ask once and act on the reply. Returns a stop reason if the run is over."""
        scope = self._scope
        started = time.monotonic()
        scope.iteration = scope.budget.turns
        scope.budget.turns += 1
        scope.emit("turn_start", {"max_iterations": self._max_iterations})
        calls: list[PreparedCall] = []
        stop_reason: str | None = "error"
        try:
            self._join_steering()
            reply = self._asker.ask()
            blocks = self._record(reply)
            calls = self._calls.prepared(blocks, reply.doubts)
            if calls:
                scope.budget.check()
                self._calls.run(calls)
            stop_reason = self._verdict(reply.stop, has_calls=bool(calls))
            return stop_reason
        except (Cancelled, KeyboardInterrupt):
            stop_reason = scope.cancel.reason or "cancelled"
            raise
        finally:
            meta = {
                "stop_reason": stop_reason or "tool_use",
                "terminal": bool(stop_reason),
                "tool_calls": len(calls),
                "parallel_calls": sum(call.is_parallel for call in calls),
                **self._asker.context.fill(),
                "duration": time.monotonic() - started,
            }
            scope.emit("turn_end", meta)

    def _join_steering(self) -> bool:
        """Add the messages that `steer` has left, and say whether any passed the hooks."""
        steering = self._history.steering
        prompts = self._asker.prompts
        before = len(prompts)
        while steering:
            try:
                text = self._hooks.apply("prompt", steering.popleft())
            except Denied as veto:
                self._scope.notice("steering_denied", str(veto))
            else:
                prompts.append(self._history.add_prompt([text_block(text)]))
        return len(prompts) > before

    def _record(self, reply: Reply) -> list[Json]:
        """Add a reply to the history, and return its calls."""
        self._scope.reply.pieces.clear()
        self._asker.context.note_usage(reply.usage)
        calls = self._history.add_reply(reply).blocks("tool_use")
        self._answer.take(reply, bool(calls), self._scope.model.name)
        return calls

    def _verdict(self, stop: str, has_calls: bool) -> str | None:
        """Return the run's stop reason after a reply with this `stop`, or None if it goes on."""
        ending = self._ending
        if self._calls.has_paused:
            return "paused"
        if self._calls.unconfirmed:
            self._answer.text = self._calls.unconfirmed
            self._scope.show("text", self._answer.text)
            return "stuck"
        if ending.returned is not None:
            self._answer.text = ending.returned
            ending.returned = None
            if not self._goes_on_with_steering():
                return "end_turn"
            ending.output = None  # the user has asked for something else
            return None
        if stop == "pause":  # the model has more to say
            return None
        if has_calls and self._answer.cut_replies < _MOST_CUT_REPLIES:
            return None
        if stop != "end_turn":
            return stop
        if self._goes_on_with_steering():
            return None
        return self._verdict_on_the_answer()

    def _goes_on_with_steering(self) -> bool:
        """Add any steering that there is a turn left to answer, and say whether there was some."""
        return self._has_turns_left and self._join_steering()

    def _verdict_on_the_answer(self) -> str | None:
        """End the run, or send the answer back with what is wrong."""
        ending = self._ending
        correction = ending.correction_for(self._answer.text)
        if not correction:
            return "end_turn"
        if ending.corrections == ending.most_corrections:
            has_second_model = self._asker.hand_over("Its answers could not be used.")
            if not has_second_model:
                return ending.give_up(self._scope.model.name)
        ending.corrections += 1
        self._corrections.append(self._history.add_prompt([text_block(correction)]))
        return None
