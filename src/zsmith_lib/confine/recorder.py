"""Recording the state of some folders, with copies of their files.

A file's times only say whether it must be read again. What has changed is judged by content.
"""

from __future__ import annotations

import collections
import json
import os
import stat
from collections.abc import Callable, Iterator

from ..base.cancel import do_nothing
from ..config.home import home_path
from .copies import Copies
from .stamps import FolderStamper, is_settled, is_settled_stamp, settled_stamp, stamp_of
from .states import (
    INSTALLED_FOLDERS,
    TREE_STATE_FORMAT,
    Entry,
    Listing,
    TreeState,
    cache_entry,
    is_cache,
    is_installed,
    uncopied_entry,
)

_LEAST_COPY_BYTES = 16_000  # what a file counts as, since many small ones take long to copy
_LARGE_FILE_BYTES = 1_000_000
_SHARE_OF_LARGE_FILES = 0.75  # of the budget; the rest is kept for sources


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
        self._is_filled = False  # whether the last state has all the copies that fit
        self._saved: TreeState | None = None
        self._lines: dict[str, tuple[Listing, str]] = {}  # each folder's, as it was last saved
        self._text = b""  # the saved state, as it is stored
        self._text_content = ""  # the name of a copy of that text, once one is made

    def load(self) -> TreeState:
        """Go on from the state that was last saved, by any process, and return it."""
        self._text = self.copies.held(self._hold)
        self._text_content = ""
        self._last = self._saved = TreeState.parsed(self._text)
        return self._last

    def record(
        self, on_copy: Callable[[], object] = do_nothing, is_first: bool = False
    ) -> TreeState:
        """Return the state now. Raises OSError if a copy cannot be stored.

        Args:
            on_copy: Is called before each copy, and may raise to stop.
            is_first: Whether this state begins a series of comparisons. Then the files that once
                missed the budget get another chance.
        """
        is_held = self.copies.extend_hold(self._hold)
        copies_may_be_gone = bool(self._text) and not is_held
        if not self._saved or copies_may_be_gone:
            self.load()
        scan = _Scan(self._last, self._most_entries)
        state = scan.walk(self._roots)
        files = scan.uncopied
        is_still_filled = self._is_filled and _is_same(state, self._last)
        if is_first and not is_still_filled:
            files = list({*files, *_own_files_without_copies(state)})
        self._is_filled = is_first or is_still_filled
        for path in self._worth_copying(files, state):
            on_copy()
            self._copy_file(path, state)
        self._last = state
        return state

    def _worth_copying(self, files: list[str], state: TreeState) -> Iterator[str]:
        """Yield as many of the new and changed files as the budget has room for."""
        if not files:
            return
        own = {}
        installed = {}
        for path in files:
            entry = state.entry(path)
            if not entry:
                continue
            if is_installed(path):
                installed[path] = entry
            else:
                own[path] = entry
        used = _copied_weight(state)
        limit_of_large = self._budget * _SHARE_OF_LARGE_FILES
        for path in sorted(own, key=lambda path: own[path].size):
            entry = own[path]
            limit = limit_of_large if entry.size > _LARGE_FILE_BYTES else self._budget
            if used + _weight(entry) <= limit:
                used += _weight(entry)
                yield path
        # All of the installed files or none, since a part of an installation is of no use.
        if used + sum(map(_weight, installed.values())) <= limit_of_large:
            yield from installed

    def _copy_file(self, path: str, state: TreeState) -> None:
        """Copy a file, and name the copy in the state's entry for it."""
        folder, name = os.path.split(path)
        listing = state.listings[folder]
        if listing is self._last.listings.get(folder):  # the last state must stay as it is
            listing = listing._replace(entries=dict(listing.entries))
            state.listings[folder] = listing
        entries = listing.entries
        try:
            content = self.copies.keep_file(path)
        except OSError as error:
            if error.filename != path:  # a file that has gone or cannot be read stays uncopied
                raise
        else:
            entries[name] = entries[name]._replace(kind="file", content=content)

    def save(self) -> None:
        """Store the last state, and hold its copies."""
        state = self._last
        if self._is_saved(state):
            return
        lines = {}
        for folder, listing in state.listings.items():
            saved_listing, line = self._lines.get(folder, (None, ""))
            if saved_listing is not listing:
                line = json.dumps([folder, *listing])
            lines[folder] = listing, line
        rows = [TREE_STATE_FORMAT, json.dumps(state.unseen)]
        rows += [line for _, line in lines.values()]
        self._text = "\n".join(rows).encode()
        self.copies.hold(self._hold, self._text)
        self._lines = lines
        self._saved = state
        self._text_content = ""

    def _is_saved(self, state: TreeState) -> bool:
        if not (self._saved and self._text):
            return False
        return _is_same(state, self._saved)

    def saved_copy(self) -> str:
        """Save the last state, and return the name of a copy of it, for `TreeState.parsed`."""
        self.save()
        if not (self._text_content and self.copies.has(self._text_content)):
            self._text_content = self.copies.keep(self._text)
        return self._text_content


