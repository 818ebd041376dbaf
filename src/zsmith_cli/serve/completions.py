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
    Config,
    ConfigError,
    Json,
    Message,
    Reply,
    Request,
    ToolSpec,
    call_block,
    do_nothing,
    dump_json,
    history_problem,
    image_blocks,
    result_block,
    text_block,
    text_of,
    well_formed_json,
)

from .backend import Backend
from .exchange import Exchange, Refusal


class Completion:
    """One request to either route. Both are read by one reader, since they never conflict."""

    def __init__(self, exchange: Exchange, backend: Backend, config: Config) -> None:
        self.exchange, self._backend, self._config = exchange, backend, config
        self.body = well_formed_json(exchange.json())
        self.head: Json = {"id": "zs-" + os.urandom(12).hex(), "model": backend.name}
        self._calls: dict[str, Json] = {}

    def serve(self) -> None:
        try:
            request = self._request()
        except (LookupError, TypeError, AttributeError) as error:
            raise Refusal(
                400, f"The request has a field that is missing or wrong: {error}"
            ) from None
        except (ValueError, ConfigError) as error:
            raise Refusal(400, f"The request cannot be used: {error}") from None
        streams = bool(self.body.get("stream"))
        show = self.show if streams else do_nothing
        reply = self._backend.complete(request, self.exchange.cancel, show)
        if streams:
            self.finish_stream(reply)
            self.exchange.end_events()
        else:
            self.exchange.answer(self.whole(reply))

    def _request(self) -> Request:
        body = self.body
        messages: list[Message] = []
        briefs = [x["content"] for x in body["messages"] if x["role"] in ("system", "developer")]
        system = "\n\n".join(text_of(self._blocks(x)) for x in [body.get("system"), *briefs] if x)
        for entry in (x for x in body["messages"] if x["role"] not in ("system", "developer")):
            role = {"assistant": "assistant", "user": "user", "tool": "user"}[entry["role"]]
            earlier = messages.pop().content if messages and messages[-1].role == role else []
            content = sorted(earlier + self._content(entry), key=self._place)
            texts = [block["text"] for block in content if block["type"] == "text"]
            if role == "user" and texts:  # as one text, which is what a prompt hook is shown
                content = [x for x in content if x["type"] != "text"] + [
                    text_block("\n\n".join(texts))
                ]
            messages += [Message(role, content)] if content else []
        if not messages or messages[-1].role != "user":
            raise ValueError("the last message must be the user's")
        if messages[0].role != "user":  # as when a chat program opens with a greeting
            messages.insert(0, Message("user", [text_block("(The conversation begins.)")]))
        if problem := history_problem(messages):
            raise ValueError(problem)
        schema = ((body.get("response_format") or {}).get("json_schema") or {}).get("schema")
        most = int(body.get("max_completion_tokens") or body.get("max_tokens") or 0)
        temperature = float(1.0 if body.get("temperature") is None else body["temperature"])
        return Request(
            system, messages, *self._tools(), temperature, schema, max_tokens=max(most, 0)
        )

    def _place(self, block: Json) -> int:
        """Results first, in the order of their calls."""
        is_result = block["type"] == "tool_result"
        return list(self._calls).index(block["tool_use_id"]) if is_result else len(self._calls)

    def _content(self, entry: Json) -> list[Json]:
        if entry["role"] == "tool":
            return [self._result(entry["tool_call_id"], entry)]
        calls = [
            self._call(x["id"], x["function"]["name"], x["function"]["arguments"])
            for x in entry.get("tool_calls") or ()
        ]
        return self._blocks(entry.get("content")) + calls

    def _blocks(self, content: Any) -> list[Json]:
        parts = [text_block(content)] if isinstance(content, str) else content or ()
        return [block for part in parts for block in self._block(part)]

    def _block(self, part: Json) -> Iterator[Json]:
        kind = part["type"]
        if kind == "text" and part["text"].strip():
            yield text_block(part["text"])
        elif kind == "tool_use":
            yield self._call(part["id"], part["name"], part["input"])
        elif kind == "tool_result":
            yield self._result(part["tool_use_id"], part)
        elif kind in ("image", "image_url"):
            data = (
                part["source"].get("data")
                if kind == "image"
                else part[kind]["url"].partition(";base64,")[2]
            )
            if not data:
                raise ValueError("an image must come as base64 data; no address is fetched")
            yield from image_blocks([base64.b64decode(data)], self._config)
        elif kind not in ("text", "thinking", "redacted_thinking"):
            raise ValueError(f"content of the type {kind!r:.40} is not supported")

    def _call(self, call_id: str, name: str, arguments: Any) -> Json:
        self._calls[call_id] = call_block(call_id, name, arguments)
        return self._calls[call_id]

    def _result(self, call_id: str, part: Json) -> Json:
        text = text_of(self._blocks(part.get("content"))) or "(no output)"
        return result_block(self._calls[call_id], text, bool(part.get("is_error")))

    def _tools(self) -> tuple[list[ToolSpec], str]:
        given = (tool.get("function", tool) for tool in self.body.get("tools") or ())
        described = ((x, x.get("parameters") or x.get("input_schema") or {}) for x in given)
        tools = [ToolSpec(x["name"], str(x.get("description", "")), {**y}) for x, y in described]
        if not all(re.fullmatch(TOOL_NAME, tool.name) for tool in tools):
            raise ValueError("a tool's name must be up to 64 letters, digits, '_' and '-'")
        choice = self.body.get("tool_choice") or "auto"
        choice = {"type": choice} if isinstance(choice, str) else choice
        if name := choice.get("function", choice).get("name"):
            return [{tool.name: tool for tool in tools}[name]], "any"
        return tools, {"auto": "auto", "none": "none", "any": "any", "required": "any"}[
            choice["type"]
        ]

    def show(self, text: str) -> None:
        raise NotImplementedError

    def finish_stream(self, reply: Reply) -> None:
        raise NotImplementedError

    def whole(self, reply: Reply) -> Json:
        raise NotImplementedError


