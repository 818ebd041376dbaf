"""The servers that one conversation's commands start: who can reach them, and where."""

from __future__ import annotations

import contextlib
import threading

from ..system.terminal_process import TerminalProcess
from .bubblewrap import system_program
from .loopback import SharedLoopback
from .mechanism import landlock_can_serve
from .policy import Policy
from .ports import OwnServers, TcpListener, sockets_under, tcp_listeners
from .relay import PortRelay, SocketMaker

_PORT_WATCH_SECONDS = 0.3


def can_serve(mechanism: str) -> bool:
    """Say whether a command without the network can run a server that others reach."""
    if mechanism == "bubblewrap":
        with contextlib.suppress(OSError):
            return bool(system_program("nsenter"))
    return mechanism == "landlock" and landlock_can_serve()


class CommandNetwork:
    """Lets commands reach each other's servers, and none of the user's."""

    def __init__(self, mechanism: str) -> None:
        self._mechanism = mechanism
        self._loopback: SharedLoopback | None = None
        self._own_servers: OwnServers | None = None

    @property
    def has_servers(self) -> bool:
        """Whether a server that one command starts can be reached by the next."""
        if self._loopback:
            return bool(self._loopback.entrance)
        return can_serve(self._mechanism)

    def applied(self, policy: Policy, may_serve: bool) -> Policy:
        """Add this network to a command's policy. One that `may_serve` runs on beside others."""
        if self._mechanism == "landlock" and self.has_servers:
            self._own_servers = self._own_servers or OwnServers()
            return policy._replace(own_servers=self._own_servers)
        if self._mechanism == "bubblewrap" and may_serve:
            self._loopback = self._loopback or SharedLoopback()
        if self._loopback and not policy.network:
            return policy._replace(network_entrance=self._loopback.entrance)
        return policy

    def ports_of(self, command: TerminalProcess, policy: Policy | None) -> ServedPorts:
        """Follow a command's servers. Those of one without a policy count as the user's."""
        if not policy:
            return ServedPorts(command, None, is_inside=False)
        loopback = None
        if self._loopback and self._loopback.entrance:
            loopback = self._loopback
        return ServedPorts(command, loopback, is_inside=bool(policy.network_entrance))

    def close(self) -> None:
        for held in (self._loopback, self._own_servers):
            if held:
                held.close()


class ServedPorts:
    """The ports that one command listens on, for as long as it runs.

    Under bubblewrap there are two networks: the machine's, and the commands' own `loopback`. The
    command runs in the latter if it `is_inside`. Each of its ports is opened in the other one too.
    """

    def __init__(
        self, command: TerminalProcess, loopback: SharedLoopback | None, is_inside: bool
    ) -> None:
        self._command = command
        self._loopback = loopback
        self._is_inside = is_inside
        self._seen: set[TcpListener] = set()  # in its network, whoever they belong to
        self._own: dict[int, TcpListener] = {}  # by port
        self._relays: dict[TcpListener, PortRelay] = {}
        # The port that stands for each in the other network. A server that restarts keeps it.
        self._substitutes: dict[int, int] = {}
        self._lock = threading.Lock()
        if loopback:
            threading.Thread(target=self._watch, name="zsmith-ports", daemon=True).start()

    def _watch(self) -> None:
        while not self._command.ended.wait(_PORT_WATCH_SECONDS):
            self.look()
        self.look()

    def look(self) -> None:
        """Take note of the ports that have come and gone."""
        process: int | str = "self"  # any that is in the command's network
        if self._loopback and self._is_inside:
            process = self._loopback.process
        with self._lock:
            listeners = set() if self._command.ended.is_set() else set(tcp_listeners(process))
            if listeners == self._seen:
                return
            self._seen = listeners
            sockets = sockets_under(self._command.process.pid) if listeners else set()
            self._own = {each.port: each for each in sorted(listeners) if each.inode in sockets}
            for gone in self._relays.keys() - self._own.values():
                self._relays.pop(gone).close()
            for server in self._own.values():
                if self._loopback and server not in self._relays:
                    self._open_relay(server, self._loopback)

    def _open_relay(self, server: TcpListener, loopback: SharedLoopback) -> None:
        """Open a server's port in the other network. If it is taken there, use any free one."""
        import socket

        here: SocketMaker
        there: SocketMaker
        if self._is_inside:
            here, there = socket.socket, loopback.new_socket
            listeners = tcp_listeners("self")
        else:
            here, there = loopback.new_socket, socket.socket
            listeners = tcp_listeners(loopback.process)
        taken = {each.port for each in listeners}
        preferred = self._substitutes.get(server.port, server.port)
        for port in (preferred, 0):
            with contextlib.suppress(OSError):
                if port not in taken:
                    self._relays[server] = PortRelay(server, port, here, there)
                    self._substitutes[server.port] = self._relays[server].port
                    return

    def remarks(self) -> list[str]:
        """Say where each of its servers is reached."""
        self.look()
        others = "the user and the browser" if self._is_inside else "commands without network"
        remarks = []
        with self._lock:
            for port, server in sorted(self._own.items()):
                remark = f"It listens on localhost:{port}."
                relay = self._relays.get(server)
                if relay and relay.port != port:
                    remark += f" For {others}, that port is taken: they use localhost:{relay.port}."
                remarks.append(f"[{remark}]")
        return remarks
