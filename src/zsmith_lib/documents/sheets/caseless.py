"""Letting SQLite ignore the case of every letter. By itself it knows only A to Z."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import sqlite3

# LIKE's wildcards as `fnmatch` writes them, and its own as plain characters.
_LIKE_AS_GLOB = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}


def ignore_case_beyond_ascii(database: sqlite3.Connection) -> None:
    database.create_collation("NOCASE", _compare_without_case)
    database.create_function("like", 2, _is_like)
    database.create_function("lower", 1, functools.partial(_in_case, str.lower))
    database.create_function("upper", 1, functools.partial(_in_case, str.upper))


def _compare_without_case(one: str, other: str) -> int:
    one = one.casefold()
    other = other.casefold()
    if one == other:
        return 0
    return -1 if one < other else 1


def _is_like(pattern: Any, value: Any) -> bool | None:
    if pattern is None or value is None:
        return None
    return bool(_compiled_like(str(pattern)).match(str(value)))


@functools.lru_cache(maxsize=16)  # a query asks for it in every row
def _compiled_like(pattern: str) -> re.Pattern[str]:
    import fnmatch

    glob = pattern.translate(str.maketrans(_LIKE_AS_GLOB))
    return re.compile(fnmatch.translate(glob), re.IGNORECASE)


def _in_case(convert: Callable[[str], str], value: Any) -> str | None:
    return None if value is None else convert(str(value))
