"""Telling cheaply that files have not changed since they were last read."""

from __future__ import annotations

import functools
import itertools
import operator
import os
import sys
import time
from collections.abc import Sequence
from typing import Any

# A file can change twice within one tick of the coarsest disk's clock, and keep its times.
_UNSETTLED_NANOSECONDS = 2_000_000_000

_STATX_NO_FOLLOW = 0x100
_STATX_BASIC_STATS = 0x7FF
_STATX_WORDS = 32  # of eight bytes, in the kernel's `struct statx`
_STATX_STAMP_WORDS = (4, 5, 12, 13, 14, 15)  # the inode, the size, and the two times
_STATX_OF_WORKING_FOLDER = -100

stamp_of = operator.attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


def is_settled(facts: os.stat_result) -> bool:
    """Say whether a file's next change is sure to give it another stamp."""
    return facts.st_ctime_ns < time.time_ns() - _UNSETTLED_NANOSECONDS


def settled_stamp(facts: os.stat_result) -> tuple[int, ...]:
    """Return a file's stamp. Until it is settled, that is only a time, which equals no stamp."""
    return stamp_of(facts) if is_settled(facts) else (facts.st_ctime_ns,)


class FolderStamper:
    """Gives one digest of the stamps of a folder and of its names. It is for one thread.

    A scan of an unchanged tree spends its time here. On Linux it calls `statx` itself, which saves
    the third of that time which Python takes to build each result.
    """

    def __init__(self) -> None:
        self._statx = _working_statx()
        self._results: list[Any] = []  # where each name's result goes
        self._words = memoryview(b"")

    def digest(self, folder: str, names: Sequence[str]) -> str:
        """Return the digest, or "" if something cannot be looked at."""
        import hashlib

        try:
            stamps = self._by_statx(folder, names) if self._statx else _by_lstat(folder, names)
        except OSError:
            return ""
        return hashlib.blake2b(stamps, digest_size=16).hexdigest()

    def _by_statx(self, folder: str, names: Sequence[str]) -> bytes:
        encoded = os.fsencode("/".join([".", *names])).split(b"/")
        self._make_room(len(encoded))
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            start, flags, mask = map(
                itertools.repeat, (descriptor, _STATX_NO_FOLLOW, _STATX_BASIC_STATS)
            )
            if any(map(self._statx, start, encoded, flags, mask, self._results)):
                raise OSError(0, "a name has gone")
        finally:
            os.close(descriptor)
        end = len(encoded) * _STATX_WORDS
        columns = [self._words[word:end:_STATX_WORDS].tobytes() for word in _STATX_STAMP_WORDS]
        return b"".join(columns)

    def _make_room(self, count: int) -> None:
        import ctypes

        if count > len(self._results):
            room = (ctypes.c_int64 * (2 * count * _STATX_WORDS))()
            offsets = range(0, ctypes.sizeof(room), _STATX_WORDS * 8)
            self._results = [ctypes.byref(room, offset) for offset in offsets]
            self._words = memoryview(room).cast("B").cast("q")


def _by_lstat(folder: str, names: Sequence[str]) -> bytes:
    paths = [folder, *(folder + os.sep + name for name in names)]
    return repr(list(map(stamp_of, map(os.lstat, paths)))).encode()


@functools.cache
def _working_statx() -> Any:
    """Return the C library's `statx`, or None where that is missing or not permitted."""
    if sys.platform != "linux":
        return None
    import ctypes

    statx = getattr(ctypes.CDLL(None), "statx", None)
    result = (ctypes.c_int64 * _STATX_WORDS)()
    has_failed = not statx or statx(_STATX_OF_WORKING_FOLDER, b"/", 0, _STATX_BASIC_STATS, result)
    return None if has_failed else statx
