"""Recording the state of a folder, with copies of its files, and comparing two such states.

A file's times only say whether it must be read again. What has changed is judged by content.
"""

from __future__ import annotations

import collections
import contextlib
import json
import os
import stat
from collections.abc import Callable, Iterator
from typing import Any, Optional

from ..base.cancel import do_nothing
from ..base.errors import MALFORMED
from ..base.files import upwards
from ..base.records import Record
from ..base.text import text_digest
from ..config.home import home_path
from .copies import Copies
from .stamps import FolderStamper, is_settled, settled_stamp, stamp_of

MOST_RECORDED_ENTRIES = 200_000
_STATE_FORMAT = '{"format":"zsmith-state","version":1}'
_LEAST_COPY_BYTES = 16_000  # what a file counts as, since many small ones take long to copy
_LARGE_FILE_BYTES = 1_000_000
_SHARE_OF_LARGE_FILES = 0.75  # of the budget; the rest is kept for sources
_CACHE_MARK = "CACHEDIR.TAG"  # by which programs say that a folder need not be backed up
_INSTALLED_FOLDERS = ("node_modules", "site-packages", "__pycache__")


class Entry(Record):
    """What is at a path.

    Attributes:
        kind: "file", "link" or "folder"; "uncopied" for a file that has no copy; or "cache" for a
            folder that is not looked into.
        content: A link's target, or the name of a copy. Without a copy, it tells this very file
            or folder from others, also after a move.
    """

    kind: str
    mode: int = 0
    content: str = ""
    size: int = 0


Change = tuple[Optional[Entry], Optional[Entry]]  # before and after; None where nothing is


class Listing(Record):
    """One folder. `stamps` go with `names`. It has a `digest` of them once all are settled."""

    digest: str
    names: list[str]
    stamps: list[Any]
    entries: dict[str, Entry]
    subfolders: list[str]


class TreeState(Record):
    """The listing of each folder by its path, and the folders that have none, with the reasons."""

    listings: dict[str, Listing]
    unseen: dict[str, str]

    def entry(self, path: str) -> Entry | None:
        folder, name = os.path.split(path)
        listing = self.listings.get(folder)
        return listing.entries.get(name) if listing else None

    def under(self, top: str) -> Iterator[tuple[str, Entry]]:
        """Yield all that a folder holds, at any depth."""
        if listing := self.listings.get(top):
            for name, entry in listing.entries.items():
                yield os.path.join(top, name), entry
            for folder in listing.subfolders:
                yield from self.under(folder)


def is_installed(path: str) -> bool:
    """Say whether a path lies where only a package manager or an interpreter writes."""
    return any(name in _INSTALLED_FOLDERS for name in path.split(os.sep))


def is_cache(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, _CACHE_MARK))


def uncopied_entry(path: str, facts: os.stat_result) -> Entry | None:
    """Describe a path without reading it. A socket, a pipe or a device counts as nothing."""
    mode = stat.S_IMODE(facts.st_mode)
    if stat.S_ISLNK(facts.st_mode):
        return Entry("link", 0, os.readlink(path))
    if stat.S_ISDIR(facts.st_mode):
        return Entry("folder", mode)
    if not stat.S_ISREG(facts.st_mode):
        return None
    identity = text_digest(f"{facts.st_ino} {facts.st_size} {facts.st_mtime_ns}")
    return Entry("uncopied", mode, identity, facts.st_size)


def cache_entry(folder: str) -> Entry:
    """Describe a cache by its mark, since a new folder may get the inode of one that has gone."""
    mark = os.stat(os.path.join(folder, _CACHE_MARK))
    return Entry("cache", 0, text_digest(f"cache {mark.st_ino} {mark.st_mtime_ns}"))


def changes_between(before: TreeState, after: TreeState) -> dict[str, Change]:
    """Return each path that differs. What either state has not seen is left out."""
    unseen = before.unseen.keys() | after.unseen.keys()
    changes = {}
    for folder in before.listings.keys() | after.listings.keys():
        old = before.listings.get(folder)
        new = after.listings.get(folder)
        if old is new or not unseen.isdisjoint(upwards(folder)):
            continue
        old_entries = old.entries if old else {}
        new_entries = new.entries if new else {}
        for name in old_entries.keys() | new_entries.keys():
            if old_entries.get(name) != new_entries.get(name):
                changes[os.path.join(folder, name)] = old_entries.get(name), new_entries.get(name)
    return changes


