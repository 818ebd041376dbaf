"""Applying a patch's hunks to a text. A hunk whose place is in doubt is refused.

A hunk has `lines`, each of which starts with " ", "-" or "+". `after` is its anchor: the line that
its `@@` line names, or "". `at_end` says that it lies at the end of the file.
"""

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
    """A hunk has no single place. The message says why, and what to give instead."""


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
            # If a later hunk changes the same lines, the places are meant in their order.
            if len(places) > 1 and not any(_is_twin(hunk, later) for later in hunks[number:]):
                raise _Misfit(_AMBIGUOUS)
            if not places:
                raise LookupError
            position = _apply_hunk(hunk, lines, places[0], ending)
        except _Misfit as problem:
            raise ValueError(f"hunk {number} {problem}") from None
        except LookupError:
            where = f"under {hunk['after'].strip()!r:.80}" if hunk["after"] else "in it"
            nearest = nearest_lines(text, "\n".join(_old_lines(hunk)) or hunk["after"])
            raise ValueError(f"hunk {number} is not {where}{nearest}") from None
        # An `@@` line alone, such as a class's, names the block in which the next hunk lies.
        only_names_a_block = hunk["after"] and not hunk["lines"]
        end = _end_of_block(position - 1, lines) if only_names_a_block else len(lines)
    edited = "".join(line + "\n" for line in lines)
    if has_last_break:
        return edited
    return edited.removesuffix("\n").removesuffix(ending)


def _old_lines(hunk: Json) -> list[str]:
    """Return the lines that a hunk expects in the file: its context, and those that it removes."""
    return [line[1:] for line in hunk["lines"] if line[0] != "+"]


def _without_last_empty_line(hunk: Json) -> Json | None:
    """Return a hunk without its last old line if that is empty, or else None.

    Models write such a line for the file's last line break.
    """
    old = _old_lines(hunk)
    if len(old) < 2 or old[-1]:
        return None
    lines = list(hunk["lines"])
    last = max(index for index, line in enumerate(lines) if line[0] != "+")
    if lines[last] == " " and last < len(lines) - 1:
        lines[last] = "+"  # it sets the new lines after it apart, so the file gets it too
    else:
        del lines[last]
    return {**hunk, "lines": lines}


def _is_twin(one: Json, other: Json) -> bool:
    """Say whether two hunks expect the same lines under the same anchor."""
    return one["after"] == other["after"] and _old_lines(one) == _old_lines(other)


def _places_of_hunk(hunk: Json, lines: list[str], region: range) -> list[int]:
    """Return each index at which a hunk's old lines may start."""
    old = _old_lines(hunk)
    earliest = region.start
    if hunk["at_end"]:
        earliest = max(earliest, len(lines) - len(old))
    if not hunk["after"]:
        if not old:
            return [len(lines)]
        return _places_of(old, lines, range(earliest, region.stop))
    anchors = _anchor_lines(hunk["after"], lines, region)
    if not anchors:  # an earlier hunk may have had the same one
        passed = _anchor_lines(hunk["after"], lines, range(region.start))
        if not passed:
            raise _Misfit(f"names the line {hunk['after'].strip()!r:.80}, which is not in it")
        anchors = [passed[-1]]
    places: set[int] = set()
    for anchor in anchors:
        places.update(_places_under(anchor, hunk, lines, earliest))
    return sorted(places)


def _anchor_lines(anchor: str, lines: list[str], indexes: range) -> list[int]:
    """Return the lines that an `@@` line names: exactly, else in any indentation, else in part."""
    words = loose_pattern(anchor.strip())
    start = loose_pattern(anchor.strip().rstrip(":{( ") or anchor.strip())
    exactly = re.escape(anchor) + r"\s*"
    in_any_indentation = rf"\s*{words}\s*"
    in_part = rf"[\w\s]*{start}.*"
    for pattern in (exactly, in_any_indentation, in_part):
        if found := list(_matches([pattern], lines, indexes)):
            return found
    return []


def _places_under(anchor: int, hunk: Json, lines: list[str], earliest: int) -> list[int]:
    """Return each index at which a hunk may start in the block that an anchor opens."""
    old = _old_lines(hunk)
    if not old:
        _check_insertion(hunk, anchor, lines)
        return [anchor + 1] if anchor + 1 >= earliest else []
    # The hunk's context may include the anchor, and so start at it or above it.
    repeats = [offset for offset, line in enumerate(old) if line.strip() == lines[anchor].strip()]
    first = anchor - max(repeats, default=0)
    # The hunk may start at the line that ends the block: then it names that line itself.
    starts = range(max(first, earliest), _end_of_block(anchor, lines) + 1)
    return _places_of(old, lines, starts)


def _check_insertion(hunk: Json, anchor: int, lines: list[str]) -> None:
    """Refuse lines without context that would come between a block's first line and its rest."""
    added = [line[1:] for line in hunk["lines"] if line[1:].strip()]
    if not added or not _opens_a_block(anchor, lines):
        return
    if indent_of(added[0]) <= indent_of(lines[anchor]):
        raise _Misfit(_WITHOUT_CONTEXT)
    is_within_a_list = lines[anchor].rstrip().endswith(("(", ","))
    if is_within_a_list and not added[-1].rstrip().endswith(","):
        raise _Misfit(_WITHOUT_CONTEXT)


def _opens_a_block(index: int, lines: list[str]) -> bool:
    """Say whether the next line is indented further. Blank lines and a lone `{` are skipped."""
    for following in range(index + 1, len(lines)):
        if lines[following].strip(" \t\r{"):
            return indent_of(lines[following]) > indent_of(lines[index])
    return False


def _end_of_block(anchor: int, lines: list[str]) -> int:
    """Return the line at which the next definition or section starts, or else the end.

    Text that merely stands far left, as in a long string or a label, does not end a block.
    """
    if heading := re.match(_SECTION_TITLE, lines[anchor]):
        return _end_of_markdown_section(anchor, len(heading[1]), lines)
    if not _opens_a_block(anchor, lines):
        return len(lines)
    for index in range(anchor + 1, len(lines)):
        line = lines[index]
        if indent_of(line) > indent_of(lines[anchor]) or re.match(_BETWEEN_DEFINITIONS, line):
            continue
        has_same_first_word = line.split()[0] == lines[anchor].split()[0]
        if has_same_first_word:
            return index
        is_set_apart = re.match(_BETWEEN_DEFINITIONS, lines[index - 1])
        if is_set_apart and _opens_a_block(index, lines):
            return index
    return len(lines)


def _end_of_markdown_section(title: int, level: int, lines: list[str]) -> int:
    """Return the line of the next heading of the same or a higher level, or else the end."""
    for index in range(title + 1, len(lines)):
        heading = re.match(_SECTION_TITLE, lines[index])
        if heading and len(heading[1]) <= level:
            return index
    return len(lines)


def _places_of(wanted: list[str], lines: list[str], starts: range) -> list[int]:
    """Return each start at which the wanted lines match, or else at which they match loosely.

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
    # The empty first line tells `reindented` that none of the others starts in mid-line.
    fitted = reindented(
        new="\n".join(["", *added]), old="\n".join(["", *old]), found="\n".join(["", *found])
    )
    if fitted is None:
        raise LookupError
    return iter(fitted.split("\n")[1:])
