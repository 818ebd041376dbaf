"""OpenAI's Chat Completions API, as OpenAI and the many compatible servers speak it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from ...base.jsondata import Json, dump_json, without_none
from ...base.text import one_line, text_digest, well_formed
from ...core.messages import Message, Usage, call_block, images_of, text_block, text_of
from ...core.model import Reply, Request
from ...core.tool import ToolSpec
from .decoder import Decoder, DeltaHandler, ServiceFault
from .fragments import CallAssembler
from .strict import openai_schema_format
from .think import ThinkSplitter, parted_at_stray_end
from .wire import UNSIGNED_GEMINI_CALL, Wire, data_url, encode_items

_CHAT_STOPS = {
    "length": "max_tokens",
    "content_filter": "refusal",
    "sensitive": "refusal",
    "model_length": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
}
# Endings of a reply that the server has given up on: DeepSeek's, vLLM's, z.ai's and Gemini's.
_CHAT_ABORTS = (
    "insufficient_system_resource",
    "abort",
    "network_error",
    "malformed_",
    "unexpected_tool",
)
_STRICT_CALL_ID = r"[A-Za-z0-9]{9}"
_FILLER_TURNS = {
    "assistant": {"role": "assistant", "content": "(I stopped here.)"},
    "user": {"role": "user", "content": "Go on."},
}
_DETAIL_TEXTS = ("text", "summary")
_ATTEMPTED_TOOL_NAME = r'(?:"name": ?"|function=)([\w-]{1,64})'
OPENAI_TOOL_CHOICES = {"any": "required", "none": "none", None: None}


class ChatDecoder(Decoder):
    def __init__(self, on_delta: DeltaHandler) -> None:
        super().__init__(on_delta)
        self._refusal = ""
        self._calls = CallAssembler()
        self._echo: Json = {}
        self._usage: Json = {}
        self._finish_reason = ""
        self._splitter = ThinkSplitter()

    def take_whole(self, body: Json) -> None:
        choice = body["choices"][0]
        message = dict(choice.get("message") or {})
        for call in message.pop("tool_calls", None) or ():
            self._calls.take(call, is_whole=True)
        self.feed({**body, "choices": [{**choice, "delta": message}]})

    def take_done_marker(self) -> None:
        self.finished = True
        self.closed = True

    def feed(self, event: Json) -> None:
        self._usage = event.get("usage") or self._usage
        choices = event.get("choices") or ()
        for choice in choices[:1]:
            if choice.get("error") or choice.get("finish_reason") == "error":
                raise ServiceFault({"error": choice.get("error") or "the generation failed"})
            self._take_delta(choice.get("delta") or {})
            if isinstance(choice.get("logprobs"), dict):
                self.take_logprobs(choice["logprobs"].get("content"))
            if choice.get("finish_reason"):
                self._finish_reason = choice["finish_reason"]
                self.finished = True

    def _take_delta(self, delta: Json) -> None:
        if delta.get("reasoning_content") is not None:
            self._echo["reasoning_content"] = ""
        self.collect("reasoning", delta.get("reasoning_content") or delta.get("reasoning") or "")
        self._take_content(delta.get("content"))
        self._refusal += delta.get("refusal") or ""
        for fragment in delta.get("tool_calls") or ():
            self._calls.take(fragment)
        for fragment in delta.get("reasoning_details") or ():
            _merge_detail(self._echo.setdefault("reasoning_details", []), fragment)
        if delta.get("extra_content"):
            self._echo["extra_content"] = delta["extra_content"]

    def _take_content(self, content: Any) -> None:
        if isinstance(content, list):
            for part in content:
                if part.get("type") == "thinking":
                    self.collect("reasoning", text_of(part["thinking"]))
                elif part.get("type") == "text":
                    self._splitter.feed(part["text"], self.collect)
        elif content and isinstance(content, str):
            self._splitter.feed(content, self.collect)

    def reply(self) -> Reply:
        self._splitter.flush(self.collect)
        reasoning, text = parted_at_stray_end(self.collected("reasoning"), self.collected("text"))
        refusal = self._refusal
        calls = self._calls.blocks()
        if any(word in self._finish_reason.lower() for word in _CHAT_ABORTS):
            raise ServiceFault(f"the reply ended with {self._finish_reason}", retryable=True)
        if not any([self._finish_reason, text, reasoning, refusal, calls]):
            raise ServiceFault(
                "an empty reply, as LM Studio's is when its context size has been exceeded"
            )
        content: list[Json] = []
        if "reasoning_content" in self._echo:
            self._echo["reasoning_content"] = reasoning
        if reasoning or self._echo:
            thought = well_formed(reasoning)
            content.append({"type": "thinking", "thinking": thought, "vendor": self._echo})
        if text:
            content.append(text_block(text))
        content += calls
        stop = "refusal" if refusal else _CHAT_STOPS.get(self._finish_reason, "end_turn")
        return Reply(content, stop, self.reported_usage(), refusal=refusal)

    def reported_usage(self) -> Usage:
        return openai_usage(self._usage, "prompt", "completion")


def _merge_detail(details: list[Json], fragment: Json) -> None:
    """Add a fragment to the last reasoning entry, or start another with it.

    OpenRouter streams each entry in fragments, its signature last.
    """
    last = details[-1] if details else {}
    same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
    if not same or last.get("signature") or "data" in fragment:
        details.append(dict(fragment))
        return
    for key, value in fragment.items():
        if not value:
            continue
        if key in _DETAIL_TEXTS:
            last[key] = (last.get(key) or "") + value
        else:
            last[key] = value


def openai_usage(usage: Json, sent: str, received: str) -> Usage:
    """Read the token counts. `sent` and `received` are this API's words for the two ways."""
    details = usage.get(f"{sent}_tokens_details") or {}
    input_tokens = usage.get(f"{sent}_tokens") or 0
    output_tokens = usage.get(f"{received}_tokens") or 0
    reasoning = (usage.get(f"{received}_tokens_details") or {}).get("reasoning_tokens") or 0
    with contextlib.suppress(TypeError):
        if input_tokens + output_tokens + reasoning == usage.get("total_tokens"):
            output_tokens += reasoning  # xAI counts it apart
    return Usage(
        input_tokens,
        output_tokens,
        details.get("cached_tokens") or 0,
        details.get("cache_write_tokens") or 0,
    )


