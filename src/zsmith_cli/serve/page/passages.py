"""The text around a quote, with the quote marked.

A passage is a list of texts, of which every second one is marked.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from zsmith import Document, Json, Message, Source, excerpts_in, place_of_line, text_of

_CHARACTERS_AROUND = 2000
_CHARACTERS_WITHOUT_A_QUOTE = 20_000
_CUT = "…"


def source_with_passage(source: Source, messages: Sequence[Message]) -> Json:
    """Add the passage that the model was shown. So it has nothing that a hook has withheld."""
    results = [result for message in messages for result in message.blocks("tool_result")]
    for result in reversed(results):
        for excerpt in excerpts_in(text_of(result["content"]), source.file.__eq__):
            is_there = (excerpt.file, excerpt.place) == (source.file, source.place)
            if is_there and source.quote and source.quote in excerpt.text:
                return {**source._asdict(), "passage": excerpt.text.partition(source.quote)}
    return {**source._asdict(), "passage": ["", source.quote, ""]}


def passage_in(document: Document, quote: str, place: str) -> list[str]:
    """Mark a quote wherever it stands at a place. Failing that, give the document's start."""
    pattern = r"\s+".join(map(re.escape, quote.split()))
    for section in document.sections if pattern else ():
        text = unicodedata.normalize("NFC", section.text)
        spans = [
            found.span()
            for found in re.finditer(rf"(?<!\d){pattern}(?!\d)", text)
            if place_of_line(section, text.count("\n", 0, found.start())) in (place, "")
        ]
        if spans:
            return _marked(text, spans)
    return [_start_of(document.text, _CHARACTERS_WITHOUT_A_QUOTE)]


def _marked(text: str, spans: list[tuple[int, int]]) -> list[str]:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    parts = [text[start:end] for start, end in zip(edges, edges[1:])]
    if len(parts[0]) > _CHARACTERS_AROUND:
        parts[0] = _CUT + parts[0][-_CHARACTERS_AROUND:]
    parts[-1] = _start_of(parts[-1], _CHARACTERS_AROUND)
    return parts


def _start_of(text: str, characters: int) -> str:
    return text[:characters] + _CUT if len(text) > characters else text
