"""OpenAI's Chat Completions and Anthropic's Messages, from the server's side."""

from __future__ import annotations

import base64
import os
import re
import time
from collections.abc import Iterator
from typing import Any

from zsmith import (
    TOOL_NAME,
    ConfigError,
    Json,
    Message,
    Reply,
    Request,
    ToolSpec,
    call_block,
    do_nothing,
    dump_json,
    estimated_tokens,
    history_problem,
    image_blocks,
    images_of,
    result_block,
    text_block,
    text_of,
    well_formed_json,
)

from .backend import Backend
from .exchange import Exchange, Refusal
from .wishes import (
    cut_at_stop,
    refuse_what_cannot_be_given,
    stop_sequences,
    unused_fields,
    wanted_schema,
)

SYSTEM_ROLES = ("system", "developer")
# Our word for each of the clients' words.
ROLES = {"assistant": "assistant", "user": "user", "tool": "user"}
TOOL_CHOICES = {"auto": "auto", "none": "none", "any": "any", "required": "any"}


class Completion:
    """One request to either route. Both are read by one reader, since they never conflict."""

    def __init__(self, exchange: Exchange, backend: Backend) -> None:
        self.exchange = exchange
        self._backend = backend
        self.body = well_formed_json(exchange.json())
        self.head: Json = {"id": "zs-" + os.urandom(12).hex(), "model": backend.name}
        self._calls: dict[str, Json] = {}  # those read so far, by id
        self._stops: list[str] = []
        self.stopped_by: str | None = None  # a stop sequence

    def count_tokens(self) -> None:
        """Answer with an estimate of the request's size."""
        request = self._checked_request()
        tokens = estimated_tokens(dump_json([request.system, request.tools]))
        tokens += sum(estimated_tokens(message.content) for message in request.messages)
        self.exchange.answer({"input_tokens": round(tokens)})

    def _checked_request(self) -> Request:
        try:
            refuse_what_cannot_be_given(self.body)
            self._stops = stop_sequences(self.body)
            if unused := unused_fields(self.body, self._backend.is_bare_model):
                self.exchange.answer_headers["X-Unused-Fields"] = ", ".join(unused)[:1000]
            return self._request()
        except (LookupError, TypeError, AttributeError) as error:
            raise Refusal(
                400, f"The request has a field that is missing or wrong: {error}"
            ) from None
        except (ValueError, ConfigError) as error:
            raise Refusal(400, f"The request cannot be used: {error}") from None

    def serve(self) -> None:
        request = self._checked_request()
        streams = bool(self.body.get("stream"))
        may_change = bool(self._stops or request.output_schema)  # so it is sent once it is whole
        show = self.show if streams and not may_change else do_nothing
        reply = self._backend.complete(request, self.exchange.cancel, show)
        reply, self.stopped_by = cut_at_stop(reply, self._stops)
        if streams:
            if may_change and text_of(reply.content):
                self.show(text_of(reply.content))
            self.finish_stream(reply)
            self.exchange.end_events()
        else:
            self.exchange.answer(self.whole(reply))

    def _request(self) -> Request:
        body = self.body
        system = self._system_prompt()
        messages = self._messages()
        schema = wanted_schema(body)
        max_tokens = int(body.get("max_completion_tokens") or body.get("max_tokens") or 0)
        temperature = 1.0 if body.get("temperature") is None else float(body["temperature"])
        tools, choice = self._tools()
        return Request(
            system, messages, tools, choice, temperature, schema, max_tokens=max(max_tokens, 0)
        )

    def _system_prompt(self) -> str:
        """Join the `system` field and all the system messages."""
        parts = [self.body.get("system")]
        for entry in self.body["messages"]:
            if entry["role"] in SYSTEM_ROLES:
                parts.append(entry["content"])
        return "\n\n".join(text_of(self._blocks(part)) for part in parts if part)

    def _messages(self) -> list[Message]:
        """Return the conversation as alternating turns, which start and end with the user's."""
        messages: list[Message] = []
        for entry in self.body["messages"]:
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
        if entry["role"] == "tool":
            return [self._result(entry["tool_call_id"], entry)]
        calls = [
            self._call(call["id"], call["function"]["name"], call["function"]["arguments"])
            for call in entry.get("tool_calls") or ()
        ]
        return self._blocks(entry.get("content")) + calls

    def _blocks(self, content: Any) -> list[Json]:
        """Convert a message's content, which is a text, a list of parts, or nothing."""
        if isinstance(content, str):
            content = [text_block(content)]
        return [block for part in content or () for block in self._block(part)]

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
            if kind == "image":
                data = part["source"].get("data")
            else:
                _, _, data = part["image_url"]["url"].partition(";base64,")
            if not data:
                raise ValueError("an image must come as base64 data; no address is fetched")
            yield from image_blocks([base64.b64decode(data)], self._backend.config)
        elif kind not in ("text", "thinking", "redacted_thinking"):
            raise ValueError(f"content of the type {kind!r:.40} is not supported")

    def _call(self, call_id: str, name: str, arguments: Any) -> Json:
        self._calls[call_id] = call_block(call_id, name, arguments)
        return self._calls[call_id]

    def _result(self, call_id: str, part: Json) -> Json:
        blocks = self._blocks(part.get("content"))
        content = blocks if images_of(blocks) else text_of(blocks) or "(no output)"
        return result_block(self._calls[call_id], content, bool(part.get("is_error")))

    def _tools(self) -> tuple[list[ToolSpec], str]:
        """Return the tools and the tool choice. A tool that must be called is offered alone."""
        tools = [_tool_spec(tool) for tool in self.body.get("tools") or ()]
        if not all(re.fullmatch(TOOL_NAME, tool.name) for tool in tools):
            raise ValueError("a tool's name must be up to 64 letters, digits, '_' and '-'")
        choice = self.body.get("tool_choice") or "auto"
        if isinstance(choice, str):
            choice = {"type": choice}
        forced_name = choice.get("function", choice).get("name")
        if forced_name:
            tools_by_name = {tool.name: tool for tool in tools}
            return [tools_by_name[forced_name]], "any"
        return tools, TOOL_CHOICES[choice["type"]]

    def show(self, text: str) -> None:
        """Stream a piece of the answer's text."""
        raise NotImplementedError

    def finish_stream(self, reply: Reply) -> None:
        """Stream all of the reply that `show` has not: its calls, its stop reason and its usage."""
        raise NotImplementedError

    def whole(self, reply: Reply) -> Json:
        """Return the body of an answer that is not streamed."""
        raise NotImplementedError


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


