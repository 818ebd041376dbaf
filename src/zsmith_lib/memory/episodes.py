"""Episodic memory: what an agent keeps from one conversation for the next."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any

from ..base.errors import MALFORMED, ConfigError
from ..base.files import absolute_path, open_regular_file
from ..base.jsondata import parse_json
from ..base.records import Record
from ..base.text import decode_text
from ..base.timestamps import iso_instant, now_iso, parse_instant
from ..config.home import checked_agent_name, home_path
from ..system.console import CONSOLE
from .bm25 import bm25_scores
from .table import Fields, TableKind, XhtmlTable

MEMORY_TYPES = ("user", "feedback", "project", "reference")
_MAX_LEGACY_MEMORY_BYTES = 64_000_000


class Episode(Record):
    """One memory. `type` is "user", "feedback", "project" or "reference", if it has any."""

    content: str
    timestamp: str
    type: str | None = None


def _episode_brief(fields: Fields) -> Fields:
    if not fields.get("content", "").strip():
        raise ValueError("its content is blank")
    brief = {"content": fields["content"], "timestamp": fields.get("timestamp", "")}
    if "type" in fields:
        brief["type"] = fields["type"].lower()
        if brief["type"] not in MEMORY_TYPES:
            raise ValueError(
                f"its type is {fields['type']!r:.40}, not one of {', '.join(MEMORY_TYPES)}"
            )
    return brief


def _episode_entry(episode: Fields) -> tuple[str, str]:
    return episode.get("type", ""), episode["content"]


EPISODES = TableKind("episodes", _episode_brief, _episode_entry, identity=("content", "type"))


class EpisodicMemoryStore:
    """Memories as a folder of web pages.

    Args:
        path: The folder.
        shared: A folder for several agents. Memories of type "user" go there instead, and those
            that other agents put there are recalled too.
    """

    def __init__(
        self, path: str | os.PathLike[str], shared: str | os.PathLike[str] | None = None
    ) -> None:
        self.path = absolute_path(path)
        self._own = XhtmlTable(self.path, EPISODES)
        self._for_user = self._own
        if shared is not None and absolute_path(shared) != self.path:
            self._for_user = EpisodicMemoryStore(shared)._own
        self._import_legacy_file()
        self._own.refresh()

    @classmethod
    def for_agent(cls, name: str) -> EpisodicMemoryStore:
        """Return the store that `with_episodic_memory()` gives an agent.

        Args:
            name: The agent's name.
        """
        return cls(home_path(checked_agent_name(name), "memory"), home_path("memory"))

    def store(self, content: str, type: str | None = None) -> bool:
        """Keep a memory. Return False if the same text of the same type is already kept.

        Args:
            content: The text, which must not be blank.
            type: "user", "feedback", "project", "reference", or None for a memory without a type.
        """
        try:
            return self._keep(content, type, now_iso())
        except ValueError as error:
            raise ConfigError(f"This memory cannot be stored: {error}.") from None

    def _keep(self, content: str, kind: str | None, timestamp: str) -> bool:
        fields = {"content": content, "timestamp": timestamp}
        if kind is not None:
            fields["type"] = kind.lower()
        table = self._for_user if fields.get("type") == "user" else self._own
        return table.add(fields)

    def recall(self, type: str | None = None, limit: int | None = None) -> list[Episode]:
        """Return memories, oldest first.

        Args:
            type: Only those of this type. By default, all.
            limit: Only this many of the newest. By default, all.
        """
        briefs = self._briefs(type)
        if limit is not None:
            first = max(len(briefs) - limit, 0)
            briefs = briefs[first:]
        return [Episode(**brief) for brief in briefs]

    def search(self, query: str, type: str | None = None, limit: int = 10) -> list[Episode]:
        """Return the memories that fit best, the best first, and of equal ones the newer.

        Args:
            query: Words to look for. Each also matches the longer words that start with it.
            type: Only memories of this type. By default, all.
            limit: The most to return.
        """
        briefs = self._briefs(type)
        scores = bm25_scores(query, [brief["content"] for brief in briefs])
        matches = [(score, index) for index, score in enumerate(scores) if score]
        matches.sort(reverse=True)
        best = matches[: max(limit, 0)]
        return [Episode(**briefs[index]) for _, index in best]

    def _briefs(self, kind: str | None) -> list[Fields]:
        briefs = self._from_both_scopes(lambda table: [brief for _, brief in table.records()])
        if not kind:
            return briefs
        return [brief for brief in briefs if brief.get("type") == kind.lower()]

    def _newest_of_each_type(self, count: int) -> list[Episode]:
        briefs = self._from_both_scopes(lambda table: table.newest("type", count))
        about_user = [brief for brief in briefs if brief.get("type") == "user"]
        surplus = about_user[:-count]  # each of the two tables may have given `count`
        return [Episode(**brief) for brief in briefs if brief not in surplus]

    def _from_both_scopes(self, read: Callable[[XhtmlTable], list[Fields]]) -> list[Fields]:
        """Return what `read` finds here, merged by time with the shared memories of the user."""
        briefs = read(self._own)
        if self._for_user is self._own:
            return briefs
        known = {brief["content"] for brief in briefs if brief.get("type") == "user"}
        shared = [brief for brief in read(self._for_user) if brief.get("type") == "user"]
        added = [brief for brief in shared if brief["content"] not in known]
        if not added:
            return briefs
        return sorted(briefs + added, key=lambda brief: brief["timestamp"].rstrip("Z"))

    def _import_legacy_file(self) -> None:
        """Import the Java version's earlier format. A repeated import adds nothing twice."""
        path = os.path.join(self.path, "episodic-memory.json")
        try:
            with open_regular_file(path) as file:
                entries = parse_json(decode_text(file.read(_MAX_LEGACY_MEMORY_BYTES)))
            if not isinstance(entries, list):
                raise ValueError("it is not a JSON array")
        except (FileNotFoundError, NotADirectoryError):
            return
        except (OSError, ValueError) as error:
            CONSOLE.warn_once(f"Cannot import {path}: {error}. Mend or delete it.")
            return
        for number, entry in enumerate(entries, 1):
            try:
                self._import_entry(entry)
            except MALFORMED as error:
                why = error if isinstance(error, ValueError) else "its fields are not all texts"
                CONSOLE.warn(f"Not importing entry {number} of {path}: {why}.")
        aside = path + ".migrated"
        while os.path.lexists(aside):
            aside += ".again"
        with contextlib.suppress(FileNotFoundError):  # another process was quicker
            os.rename(path, aside)

    def _import_entry(self, entry: Any) -> None:
        timestamp = entry.get("timestamp") or now_iso()
        instant = parse_instant(timestamp)
        # The standard form is 2025-01-31T09:30:00Z, with or without a fraction.
        is_standard = timestamp.endswith("Z") and (timestamp[10], timestamp[16]) == ("T", ":")
        kind = entry.get("type") or entry.get("category") or None
        self._keep(entry["content"], kind, timestamp if is_standard else iso_instant(instant))
