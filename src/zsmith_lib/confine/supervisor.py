"""Answering the system calls that a seccomp filter hands to a process outside the sandbox.

That process is a fork of ours, so it imports nothing.
"""

from __future__ import annotations

import _thread
import contextlib
import errno
import os
import struct
from collections.abc import Callable, Mapping
from typing import Any

# Requests to the listener, and the kernel's `seccomp_notif` and `seccomp_notif_resp`.
_RECEIVE_NOTIFICATION = 0xC0502100
_SEND_RESPONSE = 0xC0182101
_CHECK_NOTIFICATION = 0x40082102
_NOTIFICATION_LAYOUT = "=QIIiIQ6Q"
_RESPONSE_LAYOUT = "=QqiI"
_LET_THE_CALL_GO_ON = 1


class SupervisedCall:
    """One system call, whose caller waits for the answer.

    Attributes:
        folder: The caller's folder in /proc.
        arguments: The values of the call's six registers.
    """

    def __init__(self, thread: int, arguments: list[int], opened: contextlib.ExitStack) -> None:
        self.folder = f"/proc/{thread}"
        self.arguments = arguments
        self._opened = opened

    def held(self, descriptor: int) -> int:
        """Return a descriptor, and have it closed once the call is handled."""
        self._opened.callback(os.close, descriptor)
        return descriptor

    def open(self, path: str, flags: int, start: int | None = None) -> int:
        return self.held(os.open(path, flags, dir_fd=start))

    def read(self, address: int, size: int) -> bytes:
        """Return a copy of some of the caller's memory, which it can no longer change."""
        return os.pread(self.open(f"{self.folder}/mem", os.O_RDONLY), size, address)


class LeftToTheKernel(Exception):
    """The call goes on in the sandbox. Its arguments may have changed by then."""


# Makes a call on the command's behalf. Raises OSError to fail it, or LeftToTheKernel.
CallHandler = Callable[[SupervisedCall], object]


class CallSupervisor:
    """Answers one command's system calls, each by the handler that has its number."""

    def __init__(self, handlers: Mapping[int, CallHandler]) -> None:
        import fcntl

        self._handlers = handlers
        self._ioctl: Callable[..., Any] = fcntl.ioctl

    def serve(self, listener: int) -> None:
        """Answer the calls that come to a seccomp listener, until this process ends."""
        while True:
            notification = bytearray(struct.calcsize(_NOTIFICATION_LAYOUT))
            try:
                self._ioctl(listener, _RECEIVE_NOTIFICATION, notification)
            except (FileNotFoundError, InterruptedError):  # its caller has gone meanwhile
                continue
            _thread.start_new_thread(self._answer, (listener, notification))  # `connect` may wait

    def _answer(self, listener: int, notification: bytearray) -> None:
        fields = struct.unpack(_NOTIFICATION_LAYOUT, notification)
        call_id, thread, _, number, _, _, *arguments = fields
        error = 0
        flags = 0
        try:
            with contextlib.ExitStack() as opened:
                self._ioctl(listener, _CHECK_NOTIFICATION, struct.pack("=Q", call_id))
                self._handlers[number](SupervisedCall(thread, arguments, opened))
        except LeftToTheKernel:
            flags = _LET_THE_CALL_GO_ON
        except Exception as failure:  # whatever it is, the caller must not wait for ever
            error = getattr(failure, "errno", None) or errno.EINVAL
        with contextlib.suppress(OSError):
            response = struct.pack(_RESPONSE_LAYOUT, call_id, 0, -error, flags)
            self._ioctl(listener, _SEND_RESPONSE, response)


def as_c_int(word: int) -> int:
    """Return the signed number in the lower half of a register."""
    return int.from_bytes((word & 0xFFFFFFFF).to_bytes(4, "little"), "little", signed=True)