def _calls_of(reply: Reply) -> list[Json]:
    """Return a reply's tool calls, without those that could not be read."""
    return [
        block for block in reply.content if block["type"] == "tool_use" and "fault" not in block
    ]


class ChatCompletion(Completion):
    """Answers in the form of OpenAI's Chat Completions."""

    def _envelope(self, kind: str, **fields: Any) -> Json:
        return {**self.head, "object": kind, "created": int(time.time()), **fields}

    def _send_chunk(self, delta: Json, finish: str | None = None) -> None:
        if not self.exchange.has_begun:
            delta = {"role": "assistant", **delta}
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        self.exchange.send_event(self._envelope("chat.completion.chunk", choices=[choice]))

    def show(self, text: str) -> None:
        self._send_chunk({"content": text})

    def finish_stream(self, reply: Reply) -> None:
        whole = self.whole(reply)
        (choice,) = whole["choices"]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            self._send_chunk({"tool_calls": [{"index": index, **call}]})
        self._send_chunk({}, choice["finish_reason"])
        options = self.body.get("stream_options")
        if isinstance(options, dict) and options.get("include_usage"):
            self.exchange.send_event({**whole, "object": "chat.completion.chunk", "choices": []})
        self.exchange.send_event("[DONE]")

    def whole(self, reply: Reply) -> Json:
        calls = []
        for call in _calls_of(reply):
            function = {"name": call["name"], "arguments": dump_json(call["input"])}
            calls.append({"id": call["id"], "type": "function", "function": function})
        message: Json = {"role": "assistant", "content": text_of(reply.content)}
        if calls:
            message["tool_calls"] = calls
        if reply.stop == "max_tokens":
            finish = "length"
        elif calls:
            finish = "tool_calls"
        else:
            finish = "stop"
        input_tokens, output_tokens, cached_tokens, _ = reply.usage
        usage = {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
            "prompt_tokens_details": {"cached_tokens": cached_tokens},
        }
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return self._envelope("chat.completion", choices=[choice], usage=usage)


class MessagesCompletion(Completion):
    """Answers in the form of Anthropic's Messages."""

    def _send(self, kind: str, **fields: Any) -> None:
        if not self.exchange.has_begun and kind != "message_start":
            self._send("message_start", message={**self.whole(Reply([])), "stop_reason": None})
        self.exchange.send_event({"type": kind, **fields}, kind)

    def show(self, text: str) -> None:
        if not self.exchange.has_begun:
            self._send("content_block_start", index=0, content_block=text_block(""))
        self._send("content_block_delta", index=0, delta={"type": "text_delta", "text": text})

    def finish_stream(self, reply: Reply) -> None:
        whole = self.whole(reply)
        first_index = 0
        if self.exchange.has_begun:  # with a block of text
            self._send("content_block_stop", index=0)
            first_index = 1
        calls = [block for block in whole["content"] if block["type"] == "tool_use"]
        for index, call in enumerate(calls, first_index):
            delta = {"type": "input_json_delta", "partial_json": dump_json(call["input"])}
            self._send("content_block_start", index=index, content_block={**call, "input": {}})
            self._send("content_block_delta", index=index, delta=delta)
            self._send("content_block_stop", index=index)
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": self.stopped_by}
        self._send("message_delta", delta=ending, usage=whole["usage"])
        self._send("message_stop")

    def whole(self, reply: Reply) -> Json:
        text = text_of(reply.content)
        content = [text_block(text)] if text else []
        calls = _calls_of(reply)
        for call in calls:
            content.append({key: call[key] for key in ("type", "id", "name", "input")})
        stop = "tool_use" if calls and reply.stop == "end_turn" else reply.stop
        input_tokens, output_tokens, cached_tokens, _ = reply.usage
        usage = {
            "input_tokens": input_tokens - cached_tokens,
            "output_tokens": output_tokens,
            "cache_read_input_tokens": cached_tokens,
        }
        return {
            **self.head,
            "type": "message",
            "role": "assistant",
            "content": content,
            "usage": usage,
            "stop_reason": "stop_sequence" if self.stopped_by else stop,
            "stop_sequence": self.stopped_by,
        }
