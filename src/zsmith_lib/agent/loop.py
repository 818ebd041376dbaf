"""The one loop: prepare, ask, act, record."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping
from typing import Any, cast

from ..base.errors import (
    Cancelled,
    ContextOverflowError,
    Denied,
    ModelError,
    OutputError,
    RefusalError,
    ZsmithError,
)
from ..base.jsondata import Json
from ..config.config import Config
from ..core.messages import Message, text_block, text_of
from ..core.model import Model, Reply, Request, ask_model
from ..core.scope import RunScope
from ..core.tool import ToolSpec
from ..guidance.guide import Guide, is_guided
from ..memory.transcripts import save_transcript
from ..schema.conform import Mismatch
from .attachments import check_attachments
from .calls import CallRunner
from .context import ContextKeeper, is_user_prompt
from .final import FinalStep
from .history import History
from .pausing import approvals_in, check_decisions, spent_before
from .permissions import permission_for
from .pipeline import CallPipeline, PreparedCall
from .task import Result, StopReason, Task

MAX_ITERATIONS_TEXT = "Max iterations reached"
_STOPPED_MARK = "\n[This reply was stopped here.]"
QUESTION_TOOLS = frozenset({"user_question", "user_confirmation"})
_MOST_CORRECTIONS = 2
_MOST_OVERFLOWS = 2
_MOST_CUT_REPLIES = 3  # in a row; each has cost a whole output limit


class Run:
    """One prompt, from its first event to its result."""

    def __init__(self, task: Task, history: History, scope: RunScope) -> None:
        config = scope.config
        definition = task.definition
        model: Model = scope.model
        for tool in definition.tools.values():
            permission_for(tool, "", config)  # a misspelt level should fail before a token is spent
        check_attachments(task.prompt, model)
        if task.decisions is not None:
            check_decisions(task.decisions, history.held_calls)
            scope.budget.earlier = spent_before(history.held_calls)
        scope.progress.defers = definition.defers
        self._task = task
        self._model = model
        self._history = history
        self._scope = scope
        self._pipeline = CallPipeline(definition, scope)
        self._hooks = self._pipeline.hooks
        self._final = FinalStep(definition) if definition.final else None
        self._calls = CallRunner(self._pipeline, history, scope, self._final)
        self._specs = sorted(definition.tool_specs(), key=lambda spec: spec.name)
        self._guide = None
        if self._specs and is_guided(model, config):
            required = [self._final.name, *self._final.missing] if self._final else []
            self._guide = Guide(definition.tools, self._specs, required, scope)
        self._max_iterations = config.integer("agent.max.iterations")
        self._temperature = config.number("agent.temperature")
        self._keeps_transcript = any(
            run.config.flag("transcripts.enabled") for run in scope.lineage()
        )
        self._system = ""
        self._is_opening = False  # the conversation was empty before this run
        self._prompts: list[Message] = []  # the task, and what steering has added
        self._corrections: list[Message] = []  # of answers that could not end the run
        self._cut_replies = 0
        self._paused = False
        self._text = ""
        self._output: Any = None
        self._error: ZsmithError | None = None

    def execute(self) -> Result:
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
        total = scope.budget.total
        return Result(
            text=self._text,
            output=self._output,
            run_id=scope.run_id,
            usage=total.usage,
            stop_reason=cast("StopReason", stop_reason),
            error=self._error,
            pending=approvals_in(self._history.held_calls),
            model=scope.progress.answered_by or self._model.name,
            cost=total.cost,
            calls=tuple(self._calls.made),
            duration=total.seconds,
        )

    @property
    def _has_turns_left(self) -> bool:
        budget = self._scope.budget
        return budget.earlier.turns + budget.turns < self._max_iterations

    def _store_what_was_spent(self) -> None:
        """If the run is paused, leave its account for whichever process resumes it."""
        if held := self._history.held_calls:
            self._history.hold_call({**held[0], "spent": self._scope.budget.total.to_json()})

    def _keep_partial_reply(self) -> None:
        """Keep what was streamed before a stop: the user has read it, and may refer to it."""
        streamed = "".join(self._scope.progress.streamed)
        self._text = streamed or self._text
        if streamed.strip():
            self._history.add_reply(Reply([text_block(streamed + _STOPPED_MARK)]))

    def _open(self) -> None:
        content = list(self._task.prompt)
        is_typed = [block["type"] == "text" and "file" not in block for block in content]
        place = is_typed.index(True)
        prompt = ""
        try:  # listeners must not see what a hook takes out
            prompt = self._hooks.apply("prompt", content[place]["text"])
        finally:
            self._announce(prompt)
        content[place] = text_block(prompt)
        self._is_opening = not self._history.messages
        self._set_up(content)
        self._prompts.append(self._history.add_prompt(content))

    def _set_up(self, prompt: list[Json]) -> None:
        history = self._history
        definition = self._task.definition
        base = definition.prompt_for(self._scope)
        self._system = history.system_prompt(base, definition.sections, self._scope)
        history.continue_under((self._system, self._specs))
        sent = self._system, self._offered_tools(prompt)
        self._context = ContextKeeper(history, sent, self._prompts, self._scope)

    def _resume(self, decisions: Mapping[str, bool]) -> str | None:
        """Finish the step at which a run was paused. Returns a stop reason if this one is over."""
        messages = self._history.messages
        starts = [index for index, message in enumerate(messages) if is_user_prompt(message)]
        start = max(starts, default=0)
        self._announce("")
        self._set_up(messages[start].content)
        self._prompts.append(messages[start])
        self._calls.resume(decisions)
        return self._verdict(Reply([]), has_calls=True)

    def _offered_tools(self, prompt: list[Json]) -> list[ToolSpec]:
        if not self._guide:
            return self._specs
        messages = [*self._history.messages, Message("user", prompt)]
        return self._guide.shortlist.offered(Request(self._system, messages))

    def _announce(self, prompt: str) -> None:
        scope = self._scope
        meta = {
            "model": self._model.name,
            "cache_ttl": _cache_seconds(scope.config),
            "parent_run_id": scope.parent.run_id if scope.parent else "",
            "parent_tool_use_id": scope.parent_call,
        }
        scope.emit("run_start", meta, {"text": prompt})

    def _close(self, stop_reason: str, error_type: str, duration: float) -> None:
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
        meta = {
            "stop_reason": stop_reason,
            "error_type": error_type,
            "turns": scope.budget.turns,
            "usage": scope.budget.usage,
            "cost": scope.budget.cost,
            "duration": duration,
        }
        scope.emit("run_end", meta, {"text": self._text})

    def _withdraw_what_came_to_nothing(self, stop_reason: str) -> None:
        """A demand for corrected JSON would otherwise bear on the next prompt."""
        if self._corrections and stop_reason not in ("end_turn", "paused"):
            self._history.withdraw_from(self._corrections[0])
        for message in reversed([*self._prompts, *self._corrections]):
            self._history.withdraw_if_unanswered(message)

    def _abandon(self, error: BaseException) -> str:
        self._scope.cancel.cancel()  # parallel tools and sub-agents may still be at work
        if isinstance(error, ZsmithError):
            error.run_id = self._scope.run_id
            total = self._scope.budget.total
            error.usage = total.usage
            error.cost = total.cost
        return "cancelled" if isinstance(error, KeyboardInterrupt) else "error"

    def _loop(self) -> str:
        while self._has_turns_left:
            self._scope.budget.check()
            if stop_reason := self._turn():
                return stop_reason
        self._text = MAX_ITERATIONS_TEXT
        return "max_iterations"

    def _turn(self) -> str | None:
        """Ask once and act on the reply. Returns a stop reason if the run is over."""
        scope = self._scope
        started = time.monotonic()
        scope.progress.iteration = scope.budget.turns
        scope.budget.turns += 1
        scope.emit("turn_start", {"max_iterations": self._max_iterations})
        calls: list[PreparedCall] = []
        stop_reason: str | None = "error"
        try:
            reply = self._ask()
            calls = [self._prepared_call(block) for block in self._record(reply)]
            if calls:
                scope.budget.check()
                self._calls.run(calls)
            stop_reason = self._verdict(reply, has_calls=bool(calls))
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
                **self._context.fill(),
                "duration": time.monotonic() - started,
            }
            scope.emit("turn_end", meta)

    def _prepared_call(self, block: Json) -> PreparedCall:
        call = self._pipeline.prepare(block)
        return self._final.checked(call) if self._final else call

    def _ask(self) -> Reply:
        self._join_steering()
        self._context.make_room()
        for _ in range(_MOST_OVERFLOWS):
            try:
                return self._ask_once()
            except ContextOverflowError as error:
                if error._is_guess:
                    return self._ask_with_less(error)
                if not self._context.recover_from(error):
                    raise
        return self._ask_once()

    def _ask_with_less(self, error: ContextOverflowError) -> Reply:
        """Try whether a shorter history helps. If not, the error had another cause: put it back."""
        messages = list(self._history.messages)
        if not self._context.recover_from(error):
            raise error
        try:
            return self._ask_once()
        except BaseException as failure:
            self._history.replace(messages)
            self._history.meter.guessed_window = 0
            if isinstance(failure, ModelError):
                raise error from None
            raise

    def _ask_once(self) -> Reply:
        request = self._prepare()
        if not self._guide:
            return ask_model(request, self._scope)
        final = self._final
        return self._guide.ask(request, [final.name] if final and final.missing else [])

    def _join_steering(self) -> bool:
        """Add the messages that wait, and say whether any passed the hooks."""
        steering = self._history.steering
        before = len(self._prompts)
        while steering:
            try:
                text = self._hooks.apply("prompt", steering.popleft())
            except Denied as veto:
                self._scope.notice("steering_denied", str(veto))
            else:
                self._prompts.append(self._history.add_prompt([text_block(text)]))
        return len(self._prompts) > before

    def _prepare(self) -> Request:
        messages = self._history.messages
        choice = "any" if self._specs and self._must_call() else "auto"
        schema = self._task.output.schema if self._task.output else None
        if schema and self._corrections:  # with tools off, more servers can enforce the schema
            choice = "none"
        return Request(self._system, messages, self._specs, choice, self._temperature, schema)

    def _must_call(self) -> bool:
        has_grammar = bool(self._guide and self._model._takes_constraints)
        if self._final and (has_grammar or self._final.reminders):
            return True
        # There each step is a choice, and a forced call would spoil a question that needs none.
        can_ask = any(spec.name in QUESTION_TOOLS for spec in self._specs)
        is_demanded = self._scope.config.is_set("llm.require.first.tool.call")
        if has_grammar and not (can_ask or is_demanded):
            return False
        # Only the opening turn: forcing every turn would leave the loop no way to end.
        return self._task.force_first_call and self._is_opening and self._scope.budget.turns == 1

    def _record(self, reply: Reply) -> list[Json]:
        self._scope.progress.streamed.clear()
        self._context.note_usage(reply.usage)
        calls = self._history.add_reply(reply).blocks("tool_use")
        text = text_of(reply.content)
        is_answer = reply.stop in ("end_turn", "stuck") and not calls
        if self._paused:
            self._text += text
        elif text.strip() or is_answer:
            self._text = text
        self._paused = reply.stop == "pause"
        return calls

    def _verdict(self, reply: Reply, has_calls: bool) -> str | None:
        """Return the stop reason if the run ends with this reply."""
        if self._calls.has_paused:
            return "paused"
        self._cut_replies = self._cut_replies + 1 if reply.stop == "max_tokens" else 0
        if reply.stop == "refusal":
            reason = f": {reply.refusal}" if reply.refusal else "."
            self._error = RefusalError(f"{self._model.name} declined to answer{reason}")
        if self._final and self._final.has_returned:
            self._output = self._final.value
            self._text = self._final.text
            is_steered = self._has_turns_left and self._join_steering()
            self._final.has_returned = not is_steered
            return None if is_steered else "end_turn"
        goes_on = self._paused or (has_calls and self._cut_replies < _MOST_CUT_REPLIES)
        may_reopen = reply.stop == "end_turn" and self._has_turns_left
        if goes_on or (may_reopen and self._join_steering()):
            return None
        if self._final and reply.stop == "end_turn":
            return self._remind_of(self._final)
        wants_output = self._task.output and reply.stop == "end_turn"
        if wants_output and not self._take_output():
            return None
        return reply.stop

    def _remind_of(self, final: FinalStep) -> str | None:
        """Send prose back, since only the final tool ends this run. At last the run is stuck."""
        reminder = final.reminder()
        if not reminder:
            return "stuck"
        self._corrections.append(self._history.add_prompt([text_block(reminder)]))
        return None

    def _take_output(self) -> bool:
        """Read the answer as the output type, or send it back with what is wrong."""
        assert self._task.output
        try:
            self._output = self._task.output.parse(self._text)
        except Mismatch as problem:
            if len(self._corrections) == _MOST_CORRECTIONS:
                raise OutputError(
                    f"{self._model.name} gave no valid output_type in {_MOST_CORRECTIONS + 1} "
                    f"tries: {problem}. Simplify the type, or choose a stronger model."
                ) from None
            correction = f"That answer cannot be used: {problem}. Send the corrected JSON alone."
            self._corrections.append(self._history.add_prompt([text_block(correction)]))
            return False
        return True


def _cache_seconds(config: Config) -> int:
    """Say how long a cached prompt lives: as `claude.cache.ttl` asks, or the usual five minutes."""
    ttl = re.fullmatch(r"([0-9]{1,6})([smh])", config.text("claude.cache.ttl").lower())
    return int(ttl[1]) * {"s": 1, "m": 60, "h": 3600}[ttl[2]] if ttl else 300
