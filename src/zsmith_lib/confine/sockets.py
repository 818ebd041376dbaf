"""Servers under Landlock, where commands share the machine's loopback with the user's services.

Landlock refuses a command every TCP `bind` and `connect`. The supervisor makes them in its place,
on a copy of the socket and of the address, so neither can be swapped after the check. It ties each
socket to the loopback device, and connects only to what this conversation's commands listen on.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import struct
from typing import Any

from ..base.files import small_text
from .ports import ANY_ADDRESSES, IPV4_PREFIX, OwnServers, tcp_listeners
from .supervisor import CallHandler, LeftToTheKernel, SupervisedCall, as_c_int

# The numbers of bind, connect and listen on each architecture.
_SOCKET_CALLS = {"x86_64": (49, 42, 50), "aarch64": (200, 203, 201)}
_PIDFD_OPEN = 434
_PIDFD_GETFD = 438

AF_INET = 2
AF_INET6 = 10
_SOL_SOCKET = 1
_SO_BINDTODEVICE = 25
_SO_DOMAIN = 39
_LONGEST_OPTION = 16
_LONGEST_ADDRESS = 128
_LOOPBACK_DEVICE = b"lo\0"
_IPV6_LOOPBACK = bytes(15) + b"\1"
_IPV4_LOOPBACK_START = IPV4_PREFIX + b"\x7f"  # 127.x.x.x


class SocketCalls:
    """Binds, listens and connects on one command's behalf. `handlers` has a function for each.

    A command that has the `network` makes these calls itself, and its servers are only noted.
    """

    def __init__(self, own_servers: OwnServers, network: bool) -> None:
        import ctypes

        self._own_servers = own_servers
        self._ctypes = ctypes
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._process_id = re.compile(r"(?m)^Tgid:\s*(\d+)")
        bind, connect, listen = _SOCKET_CALLS[os.uname().machine]
        self.handlers: dict[int, CallHandler]
        if network:
            self.handlers = {listen: self._note_server}
        else:
            self.handlers = {bind: self._bind, connect: self._connect, listen: self._listen}

    def _note_server(self, call: SupervisedCall) -> None:
        with contextlib.suppress(OSError):
            self._own_servers.add(os.fstat(self._socket_of(call)).st_ino)
        raise LeftToTheKernel

    def _bind(self, call: SupervisedCall) -> None:
        socket = self._socket_of(call)
        if not self._tie_to_loopback(socket):
            raise LeftToTheKernel
        address = _address_in(call)
        self._call(self._libc.bind, socket, address, len(address))

    def _listen(self, call: SupervisedCall) -> None:
        """Listen for the command. The kernel would bind an unbound socket to every device."""
        socket = self._socket_of(call)
        if self._tie_to_loopback(socket):
            self._own_servers.add(os.fstat(socket).st_ino)
        self._call(self._libc.listen, socket, as_c_int(call.arguments[1]))

    def _connect(self, call: SupervisedCall) -> None:
        socket = self._socket_of(call)
        if not self._tie_to_loopback(socket):
            raise LeftToTheKernel
        address = _address_in(call)
        host, port = _host_and_port(address)
        self._refuse_other_servers(host, port)
        self._call(self._libc.connect, socket, address, len(address))

    def _refuse_other_servers(self, host: bytes, port: int) -> None:
        """Raise OSError unless every server at an address is a command's own.

        The error is the one that a private loopback would give.
        """
        is_any = host in ANY_ADDRESSES  # which stands for some address of this machine
        is_loopback = host == _IPV6_LOOPBACK or host.startswith(_IPV4_LOOPBACK_START)
        if not (is_any or is_loopback):
            raise OSError(errno.ENETUNREACH, "not on the loopback")
        fitting = [each for each in tcp_listeners() if each.port == port]
        if not is_any:
            fitting = [each for each in fitting if each.address in (host, *ANY_ADDRESSES)]
        are_all_own = all(self._own_servers.has(each.inode) for each in fitting)
        if not fitting or not are_all_own:
            raise OSError(errno.ECONNREFUSED, "no server of its own")

    def _socket_of(self, call: SupervisedCall) -> int:
        """Return our copy of the descriptor that is a call's first argument."""
        process = self._process_id.search(small_text(call.folder, "status"))
        if not process:
            raise OSError(errno.ESRCH, "the caller has gone")
        handle = call.held(self._system_call(_PIDFD_OPEN, int(process[1]), 0))
        return call.held(self._system_call(_PIDFD_GETFD, handle, as_c_int(call.arguments[0]), 0))

    def _tie_to_loopback(self, socket: int) -> bool:
        """Tie an IP socket to the loopback device for good. Return False for any other socket."""
        (domain,) = struct.unpack("=i", self._option(socket, _SO_DOMAIN))
        if domain not in (AF_INET, AF_INET6):
            return False
        if self._option(socket, _SO_BINDTODEVICE) != _LOOPBACK_DEVICE:
            self._set_option(socket, _SO_BINDTODEVICE, _LOOPBACK_DEVICE)
        return True

    def _option(self, socket: int, option: int) -> bytes:
        ctypes = self._ctypes
        value = ctypes.create_string_buffer(_LONGEST_OPTION)
        size = ctypes.c_uint(_LONGEST_OPTION)
        self._call(self._libc.getsockopt, socket, _SOL_SOCKET, option, value, ctypes.byref(size))
        return bytes(value)[: size.value]

    def _set_option(self, socket: int, option: int, value: bytes) -> None:
        self._call(self._libc.setsockopt, socket, _SOL_SOCKET, option, value, len(value))

    def _system_call(self, *arguments: int) -> int:
        return self._call(self._libc.syscall, *map(self._ctypes.c_long, arguments))

    def _call(self, function: Any, *arguments: object) -> int:
        result = int(function(*arguments))
        if result < 0:
            raise OSError(self._ctypes.get_errno(), "the kernel refused")
        return result


def _address_in(call: SupervisedCall) -> bytes:
    """Return a copy of the address that a `bind` or a `connect` points to."""
    _, place, size, *_ = call.arguments
    if not 0 < as_c_int(size) <= _LONGEST_ADDRESS:
        raise OSError(errno.EINVAL, "no address has that size")
    return call.read(place, as_c_int(size))


def _host_and_port(address: bytes) -> tuple[bytes, int]:
    """Read a `sockaddr_in` or a `sockaddr_in6`. Either host has 16 bytes, as in `TcpListener`."""
    (family,) = struct.unpack_from("=H", address)
    if family == AF_INET:
        port, host = struct.unpack_from("!2xH4s", address)
        return IPV4_PREFIX + host, port
    if family == AF_INET6:
        port, host = struct.unpack_from("!2xH4x16s", address)
        return host, port
    raise OSError(errno.EAFNOSUPPORT, "no address of the internet")
