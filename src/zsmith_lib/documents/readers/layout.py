"""Reading order, from where the words stand on a page.

Prose in columns is read one column after the other, and what stands beside a paragraph, such as a
note in the margin, is kept out of its sentences. Everything else is read row by row, with its
spacing, so that a table's values stay in their rows.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence

from .boxes import Box, PlacedBlock, box_around, placed_line_box
from .placed_text import text_in_place

_LEAST_COLUMN_LINES = 4  # of prose, in the longer of two columns
_LEAST_SHORT_COLUMN_LINES = 2
_LEAST_TABLE_ROWS = 3
_MOST_BLOCKS = 1500  # a page with more is a drawing or a table
# Two tops, or two baselines, are level if they differ by less. In points, or a scan's pixels.
_LEVEL_TOPS = 2
_LEVEL_BASELINES = 1
_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"  # such as Hebrew and Arabic letters
_RIGHT_TO_LEFT_ONE_IN = 20  # one such letter in so many characters makes a page run that way


def is_plainly_written(blocks: Sequence[PlacedBlock]) -> bool:
    """Say whether most of a page runs from left to right, which `page_text` needs."""
    size = sum(len(block.text) for block in blocks)
    turned = sum(len(block.text) for block in blocks if block.is_turned)
    leftward = sum(len(re.findall(_RIGHT_TO_LEFT, block.text)) for block in blocks)
    return turned < size / 2 and leftward < size / _RIGHT_TO_LEFT_ONE_IN


def has_prose_columns(blocks: Sequence[PlacedBlock]) -> bool:
    return len(_regions_of(_upright_blocks(blocks))) > 1


def has_asides(blocks: Sequence[PlacedBlock]) -> bool:
    return len(_parts_of(_upright_blocks(blocks))) > 1


def page_text(blocks: Sequence[PlacedBlock]) -> str:
    """Return a page's text in reading order. What is turned, as in a margin, comes last."""
    text = ""
    for region in _regions_of(_upright_blocks(blocks)):
        part = text_in_place(_parts_of(region))
        continues_a_sentence = part[:1].islower() and not text.endswith((".", ":", "?", "!"))
        separator = "\n" if continues_a_sentence else "\n\n"
        text += separator + part
    turned = [block.text for block in blocks if block.is_turned]
    return "\n\n".join([text, *turned]).strip("\n")


def _upright_blocks(blocks: Sequence[PlacedBlock]) -> list[PlacedBlock]:
    return [block for block in blocks if not block.is_turned]


def _regions_of(blocks: list[PlacedBlock]) -> list[list[PlacedBlock]]:
    """Split blocks, in reading order, into groups that have no columns of prose."""
    if not blocks:
        return []
    if len(blocks) > _MOST_BLOCKS:
        return [blocks]
    gutter = _best_gutter(blocks)
    if gutter is None:
        return [blocks]
    regions = []
    for is_crossed, band in _bands_at(gutter, blocks):
        left, right = _sides_of(gutter, band)
        if is_crossed or not _are_columns(left, right):
            regions += _regions_of(band)
        else:
            regions += _regions_of(left) + _regions_of(right)
    return regions


def _best_gutter(blocks: list[PlacedBlock]) -> float | None:
    """Find the gap between columns: the place with the most prose on its two sides."""
    # A gutter lies just left of some prose.
    candidates = {round(block.box.left) - 1.0 for block in blocks if block.prose_lines}
    best = None
    most_lines = 0
    for gutter in sorted(candidates):
        lines = 0
        for is_crossed, band in _bands_at(gutter, blocks):
            if not is_crossed and _are_columns(*_sides_of(gutter, band)):
                lines += _count_prose_lines(band)
        if lines > most_lines:
            best = gutter
            most_lines = lines
    return best


