"""Reading order, from where the words stand on a page.

Prose in columns is read one column after the other, and what stands beside a paragraph, such as a
note in the margin, is kept out of its sentences. Everything else is read row by row, with its
spacing, so that a table's values stay in their rows.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from ...base.records import Record

_LEAST_PROSE_CHARACTERS = 22  # in a full line
_FULL_LINE = 0.8  # of its block's width
_LEAST_COLUMN_LINES = 4
_LEAST_TABLE_ROWS = 3
_MOST_BLOCKS = 1500  # a page with more is a drawing or a table
_WIDEST_INDENT = 300  # characters
_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_WIDE_CHARACTER = "[\u2e80-\ud7af]"


class Box(Record):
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


class PlacedWord(Record):
    text: str
    box: Box


def box_around(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


class PlacedBlock:
    """Lines that belong together, such as a paragraph or a table's cell."""

    def __init__(self, lines: Sequence[Sequence[PlacedWord]]) -> None:
        self.lines = lines
        boxes = [box_around(word.box for word in line) for line in lines]
        self.box = box_around(boxes)
        self.text = "\n".join(" ".join(word.text for word in line) for line in lines)
        self.is_turned = all(map(_is_turned, lines))
        full = [line for line, box in zip(lines, boxes) if box.width > _FULL_LINE * self.box.width]
        prose_lines = sum(map(_is_prose, full))
        self.prose_lines = prose_lines if len(lines) > 1 and 2 * prose_lines >= len(lines) else 0

    @property
    def is_paragraph(self) -> bool:
        """Whether its sentences run on from line to line, as the cells of a column do not."""
        starts = [line[0].text[0] for line in self.lines[1:]]
        run_on = sum(start.isalpha() and not start.isupper() for start in starts)
        return self.prose_lines > 0 and 2 * run_on >= len(starts)


def _is_turned(line: Sequence[PlacedWord]) -> bool:
    """Say whether a line runs up or down the page, or stands on its head."""
    first, last = line[0].box, line[-1].box
    if len(line) == 1:
        return len(line[0].text) > 3 and first.height > 2 * first.width
    return abs(last.top - first.top) > last.left - first.left


def _is_prose(line: Sequence[PlacedWord]) -> bool:
    text = " ".join(word.text for word in line)
    length = len(text) + len(re.findall(_WIDE_CHARACTER, text))
    return length >= _LEAST_PROSE_CHARACTERS and 2 * sum(map(str.isalpha, text)) > len(text)


def is_plainly_written(blocks: Sequence[PlacedBlock]) -> bool:
    """Say whether most of a page runs from left to right, which `page_text` needs."""
    size = sum(len(block.text) for block in blocks)
    turned = sum(len(block.text) for block in blocks if block.is_turned)
    leftward = sum(len(re.findall(_RIGHT_TO_LEFT, block.text)) for block in blocks)
    return turned < size / 2 and leftward < size / 20


def has_prose_columns(blocks: Sequence[PlacedBlock]) -> bool:
    return len(_regions_of([block for block in blocks if not block.is_turned])) > 1


def has_asides(blocks: Sequence[PlacedBlock]) -> bool:
    return len(_parts_of([block for block in blocks if not block.is_turned])) > 1


def page_text(blocks: Sequence[PlacedBlock]) -> str:
    """Return a page's text in reading order. What is turned, as in a margin, comes last."""
    upright = [block for block in blocks if not block.is_turned]
    text = ""
    for region in _regions_of(upright):
        part = _spaced_text(_parts_of(region))
        goes_on = part[:1].islower() and not text.endswith((".", ":", "?", "!"))
        text += ("\n" if goes_on else "\n\n") + part
    return "\n\n".join([text, *(block.text for block in blocks if block.is_turned)]).strip("\n")


def _regions_of(blocks: list[PlacedBlock]) -> list[list[PlacedBlock]]:
    """Split blocks, in reading order, into groups that have no columns of prose."""
    gutter = _best_gutter(blocks) if len(blocks) <= _MOST_BLOCKS else None
    if gutter is None:
        return [blocks] if blocks else []
    regions = []
    for is_crossed, band in _bands_at(gutter, blocks):
        left, right = _sides_of(gutter, band)
        if is_crossed or not _are_columns(left, right):
            regions += _regions_of(band)
        else:
            regions += [*_regions_of(left), *_regions_of(right)]
    return regions


