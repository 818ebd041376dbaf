"""What the wires' decoders share. A decoder turns bytes into a reply, without I/O."""

from __future__ import annotations

import codecs
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...base.errors import MALFORMED
from ...base.jsondata import Json, parse_json
from ...base.text import well_formed
from ...core.messages import Usage
from ...core.model import Reply
from ...net.framing import sse_events, stream_lines

# Takes "text" or "reasoning", and the new piece.
DeltaHandler = Callable[[str, str], None]

_IMPLAUSIBLE_TOKEN_COUNT = 1e12


class ServiceFault(Exception):
    """The service answered with an error, which may well come under status 200."""

    def __init__(self, payload: Any, retryable: bool = False) -> None:
        self.payload = payload
        self.retryable = retryable


class UnfinishedStream(Exception):
    """The stream ended before its end marker."""


class Decoder:
    """Builds one reply. A stream's events go to `feed`, a reply in one piece to `take_whole`."""

    def __init__(self, on_delta: DeltaHandler) -> None:
        self.finished = False  # the reply is whole
        self.closed = False  # and nothing more will come
        self._on_delta = on_delta
        self._half_pair = ""
        self._collected: dict[str, list[str]] = {}
        self._logprobs: list[tuple[str, float]] = []
        self._token_text = codecs.getincrementaldecoder("utf-8")("replace")

    def feed(self, event: Json) -> None:
        raise NotImplementedError

    def take_whole(self, body: Json) -> None:
        self.feed(body)

    def reply(self) -> Reply:
        raise NotImplementedError

    def reported_usage(self) -> Usage:
        """Return the latest counts, as the service has sent them."""
        raise NotImplementedError

    def usage_so_far(self) -> Usage:
        """Return the tokens that have been reported, also of a reply that is not whole."""
        with contextlib.suppress(*MALFORMED):
            return Usage(*map(_token_count, self.reported_usage()))
        return Usage()

    def show(self, kind: str, piece: str) -> None:
        """Pass a piece on, keeping back half a surrogate pair until its other half comes."""
        piece = self._half_pair + piece
        self._half_pair = ""
        if "\ud800" <= piece[-1:] <= "\udbff":
            self._half_pair = piece[-1]
            piece = piece[:-1]
        if piece:
            self._on_delta(kind, well_formed(piece))

    def collect(self, kind: str, piece: str) -> None:
        """Show a piece, and keep it for `collected`."""
        if piece:
            self._collected.setdefault(kind, []).append(piece)
            self.show(kind, piece)

    def collected(self, kind: str) -> str:
        return "".join(self._collected.get(kind, ()))

    def take_logprobs(self, tokens: Any, field: str = "logprob") -> None:
        """Keep how likely each token was. A list that makes no sense is no reason to fail."""
        with contextlib.suppress(*MALFORMED):
            for each in tokens or ():  # only its bytes show a token that splits a character
                data = bytes(each["bytes"]) if each.get("bytes") else each["token"].encode()
                text = self._token_text.decode(data)
                self._logprobs.append((text, float(each.get(field, 0))))

    def read(self, content_type: str, chunks: Iterable[bytes]) -> Reply:
        """Decode a body by its content type, whichever was asked for."""
        content_type = content_type.lower()
        if "event-stream" in content_type:
            self._read_events(sse_events(stream_lines(chunks)))
        elif "ndjson" in content_type or "jsonl" in content_type:
            self._read_events(("", line) for line in stream_lines(chunks))
        else:
            body = b"".join(chunks)
            if body.lstrip().startswith((b"data:", b"event:", b":")):  # a mislabelled stream
                return self.read("event-stream", [body])
            self._read_whole(body.decode("utf-8-sig", "replace"))
        reply = self.reply()
        return reply._replace(usage=Usage(*map(_token_count, reply.usage)), logprobs=self._logprobs)

    def _read_events(self, events: Iterator[tuple[str, str]]) -> None:
        for name, data in events:
            if data.strip() == "[DONE]":
                self.take_done_marker()
            elif name == "error" or data.lstrip().startswith("{"):
                self._feed_checked(name, data)
            if self.closed:
                break
        if not self.finished:
            raise UnfinishedStream

    def take_done_marker(self) -> None:
        """Stop reading at `[DONE]`. Only on Chat Completions does it also finish the reply."""
        self.closed = True

    def _feed_checked(self, name: str, data: str) -> None:
        try:
            event = parse_json(data)
        except ValueError:
            if name == "error":
                raise ServiceFault(data) from None
            raise UnfinishedStream from None
        if name == "error" or event.get("error") or event.get("type") == "error":
            raise ServiceFault(event)
        self.feed(event)

    def _read_whole(self, text: str) -> None:
        if not text.strip():
            raise ValueError("it is empty")
        try:
            body = parse_json(text)
        except ValueError as error:
            raise ValueError(f"{error}; it starts with {text[:120]!r}") from None
        if isinstance(body, dict) and body.get("error"):
            raise ServiceFault(body)
        self.take_whole(body)


def _token_count(reported: object) -> int:
    """Return a reported count, or 0 if it makes no sense: that is no reason to lose the reply."""
    if isinstance(reported, (int, float)) and 0 < reported < _IMPLAUSIBLE_TOKEN_COUNT:
        return int(reported)
    return 0
