"""The one way to run a program: without keys or a terminal, and bounded in time and output."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .cancel import POLL_SECONDS, CancelToken
from .config import Config
from .text import without_cut_character

if TYPE_CHECKING:
    import subprocess

_SECRET_VARIABLE = r".*_API_KEY|HF_TOKEN|AWS_BEARER_TOKEN_BEDROCK|ZSMITH_.*(TOKEN|HEADERS)"
# Nobody is there to page, edit or type a password. An editor that fails stops an interactive
# rebase, where one that succeeded would let it run unedited.
_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "false"),
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",  # or a script that is stopped takes its output with it
}
_DRAIN_SECONDS = 0.2
_GRACE_SECONDS = 1.0


class Finished(NamedTuple):
    """`output` has stdout and stderr together. `code` is None if the time ran out."""

    output: str
    code: int | None


class BoundedOutput:
    """Keeps the head and the tail of any amount of output."""

    def __init__(self, limit: int) -> None:
        self._head_size, self._tail_size = limit * 3 // 4, limit // 4
        self._head = self._tail = b""
        self._total = 0

    def add(self, data: bytes) -> None:
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._tail_size :]
        self._total += len(data)

    def text(self) -> str:
        lost = self._total - len(self._head) - len(self._tail)
        if not lost:
            return decode_output(self._head + self._tail)
        head = without_cut_character(self._head)
        tail = re.sub(rb"\A[\x80-\xbf]{1,3}", b"", self._tail)
        return decode_output(head + f"\n[... {lost:,} bytes left out ...]\n".encode() + tail)


def decode_output(data: bytes) -> str:
    """UTF-8 if all of it is; else, on Windows, the console's code page."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("oem" if sys.platform == "win32" else "utf-8", "replace")


def child_environment(config: Config | None = None) -> dict[str, str]:
    """Ours, without any model's key."""
    keys = config.given_keys() if config else ()
    named = {config.text(key) for key in keys if config and key.endswith(".api_key_env")}
    named |= {value for name, value in os.environ.items() if name.endswith("_API_KEY_ENV")}
    kept = (name for name in os.environ if name not in named)
    plain = {name: os.environ[name] for name in kept if not re.fullmatch(_SECRET_VARIABLE, name)}
    return {**plain, **_UNATTENDED}


def run_process(
    command: Sequence[str],
    timeout: float | None,
    cancel: CancelToken,
    *,
    limit: int = 65536,
    stdin: bytes = b"",
    environment: Mapping[str, str] | None = None,
) -> Finished:
    """Run until the program exits; what it left in the background goes on. Raises OSError."""
    process = _start_process(command, stdin, environment or child_environment())
    output = BoundedOutput(limit)
    deadline = time.monotonic() + timeout if timeout else float("inf")
    assert process.stdout
    with process.stdout as pipe:
        try:
            _read_until_exit(process, pipe.fileno(), output, deadline, cancel)
        finally:
            code = process.poll()
            if code is None:
                _end_process_group(process)
        # Not until the end of the pipe, which a child in the background may hold for ever.
        drained = time.monotonic() + _DRAIN_SECONDS
        while time.monotonic() < drained and (data := _read_available(pipe.fileno(), 0)):
            output.add(data)
        if _read_available(pipe.fileno(), 0) != b"":
            spare = os.dup(pipe.fileno())
            threading.Thread(
                target=_discard, args=[spare], name="zsmith-drain", daemon=True
            ).start()
    return Finished(output.text(), code)


def _discard(pipe: int) -> None:
    """Keep reading for a job in the background, which a closed pipe would kill."""
    with open(pipe, "rb", buffering=0) as file:
        while file.read(65536):
            time.sleep(0.01)


def _start_process(
    command: Sequence[str], stdin: bytes, environment: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    import subprocess
    import tempfile

    # A file, not a pipe: nothing has to be written while the program runs.
    with tempfile.TemporaryFile() if stdin else open(os.devnull, "r+b") as source:
        if stdin:
            source.write(stdin)
            source.seek(0)
        return subprocess.Popen(
            command,
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,  # its own process group, and no terminal to ask on
        )


def _read_until_exit(
    process: subprocess.Popen[bytes],
    pipe: int,
    output: BoundedOutput,
    deadline: float,
    cancel: CancelToken,
) -> None:
    while process.poll() is None and time.monotonic() < deadline:
        cancel.check()
        data = _read_available(pipe, POLL_SECONDS)
        if data:
            output.add(data)
        elif data is not None:  # the pipe has ended, so the program is about to
            time.sleep(0.001)


def _read_available(pipe: int, wait: float) -> bytes | None:
    """What the pipe holds: empty at its end, and None if nothing came in time."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        with contextlib.suppress(BrokenPipeError):
            if not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0]:
                time.sleep(wait / 5)
                return None
    else:
        import select

        poller = select.poll()
        poller.register(pipe, select.POLLIN)
        if not poller.poll(wait * 1000):
            return None
    return os.read(pipe, 65536)


def _end_process_group(process: subprocess.Popen[bytes]) -> None:
    import signal
    import subprocess

    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
    else:
        try:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(_GRACE_SECONDS)
        finally:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
    process.wait()