def touched_without_a_copy(before: TreeState, after: TreeState) -> Iterator[str]:
    """Yield the files that have no copy and look the same, though something was done to them."""
    for folder, new in after.listings.items():
        old = before.listings.get(folder)
        if not old or old is new:
            continue
        old_stamps = dict(zip(old.names, old.stamps))
        for name, stamp in zip(new.names, new.stamps):
            entry = new.entries.get(name)
            is_same = entry and entry.kind == "uncopied" and entry == old.entries.get(name)
            if is_same and stamp[0] != old_stamps[name][0]:
                yield os.path.join(folder, name)


class StateRecorder:
    """Records the states of some folders. The last one that was saved outlives the process.

    Args:
        roots: Real paths.
        budget: How many bytes of a state may be copied. Small files come first.
        most_entries: Past so many, folders stay unseen: the installed ones and the deepest.
    """

    def __init__(self, roots: list[str], budget: int, most_entries: float) -> None:
        self.copies = Copies()
        self._roots = roots
        self._budget = budget
        self._most_entries = most_entries
        self._hold = f"state {roots} {budget} {most_entries}"
        self._last = TreeState({}, {})
        self._is_filled = False  # the last state has all the copies that fit
        self._saved: TreeState | None = None
        self._lines: dict[str, tuple[Listing, str]] = {}  # each folder's, as it was last saved
        self._text = b""
        self._text_content = ""

    def load(self) -> TreeState:
        """Go on from the state that was last saved, by any process, and return it."""
        self._text = self.copies.held(self._hold)
        self._text_content = ""
        self._last = self._saved = parsed_state(self._text)
        return self._last

    def record(
        self, on_copy: Callable[[], object] = do_nothing, is_first: bool = False
    ) -> TreeState:
        """Return the state now. Raises OSError if a copy cannot be stored.

        `on_copy` is called before each copy, and may raise to stop. In a state that `is_first` of
        those that are compared, files that once missed the budget get another chance.
        """
        is_held = self.copies.extend_hold(self._hold)
        if not self._saved or (self._text and not is_held):  # without a hold, copies may be gone
            self.load()
        scan = _Scan(self._last, self._most_entries)
        state = scan.walk(self._roots)
        files = scan.uncopied
        if is_first and not (self._is_filled and _is_same(state, self._last)):
            files = list({*files, *_own_files_without_copies(state)})
        self._is_filled = is_first or (self._is_filled and _is_same(state, self._last))
        for path in self._worth_copying(files, state):
            on_copy()
            self._copy_file(path, state)
        self._last = state
        return state

    def _worth_copying(self, files: list[str], state: TreeState) -> Iterator[str]:
        """Yield as many of the new and changed files as the budget has room for."""
        if not files:
            return
        entries = {path: entry for path in files if (entry := state.entry(path))}
        copied = (entry for each in state.listings.values() for entry in each.entries.values())
        used = sum(_weight(entry) for entry in copied if entry.kind == "file")
        installed = {path: entry for path, entry in entries.items() if is_installed(path)}
        own = sorted(entries.keys() - installed.keys(), key=lambda path: entries[path].size)
        limit_of_large = self._budget * _SHARE_OF_LARGE_FILES
        for path in own:
            limit = limit_of_large if entries[path].size > _LARGE_FILE_BYTES else self._budget
            if used + _weight(entries[path]) <= limit:
                used += _weight(entries[path])
                yield path
        if used + sum(map(_weight, installed.values())) <= limit_of_large:  # a part is of no use
            yield from installed

    def _copy_file(self, path: str, state: TreeState) -> None:
        folder, name = os.path.split(path)
        listing = state.listings[folder]
        if listing is self._last.listings.get(folder):  # which must stay as it is
            listing = state.listings[folder] = listing._replace(entries=dict(listing.entries))
        entries = listing.entries
        try:
            content = self.copies.keep_file(path)
        except OSError as error:
            if error.filename != path:  # else it has gone, or cannot be read
                raise
        else:
            entries[name] = entries[name]._replace(kind="file", content=content)

    def save(self) -> None:
        """Store the last state, and hold its copies."""
        state = self._last
        if self._saved and self._text and _is_same(state, self._saved):
            return
        lines = {}
        for folder, listing in state.listings.items():
            known = self._lines.get(folder)
            if not (known and known[0] is listing):
                known = listing, json.dumps([folder, *listing])
            lines[folder] = known
        rows = [_STATE_FORMAT, json.dumps(state.unseen), *(line for _, line in lines.values())]
        self._text = "\n".join(rows).encode()
        self.copies.hold(self._hold, self._text)
        self._lines = lines
        self._saved = state
        self._text_content = ""

    def saved_copy(self) -> str:
        """Save the last state, and return the name of a copy of it, for `parsed_state`."""
        self.save()
        if not (self._text_content and self.copies.has(self._text_content)):
            self._text_content = self.copies.keep(self._text)
        return self._text_content


