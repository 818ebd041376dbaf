"""A folder of record pages that many processes share.

The pages are the truth. A disposable cache, `.cache` in the folder, only spares parsing those
whose time and size have not changed. It is written last, so a page that it lacks may also be
missing from the indexes.
"""

from __future__ import annotations

import bisect
import collections
import contextlib
import itertools
import json
import os
import re
import threading
from collections.abc import Callable, Iterable
from typing import Any

from ..base.errors import MALFORMED, ZsmithError, reason_of
from ..base.files import (
    folder_lock,
    open_for_append,
    open_regular_file,
    staged_file,
    write_atomically,
)
from ..base.jsondata import dump_json
from ..base.records import Record
from ..system.console import CONSOLE
from .indexes import RECORD_NAME, has_indexes, write_root_index, write_table_index
from .pages import parse_record, render_record, xml_legal

Fields = dict[str, str]

_MAX_PAGE_BYTES = 256_000_000
_CACHE_HEADER = b'"zsmith table cache 1"'
_KEY_IN_RANK = 2  # see `_record_rank`
_STAGED_PAGE_NAME = r"\.zsmith-\w+\.tmp"


class TableKind(Record):
    """What differs between the tables."""

    name: str
    # What to keep in memory of a page's fields. Raises ValueError if they are not valid.
    brief: Callable[[Fields], Fields]
    # A brief's tag and text, for the index.
    entry: Callable[[Fields], tuple[str, str]]
    identity: tuple[str, ...]  # two records that agree in these fields are the same