def _own_files_without_copies(state: TreeState) -> Iterator[str]:
    for folder, listing in state.listings.items():
        if is_installed(folder):
            continue
        for name, entry in listing.entries.items():
            if entry.kind == "uncopied":
                yield os.path.join(folder, name)


def _copied_weight(state: TreeState) -> int:
    """Return how much of the budget a state's copies take."""
    used = 0
    for listing in state.listings.values():
        for entry in listing.entries.values():
            if entry.kind == "file":
                used += _weight(entry)
    return used


def _weight(entry: Entry) -> int:
    """Return how much of the budget a file's copy takes."""
    return max(entry.size, _LEAST_COPY_BYTES)


def _is_same(one: TreeState, other: TreeState) -> bool:
    """Say whether two states share all their listings, as after a scan that found no change."""
    if one.unseen != other.unseen or len(one.listings) != len(other.listings):
        return False
    return all(other.listings.get(folder) is each for folder, each in one.listings.items())


class _Scan:
    """One walk over some folders. A folder in which nothing has changed keeps its listing."""

    def __init__(self, last: TreeState, most_entries: float) -> None:
        self.uncopied: list[str] = []  # the files that are new or have changed
        self._last = last
        self._room = most_entries
        self._stamper = FolderStamper()
        self._own_home = os.path.realpath(home_path())  # it may lie in a tree, and has the copies

    def walk(self, roots: list[str]) -> TreeState:
        """List the folders breadth first. Installed ones come last, in case room runs out."""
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
                if subfolder.endswith(INSTALLED_FOLDERS):
                    installed.append(subfolder)
                else:
                    queue.append(subfolder)
        return state

    def _listing(self, folder: str) -> Listing | None:
        """Return a folder's listing, or None if there is no room for it."""
        known = self._last.listings.get(folder)
        if known and self._is_current(folder, known):
            return known if self._take_room_for(known.names) else None
        if not stat.S_ISDIR(os.lstat(folder).st_mode):
            raise NotADirectoryError(folder)
        names = os.listdir(folder)
        if not self._take_room_for(names):
            return None
        digest = self._stamper.digest(folder, names)  # first, so that no later change is in it
        listing = self._new_listing(folder, names, known)
        if is_settled(os.lstat(folder)) and all(map(is_settled_stamp, listing.stamps)):
            return listing._replace(digest=digest)
        return listing

    def _is_current(self, folder: str, listing: Listing) -> bool:
        """Say whether a folder is sure to be as it was when it was listed."""
        if not listing.digest:
            return False
        return listing.digest == self._stamper.digest(folder, listing.names)

    def _take_room_for(self, names: list[str]) -> bool:
        """Count a folder's names against the limit. Return False if they do not fit."""
        if len(names) > self._room:
            return False
        self._room -= len(names)
        return True

    def _new_listing(self, folder: str, names: list[str], known: Listing | None) -> Listing:
        """List a folder anew. A name whose stamp is unchanged keeps its `known` entry."""
        known = known or Listing("", [], [], {}, [])
        old_stamps = dict(zip(known.names, known.stamps))
        listing = Listing("", [], [], {}, [])
        for name in names:
            path = os.path.join(folder, name)
            old = known.entries.get(name)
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
                if entry.kind == "folder":
                    listing.subfolders.append(path)
        return listing

    def _entry(self, path: str, facts: os.stat_result, old: Entry | None) -> Entry | None:
        """Describe a path whose stamp has changed, and note it if it needs a copy."""
        entry = uncopied_entry(path, facts)
        if not entry:
            return None
        if entry.kind == "uncopied":
            if not old or old.content != entry.content:
                self.uncopied.append(path)
        elif entry.kind == "folder":
            # A folder once listed never becomes a cache, or a mark could put a change out of sight.
            was_listed = path in self._last.listings
            if not was_listed and is_cache(path):
                return cache_entry(path)
        return entry
