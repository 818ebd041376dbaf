"""A model behind HTTP: one request, and the attempts that it may take."""

from __future__ import annotations

import functools
import itertools
import os
import re
import time
from collections.abc import Generator

from ..base.errors import MALFORMED, AuthError, ContextOverflowError, ModelError, NetworkError
from ..base.jsondata import Json, dump_json, parse_json
from ..config.config import Config
from ..core.model import Model, Reply, Request, reported_call
from ..core.scope import RunScope
from ..net.http import HttpClient, HttpResponse, Timeouts
from ..net.routes import is_loopback, split_url
from .adapting import Adaptation, adaptation_for
from .faults import error_text, possible_overflow, service_error
from .target import Target
from .traits import usual_window
from .wires.anthropic import AnthropicWire
from .wires.gemini import GeminiWire
from .wires.ollama import OllamaWire
from .wires.openai_chat import ChatWire
from .wires.openai_responses import ResponsesWire
from .wires.wire import Decoder, ServiceFault, UnfinishedStream, Wire, with_fields, without_fields

WIRES: dict[str, type[Wire]] = {
    "anthropic": AnthropicWire,
    "openai-chat": ChatWire,
    "openai-responses": ResponsesWire,
    "gemini": GeminiWire,
    "ollama": OllamaWire,
}
_LONGEST_RETRY_WAIT = 120.0
_STREAMED_REQUEST_SECONDS = 3600.0
_OVERLOADED = 529
_MOST_CONTINUATIONS = 50
_MOST_ADAPTATIONS = 12
_FIRST_BACKOFF_SECONDS = 0.5
_MOST_BACKOFF_DOUBLINGS = 4
# Together with the usual attempts, these outlast a limit that counts by the minute.
_MOST_PATIENT_PAUSES = 5
_PATIENT_BACKOFF_FACTOR = 4
_SHORTEST_SECRET_KEY = 8
_SMALLEST_OVERFLOW_BYTES = 8000  # a smaller request fits any window
_LONGEST_ERROR_PAGE = 20000
_ERROR_PAGE_MARKUP = r"(?s)<(style|script)\b.*?</\1>|<[^<>]*>"
# The optional fields that each issuer has turned down, for the life of the process.
_REJECTED_FIELDS: dict[str, frozenset[str]] = {}


