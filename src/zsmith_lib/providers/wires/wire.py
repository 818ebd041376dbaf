"""What the wires share. A wire turns a request into bytes, without I/O."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence

from ...base.errors import MALFORMED
from ...base.jsondata import JoinedText, Json, dump_json, large_json, without_none
from ...core.messages import Message, text_block
from ...core.model import Reply, Request
from ...core.portable import without_issuer
from ...core.tool import ToolSpec
from ..target import Target
from ..traits import EFFORT_LEVELS, Traits, nearest_effort
from .decoder import Decoder, ServiceFault
from .schemas import fitted_tool, loose_tool

# What Gemini takes in place of a signature, on a call that another model made.
UNSIGNED_GEMINI_CALL = "skip_thought_signature_validator"
IMAGE_LEFT_OUT = "[An image was here, which this model cannot see.]"
_ITEMS_PER_PIECE = 128
_CACHE_MARKED_TURNS = 2
_MOST_FITTED_TOOLS = 1000
_LARGEST_JOINED_PIECE = 4_000_000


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
    effort_field = ""  # the optional field that holds the effort's level
    wire_traits = Traits()  # those that hold for every model on this wire

    def __init__(self, target: Target) -> None:
        self.target = target
        self.issuer = target.issuer
        self.traits = target.traits.filled_from(self.wire_traits)
        self.sends_images = self.traits.takes_images
        self.sends_pdfs = self.sends_images and target.wire in self.traits.pdf_wires
        self.effort = self._effort_to_send()
        self._fitted: dict[int, tuple[ToolSpec, ToolSpec]] = {}  # by the id of the original

    def _effort_to_send(self) -> str:
        """Return the level nearest to the user's that the model takes, or "" to send none."""
        wanted = self.target.effort
        if wanted == "auto":  # of those that can reason, only OpenAI's need a level
            wanted = "medium" if self.traits.reasoning else ""
        levels = self.effort_levels()
        return nearest_effort(wanted, levels) if wanted and levels else ""

    def effort_levels(self) -> tuple[str, ...]:
        """Return the levels that may be sent. Any is tried on a model of which we know nothing."""
        return EFFORT_LEVELS if self.traits.efforts is None else self.traits.efforts

    def retargeted(self, target: Target) -> Wire:
        """Return a wire of this kind for a changed target."""
        return type(self)(target)

    def with_traits(self, traits: Traits) -> Wire:
        """Return a wire for the same target, with other traits."""
        return self.retargeted(self.target._replace(traits=traits))

    def tools(self, request: Request) -> list[ToolSpec]:
        """Return the request's tools, with schemas that this target accepts."""
        known = self._fitted
        if len(known) > _MOST_FITTED_TOOLS:  # a server's clients bring new ones each time
            known.clear()
        tools = []
        for spec in request.tools:
            # The entry holds on to the original, so that no other object can get its id.
            entry = known.get(id(spec)) or (spec, self._fit(spec))
            known[id(spec)] = entry
            tools.append(entry[1])
        return tools

    def _fit(self, spec: ToolSpec) -> ToolSpec:
        if spec.name in self.traits.loose_tools:
            return loose_tool(spec)
        try:
            return fitted_tool(spec, self.traits)
        except MALFORMED:
            return loose_tool(spec)

    def notices(self, request: Request) -> list[str]:
        """Return what the user should know of the ways in which a request falls short."""
        target = self.target
        notices = []
        if target.effort not in ("", "auto", self.effort):
            notices.append(other_effort_notice(target.model, target.effort, self.effort))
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
        if not items:
            return [head + b"]}"]
        pieces = []
        for start in range(0, len(items), _ITEMS_PER_PIECE):
            batch = items[start : start + _ITEMS_PER_PIECE]
            opening = b"," if start else head
            closing = b"]}" if start + _ITEMS_PER_PIECE >= len(items) else b""
            pieces += _body_pieces(opening, batch, closing)
        return pieces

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
        withheld = self.withheld_from(message)
        is_own = message.origin == self.issuer
        blocks = []
        for original in message.content:
            block = original if is_own else without_issuer(original)
            if not block or ("thinking" in withheld and is_signed_thinking(block)):
                continue
            blocks.append(self._in_the_form_taken(block, withheld))
        return blocks

    def withheld_from(self, message: Message) -> Collection[str]:
        """Return the kinds of block that this service has refused in a message."""
        if not message.refused:
            return self.target.withheld
        refused = [kind for issuer, kind in message.refused if issuer == self.issuer]
        return [*self.target.withheld, *refused]

    def _in_the_form_taken(self, block: Json, withheld: Collection[str]) -> Json:
        """Put a PDF in the place of its text, or a note in the place of an image, where need be."""
        if self.sends_pdfs and holds_pdf(block) and "pdfs" not in withheld:
            file = block["file"]
            source = {"type": "base64", "media_type": "application/pdf", "data": file["data"]}
            return {"type": "document", "source": source, "title": file.get("name", "a.pdf")}
        if self.sends_images and "images" not in withheld:
            return block
        if isinstance(block.get("content"), list):
            content = [self._in_the_form_taken(inner, withheld) for inner in block["content"]]
            return {**block, "content": content}
        return text_block(IMAGE_LEFT_OUT) if block["type"] == "image" else block

    def temperature(self, request: Request) -> float | None:
        return None if self.traits.temperature is False else request.temperature

    def asks_for_logprobs(self, request: Request) -> bool:
        """Services refuse them for models that reason."""
        return request.wants_logprobs and not (self.traits.reasoning or self.traits.thinking)

    def tool_choice(self, request: Request) -> str | None:
        """Return "any" or "none", or None to leave the choice to the model."""
        if not request.tools or request.tool_choice == "auto":
            return None
        if request.tool_choice == "any" and not self.traits.forced_tool:
            return None
        return request.tool_choice

    def output_schema(self, request: Request) -> Json | None:
        """Return the schema for the answer, if this request can carry it.

        On many servers a schema silences tool calls, so there it waits until tools are off.
        """
        beside_tools = request.tools and request.tool_choice != "none"
        usable = self.traits.schema_with_tools if beside_tools else self.traits.schema
        return request.output_schema if usable else None


