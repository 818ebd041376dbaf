"""HTTP/1.1 as bytes, without I/O.

`http.client` would do this too, but importing it and the e-mail parser behind it takes as long as
the rest of a script's start, and it cannot hold a slow header to a deadline.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

_LONGEST_HEAD = 262144
_HTTP_STATUS_LINE = rb"HTTP/1\.([01]) +([1-5][0-9][0-9])\b"
_STATUSES_WITHOUT_BODY = (204, 304)
_MAX_LENGTH_DIGITS = 19


class ProtocolError(OSError):
    """The other side does not speak HTTP, or stopped in the middle."""


def request_head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    """Return a request's first line and headers, up to where its body starts."""
    lines = [f"{method} {target} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    if not all(line.isascii() and line.isprintable() for line in lines):
        # The line is not quoted, since it may hold a key.
        raise ValueError("an HTTP header holds a line break or a character that is not ASCII")
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


class ResponseReader:
    """Reads one response: `read_head`, and then `body`.

    A subclass can read a request, which is framed alike. It overrides `read_head` to take the first
    line with `read_line` and the rest with `read_headers`. What has arrived of the next request is
    then in `unread`, to be given to the next reader as `early`.

    Args:
        receive: Returns the next bytes, or none at the end.
        method: That of the request which is answered, since an answer to HEAD has no body.
        early: Bytes that have arrived already, and come before those of `receive`.

    Attributes:
        status: The response's status, or 0 before a head has been read.
        headers: The headers, by their names in lower case.
        is_persistent: Whether the other side keeps the connection open after this message.
    """

    def __init__(self, receive: Callable[[], bytes], method: str, early: bytes = b"") -> None:
        self._receive = receive
        self._method = method
        self._buffer = early
        self._place = 0  # in the buffer; what lies before it has been read
        self._is_done = False
        self.is_persistent = False
        self.status = 0
        self.headers: dict[str, str] = {}

    @property
    def unread(self) -> bytes:
        """The bytes that have arrived but have not been read."""
        return self._buffer[self._place :]

    @property
    def leaves_connection_usable(self) -> bool:
        """Whether the message was read to its end, and another request may follow."""
        return self._is_done and self.is_persistent and self._place == len(self._buffer)

    def close(self) -> None:
        """Let go of `receive`. It is its owner's method, so this breaks a cycle."""
        self._receive = bytes

    def read_head(self) -> None:
        """Read the status and the headers."""
        while self.status < 200:  # interim responses come first
            status_line = re.match(_HTTP_STATUS_LINE, self.read_line())
            if not status_line:
                raise ProtocolError("the answer is not HTTP")
            minor_version, status = status_line.groups()
            self.read_headers(int(minor_version))
            self.status = int(status)

    def read_headers(self, minor_version: int) -> None:
        """Read the rest of a head after its first line, and set `headers` and `is_persistent`.

        Args:
            minor_version: 1 if that line named HTTP/1.1, and 0 for HTTP/1.0.
        """
        self.headers = self._read_fields()
        closes = "close" in self.headers.get("connection", "").lower()
        self.is_persistent = minor_version == 1 and not closes

    def body(self) -> Iterator[bytes]:
        """Yield the body's pieces, each as soon as it has arrived."""
        length = self.headers.get("content-length")
        if self._method == "HEAD" or self.status in _STATUSES_WITHOUT_BODY:
            pass
        elif "chunked" in self.headers.get("transfer-encoding", "").lower():
            while size := self._read_chunk_size():
                yield from self._exactly(size)
                if self.read_line():
                    raise ProtocolError("a chunk is longer than announced")
            self._read_fields()  # the trailers
        elif length is not None:
            first_length = length.partition(",")[0]  # the header may be repeated
            yield from self._exactly(_whole_number(first_length, 10))
        else:  # the body ends with the connection
            self.is_persistent = False
            if self.unread:
                yield self.unread
            yield from iter(self._receive, b"")
        self._is_done = True

    def _read_chunk_size(self) -> int:
        digits, _, _extensions = self.read_line().partition(b";")
        return _whole_number(digits.decode("latin-1"), 16)

    def _read_fields(self) -> dict[str, str]:
        """Read header lines up to an empty one. The values of a repeated name are joined."""
        fields: dict[str, str] = {}
        name = ""
        size = 0
        while line := self.read_line():
            size += len(line)
            if size > _LONGEST_HEAD:
                raise ProtocolError("the headers are too long")
            text = line.decode(errors="replace")
            self.check_header_line(text)
            if text.startswith((" ", "\t")):  # the old way to continue a line
                fields[name] = f"{fields.get(name, '')} {text.strip()}"
                continue
            name, _, value = text.partition(":")
            name = name.strip().lower()
            value = value.strip()
            fields[name] = f"{fields[name]}, {value}" if name in fields else value
        return fields

    def check_header_line(self, line: str) -> None:
        """Raise ProtocolError for a header line that is not taken. A client takes any."""

    def read_line(self) -> bytes:
        """Return the next line without its end. Raises ProtocolError if it is cut or too long."""
        while (end := self._buffer.find(b"\n", self._place)) < 0:
            if len(self._buffer) - self._place > _LONGEST_HEAD:
                raise ProtocolError("a line of the answer is too long")
            self._refill()
        line = self._buffer[self._place : end]
        self._place = end + 1
        return line.removesuffix(b"\r")

    def _exactly(self, size: int) -> Iterator[bytes]:
        """Yield the next `size` bytes, in the pieces in which they arrive."""
        while size:
            if self._place == len(self._buffer):
                self._refill()
            piece = self._buffer[self._place : self._place + size]
            self._place += len(piece)
            size -= len(piece)
            yield piece

    def _refill(self) -> None:
        data = self._receive()
        if not data:
            when = "before the end" if self.status else "without an answer"
            raise ProtocolError(f"it closed {when}")
        self._buffer = self._buffer[self._place :] + data
        self._place = 0


def _whole_number(text: str, base: int) -> int:
    """Parse digits alone, where `int` would also take a sign, a prefix or underscores."""
    digits = text.strip().lower()
    allowed = "0123456789abcdef"[:base]
    if not digits or len(digits) > _MAX_LENGTH_DIGITS or digits.strip(allowed):
        raise ProtocolError("the answer has a length that is no number")
    return int(digits, base)
