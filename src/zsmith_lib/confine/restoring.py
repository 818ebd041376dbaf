"""Bringing paths into a recorded state. Whatever stands in the way is kept as a copy first.

Here a `Change` goes from what is at a path now to what is wanted there.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator, Mapping

from ..base.files import names_in, replace_file, staged_file, upwards
from .copies import Copies
from .states import Change, Entry, cache_entry, is_cache, uncopied_entry

MOVED_KINDS = ("uncopied", "cache")  # these go to the copies and back by being moved
_NEW_FOLDER = Entry("folder", 0o755)


class HalfRestored(OSError):
    """A restoration has failed, and so has taking back the part of it that was done."""


def entry_now(path: str, copies: Copies, like: Iterable[Entry | None] = ()) -> Entry | None:
    """Return what is at a real path, after copying it if it is a file.

    What an entry in `like` knows without a copy is not copied. Nothing is behind a link.
    """
    folder = os.path.dirname(path)
    if os.path.realpath(folder) != folder:
        return None
    try:
        facts = os.lstat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise
    entry = uncopied_entry(path, facts)
    known = [each for each in like if each]
    if not entry or entry.kind == "link":
        return entry
    if entry.kind == "folder":
        was_cache = any(each.kind == "cache" for each in known)
        return cache_entry(path) if was_cache and is_cache(path) else entry
    if any(each.content == entry.content for each in known) or not os.access(path, os.R_OK):
        return entry
    return entry._replace(kind="file", content=copies.keep_file(path))


def entries_within(folder: str, copies: Copies) -> Iterator[tuple[str, Entry]]:
    """Yield all that a folder holds now, at any depth, after copying it."""
    for name in names_in(folder):
        path = os.path.join(folder, name)
        if entry := entry_now(path, copies):
            yield path, entry
            if entry.kind == "folder":
                yield from entries_within(path, copies)


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "folder"


def with_their_surroundings(changes: Mapping[str, Change], copies: Copies) -> dict[str, Change]:
    """Add what else must change: missing folders above, and the content of folders in the way."""
    whole = dict(changes)
    folders: set[str] = set()
    for path, (now, wanted) in changes.items():
        if wanted:
            folders.update(upwards(os.path.dirname(path)))
        if is_folder(now) and wanted and not is_folder(wanted):
            for inner, entry in entries_within(path, copies):
                whole.setdefault(inner, (entry, None))
    for folder in folders - changes.keys():
        now = entry_now(folder, copies)
        if not is_folder(now):
            whole[folder] = now, _NEW_FOLDER
    return whole


def unavailable(changes: Mapping[str, Change], copies: Copies) -> list[str]:
    """Return the paths whose wanted content is neither among the copies nor about to be moved."""
    at_hand = {now.content for now, _ in changes.values() if now}
    lacking = []
    for path, (_, wanted) in changes.items():
        needs_content = wanted and wanted.kind not in ("link", "folder")
        if (
            wanted
            and needs_content
            and not (wanted.content in at_hand or copies.has(wanted.content))
        ):
            lacking.append(path)
    return sorted(lacking)


def restore(changes: Mapping[str, Change], copies: Copies) -> None:
    """Change each path from what `entry_now` gave to what is wanted: all of them, or none.

    A folder that holds anything else stays. Raises OSError.
    """
    restorer = _Restorer(copies)
    try:
        restorer.apply(changes)
    except BaseException:
        try:
            _Restorer(copies).apply(restorer.steps_back(changes))
        except OSError as error:
            raise HalfRestored(error.errno, error.strerror, error.filename) from None
        raise


def renamed_contents(restored: Mapping[str, Change]) -> dict[str, str]:
    """Return the new name of each content that is known by its inode, and has crossed disks."""
    names = {}
    for path, (_, wanted) in restored.items():
        if wanted and wanted.kind in MOVED_KINDS:
            is_file = wanted.kind == "uncopied"
            now = uncopied_entry(path, os.lstat(path)) if is_file else cache_entry(path)
            if now and now.content != wanted.content:
                names[wanted.content] = now.content
    return names


def set_aside(changes: Mapping[str, Change], copies: Copies) -> str:
    """Keep for the user the files that some changes overwrite. Return their folder, or ""."""
    contents = {}
    for path, (now, _) in changes.items():
        if now and now.kind in ("file", "link"):
            contents[path] = (
                now.content if now.kind == "file" else copies.keep(os.fsencode(now.content))
            )
    return copies.set_aside(contents) if contents else ""


class _Restorer:
    """Clears paths from the deepest up, and then fills them from the top down."""

    def __init__(self, copies: Copies) -> None:
        self._copies = copies
        self._reached: dict[str, Entry | None] = {}  # what is now at each path that has changed
        self._moved: dict[str, str] = {}  # where each content without a copy has been put

    def steps_back(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        return {path: (entry, changes[path][0]) for path, entry in self._reached.items()}

    def apply(self, changes: Mapping[str, Change]) -> None:
        in_order = sorted(changes.items())
        with _opened_folders({os.path.dirname(path) for path in changes}):
            for path, (now, wanted) in reversed(in_order):
                if now and not _can_stay(now, wanted):
                    self._clear(path, now, must_go=wanted is not None)
            for path, (now, wanted) in in_order:
                if wanted:
                    self._fill(path, now if _can_stay(now, wanted) else None, wanted)
        for path, (_, wanted) in reversed(in_order):  # last, since a folder may be read-only
            if wanted and wanted.kind == "folder":
                os.chmod(path, wanted.mode)

    def _clear(self, path: str, now: Entry, must_go: bool) -> None:
        _refuse_links_above(path)
        if now.kind in MOVED_KINDS:
            self._copies.take(path, now.content)
        elif now.kind != "folder":
            os.unlink(path)
        elif must_go or not os.listdir(path):
            os.rmdir(path)
        else:
            return
        self._reached[path] = None

    def _fill(self, path: str, now: Entry | None, wanted: Entry) -> None:
        _refuse_links_above(path)
        if wanted.kind == "link":
            os.symlink(wanted.content, path)
        elif wanted.kind == "folder":
            os.makedirs(path, exist_ok=True)
        elif now and now.content == wanted.content:
            os.chmod(path, wanted.mode)
        elif wanted.kind in MOVED_KINDS:
            self._move_back(path, wanted)
        else:
            self._copy_back(path, wanted)
        self._reached[path] = wanted
        if not now:
            _give_to_folders_owner(path)

    def _move_back(self, path: str, wanted: Entry) -> None:
        if wanted.content in self._moved:  # it had several names
            os.link(self._moved[wanted.content], path)
        else:
            self._copies.give_back(wanted.content, path)
            self._moved[wanted.content] = path
        if wanted.kind == "uncopied":
            os.chmod(path, wanted.mode)

    def _copy_back(self, path: str, wanted: Entry) -> None:
        """The file gets the time of now, so that a build sees that it has changed."""
        import shutil

        with staged_file(os.path.dirname(path), b"") as staged:
            shutil.copyfile(self._copies.path_of(wanted.content), staged)
            _give_to_folders_owner(staged)
            os.chmod(staged, wanted.mode)
            replace_file(staged, path)


def _can_stay(now: Entry | None, wanted: Entry | None) -> bool:
    """Say whether what is there can be changed in place, or replaced in one step."""
    if not (now and wanted) or now.kind != wanted.kind:
        return False
    return now.kind in ("file", "folder") or (now.kind != "link" and now.content == wanted.content)


def _refuse_links_above(path: str) -> None:
    folder = os.path.dirname(path)
    if os.path.realpath(folder) != folder:
        raise OSError(errno.ELOOP, "a link has taken the place of its folder", path)


def _give_to_folders_owner(path: str) -> None:
    """Keep root from taking over the files in another user's tree."""
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        folder = os.stat(os.path.dirname(path))
        if os.lstat(path).st_uid != folder.st_uid:
            with contextlib.suppress(OSError):
                os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


@contextlib.contextmanager
def _opened_folders(folders: Iterable[str]) -> Iterator[None]:
    """Let the owner write to some read-only folders for now."""
    modes = {}
    for folder in sorted(folders):
        with contextlib.suppress(OSError):
            facts = os.lstat(folder)
            if stat.S_ISDIR(facts.st_mode) and ~facts.st_mode & stat.S_IRWXU:
                _refuse_links_above(folder)
                os.chmod(folder, facts.st_mode | stat.S_IRWXU)
                modes[folder] = stat.S_IMODE(facts.st_mode)
    try:
        yield
    finally:
        for folder, mode in reversed(modes.items()):
            with contextlib.suppress(OSError):
                if stat.S_ISDIR(os.lstat(folder).st_mode):
                    os.chmod(folder, mode)
