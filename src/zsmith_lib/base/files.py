"""The one way to read, write and lock a file."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import sys
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

from .errors import ConfigError
from .text import UndecodableText, decode_text, has_byte_order_mark, text_encoding

MAX_CONFIG_BYTES = 1_000_000
_SMALL_TEXT_BYTES = 100_000
_LONGEST_BYTE_ORDER_MARK = 4
_WINDOWS_RETRY_SECONDS = 0.02
_WINDOWS_REPLACE_TRIES = 250
_WINDOWS_LOCK_OFFSET = 2**30  # a locked byte cannot be read, so this one is past any content


def absolute_path(path: str | os.PathLike[str]) -> str:
    """Return a path from the root, with `~` expanded. Links are not resolved."""
    return os.path.abspath(os.path.expanduser(path))


def is_inside(path: str, folder: str) -> bool:
    """Say whether a resolved path is a resolved folder or lies in it, compared by components."""
    path = os.path.normcase(path)
    folder = os.path.normcase(folder)
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def names_in(folder: str) -> list[str]:
    """Return the sorted names in a folder. One that is missing or cannot be read has none."""
    with contextlib.suppress(OSError):
        return sorted(os.listdir(folder))
    return []


def make_private_folder(path: str) -> str:
    """Create a folder and its missing parents for this user alone."""
    if not os.path.isdir(path):
        parent = os.path.dirname(path)
        if parent and parent != path:
            make_private_folder(parent)
        os.makedirs(path, 0o700, exist_ok=True)
    return path


def open_regular_file(path: str) -> BinaryIO:
    """Open a file for reading. A pipe or a device is refused, since reading it may never end."""
    flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
    descriptor = os.open(path, flags)
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        reason = "it is a folder" if stat.S_ISDIR(mode) else "not a regular file"
        raise OSError(0, reason, path)
    return os.fdopen(descriptor, "rb")


def file_digest(path: str) -> str:
    """Return the SHA-256 of a file, in hex."""
    import hashlib

    digest = hashlib.sha256()
    with open_regular_file(path) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def read_config_file(path: str) -> str | None:
    """Return the text of a small file that a person wrote, or None if there is no such file."""
    data = read_config_bytes(path)
    try:
        return None if data is None else decode_text(data)
    except UndecodableText as error:
        raise ConfigError(f"Cannot read {path}: {error}. Save it as UTF-8.") from None


def read_config_bytes(path: str) -> bytes | None:
    """Return the content of a small text file, or None if there is no such file."""
    try:
        with open_regular_file(path) as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Fix or remove it.") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{path} is larger than the limit of 1 MB. Shorten or remove it.")
    if b"\0" in data and not has_byte_order_mark(data):
        raise ConfigError(
            f"{path} is binary, or UTF-16 without a byte order mark. Save it as UTF-8."
        )
    return data


def encoded_like(path: str, text: str) -> bytes:
    """Encode a file's new text with the byte order mark that it has now, or else as UTF-8."""
    with contextlib.suppress(OSError), open_regular_file(path) as file:
        head = file.read(_LONGEST_BYTE_ORDER_MARK)
        if has_byte_order_mark(head):
            return ("\ufeff" + text).encode(text_encoding(head))
    return text.encode()


@contextlib.contextmanager
def staged_file(folder: str, data: bytes, mode: int = 0o600) -> Iterator[str]:
    """Write a temporary file in `folder`, and yield its path to be renamed or linked into place."""
    path = os.path.join(folder, f".zsmith-{os.urandom(6).hex()}.tmp")
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
        yield path
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)


def write_atomically(path: str, data: bytes, mode: int = 0o600) -> None:
    """Replace a file in one step. An existing one keeps its mode, and a link to it stays."""
    target = os.path.realpath(path)
    make_private_folder(os.path.dirname(target))
    with staged_replacement(target, data, mode) as staged:
        replace_file(staged, target)


def replace_file(source: str, target: str) -> None:
    """Rename a file over another. Windows refuses that while anyone reads it, so there it waits."""
    for _ in range(_WINDOWS_REPLACE_TRIES if sys.platform == "win32" else 0):
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(_WINDOWS_RETRY_SECONDS)
    return os.replace(source, target)


@contextlib.contextmanager
def staged_replacement(target: str, data: bytes, mode: int) -> Iterator[str]:
    """Stage a file beside `target`, with the owner and the mode that it has, if it exists."""
    with staged_file(os.path.dirname(target), data, mode) as staged:
        with contextlib.suppress(FileNotFoundError):
            _copy_ownership(os.stat(target), staged)
        yield staged


def _copy_ownership(facts: os.stat_result, path: str) -> None:
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(path, facts.st_uid, facts.st_gid)
    os.chmod(path, stat.S_IMODE(facts.st_mode))


def remove_tree(folder: str) -> None:
    """Remove as much of a folder as possible, also where a program left read-only ones in it."""
    import shutil

    for parent, subfolders, _ in os.walk(folder):
        for name in subfolders:
            path = os.path.join(parent, name)
            with contextlib.suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


class _AppendFile(io.FileIO):
    """On a full disk, a plain file takes a part of a write and reports no error."""

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError:
            self._take_back(len(data) - len(rest))
            raise
        return len(data)

    def _take_back(self, size: int) -> None:
        with contextlib.suppress(OSError):
            end = self.tell()
            if size and end == os.fstat(self.fileno()).st_size:  # nobody has written after us
                self.truncate(end - size)


def open_for_append(path: str) -> BinaryIO:
    """Open a private, unbuffered file in which each write lands whole at the end, or raises."""
    make_private_folder(os.path.dirname(path))
    return _AppendFile(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


@contextlib.contextmanager
def folder_lock(folder: str) -> Iterator[None]:
    """Keep other threads and processes out. The system frees the lock if its holder dies."""
    with open_for_append(os.path.join(folder, ".lock")) as file:
        lock_file(file, wait=True)
        try:
            yield
        finally:
            unlock_file(file)


def lock_file(file: BinaryIO, wait: bool) -> bool:
    """Lock a file until it is closed. Return False if another holds it and `wait` is false."""
    if sys.platform == "win32":
        while not _try_windows_lock(file):  # its own waiting would give up after ten seconds
            if not wait:
                return False
            time.sleep(_WINDOWS_RETRY_SECONDS)
        return True
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        if wait:
            raise
        return False
    return True


def _try_windows_lock(file: BinaryIO) -> bool:
    if sys.platform == "win32":
        import msvcrt

        file.seek(_WINDOWS_LOCK_OFFSET)
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except OSError as error:
            if error.errno and not isinstance(error, PermissionError):  # Wine gives no number
                raise
            return False
    return True


def unlock_file(file: BinaryIO) -> None:
    """Release a file's lock.

    Closing is not enough: a child that another thread is just starting shares the lock.
    """
    if sys.platform != "win32":
        with contextlib.suppress(OSError, ValueError, ImportError):  # the last, while Python exits
            import fcntl

            fcntl.flock(file, fcntl.LOCK_UN)


def upwards(folder: str) -> Iterator[str]:
    """Yield a folder, then each one above it."""
    while True:
        yield folder
        parent = os.path.dirname(folder)
        if parent == folder:
            return
        folder = parent


def small_text(*parts: str) -> str:
    """Return the start of the file at a joined path, trimmed, or "" if it cannot be read."""
    with contextlib.suppress(OSError), open_regular_file(os.path.join(*parts)) as file:
        data = file.read(_SMALL_TEXT_BYTES).replace(b"\0", b"")
        return os.fsdecode(data).strip()
    return ""
