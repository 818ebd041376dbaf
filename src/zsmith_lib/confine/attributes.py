"""Changes to a file's mode, owner and times, which Landlock does not govern.

A seccomp filter hands each such system call to a process outside the sandbox. That process finds
the file, and makes the change itself if the command may write there. So a command cannot swap the
path between the check and the change.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import struct
from collections.abc import Callable
from typing import Any

from ..base.files import is_inside
from ..base.records import Record
from .policy import Policy

# Requests to the listener, and the kernel's `seccomp_notif` and `seccomp_notif_resp`.
_RECEIVE_NOTIFICATION = 0xC0502100
_SEND_RESPONSE = 0xC0182101
_CHECK_NOTIFICATION = 0x40082102
_NOTIFICATION_LAYOUT = "=QIIiIQ6Q"
_RESPONSE_LAYOUT = "=QqiI"

_AT_WORKING_FOLDER = -100
_AT_NO_FOLLOW = 0x100
_AT_EMPTY_PATH = 0x1000
_LONGEST_PATH = 4096
_PATH_OF_ITSELF = r"^/proc/(self|thread-self)(?=/)|^/dev(?=/fd/)"


class AttributeCall(Record):
    """One system call.

    Attributes:
        change: "mode", "owner", or the type in which it gives times.
        arguments: What each is: "folder", "file", "path", "link" (a path that is not followed),
            "value" or "flags".
    """

    change: str
    arguments: str


_FCHMOD = AttributeCall("mode", "file value")
_FCHMODAT = AttributeCall("mode", "folder path value")
_FCHMODAT2 = AttributeCall("mode", "folder path value flags")
_FCHOWN = AttributeCall("owner", "file value value")
_FCHOWNAT = AttributeCall("owner", "folder path value value flags")
_UTIMENSAT = AttributeCall("timespec", "folder path value flags")
# By their numbers on each architecture.
ATTRIBUTE_CALLS = {
    "x86_64": {
        90: AttributeCall("mode", "path value"),
        91: _FCHMOD,
        92: AttributeCall("owner", "path value value"),
        93: _FCHOWN,
        94: AttributeCall("owner", "link value value"),
        132: AttributeCall("utimbuf", "path value"),
        235: AttributeCall("timeval", "path value"),
        260: _FCHOWNAT,
        261: AttributeCall("timeval", "folder path value"),
        268: _FCHMODAT,
        280: _UTIMENSAT,
        452: _FCHMODAT2,
    },
    "aarch64": {
        52: _FCHMOD,
        53: _FCHMODAT,
        54: _FCHOWNAT,
        55: _FCHOWN,
        88: _UTIMENSAT,
        452: _FCHMODAT2,
    },
}


class AttributeSupervisor:
    """Answers one command's calls. It runs in a forked process, so it imports nothing there."""

    def __init__(self, policy: Policy) -> None:
        import ctypes
        import fcntl

        self._writable = policy.writable()
        self._calls = ATTRIBUTE_CALLS[os.uname().machine]
        self._ioctl: Callable[..., Any] = fcntl.ioctl
        self._utimensat = ctypes.CDLL(None, use_errno=True).utimensat
        self._last_errno = ctypes.get_errno

    def serve(self, listener: int) -> None:
        """Answer the calls that come to a seccomp listener, until this process ends."""
        while True:
            notification = bytearray(struct.calcsize(_NOTIFICATION_LAYOUT))
            try:
                self._ioctl(listener, _RECEIVE_NOTIFICATION, notification)
            except (FileNotFoundError, InterruptedError):  # its caller has gone meanwhile
                continue
            call_id, process, _, number, _, _, *arguments = struct.unpack(
                _NOTIFICATION_LAYOUT, notification
            )
            error = 0
            try:
                with contextlib.ExitStack() as opened:
                    caller = _Caller(process, opened)
                    self._ioctl(listener, _CHECK_NOTIFICATION, struct.pack("=Q", call_id))
                    self._perform(self._calls[number], arguments, caller)
            except (OSError, OverflowError, struct.error) as failure:
                error = getattr(failure, "errno", None) or errno.EINVAL
            with contextlib.suppress(OSError):
                response = struct.pack(_RESPONSE_LAYOUT, call_id, 0, -error, 0)
                self._ioctl(listener, _SEND_RESPONSE, response)

    def _perform(self, call: AttributeCall, arguments: list[int], caller: _Caller) -> None:
        roles = call.arguments.split()
        values = [argument for role, argument in zip(roles, arguments) if role == "value"]
        # This path leads to the very file that was opened, also if that is a link.
        file = f"/proc/self/fd/{caller.open_target(dict(zip(roles, arguments)))}"
        real = os.readlink(file)
        if not any(is_inside(real, place) for place in self._writable):
            raise OSError(errno.EPERM, "outside the writable places")
        if call.change == "mode":
            os.chmod(file, values[0] & 0o7777)
        elif call.change == "owner":
            os.chown(file, *map(_as_c_int, values))
        else:
            times = caller.read_times(values[0], call.change)
            if self._utimensat(_AT_WORKING_FOLDER, file.encode(), times, 0):
                raise OSError(self._last_errno(), "utimensat")


class _Caller:
    """The process that has made a call: its memory, and its view of paths."""

    def __init__(self, process: int, opened: contextlib.ExitStack) -> None:
        self._folder = f"/proc/{process}"
        self._opened = opened

    def _open(self, path: str, flags: int, start: int | None = None) -> int:
        descriptor = os.open(path, flags, dir_fd=start)
        self._opened.callback(os.close, descriptor)
        return descriptor

    def _read(self, address: int, size: int) -> bytes:
        return os.pread(self._open(f"{self._folder}/mem", os.O_RDONLY), size, address)

    def open_target(self, arguments: dict[str, int]) -> int:
        """Return a descriptor of the file that a call's arguments name."""
        only_path = getattr(os, "O_PATH", 0)
        number = _as_c_int(arguments.get("file", arguments.get("folder", _AT_WORKING_FOLDER)))
        start = "cwd" if number == _AT_WORKING_FOLDER else f"fd/{number}"
        address = arguments.get("path") or arguments.get("link")
        flags = arguments.get("flags", 0)
        path = (
            os.fsdecode(self._read(address, _LONGEST_PATH).partition(b"\0")[0]) if address else ""
        )
        if not address or (not path and flags & _AT_EMPTY_PATH):
            return self._open(f"{self._folder}/{start}", only_path)
        if "link" in arguments or flags & _AT_NO_FOLLOW:
            how = only_path | os.O_NOFOLLOW
        else:
            how = only_path
        if os.path.isabs(path):
            return self._open(re.sub(_PATH_OF_ITSELF, self._folder, path), how)
        return self._open(path, how, self._open(f"{self._folder}/{start}", only_path))

    def read_times(self, address: int, layout: str) -> bytes | None:
        """Return the two times at an address as `timespec`s, or None, which stands for now."""
        if not address:
            return None
        if layout == "utimbuf":
            accessed, modified = struct.unpack("=2q", self._read(address, 16))
            return struct.pack("=4q", accessed, 0, modified, 0)
        times = list(struct.unpack("=4q", self._read(address, 32)))
        if layout == "timeval":
            times[1::2] = [microseconds * 1000 for microseconds in times[1::2]]
        return struct.pack("=4q", *times)


def _as_c_int(word: int) -> int:
    """Return the signed number in the lower half of a register."""
    return int.from_bytes((word & 0xFFFFFFFF).to_bytes(4, "little"), "little", signed=True)
