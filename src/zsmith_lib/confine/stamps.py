"""Telling cheaply that files have not changed since they were last read.

A file's stamp is its two times, its size and its inode. It is settled once the last change is so
long ago that the next one must give another stamp.
"""

from __future__ import annotations

import operator
import os
import time
from collections.abc import Sequence

# A file can change twice within one tick of the coarsest disk's clock, and keep its times.
_UNSETTLED_NANOSECONDS = 2_000_000_000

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


def folder_digest(folder: str, names: Sequence[str]) -> str:
    """Return one digest of the stamps of a folder and of its names, or "" if one has gone."""
    import hashlib

    paths = [folder] + [folder + os.sep + name for name in names]
    try:
        stamps = list(map(stamp_of, map(os.lstat, paths)))  # `map` keeps the loop out of Python
    except OSError:
        return ""
    return hashlib.sha256(repr(stamps).encode()).digest()[:_FOLDER_DIGEST_BYTES].hex()
