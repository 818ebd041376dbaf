"""Ollama's native chat API, the only one of its APIs that can size the context."""

from __future__ import annotations

from ...base.jsondata import Json, dump_json, without_none
from ...base.text import well_formed
from ...core.messages import Message, Usage, all_blocks, call_block, images_of, text_block, text_of
from ...core.model import Reply, Request
from .decoder import Decoder, DeltaHandler
from .openai_chat import function_declaration, system_messages
from .think import ThinkSplitter, parted_at_stray_end
from .wire import Wire

_FIRST_OLLAMA_CONTEXT = 16384
_LARGEST_OLLAMA_CONTEXT = 262144
_OLLAMA_REPLY_ROOM = 4096  # tokens
_OLLAMA_FULL_MARGIN = 16  # a prompt within this many tokens of the context has filled it
_OLLAMA_SHORT_PROMPT_BYTES = 4000  # too little to judge by its bytes per token
_FEWEST_BYTES_PER_TOKEN = 3
_MOST_BYTES_PER_TOKEN = 8


class OllamaDecoder(Decoder):
    def __init__(self, on_delta: DeltaHandler) -> None:
        super().__init__(on_delta)
        self._splitter = ThinkSplitter()
        self._calls: list[Json] = []
        self._last: Json = {}

    def take_whole(self, body: Json) -> None:
        self.feed({**body, "message": body["message"]})

    def feed(self, event: Json) -> None:
        message = event.get("message") or {}
        self.collect("reasoning", message.get("thinking") or "")
        self._splitter.feed(message.get("content") or "", self.collect)
        for call in message.get("tool_calls") or ():
            function = call["function"]
            self._calls.append(
                call_block(call.get("id"), function["name"], function.get("arguments"))
            )
        self.take_logprobs(event.get("logprobs"))
        self._last = event
        self.finished = bool(event.get("done"))
        self.closed = self.finished

    def reply(self) -> Reply:
        self._splitter.flush(self.collect)
        thought, text = parted_at_stray_end(self.collected("reasoning"), self.collected("text"))
        content: list[Json] = []
        if thought:
            content.append({"type": "thinking", "thinking": well_formed(thought)})
        if text:
            content.append(text_block(text))
        stop = "max_tokens" if self._last.get("done_reason") == "length" else "end_turn"
        return Reply(content + self._calls, stop, self.reported_usage())

    def reported_usage(self) -> Usage:
        return Usage(self._last.get("prompt_eval_count") or 0, self._last.get("eval_count") or 0)


class OllamaWire(Wire):
    decoder = OllamaDecoder
    optional_fields = (
        ("format", "format|json schema"),
        ("think", "think"),
        ("logprobs", "logprobs"),
    )
    schema_fields = ("format",)

    def envelope(self, request: Request, stream: bool) -> Json:
        # It has no tool_choice.
        offered = () if request.tool_choice == "none" else self.tools(request)
        options = {
            "num_ctx": self._context(request),
            "num_predict": self.target.max_tokens or None,
            "temperature": self.temperature(request),
        }
        tools = [{"type": "function", "function": function_declaration(spec)} for spec in offered]
        return without_none(
            {
                "model": self.target.model,
                "stream": stream,
                "options": without_none(options),
                "think": self._think(),
                "format": self.output_schema(request),
                "logprobs": request.wants_logprobs or None,
                "tools": tools or None,
                "messages": system_messages(request),
            }
        )

    def _think(self) -> bool | str | None:
        """Most models only turn their thinking on or off. gpt-oss has levels, and no off."""
        if not self.effort:
            return None
        has_levels = "none" not in self.effort_levels()
        return self.effort if has_levels else self.effort != "none"

    def _context(self, request: Request) -> int:
        return self.target.context_window or _ollama_context_for(request)

    def items(self, message: Message) -> list[Json]:
        blocks = self.sendable(message)
        items = [
            {"role": "tool", "tool_name": block["name"], **_ollama_content(block["content"])}
            for block in blocks
            if block["type"] == "tool_result"
        ]
        item = {"role": message.role, **_ollama_content(blocks)}
        for block in blocks:
            if block["type"] == "tool_use":
                function = {"name": block["name"], "arguments": block["input"]}
                item.setdefault("tool_calls", []).append({"function": function})
            elif block["type"] == "thinking":
                item["thinking"] = block["thinking"]
        if item["content"] or item.keys() - {"role", "content"}:
            items.append(item)
        return items

    def warning(self, request: Request, reply: Reply) -> str | None:
        """Warn of a prompt that was cut: Ollama drops what does not fit and still answers 200."""
        size = _prompt_bytes(request)
        read = reply.usage.input_tokens
        is_full = read + _OLLAMA_FULL_MARGIN >= self._context(request)
        is_too_few = size > _OLLAMA_SHORT_PROMPT_BYTES and 0 < read < size // _MOST_BYTES_PER_TOKEN
        if not (is_full or is_too_few):
            return None
        return (
            f"Ollama read only {read:,} tokens of a prompt of {size:,} bytes, so it dropped "
            "a part. Send less, raise llm.context.window, or choose a model with a longer context."
        )


def _ollama_content(content: str | list[Json]) -> Json:
    if isinstance(content, str):
        return {"content": content}
    images = [image["source"]["data"] for image in images_of(content)]
    text = "\n\n".join(block["text"] for block in content if block["type"] == "text")
    return without_none({"content": text, "images": images or None})


def _prompt_bytes(request: Request) -> int:
    size = len(request.system.encode())
    for block in all_blocks(request.messages):
        text = block.get("text") or text_of(block.get("content", ""))
        size += len((text or dump_json(block.get("input"))).encode())
    return size


def _ollama_context_for(request: Request) -> int:
    """Return a context size that holds the request and its reply.

    It grows by doubling, because each change makes Ollama load the model again.
    """
    request_bytes = _prompt_bytes(request) + len(dump_json(request.tools))
    needed = request_bytes // _FEWEST_BYTES_PER_TOKEN + _OLLAMA_REPLY_ROOM
    size = _FIRST_OLLAMA_CONTEXT
    while size < min(needed, _LARGEST_OLLAMA_CONTEXT):
        size *= 2
    return size
