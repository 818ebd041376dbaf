"""A process that ends all that a command has started, where no namespace does so. Linux."""

from __future__ import annotations

import _thread
import contextlib
import os
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from .ports import parents_of_processes

# For prctl.
_SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36

_KEEPER_GRACE_SECONDS = 0.5  # less than zsmith waits before it kills the keeper too
_EXIT_CODE_OF_SIGNALS = 128  # plus the signal's number, as in a shell


class Keeper:
    """Puts a process of ours, the keeper, between zsmith and a command.

    Called between fork and exec, it forks again, and returns only in the new child. The keeper
    stays behind, and adopts every orphan of the command, even one in another session. It kills
    them all when the command ends, when it is told to, or when zsmith dies.

    Args:
        prctl: Calls `prctl` with an option and its value.
        serve: Answers the command's seccomp listener. It runs on a thread of the keeper.
        needed: The descriptors that `serve` needs. The keeper closes all others.
    """

    def __init__(
        self,
        prctl: Callable[[int, int], object],
        serve: Callable[[int], object],
        needed: Sequence[int],
    ) -> None:
        import signal  # now, since a forked child must import nothing
        import socket

        self._signal = signal
        self._socket = socket
        self._serve = serve
        self._needed = needed
        self._prctl = prctl
        self._owner = os.getpid()

    def __call__(self) -> None:
        signal = self._signal
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        self._prctl(_SET_CHILD_SUBREAPER, 1)
        self._prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGHUP)
        if os.getppid() != self._owner:
            os._exit(1)
        self._keepers_end, self._commands_end = self._socket.socketpair()
        command = os.fork()
        if command:
            self._keep(command)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def hand_over(self, listener: int) -> None:
        """In the new child, pass its seccomp listener to the keeper."""
        self._socket.send_fds(self._commands_end, [b"."], [listener])
        os.close(listener)

    def _serve_listener(self) -> None:
        _, listeners, _, _ = self._socket.recv_fds(self._keepers_end, 1, 1)
        for listener in listeners:
            try:
                self._serve(listener)
            finally:  # from here on the calls fail, rather than wait for ever
                os.close(listener)

    def _keep(self, command: int) -> NoReturn:
        """Be the keeper of a command's process, and exit with its code."""
        code = 1
        try:
            kept = {self._keepers_end.fileno(), *self._needed}
            inherited = {int(name) for name in os.listdir("/proc/self/fd")}
            for descriptor in inherited - kept:
                with contextlib.suppress(OSError):  # that of the listing itself is gone
                    os.close(descriptor)
            _thread.start_new_thread(self._serve_listener, ())
            code = self._wait_for(command)
            self._kill_all()
        finally:
            os._exit(code)

    def _wait_for(self, command: int) -> int:
        """Reap children until the command has ended or must be killed. Return its exit code.

        SIGHUP ends the wait at once, and SIGTERM after a time of grace.
        """
        signal = self._signal
        awaited = {signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP}
        deadline = None
        while True:
            child, status = os.waitpid(-1, os.WNOHANG)
            if child == command:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else _EXIT_CODE_OF_SIGNALS - code
            if child:
                continue
            if deadline is None:
                received = signal.sigwait(awaited)
            else:
                arrived = signal.sigtimedwait(awaited, max(deadline - time.monotonic(), 0))
                received = arrived.si_signo if arrived else signal.SIGHUP
            if received == signal.SIGHUP:
                return int(_EXIT_CODE_OF_SIGNALS + signal.SIGKILL)
            if received == signal.SIGTERM and deadline is None:
                deadline = time.monotonic() + _KEEPER_GRACE_SECONDS

    def _kill_all(self) -> None:
        """Kill the children, then theirs as they are adopted, until none is left."""
        with contextlib.suppress(ChildProcessError):
            while True:
                reaped, _ = os.waitpid(-1, os.WNOHANG)
                if not reaped:
                    for child in _own_children():
                        os.kill(child, self._signal.SIGKILL)


def _own_children() -> list[int]:
    return [child for child, parent in parents_of_processes().items() if parent == os.getpid()]
