"""Google's Gemini API."""

from __future__ import annotations

from typing import Any

from ...base.jsondata import Json, without_none
from ...base.text import well_formed
from ...core.messages import (
    OWN_CALL_PREFIX,
    Message,
    Usage,
    call_block,
    images_of,
    text_block,
    text_of,
)
from ...core.model import Reply, Request
from ..traits import Traits
from .decoder import Decoder, DeltaHandler, ServiceFault
from .wire import UNSIGNED_GEMINI_CALL, Wire

_GEMINI_STOPS = {
    "STOP": "end_turn",
    "CONTINUATION": "end_turn",
    "MAX_TOKENS": "max_tokens",
    "SAFETY": "refusal",
    "RECITATION": "refusal",
    "LANGUAGE": "refusal",
    "BLOCKLIST": "refusal",
    "SPII": "refusal",
    "PROHIBITED_CONTENT": "refusal",
    "MODEL_ARMOR": "refusal",
    "ESCALATION": "refusal",
}
_GEMINI_SLIPS = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")
_THINKING_BUDGETS = {"low": 1024, "medium": 8192, "high": 24576}
_REJECTED_KEYWORDS = ("$schema", "exclusiveMinimum", "exclusiveMaximum")


class GeminiDecoder(Decoder):
    def __init__(self, on_delta: DeltaHandler) -> None:
        super().__init__(on_delta)
        self._parts: list[Json] = []
        self._candidate: Json = {}
        self._usage: Json = {}
        self._blocked: Json = {}

    def take_whole(self, body: Any) -> None:
        events = body if isinstance(body, list) else [body]  # a list is a stream without alt=sse
        for event in events:
            if event.get("error"):
                raise ServiceFault(event)
            self.feed(event)
        if not self.finished:
            raise ValueError("it has no finishReason")

    def feed(self, event: Json) -> None:
        self._usage = event.get("usageMetadata") or self._usage
        if (event.get("promptFeedback") or {}).get("blockReason"):
            self._blocked = event["promptFeedback"]
        candidates = event.get("candidates") or ()
        for candidate in candidates[:1]:
            self._candidate.update({key: value for key, value in candidate.items() if value})
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._take_part(part)
            if isinstance(weighed := candidate.get("logprobsResult"), dict):
                self.take_logprobs(weighed.get("chosenCandidates"), "logProbability")
        self.finished = bool(self._blocked or self._candidate.get("finishReason"))

    def _take_part(self, part: Json) -> None:
        """Add a part. Pieces of text are joined, but a signature stays on its own part."""
        self.show("reasoning" if part.get("thought") else "text", part.get("text") or "")
        last = self._parts[-1] if self._parts else {}
        is_piece = "text" in part and part.keys() <= {"text", "thought"}
        if is_piece and last.keys() == part.keys() and last.get("thought") == part.get("thought"):
            last["text"] += part["text"]
        else:
            self._parts.append(dict(part))

    def reply(self) -> Reply:
        candidate = self._candidate
        reason = self._blocked.get("blockReason") or candidate["finishReason"]
        detail = self._blocked.get("blockReasonMessage") or candidate.get("finishMessage")
        stop = _GEMINI_STOPS.get(reason)
        if self._blocked or reason.startswith("IMAGE_"):
            stop = "refusal"
        why = f"{reason} ({detail})" if detail else reason
        if not stop:
            raise ServiceFault(f"the reply ended with {why}", retryable=reason in _GEMINI_SLIPS)
        chunks = (candidate.get("groundingMetadata") or {}).get("groundingChunks") or ()
        pages = [chunk["web"] for chunk in chunks if chunk.get("web", {}).get("uri")]
        token = candidate.get("continuationToken") if reason == "CONTINUATION" else None
        return Reply(
            [_from_gemini(part) for part in self._parts],
            stop,
            self.reported_usage(),
            refusal=why if stop == "refusal" else "",
            sources=[(page.get("title") or "", page["uri"]) for page in pages],
            continuation={"continuationToken": token} if token else None,
        )

    def reported_usage(self) -> Usage:
        def count(*kinds: str) -> int:
            return sum(self._usage.get(f"{kind}TokenCount") or 0 for kind in kinds)

        sent = count("prompt", "toolUsePrompt")
        received = count("candidates", "thoughts")
        return Usage(sent, received, count("cachedContent"))


def _from_gemini(part: Json) -> Json:
    signature = part.get("thoughtSignature")
    signed = {"vendor": {"thoughtSignature": signature}} if signature else {}
    if "functionCall" in part:
        call = part["functionCall"]
        return {**call_block(call.get("id"), call.get("name"), call.get("args")), **signed}
    if "text" not in part:
        return {"type": "opaque", "vendor": part}
    if part.get("thought"):
        return {"type": "thinking", "thinking": well_formed(part["text"]), **signed}
    return {**text_block(part["text"]), **signed}


