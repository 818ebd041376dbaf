"""A shell in a tmux of the test's own, for what a user would see on the screen."""

import contextlib
import os
import shlex
import signal
import sys
import tempfile

from . import PROGRAM, engines, eventually, execute


class Tmux:
    def __init__(self, env=(), columns=100, rows=30):
        self._folder = tempfile.TemporaryDirectory()
        self._base = [engines.program("tmux"), "-uS", f"{self._folder.name}/s", "-f", os.devnull]
        variables = {"LC_ALL": "C.UTF-8", **dict(env)}
        size = ["-x", columns, "-y", rows]
        execute(*self._base, "new-session", "-d", *size, "bash --norc", env=variables)

    def run(self, *arguments, **options):
        return execute(*self._base, *arguments, **options).stdout

    def zsmith(self, *arguments):
        return self.send(shlex.join([sys.executable, str(PROGRAM), *map(str, arguments)]))

    def keys(self, *names):
        self.run("send-keys", *names)
        return self

    def send(self, line):
        return self.keys("-l", line).keys("Enter")

    def kill_program(self):
        """End the program that the shell runs, as a crash would."""
        shell = self.run("display-message", "-p", "#{pane_pid}").strip()
        os.kill(int(execute("pgrep", "-P", shell).stdout), signal.SIGKILL)
        return self.expect("Killed")

    def paste(self, text):
        self.run("load-buffer", "-", input=text), self.run("paste-buffer", "-p")
        return self

    def screen(self, *options):
        return self.run("capture-pane", "-pJ", "-S", "-", *options)

    def expect(self, text, times=1):
        try:
            eventually(lambda: (now := self.screen()).count(text) >= times or "Traceback" in now)
            assert "Traceback" not in self.screen()
        except AssertionError:
            raise AssertionError(f"no {text!r} in:\n{self.screen().rstrip()}") from None
        return self

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.expect("bash")
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.run("kill-server")
        self._folder.cleanup()
