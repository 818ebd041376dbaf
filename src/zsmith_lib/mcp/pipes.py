"""An MCP server as a child process, with one JSON message on each line."""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections.abc import Mapping, Sequence

from ..base.cancel import CancelToken
from ..base.errors import NetworkError
from ..base.jsondata import Json
from ..base.text import one_line
from ..net.jsonrpc import RpcError, RpcMessage, RpcPipe
from ..system.process import Launch, end_process_group
from .protocol import answer_for_server

_PASSED_VARIABLES = """HOME PATH USER LOGNAME SHELL TERM LANG LC_ALL TMPDIR
APPDATA LOCALAPPDATA USERPROFILE USERNAME SYSTEMROOT SYSTEMDRIVE TEMP PATHEXT"""
_MCP_LOG_TAIL_BYTES = 600  # kept of a server's standard error, to explain why it ended
_MCP_LOG_READ_BYTES = 65536
_MCP_LAST_WORDS_SECONDS = 0.5
_MCP_EXIT_SECONDS = 1


class PipeChannel:
    """Starts a server and talks to it. Any thread may send. A failure is a NetworkError."""

    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str], limit: int, folder: str | None
    ) -> None:
        import shutil
        import subprocess

        self._ending = ""  # why the channel has ended, once it has
        self._log = b""
        self._outbox: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        usual = {name: os.environ[name] for name in _PASSED_VARIABLES.split() if name in os.environ}
        environment = {**usual, **variables}
        program = shutil.which(command[0], path=environment.get("PATH")) or command[0]
        launch = Launch([program, *command[1:]], environment, folder)
        try:
            self._process = launch.start(subprocess.PIPE, subprocess.PIPE, subprocess.PIPE)
        except OSError as error:
            raise NetworkError(f"it cannot be started ({error.strerror})") from None
        assert self._process.stdout and self._process.stdin
        self._pipe = RpcPipe(self._process.stdout, self._process.stdin, limit)
        self._logger = threading.Thread(target=self._keep_log, name="zsmith-mcp", daemon=True)
        self._logger.start()
        for work in (self._read, self._write):
            threading.Thread(target=work, name="zsmith-mcp", daemon=True).start()

    @property
    def is_open(self) -> bool:
        return not self._ending and self._process.poll() is None

    def notify(self, message: Json) -> None:
        self._outbox.put(message)

    def exchange(
        self, message: Json, headers: Json, timeout: float | None, cancel: CancelToken
    ) -> RpcMessage:
        """Send a request, and return its answer. Raises TimeoutError. A pipe has no `headers`."""
        try:
            return self._pipe.ask(message, cancel, timeout, send=self._outbox.put)
        except EOFError:
            self._logger.join(_MCP_LAST_WORDS_SECONDS)
            log = one_line(self._log.decode(errors="replace"), _MCP_LOG_TAIL_BYTES)
            raise NetworkError(f"{self._ending}. {log}".strip(". ")) from None

    def _write(self) -> None:
        """Send what is in the outbox, on a thread of its own: a server that hangs stops reading."""
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin:
            while message := self._outbox.get():
                self._pipe.send(message)

    def _read(self) -> None:
        """Take the server's messages until it ends or sends an overlong one, and then close."""
        assert self._process.stdout
        ending = "it has ended"
        with self._process.stdout:
            for line in self._pipe.lines():
                if line is None:
                    ending = "it sent more than mcp.message.max.bytes"
                    break
                with contextlib.suppress(RpcError):  # whatever is no message is the server's noise
                    self._take(RpcMessage(line.decode(errors="replace")))
            self._ending = ending
        self.close()

    def _take(self, message: RpcMessage) -> None:
        """Answer a request of the server's, or pass an answer to the thread that waits for it."""
        if message.is_request:
            self._outbox.put(answer_for_server(message))
        elif not message.method:
            self._pipe.deliver(message)

    def _keep_log(self) -> None:
        assert self._process.stderr
        with self._process.stderr as pipe:
            while data := os.read(pipe.fileno(), _MCP_LOG_READ_BYTES):
                self._log = (self._log + data)[-_MCP_LOG_TAIL_BYTES:]

    def close(self) -> None:
        """Close the server's input, give it a moment to exit, and then end its process group."""
        import subprocess

        self._ending = self._ending or "it was closed"
        self._pipe.stop_waiting()
        self._outbox.put(None)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_MCP_EXIT_SECONDS)
        end_process_group(self._process)