def _best_gutter(blocks: list[PlacedBlock]) -> float | None:
    """Find the place across the page that has the most prose on its two sides."""
    best = None
    most_lines = 0
    for gutter in sorted({round(block.box.left) - 1.0 for block in blocks if block.prose_lines}):
        lines = 0
        for is_crossed, band in _bands_at(gutter, blocks):
            if not is_crossed and _are_columns(*_sides_of(gutter, band)):
                lines += sum(block.prose_lines for block in band)
        if lines > most_lines:
            best = gutter
            most_lines = lines
    return best


def _bands_at(gutter: float, blocks: list[PlacedBlock]) -> Iterator[tuple[bool, list[PlacedBlock]]]:
    """Cut a page from top to bottom into the parts that cross a gutter and those that do not."""
    crossing = [block.box for block in blocks if block.box.left < gutter < block.box.right]
    crossing += _tables_across(gutter, blocks)

    def is_crossed(block: PlacedBlock) -> bool:
        return any(box.top <= block.box.top and _middle(block) <= box.bottom for box in crossing)

    for crosses, band in itertools.groupby(sorted(blocks, key=_top), is_crossed):
        yield crosses, list(band)


def _tables_across(gutter: float, blocks: list[PlacedBlock]) -> Iterator[Box]:
    """Find the stretches without prose that have several lines on both sides of a gutter."""
    for has_prose, group in itertools.groupby(_strips_of(blocks), _has_prose):
        cells = [block for strip in group for block in strip]
        lines = [sum(len(block.lines) for block in side) for side in _sides_of(gutter, cells)]
        if not has_prose and min(lines) > 1:
            yield box_around(block.box for block in cells)


def _strips_of(blocks: list[PlacedBlock]) -> list[list[PlacedBlock]]:
    """Cut blocks from top to bottom, wherever a blank runs across all of them."""
    strips: list[list[PlacedBlock]] = []
    bottom = -math.inf
    for block in sorted(blocks, key=_top):
        if block.box.top >= bottom:
            strips.append([])
        strips[-1].append(block)
        bottom = max(bottom, block.box.bottom)
    return strips


def _has_prose(blocks: list[PlacedBlock]) -> bool:
    return any(block.prose_lines for block in blocks)


def _top(block: PlacedBlock) -> float:
    return block.box.top


def _middle(block: PlacedBlock) -> float:
    return (block.box.top + block.box.bottom) / 2


def _sides_of(
    gutter: float, band: list[PlacedBlock]
) -> tuple[list[PlacedBlock], list[PlacedBlock]]:
    left = [block for block in band if block.box.left < gutter]
    return left, [block for block in band if block.box.left >= gutter]


def _are_columns(left: list[PlacedBlock], right: list[PlacedBlock]) -> bool:
    """Say whether two sides are columns of prose, and not a table whose cells have prose."""
    lines = [sum(block.prose_lines for block in side) for side in (left, right)]
    if min(lines) < 2 or max(lines) < _LEAST_COLUMN_LINES:
        return False
    # In a table, every cell starts level with one on the other side.
    tops = [[block.box.top for block in side if block.prose_lines] for side in (left, right)]
    level = sum(any(abs(top - block.box.top) < 2 for block in right) for top in tops[0])
    level += sum(any(abs(top - block.box.top) < 2 for block in left) for top in tops[1])
    is_table = min(map(len, tops)) >= _LEAST_TABLE_ROWS and level == len(tops[0]) + len(tops[1])
    return not is_table


def _parts_of(region: list[PlacedBlock]) -> list[list[PlacedBlock]]:
    """Split a region, in reading order, so that no paragraph has an aside in its part."""
    if len(region) > _MOST_BLOCKS:
        return [region]
    parts: list[list[PlacedBlock]] = [[]]
    for strip in _strips_of(region):
        if sides := _split_at_aside(strip):
            parts += [part for side in sides for part in _parts_of(side)]
            parts.append([])
        else:
            parts[-1] += strip
    return [part for part in parts if part]


