"""One private loopback network for several commands under bubblewrap."""

from __future__ import annotations

import contextlib
import os

from ..base.cancel import CancelToken
from ..system.process import Launch, run_process
from .bubblewrap import system_program, under_bubblewrap
from .policy import Policy

_LOOPBACK_TRIAL_SECONDS = 10


class SharedLoopback:
    """Holds a network namespace open.

    `entrance` has the words that run a program in it, or none if that does not work here.
    """

    def __init__(self) -> None:
        self.entrance: tuple[str, ...] = ()
        self._held = contextlib.ExitStack()
        with contextlib.suppress(OSError, ValueError):
            entrance = self._make()
            trial = Launch(["/bin/sh", "-c", ":"], {}, "/")
            trial = under_bubblewrap(trial, Policy({}, network_entrance=entrance))
            if run_process(trial, _LOOPBACK_TRIAL_SECONDS, CancelToken()).code == 0:
                self.entrance = entrance

    def _make(self) -> tuple[str, ...]:
        """Have bwrap make the namespace. Our descriptors keep it once that process has gone."""
        import subprocess

        entrance = [system_program("nsenter")]
        waiting = ["/bin/sh", "-c", "echo $$; read line"]
        command = [system_program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", *waiting]
        pipe = subprocess.PIPE
        with Launch(command, {}, "/").start(pipe, pipe, subprocess.DEVNULL) as maker:
            assert maker.stdout
            inside = int(maker.stdout.readline())
            for kind in ("user", "net"):
                path = f"/proc/{inside}/ns/{kind}"
                if not os.path.samefile(path, f"/proc/self/ns/{kind}"):
                    descriptor = os.open(path, os.O_RDONLY)
                    self._held.callback(os.close, descriptor)
                    entrance.append(f"--{kind}=/proc/{os.getpid()}/fd/{descriptor}")
                elif kind == "net":
                    raise OSError(0, "bwrap made no network of its own")
        return (*entrance, "--preserve-credentials", "--")

    def close(self) -> None:
        self.entrance = ()
        self._held.close()