def function_declaration(spec: ToolSpec) -> Json:
    return {"name": spec.name, "description": spec.description, "parameters": spec.schema}


def system_messages(request: Request) -> list[Json]:
    return [{"role": "system", "content": request.system}] if request.system else []


class ChatWire(Wire):
    decoder = ChatDecoder
    optional_fields = (
        ("tool_choice", "tool.choice"),
        ("temperature", "temperature"),
        ("stream_options", "stream_options|include_usage"),
        ("response_format", "response.format|json.schema"),
        ("reasoning_effort", "reasoning.effort"),
        ("logprobs", "logprobs"),
    )
    effort_field = "reasoning_effort"
    schema_fields = ("response_format",)
    limit_fields = ("max_tokens", "max_completion_tokens")

    def envelope(self, request: Request, stream: bool) -> Json:
        # Other servers silently ignore the newer name.
        has_newer_name = self._is_openai_reasoner() or self.traits.completion_tokens
        limit = "max_completion_tokens" if has_newer_name else "max_tokens"
        system = system_messages(request)
        if self.target.claude.cache:
            system = [self.with_cache_mark(item) for item in system]
        tools = [
            {"type": "function", "function": function_declaration(spec)}
            for spec in self.tools(request)
        ]
        effort = "none" if self._must_not_reason(request) else self.effort
        return without_none(
            {
                "model": self.target.model,
                limit: self.target.max_tokens or None,
                "stream": stream or None,
                "stream_options": {"include_usage": True} if stream else None,
                "temperature": self.temperature(request),
                "reasoning_effort": effort or None,
                "response_format": self._response_format(request),
                "logprobs": self.asks_for_logprobs(request) or None,
                "tool_choice": OPENAI_TOOL_CHOICES[self.tool_choice(request)],
                "tools": tools or None,
                "messages": system,
            }
        )

    def _is_openai_reasoner(self) -> bool:
        return self.traits.reasoning and self.traits.openai_chat_rules

    def _must_not_reason(self, request: Request) -> bool:
        if not request.tools:
            return False
        return self._is_openai_reasoner() and self.traits.tools_unreasoned

    def notices(self, request: Request) -> list[str]:
        notices = super().notices(request)
        if self._must_not_reason(request) and self.effort != "none":
            notices.append(
                f"On Chat Completions, {self.target.model} cannot reason while it has tools. Set "
                f"model=openai-responses:{self.target.model}, or llm.effort=none to accept that."
            )
        return notices

    def with_cache_mark(self, item: Json) -> Json:
        content = item["content"]
        *earlier, last = [text_block(content)] if isinstance(content, str) else content
        return {**item, "content": [*earlier, self.marked(last)]}

    def history(self, messages: Sequence[Message]) -> list[bytes]:
        """Encode the messages. Where roles must alternate, a filler stands between two alike."""
        encoded = super().history(messages)
        if not self.traits.strict_turns:
            return encoded
        alternating = []
        last_role = ""
        for message, entry in zip(messages, encoded):
            if not entry:
                continue
            if message.role == last_role:
                other = "user" if last_role == "assistant" else "assistant"
                alternating.append(encode_items([_FILLER_TURNS[other]]))
            alternating.append(entry)
            last_role = message.role
        return alternating

    def _response_format(self, request: Request) -> Json | None:
        if schema := self.output_schema(request):
            return {"type": "json_schema", "json_schema": openai_schema_format(schema)}
        if not (request.output_schema and self.traits.json_object):
            return None
        tools_are_off = not request.tools or request.tool_choice == "none"
        return {"type": "json_object"} if tools_are_off else None

    def items(self, message: Message) -> list[Json]:
        blocks = self.sendable(message)
        is_strict = self.traits.strict_turns
        if is_strict:
            blocks = [_with_strict_id(block) for block in blocks]
        if message.role == "assistant":
            return self._assistant_items(blocks)
        items = _chat_user_items(blocks)
        if is_strict and len(items) > 1 and items[-1]["role"] == "user":
            items.insert(-1, _FILLER_TURNS["assistant"])
        return items

    def _assistant_items(self, blocks: list[Json]) -> list[Json]:
        text = text_of(blocks)
        item: Json = {"role": "assistant", "content": text if text.strip() else None}
        calls = [_chat_call(block) for block in blocks if block["type"] == "tool_use"]
        if calls:
            item["tool_calls"] = calls
            if self.traits.echo_reasoning:
                item["reasoning_content"] = ""
        for block in blocks:
            if block["type"] == "thinking":
                item.update(block["vendor"])
        if calls and self.traits.signed_calls:
            is_signed = "extra_content" in item or "extra_content" in calls[0]
            if not is_signed:
                calls[0]["extra_content"] = {"google": {"thought_signature": UNSIGNED_GEMINI_CALL}}
        return [item] if calls or item["content"] else []

    def recover(self, fault: ServiceFault) -> Reply | None:
        """Turn Groq's error for a malformed call into a faulty call, so the model hears of it."""
        error = fault.payload.get("error") if isinstance(fault.payload, dict) else None
        if not isinstance(error, dict) or error.get("code") != "tool_use_failed":
            return None
        if "did not call a tool" in str(error.get("message")):
            return None
        attempt = one_line(str(error.get("failed_generation", "")), 300)
        found = re.search(_ATTEMPTED_TOOL_NAME, attempt)
        name = found[1] if found else None
        problem = f"This call was malformed and was not run ({error.get('message')}): {attempt}"
        return Reply([{**call_block(None, name, {}), "fault": well_formed(problem)}])


