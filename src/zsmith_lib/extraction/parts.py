"""Cutting a document that is too long for the window into parts, those that matter first."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ..base.records import Record
from ..documents.passages import Passage, passages_of
from ..documents.search.terms import query_words
from ..documents.sections import Document
from ..memory.bm25 import bm25_scores
from .fields import WantedField
from .text import text_to_show


class DocumentPart(Record):
    """What is shown in one request, with the names of the fields whose words it has."""

    text: str
    mentions: frozenset[str] = frozenset()


def parts_of(document: Document, fields: Sequence[WantedField], size: int) -> list[DocumentPart]:
    """Return parts of about `size` bytes at most. For a list they keep the document's order."""
    whole = text_to_show(document)
    if len(whole.encode()) <= size:
        return [DocumentPart(whole)]
    passages = list(passages_of(document.sections))
    texts = [passage.text for passage in passages]
    scores = {field.name: bm25_scores(_words_for(field), texts) for field in fields}
    has_list = any(field.members for field in fields)
    order = range(len(passages)) if has_list else _by_relevance(scores.values(), len(passages))
    return [
        DocumentPart(
            "\n\n".join(texts[index] for index in sorted(group)),
            frozenset(name for name, each in scores.items() if any(each[x] for x in group)),
        )
        for group in _packed_passages(order, passages, size)
    ]


def _words_for(field: WantedField) -> str:
    return " ".join(query_words(f"{field.name} {field.description}"))


def _by_relevance(scores: Iterable[list[float]], count: int) -> list[int]:
    """Take the first passage, each field's best, the last, each field's second best, and so on."""
    rankings = [
        [index for index in sorted(range(count), key=each.__getitem__, reverse=True) if each[index]]
        for each in scores
    ]
    in_turns = itertools.chain.from_iterable(itertools.zip_longest(*rankings, [count - 1]))
    ranked = [index for index in in_turns if index is not None]
    return list(dict.fromkeys([0, *ranked, *range(count)]))


def _packed_passages(
    order: Iterable[int], passages: list[Passage], size: int
) -> Iterator[list[int]]:
    group: list[int] = []
    used = 0
    for index in order:
        length = len(passages[index].text.encode())
        if group and used + length > size:
            yield group
            group = []
            used = 0
        group.append(index)
        used += length
    yield group
