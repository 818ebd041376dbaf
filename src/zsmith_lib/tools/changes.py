"""Changes to several files, made together or not at all."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence

from ..base.files import open_regular_file, replace_file, staged_replacement, write_atomically
from ..base.records import Record
from ..core.file_tools import file_errors
from .textfiles import check_writable


class FileChange(Record):
    """A file's content before and after a change, where None stands for no file.

    `path` is the file's real path, and `shown` is the path as the caller wrote it.
    """

    path: str
    shown: str
    before: bytes | None
    after: bytes | None
    encoding: str = ""
    mode: int = 0o666  # for a new file

    @classmethod
    def to(cls, path: str, after: bytes | None) -> FileChange:
        """Return the change from what the file holds now to `after`."""
        try:
            with open_regular_file(path) as file:
                return cls(path, path, file.read(), after)
        except FileNotFoundError:
            return cls(path, path, None, after)


def apply_changes(changes: Sequence[FileChange]) -> None:
    """Make all of the changes, or none.

    Every new file is complete before the first is replaced, so a full disk changes nothing.
    """
    with contextlib.ExitStack() as rollback, contextlib.ExitStack() as staging:
        staged = [_stage(change, staging, rollback) for change in changes]
        for change, source in zip(changes, staged):
            with file_errors("write", change.shown):
                if source:
                    mode = change.mode
                    replace_file(source, change.path)
                else:
                    mode = os.stat(change.path).st_mode & 0o777
                    os.unlink(change.path)
            rollback.callback(_take_back, change, mode)
        rollback.pop_all()


def _stage(
    change: FileChange, staging: contextlib.ExitStack, rollback: contextlib.ExitStack
) -> str | None:
    """Write the new content to a temporary file, and return its path. A deletion has none."""
    with file_errors("write", change.shown):
        check_writable(change.path)
        if change.after is None:
            return None
        _make_folder(os.path.dirname(change.path), rollback)
        return staging.enter_context(staged_replacement(change.path, change.after, change.mode))


def _make_folder(folder: str, rollback: contextlib.ExitStack) -> None:
    """Create a folder and its missing parents, which `rollback` removes again."""
    if not os.path.isdir(folder):
        _make_folder(os.path.dirname(folder), rollback)
        os.mkdir(folder)
        rollback.callback(os.rmdir, folder)


def _take_back(change: FileChange, mode: int) -> None:
    if change.before is None:
        os.unlink(change.path)
    else:
        write_atomically(change.path, change.before, mode)
