"""A conversation's file: JSON Lines, a format line first, then each step as it happens."""

from __future__ import annotations

import contextlib
import json
import os
import re
import threading
from collections.abc import Callable
from typing import BinaryIO

from ..base.errors import MALFORMED, ConfigError, ZsmithError
from ..base.files import lock_file, open_for_append, open_regular_file, unlock_file
from ..base.jsondata import Json, dump_json, well_formed_json
from ..base.text import text_digest
from ..config.config import Config
from ..system.formats import has_format, warn_of_damage

SESSION_FORMAT = {"format": "zsmith-session", "version": 1}
_SESSION_ID = r"\w[\w.@-]{0,127}"  # an id that can be a file's name as it is
_READABLE_ID_CHARACTERS = 40
_ID_DIGEST_DIGITS = 32
_LONGEST_SESSION_ID = 1000
_LONGEST_SESSION_HEADER = 1000
_FRESH_START = b'\n{"step":"replace","checksum":'  # such a step holds all that is still needed


def session_path(config: Config, session_id: object) -> str:
    """Return a session's file. An id that is no plain name becomes one, with a digest."""
    if not _is_session_id(session_id):
        raise ConfigError(
            f"{session_id!r:.80} cannot be a session's id. Give a number, a UUID, or a text on one "
            "line of up to 1,000 characters."
        )
    name = str(session_id)
    if not re.fullmatch(_SESSION_ID, name, re.ASCII):
        readable_part = re.sub(r"[^A-Za-z0-9]", "_", name[:_READABLE_ID_CHARACTERS])
        digest = text_digest(name)[:_ID_DIGEST_DIGITS]
        name = f"{readable_part}~{digest}"
    return config.agent_path("sessions", name + ".jsonl")


def _is_session_id(value: object) -> bool:
    if isinstance(value, bool):
        return False
    is_uuid = type(value).__name__ == "UUID"  # by name, to spare importing its module
    if not is_uuid and not isinstance(value, (int, str)):
        return False
    text = str(value)
    if not text.strip() or len(text) > _LONGEST_SESSION_ID:
        return False
    return text.isprintable()


class SessionFile:
    """A conversation's open file. Opening it passes the stored steps that still count to `replay`.

    It is only ever appended to, and by one agent at a time: the lock is held until `close`.
    """

    def __init__(self, path: str, replay: Callable[[Json], None]) -> None:
        self._path = path
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._line_is_open = False  # the file may end in the middle of a line
        try:
            self._file: BinaryIO = open_for_append(path)
        except OSError as error:
            raise ConfigError(
                f"Cannot open {path}: {error.strerror}. Check its permissions."
            ) from None
        try:
            self._take_over(replay)
        except BaseException:
            self.close()
            raise

    def _take_over(self, replay: Callable[[Json], None]) -> None:
        """Lock the file, and then either begin it or replay what it holds."""
        if not lock_file(self._file, wait=False):
            raise ConfigError(
                f"The session {self._path} is in use by another agent or process. Close that one, "
                "or choose another id."
            )
        with open_regular_file(self._path) as file:
            opening = file.readline(_LONGEST_SESSION_HEADER)
            header = (dump_json(SESSION_FORMAT) + "\n").encode()
            if opening != header and header.startswith(opening):
                self._file.truncate(0)  # it is new, or was cut off within its first line
                self.append(SESSION_FORMAT)
            elif has_format(opening, SESSION_FORMAT, self._path):
                self._replay(file, replay)
            else:
                raise ConfigError(f"{self._path} is not a session. Move it, or choose another id.")

    def _replay(self, file: BinaryIO, replay: Callable[[Json], None]) -> None:
        """Replay the steps from the last fresh start on, and warn of any that are damaged."""
        damaged = 0
        if end := _replay_fresh_start(self._path, replay):
            file.seek(end)
        for line in file:
            self._line_is_open = not line.endswith(b"\n")
            try:
                if line.strip():
                    replay(_stored_step(line))
            except MALFORMED:
                damaged += 1
        warn_of_damage(damaged, self._path)

    def append(self, step: Json) -> None:
        """Store a step. If that fails, so does the run: going on could run a tool twice."""
        with self._lock:
            line = dump_json(step) + "\n"
            if self._line_is_open:
                line = "\n" + line
            self._line_is_open = True
            try:
                self._file.write(line.encode())
            except OSError as error:
                problem = f"Cannot write {self._path}: {error.strerror}."
                raise ZsmithError(f"{problem} Make room, and send the message again.") from None
            self._line_is_open = False

    def close(self) -> None:
        if self._process == os.getpid():  # a forked child must not free its parent's lock
            unlock_file(self._file)
        self._file.close()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self.close()


def _replay_fresh_start(path: str, replay: Callable[[Json], None]) -> int:
    """Replay the last whole step that replaces the history, and return where it ends, or 0.

    So opening costs as much as the conversation that is left, however long the file has grown.
    """
    import mmap

    with (
        contextlib.suppress(OSError),
        open_regular_file(path) as file,  # its own, since on Windows mapping moves the position
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        start = len(data)
        while (start := data.rfind(_FRESH_START, 0, start)) >= 0:
            end = data.find(b"\n", start + 1)
            if end < 0:  # the file was cut off within this step
                continue
            with contextlib.suppress(*MALFORMED):
                replay(_stored_step(data[start:end]))
                return end + 1
    return 0


def _stored_step(line: bytes) -> Json:
    step: Json = json.loads(line.decode())
    # Only an escape can give half of a surrogate pair.
    return well_formed_json(step) if b"\\u" in line else step
