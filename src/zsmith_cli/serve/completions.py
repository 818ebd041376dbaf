"""OpenAI's Chat Completions and Anthropic's Messages, from the server's side."""

from __future__ import annotations

import os
import time
from typing import Any

from zsmith import (
    ConfigError,
    Json,
    Reply,
    Request,
    do_nothing,
    dump_json,
    estimated_tokens,
    text_block,
    text_of,
    well_formed_json,
)

from .backend import Backend
from .exchange import Exchange, Refusal
from .request_reader import RequestReader
from .wishes import cut_at_stop, refuse_what_cannot_be_given, stop_sequences, unused_fields

LONGEST_HEADER = 1000  # characters


class Completion:
    """Answers one request to either route. A subclass gives the answer its API's form."""

    def __init__(self, exchange: Exchange, backend: Backend) -> None:
        self.exchange = exchange
        self._backend = backend
        self.body = well_formed_json(exchange.json())
        self.head: Json = {"id": "zs-" + os.urandom(12).hex(), "model": backend.name}
        self._stops: list[str] = []
        self.stopped_by: str | None = None  # a stop sequence

    def count_tokens(self) -> None:
        """Answer with an estimate of the request's size."""
        request = self._checked_request()
        tokens = estimated_tokens(dump_json([request.system, request.tools]))
        tokens += sum(estimated_tokens(message.content) for message in request.messages)
        self.exchange.answer({"input_tokens": round(tokens)})

    def _checked_request(self) -> Request:
        """Read the body, and note its stop sequences and unused fields. Raises a Refusal."""
        try:
            refuse_what_cannot_be_given(self.body)
            self._stops = stop_sequences(self.body)
            if unused := unused_fields(self.body, self._backend.is_bare_model):
                self.exchange.answer_headers["X-Unused-Fields"] = ", ".join(unused)[:LONGEST_HEADER]
            return RequestReader(self.body, self._backend.config).request()
        except (LookupError, TypeError, AttributeError) as error:
            raise Refusal(
                400, f"The request has a field that is missing or wrong: {error}"
            ) from None
        except (ValueError, ConfigError) as error:
            raise Refusal(400, f"The request cannot be used: {error}") from None

    def serve(self) -> None:
        """Answer the request, whole or as a stream."""
        request = self._checked_request()
        streams = bool(self.body.get("stream"))
        # A text that may yet be cut, or replaced by its JSON, is sent only once it is whole.
        may_change = bool(self._stops or request.output_schema)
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

    def show(self, text: str) -> None:
        """Stream a piece of the answer's text."""
        raise NotImplementedError

    def finish_stream(self, reply: Reply) -> None:
        """Stream all of the reply that `show` has not: its calls, its stop reason and its usage."""
        raise NotImplementedError

    def whole(self, reply: Reply) -> Json:
        """Return the body of an answer that is not streamed."""
        raise NotImplementedError


def _calls_of(reply: Reply) -> list[Json]:
    """Return a reply's tool calls, without those that could not be read."""
    calls = [block for block in reply.content if block["type"] == "tool_use"]
    return [call for call in calls if "fault" not in call]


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
        elif reply.stop == "refusal":
            finish = "content_filter"
        elif calls:
            finish = "tool_calls"
        else:
            finish = "stop"
        used = reply.usage
        usage = {
            "prompt_tokens": used.input_tokens,
            "completion_tokens": used.output_tokens,
            "total_tokens": used.input_tokens + used.output_tokens,
            "prompt_tokens_details": {"cached_tokens": used.cache_read_tokens},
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
        if self.stopped_by:
            stop = "stop_sequence"
        elif calls and reply.stop == "end_turn":
            stop = "tool_use"
        else:
            stop = reply.stop
        used = reply.usage
        usage = {
            "input_tokens": used.input_tokens - used.cache_read_tokens,
            "output_tokens": used.output_tokens,
            "cache_read_input_tokens": used.cache_read_tokens,
        }
        return {
            **self.head,
            "type": "message",
            "role": "assistant",
            "content": content,
            "usage": usage,
            "stop_reason": stop,
            "stop_sequence": self.stopped_by,
        }
