"""One browser and the DevTools protocol, over a pipe: no port is open for others to use."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from zsmith import (
    POLL_SECONDS,
    Config,
    Json,
    Launch,
    ToolError,
    check_cancelled,
    child_environment,
    end_process_group,
    one_line,
    readable,
    remove_tree,
)

PROGRAMS = (
    "google-chrome",
    "google-chrome-stable",
    "chromium",
    "chromium-browser",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
FLAGS = """
    --remote-debugging-pipe
    --no-first-run
    --no-default-browser-check
    --window-size=1280,900
    --disable-background-networking
    --disable-component-update
    --disable-sync
    --disable-quic
    --password-store=basic
    --use-mock-keychain
    --disable-dev-shm-usage
"""
ON_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >&2'  # it reads descriptor 3, and writes to 4
CALL_SECONDS = 10
START_SECONDS = 60
MOST_MESSAGE_BYTES = 64_000_000
READ_BYTES = 1 << 20
LOG_TAIL_BYTES = 400


def browser_program(config: Config) -> str | None:
    """Return the path of the browser that the tools would start, if there is one."""
    named = os.path.expanduser(config.text("browser.command"))
    candidates = [named] if named else PROGRAMS
    return next(filter(None, map(shutil.which, candidates)), None)


class NoAnswer(ToolError):
    """The browser let a call's time run out."""


class MessageSplitter:
    """Cuts the browser's output into messages. Each is JSON that ends in a NUL."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> Iterator[Json]:
        """Yield the messages that are now complete, and skip any that is not a JSON object."""
        *ends, rest = data.split(b"\0")
        for end in ends:
            whole = self._unfinished + end
            self._unfinished = bytearray()
            with contextlib.suppress(ValueError, RecursionError):
                message = json.loads(whole)
                if isinstance(message, dict):
                    yield message
        self._unfinished += rest
        if len(self._unfinished) > MOST_MESSAGE_BYTES:
            self._unfinished = bytearray()
            raise ToolError("The browser's answer is larger than 64 MB. Ask for less.")


class Browser:
    """A Chromium process. The tools start it at their first call, and again if it was closed."""

    def __init__(self, config: Config) -> None:
        self.current_tab = ""
        self._config = config
        self._process: subprocess.Popen[bytes] | None = None
        self._ids = itertools.count(1)
        self._cleanup = contextlib.ExitStack()

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Start the browser with a new profile, after closing any earlier one."""
        self.close()
        profile = tempfile.mkdtemp(prefix="zsmith-browser-")
        self._cleanup.callback(remove_tree, profile)
        self._log = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        command = ["/bin/sh", "-c", ON_PIPES, "sh", *self._command(profile)]
        launch = Launch(command, child_environment(self._config))
        self._process = launch.start(subprocess.PIPE, subprocess.PIPE, self._log)
        self._cleanup.enter_context(self._process)
        self._cleanup.callback(end_process_group, self._process)
        self._splitter = MessageSplitter()
        self._sessions: dict[str, str] = {}
        self.call("Browser.setDownloadBehavior", {"behavior": "deny"}, seconds=START_SECONDS)

    def _command(self, profile: str) -> list[str]:
        program = browser_program(self._config)
        if not program:
            raise ToolError("Found no Chrome or Chromium. Install one, or set browser.command.")
        command = [program, *FLAGS.split(), f"--user-data-dir={profile}"]
        if not _has_screen():
            command.append("--headless")
        if os.geteuid() == 0:
            command.append("--no-sandbox")  # as root it would not start
        return [*command, "about:blank"]

    def tabs(self) -> list[Json]:
        if not self.is_running:
            return []
        targets = self.call("Target.getTargets", {})["targetInfos"]
        return [target for target in targets if target["type"] == "page"]

    def in_tab(self, tab: str, method: str, **parameters: object) -> Json:
        """Call a method in a tab, and attach to the tab first if need be."""
        if tab not in self._sessions:
            attached = self.call("Target.attachToTarget", {"targetId": tab, "flatten": True})
            self._sessions[tab] = attached["sessionId"]
            self.call("Page.enable", {}, self._sessions[tab])
        return self.call(method, parameters, self._sessions[tab])

    def call(
        self, method: str, parameters: Json, session: str = "", seconds: float = CALL_SECONDS
    ) -> Json:
        """Call a DevTools method, and return its result. Raises NoAnswer after `seconds`."""
        call_id = self._send(method, parameters, session)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for message in self._receive():
                if message.get("id") != call_id:
                    continue
                if "error" in message:
                    raise ToolError(f"The browser refused: {message['error'].get('message')}.")
                return dict(message["result"])
        raise NoAnswer(f"The browser did not answer within {seconds:g} s.")

    def _send(self, method: str, parameters: Json, session: str) -> int:
        """Send a call, and return the id that its answer will have."""
        assert self._process and self._process.stdin
        message: Json = {"id": next(self._ids), "method": method, "params": parameters}
        if session:
            message["sessionId"] = session
        with contextlib.suppress(BrokenPipeError):  # the next read says why
            self._process.stdin.write(json.dumps(message).encode() + b"\0")
            self._process.stdin.flush()
        return int(message["id"])

    def _receive(self) -> list[Json]:
        """Return the messages that arrive within one poll, and close any dialog they announce."""
        assert self._process and self._process.stdout
        check_cancelled()
        pipe = self._process.stdout.fileno()
        if not readable([pipe], POLL_SECONDS):
            return []
        data = os.read(pipe, READ_BYTES)
        if not data:
            last_words = self._log_tail()
            self.close()
            raise ToolError(f"The browser has ended. Call browser_open again. {last_words}")
        messages = list(self._splitter.feed(data))
        for message in messages:
            if message.get("method") == "Page.javascriptDialogOpening":  # it would block the tab
                accept = message["params"]["type"] == "beforeunload"
                self._send("Page.handleJavaScriptDialog", {"accept": accept}, message["sessionId"])
        return messages

    def _log_tail(self) -> str:
        size = self._log.seek(0, os.SEEK_END)
        self._log.seek(max(size - LOG_TAIL_BYTES, 0))
        return one_line(self._log.read().decode(errors="replace"), LOG_TAIL_BYTES)

    def close(self) -> None:
        self._process = None
        with contextlib.suppress(BrokenPipeError):
            self._cleanup.close()


def _has_screen() -> bool:
    return sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
