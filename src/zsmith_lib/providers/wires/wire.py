"""What the wires share. A wire turns requests into bytes and bytes into replies, without I/O."""

from __future__ import annotations

import codecs
import contextlib
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from ...base.errors import MALFORMED
from ...base.jsondata import JoinedText, Json, dump_json, large_json, parse_json, without_none
from ...base.text import well_formed
from ...core.messages import Message, Usage, text_block
from ...core.model import Reply, Request
from ...core.portable import without_issuer
from ...core.tool import ToolSpec
from ...net.framing import sse_events, stream_lines
from ..target import Target
from .schemas import fitted_tool, loose_tool

# Takes "text" or "reasoning", and the new piece.
DeltaHandler = Callable[[str, str], None]

# What Gemini takes in place of a signature, on a call that another model made.
UNSIGNED_GEMINI_CALL = "skip_thought_signature_validator"
_ITEMS_PER_PIECE = 128
_CACHE_MARKED_TURNS = 2
_MOST_FITTED_TOOLS = 1000
_LARGEST_JOINED_PIECE = 4_000_000
_IMPLAUSIBLE_TOKEN_COUNT = 1e12
# For APIs that have only three levels.
THREE_EFFORTS = {
    "none": "low",
    "minimal": "low",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "high",
    "max": "high",
}
_OPENAI_PDF_READERS = ("gpt-4o", "gpt-4.1", "gpt-5", "gpt-6")
# For each wire, parts of the names of the models that take a PDF as it is.
_PDF_READERS = {
    "anthropic": ("claude",),
    "gemini": ("gemini",),
    "openai-chat": _OPENAI_PDF_READERS,
    "openai-responses": _OPENAI_PDF_READERS,
}
IMAGE_LEFT_OUT = "[An image was here, which this model cannot see.]"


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
                self._logprobs.append((self._token_text.decode(data), float(each.get(field, 0))))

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


