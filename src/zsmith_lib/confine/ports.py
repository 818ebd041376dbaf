"""Which TCP ports are listened on, and by whom, as Linux tells in /proc."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterator

from ..base.files import names_in
from ..base.records import Record

# Every address has 16 bytes here. One of IPv4 has this before it.
IPV4_PREFIX = bytes(10) + b"\xff\xff"
ANY_ADDRESSES = (bytes(16), IPV4_PREFIX + bytes(4))
# In /proc/net/tcp, whose rows start like `0: 0100007F:1F90 00000000:0000 0A`.
_LOCAL_ADDRESS_COLUMN = 1
_TCP_STATE_COLUMN = 3
_INODE_COLUMN = 9
_LISTENING_STATE = b"0A"
_HEX_DIGITS_OF_A_WORD = 8


class TcpListener(Record):
    address: bytes
    port: int
    inode: int


def tcp_listeners(process: int | str = "self") -> Iterator[TcpListener]:
    """Yield the listening sockets in the network that a process is in."""
    for table, prefix in (("tcp", IPV4_PREFIX), ("tcp6", b"")):
        with contextlib.suppress(OSError), open(f"/proc/{process}/net/{table}", "rb") as rows:
            rows.readline()
            for row in rows:
                columns = row.split()
                if columns[_TCP_STATE_COLUMN] != _LISTENING_STATE:  # the listeners come first
                    break
                address, port = columns[_LOCAL_ADDRESS_COLUMN].split(b":")
                packed = prefix + _packed_address(address)
                yield TcpListener(packed, int(port, 16), int(columns[_INODE_COLUMN]))


def _packed_address(digits: bytes) -> bytes:
    """Return an address that /proc prints as 32-bit words, each in the machine's byte order."""
    packed = b""
    for start in range(0, len(digits), _HEX_DIGITS_OF_A_WORD):
        word = int(digits[start : start + _HEX_DIGITS_OF_A_WORD], 16)
        packed += struct.pack("=I", word)
    return packed


def parents_of_processes() -> dict[int, int]:
    """Return each process's parent, by their ids."""
    parents = {}
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{process}/stat", "rb") as file:
            _, _, after_name = file.read().rpartition(b")")  # `12 (name) S 1 ...`
            fields = after_name.split()  # its state, its parent, and more
            if fields:
                parents[int(process)] = int(fields[1])
    return parents


def sockets_under(ancestor: int) -> set[int]:
    """Return the inodes of the sockets that a process and its descendants have open."""
    parents = parents_of_processes()
    family = [ancestor]
    inodes = set()
    for process in family:  # which grows meanwhile
        family += [child for child, parent in parents.items() if parent == process]
        for descriptor in names_in(f"/proc/{process}/fd"):
            with contextlib.suppress(OSError):
                target = os.readlink(f"/proc/{process}/fd/{descriptor}")  # `socket:[1234]`
                kind, _, number = target.partition(":[")
                if kind == "socket":
                    inodes.add(int(number.removesuffix("]")))
    return inodes


class OwnServers:
    """The sockets on which one conversation's commands have listened.

    They are kept in a file without a name. Each supervisor inherits it, but no command does.
    """

    def __init__(self) -> None:
        import fcntl
        import tempfile

        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.descriptor = self._file.fileno()
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_APPEND)

    def add(self, inode: int) -> None:
        os.write(self.descriptor, b" %d " % inode)

    def has(self, inode: int) -> bool:
        size = os.fstat(self.descriptor).st_size
        return b" %d " % inode in os.pread(self.descriptor, size, 0)

    def close(self) -> None:
        self._file.close()
