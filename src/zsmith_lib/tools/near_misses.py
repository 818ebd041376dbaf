"""Finding the text that an edit means, when the model's copy differs in spaces or quotes."""

from __future__ import annotations

import re

from ..base.text import indent_of

# Each class's characters stand for one another.
_LOOKALIKE_CHARACTERS = ("'\u2018\u2019", '"\u201c\u201d', "-\u2010\u2011\u2013\u2014\u2212")
_SPACE_CHARACTERS = " \t\u00a0\u202f"  # the last two are no-break spaces
_ANY_SPACES = f"[{_SPACE_CHARACTERS}]"
_LINE_START = "(?<![^\n\ufeff])"  # also after a byte order mark
_BEFORE_LINE_END = "(?=\r?\n|\\Z)"
_LINES_AROUND_NEAREST = 2
_MOST_LINES_COMPARED = 20_000
_COMPARED_LINE_CHARACTERS = 200
_LEAST_LINE_LIKENESS = 0.7
_MOST_NEAREST_CHARACTERS = 2000


def loose_pattern(old: str) -> str:
    """Return a pattern that matches a text whatever its spaces, quotes and dashes are.

    A line that is indented matches only one that is indented too.
    """
    patterns = []
    lines = old.split("\n")
    for number, line in enumerate(lines):
        words = re.split(f"{_ANY_SPACES}+", line.strip(_SPACE_CHARACTERS))
        word_patterns = ["".join(map(_any_alike, word)) for word in words]
        pattern = f"{_ANY_SPACES}+".join(word_patterns)
        if _indent(line):
            pattern = f"{_LINE_START}{_ANY_SPACES}+{pattern}"
        if number < len(lines) - 1:
            pattern += f"{_ANY_SPACES}*"
        elif line.isspace():  # the next line's indentation, which the replacement brings too
            pattern = re.escape(line)
        elif line != line.rstrip():
            pattern += f"{_ANY_SPACES}*{_BEFORE_LINE_END}"
        patterns.append(pattern)
    whole = "\r?\n".join(patterns)
    # A match neither starts nor ends in the middle of a word.
    if re.match(r"\w", old):
        whole = r"(?<!\w)" + whole
    if re.match(r"\w", old[-1:]):
        whole += r"(?!\w)"
    return whole


def _any_alike(character: str) -> str:
    for alike in _LOOKALIKE_CHARACTERS:
        if character in alike:
            return f"[{re.escape(alike)}]"
    return re.escape(character)


def reindented(new: str, old: str, found: str) -> str | None:
    """Return `new` with the file's indentation. `old` is the model's copy of the file's `found`.

    Returns None where that takes a guess: indentation can change what code means.
    """
    lines = list(zip(old.split("\n"), found.split("\n")))
    starts_within_line = not _indent(old.partition("\n")[0])
    whole_lines = lines[1:] if starts_within_line else lines
    pairs = {(_indent(copy), _indent(real)) for copy, real in whole_lines if copy.strip()}
    if all(copy == real for copy, real in pairs):
        return new
    indents = dict(pairs)
    is_one_to_one = len(pairs) == len(indents) == len(set(indents.values()))
    if not is_one_to_one:
        return None
    shifted = []
    for number, line in enumerate(new.split("\n")):
        is_rest_of_a_line = number == 0 and starts_within_line
        if is_rest_of_a_line or not line.strip():
            shifted.append(line)
        elif _indent(line) in indents:
            shifted.append(indents[_indent(line)] + line.lstrip())
        else:
            return None
    return "\n".join(shifted)


def _indent(line: str) -> str:
    """Return the spaces before a line's text. A blank line has none."""
    return line[: indent_of(line)] if line.strip() else ""


def nearest_lines(text: str, old: str) -> str:
    """Return a remark with the part of a text that is most like `old`, or "" if none is."""
    import difflib

    lines = text.split("\n")[:_MOST_LINES_COMPARED]
    wanted = old.split("\n")
    longest = max(wanted, key=lambda line: len(line.strip()))
    short = [line[:_COMPARED_LINE_CHARACTERS] for line in lines]
    close = difflib.get_close_matches(
        longest[:_COMPARED_LINE_CHARACTERS], short, n=1, cutoff=_LEAST_LINE_LIKENESS
    )
    if not close:
        return ""
    start = max(short.index(close[0]) - wanted.index(longest), 0)
    shown = lines[start : start + len(wanted) + _LINES_AROUND_NEAREST]
    return (
        f". The nearest, from line {start + 1}, is:\n" + "\n".join(shown)[:_MOST_NEAREST_CHARACTERS]
    )
