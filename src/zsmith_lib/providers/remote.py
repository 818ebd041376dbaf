"""A model behind HTTP: one request, and the attempts that it may take."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Sequence

from ..base.errors import AuthError, ContextOverflowError, ModelError, NetworkError
from ..base.jsondata import Json
from ..config.config import Config
from ..core.messages import Message
from ..core.model import Model, Reply, Request, reported_call
from ..core.scope import RunScope
from .adapting import Adaptation, adaptation_for
from .attempt import ModelAttempt, model_transport
from .faults import possible_overflow
from .refusals import REFUSALS
from .target import Target
from .wires.anthropic import AnthropicWire
from .wires.fields import without_fields
from .wires.gemini import GeminiWire
from .wires.ollama import OllamaWire
from .wires.openai_chat import ChatWire
from .wires.openai_responses import ResponsesWire
from .wires.wire import Wire

WIRES: dict[str, type[Wire]] = {
    "anthropic": AnthropicWire,
    "openai-chat": ChatWire,
    "openai-responses": ResponsesWire,
    "gemini": GeminiWire,
    "ollama": OllamaWire,
}
_RATE_LIMITED = 429
_OVERLOADED = 529
_LONGEST_RETRY_WAIT = 120.0
_MOST_CONTINUATIONS = 50
_MOST_ADAPTATIONS = 12
_FIRST_BACKOFF_SECONDS = 0.5
_MOST_BACKOFF_DOUBLINGS = 4
# Together with the usual attempts, these outlast a limit that counts by the minute.
_MOST_PATIENT_PAUSES = 5
_PATIENT_BACKOFF_FACTOR = 4
_SMALLEST_OVERFLOW_BYTES = 8000  # a smaller request fits any window


class RemoteModel(Model):
    """A model behind one of the built-in wires."""

    reports_attempts = True
    is_real = True

    def __init__(self, target: Target, config: Config, fallback: Target | None = None) -> None:
        self.name = target.model
        self.target = target
        self.config = config
        self.wire = _wire_for(target)
        self.fallback_wire = _wire_for(fallback) if fallback else None
        self.takes_images = self.wire.sends_images
        self.takes_pdfs = self.wire.sends_pdfs
        self.can_search = self.wire.can_search and target.traits.search
        self.transport = model_transport(config, target)
        self.max_attempts = config.integer("http.retry.attempts")
        self.is_patient = config.flag("http.retry.patient")
        self.paused_until = 0.0
        self.largest_request = 0  # in bytes, of those that have worked
        self._told: set[str] = set()

    def context_window(self, scope: RunScope) -> int:
        return self.target.context_window or self.target.usual_window

    def notify_once(self, scope: RunScope, topic: str, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            scope.notice(topic, text)

    def complete(self, request: Request, scope: RunScope) -> Reply:
        request = self._with_its_temperature(request, scope)
        for notice in self.wire.notices(request):
            self.notify_once(scope, "not_sent", notice)
        reply = _RemoteCall(self, request, scope, {}).run()
        for _ in range(_MOST_CONTINUATIONS):
            if not reply.continuation:
                break
            scope.budget.check()
            rest = _RemoteCall(self, request, scope, reply.continuation).run()
            reply = rest._replace(
                content=reply.content + rest.content, usage=reply.usage + rest.usage
            )
        is_unforced = request.tool_choice == "any" and not self.wire.tool_choice(request)
        if is_unforced and all(block["type"] != "tool_use" for block in reply.content):
            scope.log.write("info", f"{self.name} called no tool, and is not known to take forcing")
        if warning := self.wire.warning(request, reply):
            scope.notice("truncated_prompt", warning)
        return reply._replace(stop="max_tokens") if reply.continuation else reply

    def _with_its_temperature(self, request: Request, scope: RunScope) -> Request:
        """Keep the default temperature from an unknown model, and say if the user's is not sent.

        The run's settings decide, since sub-agents share their caller's model.
        """
        is_the_users = scope.config.is_set("agent.temperature")
        if not is_the_users and self.wire.traits.temperature is None:
            return request._replace(temperature=None)
        is_dropped = request.temperature is not None and self.wire.temperature(request) is None
        if is_the_users and is_dropped:
            notice = f"{self.name} takes no temperature here, so yours is not sent."
            self.notify_once(scope, "not_sent", notice)
        return request

    def close(self) -> None:
        self.transport.client.close()


def _wire_for(target: Target) -> Wire:
    return WIRES[target.wire](REFUSALS.applied_to(target))


class _RemoteCall:
    """One request, tried until it succeeds or another attempt is of no use."""

    _attempt: ModelAttempt  # the latest

    def __init__(self, model: RemoteModel, request: Request, scope: RunScope, extra: Json) -> None:
        self._model = model
        self._request = request
        self._scope = scope
        self._extra_fields = extra
        self._first_wire = model.wire
        self._wire = model.wire
        self._changes: list[Adaptation] = []
        self._attempts_left = model.max_attempts
        self._failures = 0
        self._waited_until = 0.0
        self._has_renewed_key = False
        self._has_fallen_back = False

    def run(self) -> Reply:
        number = 0
        while True:
            number += 1
            self._join_pause()
            try:
                reply = self._try_once(number)
            except (ModelError, NetworkError) as error:
                if not self._prepare_retry(error):
                    raise self._final_error(error).with_traceback(None) from None
                self._scope.budget.check()
            else:
                self._learn_from_success()
                return reply._replace(origin=self._wire.issuer)

    def _try_once(self, number: int) -> Reply:
        transport = self._model.transport
        wire = self._wire
        unwanted = REFUSALS.refused_fields(wire, self._request)
        unwanted.update(change.left_out for change in self._changes if change.left_out)
        envelope = {**wire.envelope(self._request, transport.stream), **self._extra_fields}
        envelope = without_fields(envelope, unwanted)
        self._attempt = ModelAttempt(transport, wire, envelope, self._scope)
        meta = {"provider": wire.target.vendor, "model": wire.target.model, "attempt": number}
        send = functools.partial(self._attempt.send, self._request, meta)
        reply = reported_call(self._scope, meta, send, wire.target.tariff)
        if self._is_empty(reply):
            problem = f"{wire.target.model} gave an empty reply."
            raise ModelError(f"{problem} Try again, or choose another model.", retryable=True)
        return reply

    def _is_empty(self, reply: Reply) -> bool:
        """Say whether a reply has nothing in it, although the model has not just had its say."""
        if reply.stop != "end_turn":
            return False
        if reply.continuation or self._extra_fields:
            return False
        if any(block["type"] == "tool_use" or _is_spoken(block) for block in reply.content):
            return False
        return not self._has_had_its_say(self._request.messages)

    def _has_had_its_say(self, messages: Sequence[Message]) -> bool:
        """Say whether the history ends in the results of calls that needed no further word."""
        if len(messages) < 2 or messages[-1].content[-1]["type"] != "tool_result":
            return False
        return self._wire.traits.ends_silently or any(map(_is_spoken, messages[-2].content))

    def _learn_from_success(self) -> None:
        """Keep the changes that the service has asked for. Only now is it known that they help."""
        model = self._model
        model.largest_request = max(model.largest_request, self._attempt.size)
        if not self._changes:
            return
        wire = REFUSALS.learn(self._changes, self._first_wire, self._request)
        if wire is not self._first_wire and not self._has_fallen_back:
            model.wire = wire

    def _final_error(self, error: ModelError | NetworkError) -> ModelError | NetworkError:
        is_largest = self._attempt.size > max(self._model.largest_request, _SMALLEST_OVERFLOW_BYTES)
        if is_largest and isinstance(error, ModelError):
            error = possible_overflow(error, self._attempt.complaint)
        error.args = (f"{error} {self._wire.target.remark}".strip(),)
        return error

    def _join_pause(self) -> None:
        """Wait out a 429, which holds every conversation on this model, whichever one got it."""
        while (until := self._model.paused_until) > max(self._waited_until, time.monotonic()):
            self._waited_until = until
            self._scope.cancel.sleep(until - time.monotonic())

    def _prepare_retry(self, error: ModelError | NetworkError) -> bool:
        """Change the request or wait, and say whether another attempt should follow."""
        status = getattr(error, "status", None)
        if self._attempt.has_shown_text and not self._model.is_patient:
            return False  # a listener would get the answer's start twice
        if self._renew_key(error) or self._adapt(error):
            return True
        self._count_failure(status)
        if not error.retryable:
            return False
        if status == _OVERLOADED and self._fall_back():
            return True
        return self._attempts_left > 0 and self._wait(error)

    def _count_failure(self, status: int | None) -> None:
        """Use up an attempt, unless a patient model may still wait out a rate limit."""
        if self._attempt.has_slipped:  # which is worth one more try, and no more
            self._attempts_left = min(self._attempts_left, 2)
        self._failures += 1
        waits_out_a_limit = self._model.is_patient and status == _RATE_LIMITED
        if not waits_out_a_limit or self._failures >= _MOST_PATIENT_PAUSES:
            self._attempts_left -= 1

    def _fall_back(self) -> bool:
        """Let the model's stand-in take this turn, once, and say whether it has one."""
        fallback = self._model.fallback_wire
        if not fallback or self._has_fallen_back:
            return False
        text = f"{self._model.name} is overloaded; {fallback.target.model} takes this turn."
        self._scope.notice("fallback", text)
        self._first_wire = self._wire = fallback
        self._changes.clear()  # what the other model refused says nothing of this one
        self._has_fallen_back = True
        return True

    def _renew_key(self, error: ModelError | NetworkError) -> bool:
        """Fetch a short-lived key anew after it was rejected, once."""
        forget = self._wire.target.forget_key
        if not forget or self._has_renewed_key:
            return False
        if not (isinstance(error, AuthError) and error.status):
            return False
        self._has_renewed_key = True
        forget()
        return True

    def _adapt(self, error: ModelError | NetworkError) -> bool:
        """Change what an error complains of, and say whether there was such a thing."""
        if not isinstance(error, ModelError) or len(self._changes) == _MOST_ADAPTATIONS:
            return False
        sent = self._attempt
        change = adaptation_for(error, sent.complaint, self._wire, sent.envelope, self._request)
        if not change:
            return False
        self._changes.append(change)
        self._wire = change.wire
        self._model.notify_once(self._scope, "field_rejected", change.notice)
        if isinstance(error, ContextOverflowError) and error.limit:
            self._model.learnt_window = error.limit
        return True

    def _wait(self, error: ModelError | NetworkError) -> bool:
        """Sleep until the next attempt is due. Return False at once if that is too far off."""
        delay = getattr(error, "retry_after", None)
        if delay is None:
            jitter = 1 - os.urandom(1)[0] / 1024  # up to a quarter less
            doublings = min(self._failures - 1, _MOST_BACKOFF_DOUBLINGS)
            delay = _FIRST_BACKOFF_SECONDS * 2**doublings * jitter
            if self._model.is_patient and getattr(error, "status", None) == _RATE_LIMITED:
                delay *= _PATIENT_BACKOFF_FACTOR
        if delay > _LONGEST_RETRY_WAIT:
            error.args = (f"{error} The service asks for a pause of {delay:.0f} s.",)
            return False
        self._scope.reply.pieces.clear()
        cause = str(error).partition(". ")[0].rstrip(".")
        text = f"{cause}. Trying again in {delay:.1f} s."
        self._scope.emit("notice", {"topic": "retry", "seconds": delay}, {"text": text})
        if getattr(error, "status", None) == _RATE_LIMITED:
            self._waited_until = time.monotonic() + delay
            self._model.paused_until = max(self._model.paused_until, self._waited_until)
        self._scope.cancel.sleep(delay)
        return True


def _is_spoken(block: Json) -> bool:
    """Say whether a block speaks to the user: as text, or through the tool for that."""
    if block["type"] == "text":
        return bool(block["text"].strip())
    return bool(block["type"] == "tool_use" and block["name"] == "user_message")
