"""The one way to call HTTP: kept-alive, cancellable, and bounded in time and size."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .cancel import CancelToken
from .config import Config
from .errors import NetworkError
from .routes import Address, Proxy, proxy_for, split_url
from .tls import certificate_advice, tls_context
from .version import __version__

if TYPE_CHECKING:
    import http.client
    import socket

USER_AGENT = f"zsmith/{__version__}"
_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_HEADERS_FOR_ANY_HOST = ("accept", "accept-encoding", "range", "user-agent")
_MAX_REDIRECTS = 10
_MAX_IDLE_CONNECTIONS = 32

# Is shown each address that a host resolves to, and raises to forbid it.
AddressGuard = Callable[[str, str], None]


class Timeouts(NamedTuple):
    """Seconds, or None for no limit. `family` starts their keys, as in `http.idle.timeout`."""

    family: str
    connect: float | None
    request: float | None
    idle: float | None = None

    @classmethod
    def configured(cls, config: Config, family: str) -> Timeouts:
        connect, request = (
            config.duration(f"{family}.{x}.timeout") for x in ("connect", "request")
        )
        return cls(family, connect, request)


class _Link:
    """One connection, which another thread can break at any stage."""

    def __init__(self, address: Address, proxy: Proxy | None) -> None:
        self.address = address
        self.proxy = proxy
        self.process = os.getpid()
        self.connection: http.client.HTTPConnection
        # A second handle on the socket: TLS and http.client both take the first one away.
        self.handle: socket.socket | None = None

    def __str__(self) -> str:
        via = f" through the proxy {self.proxy.address}" if self.proxy else ""
        return f"{self.address}{via}"

    def dial(
        self, target: tuple[str, int], timeout: float | None, guard: AddressGuard | None
    ) -> Any:
        import socket

        failure = OSError("the host has no address")
        for family, kind, _, _, place in socket.getaddrinfo(*target, type=socket.SOCK_STREAM):
            if guard and not self.proxy:
                guard(target[0], str(place[0]))
            try:
                with socket.socket(family, kind) as candidate:
                    candidate.settimeout(timeout)
                    self.handle = candidate.dup()
                    candidate.connect(place)
                    return candidate.dup()
            except OSError as error:
                failure = error
                self._drop_handle()
        raise failure

    def is_reusable(self) -> bool:
        """An idle connection that has something to read was closed by the server."""
        import selectors

        if self.process != os.getpid() or not self.handle:
            return False
        with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
            selector.register(self.handle, selectors.EVENT_READ)
            return not selector.select(0)

    def interrupt(self) -> None:
        handle = self.handle
        with contextlib.suppress(OSError):
            if handle:
                handle.shutdown(2)  # SHUT_RDWR wakes the thread that waits on it

    def _drop_handle(self) -> None:
        handle, self.handle = self.handle, None
        if handle:
            handle.close()

    def close(self) -> None:
        self._drop_handle()
        self.connection.close()


class HttpResponse:
    """A response whose body has yet to be read."""

    def __init__(self, url: str, link: _Link, timeouts: Timeouts, cancel: CancelToken) -> None:
        self.url = url
        self._link = link
        self._timeouts = timeouts
        self._cancel = cancel
        self._deadline = time.monotonic() + timeouts.request if timeouts.request else None
        self._limit = "connect"
        self._socket: Any = None
        self._raw: http.client.HTTPResponse | None = None
        self.status = 0

    def header(self, name: str) -> str:
        return (self._raw and self._raw.getheader(name)) or ""

    def chunks(self) -> Iterator[bytes]:
        """The body as it arrives."""
        assert self._raw
        while not self._raw.isclosed():
            with self._explaining_failures():
                self._arm()
                chunk = self._raw.read1(65536)
                self._cancel.check()
                if not chunk and self._raw.length:
                    raise ConnectionError("the reply is shorter than announced")
            if self._raw.length == 0:
                self._raw.close()  # read1 leaves this to its caller before Python 3.13
            if chunk:
                yield chunk

    def read(self, limit: int) -> bytes:
        """The body, cut off after `limit` bytes."""
        body = bytearray()
        for chunk in self.chunks():
            body += chunk
            if len(body) >= limit:
                break
        return bytes(body[:limit])

    def drain(self) -> None:
        """Read what follows a stream's end marker, so that the connection can be kept."""
        self._deadline = time.monotonic() + 0.2
        with contextlib.suppress(NetworkError):
            self.read(65536)

    def _exchange(
        self, method: str, path: str, headers: dict[str, str], body: Sequence[bytes]
    ) -> None:
        connection = self._link.connection
        with self._explaining_failures():
            if connection.sock is None:
                connection.connect()
            self._cancel.check()
            self._socket = connection.sock
            self._arm()
            connection.request(method, path, body or None, headers)
            self._arm()
            self._raw = connection.getresponse()
            self.status = self._raw.status

    def _arm(self) -> None:
        """Let the next wait last until the nearer of the two limits."""
        wait, self._limit = self._timeouts.idle, "idle"
        if self._deadline:
            remaining = self._deadline - time.monotonic()
            if wait is None or remaining < wait:
                wait, self._limit = remaining, "request"
        if wait is not None and wait <= 0:
            raise TimeoutError
        self._socket.settimeout(wait)

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        import http.client

        try:
            yield
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            self._cancel.check()
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> NetworkError:
        import socket
        import ssl

        link, key = self._link, f"{self._timeouts.family}.{self._limit}.timeout"
        if isinstance(error, (socket.timeout, TimeoutError)):
            seconds = getattr(self._timeouts, self._limit) or 0
            what = {"connect": "accept a connection", "idle": "send anything", "request": "finish"}
            return NetworkError(
                f"{link} did not {what[self._limit]} within {seconds:g} s. "
                f"If it is only slow, raise {key}.",
                retryable=self._limit != "request",
            )
        if isinstance(error, ssl.SSLCertVerificationError):
            advice = certificate_advice(error, link.connection._context)  # type: ignore[attr-defined]
            problem = f"The certificate of {link} was rejected: {error.verify_message}. {advice}"
            return NetworkError(problem, retryable=False)
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if self._limit != "connect":
            return NetworkError(f"The connection to {link} broke: {reason}. Try again.")
        advice = "Check the address and that the server is running."
        is_plain_server = "WRONG_VERSION_NUMBER" in reason or "record layer" in reason
        if is_plain_server:
            advice = "The server does not speak TLS: use http, not https."
        elif link.proxy:
            advice = "Check the proxy and its login, or name the server in NO_PROXY."
        return NetworkError(
            f"Cannot connect to {link}: {reason}. {advice}", retryable=not is_plain_server
        )

    def _leaves_link_reusable(self) -> bool:
        raw = self._raw
        return bool(raw and raw.isclosed() and not raw.will_close and not self._cancel.cancelled)


