"""The tools `search_documents` and `read_document`."""

from __future__ import annotations

import threading
from typing import Annotated

from ..base.errors import ToolError
from ..base.text import checked_encoding
from ..core.scope import RunScope, current_scope
from ..core.tool import Tool
from ..tools.textfiles import Encoding, file_errors
from .collection import DocumentCollection
from .index import DocumentIndex, Hit
from .sections import passages_of, whole_text
from .terms import query_words

_DOCUMENTS_BRIEF = (  # without an example, which a small model would give as its source
    "Answer questions from the user's documents: call search_documents first. End each answer with "
    "its source: the file's name and the place in it. If the documents do not say, "
    "tell the user so."
)
_MOST_PASSAGES = 5
_MATCHED_WORD_START = 5  # characters, so that its ending does not matter
_MOST_SKIPS_NAMED = 5  # to the model; the user is told of more
_MOST_SKIPS_TOLD = 20
_ROOM_FOR_DOCUMENT_NOTES = 200
_LEAST_DOCUMENT_ROOM = 300


def documents_brief(_scope: RunScope) -> str:
    return _DOCUMENTS_BRIEF


def _room_for_documents() -> int:
    """Return how many characters a result may have: about a seventh of the model's window."""
    scope = current_scope()
    limit = scope.config.integer("tools.result.max.chars")
    window = scope.model.context_window(scope) or scope.config.integer("llm.context.window")
    return max(min(limit, window // 2 or limit) - _ROOM_FOR_DOCUMENT_NOTES, _LEAST_DOCUMENT_ROOM)


class _Freshness:
    """What one conversation knows of the index: the run that checked it, and what was skipped."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.run_id = ""
        self.skipped: dict[str, str] = {}

    def close(self) -> None:
        """There is nothing to free."""


class SearchDocumentsTool(Tool):
    """Search the user's documents. Gives the best passages, each under its file and place."""

    name = "search_documents"
    safe = True
    parallel = True
    _comes_first = True  # given the choice, a small model answers from what it thinks it knows

    def __init__(self, collection: DocumentCollection) -> None:
        self.collection = collection

    def execute(self, query: Annotated[str, "Words that the passage would have."]) -> str:
        scope = current_scope()
        index = DocumentIndex(self.collection, scope.config)
        skipped = self._refreshed(index, scope)
        room = _room_for_documents()
        remark = _skips_named(skipped, _MOST_SKIPS_NAMED)[: room // 3]
        room -= len(remark)
        shown: list[str] = []
        for hit in index.search(query, _MOST_PASSAGES):
            text = _cited(hit)
            if len(text) > room and shown:
                break
            shown.append(text if len(text) <= room else _cited(_cut_around(hit, query, room)))
            room -= len(text) + len("\n\n")
        found = "\n\n".join(shown) or "No passage has these words. Try others."
        return f"{found}\n\n{remark}".rstrip()

    def _refreshed(self, index: DocumentIndex, scope: RunScope) -> dict[str, str]:
        """Bring the index up to date, once in a run, and return the files that it lacks."""
        state = scope.resources.get((_Freshness, index.path), _Freshness)
        with state.lock:
            if state.run_id != scope.run_id:
                skipped = index.refresh()
                if news := dict(skipped.items() - state.skipped.items()):
                    scope.notice("documents_skipped", _skips_named(news, _MOST_SKIPS_TOLD))
                state.skipped = skipped
                state.run_id = scope.run_id
            return state.skipped


def _cited(hit: Hit) -> str:
    passage = hit.passage
    source = f"{hit.name}, {passage.place}" if passage.place else hit.name
    offset = f" (offset {passage.offset})" if passage.offset else ""
    return f"[{source}]{offset}\n{passage.text}"


def _cut_around(hit: Hit, query: str, room: int) -> Hit:
    """Shorten a passage to the part with the query's longest word."""
    text = hit.passage.text
    room = max(room - len(_cited(hit)) + len(text), _LEAST_DOCUMENT_ROOM // 2)
    words = sorted(query_words(query), key=len, reverse=True)
    places = (text.lower().find(word[:_MATCHED_WORD_START]) for word in words)
    middle = next((place for place in places if place >= 0), 0)
    start = max(min(middle - room // 2, len(text) - room), 0)
    return hit._replace(
        passage=hit.passage._replace(text=f"[...] {text[start : start + room]} [...]")
    )


def _skips_named(skipped: dict[str, str], most: int) -> str:
    """Name the files that were not searched, by their reasons. Of each, `most` are named."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in sorted(skipped.items()):
        by_reason.setdefault(reason, []).append(name)
    lines = []
    for reason, names in list(by_reason.items())[:most]:
        more = f" and {len(names) - most:,} more" if len(names) > most else ""
        lines.append(f"Not searched: {', '.join(names[:most])}{more}: {reason}.")
    if others := sum(map(len, list(by_reason.values())[most:])):
        lines.append(f"Not searched, for other reasons: {others:,} more.")
    return "\n".join(lines)


class ReadDocumentTool(Tool):
    """Read one of the user's documents, a part at a time."""

    name = "read_document"
    safe = True
    parallel = True

    def __init__(self, collection: DocumentCollection) -> None:
        self.collection = collection

    def execute(
        self,
        path: Annotated[str, "Its name, as search_documents shows it."],
        offset: Annotated[int, {"minimum": 0}, "The character to start at."] = 0,
        encoding: Encoding = "",
    ) -> str:
        config = current_scope().config
        with file_errors("read", path):
            real = self.collection.path_of(path)
            sections, lost = self.collection.read(real, config, checked_encoding(encoding))
        text = whole_text(sections)
        if offset >= len(text):
            raise ToolError(f"{path} has only {len(text):,} characters.")
        end = offset + _room_for_documents()
        if end < len(text):
            end = text.rfind("\n", (offset + end) // 2, end) + 1 or end
        places = [each.place for each in passages_of(sections) if each.offset <= offset and offset]
        source = f"{path}, {places[-1]}" if places and places[-1] else path
        rest = f"\n[Read on with offset={end}, of {len(text)}.]" if end < len(text) else ""
        if lost:
            rest += f"\n[Not read: {lost}.]"
        return f"[{source}]\n{text[offset:end].rstrip()}{rest}"
