"""Reading a request of OpenAI's Chat Completions or Anthropic's Messages into our `Request`."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from typing import Any

from zsmith import (
    TOOL_NAME,
    Config,
    Json,
    Message,
    Request,
    ToolSpec,
    call_block,
    history_problem,
    image_blocks,
    images_of,
    result_block,
    text_block,
    text_of,
)

from .wishes import wanted_schema

SYSTEM_ROLES = ("system", "developer")
# Our word for each of the clients' words.
ROLES = {"assistant": "assistant", "user": "user", "tool": "user"}
TOOL_CHOICES = {"auto": "auto", "none": "none", "any": "any", "required": "any"}


class RequestReader:
    """Reads one request's body. One reader serves both APIs, since their fields never conflict."""

    def __init__(self, body: Json, config: Config) -> None:
        self._body = body
        self._config = config
        self._calls: dict[str, Json] = {}  # those read so far, by id

    def request(self) -> Request:
        """Return the request.

        Raises ValueError or ConfigError for what cannot be served, and LookupError, TypeError or
        AttributeError for a field that is missing or has the wrong form.
        """
        body = self._body
        system = self._system_prompt()
        messages = self._messages()
        schema = wanted_schema(body)
        limit = body.get("max_completion_tokens") or body.get("max_tokens")
        max_tokens = max(int(limit or 0), 0)
        temperature = 1.0 if body.get("temperature") is None else float(body["temperature"])
        tools, choice = self._tools()
        return Request(system, messages, tools, choice, temperature, schema, max_tokens=max_tokens)

    def _system_prompt(self) -> str:
        """Join the `system` field and all the system messages."""
        parts = [self._body.get("system")]
        for entry in self._body["messages"]:
            if entry["role"] in SYSTEM_ROLES:
                parts.append(entry["content"])
        return "\n\n".join(text_of(self._blocks(part)) for part in parts if part)

    def _messages(self) -> list[Message]:
        """Return the conversation as alternating turns, which start and end with the user's."""
        messages: list[Message] = []
        for entry in self._body["messages"]:
            if entry["role"] in SYSTEM_ROLES:
                continue
            role = ROLES[entry["role"]]
            content = self._content(entry)
            if messages and messages[-1].role == role:
                content = messages.pop().content + content
            content.sort(key=self._place)
            if role == "user":
                content = _with_one_text(content)
            if content:
                messages.append(Message(role, content))
        if not messages or messages[-1].role != "user":
            raise ValueError("the last message must be the user's")
        if messages[0].role != "user":  # as when a chat program opens with a greeting
            messages.insert(0, Message("user", [text_block("(The conversation begins.)")]))
        if problem := history_problem(messages):
            raise ValueError(problem)
        return messages

    def _place(self, block: Json) -> int:
        """Return a sort key that puts results first, in the order of their calls."""
        if block["type"] == "tool_result":
            return list(self._calls).index(block["tool_use_id"])
        return len(self._calls)

    def _content(self, entry: Json) -> list[Json]:
        """Return one message's blocks. OpenAI has its calls and results outside `content`."""
        if entry["role"] == "tool":
            return [self._result(entry["tool_call_id"], entry)]
        calls = []
        for call in entry.get("tool_calls") or ():
            call_id = call["id"]
            function = call["function"]
            calls.append(self._call(call_id, function["name"], function["arguments"]))
        return self._blocks(entry.get("content")) + calls

    def _blocks(self, content: Any) -> list[Json]:
        """Convert a message's content, which is a text, a list of parts, or nothing."""
        if isinstance(content, str):
            content = [text_block(content)]
        blocks: list[Json] = []
        for part in content or ():
            blocks.extend(self._block(part))
        return blocks

    def _block(self, part: Json) -> Iterator[Json]:
        """Yield our blocks for one part. Blank text and thinking give none."""
        kind = part["type"]
        if kind == "text" and part["text"].strip():
            yield text_block(part["text"])
        elif kind == "tool_use":
            yield self._call(part["id"], part["name"], part["input"])
        elif kind == "tool_result":
            yield self._result(part["tool_use_id"], part)
        elif kind in ("image", "image_url"):
            yield from image_blocks([_image_bytes(part)], self._config)
        elif kind not in ("text", "thinking", "redacted_thinking"):
            raise ValueError(f"content of the type {kind!r:.40} is not supported")

    def _call(self, call_id: str, name: str, arguments: Any) -> Json:
        self._calls[call_id] = call_block(call_id, name, arguments)
        return self._calls[call_id]

    def _result(self, call_id: str, part: Json) -> Json:
        blocks = self._blocks(part.get("content"))
        content: str | list[Json] = blocks
        if not images_of(blocks):
            content = text_of(blocks) or "(no output)"
        return result_block(self._calls[call_id], content, bool(part.get("is_error")))

    def _tools(self) -> tuple[list[ToolSpec], str]:
        """Return the tools and the tool choice. A tool that must be called is offered alone."""
        tools = [_tool_spec(tool) for tool in self._body.get("tools") or ()]
        if not all(re.fullmatch(TOOL_NAME, tool.name) for tool in tools):
            raise ValueError("a tool's name must be up to 64 letters, digits, '_' and '-'")
        choice: Any = self._body.get("tool_choice") or "auto"
        if isinstance(choice, str):
            choice = {"type": choice}
        forced_name = choice.get("function", choice).get("name")
        if forced_name:
            tools_by_name = {tool.name: tool for tool in tools}
            return [tools_by_name[forced_name]], "any"
        return tools, TOOL_CHOICES[choice["type"]]


def _image_bytes(part: Json) -> bytes:
    """Decode Anthropic's "image" part, or OpenAI's "image_url" part."""
    if part["type"] == "image":
        data = part["source"].get("data")
    else:
        _, _, data = part["image_url"]["url"].partition(";base64,")
    if not data:
        raise ValueError("an image must come as base64 data; no address is fetched")
    return base64.b64decode(data)


def _with_one_text(content: list[Json]) -> list[Json]:
    """Join the texts into one last block, since one text is what a prompt hook is shown."""
    texts = [block["text"] for block in content if block["type"] == "text"]
    if not texts:
        return content
    others = [block for block in content if block["type"] != "text"]
    return [*others, text_block("\n\n".join(texts))]


def _tool_spec(tool: Json) -> ToolSpec:
    fields = tool.get("function", tool)  # OpenAI nests them, and Anthropic does not
    schema = fields.get("parameters") or fields.get("input_schema") or {}
    return ToolSpec(fields["name"], str(fields.get("description", "")), {**schema})
