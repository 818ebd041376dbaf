"""One HTTP request and its answer."""

from __future__ import annotations

import contextlib
import http
import re
import socket
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from zsmith import CancelToken, Json, ProtocolError, ResponseReader, dump_json, parse_json, received

TEXT = "text/plain; charset=utf-8"
JSON = "application/json"

_REQUEST_LINE = rb"([A-Z]+) (/[!-~]*) HTTP/1\.([01])"  # GET /ping HTTP/1.1
_HEADER_LINE = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+:[^\r\0]*"  # Name: value
_CONTENT_LENGTH = "[0-9]{0,18}"  # empty if there is no such header
_UNLIMITED_SECONDS = 1e9
_SHORTEST_WAIT_SECONDS = 0.001  # a timeout of 0 would make the socket non-blocking


class Refusal(Exception):
    """Ends a request with an error status, a message and any further headers."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}


class Exchange(ResponseReader):
    """Reads one request and sends its answer.

    A request is framed like a response, but for its first line.

    Args:
        connection: The client's socket.
        early: What has already arrived of this request.
        seconds: The time for reading the whole request, and for each write. None is no limit.
    """

    def __init__(self, connection: socket.socket, early: bytes, seconds: float | None) -> None:
        super().__init__(self._receive_in_time, method="", early=early)
        self.connection = connection
        self.cancel = CancelToken()
        self.method = ""
        self.path = ""
        self.query: dict[str, str] = {}
        self.content = b""
        self.answer_headers: dict[str, str] = {}
        self.has_begun = False  # to answer
        self.keeps_alive = False  # until the whole request has been read
        self._seconds = seconds
        self._deadline = time.monotonic() + (seconds or _UNLIMITED_SECONDS)

    def _receive_in_time(self) -> bytes:
        """Return the next bytes, under one deadline for the whole request.

        Otherwise a byte now and then would hold a thread for ever.
        """
        remaining = self._deadline - time.monotonic()
        self.connection.settimeout(max(remaining, _SHORTEST_WAIT_SECONDS))
        return received(self.connection)

    def read_head(self) -> None:
        """Read the method, the path, its query and the headers."""
        line = self.read_line()
        if not line:  # a client may send one spare line break after a body
            line = self.read_line()
        request_line = re.fullmatch(_REQUEST_LINE, line)
        if not request_line:
            raise ProtocolError("that is not an HTTP/1.1 request")
        method, target, minor_version = request_line.groups()
        self.method = method.decode()
        self.path, _, query = target.decode().partition("?")
        self.query = dict(parse_qsl(query))
        self.read_headers(int(minor_version))

    def check_header_line(self, line: str) -> None:
        """Refuse a line that a proxy before us might read in another way."""
        if not re.fullmatch(_HEADER_LINE, line):
            raise ProtocolError("a header line does not have the form `Name: value`")

    def header(self, name: str) -> str:
        return self.headers.get(name.lower(), "")

    def read_body(self, limit: int) -> None:
        """Read the body into `content`. Refuse one of unclear length, or of over `limit` bytes."""
        length = self.header("Content-Length")
        coding = self.header("Transfer-Encoding").lower()
        if not _is_length_clear(length, coding):
            raise Refusal(400, "The body's length is not clear.")
        too_large = Refusal(413, f"The body is larger than {limit:,} bytes (serve.body.max.bytes).")
        if int(length or 0) > limit:
            raise too_large
        if self.header("Expect").lower() == "100-continue":
            self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        if length or coding:
            for piece in self.body():
                body += piece
                if len(body) > limit:
                    raise too_large
        self.content = bytes(body)
        self.keeps_alive = self.is_persistent

    def text(self) -> str:
        """Return the body as text, or refuse the request."""
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Refusal(400, "The body is not UTF-8.") from None

    def json(self) -> Json:
        """Return the body as a JSON object, or refuse the request."""
        with contextlib.suppress(ValueError):
            value = parse_json(self.text())
            if isinstance(value, dict):
                return value
        raise Refusal(400, "The body is not a JSON object.")

    def answer(self, body: Any, status: int = 200) -> None:
        """Send a whole answer: a string as plain text, and anything else as JSON."""
        if isinstance(body, str):
            text = body
            content_type = TEXT
        else:
            text = dump_json(body)
            content_type = JSON
        self.answer_bytes(text.encode(errors="replace"), content_type, status)

    def answer_bytes(self, data: bytes, content_type: str, status: int = 200) -> None:
        head = self._head(status, {"Content-Type": content_type, "Content-Length": str(len(data))})
        self._send(head if self.method == "HEAD" else head + data)

    def send_event(self, data: Any, name: str = "") -> None:
        """Send a string, or else JSON, as a server-sent event. The first one begins the answer."""
        head = b""
        if not self.has_begun:
            headers = {
                "Content-Type": "text/event-stream",
                "Transfer-Encoding": "chunked",
                "Cache-Control": "no-cache",
            }
            head = self._head(200, headers)
        text = data if isinstance(data, str) else dump_json(data)
        name_line = f"event: {name}\n" if name else ""
        event = f"{name_line}data: {text}\n\n".encode()
        chunk = b"%x\r\n%s\r\n" % (len(event), event)
        self._send(head + chunk)

    def end_events(self) -> None:
        """Send the empty chunk that ends a stream of events."""
        self._send(b"0\r\n\r\n")

    def _head(self, status: int, headers: dict[str, str]) -> bytes:
        """Return the answer's status line and headers, and note that it has begun."""
        self.has_begun = True
        headers = {**headers, **self.answer_headers, "X-Content-Type-Options": "nosniff"}
        if not self.keeps_alive:
            headers["Connection"] = "close"
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}\r\n{lines}\r\n".encode()

    def _send(self, data: bytes) -> None:
        """Send bytes. If that fails, cancel the request's work and hang up."""
        try:
            self.connection.settimeout(self._seconds)
            self.connection.sendall(data)
        except OSError:  # the client has gone, or does not read
            self.keeps_alive = False
            self.cancel.cancel()
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)


def _is_length_clear(length: str, coding: str) -> bool:
    """Say whether Content-Length and Transfer-Encoding can be read in only one way."""
    if coding:
        return coding == "chunked" and not length
    return bool(re.fullmatch(_CONTENT_LENGTH, length))