class RemoteModel(Model):
    """A model behind one of the built-in wires."""

    reports_attempts = True
    is_real = True

    def __init__(self, target: Target, config: Config, fallback: Target | None = None) -> None:
        self.name = target.model
        self.target = target
        self.config = config
        self.wire = WIRES[target.wire](target)
        self.fallback_wire = WIRES[fallback.wire](fallback) if fallback else None
        self.takes_images = target.traits.takes_images
        self.takes_pdfs = self.wire.sends_pdfs
        self.can_search = self.wire.can_search and target.traits.has("search")
        self.client = HttpClient(config)
        self.paused_until = 0.0
        self.largest_request = 0  # in bytes, of those that have worked
        self._told: set[str] = set()
        self.stream = config.flag("llm.stream")
        self.timeouts = _model_timeouts(config, target, self.stream)
        self.max_attempts = config.integer("http.retry.attempts")
        self.is_patient = config.flag("http.retry.patient")
        self.max_reply_bytes = config.integer("http.reply.max.bytes")
        wants_temperature = config.is_set("agent.temperature")
        self._unsent_temperature = wants_temperature and not self.wire.takes("temperature")

    def context_window(self, scope: RunScope) -> int:
        target = self.target
        return target.context_window or target.facts.window or usual_window(target.model)

    def notify_once(self, scope: RunScope, topic: str, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            scope.notice(topic, text)

    def complete(self, request: Request, scope: RunScope) -> Reply:
        if self._unsent_temperature:
            self._unsent_temperature = False
            scope.log.write("info", f"{self.name} is not known to take a temperature; none is sent")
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

    def close(self) -> None:
        self.client.close()


def _model_timeouts(config: Config, target: Target, stream: bool) -> Timeouts:
    request = config.duration("http.request.timeout")
    idle = config.duration("http.idle.timeout")
    if not config.is_set("http.idle.timeout"):
        # A reply in one piece is silent until it is done, and so is a local server reading a
        # long prompt on a CPU.
        address, _ = split_url(target.url)
        if not stream or is_loopback(address.host):
            idle = request
    if stream and not config.is_set("http.request.timeout"):
        request = _STREAMED_REQUEST_SECONDS
    connect = config.duration("http.connect.timeout")
    return Timeouts("http", connect, request, idle if stream else None)


class _RemoteCall:
    """One request, tried until it succeeds or another attempt is of no use."""

    def __init__(self, model: RemoteModel, request: Request, scope: RunScope, extra: Json) -> None:
        self._extra_fields = extra
        self._attempts_left = model.max_attempts
        self._model = model
        self._request = request
        self._scope = scope
        self._wire = model.wire
        self._envelope: Json = {}
        self._size = 0  # of the last request, in bytes
        self._complaint = ""  # what the service said of it
        self._secrets: list[str] = []
        self._has_renewed_key = False
        self._has_fallen_back = False
        self._changes: list[Adaptation] = []
        self._failures = 0
        self._waited_until = 0.0
        self._text_was_seen = False

    def run(self) -> Reply:
        attempt = 0
        while True:
            attempt += 1
            self._join_pause()
            target = self._wire.target
            meta = {"provider": target.vendor, "model": target.model, "attempt": attempt}
            try:
                attempt_call = functools.partial(self._attempt, meta)
                reply = reported_call(self._scope, meta, attempt_call, target.facts.price)
                self._refuse_emptiness(reply)
            except (ModelError, NetworkError) as error:
                if not self._prepare_retry(error):
                    raise self._final_error(error).with_traceback(None) from None
                self._scope.budget.check()
            else:
                self._learn_from_success()
                return reply._replace(origin=self._wire.issuer)

    def _refuse_emptiness(self, reply: Reply) -> None:
        """Raise for a reply with nothing in it, unless the model has just had its say."""
        if reply.stop != "end_turn" or reply.continuation or self._extra_fields:
            return
        if _says_something(reply.content, any_call=True):
            return
        messages = self._request.messages
        answers_calls = len(messages) > 1 and messages[-1].content[-1]["type"] == "tool_result"
        # Claude is known to end a turn in this way, once its calls have done the job.
        is_claude = "claude" in self._wire.target.model
        has_spoken = answers_calls and (
            is_claude or _says_something(messages[-2].content, any_call=False)
        )
        if not has_spoken:
            problem = f"{self._wire.target.model} gave an empty reply."
            raise ModelError(f"{problem} Try again, or choose another model.", retryable=True)

    def _learn_from_success(self) -> None:
        """Keep the changes that the service has asked for. Only now is it known that they help."""
        model = self._model
        model.largest_request = max(model.largest_request, self._size)
        for change in self._changes:
            if change.left_out and change.is_lasting:
                key = self._rejection_key(change.left_out)
                _REJECTED_FIELDS[key] = _REJECTED_FIELDS.get(key, frozenset()) | {change.left_out}
        rewired = [change for change in self._changes if not change.left_out]
        lasting = list(itertools.takewhile(lambda change: change.is_lasting, rewired))
        if lasting and lasting[-1].wire.issuer == model.wire.issuer:
            model.wire = lasting[-1].wire

    def _final_error(self, error: ModelError | NetworkError) -> ModelError | NetworkError:
        is_largest = self._size > max(self._model.largest_request, _SMALLEST_OVERFLOW_BYTES)
        if is_largest and isinstance(error, ModelError):
            error = possible_overflow(error, self._complaint)
        error.args = (f"{error} {self._wire.target.remark}".strip(),)
        return error

    def _join_pause(self) -> None:
        """Wait out a 429, which holds every conversation on this model, whichever one got it."""
        while (until := self._model.paused_until) > max(self._waited_until, time.monotonic()):
            self._waited_until = until
            self._scope.cancel.sleep(until - time.monotonic())

    def _rejection_key(self, field: str) -> str:
        """Name what a field's refusal holds for: the model, or the model with this one schema."""
        if field in self._wire.schema_fields:
            return f"{self._wire.issuer} {dump_json(self._request.output_schema)}"
        return self._wire.issuer

    def _unwanted_fields(self) -> set[str]:
        unwanted = {change.left_out for change in self._changes if change.left_out}
        if _REJECTED_FIELDS:
            for field in ("", *self._wire.schema_fields):
                unwanted.update(_REJECTED_FIELDS.get(self._rejection_key(field), ()))
        return unwanted

    def _prepare_retry(self, error: ModelError | NetworkError) -> bool:
        """Change the request or wait, and say whether another attempt should follow."""
        status = getattr(error, "status", None)
        is_patient = self._model.is_patient
        if self._text_was_seen and not is_patient:  # a listener would get the answer's start twice
            return False
        if isinstance(error, ModelError) and (self._renew_key(error) or self._adapt(error)):
            return True
        self._failures += 1
        if not (is_patient and status == 429 and self._failures < _MOST_PATIENT_PAUSES):
            self._attempts_left -= 1
        if not error.retryable:
            return False
        fallback = self._model.fallback_wire
        if status == _OVERLOADED and fallback and not self._has_fallen_back:
            text = f"{self._model.name} is overloaded; {fallback.target.model} takes this turn."
            self._scope.notice("fallback", text)
            self._wire = fallback
            self._changes.clear()  # what the other model refused says nothing of this one
            self._has_fallen_back = True
            return True
        return self._attempts_left > 0 and self._wait(error)

    def _renew_key(self, error: ModelError) -> bool:
        """Fetch a short-lived key anew after it was rejected, once."""
        forget = self._wire.target.forget_key
        if not (forget and isinstance(error, AuthError) and error.status) or self._has_renewed_key:
            return False
        self._has_renewed_key = True
        forget()
        return True

    def _adapt(self, error: ModelError) -> bool:
        """Change what an error complains of, and say whether there was such a thing."""
        change = adaptation_for(error, self._complaint, self._wire, self._envelope, self._request)
        if not change or len(self._changes) == _MOST_ADAPTATIONS:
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
            if self._model.is_patient and getattr(error, "status", None) == 429:
                delay *= _PATIENT_BACKOFF_FACTOR
        if delay > _LONGEST_RETRY_WAIT:
            error.args = (f"{error} The service asks for a pause of {delay:.0f} s.",)
            return False
        self._scope.reply.pieces.clear()
        cause = str(error).partition(". ")[0].rstrip(".")
        text = f"{cause}. Trying again in {delay:.1f} s."
        self._scope.emit("notice", {"topic": "retry", "seconds": delay}, {"text": text})
        if getattr(error, "status", None) == 429:
            self._waited_until = time.monotonic() + delay
            self._model.paused_until = max(self._model.paused_until, self._waited_until)
        self._scope.cancel.sleep(delay)
        return True

    def _attempt(self, meta: Json) -> Reply:
        model = self._model
        wire = self._wire
        log = self._scope.log
        envelope = {**wire.envelope(self._request, model.stream), **self._extra_fields}
        self._envelope = without_fields(envelope, self._unwanted_fields())
        # The user's own fields come last, so that none of them is ever left out.
        body = wire.body(with_fields(self._envelope, wire.target.body or {}), self._request)
        self._size = sum(map(len, body))
        url = wire.url(model.stream)
        headers = self._headers(url, body)
        if log.wants("llm"):
            log.write("llm", f">> POST {wire.issuer} ({self._size:,} bytes)")
        if log.wants("request"):
            log.write("request", self._redacted(b"".join(body).decode()))
        cancel = self._scope.cancel
        with model.client.open("POST", url, model.timeouts, cancel, headers, body) as response:
            meta["status"] = response.status
            log.write("llm", f"<< {response.status} {response.header('Content-Type')}")
            decoder = wire.decoder(self._show)
            try:
                return self._read_reply(response, decoder)
            except ServiceFault as fault:
                if reply := wire.recover(fault):
                    return reply._replace(usage=decoder.usage_so_far())
                self._complaint = error_text(fault.payload)
                error = service_error(wire.target, response.status, fault.payload, response.header)
                if fault.retryable:  # the model slipped, which is worth one more try
                    error.retryable = True
                    self._attempts_left = min(self._attempts_left, 2)
            finally:  # a stream that is cut or cancelled is paid for too
                meta["usage"] = decoder.usage_so_far()
        raise error

    def _headers(self, url: str, body: list[bytes]) -> dict[str, str]:
        target = self._wire.target
        headers = {
            "Content-Type": "application/json",
            **self._wire.headers(),
            **dict(target.headers),
        }
        key = target.key()
        if key:
            headers[target.key_header] = target.key_prefix + key.removeprefix(target.key_prefix)
        signature = target.sign(url, body) if target.sign else {}
        own = dict(target.own_headers)
        self._secrets = [key, signature.get("x-amz-security-token", ""), *own.values()]
        spelling = {name.lower(): name for name in (*headers, "User-Agent")}
        own = {spelling.get(name, name): value for name, value in own.items()}
        return {**headers, **signature, **own}

    def _read_reply(self, response: HttpResponse, decoder: Decoder) -> Reply:
        if response.status >= 300:
            text = b"".join(self._bounded_chunks(response)).decode(errors="replace")
            raise ServiceFault(_json_or_text(self._redacted(text)))
        source, _ = split_url(response.url)
        wire = self._wire
        try:
            chunks = self._bounded_chunks(response)
            try:
                reply = decoder.read(response.header("Content-Type"), chunks)
            finally:
                chunks.close()
        except UnfinishedStream:
            raise NetworkError(f"The stream from {source} ended early. Try again.") from None
        except ServiceFault as fault:
            fault.payload = self._redacted_json(fault.payload)
            raise
        except MALFORMED as error:
            detail = str(error) if isinstance(error, ValueError) else repr(error)
            raise ModelError(
                f"The reply from {source} is not what the {wire.target.wire} API sends: "
                f"{self._redacted(detail)}. "
                "Check the base URL and the provider; log.response=true shows the reply."
            ) from None
        response.drain()
        return reply

    def _bounded_chunks(self, response: HttpResponse) -> Generator[bytes, None, None]:
        """Yield the body up to the limit on its size, and log what was read if that is wanted."""
        log = self._scope.log
        limit = self._model.max_reply_bytes
        overflow = ModelError(f"The reply passed {limit:,} bytes. Raise http.reply.max.bytes.")
        kept: list[bytes] | None = [] if log.wants("response") else None
        try:
            for chunk in response.chunks_within(limit, overflow):
                if kept is not None:
                    kept.append(chunk)
                yield chunk
        finally:
            if kept:
                log.write("response", self._redacted(b"".join(kept).decode(errors="replace")))

    def _show(self, kind: str, piece: str) -> None:
        if self._scope.show(kind, piece) and kind == "text":
            self._text_was_seen = True

    def _redacted(self, text: str) -> str:
        """Return the text without the key, since some gateways quote the key that they reject.

        A placeholder such as `x` is no secret, and stays.
        """
        for value in self._secrets:
            secret = value.rpartition(" ")[2]
            if len(secret) >= _SHORTEST_SECRET_KEY:
                text = text.replace(secret, "[key]")
        return text

    def _redacted_json(self, payload: object) -> object:
        return _json_or_text(self._redacted(dump_json(payload)))


def _says_something(content: list[Json], any_call: bool) -> bool:
    """Say whether blocks hold text, or a call: any, or else one that speaks to the user."""
    for block in content:
        if block["type"] == "text" and block["text"].strip():
            return True
        if block["type"] == "tool_use" and (any_call or block["name"] == "user_message"):
            return True
    return False


def _json_or_text(text: str) -> object:
    """Parse an error's body as JSON, or else return its text without any HTML."""
    try:
        return parse_json(text)
    except ValueError:
        return re.sub(_ERROR_PAGE_MARKUP, " ", text[:_LONGEST_ERROR_PAGE])
