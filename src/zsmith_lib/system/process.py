"""The one way to run a program: without keys or a terminal, and bounded in time and output."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..base.cancel import POLL_SECONDS, CancelToken, do_nothing
from ..base.records import Record
from ..base.text import without_cut_character

if TYPE_CHECKING:
    import subprocess

_DRAIN_SECONDS = 0.2
_GRACE_SECONDS = 1.0
_TASKKILL_SECONDS = 10
_EXIT_POLL_SECONDS = 0.001  # a program whose pipes have all ended is about to end too
_DISCARD_PAUSE_SECONDS = 0.01
_LEADING_CONTINUATION_BYTES = rb"\A[\x80-\xbf]{1,3}"  # the rest of a cut UTF-8 character
PIPE_READ_BYTES = 65536


class Finished(Record):
    """What a program has left.

    Attributes:
        output: Its stdout, and its stderr too unless that was kept apart.
        code: Its exit code, or None if the time ran out.
        errors: Its stderr, if that was kept apart.
    """

    output: str
    code: int | None
    errors: str = ""


class Launch(Record):
    """A program and its surroundings.

    Attributes:
        prepare: Runs in the child before the program, so it may only call the OS.
        renewed: Gets what a failed start has printed, and may return a launch to try instead.
    """

    command: Sequence[str]
    environment: Mapping[str, str]
    folder: str | None = None
    prepare: Callable[[], object] | None = None
    on_terminal: bool = False
    renewed: Callable[[str], Launch | None] = do_nothing

    def start(self, stdin: Any, stdout: Any, stderr: Any) -> subprocess.Popen[bytes]:
        """Start the program on these streams. Any failure is an OSError."""
        import subprocess

        try:
            return subprocess.Popen(
                self.command,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=self.folder,
                env=self.environment,
                preexec_fn=self.prepare,
                start_new_session=True,  # its own process group, and no terminal to ask on
            )
        except (ValueError, subprocess.SubprocessError) as error:  # a NUL, or `prepare` failed
            raise OSError(0, str(error)) from None


def shell_command(line: str) -> Sequence[str]:
    """Return the command that runs a line of the user's in the system's shell."""
    if sys.platform == "win32":  # one text, since cmd does not read quotes as Popen writes them
        return f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{line}"'
    return ["/bin/sh", "-c", line]


class BoundedOutput:
    """Keeps the head and the tail of any amount of output."""

    def __init__(self, limit: int) -> None:
        self._head_size = limit * 3 // 4
        self._tail_size = limit // 4
        self._head = b""
        self._tail = b""
        self._total = 0

    def add(self, data: bytes) -> None:
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._tail_size :]
        self._total += len(data)

    @property
    def lost(self) -> int:
        """How many bytes were dropped between the head and the tail."""
        return self._total - len(self._head) - len(self._tail)

    def last(self, size: int) -> str:
        """Return the last `size` bytes that are kept, as text."""
        ending = self._head[-size:] + self._tail[-size:]
        return decode_output(ending[-size:])

    def text(self) -> str:
        """Return all that is kept, with a remark where something was dropped."""
        lost = self.lost
        if not lost:
            return decode_output(self._head + self._tail)
        head = without_cut_character(self._head)
        gap = f"\n[... {lost:,} bytes left out ...]\n".encode()
        tail = re.sub(_LEADING_CONTINUATION_BYTES, b"", self._tail)
        return decode_output(head + gap + tail)


def decode_output(data: bytes) -> str:
    """Decode output as UTF-8 if all of it is that; else, on Windows, by the console's code page."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("oem" if sys.platform == "win32" else "utf-8", "replace")


