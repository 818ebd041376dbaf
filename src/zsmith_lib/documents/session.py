"""What one conversation knows of its documents: the index, and what could not be read."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from ..base.errors import ConfigError, ModelError
from ..core.scope import RunScope
from .collection import DocumentCollection
from .search.index import DocumentIndex, Gaps
from .search.meaning import MeaningSearch, embedding_model

_MOST_GAPS_TOLD = 20


class OpenDocuments:
    """Brings the index up to date once in each run, and tells the user what is new about it.

    Attributes:
        gaps: What the last look at the files could not read.
        waiting: How many passages are not embedded yet.
    """

    def __init__(self, collection: DocumentCollection) -> None:
        self.gaps = Gaps({}, {})
        self.waiting = 0
        self._collection = collection
        self._lock = threading.Lock()
        self._indexed_in = ""  # the id of the last run that has refreshed the index
        self._embedded_in = ""  # and of the last that has embedded passages
        self._meaning: MeaningSearch | None = None
        self._told: set[object] = set()

    def index(self, scope: RunScope) -> DocumentIndex:
        """Return the index. A run's first call brings it up to date."""
        index = DocumentIndex(self._collection, scope.config)
        with self._lock:
            if self._indexed_in != scope.run_id:
                self.gaps = index.refresh()
                self._indexed_in = scope.run_id
                self._tell_of_gaps(scope)
        return index

    def _tell_of_gaps(self, scope: RunScope) -> None:
        new_gaps = Gaps({}, {})
        for name, reason in self.gaps.skipped.items():
            if self._is_news(name, reason):
                new_gaps.skipped[name] = reason
        for name, unread in self.gaps.partial.items():
            if self._is_news(name, *unread):
                new_gaps.partial[name] = unread
        if lines := gap_lines(new_gaps, _MOST_GAPS_TOLD):
            scope.notice("documents_skipped", "\n".join(lines))

    def _is_news(self, *matter: str) -> bool:
        """Say whether the user has not been told of something yet, and note it as told."""
        is_news = matter not in self._told
        self._told.add(matter)
        return is_news

    def meaning(self, scope: RunScope) -> MeaningSearch | None:
        """Return the search by meaning, if there is one. A run spends a while on new passages."""
        index = self.index(scope)
        with self._lock:
            if self._embedded_in != scope.run_id:
                self._meaning = self._embedded(index, scope)
                self._embedded_in = scope.run_id
            return self._meaning

    def _embedded(self, index: DocumentIndex, scope: RunScope) -> MeaningSearch | None:
        """Load the embedding model, and embed passages for as long as a run may."""
        config = scope.config
        seconds = config.duration("documents.embedding.duration")
        self.waiting = 0
        try:
            path = embedding_model(config)
            if not path:
                return None
            meaning = MeaningSearch(path, config)
            self.waiting = index.embed(meaning, seconds)
        except (ConfigError, ModelError) as error:
            if self._is_news(str(error)):
                scope.notice("documents_by_words", f"Search goes by words alone. {error}")
            return None
        if self.waiting and self._is_news("waiting"):
            text = (
                f"{self.waiting:,} of {index.passage_count():,} passages are found only by their "
                "words so far. Each question embeds more, and `zsmith index` does them all."
            )
            scope.notice("documents_by_words", text)
        return meaning

    def close(self) -> None:
        """There is nothing to free."""


def open_documents(collection: DocumentCollection, scope: RunScope) -> OpenDocuments:
    """Return the conversation's state for a collection, which the first call makes."""
    key = OpenDocuments, *collection.roots
    return scope.resources.get(key, lambda: OpenDocuments(collection))


def gap_lines(gaps: Gaps, most: int) -> list[str]:
    """Describe what was not read, with a line for each reason.

    At most `most` reasons are given, and as many files for each. The rest are counted.
    """
    partial = []
    for name, unread in gaps.partial.items():
        partial += [(name, what) for what in unread]
    lines = _lines_by_reason("Not searched:", gaps.skipped.items(), most)
    return lines + _lines_by_reason("Not read in", partial, most)


def _lines_by_reason(lead: str, gaps: Iterable[tuple[str, str]], most: int) -> list[str]:
    """Group pairs of a file's name and a reason into lines that start with `lead`."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in gaps:
        names_by_reason.setdefault(reason, []).append(" ".join(name.splitlines()))
    lines: list[str] = []
    others: set[str] = set()
    for reason, names in names_by_reason.items():
        if len(lines) >= most:
            others.update(names)
            continue
        listing = ", ".join(names[:most])
        if len(names) > most:
            listing += f" and {len(names) - most:,} more"
        lines.append(f"{lead} {listing}: {reason}.")
    if others:
        lines.append(f"{lead} {len(others):,} more, for other reasons.")
    return lines
