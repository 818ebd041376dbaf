"""Finding a quote in a document, whatever its case, its spacing and its kind of quotation marks."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator

from ..base.ranking import word_stems
from ..base.records import Record
from ..documents.passages import place_of_line
from ..documents.sections import Document, Section

# Curly quotes, dashes and the dotted capital I, whose lower case is two characters. Each becomes
# one character, so that an offset means the same in the text and in its comparable form.
_LOOKALIKES = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212\u0130", "''\"\"-----i"
)
_LONGEST_LABEL = 50  # characters
_WORD_OF_A_LABEL = r"[^\W\d]{3}"
_IN_A_NUMBER = "[.,'\u2019]"
# Any letter but those of Thai, Lao, Chinese, Japanese and Korean, where a value may adjoin a word.
_SPACED_LETTER = r"[^\W\d_\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"
_INSIDE_A_WORD = (
    rf"(?<={_SPACED_LETTER})(?={_SPACED_LETTER})"  # between two letters
    rf"|(?<=\d)(?={_IN_A_NUMBER}?\d)"  # after the 1 of 12, or of 1.5
    rf"|(?<=\d{_IN_A_NUMBER})(?=\d)"  # before the 5 of 1.5
)


class TextSpan(Record):
    start: int
    end: int


def single_spaced(text: str) -> str:
    import unicodedata

    return re.sub(r"\s+", " ", unicodedata.normalize("NFC", text))


def _comparable_text(text: str) -> str:
    return text.translate(_LOOKALIKES).lower().replace("\u03c2", "\u03c3")  # the final sigma


class SourceText:
    """A document as one line of `text`, which remembers where its lines began."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._starts: list[int] = []  # the offset in `text` of each line that is not empty
        self._lines: list[tuple[Section, int]] = []  # the section of each, and its number there
        pieces = []
        size = 0
        for section in document.sections:
            for number, line in enumerate(section.text.split("\n")):
                if piece := single_spaced(line).strip():
                    self._starts.append(size)
                    self._lines.append((section, number))
                    pieces.append(piece)
                    size += len(piece) + 1
        self.text = " ".join(pieces)
        self._comparable = _comparable_text(self.text)
        self._is_inside_a_word = re.compile(_INSIDE_A_WORD).match

    def spans_of(self, quote: str, is_whole: bool = True) -> Iterator[TextSpan]:
        """Yield each place of a quote, unless it starts or ends inside a word or a number there.

        A quote that is not whole is still being written, so it may end anywhere.
        """
        wanted = _comparable_text(single_spaced(quote))
        wanted = wanted.strip() if is_whole else wanted.lstrip()
        start = self._comparable.find(wanted)
        while start >= 0:
            end = start + len(wanted)
            cuts_a_word = self._is_inside_a_word(self.text, start)
            if is_whole and not cuts_a_word:
                cuts_a_word = self._is_inside_a_word(self.text, end)
            if not cuts_a_word:
                yield TextSpan(start, end)
            start = self._comparable.find(wanted, start + 1)

    def has(self, quote: str, is_whole: bool = True) -> bool:
        return not quote.strip() or any(self.spans_of(quote, is_whole))

    def at(self, span: TextSpan) -> str:
        return self.text[span.start : span.end]

    def place_of(self, span: TextSpan) -> str:
        section, number = self._lines[self.line_at(span.start)]
        return place_of_line(section, number) or "before any heading"

    def before(self, span: TextSpan, lines_above: int = 0) -> str:
        """Return what precedes a span on its line, and on so many lines above."""
        first_line = max(self.line_at(span.start) - lines_above, 0)
        return self.text[self._starts[first_line] : span.start]

    def after(self, span: TextSpan) -> str:
        """Return what follows a span on its line."""
        next_line = self.line_at(span.end - 1) + 1
        if next_line == len(self._starts):
            return self.text[span.end :]
        return self.text[span.end : self._starts[next_line] - 1]

    def labelled(self, spans: list[TextSpan], label: str) -> list[TextSpan]:
        """Return those of some spans that come right after a label, as on the line below it."""
        wanted = _comparable_text(single_spaced(label)).strip(" :")
        if not wanted:
            return []
        return [span for span in spans if wanted in _comparable_text(self.label_of(span))]

    def label_of(self, span: TextSpan) -> str:
        """Return the words before a span: on its line, or else on the line above."""
        for lines_above in 0, 1:
            words = self.before(span, lines_above)[-_LONGEST_LABEL:]
            if not re.search(_WORD_OF_A_LABEL, words):
                continue
            if len(words) == _LONGEST_LABEL:  # its first word may have been cut
                _, _, words = words.partition(" ")
            return words.strip()
        return ""

    def named(self, spans: list[TextSpan], name: str) -> list[TextSpan]:
        """Return those of some spans whose label has a word of a field's name."""
        stems = set(word_stems(name))
        return [span for span in spans if not stems.isdisjoint(word_stems(self.label_of(span)))]

    def distance(self, one: TextSpan, other: TextSpan) -> tuple[int, int]:
        """Say how far apart two spans are: in lines, and then in characters."""
        lines = self.line_at(one.start) - self.line_at(other.start)
        return abs(lines), abs(one.start - other.start)

    def line_at(self, offset: int) -> int:
        return bisect.bisect_right(self._starts, offset) - 1

    def unsure_word_in(self, span: TextSpan) -> str:
        """Return a word that a span touches and that may have been misread in a scan, or ""."""
        unsure = self.document.unsure_words
        if not unsure:
            return ""
        start = self.text.rfind(" ", 0, span.start) + 1
        end = (self.text + " ").find(" ", span.end)
        for word in self.text[start:end].split():
            if word in unsure:
                return word
        return ""


def plain_source(text: str) -> SourceText:
    return SourceText(Document([Section("", text)]))


def text_to_show(document: Document) -> str:
    """Return a document's text for the model. A sole section needs no heading."""
    if len(document.sections) == 1:
        return document.sections[0].text.strip()
    return document.text.strip()