def run_process(
    launch: Launch,
    timeout: float | None,
    cancel: CancelToken,
    *,
    limit: int = 65536,
    stdin: bytes = b"",
    errors_apart: bool = False,
    end_leftovers: bool = False,
    overflow: Exception | None = None,
    share: Callable[[BoundedOutput], object] = do_nothing,
) -> Finished:
    """Run until the program exits. What it left in the background goes on, unless `end_leftovers`.

    Raises OSError, and `overflow`, if one is given, for more output than `limit`. `share` gets
    the output while it still grows.
    """
    process = _start_process(launch, stdin, errors_apart)
    deadline = time.monotonic() + timeout if timeout else float("inf")
    output = BoundedOutput(limit)
    errors = BoundedOutput(limit)
    with contextlib.ExitStack() as stack:
        unended: dict[int, BoundedOutput] = {}
        for pipe, kept in ((process.stdout, output), (process.stderr, errors)):
            if pipe:
                stack.enter_context(pipe)
                unended[pipe.fileno()] = kept
        share(output)
        try:
            while process.poll() is None and time.monotonic() < deadline:
                cancel.check()
                _read_pipes(unended, POLL_SECONDS)
                if overflow and (output.lost or errors.lost):
                    raise overflow
        finally:
            code = process.poll()
            if code is None or end_leftovers:
                end_process_group(process)
        _drain(unended)
    if overflow and output.lost:
        raise overflow
    finished = Finished(output.text(), code, errors.text())
    renewed = launch.renewed(finished.errors or finished.output) if code == 1 else None
    if not renewed:
        return finished
    return run_process(
        renewed,
        timeout,
        cancel,
        limit=limit,
        stdin=stdin,
        errors_apart=errors_apart,
        end_leftovers=end_leftovers,
        overflow=overflow,
        share=share,
    )


def _drain(unended: dict[int, BoundedOutput]) -> None:
    """Read what the pipes still hold after the program has ended.

    This does not wait for the end of a pipe, which a child in the background may hold for ever.
    """
    deadline = time.monotonic() + _DRAIN_SECONDS
    while unended and time.monotonic() < deadline:
        if not _read_pipes(unended, 0):
            break
    for pipe in unended:
        spare = os.dup(pipe)
        threading.Thread(target=_discard, args=[spare], name="zsmith-drain", daemon=True).start()


def _discard(pipe: int) -> None:
    """Keep reading for a job in the background, which a closed pipe would kill."""
    with open(pipe, "rb", buffering=0) as file:
        while file.read(PIPE_READ_BYTES):
            time.sleep(_DISCARD_PAUSE_SECONDS)


def _start_process(launch: Launch, stdin: bytes, errors_apart: bool) -> subprocess.Popen[bytes]:
    import subprocess
    import tempfile

    # A file, not a pipe: nothing has to be written while the program runs.
    with tempfile.TemporaryFile() if stdin else open(os.devnull, "r+b") as source:
        if stdin:
            source.write(stdin)
            source.seek(0)
        errors = subprocess.PIPE if errors_apart else subprocess.STDOUT
        return launch.start(source, subprocess.PIPE, errors)


def _read_pipes(unended: dict[int, BoundedOutput], wait: float) -> bool:
    """Take what the pipes hold, forget those that have ended, and say whether any was ready."""
    ready = readable(list(unended), wait if unended else _EXIT_POLL_SECONDS)
    for pipe in ready:
        data = os.read(pipe, PIPE_READ_BYTES)
        if data:
            unended[pipe].add(data)
        else:
            del unended[pipe]
    return bool(ready)


def readable(pipes: Sequence[int], wait: float) -> list[int]:
    """Return the pipes that hold something or have ended, after at most `wait` seconds."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        for pipe in pipes:
            try:
                if _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0]:
                    return [pipe]
            except BrokenPipeError:
                return [pipe]
        time.sleep(wait / 5)
        return []
    import select

    if sys.platform == "darwin":  # its poll does not take terminals
        return select.select(pipes, [], [], wait)[0]
    poller = select.poll()  # `select` cannot take descriptors past 1023
    for pipe in pipes:
        poller.register(pipe, select.POLLIN)
    return [pipe for pipe, _ in poller.poll(wait * 1000)]


def end_process_group(process: subprocess.Popen[bytes]) -> None:
    """End a program and its process group, by force if asking does not do it, and reap it."""
    import signal
    import subprocess

    if sys.platform == "win32":
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            whole_tree = ["taskkill", "/T", "/F", "/PID", str(process.pid)]
            subprocess.run(whole_tree, capture_output=True, timeout=_TASKKILL_SECONDS)
        process.kill()  # in case that has failed
    else:
        try:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(_GRACE_SECONDS)
        finally:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
    process.wait()
