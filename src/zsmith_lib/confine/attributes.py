"""Changes to a file's mode, owner and times, which Landlock does not govern.

A seccomp filter hands each such system call to a process outside the sandbox. That process finds
the file, and makes the change itself if the command may write there. So a command cannot swap the
path between the check and the change.
"""

from __future__ import annotations

import errno
import functools
import os
import re
import struct

from ..base.files import is_inside
from ..base.records import Record
from .policy import Policy
from .supervisor import CallHandler, SupervisedCall, as_c_int

_AT_WORKING_FOLDER = -100
_AT_NO_FOLLOW = 0x100
_AT_EMPTY_PATH = 0x1000
_LONGEST_PATH = 4096
_PERMISSION_BITS = 0o7777
# `/proc/self/...` and `/dev/fd/...` mean the caller's own, and would lead to the supervisor's.
_PATH_OF_ITSELF = r"^/proc/(self|thread-self)(?=/)|^/dev(?=/fd/)"


class AttributeCall(Record):
    """Describes one of the system calls that change a file's attributes.

    Attributes:
        change: "mode", "owner", or the C type in which it gives times.
        arguments: A word for the role of each: "folder" or "file" (descriptors), "path", "link" (a
            path that is not followed), "value" or "flags".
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


class AttributeChanges:
    """Changes attributes on one command's behalf. `handlers` has a function for each call."""

    def __init__(self, policy: Policy) -> None:
        import ctypes

        self._writable = policy.writable()
        self._utimensat = ctypes.CDLL(None, use_errno=True).utimensat
        self._last_errno = ctypes.get_errno
        self.handlers: dict[int, CallHandler] = {
            number: functools.partial(self._perform, kind)
            for number, kind in ATTRIBUTE_CALLS[os.uname().machine].items()
        }

    def _perform(self, kind: AttributeCall, call: SupervisedCall) -> None:
        """Make one call's change. Raises OSError, also if the command may not write there."""
        roles = kind.arguments.split()
        values = [argument for role, argument in zip(roles, call.arguments) if role == "value"]
        descriptor = _opened_target(call, dict(zip(roles, call.arguments)))
        # This path leads to the very file that was opened, also if that is a link.
        file = f"/proc/self/fd/{descriptor}"
        real = os.readlink(file)
        if not any(is_inside(real, place) for place in self._writable):
            raise OSError(errno.EPERM, "outside the writable places")
        if kind.change == "mode":
            os.chmod(file, values[0] & _PERMISSION_BITS)
        elif kind.change == "owner":
            os.chown(file, *map(as_c_int, values))
        else:
            times = _times_at(call, values[0], kind.change)
            if self._utimensat(_AT_WORKING_FOLDER, file.encode(), times, 0):
                raise OSError(self._last_errno(), "utimensat")


def _opened_target(call: SupervisedCall, arguments: dict[str, int]) -> int:
    """Return a descriptor of the file that a call's arguments name."""
    only_path = getattr(os, "O_PATH", 0)
    number = _AT_WORKING_FOLDER
    if "file" in arguments:
        number = as_c_int(arguments["file"])
    elif "folder" in arguments:
        number = as_c_int(arguments["folder"])
    start = f"{call.folder}/cwd" if number == _AT_WORKING_FOLDER else f"{call.folder}/fd/{number}"
    address = arguments.get("path") or arguments.get("link")
    if not address:
        return call.open(start, only_path)
    encoded, _, _ = call.read(address, _LONGEST_PATH).partition(b"\0")
    path = os.fsdecode(encoded)
    flags = arguments.get("flags", 0)
    if not path and flags & _AT_EMPTY_PATH:
        return call.open(start, only_path)
    how = only_path
    if "link" in arguments or flags & _AT_NO_FOLLOW:
        how |= os.O_NOFOLLOW
    if os.path.isabs(path):
        return call.open(re.sub(_PATH_OF_ITSELF, call.folder, path), how)
    return call.open(path, how, call.open(start, only_path))


def _times_at(call: SupervisedCall, address: int, layout: str) -> bytes | None:
    """Return the two times at an address as `timespec`s, or None, which stands for now."""
    if not address:
        return None
    if layout == "utimbuf":
        accessed, modified = struct.unpack("=2q", call.read(address, 16))
        return struct.pack("=4q", accessed, 0, modified, 0)
    accessed, accessed_part, modified, modified_part = struct.unpack("=4q", call.read(address, 32))
    if layout == "timeval":
        accessed_part *= 1000  # from microseconds to nanoseconds
        modified_part *= 1000
    return struct.pack("=4q", accessed, accessed_part, modified, modified_part)
