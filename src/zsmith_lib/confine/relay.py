"""Passing the connections to a port in one network on to a server in another."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from .ports import ANY_ADDRESSES, IPV4_PREFIX, TcpListener

if TYPE_CHECKING:
    import socket

# Makes a TCP socket of a family, in one network.
SocketMaker = Callable[[int], "socket.socket"]

_RELAYED_BYTES = 65536


class PortRelay:
    """Listens on the loopback alone, and leads to one server. Raises OSError if the port is taken.

    Args:
        server: Where connections lead.
        port: Where to listen. 0 takes a free one.
        here: Makes sockets in the network where it listens.
        there: Makes sockets in the server's network.
    """

    def __init__(
        self, server: TcpListener, port: int, here: SocketMaker, there: SocketMaker
    ) -> None:
        import socket

        self.port = port
        self._server = server
        self._there = there
        self._listeners = [self._listen(here(socket.AF_INET), "127.0.0.1")]
        with contextlib.suppress(OSError):  # not every machine has IPv6
            self._listeners.append(self._listen(here(socket.AF_INET6), "::1"))
        for listener in self._listeners:
            _in_background(self._accept, listener)

    def _listen(self, listener: socket.socket, host: str) -> socket.socket:
        import socket

        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((host, self.port))
            listener.listen()
        except OSError:
            listener.close()
            raise
        self.port = listener.getsockname()[1]
        return listener

    def _accept(self, listener: socket.socket) -> None:
        with listener, contextlib.suppress(OSError):  # which is how `close` ends this
            while True:
                client, _ = listener.accept()
                _in_background(self._relay, client)

    def _relay(self, client: socket.socket) -> None:
        import socket

        family, host = _host_to_dial(self._server.address)
        with client, contextlib.suppress(OSError), self._there(family) as server:
            server.connect((host, self._server.port))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answering = _in_background(_pass_bytes, server, client)
            _pass_bytes(client, server)
            answering.join()

    def close(self) -> None:
        """Stop listening. Open connections end with their server."""
        import socket

        for listener in self._listeners:
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


def _host_to_dial(address: bytes) -> tuple[int, str]:
    """Return the family and the host by which a server that listens on an address is reached."""
    import socket

    is_any = address in ANY_ADDRESSES
    if address.startswith(IPV4_PREFIX):
        host = "127.0.0.1" if is_any else socket.inet_ntoa(address.removeprefix(IPV4_PREFIX))
        return socket.AF_INET, host
    host = "::1" if is_any else socket.inet_ntop(socket.AF_INET6, address)
    return socket.AF_INET6, host


def _pass_bytes(source: socket.socket, target: socket.socket) -> None:
    """Copy one direction of a connection, and pass its end on."""
    import socket

    with contextlib.suppress(OSError):
        while data := source.recv(_RELAYED_BYTES):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="zsmith-relay", daemon=True)
    thread.start()
    return thread
