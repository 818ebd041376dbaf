"""OpenAI's Responses API, used statelessly: every output item is sent back in order."""

from __future__ import annotations

from ...base.jsondata import Json, dump_json, without_none
from ...base.text import well_formed
from ...core.messages import Message, Usage, call_block, images_of, text_block, text_of
from ...core.model import Reply, Request
from .decoder import Decoder, DeltaHandler, ServiceFault
from .openai_chat import OPENAI_TOOL_CHOICES, function_declaration, openai_usage
from .strict import openai_schema_format
from .wire import Wire, data_url

_RESPONSE_DELTAS = {
    "response.output_text.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
}
_RESPONSE_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesDecoder(Decoder):
    def __init__(self, on_delta: DeltaHandler) -> None:
        super().__init__(on_delta)
        self._items: list[Json] = []
        self._response: Json = {}

    def take_whole(self, body: Json) -> None:
        self._response = body
        for block in map(_from_responses, body["output"]):
            if block["type"] == "text":
                self.show("text", block["text"])
            elif block["type"] == "thinking":
                self.show("reasoning", block["thinking"])

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind in _RESPONSE_DELTAS:
            self.show(_RESPONSE_DELTAS[kind], event["delta"])
        elif kind == "response.output_item.done":
            # The final response repeats these, but with other ciphertext.
            self._items.append(event["item"])
        elif kind in _RESPONSE_ENDINGS:
            self._response = {"status": kind.rpartition(".")[2], **event["response"]}
            self.finished = True
            self.closed = True

    def reply(self) -> Reply:
        response = self._response
        status = response.get("status")
        if status in ("failed", "cancelled"):
            raise ServiceFault({"error": response.get("error") or f"the response was {status}"})
        items = self._items or response.get("output") or []
        parts = []
        for item in items:
            if item["type"] == "message":
                parts += item["content"]
        refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
        reason = (response.get("incomplete_details") or {}).get("reason")
        if refusal or reason == "content_filter":
            stop = "refusal"
        elif status == "incomplete":
            stop = "max_tokens"
        else:
            stop = "end_turn"
        notes: list[Json] = []
        for part in parts:
            self.take_logprobs(part.get("logprobs"))
            notes += part.get("annotations") or ()
        return Reply(
            [_from_responses(item) for item in items],
            stop,
            self.reported_usage(),
            refusal=refusal,
            sources=[(note.get("title") or "", note["url"]) for note in notes if note.get("url")],
        )

    def reported_usage(self) -> Usage:
        return openai_usage(self._response.get("usage") or {}, "input", "output")


def _from_responses(item: Json) -> Json:
    if item["type"] == "message":
        text = "".join(part["text"] for part in item["content"] if part["type"] == "output_text")
        return {**text_block(text), "vendor": item}
    if item["type"] == "function_call":
        call = call_block(item.get("call_id"), item["name"], item.get("arguments"))
        vendor = {key: item[key] for key in ("id", "namespace") if item.get(key)}
        return {**call, "vendor": vendor}
    if item["type"] == "reasoning":
        parts = item.get("summary") or item.get("content") or ()
        thought = well_formed("\n\n".join(part["text"] for part in parts))
        return {"type": "thinking", "thinking": thought, "vendor": item}
    return {"type": "opaque", "vendor": item}


class ResponsesWire(Wire):
    decoder = ResponsesDecoder
    history_field = "input"
    can_search = True
    optional_fields = (
        ("tool_choice", "tool.choice"),
        ("temperature", "temperature"),
        ("include", "include|encrypted content is not supported|logprobs"),
        ("reasoning.effort", r"reasoning\.effort|supported values are"),
        ("reasoning", r"reasoning\.summary|reasoning summar|'reasoning' is not"),
        ("text", r"text\.format|response.format|json.schema"),
    )
    effort_field = "reasoning.effort"
    schema_fields = ("text",)
    limit_fields = ("max_output_tokens",)

    def envelope(self, request: Request, stream: bool) -> Json:
        tools = [
            {"type": "function", **function_declaration(spec), "strict": False}
            for spec in self.tools(request)
        ]
        if request.web_search:
            tools.append({"type": "web_search"})
        return without_none(
            {
                "model": self.target.model,
                "store": False,
                "stream": stream or None,
                "max_output_tokens": self.target.max_tokens or None,
                "temperature": self.temperature(request),
                "reasoning": self._reasoning() or None,
                "include": self._included(request) or None,
                "text": self._text_format(request),
                "tool_choice": OPENAI_TOOL_CHOICES[self.tool_choice(request)],
                "tools": tools or None,
                **self._system_fields(request.system),
            }
        )

    def _reasoning(self) -> Json:
        reasoning = {}
        if self.traits.reasoning:
            reasoning["summary"] = "auto"
        if self.effort:
            reasoning["effort"] = self.effort
        return reasoning

    def _included(self, request: Request) -> list[str]:
        """List what the reply should hold beyond the usual."""
        if self.traits.reasoning:
            return ["reasoning.encrypted_content"]
        if self.asks_for_logprobs(request):
            return ["message.output_text.logprobs"]
        return []

    def _text_format(self, request: Request) -> Json | None:
        schema = self.output_schema(request)
        if not schema:
            return None
        return {"format": {"type": "json_schema", **openai_schema_format(schema)}}

    def _system_fields(self, system: str) -> Json:
        if not system:
            return {}
        if self.traits.late_instructions:
            return {"input": [{"type": "message", "role": "developer", "content": system}]}
        return {"instructions": system}

    def items(self, message: Message) -> list[Json]:
        blocks = self.sendable(message)
        if message.role == "user":
            return _responses_user_items(blocks)
        while blocks and blocks[-1]["type"] == "thinking":  # it needs the item that followed it
            blocks.pop()
        thoughts = (block for block in blocks if block["type"] == "thinking")
        if not all(self._can_replay(thought["vendor"]) for thought in thoughts):
            # An item's id would refer to the reasoning that cannot be sent with it.
            blocks = [
                {**block, "vendor": {}} for block in blocks if block["type"] in ("text", "tool_use")
            ]
        return [item for item in map(_responses_output, blocks) if item]

    def _can_replay(self, reasoning: Json) -> bool:
        has_state = reasoning.get("encrypted_content") or reasoning.get("content")
        return bool(has_state) and not self.traits.no_replay


def _responses_user_items(blocks: list[Json]) -> list[Json]:
    items = [_responses_result(block) for block in blocks if block["type"] == "tool_result"]
    parts = [_responses_part(block) for block in blocks if block["type"] != "tool_result"]
    if parts:
        items.append({"type": "message", "role": "user", "content": parts})
    return items


def _responses_output(block: Json) -> Json | None:
    """Return an assistant's block as the output item that it was, or None for blank text."""
    vendor: Json = block.get("vendor", {})
    if block["type"] == "tool_use":
        call = {
            "call_id": block["id"],
            "name": block["name"],
            "arguments": dump_json(block["input"]),
        }
        return {"type": "function_call", **call, **vendor}
    if vendor:
        return without_none(vendor)
    message = {"type": "message", "role": "assistant", "content": block["text"]}
    return message if block["text"].strip() else None


def _responses_result(block: Json) -> Json:
    content = block["content"]
    output = [*map(_responses_part, content)] if images_of(content) else text_of(content)
    return {"type": "function_call_output", "call_id": block["tool_use_id"], "output": output}


def _responses_part(block: Json) -> Json:
    if block["type"] == "image":
        return {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
    if block["type"] == "document":
        return {"type": "input_file", "filename": block["title"], "file_data": data_url(block)}
    return {"type": "input_text", "text": block["text"]}
