"""The one way to call HTTP: kept-alive, cancellable, and bounded in time and size."""

from __future__ import annotations

import contextlib
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ..base.cancel import CancelToken
from ..base.errors import NetworkError, reason_of
from ..base.records import Record
from ..config.config import Config
from .connection import USER_AGENT, AddressGuard, Connection, received
from .http1 import ResponseReader, request_head
from .routes import Address, split_url
from .tls import certificate_advice, tls_context

if TYPE_CHECKING:
    import ssl

_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_HEADERS_FOR_ANY_HOST = ("accept", "accept-encoding", "range", "user-agent")
_MAX_REDIRECTS = 10
_MAX_IDLE_CONNECTIONS = 32
_RESPONSE_DRAIN_SECONDS = 0.2
_RESPONSE_DRAIN_BYTES = 65536
# What a server has failed to do when each of the timeouts runs out.
_AWAITED_BY_TIMEOUT = {
    "connect": "accept a connection",
    "idle": "send anything",
    "request": "finish",
}


class Timeouts(Record):
    """Seconds, or None for no limit. `family` starts their keys, as in `http.idle.timeout`."""

    family: str
    connect: float | None
    request: float | None
    idle: float | None = None

    @classmethod
    def configured(cls, config: Config, family: str) -> Timeouts:
        """Read a family's connect and request timeouts from the settings."""
        connect = config.duration(f"{family}.connect.timeout")
        request = config.duration(f"{family}.request.timeout")
        return cls(family, connect, request)


class HttpResponse:
    """A response whose body has yet to be read."""

    def __init__(
        self, method: str, url: str, connection: Connection, timeouts: Timeouts, cancel: CancelToken
    ) -> None:
        self.url = url
        self._connection = connection
        self._timeouts = timeouts
        self._cancel = cancel
        self._deadline = time.monotonic() + timeouts.request if timeouts.request else None
        self._limit = "connect"  # the timeout that the current wait is under
        self._reader = ResponseReader(self._receive, method)
        self._body = self._reader.body()

    @property
    def status(self) -> int:
        return self._reader.status

    def header(self, name: str) -> str:
        return self._reader.headers.get(name.lower(), "")

    def chunks(self) -> Iterator[bytes]:
        """Yield the body as it arrives."""
        with self._explaining_failures():
            # Not `yield from`: a reader that stops early must leave the rest for `drain`.
            while chunk := next(self._body, b""):
                yield chunk

    def chunks_within(self, limit: int, overflow: Exception) -> Iterator[bytes]:
        """Yield the body as it arrives, and raise `overflow` once it passes `limit` bytes."""
        size = 0
        for chunk in self.chunks():
            size += len(chunk)
            if size > limit:
                raise overflow
            yield chunk

    def read(self, limit: int) -> bytes:
        """Return the body, cut off after `limit` bytes."""
        body = bytearray()
        for chunk in self.chunks():
            body += chunk
            if len(body) >= limit:
                break
        return bytes(body[:limit])

    def drain(self) -> None:
        """Read what follows a stream's end marker, so that the connection can be kept."""
        self._deadline = time.monotonic() + _RESPONSE_DRAIN_SECONDS
        with contextlib.suppress(NetworkError):
            self.read(_RESPONSE_DRAIN_BYTES)

    def _exchange(self, head: bytes, body: Sequence[bytes], guard: AddressGuard | None) -> None:
        """Connect if need be, send the request, and read the head of the response."""
        with self._explaining_failures():
            if not self._connection.socket:
                self._connection.connect(self._timeouts.connect, guard, self._cancel)
            # A server may refuse a large body, say why and hang up before it is all sent.
            with contextlib.suppress(ConnectionError):
                first_piece = head + body[0] if body else head
                for piece in (first_piece, *body[1:]):
                    self._arm()
                    self._connection.socket.sendall(piece)
            self._reader.read_head()

    def _receive(self) -> bytes:
        self._arm()
        data = received(self._connection.socket)
        self._cancel.check()
        return data

    def _arm(self) -> None:
        """Let the next wait last until the nearer of the two limits."""
        wait = self._timeouts.idle
        self._limit = "idle"
        if self._deadline:
            remaining = self._deadline - time.monotonic()
            if wait is None or remaining < wait:
                wait = remaining
                self._limit = "request"
        if wait is not None and wait <= 0:
            raise TimeoutError
        if wait != self._connection.socket.gettimeout():  # setting it is a system call
            self._connection.socket.settimeout(wait)

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        """Turn a socket's errors into NetworkError, or into Cancelled if that was their cause."""
        try:
            yield
        except (OSError, UnicodeError) as error:
            self._cancel.check()
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> NetworkError:
        import socket
        import ssl

        connection = self._connection
        if isinstance(error, (socket.timeout, TimeoutError)):
            seconds = getattr(self._timeouts, self._limit) or 0
            key = f"{self._timeouts.family}.{self._limit}.timeout"
            return NetworkError(
                f"{connection} did not {_AWAITED_BY_TIMEOUT[self._limit]} within {seconds:g} s. "
                f"If it is only slow, raise {key}.",
                retryable=self._limit != "request",
            )
        if connection.tls and isinstance(error, ssl.SSLCertVerificationError):
            advice = certificate_advice(error, connection.tls)
            problem = (
                f"The certificate of {connection} was rejected: {error.verify_message}. {advice}"
            )
            return NetworkError(problem, retryable=False)
        reason = reason_of(error)
        if self._limit != "connect":
            return NetworkError(f"The connection to {connection} broke: {reason}. Try again.")
        advice = "Check the address and that the server is running."
        is_plain_server = "WRONG_VERSION_NUMBER" in reason or "record layer" in reason
        if is_plain_server:
            advice = "The server does not speak TLS: use http, not https."
        elif connection.proxy:
            advice = "Check the proxy and its login, or name the server in NO_PROXY."
        return NetworkError(
            f"Cannot connect to {connection}: {reason}. {advice}", retryable=not is_plain_server
        )

    def _leaves_connection_reusable(self) -> bool:
        return self._reader.leaves_connection_usable and not self._cancel.cancelled


