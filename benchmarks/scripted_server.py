"""A model on loopback that calls `lookup` until it has seen as many results as its URL says.

`/200/v1/...` ends after 200 results. `/1x100/v1/...` makes 100 calls in its one turn.
"""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
HEAD = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o"}


def chat_events(calls, stream):
    made = [
        {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for call_id, name, arguments in calls
    ]
    message = (
        {"role": "assistant", "content": None, "tool_calls": made}
        if made
        else {"role": "assistant", "content": "done"}
    )
    choice = {"index": 0, "finish_reason": "tool_calls" if made else "stop"}
    if not stream:
        return {
            **HEAD,
            "object": "chat.completion",
            "choices": [{**choice, "message": message}],
            "usage": USAGE,
        }
    for index, call in enumerate(made):
        call["index"] = index
    head = {**HEAD, "object": "chat.completion.chunk"}
    choices = [{"index": 0, "delta": message, "finish_reason": None}], [{**choice, "delta": {}}]
    return [
        *({**head, "choices": x} for x in choices),
        {**head, "choices": [], "usage": USAGE},
        "[DONE]",
    ]


def anthropic_events(calls, stream):
    blocks = [
        {"type": "tool_use", "id": i, "name": name, "input": arguments}
        for i, name, arguments in calls
    ]
    ending = {"stop_reason": "tool_use" if calls else "end_turn"}
    message = {
        "type": "message",
        "role": "assistant",
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }
    if not stream:
        return {**message, **ending, "content": blocks or [{"type": "text", "text": "done"}]}
    pieces = [
        ({**x, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(x["input"])})
        for x in blocks
    ]
    pieces = pieces or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "done"})]
    events = [{"type": "message_start", "message": {**message, "content": []}}]
    for index, (block, delta) in enumerate(pieces):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    return [
        *events,
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    ]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        """It counts marks instead of parsing, so every contestant must send its whole history."""
        body = self.rfile.read(int(self.headers["Content-Length"]))
        turns, _, width = self.path.split("/")[1].partition("x")
        seen, width = body.count(b"RESULT-MARK"), int(width or 1)
        calls = [(f"call_{n}", "lookup", {"key": f"k{n}"}) for n in range(seen, seen + width)]
        if seen >= int(turns) * width:  # smolagents can only end by a call
            calls = [("call_end", "final_answer", {"answer": "done"})] * (b'"final_answer"' in body)
        stream = b'"stream":true' in body or b'"stream": true' in body
        reply = (anthropic_events if self.path.endswith("/messages") else chat_events)(
            calls, stream
        )
        self.send_reply(reply)

    def send_reply(self, reply):
        if isinstance(reply, dict):
            body = json.dumps(reply).encode()
            head = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
        else:
            events = [
                f"data: {x if isinstance(x, str) else json.dumps(x)}\n\n".encode() for x in reply
            ]
            body = b"".join(b"%x\r\n%s\r\n" % (len(event), event) for event in [*events, b""])
            head = "Content-Type: text/event-stream\r\nTransfer-Encoding: chunked"
        self.wfile.write(f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n".encode() + body)


@contextlib.contextmanager
def scripted_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