def _own_files_without_copies(state: TreeState) -> Iterator[str]:
    for folder, listing in state.listings.items():
        if not is_installed(folder):
            names = [name for name, entry in listing.entries.items() if entry.kind == "uncopied"]
            yield from (os.path.join(folder, name) for name in names)


def _weight(entry: Entry) -> int:
    return max(entry.size, _LEAST_COPY_BYTES)


def _is_same(one: TreeState, other: TreeState) -> bool:
    if one.unseen != other.unseen or len(one.listings) != len(other.listings):
        return False
    return all(other.listings.get(folder) is each for folder, each in one.listings.items())


def parsed_state(text: bytes) -> TreeState:
    """Read a saved state. One that is missing or damaged is empty."""
    with contextlib.suppress(*MALFORMED):
        header, unseen, *rows = text.decode().split("\n")
        listings = {}
        for folder, digest, names, stamps, entries, subfolders in map(json.loads, rows):
            listings[folder] = Listing(
                digest,
                names,
                list(map(tuple, stamps)),
                {name: Entry(*entry) for name, entry in entries.items()},
                subfolders,
            )
        if header == _STATE_FORMAT:
            return TreeState(listings, json.loads(unseen))
    return TreeState({}, {})


class _Scan:
    """One walk over some folders. A folder in which nothing has changed keeps its listing."""

    def __init__(self, last: TreeState, most_entries: float) -> None:
        self.uncopied: list[str] = []  # the files that are new or have changed
        self._last = last
        self._room = most_entries
        self._stamper = FolderStamper()
        self._own_home = os.path.realpath(home_path())  # it may lie in a tree, and has the copies

    def walk(self, roots: list[str]) -> TreeState:
        state = TreeState({}, {})
        own = collections.deque(roots)
        installed: collections.deque[str] = collections.deque()
        while own or installed:
            queue = own or installed
            folder = queue.popleft()
            try:
                listing = self._listing(folder)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                state.unseen[folder] = "closed"
                continue
            if not listing:
                state.unseen[folder] = "past the limit"
                continue
            state.listings[folder] = listing
            for subfolder in listing.subfolders:
                if subfolder == self._own_home:
                    continue
                if subfolder.endswith(_INSTALLED_FOLDERS):
                    installed.append(subfolder)
                else:
                    queue.append(subfolder)
        return state

    def _listing(self, folder: str) -> Listing | None:
        """Return a folder's listing, or None if there is no room for it."""
        known = self._last.listings.get(folder)
        if known and known.digest and known.digest == self._stamper.digest(folder, known.names):
            return known if self._takes(known.names) else None
        if not stat.S_ISDIR(os.lstat(folder).st_mode):
            raise NotADirectoryError(folder)
        names = os.listdir(folder)
        if not self._takes(names):
            return None
        digest = self._stamper.digest(folder, names)  # first, so that no later change is in it
        listing = self._new_listing(folder, names, known)
        has_settled = is_settled(os.lstat(folder)) and all(len(x) > 1 for x in listing.stamps)
        return listing._replace(digest=digest) if has_settled else listing

    def _takes(self, names: list[str]) -> bool:
        """Count a folder's names against the limit, if they fit."""
        if len(names) > self._room:
            return False
        self._room -= len(names)
        return True

    def _new_listing(self, folder: str, names: list[str], known: Listing | None) -> Listing:
        old_stamps = dict(zip(known.names, known.stamps)) if known else {}
        listing = Listing("", [], [], {}, [])
        for name in names:
            path = os.path.join(folder, name)
            old = known.entries.get(name) if known else None
            try:
                facts = os.lstat(path)
                is_unchanged = old_stamps.get(name) == stamp_of(facts)
                entry = old if is_unchanged else self._entry(path, facts, old)
            except FileNotFoundError:
                continue
            listing.names.append(name)
            listing.stamps.append(settled_stamp(facts))
            if entry:
                listing.entries[name] = entry
            if entry and entry.kind == "folder":
                listing.subfolders.append(path)
        return listing

    def _entry(self, path: str, facts: os.stat_result, old: Entry | None) -> Entry | None:
        entry = uncopied_entry(path, facts)
        if not entry:
            return None
        if entry.kind == "uncopied" and not (old and old.content == entry.content):
            self.uncopied.append(path)
        # One that has been seen stays so, or a mark could put a change out of sight.
        if entry.kind == "folder" and path not in self._last.listings and is_cache(path):
            return cache_entry(path)
        return entry
