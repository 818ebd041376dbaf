"""Finding the words that an answer rests on, and writing its list of sources."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ...base.records import Record
from ...core.sources import Source
from ..excerpts import Excerpt
from ..search.terms import telling_words, words_in
from ..sections import joined_places
from .claims import sentences_of

# What a model writes of its sources. A quote may lack its end, and a label may be bold.
_QUOTE = r"(?s)<quote>(.*?)(?:</quote>|\Z)"
_LAST_QUOTES = r"(?s)(?:\s*<quote>(?:(?!</?quote>).)*(?:</quote>)?)+\s*\Z"  # those that end a text
CITATION_START = r"<quote>|[\n(][*_]*Sources?[*_]*:"
_ONE_SOURCE = r"\n+[*_]*Source[*_]*:.*| ?\(Sources?: [^()]*\)"  # on a line, or in brackets
_SOURCE_LIST = r"\n+[*_]*Sources[*_]*:.*(?:\n(?:[-*]|\d+\.) .*)*"  # with its items
_NAMES_A_DOCUMENT = r"\w\.[a-z]{2,4}\b|\b(page|p\.|slide|line) ?\d"  # "rules.pdf" or "page 3"

_QUOTE_GAP = r"\.\.\.|…"
_QUOTED_WORD = r"(?:\w|(?<=\d)[.,](?=\d))+"  # 1,250.50 is one word
# The pattern in the braces, but not within a longer word or number, and a mark that follows it.
_WHOLE_WORDS = r"(?<![a-z0-9])(?<!\d[.,]){}(?![a-z0-9]|[.,]\d)[.!?%]?"
# An empty line, or the line break before a list's item, a heading or a table's row.
_BLOCK_BREAK = r"\n\n+|\n(?=[-#] |.* \|)"
_ADDED_WORD_WEIGHT = 2  # against 1 for a word of the question
_STEM_LETTERS = 6
_LEAST_SHARED_WORDS = 0.5  # of those that an answer's sentence adds to the question
_MOST_SOURCES = 8


class _QuotablePart(Record):
    """A sentence or a row of a passage, and the stems of its words."""

    source: Source
    stems: set[str]


def without_citations(answer: str) -> tuple[str, list[str]]:
    """Split an answer into its text and its quotes.

    The text loses the sources that the model has named, and the quotes at its end. A list of
    sources stays unless it names documents, since the question may be about sources of water.
    """

    def unless_documents(found: re.Match[str]) -> str:
        return "" if re.search(_NAMES_A_DOCUMENT, found[0]) else found[0]

    quotes = [quote.strip() for quote in re.findall(_QUOTE, answer)]
    text = re.sub(_ONE_SOURCE, "", answer)
    text = re.sub(_SOURCE_LIST, unless_documents, text)
    text = re.sub(_LAST_QUOTES, "", text) or text  # an answer may be nothing but quotes
    text = re.sub(_QUOTE, r'"\1"', text)
    return text, [quote for quote in quotes if quote]


def citation_lines(sources: Iterable[Source]) -> str:
    """Return the text to append to an answer: a "Source:" line for each distinct place."""
    lines = []
    for source in sources:
        line = f"Source: {joined_places(source.file, source.place)}"
        if line not in lines:
            lines.append(line)
    if not lines:
        return ""
    return "\n\n" + "\n".join(lines)


def located_quote(quote: str, excerpts: Sequence[Excerpt]) -> Source | None:
    """Find a quote's words in their order, and return them as the document writes them."""
    stretches = []
    for stretch in re.split(_QUOTE_GAP, quote):
        words = re.findall(_QUOTED_WORD, stretch)
        if words:
            stretches.append(r"\W+".join(map(re.escape, words)))
    if not stretches:
        return None
    pattern = _WHOLE_WORDS.format(".*?".join(stretches))
    for excerpt in excerpts:
        found = re.search(pattern, excerpt.text, re.IGNORECASE | re.DOTALL)
        if found:
            return Source(excerpt.file, excerpt.place, found[0])
    return None


def _stems_in(text: str) -> set[str]:
    """Return the start of each telling word, and each number or code in full."""
    stems = set()
    for word in telling_words(words_in(text)):
        stems.add(word[:_STEM_LETTERS] if word.isalpha() else word)
    return stems


def _quotable_parts(text: str) -> list[str]:
    """Split a passage into its rows and sentences. In a PDF, a sentence runs over lines."""
    parts = []
    for paragraph in re.split(_BLOCK_BREAK, text):
        flat = paragraph.replace("\n", " ")
        is_row = " |" in flat
        sentences = [flat.strip()] if is_row else sentences_of(flat)
        start = 0
        for sentence in sentences:  # each is taken from the original, with its line breaks
            start = flat.index(sentence, start)
            parts.append(paragraph[start : start + len(sentence)])
    return parts


def sources_by_words(
    answer: str, question: str, excerpts: Sequence[Excerpt], needs_one: bool = False
) -> list[Source]:
    """For each sentence of an answer, find the one in the passages that has most of its words.

    If it `needs_one`, the answer gets a source even where it shares few words, or none.
    """
    parts = []
    for excerpt in excerpts:
        for text in _quotable_parts(excerpt.text):
            source = Source(excerpt.file, excerpt.place, text)
            parts.append(_QuotablePart(source, _stems_in(text)))
    if not parts:
        return []

    asked = _stems_in(question)
    sources = []
    for sentence in sentences_of(answer):
        added = _stems_in(sentence) - asked
        best = _closest_part(parts, asked, added)
        if _backs_sentence(best, asked, added) and best.source not in sources:
            sources.append(best.source)
    if sources or not needs_one:
        return sources[:_MOST_SOURCES]

    added = _stems_in(answer) - asked
    best = _closest_part(parts, asked, added)
    if best.stems & (added | asked):
        return [best.source]
    first = excerpts[0]
    return [Source(first.file, first.place, first.text)]


def _closest_part(parts: list[_QuotablePart], asked: set[str], added: set[str]) -> _QuotablePart:
    """Return the part with the most stems of the question, and of what an answer adds to it."""

    def score(part: _QuotablePart) -> int:
        return _ADDED_WORD_WEIGHT * len(part.stems & added) + len(part.stems & asked)

    return max(parts, key=score)


def _backs_sentence(part: _QuotablePart, asked: set[str], added: set[str]) -> bool:
    """Say whether a part has enough of what a sentence adds to the question to be its source."""
    if not added:
        return False
    shared = part.stems & added
    has_its_number = any(stem.isdigit() for stem in shared)
    if has_its_number and part.stems & asked:
        return True
    return len(shared) >= _LEAST_SHARED_WORDS * len(added)
