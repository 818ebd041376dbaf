"""An HTTP/1.1 server with a thread for each connection, and a bound on everything."""

from __future__ import annotations

import contextlib
import re
import signal
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from urllib.parse import unquote

from zsmith import (
    CONSOLE,
    Cancelled,
    Config,
    ConfigError,
    ProtocolError,
    described_error,
    readable,
    received,
)

from .exchange import Exchange, Refusal
from .guard import Guard
from .jobs import Jobs

# By path, then by method. In a path, `{id}` stands for an `ITEM_ID`.
Routes = Mapping[str, Mapping[str, Callable[[Exchange], object]]]
ITEM_ID = "[0-9a-f]{32}"
TICK_SECONDS = 0.1
IDLE_SECONDS = 120  # between two requests on one connection
CANCEL_SECONDS = 3  # for cancelled requests to end
LINGER_SECONDS = 2  # for a client to finish sending, before we close
LINGER_SILENCE_SECONDS = 0.5  # after which it counts as finished
FOREVER = 1e9
BACKLOG = 1024
BUSY = b"HTTP/1.1 503 Busy\r\nRetry-After: 1\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Server:
    """Listens from the start, and answers in `run`.

    Args:
        jobs: What the routes have started. When the server stops, those may finish too.
        open_paths: The routes that need no token.
    """

    def __init__(
        self,
        host: str,
        port: int,
        routes: Routes,
        config: Config,
        jobs: Jobs | None = None,
        open_paths: Collection[str] = (),
    ) -> None:
        self._routes = routes
        self._jobs = jobs or Jobs(0)
        self._guard = Guard(host, config, ["/ping", *open_paths])
        self._timeout = config.duration("serve.client.timeout")
        self._drain_seconds = config.duration("serve.drain.timeout") or FOREVER
        self._body_limit = config.integer("serve.body.max.bytes")
        self._connections = threading.Semaphore(config.integer("serve.max.connections"))
        self._places = threading.Semaphore(config.integer("serve.max.requests"))
        self._at_work: set[Exchange] = set()
        self._is_stopping = False
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
        except (OSError, OverflowError) as error:
            raise ConfigError(f"Cannot listen on {host}:{port} ({error}). Choose --port.") from None
        shown = f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{self._listener.getsockname()[1]}"

    def run(self, announcement: str) -> None:
        """Serve until SIGTERM. Then the requests at work may finish."""
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_is_stopping", True))
        CONSOLE.note(announcement)
        try:
            with self._listener:
                self._listener.settimeout(TICK_SECONDS)
                while not self._is_stopping:
                    self._accept()
                    self._cancel_abandoned()
            self._wait_for_work(self._drain_seconds)
        finally:
            for exchange in list(self._at_work):
                exchange.cancel.cancel()
            self._jobs.cancel()
            self._wait_for_work(CANCEL_SECONDS)

    def _wait_for_work(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if not (self._at_work or self._jobs.are_running):
                return
            self._cancel_abandoned()
            time.sleep(TICK_SECONDS)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except socket.timeout:
            return
        except OSError:  # no descriptor is free at the moment
            time.sleep(TICK_SECONDS)
            return
        if self._connections.acquire(blocking=False):
            threading.Thread(target=self._converse, args=[connection], daemon=True).start()
        else:
            with connection, contextlib.suppress(OSError):
                connection.send(BUSY)

    def _cancel_abandoned(self) -> None:
        """Cancel the requests whose clients have hung up."""
        exchanges = {exchange.connection.fileno(): exchange for exchange in list(self._at_work)}
        still_open = [descriptor for descriptor in exchanges if descriptor >= 0]
        for descriptor in readable(still_open, 0):
            exchange = exchanges[descriptor]
            with contextlib.suppress(OSError):
                if exchange in self._at_work and exchange.connection.recv(1, socket.MSG_PEEK):
                    continue  # the next request has come early
            exchange.cancel.cancel()

    def _converse(self, connection: socket.socket) -> None:
        """Answer one connection's requests, one after another."""
        try:
            with connection, contextlib.suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                early = _first_bytes(connection, self._timeout)
                while early:
                    with contextlib.closing(Exchange(connection, early, self._timeout)) as exchange:
                        self._handle(exchange)
                    if not exchange.keeps_alive or self._is_stopping:
                        return _linger(connection)
                    early = exchange.unread or _first_bytes(connection, IDLE_SECONDS)
        finally:
            self._connections.release()

    def _handle(self, exchange: Exchange) -> None:
        try:
            handler = self._admit(exchange)
            with self._working_on(exchange):
                handler(exchange)
        except Refusal as refusal:
            refuse(exchange, refusal)
        except Cancelled:
            refuse(exchange, Refusal(503, "The request was cancelled."))
        except (Exception, SystemExit) as error:  # a tool may call sys.exit
            CONSOLE.warn(f"{exchange.method} {exchange.path:.80} failed: {described_error(error)}")
            refuse(exchange, Refusal(500, "The server failed. Its log says why."))

    def _admit(self, exchange: Exchange) -> Callable[[Exchange], object]:
        """Read and check a request, and return its handler. Raises a Refusal."""
        try:
            exchange.read_head()
            self._guard.check(exchange)
            exchange.read_body(self._body_limit)
        except socket.timeout:
            raise Refusal(408, "The request took longer than serve.client.timeout.") from None
        except (ProtocolError, ConnectionError):
            raise Refusal(400, "That is not a well-formed HTTP/1.1 request.") from None
        return self._handler_for(exchange)

    def _handler_for(self, exchange: Exchange) -> Callable[[Exchange], object]:
        """Find the handler of a request's path and method. Raises a Refusal."""
        template = re.sub(ITEM_ID, "{id}", exchange.path)
        methods = self._routes.get(unquote(exchange.path)) or self._routes.get(template)
        if not methods:
            raise Refusal(404, f"The routes are {', '.join(self._routes)}.")
        if exchange.method == "OPTIONS":
            return lambda _: exchange.answer("")
        method = exchange.method.replace("HEAD", "GET")
        if method not in methods:
            raise Refusal(405, f"Use {' or '.join(methods)}.", {"Allow": ", ".join(methods)})
        return methods[method]

    @contextlib.contextmanager
    def _working_on(self, exchange: Exchange) -> Iterator[None]:
        """Count a request as being at work, or refuse it if there is no place for it."""
        busy = Refusal(503, "The server is busy or stopping. Try again.", {"Retry-After": "1"})
        if self._is_stopping:
            raise busy
        needs_place = exchange.method not in ("GET", "HEAD")  # a busy server passes a health check
        if needs_place and not self._places.acquire(blocking=False):
            raise busy
        self._at_work.add(exchange)
        try:
            yield
        finally:
            self._at_work.discard(exchange)
            if needs_place:
                self._places.release()


def refuse(exchange: Exchange, refusal: Refusal) -> None:
    """Send a refusal, in the form that the route's clients read."""
    kind = "invalid_request_error" if refusal.status < 500 else "api_error"
    error = {"type": "error", "error": {"type": kind, "message": str(refusal)}}
    if exchange.has_begun:
        exchange.send_event(error, "error")
        exchange.end_events()
        return
    exchange.answer_headers.update(refusal.headers)
    first_segment, _, _ = exchange.path[1:].partition("/")
    if first_segment == "v1":
        exchange.answer(error, refusal.status)
    elif first_segment == "invocations":
        exchange.answer({"response": str(refusal), "status": "error"}, refusal.status)
    else:
        exchange.answer(f"{refusal}\n", refusal.status)


def _first_bytes(connection: socket.socket, seconds: float | None) -> bytes:
    """Wait for some bytes and return them; none once the client has closed.

    It waits without a buffer, since most connections are idle most of the time.
    """
    connection.settimeout(seconds)
    if not connection.recv(1, socket.MSG_PEEK):
        return b""
    return received(connection)


def _linger(connection: socket.socket) -> None:
    """Stop sending, and discard for a moment what the client still sends.

    Closing with a body unread would reset the connection before the answer is read.
    """
    connection.shutdown(socket.SHUT_WR)
    deadline = time.monotonic() + LINGER_SECONDS
    while time.monotonic() < deadline and _first_bytes(connection, LINGER_SILENCE_SECONDS):
        pass
