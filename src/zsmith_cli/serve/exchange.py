"""One HTTP request and its answer."""

from __future__ import annotations

import contextlib
import http
import re
import socket
import time
from collections.abc import Mapping
from typing import Any

from zsmith import CancelToken, Json, ProtocolError, ResponseReader, dump_json, parse_json, received

TEXT, JSON = "text/plain; charset=utf-8", "application/json"


class Refusal(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers or {}


class Exchange(ResponseReader):
    """A request is framed like a response, but for its first line."""

    def __init__(self, connection: socket.socket, early: bytes, seconds: float | None) -> None:
        super().__init__(self._receive_in_time, "")
        self.connection, self.cancel = connection, CancelToken()
        self.method = self.path = ""
        self.content = b""
        self.answer_headers: dict[str, str] = {}
        self.has_begun = self.keeps_alive = False
        self._buffer, self._seconds = early, seconds
        self._deadline = time.monotonic() + (seconds or 1e9)

    def _receive_in_time(self) -> bytes:
        """One deadline for all of it, or a byte now and then would hold a thread for ever."""
        self.connection.settimeout(max(self._deadline - time.monotonic(), 0.001))
        return received(self.connection)

    @property
    def unread(self) -> bytes:
        return self._buffer[self._place :]

    def read_head(self) -> None:
        first = re.fullmatch(rb"([A-Z]+) (/[!-~]*) HTTP/1\.([01])", self._line() or self._line())
        if not first:
            raise ProtocolError("that is not an HTTP/1.1 request")
        self.method, self.path = first[1].decode(), first[2].decode().partition("?")[0]
        self.headers = self._fields()
        self._keeps_alive = first[3] == b"1" and "close" not in self.header("Connection").lower()

    def header(self, name: str) -> str:
        return self.headers.get(name.lower(), "")

    def read_body(self, limit: int) -> None:
        length, coding = self.header("Content-Length"), self.header("Transfer-Encoding").lower()
        is_clear = not coding or (coding == "chunked" and not length)
        if not (is_clear and re.fullmatch("[0-9]{0,18}", length)):
            raise Refusal(400, "The body's length is not clear.")
        too_large = Refusal(413, f"The body is larger than {limit:,} bytes (serve.body.max.bytes).")
        if int(length or 0) > limit:
            raise too_large
        if self.header("Expect").lower() == "100-continue":
            self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        for piece in self.body() if length or coding else ():
            body += piece
            if len(body) > limit:
                raise too_large
        self.content, self.keeps_alive = bytes(body), self._keeps_alive

    def text(self) -> str:
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Refusal(400, "The body is not UTF-8.") from None

    def json(self) -> Json:
        with contextlib.suppress(ValueError):
            if isinstance(value := parse_json(self.text()), dict):
                return value
        raise Refusal(400, "The body is not a JSON object.")

    def answer(self, body: Any, status: int = 200) -> None:
        """A text, or else JSON."""
        data = (body if isinstance(body, str) else dump_json(body)).encode(errors="replace")
        kind = TEXT if isinstance(body, str) else JSON
        head = self._head(status, {"Content-Type": kind, "Content-Length": str(len(data))})
        self._send(head if self.method == "HEAD" else head + data)

    def send_event(self, data: Any, name: str = "") -> None:
        framing = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        head = b"" if self.has_begun else self._head(200, {**framing, "Cache-Control": "no-cache"})
        text = data if isinstance(data, str) else dump_json(data)
        event = ((f"event: {name}\n" if name else "") + f"data: {text}\n\n").encode()
        self._send(head + b"%x\r\n%s\r\n" % (len(event), event))

    def end_events(self) -> None:
        self._send(b"0\r\n\r\n")

    def _head(self, status: int, headers: dict[str, str]) -> bytes:
        self.has_begun = True
        headers.update({**self.answer_headers, "X-Content-Type-Options": "nosniff"})
        if not self.keeps_alive:
            headers["Connection"] = "close"
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}\r\n{lines}\r\n".encode()

    def _send(self, data: bytes) -> None:
        try:
            self.connection.settimeout(self._seconds)
            self.connection.sendall(data)
        except OSError:  # the client has gone, or does not read
            self.keeps_alive = False
            self.cancel.cancel()
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