def _body_pieces(opening: bytes, items: list[bytes], closing: bytes) -> list[bytes]:
    """Return history entries between commas, as one piece unless they are too large to copy.

    Each piece costs the socket three system calls.
    """
    if sum(map(len, items)) < _LARGEST_JOINED_PIECE:
        parts = [opening + items[0], *items[1:]]
        parts[-1] += closing
        return [b",".join(parts)]
    pieces = [opening]
    for item in items:
        pieces += [item, b","]
    pieces[-1] = closing
    return pieces


def other_effort_notice(model: str, wanted: str, sent: str) -> str:
    """Say what a model gets in the place of the effort that was asked for."""
    if not sent:
        return f"{model} takes no effort, so llm.effort is not sent."
    return f"{model} does not take the effort {wanted}, so it gets {sent}."


def holds_pdf(block: Json) -> bool:
    return "data" in block.get("file", ())


def is_signed_thinking(block: Json) -> bool:
    """Say whether a block is reasoning that a service has signed, readable or not."""
    if block["type"] == "opaque":
        return bool(block["vendor"].get("type") == "redacted_thinking")
    return block["type"] == "thinking" and bool(block.get("vendor"))


def _encoded_items(items: list[Json], message: Message) -> bytes:
    return large_json(items) if _may_hold_files(message) else encode_items(items)


def _may_hold_files(message: Message) -> bool:
    for block in message.content:
        if block["type"] == "image" or "file" in block:
            return True
        if isinstance(block.get("content"), list):  # a tool's result, which may have images
            return True
    return False


def encode_items(items: list[Json]) -> bytes:
    """Encode history entries as the inside of a JSON list, without its brackets."""
    return dump_json(items)[1:-1].encode()


def data_url(block: Json) -> JoinedText:
    source = block["source"]
    return JoinedText(f"data:{source['media_type']};base64,", source["data"])
