"""Applying a patch's hunks to a text: at the place that each means, or not at all."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..base.jsondata import Json
from ..base.text import indent_of, is_mostly_crlf
from .near_misses import loose_pattern, nearest_lines, reindented

# What stands between two definitions: a blank, a closing bracket, a comment or a decorator.
_BETWEEN_DEFINITIONS = r"\s*($|[)\]}#@]|//|/?\*)"
_SECTION_TITLE = r"(##+) "  # one `#` may be a comment


class _Misfit(Exception):
    """A hunk has no one place. The message says why, and what to give instead."""


_AMBIGUOUS = "fits in more than one place; give more context, or name its class in an @@ line first"
_WITHOUT_CONTEXT = "does not say where its lines go; give the lines around them too"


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
            places = _places_of_hunk(hunk, lines, range(position, end))
            if not places and (shorter := _without_last_empty_line(hunk)):
                hunk = shorter
                places = _places_of_hunk(hunk, lines, range(position, end))
            # A patch that changes the same lines again means them in their order.
            if len(places) > 1 and not any(_is_twin(hunk, later) for later in hunks[number:]):
                raise _Misfit(_AMBIGUOUS)
            position = _apply_hunk(hunk, lines, places[0], ending)
        except _Misfit as problem:
            raise ValueError(f"hunk {number} {problem}") from None
        except LookupError:
            where = f"under {hunk['after'].strip()!r:.80}" if hunk["after"] else "in it"
            nearest = nearest_lines(text, "\n".join(_old_lines(hunk)) or hunk["after"])
            raise ValueError(f"hunk {number} is not {where}{nearest}") from None
        # An `@@` line alone, such as a class's, says where the next one lies.
        only_names_a_block = hunk["after"] and not hunk["lines"]
        end = _end_of_block(position - 1, lines) if only_names_a_block else len(lines)
    edited = "".join(line + "\n" for line in lines)
    return edited if has_last_break else edited.removesuffix("\n").removesuffix(ending)


def _old_lines(hunk: Json) -> list[str]:
    return [line[1:] for line in hunk["lines"] if line[0] != "+"]


def _without_last_empty_line(hunk: Json) -> Json | None:
    """Let a hunk do without an empty last old line, which models write for the last line break."""
    old = _old_lines(hunk)
    if len(old) < 2 or old[-1]:
        return None
    lines = list(hunk["lines"])
    last = max(index for index, line in enumerate(lines) if line[0] != "+")
    parts_from_new_lines = lines[last] == " " and last < len(lines) - 1
    lines[last : last + 1] = ["+"] if parts_from_new_lines else []
    return {**hunk, "lines": lines}


def _is_twin(one: Json, other: Json) -> bool:
    return (one["after"], _old_lines(one)) == (other["after"], _old_lines(other))


def _places_of_hunk(hunk: Json, lines: list[str], region: range) -> list[int]:
    """Return each index at which a hunk's old lines may be meant."""
    old = _old_lines(hunk)
    earliest = region.start
    if hunk["at_end"]:
        earliest = max(earliest, len(lines) - len(old))
    if not hunk["after"]:
        return _places_of(old, lines, range(earliest, region.stop)) if old else [len(lines)]
    anchors = _anchor_lines(hunk["after"], lines, region)
    if not anchors:  # an earlier hunk may have had the same one
        anchors = _anchor_lines(hunk["after"], lines, range(region.start))[-1:]
    if not anchors:
        raise _Misfit(f"names the line {hunk['after'].strip()!r:.80}, which is not in it")
    places = [_places_under(anchor, hunk, lines, earliest) for anchor in anchors]
    return sorted({place for found in places for place in found})


def _anchor_lines(anchor: str, lines: list[str], indexes: range) -> list[int]:
    """Return the lines that an `@@` line names: exactly, else in any indentation, else in part."""
    words = loose_pattern(anchor.strip())
    start = loose_pattern(anchor.strip().rstrip(":{( ") or anchor.strip())
    for pattern in (re.escape(anchor) + r"\s*", rf"\s*{words}\s*", rf"[\w\s]*{start}.*"):
        if found := list(_matches([pattern], lines, indexes)):
            return found
    return []


def _places_under(anchor: int, hunk: Json, lines: list[str], earliest: int) -> list[int]:
    """Return where a hunk stands in the block that an anchor opens. Its context may repeat that."""
    old = _old_lines(hunk)
    if not old:
        _check_insertion(hunk, anchor, lines)
        return [anchor + 1] if anchor + 1 >= earliest else []
    repeats = [offset for offset, line in enumerate(old) if line.strip() == lines[anchor].strip()]
    first = anchor - max(repeats, default=0)
    # The hunk may start at the line that ends the block: then it names that line itself.
    starts = range(max(first, earliest), _end_of_block(anchor, lines) + 1)
    return _places_of(old, lines, starts)


def _check_insertion(hunk: Json, anchor: int, lines: list[str]) -> None:
    """Refuse lines without context that would part a block's first line from its rest."""
    added = [line[1:] for line in hunk["lines"] if line[1:].strip()]
    if not (added and _opens_a_block(anchor, lines)):
        return
    is_unfinished = lines[anchor].rstrip().endswith(("(", ",")) and added[-1].rstrip()[-1] != ","
    if is_unfinished or indent_of(added[0]) <= indent_of(lines[anchor]):
        raise _Misfit(_WITHOUT_CONTEXT)


def _opens_a_block(index: int, lines: list[str]) -> bool:
    following = (lines[x] for x in range(index + 1, len(lines)) if lines[x].strip(" \t\r{"))
    return indent_of(next(following, "")) > indent_of(lines[index])


def _end_of_block(anchor: int, lines: list[str]) -> int:
    """Return the line at which the next definition or section starts, or else the end.

    Text that merely stands far left, as in a long string or a label, does not end a block.
    """
    heading = re.match(_SECTION_TITLE, lines[anchor])
    if not (heading or _opens_a_block(anchor, lines)):
        return len(lines)
    for index in range(anchor + 1, len(lines)):
        line = lines[index]
        if heading:
            if re.match(f"#{{2,{len(heading[1])}}} ", line):
                return index
        elif indent_of(line) <= indent_of(lines[anchor]) and not re.match(
            _BETWEEN_DEFINITIONS, line
        ):
            is_set_apart = re.match(_BETWEEN_DEFINITIONS, lines[index - 1])
            is_alike = line.split()[0] == lines[anchor].split()[0]
            if is_alike or (is_set_apart and _opens_a_block(index, lines)):
                return index
    return len(lines)


def _places_of(wanted: list[str], lines: list[str], starts: range) -> list[int]:
    """Return where some lines stand, or else where they nearly do.

    Spaces at a line's end cannot be seen, so they never decide between two places.
    """
    trimmed = [re.escape(line.rstrip()) + r"\s*" for line in wanted]
    loose = [loose_pattern(line.rstrip()) + r"\s*" for line in wanted]
    return list(_matches(trimmed, lines, starts)) or list(_matches(loose, lines, starts))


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
