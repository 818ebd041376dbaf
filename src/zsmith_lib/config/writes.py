"""Notes of when a sandboxed command could write where, so that a file can be judged when read.

A note is made before the command starts, and so outlasts a killed zsmith. A file's change time,
which no program can set, then tells whether the command can have written it.
"""

from __future__ import annotations

import contextlib
import math
import os
import stat
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ..base.errors import MALFORMED, ToolError
from ..base.files import (
    folder_lock,
    is_inside,
    lock_file,
    names_in,
    open_for_append,
    unlock_file,
    upwards,
    write_atomically,
)
from ..base.jsondata import Json, dump_json, parse_json
from ..base.text import text_digest
from .home import home_path

Period = tuple[float, float]  # its first and its last nanosecond

_WRITES_FORMAT = {"format": "zsmith-writes", "version": 1}
_OPEN_NOTE_PREFIX = "open-"
_MOST_PERIODS = 1000  # for one place; the oldest are joined into one
_SECOND = 10**9
_COARSEST_FILE_TIME = 2 * _SECOND


class WriteNote:
    """Says on disk that a command may write to some places, from now until `close`.

    Raises ToolError if that cannot be stored, since the command must not start then.
    """

    def __init__(self, places: Iterable[str]) -> None:
        self._open: list[tuple[_WriteLog, BinaryIO]] = []
        try:
            for place in places:
                log = _WriteLog(place)
                self._open.append((log, log.begin()))
        except OSError as error:
            self.close()
            problem = f"Cannot write to {_writes_folder()}: {error.strerror}."
            raise ToolError(f"{problem} Make it writable, or set ZSMITH_HOME.") from None

    def close(self) -> None:
        while self._open:
            log, note = self._open.pop()
            with note, contextlib.suppress(OSError):  # one that stays counts as interrupted
                log.end(note)


class _WriteLog:
    """The periods in which one place could be written. Each open one is a locked file."""

    def __init__(self, place: str) -> None:
        self.folder = os.path.join(_writes_folder(), text_digest(ascii(place))[:32])
        self._path = os.path.join(self.folder, "periods.json")

    def begin(self) -> BinaryIO:
        with folder_lock(self.folder):
            name = f"{_OPEN_NOTE_PREFIX}{self._now()}-{os.urandom(4).hex()}"
            note = open_for_append(os.path.join(self.folder, name))
            lock_file(note, wait=False)
            return note

    def end(self, note: BinaryIO) -> None:
        try:
            with folder_lock(self.folder):
                self._close(note.name, was_interrupted=False)
        finally:
            unlock_file(note)

    def periods(self) -> list[Period]:
        try:
            with folder_lock(self.folder):
                return [*self._running(), *self._read()["periods"]]
        except OSError:  # a home folder that can only be read
            running: list[Period] = [(_start_of(path), math.inf) for path in self._notes()]
            return [*running, *self._read()["periods"]]

    def take_interrupted(self) -> list[Period]:
        with folder_lock(self.folder):
            self._running()
            log = self._read()
            if log["interrupted"]:
                write_atomically(self._path, dump_json({**log, "interrupted": []}).encode())
            return list(log["interrupted"])

    def _notes(self) -> list[str]:
        names = [name for name in names_in(self.folder) if name.startswith(_OPEN_NOTE_PREFIX)]
        return [os.path.join(self.folder, name) for name in names]

    def _running(self) -> list[Period]:
        """Return the open periods, after closing those whose process has died."""
        running: list[Period] = []
        for path in self._notes():
            with open_for_append(path) as note:
                is_abandoned = lock_file(note, wait=False)
            if is_abandoned:
                self._close(path, was_interrupted=True)
            else:
                running.append((_start_of(path), math.inf))
        return running

    def _close(self, note_path: str, was_interrupted: bool) -> None:
        log = self._read()
        period = (_start_of(note_path), self._now())
        periods = sorted([*log["periods"], period])
        if len(periods) > _MOST_PERIODS:
            first, second, *rest = periods
            periods = [(first[0], max(first[1], second[1])), *rest]
        log["periods"] = periods
        if was_interrupted:
            log["interrupted"].append(period)
        write_atomically(self._path, dump_json(log).encode())
        os.unlink(note_path)

    def _read(self) -> Json:
        """Return the log. In place of a damaged one, all time until its last change counts."""
        log: Json = {**_WRITES_FORMAT, "periods": [], "interrupted": []}
        with contextlib.suppress(FileNotFoundError), open(self._path, "rb") as file:
            try:
                stored = parse_json(file.read().decode())
                for kind in ("periods", "interrupted"):
                    log[kind] = [(int(start), int(end)) for start, end in stored[kind]]
            except MALFORMED:
                log["periods"] = [(0, os.fstat(file.fileno()).st_ctime_ns)]
        return log

    def _now(self) -> int:
        """Return the time as the file system stamps it, which lags behind the system's clock."""
        os.utime(self.folder)
        return os.stat(self.folder).st_mtime_ns


def _start_of(note_path: str) -> int:
    return int(os.path.basename(note_path).split("-")[1])


def _writes_folder() -> str:
    return home_path("approvals", "writes")


def _logs_above(path: str) -> Iterator[tuple[str, _WriteLog]]:
    """Yield each place that holds a real path and has ever been open to a command."""
    if os.path.isdir(_writes_folder()):
        for place in upwards(path):
            log = _WriteLog(place)
            if os.path.isdir(log.folder):
                yield place, log


def was_ever_writable(path: str) -> bool:
    """Say whether a sandboxed command has had the right to write a file, or a link to it."""
    return any(any(_logs_above(entry)) for entry in _entries_to(path))


def may_have_written(path: str) -> bool:
    """Say whether a sandboxed command can have written a file, or have put it at this path."""
    entries = _entries_to(path)
    logs = dict(pair for entry in entries for pair in _logs_above(entry))
    for place, log in logs.items():
        periods = log.periods()
        if any(is_inside(entry, place) and changed_within(entry, periods) for entry in entries):
            return True
    return False


def interrupted_writes(path: str) -> list[Period]:
    """Return, once, the periods around a real path whose end no zsmith has lived to see."""
    return [period for _, log in _logs_above(path) for period in log.take_interrupted()]


def _entries_to(path: str) -> set[str]:
    """Return a file, and the folders and links on the way to it, each by its real folder."""
    entries: set[str] = set()
    waiting = [path]
    while waiting:
        for step in upwards(waiting.pop()):
            folder, name = os.path.split(step)
            entry = os.path.normpath(os.path.join(os.path.realpath(folder), name))
            if entry not in entries and os.path.islink(entry):
                waiting.append(os.path.join(os.path.dirname(entry), os.readlink(entry)))
            entries.add(entry)
    return entries


def changed_within(path: str, periods: Iterable[Period]) -> bool:
    """Say whether a file or a link was last changed, or a folder moved, in one of the periods."""
    try:
        facts = os.lstat(path)
    except OSError:
        return False
    changed = facts.st_ctime_ns
    if stat.S_ISDIR(facts.st_mode) and changed == facts.st_mtime_ns:  # only its entries changed
        return False
    rounding = _COARSEST_FILE_TIME if changed % _SECOND == 0 else 0
    return any(start - rounding <= changed <= end for start, end in periods)