def _calls_of(reply: Reply) -> list[Json]:
    return [x for x in reply.content if x["type"] == "tool_use" and "fault" not in x]


class ChatCompletion(Completion):
    def _envelope(self, kind: str, **fields: Any) -> Json:
        return {**self.head, "object": kind, "created": int(time.time()), **fields}

    def _send_chunk(self, delta: Json, finish: str | None = None) -> None:
        delta = delta if self.exchange.has_begun else {"role": "assistant", **delta}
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
        if isinstance(options := self.body.get("stream_options"), dict) and options.get(
            "include_usage"
        ):
            self.exchange.send_event({**whole, "object": "chat.completion.chunk", "choices": []})
        self.exchange.send_event("[DONE]")

    def whole(self, reply: Reply) -> Json:
        functions = (
            (x["id"], {"name": x["name"], "arguments": dump_json(x["input"])})
            for x in _calls_of(reply)
        )
        calls = [{"id": name, "type": "function", "function": x} for name, x in functions]
        message: Json = {"role": "assistant", "content": text_of(reply.content)}
        if calls:
            message["tool_calls"] = calls
        finish = "length" if reply.stop == "max_tokens" else "tool_calls" if calls else "stop"
        taken, given, cached, _ = reply.usage
        usage: Json = dict(prompt_tokens=taken, completion_tokens=given, total_tokens=taken + given)
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return self._envelope("chat.completion", choices=[choice], usage=usage)


class MessagesCompletion(Completion):
    def _send(self, kind: str, **fields: Any) -> None:
        if not self.exchange.has_begun and kind != "message_start":
            self._send("message_start", message={**self.whole(Reply([])), "stop_reason": None})
        self.exchange.send_event({"type": kind, **fields}, kind)

    def show(self, text: str) -> None:
        if not self.exchange.has_begun:
            self._send("content_block_start", index=0, content_block=text_block(""))
        self._send("content_block_delta", index=0, delta={"type": "text_delta", "text": text})

    def finish_stream(self, reply: Reply) -> None:
        whole, has_text = self.whole(reply), self.exchange.has_begun
        if has_text:
            self._send("content_block_stop", index=0)
        for index, call in enumerate((x for x in whole["content"] if "input" in x), has_text):
            delta = {"type": "input_json_delta", "partial_json": dump_json(call["input"])}
            self._send("content_block_start", index=index, content_block={**call, "input": {}})
            self._send("content_block_delta", index=index, delta=delta)
            self._send("content_block_stop", index=index)
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        self._send("message_delta", delta=ending, usage=whole["usage"])
        self._send("message_stop")

    def whole(self, reply: Reply) -> Json:
        calls = [{key: x[key] for key in ("type", "id", "name", "input")} for x in _calls_of(reply)]
        texts = [text_block(text) for text in [text_of(reply.content)] if text]
        stop = "tool_use" if calls and reply.stop == "end_turn" else reply.stop
        taken, given, cached, _ = reply.usage
        usage = dict(
            input_tokens=taken - cached, output_tokens=given, cache_read_input_tokens=cached
        )
        message = dict(type="message", role="assistant", content=texts + calls, usage=usage)
        return {**self.head, **message, "stop_reason": stop, "stop_sequence": None}