class HttpClient:
    """Sends requests from any thread, and keeps their connections for the next ones."""

    def __init__(self, config: Config, guard: AddressGuard | None = None) -> None:
        self._idle: list[Connection] = []
        self._config = config
        self._guard = guard
        weakref.finalize(self, _close_connections, self._idle)

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        url: str,
        timeouts: Timeouts,
        cancel: CancelToken,
        headers: Mapping[str, str] | None = None,
        body: Sequence[bytes] = (),
    ) -> Iterator[HttpResponse]:
        """Send a request and follow its redirects. Keys and bodies stay with the first host."""
        sent = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity", **(headers or {})}
        if body:
            sent["Content-Length"] = str(sum(map(len, body)))
        for _ in range(_MAX_REDIRECTS + 1):
            with self._request(method, url, timeouts, cancel, sent, body) as response:
                if response.status not in _REDIRECT_STATUSES or not response.header("Location"):
                    yield response
                    return
                url, same_host = _redirect_target(response, has_body=bool(body))
            if not same_host:
                sent = {
                    name: value
                    for name, value in sent.items()
                    if name.lower() in _HEADERS_FOR_ANY_HOST
                }
        address, _path = split_url(url)
        problem = f"{address} redirected more than {_MAX_REDIRECTS} times. Check the URL."
        raise NetworkError(problem, retryable=False)

    @contextlib.contextmanager
    def _request(
        self,
        method: str,
        url: str,
        timeouts: Timeouts,
        cancel: CancelToken,
        headers: dict[str, str],
        body: Sequence[bytes],
    ) -> Iterator[HttpResponse]:
        """Send one request. Afterwards, keep its connection if the response was read to its end."""
        address, path = split_url(url)
        connection = self._take_idle(address) or Connection(address, self._tls_for(address))
        host_and_port = str(address).partition("://")[2]
        headers = {"Host": host_and_port, **headers}
        if connection.proxy and address.scheme == "http":
            path = f"{address}{path}"
            headers = {**headers, **connection.proxy.headers}
        response = HttpResponse(method, url, connection, timeouts, cancel)
        keep = False
        try:
            with cancel.on_cancel(connection.interrupt):
                response._exchange(request_head(method, path, headers), body, self._guard)
                yield response
            has_room = len(self._idle) < _MAX_IDLE_CONNECTIONS
            keep = has_room and response._leaves_connection_reusable()
        finally:
            response._reader.close()
            if keep:
                self._idle.append(connection)
            else:
                connection.close()

    def _take_idle(self, address: Address) -> Connection | None:
        """Take the newest usable connection to an address, and close the newer ones."""
        with contextlib.suppress(IndexError):
            while connection := self._idle.pop():
                if connection.address == address and connection.is_reusable():
                    return connection
                connection.close()
        return None

    def _tls_for(self, address: Address) -> ssl.SSLContext | None:
        if address.scheme == "http":
            return None
        return tls_context(self._config.text("http.ca.file"), self._config.flag("http.tls.strict"))

    def close(self) -> None:
        _close_connections(self._idle)


def _close_connections(connections: list[Connection]) -> None:
    with contextlib.suppress(IndexError):  # another thread may take the last one
        while True:
            connections.pop().close()


def _redirect_target(response: HttpResponse, has_body: bool) -> tuple[str, bool]:
    """Return the URL that a response redirects to, and whether that is on the same server."""
    from urllib.parse import urljoin

    source = split_url(response.url)[0]
    try:
        url = urljoin(response.url, response.header("Location"))
        target = split_url(url)[0]
    except ValueError as error:
        problem = f"{source} redirected to a URL that cannot be used: {error}."
        raise NetworkError(problem, retryable=False) from None
    if has_body and target != source:
        raise NetworkError(
            f"{source} redirects to {target}, and keys are not sent on to another host. "
            "If you trust it, make it the base URL.",
            retryable=False,
        )
    return url, target == source