class XhtmlTable:
    """The records of one kind under a memory folder.

    A record's key is its page's name. Its brief is the part of its fields that is kept in memory.
    A page's stamp is its time and size, and its rank is what the records are sorted by.
    """

    def __init__(self, root: str, kind: TableKind) -> None:
        self.folder = os.path.join(root, kind.name)
        self._root = root
        self._kind = kind
        self._cache_path = os.path.join(self.folder, ".cache")
        self._lock = threading.RLock()
        self._stamps: dict[str, str] | None = None  # of every page that was read, by its key
        self._briefs: dict[str, Fields] = {}
        self._order: list[tuple[str, int, str]] = []  # the ranks, sorted
        self._seen_state: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return XhtmlTable, (self._root, self._kind)

    def records(self) -> list[tuple[str, Fields]]:
        """Return each sound page's key and brief, oldest first, as the folder is now."""
        with self._lock:
            self._refresh_if(self._scan() != self._known_stamps())
            return [(key, self._briefs[key]) for _, _, key in self._order]

    def newest(self, field: str, count: int) -> list[Fields]:
        """Return the last `count` briefs for each value of a field, checking only their pages."""
        with self._lock:
            self.refresh()
            keys = self._newest_keys(field, count)
            if self._any_changed(keys):
                self._refresh_if(True)
                keys = self._newest_keys(field, count)
            return [self._briefs[key] for key in keys]

    def _newest_keys(self, field: str, count: int) -> list[str]:
        places_by_value: dict[str | None, list[int]] = collections.defaultdict(list)
        for place, (_, _, key) in enumerate(self._order):
            value = self._briefs[key].get(field)
            places_by_value[value].append(place)
        newest_places = []
        for places in places_by_value.values():
            newest_places += places[-count:]
        newest_ranks = [self._order[place] for place in sorted(newest_places)]
        return [key for _, _, key in newest_ranks]

    def refresh(self) -> None:
        """Notice added and deleted pages by their names, which is quick even for many."""
        with self._lock:
            state = self._folder_state()
            if state != self._seen_state:
                known = self._known_stamps()
                damaged = known.keys() - self._briefs.keys()
                mended = self._any_changed(damaged)
                self._seen_state = state
                self._refresh_if(mended or set(self._page_keys()) != known.keys())

    def _refresh_if(self, changed: bool) -> None:
        """Catch up with the folder if it has `changed`, or if its indexes are missing."""
        if changed or (self._stamps and not self._has_indexes()):
            try:
                with folder_lock(self._root):
                    self._catch_up()
            except OSError as error:  # a read-only folder can still be read
                self._take_changes(self._scan())
                CONSOLE.warn_once(f"Cannot update the indexes in {self.folder}: {error.strerror}.")

    def read(self, key: str) -> Fields:
        """Return all fields of one page. Raises OSError or ValueError."""
        if not re.fullmatch(RECORD_NAME, key):
            raise FileNotFoundError(0, "a page's name takes only letters, digits, '_' and '-'", key)
        with open_regular_file(self._page_path(key)) as file:
            if os.fstat(file.fileno()).st_size > _MAX_PAGE_BYTES:
                raise ValueError("it is larger than 256 MB")
            return parse_record(file.read())

    def add(self, fields: Fields, key: str = "", view: str = "") -> bool:
        """Write a page, unless the same record is there, and say whether it was written.

        No page is ever overwritten: a key that is taken gets a number.
        """
        fields = {name: xml_legal(value) for name, value in fields.items()}
        brief = self._kind.brief(fields)
        key = key or _timestamp_key(fields["timestamp"])
        try:
            with self._lock, folder_lock(self._root):
                if self._seen_state != self._folder_state() or self._holds(brief):
                    self._catch_up()
                if self._holds(brief):
                    return False
                written_key = self._write_page(key, fields, view)
                self._record_new(written_key, brief)
                return True
        except OSError as error:
            problem = f"Cannot write to {self.folder}: {error.strerror}."
            raise ZsmithError(f"{problem} Check its permissions and the free space.") from None

    def _page_path(self, key: str) -> str:
        return os.path.join(self.folder, key + ".html")

    def _has_indexes(self) -> bool:
        return has_indexes(self.folder, len(self._order))

    def _folder_state(self) -> object:
        """Return a value that changes with any write to the folder.

        Our own writes make the cache grow, and those of others change the folder's time.
        """
        with contextlib.suppress(OSError):
            return _file_stamp(os.stat(self.folder)), _file_stamp(os.stat(self._cache_path))
        return object()  # equal to no other state

    def _page_keys(self) -> list[str]:
        names = os.listdir(self.folder) if os.path.isdir(self.folder) else []
        return [
            name.removesuffix(".html")
            for name in names
            if name.endswith(".html") and name != "index.html"
        ]

    def _stamp_of(self, key: str) -> str:
        try:
            return _file_stamp(os.stat(f"{self.folder}/{key}.html"))
        except OSError:
            return "unreadable"

    def _scan(self) -> dict[str, str]:
        """Return the stamp of every page that is in the folder now."""
        return {key: self._stamp_of(key) for key in self._page_keys()}

    def _any_changed(self, keys: Iterable[str]) -> bool:
        return any(self._stamp_of(key) != self._known_stamps()[key] for key in keys)

    def _known_stamps(self) -> dict[str, str]:
        """Return the stamps of the pages that were read, loading the cache on first use."""
        if self._stamps is None:
            self._stamps = {}
            with contextlib.suppress(OSError, *MALFORMED):
                self._load_cache()
        return self._stamps

    def _load_cache(self) -> None:
        """Read the cache: its header, then a row `[key, stamp, brief]` for each page.

        The row of a damaged page has a text in place of the brief.
        """
        with open_regular_file(self._cache_path) as file:
            data = file.read()
        if not data.startswith(_CACHE_HEADER):
            return
        rows = json.loads(b"[%s]" % data)[1:]
        briefs = {key: brief for key, _, brief in rows if isinstance(brief, dict)}
        order = sorted(itertools.starmap(_record_rank, briefs.items()))
        self._stamps = {key: stamp for key, stamp, _ in rows}
        self._briefs = briefs
        self._order = order
        if len(briefs) < len(rows):
            for key, _, problem in rows:
                if key not in briefs and not self._any_changed([key]):
                    self._warn_damaged(key, problem)

    def _take_changes(self, stamps: dict[str, str]) -> int | None:
        """Read the pages that changed. Return the first place in the order that differs, if any."""
        known = self._known_stamps()
        changed = {key for key, _ in stamps.items() ^ known.items()}  # also added or deleted
        if not changed:
            return None
        old_ranks = []
        for key in changed & self._briefs.keys():
            old_brief = self._briefs.pop(key)
            old_ranks.append(_record_rank(key, old_brief))
        for key in changed & stamps.keys():
            try:
                self._briefs[key] = self._kind.brief(self.read(key))
            except (OSError, ValueError) as error:
                self._warn_damaged(key, reason_of(error))
        new_ranks = [_record_rank(key, self._briefs[key]) for key in changed & self._briefs.keys()]
        kept_ranks = [rank for rank in self._order if rank[_KEY_IN_RANK] not in changed]
        self._order = sorted(kept_ranks + new_ranks)
        self._stamps = stamps
        if not old_ranks and not new_ranks:  # only damaged pages changed
            return len(self._order)
        return bisect.bisect_left(self._order, min(old_ranks + new_ranks))

    def _warn_damaged(self, key: str, problem: object) -> None:
        CONSOLE.warn_once(f"Skipping {self._page_path(key)}: {problem}. Mend or delete it.")

    def _catch_up(self) -> None:
        """Bring the briefs, the indexes and the cache in line with the pages.

        The caller holds the folder's lock, so that no writer is halfway.
        """
        self._stamps = None
        self._briefs = {}
        self._order = []
        is_cached = bool(self._known_stamps())
        changed_from = self._take_changes(self._scan())
        has_pages_or_changes = self._stamps or changed_from is not None
        if has_pages_or_changes and not (is_cached and self._has_indexes()):
            changed_from = 0  # all of them are written anew
        if changed_from is not None:
            self._write_indexes(changed_from)
            self._write_cache()
            self._sweep_staged_files()
        self._seen_state = self._folder_state()

    def _sweep_staged_files(self) -> None:
        """Delete what a killed writer had staged. It may hold text that has since been deleted."""
        for name in os.listdir(self.folder):
            if re.fullmatch(_STAGED_PAGE_NAME, name):
                os.unlink(os.path.join(self.folder, name))

    def _holds(self, brief: Fields) -> bool:
        """Say whether the same record is known. The first field alone rules out most, quickly."""
        first, *others = self._kind.identity
        for known in self._briefs.values():
            if known.get(first) != brief[first]:
                continue
            if all(known.get(name) == brief.get(name) for name in others):
                return True
        return False

    def _write_page(self, wanted: str, fields: Fields, view: str) -> str:
        """Write a page under the first free key that is like `wanted`, and return that key."""
        os.makedirs(self.folder, 0o700, exist_ok=True)
        key = wanted
        for next_number in itertools.count(2):
            if key not in self._known_stamps():
                page = render_record(self._kind.name, key, fields, view)
                with contextlib.suppress(FileExistsError), staged_file(self.folder, page) as staged:
                    _claim_path(staged, self._page_path(key))
                    break
            key = f"{wanted}-{next_number}"
        return key

    def _record_new(self, key: str, brief: Fields) -> None:
        """Enter a page that was just written in the order, the indexes and the cache."""
        stamps = self._known_stamps()
        stamps[key] = self._stamp_of(key)
        self._briefs[key] = brief
        rank = _record_rank(key, brief)
        place = bisect.bisect(self._order, rank)
        self._order.insert(place, rank)
        self._write_indexes(place)
        if len(stamps) == 1:
            self._write_cache()
        else:
            with open_for_append(self._cache_path) as file:
                file.write(self._cache_row(key))
        self._seen_state = self._folder_state()

    def _write_indexes(self, changed_from: int) -> None:
        def entry(key: str) -> tuple[str, str, str]:
            brief = self._briefs[key]
            tag, text = self._kind.entry(brief)
            return brief.get("timestamp", ""), tag, text

        keys = [key for _, _, key in self._order]
        write_table_index(self.folder, keys, entry, changed_from)
        write_root_index(self._root)

    def _cache_row(self, key: str) -> bytes:
        brief = self._briefs.get(key, "it is damaged")
        row = [key, self._known_stamps()[key], brief]
        return f",\n{dump_json(row)}".encode()

    def _write_cache(self) -> None:
        rows = map(self._cache_row, self._known_stamps())
        write_atomically(self._cache_path, _CACHE_HEADER + b"".join(rows))


def _file_stamp(facts: os.stat_result) -> str:
    return f"{facts.st_mtime_ns} {facts.st_size}"


def _record_rank(key: str, brief: Fields) -> tuple[str, int, str]:
    """Return what a record is sorted by: its time, then its key's length, then its key.

    Without its Z a timestamp sorts as text, however many digits its fraction has.
    """
    return brief.get("timestamp", "").rstrip("Z"), len(key), key


def _timestamp_key(timestamp: str) -> str:
    """Turn a timestamp into a key such as "2025-01-31-093000"."""
    to_the_second = timestamp[:19]
    return to_the_second.replace("T", "-").replace(":", "")


def _claim_path(staged: str, path: str) -> None:
    """Give a staged file its name, or raise FileExistsError.

    A link fails if the name is taken, even by a writer that does not know our lock.
    """
    try:
        os.link(staged, path)
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError(path) from None
        os.rename(staged, path)  # this file system has no links
