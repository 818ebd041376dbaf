"""Anthropic's Messages API."""

from __future__ import annotations

from ...base.jsondata import Json, parse_json, without_none
from ...base.text import well_formed
from ...core.messages import Message, Usage, call_block, text_block
from ...core.model import Reply, Request
from ...core.portable import anthropic_blocks
from ..traits import Traits, nearest_effort
from .decoder import Decoder, DeltaHandler, ServiceFault
from .strict import strict_schema
from .wire import Wire

_VERSION_WITHOUT_SAMPLING = "2026-10-21"
_ANTHROPIC_DEFAULT_MAX_TOKENS = 8192
_ANTHROPIC_CALL_FIELDS = ("type", "id", "name", "input")
_ANTHROPIC_STOPS = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "refusal": "refusal",
    "pause_turn": "pause",
}
# A delta's type, and the field that carries its piece.
_ANTHROPIC_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_SHOWN_FIELDS = {"text": "text", "thinking": "reasoning"}


class AnthropicDecoder(Decoder):
    def __init__(self, on_delta: DeltaHandler) -> None:
        super().__init__(on_delta)
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._usage: Json = {}
        self._ending: Json = {}

    def take_whole(self, body: Json) -> None:
        self._take_message({**body, "content": body["content"]})

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._take_delta(event["index"], event["delta"])
        elif kind == "content_block_start":
            self._open_block(event["index"], event["content_block"])
        elif kind == "message_start":
            self._take_message(event["message"])
        elif kind == "message_delta":
            self._take_message({**event["delta"], "usage": event.get("usage")})
        elif kind == "message_stop":
            self.finished = True
            self.closed = True

    def _take_message(self, message: Json) -> None:
        self._usage.update(without_none(message.get("usage") or {}))
        self._ending.update(without_none(message))
        for index, block in enumerate(message.get("content") or ()):
            self._open_block(index, block)

    def _open_block(self, index: int, block: Json) -> None:
        self._blocks[index] = block
        self._pieces[index] = {}
        if block["type"] in _SHOWN_FIELDS:
            self.show(_SHOWN_FIELDS[block["type"]], block.get(block["type"]) or "")

    def _take_delta(self, index: int, delta: Json) -> None:
        if delta["type"] == "citations_delta":
            block = self._blocks[index]
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif field := _ANTHROPIC_DELTAS.get(delta["type"]):
            self._pieces[index].setdefault(field, []).append(delta[field])
            if field in _SHOWN_FIELDS:
                self.show(_SHOWN_FIELDS[field], delta[field])

    def reply(self) -> Reply:
        reason = self._ending.get("stop_reason", "")
        if reason == "schema_enforcement_failed":
            raise ServiceFault("the reply did not follow its schema", retryable=True)
        received = [self._joined(index) for index in self._blocks]
        details = self._ending.get("stop_details") or {}
        sources = []
        for block in received:
            sources += _anthropic_sources(block)
        return Reply(
            [_from_anthropic(block) for block in received],
            _ANTHROPIC_STOPS.get(reason, "end_turn"),
            self.reported_usage(),
            refusal=details.get("explanation") or details.get("category") or "",
            sources=sources,
        )

    def _joined(self, index: int) -> Json:
        """Return a block with its streamed pieces put together."""
        block = dict(self._blocks[index])
        for field, pieces in self._pieces[index].items():
            block[field] = (block.get(field) or "") + "".join(pieces)
        return block

    def reported_usage(self) -> Usage:
        read = self._usage.get("cache_read_input_tokens", 0)
        written = self._usage.get("cache_creation_input_tokens", 0)
        sent = self._usage.get("input_tokens", 0) + read + written
        return Usage(sent, self._usage.get("output_tokens", 0), read, written)


def _from_anthropic(block: Json) -> Json:
    """Convert a received block to ours. What must go back unchanged is kept under "vendor"."""
    streamed_input = block.pop("partial_json", "")
    if block["type"] == "text":
        text = text_block(block["text"])
        if block.get("citations"):
            text["vendor"] = {"citations": block["citations"]}
        return text
    if block["type"] == "tool_use":
        extra = {key: value for key, value in block.items() if key not in _ANTHROPIC_CALL_FIELDS}
        call = call_block(block.get("id"), block["name"], streamed_input or block.get("input"))
        if extra:
            call["vendor"] = without_none(extra)
        return call
    if block["type"] == "thinking":
        return {"type": "thinking", "thinking": well_formed(block["thinking"]), "vendor": block}
    if streamed_input.rstrip().endswith("}"):
        block["input"] = parse_json(streamed_input)
    return {"type": "opaque", "vendor": block}


