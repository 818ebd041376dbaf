"""A change to a file as a unified diff, in time that grows no faster than the file."""

from __future__ import annotations

import collections
import itertools

from ..base.text import shown_text, split_lines
from .changes import FileChange

# A run of equal lines: its start in the old file, its start in the new one, and its length.
_EqualRun = tuple[int, int, int]

_DIFF_CONTEXT = 3
_MOST_DIFF_LINES = 400_000
_MOST_DIFFLIB_LINES = 400  # its diffs read best, but its time grows with the square


def unified_diff(change: FileChange) -> str:
    """Return a change as a unified diff, or only its header if it is too long."""
    old = _lines_of(change.before, change.encoding)
    new = _lines_of(change.after, change.encoding)
    # The lines that both files start and end with are not compared, except for some context.
    head = max(_shared_start(old, new) - _DIFF_CONTEXT, 0)
    shared_end = _shared_start(old[head:][::-1], new[head:][::-1])
    tail = max(shared_end - 2 * _DIFF_CONTEXT, 0)
    old = old[head : len(old) - tail]
    new = new[head : len(new) - tail]
    source = "/dev/null" if change.before is None else change.shown
    header = [f"--- {source}", f"+++ {change.shown}"]
    if len(old) + len(new) > _MOST_DIFF_LINES:
        return "\n".join([*header, "(The change is too long to show.)"])
    lines = _diff_hunks(old, new, head)
    return "\n".join([*header, *lines]) if lines else ""


def _diff_hunks(old: list[str], new: list[str], skipped: int) -> list[str]:
    """Return the lines of a diff's hunks. In both files, `skipped` lines come before these."""
    import difflib

    class NearestMatcher(difflib.SequenceMatcher):  # type: ignore[type-arg]
        def get_matching_blocks(self) -> list[difflib.Match]:
            return [difflib.Match(*match) for match in _anchored_matches(old, new)]

    is_short = len(old) + len(new) <= _MOST_DIFFLIB_LINES
    matcher_class = difflib.SequenceMatcher if is_short else NearestMatcher
    lines = []
    for hunk in matcher_class(None, old, new).get_grouped_opcodes(_DIFF_CONTEXT):
        _, old_start, _, new_start, _ = hunk[0]
        _, _, old_end, _, new_end = hunk[-1]
        old_range = _hunk_range(skipped + old_start, skipped + old_end)
        new_range = _hunk_range(skipped + new_start, skipped + new_end)
        lines.append(f"@@ -{old_range} +{new_range} @@")
        for kind, old_start, old_end, new_start, new_end in hunk:
            if kind == "equal":
                lines += [" " + line for line in old[old_start:old_end]]
            else:
                lines += ["-" + line for line in old[old_start:old_end]]
                lines += ["+" + line for line in new[new_start:new_end]]
    return lines


def _hunk_range(start: int, end: int) -> str:
    """Return a range of line indexes as a hunk's header writes it, such as "4,2"."""
    count = end - start
    if count == 0:
        return f"{start},0"
    if count == 1:
        return str(end)
    return f"{start + 1},{count}"


def _anchored_matches(old: list[str], new: list[str]) -> list[_EqualRun]:
    """Return the runs of equal lines, and last an empty one, as difflib expects.

    Anchors keep the two files aligned, and only the lines between them are compared.
    """
    matches: list[_EqualRun] = []
    old_start = 0
    new_start = 0
    for old_end, new_end in [*_anchors(old, new), (len(old), len(new))]:
        between = _nearest_matches(old[old_start:old_end], new[new_start:new_end])
        for old_offset, new_offset, size in between:
            _add_match(matches, old_start + old_offset, new_start + new_offset, size)
        if old_end < len(old):
            _add_match(matches, old_end, new_end, 1)  # the anchor itself
        old_start = old_end + 1
        new_start = new_end + 1
    return [*matches, (len(old), len(new), 0)]


def _add_match(matches: list[_EqualRun], old_index: int, new_index: int, size: int) -> None:
    """Add a run, or lengthen the last if this one follows it directly."""
    if matches:
        old_start, new_start, last_size = matches[-1]
        if old_start + last_size == old_index and new_start + last_size == new_index:
            matches[-1] = (old_start, new_start, last_size + size)
            return
    matches.append((old_index, new_index, size))


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Return the old and the new index of each anchor: a line that occurs once in each file.

    As in a patience diff, only the longest series that has the same order in both files counts.
    """
    import bisect

    old_counts = collections.Counter(old)
    new_counts = collections.Counter(new)
    index_in_new = {line: index for index, line in enumerate(new)}
    # These three name a line by its index in the new file.
    ends: list[int] = []  # for each length, the earliest line at which a series of it ends
    previous: dict[int, int] = {}  # the line that comes before each in its series
    index_in_old: dict[int, int] = {}
    for old_index, line in enumerate(old):
        if old_counts[line] != 1 or new_counts[line] != 1:
            continue
        new_index = index_in_new[line]
        index_in_old[new_index] = old_index
        length = bisect.bisect(ends, new_index)
        if length:
            previous[new_index] = ends[length - 1]
        if length == len(ends):
            ends.append(new_index)
        else:
            ends[length] = new_index
    anchors = []
    last = ends[-1] if ends else None
    while last is not None:
        anchors.append((index_in_old[last], last))
        last = previous.get(last)
    anchors.reverse()
    return anchors


def _nearest_matches(old: list[str], new: list[str]) -> list[_EqualRun]:
    """Return the runs of equal lines. After a difference, go on at the nearest common line."""
    matches = []
    old_index = 0
    new_index = 0
    while found := _next_common_line(old, old_index, new, new_index):
        old_index, new_index = found
        longest = min(len(old) - old_index, len(new) - new_index)
        size = 0
        while size < longest and old[old_index + size] == new[new_index + size]:
            size += 1
        matches.append((old_index, new_index, size))
        old_index += size
        new_index += size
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
