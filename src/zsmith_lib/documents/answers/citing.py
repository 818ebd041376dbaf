"""Finding the words that an answer rests on, and writing its list of sources."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ...core.sources import Source
from ..excerpts import Excerpt
from ..search.terms import telling_words, words_in
from ..sections import joined_places
from .claims import sentences_of

_QUOTE = r"(?s)<quote>(.*?)(?:</quote>|\Z)"
_LAST_QUOTES = r"(?s)(?:\s*<quote>(?:(?!</?quote>).)*(?:</quote>)?)+\s*\Z"
CITATION_START = r"<quote>|[\n(][*_]*Sources?[*_]*:"
_ONE_SOURCE = r"\n+[*_]*Source[*_]*:.*| ?\(Sources?: [^()]*\)"
_SOURCE_LIST = r"\n+[*_]*Sources[*_]*:.*(?:\n(?:[-*]|\d+\.) .*)*"
_NAMES_A_DOCUMENT = r"\w\.[a-z]{2,4}\b|\b(page|p\.|slide|line) ?\d"
_WHOLE_WORDS = r"(?<![a-z0-9])(?<!\d[.,]){}(?![a-z0-9]|[.,]\d)[.!?%]?"
_STEM_LETTERS = 6
_LEAST_SHARED_WORDS = 0.5  # of those that an answer's sentence adds to the question
_MOST_SOURCES = 8


def without_citations(answer: str) -> tuple[str, list[str]]:
    """Return an answer without its own sources and the quotes at its end, and all its quotes.

    A list stays unless it names documents, since the question may be about sources of water.
    """

    def unless_documents(found: re.Match[str]) -> str:
        return "" if re.search(_NAMES_A_DOCUMENT, found[0]) else found[0]

    quotes = [quote.strip() for quote in re.findall(_QUOTE, answer)]
    text = re.sub(_SOURCE_LIST, unless_documents, re.sub(_ONE_SOURCE, "", answer))
    text = re.sub(_LAST_QUOTES, "", text) or text
    return re.sub(_QUOTE, r'"\1"', text), list(filter(None, quotes))


def citation_lines(sources: Iterable[Source]) -> str:
    """Return what follows an answer: a line for each place."""
    places = dict.fromkeys(joined_places(source.file, source.place) for source in sources)
    lines = "".join(f"\nSource: {place}" for place in places)
    return "\n" + lines if lines else ""


def located_quote(quote: str, excerpts: Sequence[Excerpt]) -> Source | None:
    """Find a quote's words in their order, and return them as the document writes them."""
    parts = [
        re.findall(r"(?:\w|(?<=\d)[.,](?=\d))+", part) for part in re.split(r"\.\.\.|…", quote)
    ]
    pattern = ".*?".join(r"\W+".join(map(re.escape, words)) for words in parts if words)
    for excerpt in excerpts if pattern else ():
        found = re.search(_WHOLE_WORDS.format(pattern), excerpt.text, re.IGNORECASE | re.DOTALL)
        if found:
            return Source(excerpt.file, excerpt.place, found[0])
    return None


def _stems_in(text: str) -> set[str]:
    words = telling_words(words_in(text))
    return {word[:_STEM_LETTERS] if word.isalpha() else word for word in words}


def _quotable_parts(text: str) -> list[str]:
    """Split a passage into its rows and sentences. In a PDF, a sentence runs over lines."""
    parts = []
    for paragraph in re.split(r"\n\n+|\n(?=[-#] |.* \|)", text):
        start = 0
        flat = paragraph.replace("\n", " ")
        for sentence in [flat.strip()] if " |" in flat else sentences_of(flat):
            start = flat.index(sentence, start)
            parts.append(paragraph[start : start + len(sentence)])
    return parts


def sources_by_words(
    answer: str, question: str, excerpts: Sequence[Excerpt], needs_one: bool = False
) -> list[Source]:
    """For each sentence of an answer, find the one in the passages that has most of its words.

    If it `needs_one`, the answer gets a source even where it shares few words, or none.
    """
    asked = _stems_in(question)
    candidates = [
        (Source(excerpt.file, excerpt.place, part), _stems_in(part))
        for excerpt in excerpts
        for part in _quotable_parts(excerpt.text)
    ]
    if not candidates:
        return []

    def best_for(added: set[str]) -> tuple[Source, set[str]]:
        return max(candidates, key=lambda each: 2 * len(each[1] & added) + len(each[1] & asked))

    sources = []
    for sentence in sentences_of(answer):
        added = _stems_in(sentence) - asked
        source, stems = best_for(added)
        has_its_number = any(stem.isdigit() for stem in stems & added) and stems & asked
        if added and (has_its_number or len(stems & added) >= _LEAST_SHARED_WORDS * len(added)):
            sources.append(source)
    if needs_one and not sources:
        added = _stems_in(answer) - asked
        source, stems = best_for(added)
        sources = [source if stems & (added | asked) else Source(*excerpts[0])]
    return list(dict.fromkeys(sources))[:_MOST_SOURCES]
