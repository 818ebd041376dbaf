"""One private loopback network for several commands under bubblewrap."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import TYPE_CHECKING

from ..base.cancel import CancelToken
from ..system.process import Launch, run_process
from .bubblewrap import system_program, under_bubblewrap
from .policy import Policy

if TYPE_CHECKING:
    import socket

_LOOPBACK_TRIAL_SECONDS = 10
_LONGEST_PROCESS_ID = 32  # in bytes, as text
# The program in the namespace. It tells its id, and then hands out a socket of each family that it
# is asked for.
_SOCKET_MAKER = """import os, socket
owner = socket.socket(fileno=0)
owner.send(b"%d" % os.getpid())
while family := owner.recv(1):
    try:
        with socket.socket(family[0]) as made:
            socket.send_fds(owner, [b"."], [made.fileno()])
    except OSError:
        owner.send(b".")"""


class SharedLoopback:
    """Holds a network namespace open, by a process of ours in it that no command can see.

    Attributes:
        entrance: The command line to put before a program's, to run it in that network. It is
            empty if that does not work here.
        process: The id of that process.
    """

    def __init__(self) -> None:
        self.entrance: tuple[str, ...] = ()
        self.process = 0
        self._held = contextlib.ExitStack()
        self._asking = threading.Lock()
        with contextlib.suppress(OSError, ValueError):
            entrance = self._make()
            trial = Launch(["/bin/sh", "-c", ":"], {}, "/")
            trial = under_bubblewrap(trial, Policy({}, network_entrance=entrance))
            if run_process(trial, _LOOPBACK_TRIAL_SECONDS, CancelToken()).code == 0:
                self.entrance = entrance

    def _make(self) -> tuple[str, ...]:
        """Have bwrap make the namespace, and return its entrance."""
        import socket
        import subprocess

        entrance = [system_program("nsenter")]
        # Not by `sys.executable`, which may be a link in the project that a command can replace.
        maker = [os.readlink("/proc/self/exe"), "-I", "-S", "-c", _SOCKET_MAKER]
        command = [system_program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", *maker]
        self._maker, far_end = socket.socketpair()
        launch = Launch(command, {}, "/")
        with far_end:
            process = launch.start(far_end, subprocess.DEVNULL, subprocess.DEVNULL)
        self._held.callback(process.wait)
        self._held.enter_context(self._maker)
        self._held.callback(self._maker.shutdown, socket.SHUT_RDWR)  # a fork may share it
        self.process = int(self._maker.recv(_LONGEST_PROCESS_ID))
        for kind in ("user", "net"):
            path = f"/proc/{self.process}/ns/{kind}"
            if not os.path.samefile(path, f"/proc/self/ns/{kind}"):
                descriptor = os.open(path, os.O_RDONLY)
                self._held.callback(os.close, descriptor)
                entrance.append(f"--{kind}=/proc/{os.getpid()}/fd/{descriptor}")
            elif kind == "net":
                raise OSError(0, "bwrap made no network of its own")
        return (*entrance, "--preserve-credentials", "--")

    def new_socket(self, family: int) -> socket.socket:
        """Return a TCP socket that belongs to this network. Raises OSError."""
        import socket

        with self._asking:
            self._maker.send(bytes([family]))
            _, descriptors, _, _ = socket.recv_fds(self._maker, 1, 1)
        if not descriptors:
            raise OSError(0, "the sandbox has no such network")
        return socket.socket(fileno=descriptors[0])

    def close(self) -> None:
        self.entrance = ()
        self._held.close()
