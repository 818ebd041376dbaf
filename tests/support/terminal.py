"""A program on a real pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import select
import subprocess
import termios

from . import ROOT, eventually


class Terminal:
    def __init__(self, *command, env=(), stdin=None):
        self.fd, child = pty.openpty()
        self.output = ""
        self.process = subprocess.Popen(
            [str(part) for part in command],
            stdin=stdin or child,
            stdout=child,
            stderr=child,
            env={**os.environ, "TERM": "xterm", "PYTHONPATH": str(ROOT), **dict(env)},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
        )
        os.close(child)

    def read(self):
        with contextlib.suppress(OSError):
            while select.select([self.fd], [], [], 0)[0] and (data := os.read(self.fd, 65536)):
                self.output += data.decode(errors="replace")
        return self.output

    def expect(self, text):
        try:
            eventually(lambda: text in self.read())
        except AssertionError:
            raise AssertionError(f"no {text!r} after {self.output[-600:]!r}") from None
        return self

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def wait(self):
        eventually(lambda: (self.read(), self.process.poll() is not None)[1])
        self.read()
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)
