"""One session in the daemon: its record, and its process on a terminal."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import struct
import threading
import time
from collections.abc import Mapping, Sequence

from zsmith import (
    CancelToken,
    Json,
    Launch,
    TerminalProcess,
    child_environment,
    names_in,
    one_line,
    without_terminal_codes,
)

from .harnesses import CODE
from .logs import EventFile, Scrollback
from .records import store
from .wire import SESSION_VARIABLE, FleetError, Line, fleet_path, own_program

ENDED = ("done", "errored")
# For so long a program must be silent to count as waiting. A shell also says whether it has a job.
QUIET_SECONDS = {"shell": 0.5}
USUAL_QUIET_SECONDS = 5.0
PRIVATE = ("command", "settings", "inbox", "queued", "loops", "is_headless", "has_keys")


class Session:
    """Its record changes only under `lock`, which all sessions share."""

    def __init__(self, record: Json, lock: threading.RLock) -> None:
        self.record, self._lock = record, lock
        self.id: str = record["id"]
        self.is_code: bool = record["harness"] == CODE
        self.events = EventFile(self.path("events.jsonl"))
        # The coding agent's screen is mostly its spinner, and its events say all the rest.
        self.scrollback = Scrollback(None if self.is_code else self.path("output.log"))
        self.terminal: TerminalProcess | None = None
        self.environment: Mapping[str, str] = os.environ
        self._link: Line | None = None
        self._handed_over, self._last_input, self._ending = 0, 0.0, ""

    def path(self, name: str = "") -> str:
        return fleet_path("sessions", self.id, name)

    def update(self, **fields: object) -> None:
        with self._lock:
            if fields.get("state", self.record["state"]) != self.record["state"]:
                self.events.add("status", text=fields["state"])
            self.record.update(fields, updated=time.time())
            store(self.path("session.json"), "session", self.record)

    def summary(self) -> Json:
        shown = {key: value for key, value in self.record.items() if key not in PRIVATE}
        last = max(self.record["updated"], 0 if self.is_code else self.scrollback.last_time)
        return {**shown, "state": self._state(), "updated": last, "events": self.events.count}

    def _state(self) -> str:
        state, terminal = str(self.record["state"]), self.terminal
        if self.is_code or state != "running" or self.record["is_headless"] or not terminal:
            return state
        quiet = time.time() - max(self.scrollback.last_time, self._last_input)
        has_job = self.record["harness"] == "shell" and terminal.has_other_foreground()
        enough = QUIET_SECONDS.get(self.record["harness"], USUAL_QUIET_SECONDS)
        return "awaiting_input" if quiet > enough and not has_job else state

    def start(self, first_arguments: Sequence[str] = ()) -> None:
        record, command = self.record, [*self.record["command"], *first_arguments]
        if self.is_code:
            command = [*own_program("main"), "code", "--mode", record["mode"]]
            command += [f"-D{key}={value}" for key, value in record["settings"].items()]
        given = self.environment if record["has_keys"] else child_environment()
        variables = {**given, "TERM": "xterm-256color", SESSION_VARIABLE: self.id}
        variables["ZSMITH_HOME"] = os.path.dirname(fleet_path())
        self._ending, self._handed_over, self._last_input = "", 0, time.time()
        try:
            launch = Launch(command, variables, record["cwd"])
            with self._lock:
                self.terminal = TerminalProcess(launch, self.scrollback.add, on_end=self._ended)
                self.update(state="pending" if self.is_code else "running", approval=None, error="")
        except OSError as error:
            problem = f"Cannot start {command[0]} in {record['cwd']}: {error.strerror}."
            self.update(state="errored", error=problem)
            raise FleetError(problem) from None
        self.deliver()

    def _ended(self) -> None:
        end_marked_processes(self.id)
        with self._lock, contextlib.suppress(OSError):
            code = self.terminal.process.returncode if self.terminal else 0
            state = self._ending or ("errored" if code else "done")
            last_words = f"It ended with exit code {code}. {self.output()[-500:]}".strip()
            self.terminal = self._link = None
            self.update(state=state, approval=None, error=last_words if state == "errored" else "")

    def end(self, state: str, at_once: bool = False) -> None:
        """Not under the lock, which its last update needs."""
        self._ending = state
        if terminal := self.terminal:
            with contextlib.suppress(OSError):
                os.killpg(terminal.process.pid, signal.SIGKILL if at_once else signal.SIGHUP)
            terminal.ended.wait(5)
            terminal.close()

    def output(self) -> str:
        return without_terminal_codes(self.scrollback.since(0)[0].decode(errors="replace"))

    def send(self, text: str) -> None:
        """A coding session that has ended goes on from its conversation."""
        if not (self.terminal or self.is_code):
            raise FleetError(f"The session {self.id} has ended. Start a new one.")
        with self._lock:
            title = self.record["title"] or (one_line(text, 60) if self.is_code else "")
            self.update(inbox=[*self.record["inbox"], text], title=title)
            if not self.terminal:
                self.start()
        self.deliver()

    def waiting(self) -> list[str]:
        """The prompts that no model has read: those that the coding agent holds, then ours."""
        return [*self.record.get("queued", ()), *self.record["inbox"]]

    def take_back(self) -> None:
        """When the daemon ends or has crashed: note a turn that is cut off, and lose no prompt."""
        with self._lock:
            if self.is_code and (self.record["state"] == "running" or self.record["approval"]):
                self.events.add("notice", text="The daemon ended during this turn.")
            self._link = None
            self.update(inbox=self.waiting(), queued=[], state="paused", approval=None)

    def deliver(self) -> None:
        if self.is_code:
            self._hand_over_inbox()
        else:
            self._type_inbox()

    def _hand_over_inbox(self) -> None:
        with self._lock:
            if self._link and (texts := self.record["inbox"]):
                self._handed_over += len(texts)
                self.update(inbox=[], queued=self.waiting(), state="running")
                for text in texts:
                    self.tell(input=text)

    def _type_inbox(self) -> None:
        with self._lock:
            if texts := self.record["inbox"]:
                self.update(inbox=[], state="running")
        for text in texts:
            self.events.add("message", role="user", text=text)
            self.type(text.encode(errors="replace"))
            time.sleep(0.05)  # with the text, many programs would take Enter as part of a paste
            self.type(b"\r")

    def type(self, keys: bytes) -> None:
        self._last_input, terminal = time.time(), self.terminal
        if not terminal or terminal.write(keys, time.monotonic() + 5, CancelToken()):
            raise FleetError(f"The session {self.id} has ended, or takes no input now.")

    def tell(self, **message: object) -> None:
        """To the coding agent, beside its terminal."""
        with self._lock, contextlib.suppress(OSError):
            if self._link:
                self._link.send(message)

    def listen(self, link: Line) -> None:
        """Until the coding agent ends."""
        link.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 2, 0))
        self._link = link
        self.deliver()
        for message in link:
            with self._lock:
                if "event" in message:
                    self.events.add(**message["event"])
                elif self._link is link:
                    if message.pop("taken") < self._handed_over:  # it has yet to see a prompt
                        message.update(state="running", queued=self.record.get("queued", []))
                    self.update(**message)


def end_marked_processes(session: str) -> None:
    """On Linux, also those that left its process group, or outlived a daemon that was killed."""
    mark = f"\0{SESSION_VARIABLE}={session}\0".encode()
    for number in filter(str.isdigit, names_in("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{number}/environ", "rb") as file:
            if mark in b"\0" + file.read():
                os.kill(int(number), signal.SIGKILL)