class HttpClient:
    """Sends requests from any thread, and keeps their connections for the next ones."""

    def __init__(self, config: Config, guard: AddressGuard | None = None) -> None:
        self._idle: list[_Link] = []
        self._config = config
        self._guard = guard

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
        sent = {"User-Agent": USER_AGENT, **(headers or {})}
        if body:
            sent["Content-Length"] = str(sum(map(len, body)))
        for _ in range(_MAX_REDIRECTS + 1):
            with self._request(method, url, timeouts, cancel, sent, body) as response:
                if response.status not in _REDIRECT_STATUSES or not response.header("Location"):
                    yield response
                    return
                url, same_host = _redirect_target(response, has_body=bool(body))
            if not same_host:
                sent = {k: v for k, v in sent.items() if k.lower() in _HEADERS_FOR_ANY_HOST}
        problem = f"{split_url(url)[0]} redirected more than {_MAX_REDIRECTS} times. Check the URL."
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
        address, path = split_url(url)
        link = self._take_idle(address) or self._new_link(address, timeouts)
        if link.proxy and address.scheme == "http":
            path, headers = f"{address}{path}", {**headers, **link.proxy.headers}
        response = HttpResponse(url, link, timeouts, cancel)
        keep = False
        try:
            with cancel.on_cancel(link.interrupt):
                response._exchange(method, path, headers, body)
                yield response
            keep = response._leaves_link_reusable() and len(self._idle) < _MAX_IDLE_CONNECTIONS
        finally:
            if response._raw:
                response._raw.close()
            if keep:
                self._idle.append(link)
            else:
                link.close()

    def _take_idle(self, address: Address) -> _Link | None:
        with contextlib.suppress(IndexError):
            while link := self._idle.pop():
                if link.address == address and link.is_reusable():
                    return link
                link.close()
        return None

    def _new_link(self, address: Address, timeouts: Timeouts) -> _Link:
        import http.client

        link = _Link(address, proxy_for(address))
        if link.proxy and self._guard:
            _guard_behind_proxy(address, self._guard)
        _, host, port = link.proxy.address if link.proxy else address
        if address.scheme == "http":
            link.connection = http.client.HTTPConnection(host, port)
        else:
            config = self._config
            context = tls_context(config.text("http.ca.file"), config.flag("http.tls.strict"))
            link.connection = http.client.HTTPSConnection(host, port, context=context)
            if link.proxy:
                tunnel_headers = {"User-Agent": USER_AGENT, **link.proxy.headers}
                link.connection.set_tunnel(address.host, address.port, tunnel_headers)
        guard = self._guard
        link.connection._create_connection = (  # type: ignore[attr-defined]
            lambda target, *_: link.dial(target, timeouts.connect, guard)
        )
        return link

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def __del__(self) -> None:
        self.close()


def _guard_behind_proxy(address: Address, guard: AddressGuard) -> None:
    """The proxy resolves the name, so check what it means here, if it means anything."""
    import socket

    with contextlib.suppress(socket.gaierror):
        for *_, place in socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM):
            guard(address.host, str(place[0]))


def _redirect_target(response: HttpResponse, has_body: bool) -> tuple[str, bool]:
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
