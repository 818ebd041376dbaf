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
_LISTENING_STATE = b"0A"
_INODE_COLUMN = 9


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
                if columns[3] != _LISTENING_STATE:  # those come first
                    break
                address, port = columns[1].split(b":")
                words = [int(address[start : start + 8], 16) for start in range(0, len(address), 8)]
                packed = prefix + struct.pack(f"={len(words)}I", *words)
                yield TcpListener(packed, int(port, 16), int(columns[_INODE_COLUMN]))


def parents_of_processes() -> dict[int, int]:
    """Return each process's parent, by their ids."""
    parents = {}
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{process}/stat", "rb") as file:
            after_name = file.read().rpartition(b")")[2].split()  # its state, its parent, ...
            if after_name:
                parents[int(process)] = int(after_name[1])
    return parents


def sockets_under(ancestor: int) -> set[int]:
    """Return the inodes of the sockets that a process and its descendants have open."""
    parents = parents_of_processes()
    family = [ancestor]
    inodes = set()
    for process in family:
        family += [child for child, parent in parents.items() if parent == process]
        for descriptor in names_in(f"/proc/{process}/fd"):
            with contextlib.suppress(OSError):
                kind, _, number = os.readlink(f"/proc/{process}/fd/{descriptor}").partition(":[")
                if kind == "socket":
                    inodes.add(int(number.removesuffix("]")))
    return inodes


class OwnServers:
    """The sockets on which one conversation's commands have listened.

    They are kept in a file without a name. Each command's supervisor inherits it, and no command.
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
        return b" %d " % inode in os.pread(self.descriptor, os.fstat(self.descriptor).st_size, 0)

    def close(self) -> None:
        self._file.close()