class GeminiWire(Wire):
    decoder = GeminiDecoder
    history_field = "contents"
    can_search = True
    optional_fields = (
        ("toolConfig", "tool.?config|function.?calling.?(config|mode)"),
        ("generationConfig.temperature", "temperature"),
        ("generationConfig.thinkingConfig", "thinking|include.?thoughts"),
        ("generationConfig.responseJsonSchema", "response.?(json.?)?schema"),
        ("generationConfig.responseLogprobs", "logprobs"),
    )
    schema_fields = ("generationConfig.responseJsonSchema",)
    limit_fields = ("generationConfig.maxOutputTokens",)
    effort_field = "generationConfig.thinkingConfig.thinkingLevel"
    wire_traits = Traits(single_types=True)

    def effort_levels(self) -> tuple[str, ...]:
        """Return those of Gemini's three levels that this model is not known to refuse."""
        return tuple(level for level in super().effort_levels() if level in _THINKING_BUDGETS)

    def url(self, stream: bool) -> str:
        from urllib.parse import quote

        base, _, query = self.target.url.partition("?")
        method = "generateContent"
        if stream:
            method = "streamGenerateContent"
            query = f"{query}&alt=sse" if query else "alt=sse"
        model = quote(self.target.model.removeprefix("models/"), safe="")
        url = f"{base}/{model}:{method}"
        return f"{url}?{query}" if query else url

    def envelope(self, request: Request, stream: bool) -> Json:
        schema = self.output_schema(request)
        choice = self.tool_choice(request)
        generation: Json = {
            "maxOutputTokens": self.target.max_tokens or None,
            "temperature": self.temperature(request),
            "thinkingConfig": self._thinking() or None,
            "responseLogprobs": self.asks_for_logprobs(request) or None,
        }
        if schema:
            generation["responseMimeType"] = "application/json"
            generation["responseJsonSchema"] = _gemini_schema(schema)
        declared = self.tools(request)
        if schema and not self.traits.schema_with_tools:
            declared = []  # before Gemini 3, a schema rules out even declaring functions
        functions = [
            {
                "name": name,
                "description": about or name,
                "parametersJsonSchema": _gemini_schema(shape),
            }
            for name, about, shape in declared
        ]
        tools: list[Json] = [{"functionDeclarations": functions}] if functions else []
        if request.web_search:
            tools.append({"googleSearch": {}})
        mode = None
        if choice and functions:
            mode = {"functionCallingConfig": {"mode": choice.upper()}}
        system = {"parts": [{"text": request.system}]}
        return without_none(
            {
                "generationConfig": without_none(generation) or None,
                "toolConfig": mode,
                "tools": tools or None,
                "systemInstruction": system if request.system else None,
            }
        )

    def _thinking(self) -> Json:
        thinking: Json = {"includeThoughts": True} if self.traits.thinking else {}
        if self.effort and self.traits.thinking_budget:
            thinking["thinkingBudget"] = _THINKING_BUDGETS[self.effort]
        elif self.effort:
            thinking["thinkingLevel"] = self.effort.upper()
        return thinking

    def items(self, message: Message) -> list[Json]:
        blocks = self.sendable(message)
        own = message.origin == self.issuer
        converted = [_to_gemini(block, own) for block in blocks]
        parts = [part for part in converted if part]
        for block in blocks:
            for image in images_of(block.get("content", "")):
                parts.append(_to_gemini(image, own))
        calls = [part for part in parts if "functionCall" in part]
        if calls and self.traits.signed_calls:
            calls[0].setdefault("thoughtSignature", UNSIGNED_GEMINI_CALL)
        role = "model" if message.role == "assistant" else "user"
        return [{"role": role, "parts": parts}] if parts else []


def _to_gemini(block: Json, own: bool) -> Json:
    """Convert a block to a part, which is empty if there is nothing to send.

    `own` says whether this same model made the block.
    """
    kind = block["type"]
    vendor = block.get("vendor", {})
    if kind == "text":
        return {"text": block["text"], **vendor} if block["text"] or vendor else {}
    if kind == "thinking":
        return {"text": block["thinking"], "thought": True, **vendor} if vendor else {}
    if kind in ("image", "document"):
        source = block["source"]
        return {"inlineData": {"mimeType": source["media_type"], "data": source["data"]}}
    if kind == "opaque":
        return dict(vendor)
    call_id = block.get("id") or block["tool_use_id"]
    named = {"name": block["name"]}
    if own and not call_id.startswith(OWN_CALL_PREFIX):  # only an id that Gemini gave goes back
        named["id"] = call_id
    if kind == "tool_use":
        return {"functionCall": {**named, "args": block["input"]}, **vendor}
    outcome = "error" if block["is_error"] else "output"
    response = {outcome: text_of(block["content"])}
    return {"functionResponse": {**named, "response": response}}


def _gemini_schema(schema: Any) -> Any:
    """Return a schema without the keywords that Gemini rejects, and with `const` as `enum`."""
    if isinstance(schema, list):
        return [_gemini_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    cleaned: Json = {}
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions"):  # their keys are names, not keywords
            cleaned[key] = {name: _gemini_schema(member) for name, member in value.items()}
        elif key == "const":
            cleaned["enum"] = [value]
        elif key in ("enum", "default"):  # these hold data, not schemas
            cleaned[key] = value
        elif key not in _REJECTED_KEYWORDS:
            cleaned[key] = _gemini_schema(value)
    return cleaned