def _split_at_aside(strip: list[PlacedBlock]) -> list[list[PlacedBlock]]:
    """Return a strip's two sides if one is an aside to a paragraph in the other, or else []."""
    for paragraph in sorted(strip, key=lambda block: -len(block.text)):
        if not paragraph.is_paragraph:
            continue
        left = [block for block in strip if block.box.right <= paragraph.box.left]
        right = [block for block in strip if block.box.left >= paragraph.box.right]
        for side in (left, right):
            rest = [block for block in strip if block not in side]
            if _is_aside(side, paragraph, rest):
                return [side, rest] if side is left else [rest, side]
    return []


def _is_aside(side: list[PlacedBlock], paragraph: PlacedBlock, rest: list[PlacedBlock]) -> bool:
    """Say whether a side interrupts a paragraph, without being in a table's rows with the rest."""
    box = paragraph.box
    if not any(each.box.top < box.bottom and each.box.bottom > box.top for each in side):
        return False
    if any(each.is_paragraph for each in side):
        return True
    baselines = [_line_box(line).bottom for each in rest for line in each.lines]
    level = [
        (each, line)
        for each in side
        for line in each.lines
        if any(abs(_line_box(line).bottom - baseline) < 1 for baseline in baselines)
    ]
    if len({each for each, _ in level}) > 1 or len(level) >= len(paragraph.lines):
        return False
    is_label_or_value = len(level) == 1 and abs(level[0][1][0].box.top - box.top) < 2
    return not is_label_or_value


def _spaced_text(parts: list[list[PlacedBlock]]) -> str:
    """Write each part row by row. A wide gap becomes the spaces that keep the next word in place.

    The parts have one scale, so that a value stays under its heading in another part.
    """
    import statistics

    words = [word for part in parts for block in part for line in block.lines for word in line]
    left = min(word.box.left for word in words)
    height = statistics.median(word.box.height for word in words)
    character = statistics.median(word.box.width / len(word.text) for word in words) or 1
    lines: list[str] = []
    bottom = math.inf
    for part in parts:
        for row in _rows_of([line for block in part for line in block.lines]):
            if statistics.median(word.box.top for word in row) - bottom > height:
                lines.append("")
            bottom = statistics.median(word.box.bottom for word in row)
            line = ""
            end = left
            for word in row:
                if word.box.left - end > max(1.2 * height, 2.5 * character):
                    position = min(round((word.box.left - left) / character), _WIDEST_INDENT)
                    line = f"{line}  ".ljust(position)
                elif line and not _is_one_word(line, word, gap=word.box.left - end):
                    line += " "
                line += word.text
                end = word.box.right
            lines.append(line)
        bottom = -math.inf  # a blank line parts it from the next
    return "\n".join(lines)


def _is_one_word(line: str, word: PlacedWord, gap: float) -> bool:
    """Say whether a word only goes on in another font, as after the first of small capitals."""
    return abs(gap) < word.box.height / 12 and line[-1].isupper() and word.text.isupper()


def _rows_of(lines: list[Sequence[PlacedWord]]) -> list[list[PlacedWord]]:
    """Join the lines that stand side by side."""
    rows: list[list[PlacedWord]] = []
    boxes: list[Box] = []  # of the lines in the last row
    boxed = [(_line_box(line), line) for line in lines]
    for box, line in sorted(boxed, key=lambda each: each[0].top + each[0].bottom):
        if not boxes or not _fits_beside(boxes, box):
            rows.append([])
            boxes = []
        rows[-1] += line
        boxes.append(box)
    return [sorted(row, key=lambda word: word.box.left) for row in rows]


def _line_box(line: Sequence[PlacedWord]) -> Box:
    """Return a line's box with the height of its longest word, which is no raised number."""
    usual = max(line, key=lambda word: len(word.text)).box
    return box_around(word.box for word in line)._replace(top=usual.top, bottom=usual.bottom)


def _fits_beside(row: list[Box], box: Box) -> bool:
    first = row[0]
    if min(first.bottom, box.bottom) - max(first.top, box.top) <= min(first.height, box.height) / 2:
        return False
    return all(min(each.right, box.right) - max(each.left, box.left) < box.height for each in row)
