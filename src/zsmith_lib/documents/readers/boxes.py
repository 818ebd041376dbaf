"""Words, and blocks of them, with the boxes that they take on a page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ...base.records import Record

_LEAST_PROSE_CHARACTERS = 22  # in a full line
_FULL_LINE = 0.8  # of its block's width
_LONGEST_NARROW_WORD = 3  # characters; a word such as "ill" is high and narrow when upright too
_WIDE_CHARACTER = "[\u2e80-\ud7af]"  # Chinese, Japanese and Korean ones, which count as two


class Box(Record):
    """A rectangle, measured from the top left corner of its page."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        """Halfway between its top and its bottom."""
        return (self.top + self.bottom) / 2


class PlacedWord(Record):
    text: str
    box: Box


def box_around(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def placed_line_box(line: Sequence[PlacedWord]) -> Box:
    """Return a line's box with the height of its longest word, which is no raised number."""
    longest = max(line, key=lambda word: len(word.text))
    box = box_around(word.box for word in line)
    return box._replace(top=longest.box.top, bottom=longest.box.bottom)


class PlacedBlock:
    """Lines that belong together, such as a paragraph or a table's cell.

    Attributes:
        is_turned: Whether it stands sideways or on its head.
        prose_lines: How many full lines of prose it has, or 0 if it is not mostly prose.
    """

    def __init__(self, lines: Sequence[Sequence[PlacedWord]]) -> None:
        self.lines = lines
        boxes = []
        texts = []
        for line in lines:
            boxes.append(box_around(word.box for word in line))
            texts.append(" ".join(word.text for word in line))
        self.box = box_around(boxes)
        self.text = "\n".join(texts)
        self.is_turned = all(map(_is_turned, lines))
        prose_lines = 0
        for text, box in zip(texts, boxes):
            if box.width > _FULL_LINE * self.box.width and _is_prose(text):
                prose_lines += 1
        is_mostly_prose = len(lines) > 1 and prose_lines >= len(lines) / 2
        self.prose_lines = prose_lines if is_mostly_prose else 0

    @property
    def is_paragraph(self) -> bool:
        """Whether its sentences run on from line to line, as the cells of a column do not."""
        if not self.prose_lines:
            return False
        later_lines = self.lines[1:]
        running_on = 0
        for line in later_lines:
            initial = line[0].text[0]
            if initial.isalpha() and not initial.isupper():
                running_on += 1
        return running_on >= len(later_lines) / 2


def runs_off_level(line: Sequence[PlacedWord]) -> bool:
    """Say whether a line's last word is further above or below its first than to the right."""
    first = line[0].box
    last = line[-1].box
    return abs(last.top - first.top) > last.left - first.left


def _is_turned(line: Sequence[PlacedWord]) -> bool:
    """Say whether a line runs up or down the page, or stands on its head."""
    if len(line) > 1:
        return runs_off_level(line)
    word = line[0]
    return len(word.text) > _LONGEST_NARROW_WORD and word.box.height > 2 * word.box.width


def _is_prose(line: str) -> bool:
    """Say whether a line is long, and is mostly letters."""
    length = len(line) + len(re.findall(_WIDE_CHARACTER, line))
    if length < _LEAST_PROSE_CHARACTERS:
        return False
    letters = sum(map(str.isalpha, line))
    return letters > len(line) / 2