def _bands_at(gutter: float, blocks: list[PlacedBlock]) -> Iterator[tuple[bool, list[PlacedBlock]]]:
    """Cut a page from top to bottom into the parts that cross a gutter and those that do not."""
    crossing = [block.box for block in blocks if block.box.left < gutter < block.box.right]
    crossing += _tables_across(gutter, blocks)

    def is_crossed(block: PlacedBlock) -> bool:
        top = block.box.top
        middle = block.box.middle
        return any(box.top <= top and middle <= box.bottom for box in crossing)

    for crosses, band in itertools.groupby(sorted(blocks, key=_top), is_crossed):
        yield crosses, list(band)


def _tables_across(gutter: float, blocks: list[PlacedBlock]) -> Iterator[Box]:
    """Find the stretches without prose that have several lines on both sides of a gutter."""
    for has_prose, group in itertools.groupby(_strips_of(blocks), _has_prose):
        if has_prose:
            continue
        cells = list(itertools.chain.from_iterable(group))
        left, right = _sides_of(gutter, cells)
        left_lines = sum(len(block.lines) for block in left)
        right_lines = sum(len(block.lines) for block in right)
        if left_lines > 1 and right_lines > 1:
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


def _count_prose_lines(blocks: list[PlacedBlock]) -> int:
    return sum(block.prose_lines for block in blocks)


def _sides_of(
    gutter: float, band: list[PlacedBlock]
) -> tuple[list[PlacedBlock], list[PlacedBlock]]:
    left = [block for block in band if block.box.left < gutter]
    right = [block for block in band if block.box.left >= gutter]
    return left, right


def _are_columns(left: list[PlacedBlock], right: list[PlacedBlock]) -> bool:
    """Say whether two sides are columns of prose, and not a table whose cells have prose."""
    fewer, more = sorted([_count_prose_lines(left), _count_prose_lines(right)])
    if fewer < _LEAST_SHORT_COLUMN_LINES or more < _LEAST_COLUMN_LINES:
        return False
    is_table = _are_cells_beside(left, right) and _are_cells_beside(right, left)
    return not is_table


def _are_cells_beside(side: list[PlacedBlock], other: list[PlacedBlock]) -> bool:
    """Say whether a side has several blocks of prose, which all start level with one opposite."""
    tops = [block.box.top for block in side if block.prose_lines]
    if len(tops) < _LEAST_TABLE_ROWS:
        return False
    other_tops = [block.box.top for block in other]
    return all(_is_level_with(top, other_tops, _LEVEL_TOPS) for top in tops)


def _is_level_with(position: float, others: list[float], tolerance: float) -> bool:
    return any(abs(position - other) < tolerance for other in others)


def _parts_of(region: list[PlacedBlock]) -> list[list[PlacedBlock]]:
    """Split a region, in reading order, so that no paragraph has an aside in its part."""
    if len(region) > _MOST_BLOCKS:
        return [region]
    parts: list[list[PlacedBlock]] = [[]]
    for strip in _strips_of(region):
        if sides := _split_at_aside(strip):
            for side in sides:
                parts += _parts_of(side)
            parts.append([])
        else:
            parts[-1] += strip
    return [part for part in parts if part]


def _split_at_aside(strip: list[PlacedBlock]) -> list[list[PlacedBlock]]:
    """Return a strip's two sides if one is an aside to a paragraph in the other, or else []."""
    longest_first = sorted(strip, key=lambda block: len(block.text), reverse=True)
    for paragraph in longest_first:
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
    is_beside = any(block.box.top < box.bottom and block.box.bottom > box.top for block in side)
    if not is_beside:
        return False
    if any(block.is_paragraph for block in side):
        return True
    baselines = []
    for block in rest:
        baselines += [placed_line_box(line).bottom for line in block.lines]
    # The lines that share a baseline with the rest, as a table's cells do, and their blocks.
    level_lines = []
    level_blocks = set()
    for block in side:
        for line in block.lines:
            if _is_level_with(placed_line_box(line).bottom, baselines, _LEVEL_BASELINES):
                level_lines.append(line)
                level_blocks.add(block)
    if len(level_blocks) > 1 or len(level_lines) >= len(paragraph.lines):
        return False
    if len(level_lines) != 1:
        return True
    first_word = level_lines[0][0]
    is_label_or_value = abs(first_word.box.top - box.top) < _LEVEL_TOPS
    return not is_label_or_value