def _anthropic_sources(block: Json) -> list[tuple[str, str]]:
    """Return the title and URL of each page that a block found or cites."""
    pages = block.get("citations") or ()
    # The content of a search that has failed is an error, and no list.
    if block["type"] == "web_search_tool_result" and isinstance(block.get("content"), list):
        pages = block["content"]
    return [(page.get("title") or "", page["url"]) for page in pages if page.get("url")]


class AnthropicWire(Wire):
    decoder = AnthropicDecoder
    can_search = True
    optional_fields = (
        ("tool_choice", "tool_choice"),
        ("temperature", "temperature"),
        ("output_config.effort", "effort"),
        ("output_config.format", "output_config|output format|schema"),
        ("thinking", r"^(?!.*messages\.\d).*thinking"),
    )
    effort_field = "output_config.effort"
    schema_fields = ("output_config.format",)
    limit_fields = ("max_tokens",)
    needs_limit = True
    wire_traits = Traits(plain_property_names=True)

    def effort_levels(self) -> tuple[str, ...]:
        return tuple(level for level in super().effort_levels() if level != "minimal")

    def url(self, stream: bool) -> str:
        if not self.target.has_model_in_url:
            return self.target.url
        from urllib.parse import quote

        method = "streamRawPredict" if stream else "rawPredict"
        return f"{self.target.url}/{quote(self.target.model, safe='@')}:{method}"

    def tool_choice(self, request: Request) -> str | None:
        """A forced call would turn off the thinking that the user has asked for."""
        choice = super().tool_choice(request)
        return None if choice == "any" and self._is_thinking() else choice

    def temperature(self, request: Request) -> float | None:
        if self.target.claude.version >= _VERSION_WITHOUT_SAMPLING or self._is_thinking():
            return None
        return super().temperature(request)

    def headers(self) -> dict[str, str]:
        options = self.target.claude
        headers = {"anthropic-version": options.version}
        if options.betas:
            headers["anthropic-beta"] = ",".join(options.betas)
        return headers

    def envelope(self, request: Request, stream: bool) -> Json:
        choice = self.tool_choice(request)
        if self.target.has_model_in_url:
            address = {"anthropic_version": self.target.claude.version}
        else:
            address = {"model": self.target.model}
        tools: list[Json] = [
            without_none({"name": name, "description": about or None, "input_schema": schema})
            for name, about, schema in self.tools(request)
        ]
        if request.web_search:
            tools.append({"type": "web_search_20250305", "name": "web_search", "max_uses": 5})
        system = [self.marked(text_block(request.system))] if request.system.strip() else None
        return without_none(
            {
                **address,
                "max_tokens": self.target.max_tokens or _ANTHROPIC_DEFAULT_MAX_TOKENS,
                "stream": stream or None,
                "temperature": self.temperature(request),
                "thinking": self._thinking(),
                "output_config": self._output_config(request) or None,
                "tool_choice": {"type": choice} if choice else None,
                "tools": tools or None,
                "system": system,
            }
        )

    def _thinking(self) -> Json | None:
        """Return the `thinking` field: as `claude.thinking` says, or else as the effort implies."""
        options = self.target.claude
        wanted = options.thinking
        if not wanted and self.target.effort == "none":
            wanted = "disabled"
        elif not wanted and self.target.effort:
            wanted = "adaptive"
        if wanted == "adaptive" and self.traits.thinking:
            return without_none({"type": "adaptive", "display": options.thinking_display or None})
        if wanted == "disabled" and self._can_stop_thinking():
            return {"type": "disabled"}
        return None

    def _can_stop_thinking(self) -> bool:
        if "none" not in (self.traits.efforts or ()):
            return False
        return self._effort_level() not in ("xhigh", "max")

    def _is_thinking(self) -> bool:
        thinking = self._thinking()
        return bool(thinking and thinking["type"] != "disabled")

    def _effort_level(self) -> str:
        """Return the level for `output_config`, which has no "none"."""
        level = self.effort
        # `claude.effort` goes only to a model that is known to take one.
        if not level and self.target.claude.effort and self.traits.efforts:
            level = nearest_effort(self.target.claude.effort, self.effort_levels())
        return "low" if level == "none" else level

    def _output_config(self, request: Request) -> Json:
        schema = self.output_schema(request)
        output_format = None
        if schema and "$defs" not in schema:
            strict = strict_schema(schema, all_required=False)
            if strict:
                output_format = {"type": "json_schema", "schema": strict}
        return without_none({"effort": self._effort_level() or None, "format": output_format})

    def with_cache_mark(self, item: Json) -> Json:
        *earlier, last = item["content"]
        return {**item, "content": [*earlier, self.marked(last)]}

    def items(self, message: Message) -> list[Json]:
        content = anthropic_blocks(self.sendable(message))
        return [{"role": message.role, "content": content}] if content else []
