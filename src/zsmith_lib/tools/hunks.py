"""Applying a patch's hunks to a text: at the place that each means, or not at all."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..base.jsondata import Json
from ..base.text import indent_of, is_mostly_crlf
from .near_misses import loose_pattern, nearest_lines, reindented

# Lines that may stand as far left as a block's first line, and still belong to the block.
_WITHIN_A_BLOCK = r"\s*($|[)\]{}#]|//|/?\*)"


class _Ambiguous(LookupError):
    """A hunk fits in more than one place."""


def with_hunks(text: str, hunks: list[Json]) -> str:
    """Apply hunks in order, each below the last. Raises ValueError."""
    if text.startswith("\ufeff"):
        return "\ufeff" + with_hunks(text[1:], hunks)
    ending = "\r" if is_mostly_crlf(text) else ""
    has_last_break = text.endswith("\n") or not text
    whole = text if has_last_break else f"{text}{ending}\n"
    lines = whole.split("\n")[:-1]
    position = 0
    end = len(lines)
    for number, hunk in enumerate(hunks, 1):
        try:
            place = _place_of_hunk(hunk, lines, range(position, end))
            position = _apply_hunk(hunk, lines, place, ending)
            # An `@@` line alone, such as a class's, says where the next one lies.
            only_names_a_block = hunk["after"] and not hunk["lines"]
            end = _end_of_block(place - 1, lines) if only_names_a_block else len(lines)
        except _Ambiguous:
            raise ValueError(
                f"hunk {number} fits in more than one place; give more context, or name its class "
                "in another @@ line before it"
            ) from None
        except LookupError:
            where = f"under {hunk['after'].strip()!r:.80}" if hunk["after"] else "in it"
            old = "\n".join(_old_lines(hunk)) or hunk["after"]
            raise ValueError(f"hunk {number} is not {where}{nearest_lines(text, old)}") from None
    edited = "".join(line + "\n" for line in lines)
    return edited if has_last_break else edited.removesuffix("\n").removesuffix(ending)


def _old_lines(hunk: Json) -> list[str]:
    return [line[1:] for line in hunk["lines"] if line[0] != "+"]


def _place_of_hunk(hunk: Json, lines: list[str], region: range) -> int:
    """Return the index at which a hunk's old lines stand. Raises LookupError."""
    old = _old_lines(hunk)
    earliest = region.start
    if hunk["at_end"]:
        earliest = max(earliest, len(lines) - len(old))
    if not hunk["after"]:
        if not old:
            return len(lines)
        return _place_of(old, lines, range(earliest, len(lines)))
    anchors, are_exact = _anchor_lines(hunk["after"], lines, region)
    places = []
    for anchor in anchors:
        try:
            places.append(_place_under(anchor, hunk, lines, earliest))
        except _Ambiguous:
            raise
        except LookupError:
            continue
    if len(set(places)) > 1 and not are_exact:
        raise _Ambiguous
    return places[0]


def _anchor_lines(anchor: str, lines: list[str], indexes: range) -> tuple[list[int], bool]:
    """Return the lines that an `@@` line names, and whether they have its very indentation."""
    exact = [index for index in indexes if lines[index].rstrip() == anchor]
    if exact:
        return exact, True
    pattern = re.compile(loose_pattern(anchor.strip()))
    return [index for index in indexes if pattern.fullmatch(lines[index].strip())], False


def _place_under(anchor: int, hunk: Json, lines: list[str], earliest: int) -> int:
    """Return where a hunk stands in the block that an anchor opens. Its context may repeat that."""
    old = _old_lines(hunk)
    if not old:
        return anchor + 1
    # The hunk may start at the line that ends the block: then it names that line itself.
    starts = range(max(anchor, earliest), _end_of_block(anchor, lines) + 1)
    return _place_of(old, lines, starts)


def _end_of_block(anchor: int, lines: list[str]) -> int:
    """Return the first line after the indented block that a line opens. Without one, the end."""
    has_body = False
    for index in range(anchor + 1, len(lines)):
        if re.match(_WITHIN_A_BLOCK, lines[index]):
            continue
        if indent_of(lines[index]) <= indent_of(lines[anchor]):
            return index if has_body else len(lines)
        has_body = True
    return len(lines)


def _place_of(wanted: list[str], lines: list[str], starts: range) -> int:
    """Return where some lines first stand, exactly or else nearly. Raises LookupError.

    Spaces at a line's end cannot be seen, so they must not decide between two places.
    """
    exact = [re.escape(line) + "\r?" for line in wanted]
    trimmed = [re.escape(line.rstrip()) + r"\s*" for line in wanted]
    first = next(_matches(trimmed, lines, starts), None)
    if first is not None:
        if next(_matches(exact, lines, starts), first) != first:
            raise _Ambiguous
        return first
    loose = [loose_pattern(line.rstrip()) + r"\s*" for line in wanted]
    near = list(_matches(loose, lines, starts))
    if len(near) > 1:
        raise _Ambiguous
    return near[0]


def _matches(patterns: list[str], lines: list[str], starts: range) -> Iterator[int]:
    """Yield each start from which the lines fit the patterns, one for each line."""
    compiled = [re.compile(pattern) for pattern in patterns]
    for start in starts:
        found = lines[start : start + len(compiled)]
        if len(found) == len(compiled) and all(map(re.Pattern.fullmatch, compiled, found)):
            yield start


def _apply_hunk(hunk: Json, lines: list[str], position: int, ending: str) -> int:
    """Change the lines in place, and return where the next hunk may start."""
    old = _old_lines(hunk)
    added = _added_lines(hunk, old, lines[position : position + len(old)])
    for line in hunk["lines"]:
        if line[0] == "-":
            del lines[position]
            continue
        if line[0] == "+":
            lines.insert(position, next(added) + ending)
        position += 1
    return position


def _added_lines(hunk: Json, old: list[str], found: list[str]) -> Iterator[str]:
    """Yield a hunk's new lines, indented as the file is. Raises LookupError if that is unclear."""
    added = [line[1:] for line in hunk["lines"] if line[0] == "+"]
    # With an empty line first, each is known to be whole.
    fitted = reindented(*("\n".join(["", *lines]) for lines in (added, old, found)))
    if fitted is None:
        raise LookupError
    return iter(fitted.split("\n")[1:])
