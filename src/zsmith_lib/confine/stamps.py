"""Telling cheaply that files have not changed since they were last read.

A file's stamp is its two times, its size and its inode. It is settled once the last change is so
long ago that the next one must give another stamp.
"""

from __future__ import annotations

import functools
import itertools
import operator
import os
import struct
import sys
import time
from collections.abc import Sequence
from typing import Any

# A file can change twice within one tick of the coarsest disk's clock, and keep its times.
_UNSETTLED_NANOSECONDS = 2_000_000_000

_STATX_NO_FOLLOW = 0x100
_STATX_BASIC_STATS = 0x7FF
_STATX_BYTES = 256  # of the kernel's `struct statx`
_STATX_STAMP = "32x16s48x32s128x"  # in that, the inode with the size, and then the two times
_STATX_OF_WORKING_FOLDER = -100
_FOLDER_DIGEST_BYTES = 16

stamp_of = operator.attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


def is_settled(facts: os.stat_result) -> bool:
    """Say whether a file's next change is sure to give it another stamp."""
    return facts.st_ctime_ns < time.time_ns() - _UNSETTLED_NANOSECONDS


def settled_stamp(facts: os.stat_result) -> tuple[int, ...]:
    """Return a file's stamp if it is settled. Else return only its change time, to match none."""
    return stamp_of(facts) if is_settled(facts) else (facts.st_ctime_ns,)


def is_settled_stamp(stamp: tuple[int, ...]) -> bool:
    """Say whether `settled_stamp` has returned a whole stamp."""
    return len(stamp) > 1


def change_time_in(stamp: tuple[int, ...]) -> int:
    """Return the change time, which comes first in all that `settled_stamp` returns."""
    return stamp[0]


class FolderStamper:
    """Gives one digest of the stamps of a folder and of its names. It is for one thread.

    A scan of an unchanged tree spends its time here. On Linux it calls `statx` itself, which saves
    the third of that time which Python takes to build each result.
    """

    def __init__(self) -> None:
        import hashlib

        self._hash = hashlib.sha256
        self._statx = _working_statx()
        self._buffer: Any = None
        self._results: list[Any] = []  # where in that buffer each name's result goes

    def digest(self, folder: str, names: Sequence[str]) -> str:
        """Return the digest, or "" if something cannot be looked at."""
        try:
            stamps = self._by_statx(folder, names) if self._statx else _by_lstat(folder, names)
        except OSError:
            return ""
        return self._hash(stamps).digest()[:_FOLDER_DIGEST_BYTES].hex()

    def _by_statx(self, folder: str, names: Sequence[str]) -> bytes:
        # One call encodes all the names, and `map` keeps the loop over them out of Python.
        encoded = os.fsencode("/".join([".", *names])).split(b"/")
        if len(encoded) > len(self._results):
            self._allocate(2 * len(encoded))
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            start = itertools.repeat(descriptor)
            flags = itertools.repeat(_STATX_NO_FOLLOW)
            mask = itertools.repeat(_STATX_BASIC_STATS)
            if any(map(self._statx, start, encoded, flags, mask, self._results)):
                raise OSError(0, "a name has gone")
        finally:
            os.close(descriptor)
        return b"".join(struct.unpack_from(_STATX_STAMP * len(encoded), self._buffer))

    def _allocate(self, count: int) -> None:
        import ctypes

        self._buffer = ctypes.create_string_buffer(count * _STATX_BYTES)
        offsets = range(0, count * _STATX_BYTES, _STATX_BYTES)
        self._results = [ctypes.byref(self._buffer, offset) for offset in offsets]


def _by_lstat(folder: str, names: Sequence[str]) -> bytes:
    paths = [folder] + [folder + os.sep + name for name in names]
    stamps = list(map(stamp_of, map(os.lstat, paths)))
    return repr(stamps).encode()


@functools.cache
def _working_statx() -> Any:
    """Return the C library's `statx`, or None where that is missing or not permitted."""
    if sys.platform != "linux":
        return None
    import ctypes

    statx = getattr(ctypes.CDLL(None), "statx", None)
    if not statx:
        return None
    result = ctypes.create_string_buffer(_STATX_BYTES)
    has_failed = statx(_STATX_OF_WORKING_FOLDER, b"/", 0, _STATX_BASIC_STATS, result)
    return None if has_failed else statx