class Wire:
    """One API's request format, for one target."""

    decoder: type[Decoder]
    history_field = "messages"
    # Fields that a request can do without, each with the words by which a 400 names it.
    optional_fields: Sequence[tuple[str, str]] = ()
    schema_fields: Sequence[str] = ()  # those of them that a refusal rules out for one schema only
    limit_fields: Sequence[str] = ()  # that hold the output limit
    needs_limit = False
    can_search = False

    def __init__(self, target: Target) -> None:
        self.target = target
        self.issuer = target.issuer
        self.takes = target.traits.has
        self.sends_images = target.traits.takes_images
        self.sends_pdfs = self._is_known_to_take_pdfs() and not self.takes("no_pdfs")
        self._fitted: dict[int, tuple[ToolSpec, ToolSpec]] = {}  # by the id of the original

    def _is_known_to_take_pdfs(self) -> bool:
        model = self.target.model.rpartition("/")[2]
        return self.sends_images and any(
            map(model.__contains__, _PDF_READERS.get(self.target.wire, ()))
        )

    def having(self, word: str) -> Wire:
        """Return a wire for the same target, with one more quirk."""
        traits = self.target.traits
        added = traits._replace(words=f"{traits.words} {word}")
        return type(self)(self.target._replace(traits=added))

    def tools(self, request: Request) -> list[ToolSpec]:
        """Return the request's tools, with schemas that this target accepts."""
        known = self._fitted
        fitted = [known.get(id(spec)) or (spec, self._fit(spec)) for spec in request.tools]
        if len(known) > _MOST_FITTED_TOOLS:  # a server's clients bring new ones each time
            known.clear()
        known.update((id(pair[0]), pair) for pair in fitted)
        return [spec for _, spec in fitted]

    def _fit(self, spec: ToolSpec) -> ToolSpec:
        if self.takes(f"loose:{spec.name}"):
            return loose_tool(spec)
        names = f"{self.target.wire} {self.target.model}".lower()
        is_claude = "claude" in names or "anthropic" in names
        try:
            return fitted_tool(spec, is_gemini="gemini" in names, is_claude=is_claude)
        except MALFORMED:
            return loose_tool(spec)

    @property
    def effort(self) -> str:
        """The effort to ask for. It is tried on any model that is not known to refuse it."""
        if self.target.effort == "auto":  # of those that can reason, only OpenAI's need a level
            return "medium" if self.takes("reasoning") else ""
        return "" if self.takes("no_effort") else self.target.effort

    def notices(self, request: Request) -> list[str]:
        """Return what the user should know of the ways in which a request falls short."""
        notices = []
        if self.target.effort not in ("", "auto") and not self.effort:
            notices.append(f"{self.target.model} takes no effort, so llm.effort is not sent.")
        return notices

    def url(self, stream: bool) -> str:
        return self.target.url

    def headers(self) -> dict[str, str]:
        return {}

    def envelope(self, request: Request, stream: bool) -> Json:
        """Return every field but the history. The history's own field holds what precedes it."""
        raise NotImplementedError

    def items(self, message: Message) -> list[Json]:
        """Return a message as this API's history entries."""
        raise NotImplementedError

    def recover(self, fault: ServiceFault) -> Reply | None:
        """Return a reply to go on with, for an error that is really the model's slip."""
        return None

    def warning(self, request: Request, reply: Reply) -> str | None:
        """Return what the user should know about a reply that looks fine."""
        return None

    def body(self, envelope: Json, request: Request) -> list[bytes]:
        """Encode a request in pieces: a block of megabytes costs more to allocate than to send."""
        fields = dict(envelope)
        leading = [dump_json(item).encode() for item in fields.pop(self.history_field, ())]
        items = [*leading, *filter(None, self.history(request.messages))]
        open_object = dump_json(fields).removesuffix("}")
        comma = "," if fields else ""
        head = f'{open_object}{comma}"{self.history_field}":['.encode()
        pieces = [head]
        for start in range(0, len(items), _ITEMS_PER_PIECE):
            batch = items[start : start + _ITEMS_PER_PIECE]
            if sum(map(len, batch)) < _LARGEST_JOINED_PIECE:
                batch = [b",".join(batch)]
            for piece in batch:
                pieces += [piece, b","]
        if items:
            pieces.pop()
        pieces.append(b"]}")
        is_small = len(items) <= _ITEMS_PER_PIECE and sum(map(len, pieces)) < _LARGEST_JOINED_PIECE
        return [b"".join(pieces)] if is_small else pieces

    def history(self, messages: Sequence[Message]) -> list[bytes]:
        """Encode the messages, each only once, however many requests it is part of.

        For Claude's cache, the two newest user turns get a mark. One would not do: the cache looks
        back only 20 blocks from a mark.
        """
        marked: list[int] = []
        if self.target.claude.cache:
            newest_first = reversed(range(len(messages)))
            user_turns = (index for index in newest_first if messages[index].role == "user")
            marked = list(itertools.islice(user_turns, _CACHE_MARKED_TURNS))
        start = min(marked, default=len(messages))
        encoded = [
            message.encoded if message.encoded_for is self else self._encode_once(message)
            for message in messages[:start]
        ]
        for index, message in enumerate(messages[start:], start):
            items = self.items(message)
            if items and index in marked:
                items[-1] = self.with_cache_mark(items[-1])
            encoded.append(_encoded_items(items, message))
        return encoded

    def with_cache_mark(self, item: Json) -> Json:
        """Return a history entry that ends in a cache mark, where this API has those."""
        return item

    def marked(self, block: Json) -> Json:
        """Return a block with Claude's cache mark, if caching is on."""
        options = self.target.claude
        mark = without_none({"type": "ephemeral", "ttl": options.cache_ttl or None})
        return {**block, "cache_control": mark} if options.cache else block

    def _encode_once(self, message: Message) -> bytes:
        encoded = _encoded_items(self.items(message), message)
        message.encoded = encoded
        message.encoded_for = self
        return encoded

    def sendable(self, message: Message) -> list[Json]:
        """Return a message's blocks without what this target cannot take."""
        own = message.origin == self.issuer
        blocks = (block if own else without_issuer(block) for block in message.content)
        return [self._in_the_form_taken(block) for block in blocks if block]

    def _in_the_form_taken(self, block: Json) -> Json:
        """Put a PDF in the place of its text, or a note in the place of an image, where need be."""
        if self.sends_pdfs and "data" in block.get("file", ()):
            file = block["file"]
            source = {"type": "base64", "media_type": "application/pdf", "data": file["data"]}
            return {"type": "document", "source": source, "title": file.get("name", "a.pdf")}
        if self.sends_images:
            return block
        if isinstance(block.get("content"), list):
            return {**block, "content": [*map(self._in_the_form_taken, block["content"])]}
        return text_block(IMAGE_LEFT_OUT) if block["type"] == "image" else block

    def temperature(self, request: Request) -> float | None:
        return request.temperature if self.takes("temperature") else None

    def asks_for_logprobs(self, request: Request) -> bool:
        """Services refuse them for models that reason."""
        return request.wants_logprobs and not (self.takes("reasoning") or self.takes("thinking"))

    def tool_choice(self, request: Request) -> str | None:
        """Return "any" or "none", or None to leave the choice to the model."""
        if not request.tools or request.tool_choice == "auto":
            return None
        is_possible = request.tool_choice != "any" or self.takes("forced_tool")
        return request.tool_choice if is_possible else None

    def output_schema(self, request: Request) -> Json | None:
        """Return the schema for the answer, if this request can carry it.

        On many servers a schema silences tool calls, so there it waits until tools are off.
        """
        beside_tools = request.tools and request.tool_choice != "none"
        usable = self.takes("schema_with_tools" if beside_tools else "schema")
        return request.output_schema if usable else None


def _encoded_items(items: list[Json], message: Message) -> bytes:
    return large_json(items) if _may_hold_files(message) else encode_items(items)


def _may_hold_files(message: Message) -> bool:
    return any(
        block["type"] == "image" or "file" in block or isinstance(block.get("content"), list)
        for block in message.content
    )


def encode_items(items: list[Json]) -> bytes:
    """Encode history entries as the inside of a JSON list, without its brackets."""
    return dump_json(items)[1:-1].encode()


def data_url(block: Json) -> JoinedText:
    source = block["source"]
    return JoinedText(f"data:{source['media_type']};base64,", source["data"])


def has_field(envelope: Json, path: str) -> bool:
    """Say whether the envelope has a field at this dotted path."""
    name, _, rest = path.partition(".")
    return name in envelope and (not rest or has_field(envelope[name], rest))


def with_fields(envelope: Json, added: Json) -> Json:
    """Return a copy with another object merged in, at any depth. A null there removes a field."""
    merged = dict(envelope)
    for name, value in added.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(merged.get(name), dict):
            merged[name] = with_fields(merged[name], value)
        else:
            merged[name] = value
    return merged


def without_fields(envelope: Json, paths: Collection[str]) -> Json:
    """Return a copy without the dotted paths, and without a parent that they leave empty."""
    envelope = dict(envelope)
    for path in paths:
        name, _, rest = path.partition(".")
        inner = envelope.pop(name, None)
        if rest and inner:
            remaining = without_fields(inner, [rest])
            if remaining:
                envelope[name] = remaining
    return envelope
