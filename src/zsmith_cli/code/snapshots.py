"""What a command has changed in a tree, found by copies that are kept outside of it.

Git only lists the files. The user's index and history are never written.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import time
from typing import NamedTuple

from zsmith import (
    CONSOLE,
    CancelToken,
    Config,
    Launch,
    ToolError,
    child_environment,
    files_under,
    names_in,
    open_regular_file,
    run_process,
    write_atomically,
)

MOST_FILES = 20_000
MOST_BYTES = 200_000_000
LARGEST_FILE = 5_000_000
KEPT_SECONDS = 14 * 86400
LIST_SECONDS = 20
LIST_FILES = "git -c core.fsmonitor=false ls-files -z --cached --others --exclude-standard"


class Copies:
    """File contents by their digests. Those that nothing has used for two weeks are removed."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def keep(self, data: bytes | None) -> str | None:
        if data is None:
            return None
        digest = hashlib.sha256(data).hexdigest()
        path = os.path.join(self._folder, digest)
        try:
            os.utime(path)
        except FileNotFoundError:
            write_atomically(path, data)
        return digest

    def read(self, digest: str | None) -> bytes | None:
        if digest is None:
            return None
        try:
            with open_regular_file(os.path.join(self._folder, os.path.basename(digest))) as file:
                return file.read()
        except FileNotFoundError:
            raise ToolError("The copies from that turn are gone, so nothing was undone.") from None

    def remove_old(self) -> None:
        for path in (os.path.join(self._folder, name) for name in names_in(self._folder)):
            with contextlib.suppress(OSError):
                if os.path.getmtime(path) < time.time() - KEPT_SECONDS:
                    os.unlink(path)


class FileState(NamedTuple):
    """A file as it was seen. One that is too large to keep, or no plain file, has no digest."""

    stamp: tuple[int, int, int]  # its inode, its size, and when anything about it last changed
    written: int  # in nanoseconds; moving the file keeps it
    mode: int
    digest: str | None


class Snapshots:
    """Takes the state of a tree. A file is read again only if it has changed."""

    def __init__(self, tree: str, copies: Copies, config: Config) -> None:
        self._tree = tree
        self._copies = copies
        self._config = config
        self._last: dict[str, FileState] = {}
        self._is_too_large = False

    def take(self) -> dict[str, FileState] | None:
        """Return each file's state by its path, or None if the tree is too large for that."""
        if self._is_too_large:
            return None
        facts = {}
        for path in self._paths():
            with contextlib.suppress(OSError):
                facts[path] = os.lstat(path)
        size = sum(each.st_size for each in facts.values() if each.st_size <= LARGEST_FILE)
        if len(facts) > MOST_FILES or size > MOST_BYTES:
            self._is_too_large = True
            CONSOLE.warn("Past 20,000 files or 200 MB, /undo takes back edits but not commands.")
            return None
        self._last = {path: self._state(path, each) for path, each in facts.items()}
        return self._last

    def _paths(self) -> list[str]:
        names = None
        with contextlib.suppress(OSError):
            launch = Launch(LIST_FILES.split(), child_environment(self._config), self._tree)
            listed = run_process(
                launch, LIST_SECONDS, CancelToken(), limit=1 << 26, errors_apart=True
            )
            names = listed.output.split("\0")[:-1] if listed.code == 0 else None
        if names is None:
            names = files_under(self._tree, self._config.items("tools.sandbox.ignore"))
        return [os.path.join(self._tree, name) for name in names]

    def _state(self, path: str, facts: os.stat_result) -> FileState:
        stamp = (facts.st_ino, facts.st_size, facts.st_ctime_ns)
        known = self._last.get(path)
        if known and known.stamp == stamp:
            return known
        digest = None
        is_plain = stat.S_ISREG(facts.st_mode) and os.path.realpath(path) == path
        if is_plain and facts.st_size <= LARGEST_FILE:
            with contextlib.suppress(OSError), open_regular_file(path) as file:
                digest = self._copies.keep(file.read())
        return FileState(stamp, facts.st_mtime_ns, stat.S_IMODE(facts.st_mode), digest)
