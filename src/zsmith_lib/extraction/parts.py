"""Cutting a document that is too long for the window into parts, the most relevant first."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ..base.records import Record
from ..documents.passages import passages_of
from ..documents.search.terms import query_words
from ..documents.sections import Document
from ..memory.bm25 import bm25_scores
from .fields import WantedField, has_list_field
from .text import text_to_show


class DocumentPart(Record):
    """The text for one request. `mentions` names the fields whose words occur in it."""

    text: str
    mentions: frozenset[str] = frozenset()


def parts_of(document: Document, fields: Sequence[WantedField], size: int) -> list[DocumentPart]:
    """Return parts of about `size` bytes at most. For a list they keep the document's order."""
    whole = text_to_show(document)
    if len(whole.encode()) <= size:
        return [DocumentPart(whole)]
    texts = [passage.text for passage in passages_of(document.sections)]
    scores = {field.name: bm25_scores(_words_for(field), texts) for field in fields}
    if has_list_field(fields):
        order = list(range(len(texts)))
    else:
        order = _by_relevance(scores.values(), len(texts))
    parts = []
    for group in _packed_passages(order, texts, size):
        text = "\n\n".join(texts[index] for index in sorted(group))
        mentions = set()
        for name, field_scores in scores.items():
            if any(field_scores[index] for index in group):
                mentions.add(name)
        parts.append(DocumentPart(text, frozenset(mentions)))
    return parts


def _words_for(field: WantedField) -> str:
    return " ".join(query_words(f"{field.name} {field.description}"))


def _by_relevance(scores: Iterable[list[float]], count: int) -> list[int]:
    """Order the indexes of `count` passages, given each field's scores for them.

    The first passage leads. Then come each field's best, the last passage, each field's second
    best, and so on. Passages that match no field come at the end.
    """
    rankings = []
    for field_scores in scores:
        matching = [index for index in range(count) if field_scores[index]]
        rankings.append(sorted(matching, key=field_scores.__getitem__, reverse=True))
    rankings.append([count - 1])
    order = [0]
    for one_of_each in itertools.zip_longest(*rankings):
        order += [index for index in one_of_each if index is not None]
    order += range(count)
    return list(dict.fromkeys(order))  # each where it comes first


def _packed_passages(order: Iterable[int], texts: list[str], size: int) -> Iterator[list[int]]:
    """Yield groups of indexes whose texts fit `size` bytes. A longer text is a group by itself."""
    group: list[int] = []
    used = 0
    for index in order:
        length = len(texts[index].encode())
        if group and used + length > size:
            yield group
            group = []
            used = 0
        group.append(index)
        used += length
    yield group
