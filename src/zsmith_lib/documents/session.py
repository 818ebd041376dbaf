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
        self._indexed_in = ""  # a run's id
        self._embedded_in = ""
        self._meaning: MeaningSearch | None = None
        self._told: set[object] = set()

    def index(self, scope: RunScope) -> DocumentIndex:
        index = DocumentIndex(self._collection, scope.config)
        with self._lock:
            if self._indexed_in != scope.run_id:
                self.gaps = index.refresh()
                self._indexed_in = scope.run_id
                self._tell_of_gaps(scope)
        return index

    def _tell_of_gaps(self, scope: RunScope) -> None:
        skipped = {name: why for name, why in self.gaps.skipped.items() if self._is_news(name, why)}
        partial = {name: it for name, it in self.gaps.partial.items() if self._is_news(name, *it)}
        if lines := gap_lines(Gaps(skipped, partial), _MOST_GAPS_TOLD):
            scope.notice("documents_skipped", "\n".join(lines))

    def _is_news(self, *matter: str) -> bool:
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
    key = OpenDocuments, *collection.roots
    return scope.resources.get(key, lambda: OpenDocuments(collection))


def gap_lines(gaps: Gaps, most: int) -> list[str]:
    """Name what was not read, with a line for each reason. Of both, `most` are named."""
    partial = [(name, what) for name, unread in gaps.partial.items() for what in unread]
    return [
        *_by_reason("Not searched:", gaps.skipped.items(), most),
        *_by_reason("Not read in", partial, most),
    ]


def _by_reason(lead: str, reasons: Iterable[tuple[str, str]], most: int) -> list[str]:
    groups: dict[str, list[str]] = {}
    for name, reason in reasons:
        groups.setdefault(reason, []).append(" ".join(name.splitlines()))
    lines = []
    for reason, names in list(groups.items())[:most]:
        more = f" and {len(names) - most:,} more" if len(names) > most else ""
        lines.append(f"{lead} {', '.join(names[:most])}{more}: {reason}.")
    if others := {name for names in list(groups.values())[most:] for name in names}:
        lines.append(f"{lead} {len(others):,} more, for other reasons.")
    return lines
