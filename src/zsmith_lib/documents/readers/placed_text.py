"""Writing the words of a page row by row, with spaces that keep each word in its place."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...base.records import Record
from .boxes import Box, PlacedBlock, PlacedWord, placed_line_box

_WIDEST_INDENT = 300  # characters
# A gap parts two columns if it is wider than both of these.
_COLUMN_GAP_IN_HEIGHTS = 1.2
_COLUMN_GAP_IN_CHARACTERS = 2.5
_SPACES_PER_HEIGHT = 12  # a gap narrower than a twelfth of a word's height is no space


class _PageScale(Record):
    """Where the text starts, and the usual height of a word and width of a character."""

    left: float
    height: float
    character: float


def text_in_place(parts: list[list[PlacedBlock]]) -> str:
    """Write each part row by row. A wide gap becomes the spaces that keep the next word in place.

    The parts have one scale, so that a value stays under its heading in another part.
    """
    import statistics

    scale = _page_scale(parts)
    lines: list[str] = []
    bottom = math.inf  # of the row above
    for part in parts:
        for row in _rows_of_words(part):
            top = statistics.median(word.box.top for word in row)
            if top - bottom > scale.height:
                lines.append("")
            bottom = statistics.median(word.box.bottom for word in row)
            lines.append(_spaced_row(row, scale))
        bottom = -math.inf  # a blank line parts it from the next
    return "\n".join(lines)


def _page_scale(parts: list[list[PlacedBlock]]) -> _PageScale:
    import statistics

    words: list[PlacedWord] = []
    for part in parts:
        for line in _lines_of_blocks(part):
            words += line
    left = min(word.box.left for word in words)
    height = statistics.median(word.box.height for word in words)
    character = statistics.median(word.box.width / len(word.text) for word in words)
    return _PageScale(left, height, character or 1)


def _spaced_row(row: list[PlacedWord], scale: _PageScale) -> str:
    column_gap = max(
        _COLUMN_GAP_IN_HEIGHTS * scale.height, _COLUMN_GAP_IN_CHARACTERS * scale.character
    )
    line = ""
    end = scale.left  # of the word before
    for word in row:
        gap = word.box.left - end
        if gap > column_gap:
            position = round((word.box.left - scale.left) / scale.character)
            line = f"{line}  ".ljust(min(position, _WIDEST_INDENT))
        elif line and not _is_one_word(line, word, gap):
            line += " "
        line += word.text
        end = word.box.right
    return line


def _is_one_word(line: str, word: PlacedWord, gap: float) -> bool:
    """Say whether a word only goes on in another font, as after the first of small capitals."""
    are_capitals = line[-1].isupper() and word.text.isupper()
    return are_capitals and abs(gap) < word.box.height / _SPACES_PER_HEIGHT


def _lines_of_blocks(blocks: list[PlacedBlock]) -> list[Sequence[PlacedWord]]:
    lines: list[Sequence[PlacedWord]] = []
    for block in blocks:
        lines += block.lines
    return lines


def _rows_of_words(blocks: list[PlacedBlock]) -> list[list[PlacedWord]]:
    """Join the lines that stand side by side into rows, from top to bottom."""
    rows: list[list[PlacedWord]] = []
    boxes: list[Box] = []  # of the lines in the last row
    boxed_lines = [(placed_line_box(line), line) for line in _lines_of_blocks(blocks)]
    for box, line in sorted(boxed_lines, key=lambda boxed: boxed[0].middle):
        if not boxes or not _fits_beside(boxes, box):
            rows.append([])
            boxes = []
        rows[-1] += line
        boxes.append(box)
    return [sorted(row, key=lambda word: word.box.left) for row in rows]


def _fits_beside(row: list[Box], box: Box) -> bool:
    """Say whether a line is level with the first of a row, and hardly overlaps any of them."""
    first = row[0]
    shared_height = min(first.bottom, box.bottom) - max(first.top, box.top)
    if shared_height <= min(first.height, box.height) / 2:
        return False
    for other in row:
        shared_width = min(other.right, box.right) - max(other.left, box.left)
        if shared_width >= box.height:
            return False
    return True
