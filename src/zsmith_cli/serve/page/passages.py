"""The text around a quote, with the quote marked.

A passage is a list of texts, of which every second one is marked.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence

from zsmith import Document, Json, Message, Source, excerpts_in, place_of_line, text_of

_CHARACTERS_AROUND = 2000
_CHARACTERS_WITHOUT_A_QUOTE = 20_000
_CUT = "…"


def source_with_passage(source: Source, messages: Sequence[Message]) -> Json:
    """Return a source's fields, with the `passage` in which the model has read its quote.

    That is taken from the tools' results, so it has nothing that a hook has withheld.
    """
    return {**source._asdict(), "passage": _shown_passage(source, messages)}


def _shown_passage(source: Source, messages: Sequence[Message]) -> list[str]:
    if not source.quote:
        return ["", "", ""]
    for result in _latest_results_first(messages):
        for excerpt in excerpts_in(text_of(result["content"]), lambda name: name == source.file):
            is_at_the_place = excerpt.file == source.file and excerpt.place == source.place
            if is_at_the_place and source.quote in excerpt.text:
                return list(excerpt.text.partition(source.quote))
    return ["", source.quote, ""]


def _latest_results_first(messages: Sequence[Message]) -> Iterator[Json]:
    for message in reversed(messages):
        yield from reversed(message.blocks("tool_result"))


def passage_in(document: Document, quote: str, place: str) -> list[str]:
    """Return the first section that has a quote at a place, with each such quote marked.

    If there is none, return the document's start.
    """
    if words := quote.split():
        spaced = r"\s+".join(map(re.escape, words))
        pattern = rf"(?<!\d){spaced}(?!\d)"  # so that "12" is not found in "3120"
        for section in document.sections:
            text = unicodedata.normalize("NFC", section.text)
            spans = []
            for found in re.finditer(pattern, text):
                line = text.count("\n", 0, found.start())
                if place_of_line(section, line) in (place, ""):
                    spans.append(found.span())
            if spans:
                return _marked(text, spans)
    return [_start_of(document.text, _CHARACTERS_WITHOUT_A_QUOTE)]


def _marked(text: str, spans: list[tuple[int, int]]) -> list[str]:
    """Split a text at the spans, and shorten what comes before the first and after the last."""
    parts = []
    done = 0
    for start, end in spans:
        parts.append(text[done:start])
        parts.append(text[start:end])
        done = end
    parts.append(_start_of(text[done:], _CHARACTERS_AROUND))
    if len(parts[0]) > _CHARACTERS_AROUND:
        parts[0] = _CUT + parts[0][-_CHARACTERS_AROUND:]
    return parts


def _start_of(text: str, characters: int) -> str:
    return text[:characters] + _CUT if len(text) > characters else text
