"""One HTTP request to a model: sending it, reading the reply, and keeping the key out of sight."""

from __future__ import annotations

import re
from collections.abc import Generator

from ..base.errors import MALFORMED, ModelError, NetworkError
from ..base.jsondata import Json, dump_json, parse_json
from ..base.records import Record
from ..config.config import Config
from ..core.model import Reply, Request
from ..core.scope import RunScope
from ..net.http import HttpClient, HttpResponse, Timeouts
from ..net.routes import is_loopback, split_url
from .faults import error_text, service_error
from .target import Target
from .wires.decoder import Decoder, ServiceFault, UnfinishedStream
from .wires.fields import with_fields
from .wires.wire import Wire

_STREAMED_REQUEST_SECONDS = 3600.0
_SHORTEST_SECRET_KEY = 8
_LONGEST_ERROR_PAGE = 20000
_ERROR_PAGE_MARKUP = r"(?s)<(style|script)\b.*?</\1>|<[^<>]*>"


class ModelTransport(Record):
    """How the requests to one model travel."""

    client: HttpClient
    stream: bool
    timeouts: Timeouts
    max_reply_bytes: int


def model_transport(config: Config, target: Target) -> ModelTransport:
    stream = config.flag("llm.stream")
    timeouts = _model_timeouts(config, target, stream)
    max_reply_bytes = config.integer("http.reply.max.bytes")
    return ModelTransport(HttpClient(config), stream, timeouts, max_reply_bytes)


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


class ModelAttempt:
    """One try at a request. After a failure, its attributes say what came of it.

    Attributes:
        envelope: The fields of the request, without the history and the user's additions.
        size: The bytes of the request.
        complaint: What the service said, if it refused.
        has_slipped: Whether the fault was the model's, such as a malformed call.
        has_shown_text: Whether a listener has seen a part of the answer.
    """

    def __init__(
        self, transport: ModelTransport, wire: Wire, envelope: Json, scope: RunScope
    ) -> None:
        self.envelope = envelope
        self.size = 0
        self.complaint = ""
        self.has_slipped = False
        self.has_shown_text = False
        self._transport = transport
        self._wire = wire
        self._scope = scope
        self._secrets: list[str] = []

    def send(self, request: Request, meta: Json) -> Reply:
        """Return the reply. The status and the usage go into `meta`, also when it fails."""
        client, stream, timeouts, _ = self._transport
        wire = self._wire
        log = self._scope.log
        # The user's own fields come last, so that none of them is ever left out.
        body = wire.body(with_fields(self.envelope, wire.target.body or {}), request)
        self.size = sum(map(len, body))
        url = wire.url(stream)
        headers = self._headers(url, body)
        if log.wants("llm"):
            log.write("llm", f">> POST {wire.issuer} ({self.size:,} bytes)")
        if log.wants("request"):
            log.write("request", self._redacted(b"".join(body).decode()))
        with client.open("POST", url, timeouts, self._scope.cancel, headers, body) as response:
            meta["status"] = response.status
            log.write("llm", f"<< {response.status} {response.header('Content-Type')}")
            decoder = wire.decoder(self._show)
            try:
                return self._read_reply(response, decoder)
            except ServiceFault as fault:
                if reply := wire.recover(fault):
                    return reply._replace(usage=decoder.usage_so_far())
                self.complaint = error_text(fault.payload)
                self.has_slipped = fault.retryable
                error = service_error(wire.target, response.status, fault.payload, response.header)
                error.retryable = error.retryable or fault.retryable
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
        # A header of the user's replaces ours of the same name, in whichever case it is spelt.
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
        limit = self._transport.max_reply_bytes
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
            self.has_shown_text = True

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


def _json_or_text(text: str) -> object:
    """Parse an error's body as JSON, or else return its text without any HTML."""
    try:
        return parse_json(text)
    except ValueError:
        return re.sub(_ERROR_PAGE_MARKUP, " ", text[:_LONGEST_ERROR_PAGE])
