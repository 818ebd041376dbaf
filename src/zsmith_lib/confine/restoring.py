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
from .states import Change, Entry, cache_entry, is_cache, is_folder, uncopied_entry

_MOVED_KINDS = ("uncopied", "cache")  # these go to the copies and back by being moved
_NEW_FOLDER = Entry("folder", 0o755)


class HalfRestored(OSError):
    """A restoration has failed, and so has taking back the part of it that was done."""


class TreeRestorer:
    """Finds out what is at some paths now, and changes that into what is wanted there."""

    def __init__(self, copies: Copies) -> None:
        self._copies = copies

    def entry_now(self, path: str, like: Iterable[Entry | None] = ()) -> Entry | None:
        """Return what is at a real path, after copying it if it is a file.

        A path that leads through a link counts as empty. `like` are earlier entries for the path:
        what one of them describes as a cache or as an uncopied file is described so again.
        """
        if _has_link_above(path):
            return None
        try:
            facts = os.lstat(path)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise
        entry = uncopied_entry(path, facts)
        if not entry or entry.kind == "link":
            return entry
        known = [each for each in like if each]
        if entry.kind == "folder":
            was_cache = any(each.kind == "cache" for each in known)
            if was_cache and is_cache(path):
                return cache_entry(path)
            return entry
        was_uncopied = any(each.content == entry.content for each in known)
        if was_uncopied or not os.access(path, os.R_OK):
            return entry
        return entry._replace(kind="file", content=self._copies.keep_file(path))

    def entries_within(self, folder: str) -> Iterator[tuple[str, Entry]]:
        """Yield all that a folder holds now, at any depth, after copying it."""
        for name in names_in(folder):
            path = os.path.join(folder, name)
            entry = self.entry_now(path)
            if not entry:
                continue
            yield path, entry
            if entry.kind == "folder":
                yield from self.entries_within(path)

    def with_surroundings(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        """Add what else must change: missing folders above, and what folders in the way hold."""
        whole = dict(changes)
        needed_folders: set[str] = set()
        for path, (now, wanted) in changes.items():
            if not wanted:
                continue
            needed_folders.update(upwards(os.path.dirname(path)))
            if is_folder(now) and not is_folder(wanted):
                for inner, entry in self.entries_within(path):
                    whole.setdefault(inner, (entry, None))
        for folder in needed_folders - changes.keys():
            now = self.entry_now(folder)
            if not is_folder(now):
                whole[folder] = now, _NEW_FOLDER
        return whole

    def set_aside(self, changes: Mapping[str, Change]) -> str:
        """Keep for the user the files that some changes overwrite. Return their folder, or ""."""
        contents = {}
        for path, (now, _) in changes.items():
            if not now:
                continue
            if now.kind == "file":
                contents[path] = now.content
            elif now.kind == "link":  # it becomes a file that holds its target
                contents[path] = self._copies.keep(os.fsencode(now.content))
        return self._copies.set_aside(contents) if contents else ""

    def restore(self, changes: Mapping[str, Change]) -> None:
        """Change each path from what `entry_now` gave to what is wanted: all of them, or none.

        A folder that holds anything else stays. Raises OSError.
        """
        restoration = _Restoration(self._copies)
        try:
            restoration.apply(changes)
        except BaseException:
            try:
                _Restoration(self._copies).apply(restoration.steps_back(changes))
            except OSError as error:
                raise HalfRestored(error.errno, error.strerror, error.filename) from None
            raise

    @staticmethod
    def renamed_contents(restored: Mapping[str, Change]) -> dict[str, str]:
        """Return the new name of each restored content that has one, by its old name.

        What has no copy is named after its inode, and a move between disks gives it another.
        """
        names = {}
        for path, (_, wanted) in restored.items():
            if not wanted or wanted.kind not in _MOVED_KINDS:
                continue
            if wanted.kind == "uncopied":
                now = uncopied_entry(path, os.lstat(path))
            else:
                now = cache_entry(path)
            if now and now.content != wanted.content:
                names[wanted.content] = now.content
        return names


class _Restoration:
    """Clears paths from the deepest up, and then fills them from the top down."""

    def __init__(self, copies: Copies) -> None:
        self._copies = copies
        self._reached: dict[str, Entry | None] = {}  # what is now at each path that has changed
        self._moved: dict[str, str] = {}  # where each content without a copy has been put

    def steps_back(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        """Return the changes that take back as much of `changes` as has been applied."""
        back: dict[str, Change] = {}
        for path, reached in self._reached.items():
            original, _ = changes[path]
            back[path] = reached, original
        return back

    def apply(self, changes: Mapping[str, Change]) -> None:
        in_order = sorted(changes.items())
        with _opened_folders({os.path.dirname(path) for path in changes}):
            for path, (now, wanted) in reversed(in_order):
                if now and not _can_stay(now, wanted):
                    self._clear(path, now, must_go=wanted is not None)
            for path, (now, wanted) in in_order:
                if wanted:
                    remaining = now if _can_stay(now, wanted) else None
                    self._fill(path, remaining, wanted)
        for path, (_, wanted) in reversed(in_order):  # last, since a folder may be read-only
            if wanted and wanted.kind == "folder":
                os.chmod(path, wanted.mode)

    def _clear(self, path: str, now: Entry, must_go: bool) -> None:
        """Remove what is at a path. A folder that is not empty stays, or fails if it `must_go`."""
        _refuse_links_above(path)
        if now.kind in _MOVED_KINDS:
            self._copies.take(path, now.content)
        elif now.kind != "folder":
            os.unlink(path)
        elif must_go or not os.listdir(path):
            os.rmdir(path)
        else:
            return
        self._reached[path] = None

    def _fill(self, path: str, now: Entry | None, wanted: Entry) -> None:
        """Put what is wanted at a path. `now` is what has stayed there."""
        _refuse_links_above(path)
        if wanted.kind == "link":
            os.symlink(wanted.content, path)
        elif wanted.kind == "folder":
            os.makedirs(path, exist_ok=True)
        elif now and now.content == wanted.content:
            os.chmod(path, wanted.mode)
        elif wanted.kind in _MOVED_KINDS:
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
        """Write a file from its copy. It gets the time of now, so that a build sees the change."""
        import shutil

        with staged_file(os.path.dirname(path), b"") as staged:
            shutil.copyfile(self._copies.path_of(wanted.content), staged)
            _give_to_folders_owner(staged)
            os.chmod(staged, wanted.mode)
            replace_file(staged, path)


def _can_stay(now: Entry | None, wanted: Entry | None) -> bool:
    """Say whether what is there can be changed in place, or replaced in one step."""
    if not (now and wanted):
        return False
    if now.kind != wanted.kind or now.kind == "link":
        return False
    return now.kind in ("file", "folder") or now.content == wanted.content


def _has_link_above(path: str) -> bool:
    folder = os.path.dirname(path)
    return os.path.realpath(folder) != folder


def _refuse_links_above(path: str) -> None:
    if _has_link_above(path):
        raise OSError(errno.ELOOP, "a link has taken the place of its folder", path)


def _give_to_folders_owner(path: str) -> None:
    """As root, give a new file to its folder's owner, so as not to take over another's tree."""
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        folder = os.stat(os.path.dirname(path))
        if os.lstat(path).st_uid != folder.st_uid:
            with contextlib.suppress(OSError):
                os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


@contextlib.contextmanager
def _opened_folders(folders: Iterable[str]) -> Iterator[None]:
    """Give the owner full access to some folders meanwhile, and then put their modes back."""
    modes = {}
    for folder in sorted(folders):
        with contextlib.suppress(OSError):
            facts = os.lstat(folder)
            has_full_access = (facts.st_mode & stat.S_IRWXU) == stat.S_IRWXU
            if stat.S_ISDIR(facts.st_mode) and not has_full_access:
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
