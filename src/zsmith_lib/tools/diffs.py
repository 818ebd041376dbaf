"""A change to a file as a unified diff, in time that grows no faster than the file."""

from __future__ import annotations

import collections
import itertools
from typing import Any

from ..base.text import shown_text, split_lines
from .changes import FileChange

Match = tuple[int, int, int]  # where equal lines start in the old and the new file, and how many

_DIFF_CONTEXT = 3
_MOST_DIFF_LINES = 400_000
_MOST_DIFFLIB_LINES = 400  # its diffs read best, but its time grows with the square


def unified_diff(change: FileChange) -> str:
    """Return a change as a unified diff, or only its header if it is too long."""
    import difflib

    old = _lines_of(change.before, change.encoding)
    new = _lines_of(change.after, change.encoding)
    head = max(_shared_start(old, new) - _DIFF_CONTEXT, 0)
    shared_end = _shared_start(old[head:][::-1], new[head:][::-1])
    tail = max(shared_end - 2 * _DIFF_CONTEXT, 0)
    old = old[head : len(old) - tail]
    new = new[head : len(new) - tail]
    source = "/dev/null" if change.before is None else change.shown
    header = [f"--- {source}", f"+++ {change.shown}"]
    if len(old) + len(new) > _MOST_DIFF_LINES:
        return "\n".join([*header, "(The change is too long to show.)"])

    class NearestMatcher(difflib.SequenceMatcher):  # type: ignore[type-arg]
        def get_matching_blocks(self) -> list[difflib.Match]:
            return [difflib.Match(*match) for match in _anchored_matches(old, new)]

    is_short = len(old) + len(new) <= _MOST_DIFFLIB_LINES
    matcher = (difflib.SequenceMatcher if is_short else NearestMatcher)(None, old, new)
    lines = []
    for hunk in matcher.get_grouped_opcodes(_DIFF_CONTEXT):
        old_range = _hunk_range(head + hunk[0][1], head + hunk[-1][2])
        new_range = _hunk_range(head + hunk[0][3], head + hunk[-1][4])
        lines.append(f"@@ -{old_range} +{new_range} @@")
        for kind, old_start, old_end, new_start, new_end in hunk:
            mark = " " if kind == "equal" else "-"
            lines += [mark + line for line in old[old_start:old_end]]
            if kind != "equal":
                lines += ["+" + line for line in new[new_start:new_end]]
    return "\n".join([*header, *lines]) if lines else ""


def _hunk_range(start: int, end: int) -> str:
    """Spell the lines between two indexes as a hunk's header does."""
    count = end - start
    if count == 1:
        return str(end)
    return f"{start + 1 if count else start},{count}"


def _anchored_matches(old: list[str], new: list[str]) -> list[Match]:
    """Return the runs of equal lines. Lines that each file has once keep the two aligned."""
    matches: list[Match] = []
    old_start = 0
    new_start = 0
    for old_end, new_end in [*_anchors(old, new), (len(old), len(new))]:
        gap = _nearest_matches(old[old_start:old_end], new[new_start:new_end])
        found = [(old_start + one, new_start + other, size) for one, other, size in gap]
        for one, other, size in [*found, (old_end, new_end, int(old_end < len(old)))]:
            _add_match(matches, one, other, size)
        old_start = old_end + 1
        new_start = new_end + 1
    return [*matches, (len(old), len(new), 0)]


def _add_match(matches: list[Match], old_index: int, new_index: int, size: int) -> None:
    """Add a run, or lengthen the last if this one follows it directly."""
    old_start, new_start, earlier = matches[-1] if matches else (-1, -1, 0)
    if (old_start + earlier, new_start + earlier) == (old_index, new_index):
        matches[-1] = old_start, new_start, earlier + size
    elif size:
        matches.append((old_index, new_index, size))


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Return the longest series of such lines that both files have in the same order."""
    import bisect

    counts = collections.Counter(old), collections.Counter(new)
    place_in_new = {line: index for index, line in enumerate(new)}
    ends: list[int] = []  # for each length, the earliest place at which a series of it ends
    series: list[Any] = []  # each as its last pair, and the series before that
    for index, line in enumerate(old):
        if counts[0][line] == counts[1][line] == 1:
            length = bisect.bisect(ends, place_in_new[line])
            ends[length : length + 1] = [place_in_new[line]]
            before = series[length - 1] if length else None
            series[length : length + 1] = [((index, place_in_new[line]), before)]
    pairs = []
    link = series[-1] if series else None
    while link:
        pair, link = link
        pairs.append(pair)
    return pairs[::-1]


def _nearest_matches(old: list[str], new: list[str]) -> list[Match]:
    """Return the runs of equal lines, going on after each difference at the nearest such line."""
    matches = []
    old_index = 0
    new_index = 0
    while found := _next_common_line(old, old_index, new, new_index):
        old_index, new_index = found
        while old[old_index : old_index + 1] == new[new_index : new_index + 1] != []:
            old_index += 1
            new_index += 1
        matches.append((*found, old_index - found[0]))
    return matches


def _next_common_line(
    old: list[str], old_start: int, new: list[str], new_start: int
) -> tuple[int, int] | None:
    """Walk down both files in step, until one reaches a line that the other has passed."""
    seen_in_old: dict[str, int] = {}
    seen_in_new: dict[str, int] = {}
    steps = itertools.zip_longest(range(old_start, len(old)), range(new_start, len(new)))
    for old_index, new_index in steps:
        if old_index is not None:
            seen_in_old.setdefault(old[old_index], old_index)
            if old[old_index] in seen_in_new:
                return old_index, seen_in_new[old[old_index]]
        if new_index is not None:
            seen_in_new.setdefault(new[new_index], new_index)
            if new[new_index] in seen_in_old:
                return seen_in_old[new[new_index]], new_index
    return None


def _lines_of(data: bytes | None, encoding: str) -> list[str]:
    """Return a file's lines for a diff, with the usual mark if the last one has no line break."""
    lines = split_lines(shown_text(data or b"", encoding))
    unfinished = lines.pop()
    if unfinished:
        lines.append(unfinished + "\n\\ No newline at end of file")
    return lines


def _shared_start(old: list[str], new: list[str]) -> int:
    """Return how many lines at the start are the same."""
    for index, (old_line, new_line) in enumerate(zip(old, new)):
        if old_line != new_line:
            return index
    return min(len(old), len(new))
