"""JSON-RPC 2.0, as MCP and the Agent Client Protocol use it: one message at a time, in no batch."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import IO, Any

from ..base.cancel import POLL_SECONDS, CancelToken
from ..base.errors import ToolError
from ..base.jsondata import Json, dump_json, parse_json, well_formed_json

_RPC_VERSION = {"jsonrpc": "2.0"}
_LONGEST_RPC_ERROR = 1000


class RpcError(ToolError):
    """A JSON-RPC error: one that was received, or one to send."""

    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    NO_SUCH_METHOD = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603

    def __init__(self, message: str, code: int = INVALID_PARAMS, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    def answer_to(self, request_id: Any) -> Json:
        """Return the message that answers a request with this error."""
        error = {"code": self.code, "message": str(self)}
        if self.data:
            error["data"] = self.data
        return {**_RPC_VERSION, "id": request_id, "error": error}


class RpcMessage:
    """A request, a notification or an answer, as it was received. Raises RpcError if it is none.

    Attributes:
        id: Its id, or None.
        method: The method that it calls, or "" if it is an answer.
        is_request: Whether it must be answered.
    """

    def __init__(self, data: str | bytes) -> None:
        try:
            fields = parse_json(data if isinstance(data, str) else data.decode("utf-8-sig"))
        except ValueError:
            raise RpcError("Parse error: send one JSON message", RpcError.PARSE_ERROR) from None
        if not isinstance(fields, dict) or fields.keys().isdisjoint({"method", "result", "error"}):
            raise RpcError("Invalid request", RpcError.INVALID_REQUEST)
        self._fields: Json = well_formed_json(fields)
        self.id = self._fields.get("id")
        if isinstance(self.id, (list, dict)):
            raise RpcError("An id is a text or a number", RpcError.INVALID_REQUEST)
        self.method = str(self._fields.get("method") or "")
        self.is_request = bool(self.method) and "id" in fields

    @staticmethod
    def request(request_id: int, method: str, parameters: Json) -> Json:
        """Make a request to send."""
        return {**_RPC_VERSION, "id": request_id, "method": method, "params": parameters}

    @staticmethod
    def notification(method: str, parameters: Json | None = None) -> Json:
        """Make a message to send that gets no answer."""
        message: Json = {**_RPC_VERSION, "method": method}
        if parameters is not None:
            message["params"] = parameters
        return message

    def answer(self, result: Json) -> Json:
        """Make the message that answers this request."""
        return {**_RPC_VERSION, "id": self.id, "result": result}

    def parameters(self) -> Json:
        """Return the parameters of a call. Raises RpcError if they are no object."""
        parameters = self._fields.get("params") or {}
        if not isinstance(parameters, dict):
            raise RpcError("params must be an object")
        return parameters

    @property
    def is_error(self) -> bool:
        return isinstance(self._fields.get("error"), dict)

    def result(self) -> Json:
        """Return the result of an answer, or raise its error as an RpcError."""
        result = self._fields.get("result")
        if isinstance(result, dict):
            return result
        error = self._fields.get("error")
        problem = error.get("message") if isinstance(error, dict) else error
        raise RpcError(str(problem or "it sent no result")[:_LONGEST_RPC_ERROR])


class RpcPipe:
    """A peer at the other end of two pipes, with one message on each line. Any thread may send."""

    def __init__(self, source: IO[bytes], output: IO[bytes], longest_line: int) -> None:
        self._source = source
        self._output = output
        self._longest_line = longest_line
        self._writing = threading.Lock()
        self._inboxes: dict[object, queue.SimpleQueue[RpcMessage | None]] = {}
        self._has_ended = False

    def lines(self) -> Iterator[bytes | None]:
        """Yield each line that is not blank, and None for one that is too long."""
        while line := self._source.readline(self._longest_line + 1):
            if len(line) > self._longest_line:
                yield None
                while line and not line.endswith(b"\n"):
                    line = self._source.readline(self._longest_line)
            elif line.strip():
                yield line

    def calls(self) -> Iterator[RpcMessage]:
        """Yield the peer's requests and notifications, until its input ends.

        An answer goes to whoever waits for it, and a line that is no message gets an error.
        """
        for line in self.lines():
            try:
                if line is None:
                    problem = f"Parse error: a message may have {self._longest_line:,} bytes"
                    raise RpcError(problem, RpcError.PARSE_ERROR)
                message = RpcMessage(line)
            except RpcError as error:
                self.send(error.answer_to(None))
                continue
            if message.method:
                yield message
            else:
                self.deliver(message)

    def send(self, message: Json) -> None:
        """Write a message. If the peer has gone, that shows when its input ends."""
        with self._writing, contextlib.suppress(OSError):
            self._output.write(dump_json(message).encode() + b"\n")
            self._output.flush()

    def deliver(self, answer: RpcMessage) -> None:
        """Pass an answer to the thread that waits for it, if one still does."""
        if inbox := self._inboxes.get(answer.id):
            inbox.put(answer)

    def stop_waiting(self) -> None:
        """Make every wait for an answer end in EOFError, now and later."""
        self._has_ended = True
        for inbox in list(self._inboxes.values()):
            inbox.put(None)

    def ask(
        self,
        request: Json,
        cancel: CancelToken,
        timeout: float | None = None,
        send: Callable[[Json], None] | None = None,
    ) -> RpcMessage:
        """Send a request, and return its answer. Raises Cancelled, TimeoutError or EOFError.

        `send` takes the place of this pipe's own, which blocks while the peer does not read.
        """
        key = request["id"]
        inbox = self._inboxes[key] = queue.SimpleQueue()
        if self._has_ended:
            inbox.put(None)
        deadline = time.monotonic() + (timeout or float("inf"))
        try:
            (send or self.send)(request)
            while time.monotonic() < deadline:
                cancel.check()
                with contextlib.suppress(queue.Empty):
                    answer = inbox.get(timeout=POLL_SECONDS)
                    if answer is None:
                        raise EOFError
                    return answer
            raise TimeoutError
        finally:
            del self._inboxes[key]
