"""Copies of files, kept by their content where no command can reach them."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import time
from collections.abc import Mapping

from ..base.files import (
    make_private_folder,
    names_in,
    open_regular_file,
    remove_tree,
    replace_file,
    staged_file,
    write_atomically,
)
from ..base.text import text_digest
from ..config.home import home_path

HOLD_SECONDS = 14 * 86400
_SWEEP_SECONDS = 3600  # between sweeps, and how long a copy may wait for its hold
_COPY_BLOCK_BYTES = 1 << 22
_CONTENT_NAME = rb"[0-9a-f]{64}"  # a SHA-256
_HOLD_NAME_DIGITS = 32


class Copies:
    """The store of copies. Each is named by the digest of its content.

    A hold is a stored text, and keeps every copy whose name occurs in it. A hold ends two weeks
    after its last use.
    """

    def __init__(self) -> None:
        self._folder = home_path(".copies")  # no agent can have that name
        self._holds = os.path.join(self._folder, "holds")

    def path_of(self, content: str) -> str:
        return os.path.join(self._folder, os.path.basename(content))

    def has(self, content: str) -> bool:
        return os.path.lexists(self.path_of(content))

    def read(self, content: str) -> bytes:
        with open_regular_file(self.path_of(content)) as file:
            return file.read()

    def keep(self, data: bytes) -> str:
        """Store some bytes, and return the name of that content."""
        import hashlib

        content = hashlib.sha256(data).hexdigest()
        if not self._renew(content):
            with staged_file(make_private_folder(self._folder), data) as staged:
                replace_file(staged, self.path_of(content))
        return content

    def keep_file(self, path: str) -> str:
        """Do what `keep` does for a file of any size. Raises OSError."""
        import hashlib

        with open_regular_file(path) as file:
            block = file.read(_COPY_BLOCK_BYTES)
            if len(block) < _COPY_BLOCK_BYTES:
                return self.keep(block)
            digest = hashlib.sha256()
            with staged_file(make_private_folder(self._folder), b"") as staged:
                with open(staged, "wb") as copy:
                    while block:
                        digest.update(block)
                        copy.write(block)
                        block = file.read(_COPY_BLOCK_BYTES)
                replace_file(staged, self.path_of(digest.hexdigest()))
        return digest.hexdigest()

    def take(self, path: str, content: str) -> None:
        """Move a file or a folder here, which needs no room if both are on one disk."""
        make_private_folder(self._folder)
        _remove_path(self.path_of(content))
        _move_path(path, self.path_of(content))

    def give_back(self, content: str, path: str) -> None:
        """Move what `take` has moved here to a path."""
        _move_path(self.path_of(content), path)

    def set_aside(self, contents: Mapping[str, str]) -> str:
        """Put the copies of some paths where the user can read them, and return that folder."""
        name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.urandom(2).hex()}"
        folder = home_path("approvals", "set-aside", name)
        for path, content in contents.items():
            write_atomically(os.path.join(folder, path.lstrip(os.sep)), self.read(content))
        return folder

    def _renew(self, content: str) -> bool:
        """Say whether a copy is there, and keep a sweep from taking it before it is held."""
        try:
            os.utime(self.path_of(content))
        except FileNotFoundError:
            return False
        return True

    def _hold_path(self, name: str) -> str:
        return os.path.join(self._holds, text_digest(ascii(name))[:_HOLD_NAME_DIGITS])

    def hold(self, name: str, text: bytes) -> None:
        """Keep the copies that a text names, in place of those that this hold named before."""
        if self.held(name) == text and self.extend_hold(name):
            return
        write_atomically(self._hold_path(name), text)

    def release(self, name: str) -> None:
        """End a hold."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._hold_path(name))

    def held(self, name: str) -> bytes:
        """Return a hold's text, which is empty if it has ended."""
        with contextlib.suppress(OSError), open_regular_file(self._hold_path(name)) as file:
            return file.read()
        return b""

    def extend_hold(self, name: str) -> bool:
        """Count a hold as used now. Return False if it has ended."""
        try:
            os.utime(self._hold_path(name))
        except OSError:
            return False
        return True

    def sweep(self) -> None:
        """Remove the holds that have ended and the copies that none names, at most once an hour."""
        marker = os.path.join(self._holds, "swept")
        with contextlib.suppress(OSError):
            if os.path.exists(marker) and not _is_older(marker, _SWEEP_SECONDS):
                return
            write_atomically(marker, b"")
            wanted = {"holds", *self._held_contents()}
            for name in set(names_in(self._folder)) - wanted:
                if _is_older(self.path_of(name), _SWEEP_SECONDS):
                    _remove_path(self.path_of(name))

    def _held_contents(self) -> set[str]:
        """Return the names of the copies that are held, and remove the holds that have ended."""
        contents: set[bytes] = set()
        for name in names_in(self._holds):
            path = os.path.join(self._holds, name)
            if _is_older(path, HOLD_SECONDS):
                os.unlink(path)
                continue
            with open_regular_file(path) as file:
                contents.update(re.findall(_CONTENT_NAME, file.read()))
        return {content.decode() for content in contents}


def _move_path(source: str, target: str) -> None:
    """Move a file or a folder. Between disks, nothing is removed until the copy is whole."""
    import shutil

    try:
        return os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    try:
        if os.path.isdir(source):
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target)
    except BaseException:
        _remove_path(target)
        raise
    _remove_path(source)


def _remove_path(path: str) -> None:
    if os.path.isdir(path):
        remove_tree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _is_older(path: str, seconds: float) -> bool:
    """Say whether a file was last made, moved or renewed more than so long ago."""
    facts = os.lstat(path)
    return max(facts.st_ctime, facts.st_mtime) < time.time() - seconds