def _with_strict_id(block: Json) -> Json:
    field = {"tool_use": "id", "tool_result": "tool_use_id"}.get(block["type"])
    if not field or re.fullmatch(_STRICT_CALL_ID, block[field]):
        return block
    return {**block, field: text_digest(block[field])[:9]}


def _chat_call(block: Json) -> Json:
    function = {"name": block["name"], "arguments": dump_json(block["input"])}
    return {"id": block["id"], "type": "function", "function": function, **block.get("vendor", {})}


def _chat_user_items(blocks: list[Json]) -> list[Json]:
    """Return a user's turn as one tool message for each result, and then a user message.

    A tool message takes only text, so the results' images go in the user message.
    """
    items: list[Json] = []
    rest: list[Json] = []
    for block in blocks:
        if block["type"] != "tool_result":
            rest.append(block)
            continue
        call_id = block["tool_use_id"]
        content = block["content"]
        items.append({"role": "tool", "tool_call_id": call_id, "content": text_of(content)})
        if images := images_of(content):
            rest += [text_block(f"Returned by the call {call_id}:"), *images]
    if any(block["type"] != "text" for block in rest):
        items.append({"role": "user", "content": [_chat_part(block) for block in rest]})
    elif rest:
        items.append({"role": "user", "content": "\n\n".join(block["text"] for block in rest)})
    return items


def _chat_part(block: Json) -> Json:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": data_url(block)}}
    if block["type"] == "document":
        return {"type": "file", "file": {"filename": block["title"], "file_data": data_url(block)}}
    return {"type": "text", "text": block["text"]}
