"""The one loop: prepare, ask, act, record."""

from __future__ import annotations

import contextlib
import re
import time
from typing import Any

from ..core.config import Config
from ..core.conform import Mismatch
from ..core.errors import (
    Cancelled,
    ContextOverflowError,
    Denied,
    ModelError,
    OutputError,
    RefusalError,
    ZsmithError,
)
from ..core.jsondata import Json
from ..core.messages import Message, text_block, text_of
from ..core.model import Model, Reply, Request
from ..core.scope import RunScope
from ..memory.transcripts import save_transcript
from .calls import CallRunner
from .context import ContextKeeper
from .conversation import Conversation
from .hooks import Hooks
from .permissions import permission_for
from .task import Result, Task

MAX_ITERATIONS_TEXT = "Max iterations reached"
_STOPPED_MARK = "\n[This reply was stopped here.]"
_MOST_CORRECTIONS = _MOST_OVERFLOWS = 2
_MOST_CUT_REPLIES = 3  # in a row; each has cost a whole output limit


class Run:
    def __init__(
        self, task: Task, model: Model, conversation: Conversation, scope: RunScope
    ) -> None:
        config = scope.config
        for tool in task.tools.values():
            permission_for(tool, "", config)  # a misspelt level should fail before a token is spent
        if not model.takes_images and any(block["type"] == "image" for block in task.prompt):
            raise ModelError(f"{model.name} takes no images here. Choose a model that does.")
        self._task = task
        self._model = model
        self._conversation = conversation
        self._scope = scope
        self._hooks = Hooks(task.hooks, scope)
        self._calls = CallRunner(task.tools, conversation, self._hooks, scope)
        self._specs = [task.tools[name]._spec for name in sorted(task.tools)]
        self._max_iterations = config.integer("agent.max.iterations")
        self._temperature = config.number("agent.temperature")
        self._keeps_transcript = any(x.config.flag("transcripts.enabled") for x in scope.lineage())
        self._turns = self._cut_replies = self._corrections = 0
        self._output: Any = None
        self._system = self._text = ""
        self._paused = self._is_opening = False
        self._prompts: list[Message] = []
        self._error: ZsmithError | None = None

    def execute(self) -> Result:
        scope = self._scope
        started, stop_reason, error_type = time.monotonic(), "error", ""
        try:
            with scope.time_limit():
                self._open()
                stop_reason = self._loop()
        except Cancelled:
            self._text = "".join(scope.streamed) or self._text
            stop_reason = scope.cancel.reason or "cancelled"
            if "".join(scope.streamed).strip():  # the user has read it, and may refer to it
                self._conversation.add_reply(Reply([text_block(self._text + _STOPPED_MARK)]))
        except BaseException as error:
            stop_reason, error_type = self._abandon(error), type(error).__name__
            raise
        finally:
            self._close(stop_reason, error_type, time.monotonic() - started)
        return Result(self._text, self._output, scope.run_id, scope.usage, stop_reason, self._error)

    def _open(self) -> None:
        conversation, scope, content = self._conversation, self._scope, list(self._task.prompt)
        place = next(i for i, block in enumerate(content) if block["type"] == "text")
        prompt = ""
        try:  # listeners must not see what a hook takes out
            prompt = self._hooks.apply("prompt", content[place]["text"])
        finally:
            self._announce(prompt)
        content[place] = text_block(prompt)
        self._system = conversation.system_prompt(self._task.system, self._task.sections, scope)
        prefix = self._system, self._specs
        self._context = ContextKeeper(conversation, prefix, self._prompts, scope)
        self._is_opening = not conversation.messages
        conversation.continue_under(prefix)
        self._prompts.append(conversation.add_prompt(content))

    def _announce(self, prompt: str) -> None:
        scope = self._scope
        meta: Json = {"model": self._model.name, "cache_ttl": _cache_seconds(scope.config)}
        meta["parent_run_id"] = scope.parent.run_id if scope.parent else ""
        meta["parent_tool_use_id"] = scope.parent_call
        scope.emit("run_start", meta, {"text": prompt})

    def _close(self, stop_reason: str, error_type: str, duration: float) -> None:
        scope, conversation = self._scope, self._conversation
        conversation.close_calls()
        history = list(conversation.messages) if self._keeps_transcript else None
        with contextlib.suppress(ZsmithError):  # a full disk must not hide the run's own error
            for prompt in reversed(self._prompts):
                conversation.withdraw_if_unanswered(prompt)
        if stop_reason in ("cancelled", "error"):
            conversation.steering.clear()
        if history:
            save_transcript(scope, history, stop_reason, self._turns)
        meta = {"stop_reason": stop_reason, "error_type": error_type, "turns": self._turns}
        scope.emit(
            "run_end", {**meta, "usage": scope.usage, "duration": duration}, {"text": self._text}
        )

    def _abandon(self, error: BaseException) -> str:
        self._scope.cancel.cancel()  # parallel tools and sub-agents may still be at work
        return "cancelled" if isinstance(error, KeyboardInterrupt) else "error"

    def _loop(self) -> str:
        while self._turns < self._max_iterations:
            self._scope.check_budget()
            if stop_reason := self._turn():
                return stop_reason
        self._text = MAX_ITERATIONS_TEXT
        return "max_iterations"

    def _turn(self) -> str | None:
        """Ask once and act on the reply. Returns a stop reason if the run is over."""
        scope, started = self._scope, time.monotonic()
        scope.iteration, self._turns = self._turns, self._turns + 1
        scope.emit("turn_start", {"max_iterations": self._max_iterations})
        calls: list[Json] = []
        stop_reason: str | None = "error"
        try:
            reply = self._ask()
            calls = self._record(reply)
            if calls:
                scope.check_budget()
                self._calls.run(calls)
            stop_reason = self._verdict(reply, calls)
            return stop_reason
        except (Cancelled, KeyboardInterrupt):
            stop_reason = scope.cancel.reason or "cancelled"
            raise
        finally:
            parallel = sum(map(self._calls.is_parallel, calls))
            meta: Json = {"stop_reason": stop_reason or "tool_use", "terminal": bool(stop_reason)}
            meta.update(tool_calls=len(calls), parallel_calls=parallel, **self._context.fill())
            scope.emit("turn_end", {**meta, "duration": time.monotonic() - started})

    def _ask(self) -> Reply:
        self._join_steering()
        self._context.make_room()
        for _ in range(_MOST_OVERFLOWS):
            try:
                return self._model.complete(self._prepare(), self._scope)
            except ContextOverflowError as error:
                if not self._context.recover_from(error):
                    raise
        return self._model.complete(self._prepare(), self._scope)

    def _join_steering(self) -> bool:
        """Add the messages that wait, and say whether any passed the hooks."""
        steering, before = self._conversation.steering, len(self._prompts)
        while steering:
            try:
                text = self._hooks.apply("prompt", steering.popleft())
            except Denied as veto:
                self._scope.notice("steering_denied", str(veto))
            else:
                self._prompts.append(self._conversation.add_prompt([text_block(text)]))
        return len(self._prompts) > before

    def _prepare(self) -> Request:
        messages = self._conversation.messages
        # Only the opening turn: forcing every turn would leave the loop no way to end.
        forced = self._task.force_first_call and self._is_opening and self._turns == 1
        choice = "any" if forced and self._specs else "auto"
        if self._corrections:  # with tools off, more servers can enforce the schema
            choice = "none"
        schema = self._task.output.schema if self._task.output else None
        return Request(self._system, messages, self._specs, choice, self._temperature, schema)

    def _record(self, reply: Reply) -> list[Json]:
        self._scope.streamed.clear()
        self._context.note_usage(reply.usage)
        message, text = self._conversation.add_reply(reply), text_of(reply.content)
        calls = message.blocks("tool_use")
        is_answer = reply.stop == "end_turn" and not calls
        if self._paused:
            self._text += text
        elif text.strip() or is_answer:
            self._text = text
        self._paused = reply.stop == "pause"
        return calls

    def _verdict(self, reply: Reply, calls: list[Json]) -> str | None:
        self._cut_replies = self._cut_replies + 1 if reply.stop == "max_tokens" else 0
        if reply.stop == "refusal":
            reason = f": {reply.refusal}" if reply.refusal else "."
            self._error = RefusalError(f"{self._model.name} declined to answer{reason}")
        goes_on = self._paused or (calls and self._cut_replies < _MOST_CUT_REPLIES)
        may_reopen = reply.stop == "end_turn" and self._turns < self._max_iterations
        if goes_on or (may_reopen and self._join_steering()):
            return None
        wants_output = self._task.output and reply.stop == "end_turn"
        return reply.stop if not wants_output or self._take_output() else None

    def _take_output(self) -> bool:
        """Read the answer as the output type, or send it back with what is wrong."""
        assert self._task.output
        try:
            self._output = self._task.output.parse(self._text)
        except Mismatch as problem:
            if self._corrections == _MOST_CORRECTIONS:
                raise OutputError(
                    f"{self._model.name} gave no valid output_type in {_MOST_CORRECTIONS + 1} "
                    f"tries: {problem}. Simplify the type, or choose a stronger model."
                ) from None
            self._corrections += 1
            correction = f"That answer cannot be used: {problem}. Send the corrected JSON alone."
            self._conversation.add_prompt([text_block(correction)])
            return False
        return True


def _cache_seconds(config: Config) -> int:
    """How long a cached prompt lives: as `claude.cache.ttl` asks, or the usual five minutes."""
    ttl = re.fullmatch(r"([0-9]{1,6})([smh])", config.text("claude.cache.ttl").lower())
    return int(ttl[1]) * {"s": 1, "m": 60, "h": 3600}[ttl[2]] if ttl else 300
