"""The recorded state of some folders, and what differs between two such states."""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections.abc import Iterator
from typing import Any, Optional

from ..base.errors import MALFORMED
from ..base.files import upwards
from ..base.records import Record
from ..base.text import text_digest
from .stamps import change_time_in

# The first line of a saved state. The unseen folders follow, and then a line for each listing.
TREE_STATE_FORMAT = '{"format":"zsmith-state","version":1}'
INSTALLED_FOLDERS = ("node_modules", "site-packages", "__pycache__")
_CACHE_MARK = "CACHEDIR.TAG"  # by which programs say that a folder need not be backed up


class Entry(Record):
    """What is at a path.

    Attributes:
        kind: "file", "link" or "folder"; "uncopied" for a file that has no copy; or "cache" for a
            folder that is not looked into.
        content: A link's target, or the name of a file's copy. For an uncopied file or a cache, it
            is a digest that identifies it, also after a move.
    """

    kind: str
    mode: int = 0
    content: str = ""
    size: int = 0


Change = tuple[Optional[Entry], Optional[Entry]]  # before and after; None where nothing is


class Listing(Record):
    """What one folder holds.

    Attributes:
        digest: One digest of all the stamps, or "" while any of them is not settled.
        stamps: The stamp of each of the `names`, in their order.
        entries: By name. Sockets, pipes and devices have none.
        subfolders: The paths of the folders in it, except caches.
    """

    digest: str
    names: list[str]
    stamps: list[Any]
    entries: dict[str, Entry]
    subfolders: list[str]


class TreeState(Record):
    """What some folders held at one time.

    Attributes:
        listings: Each folder's listing, by its path.
        unseen: The folders that have no listing, each with the reason.
    """

    listings: dict[str, Listing]
    unseen: dict[str, str]

    @classmethod
    def parsed(cls, text: bytes) -> TreeState:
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
            if header == TREE_STATE_FORMAT:
                return cls(listings, json.loads(unseen))
        return cls({}, {})

    def entry(self, path: str) -> Entry | None:
        folder, name = os.path.split(path)
        listing = self.listings.get(folder)
        return listing.entries.get(name) if listing else None

    def under(self, top: str) -> Iterator[tuple[str, Entry]]:
        """Yield all that a folder holds, at any depth."""
        listing = self.listings.get(top)
        if not listing:
            return
        for name, entry in listing.entries.items():
            yield os.path.join(top, name), entry
        for folder in listing.subfolders:
            yield from self.under(folder)

    def changes_since(self, before: TreeState) -> dict[str, Change]:
        """Return each path that differs. What either state has not seen is left out."""
        unseen = before.unseen.keys() | self.unseen.keys()
        changes = {}
        for folder in before.listings.keys() | self.listings.keys():
            old = before.listings.get(folder)
            new = self.listings.get(folder)
            if old is new or not unseen.isdisjoint(upwards(folder)):
                continue
            old_entries = old.entries if old else {}
            new_entries = new.entries if new else {}
            for name in old_entries.keys() | new_entries.keys():
                old_entry = old_entries.get(name)
                new_entry = new_entries.get(name)
                if old_entry != new_entry:
                    changes[os.path.join(folder, name)] = old_entry, new_entry
        return changes

    def uncopied_files_touched_since(self, before: TreeState) -> Iterator[str]:
        """Yield the files without a copy whose entry is the same, but whose change time is not."""
        for folder, new in self.listings.items():
            old = before.listings.get(folder)
            if not old or old is new:
                continue
            old_stamps = dict(zip(old.names, old.stamps))
            for name, stamp in zip(new.names, new.stamps):
                entry = new.entries.get(name)
                if not entry or entry.kind != "uncopied":
                    continue
                looks_the_same = entry == old.entries.get(name)
                if looks_the_same and change_time_in(stamp) != change_time_in(old_stamps[name]):
                    yield os.path.join(folder, name)


def is_installed(path: str) -> bool:
    """Say whether a path lies where only a package manager or an interpreter writes."""
    return any(name in INSTALLED_FOLDERS for name in path.split(os.sep))


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "folder"


def is_cache(folder: str) -> bool:
    """Say whether a program has marked a folder as its cache."""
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
