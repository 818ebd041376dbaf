"""Finding the text that an edit means, when the model's copy differs in spaces or quotes."""

from __future__ import annotations

import re

# Each class's characters stand for one another.
_LOOKALIKE_CHARACTERS = ("'\u2018\u2019", '"\u201c\u201d', "-\u2010\u2011\u2013\u2014\u2212")
_ANY_SPACES = "[ \t\u00a0\u202f]"
_LINE_START = "(?<![^\n\ufeff])"
_LINES_AROUND_NEAREST = 2
_MOST_LINES_COMPARED = 20_000


def loose_pattern(old: str) -> str:
    """Return a pattern for a text with any spaces and quotes. Indented lines stay indented."""
    patterns = []
    lines = old.split("\n")
    for number, line in enumerate(lines):
        words = re.split(f"{_ANY_SPACES}+", line.strip(" \t\u00a0\u202f"))
        pattern = f"{_ANY_SPACES}+".join("".join(map(_any_alike, word)) for word in words)
        if line.strip() and line[0].isspace():
            pattern = f"{_LINE_START}{_ANY_SPACES}+{pattern}"
        if number < len(lines) - 1:
            pattern += f"{_ANY_SPACES}*"
        elif line.strip() and line[-1].isspace():
            pattern += f"{_ANY_SPACES}*(?=\r?\n|\\Z)"
        elif line.isspace():  # the next line's indentation, which the replacement brings too
            pattern = re.escape(line)
        patterns.append(pattern)
    start = r"(?<!\w)" if re.match(r"\w", old) else ""
    end = r"(?!\w)" if re.match(r"\w", old[-1:]) else ""
    return start + "\r?\n".join(patterns) + end


def _any_alike(character: str) -> str:
    for alike in _LOOKALIKE_CHARACTERS:
        if character in alike:
            return f"[{re.escape(alike)}]"
    return re.escape(character)


def reindented(new: str, old: str, found: str) -> str | None:
    """Indent a replacement as the file indents the lines that the model has copied as `old`.

    Returns None where that takes a guess: indentation can change what code means.
    """
    lines = list(zip(old.split("\n"), found.split("\n")))
    starts_within_line = not _indent(lines[0][0])
    whole_lines = lines[1:] if starts_within_line else lines
    pairs = {(_indent(copy), _indent(real)) for copy, real in whole_lines if copy.strip()}
    if all(copy == real for copy, real in pairs):
        return new
    indents = dict(pairs)
    if not len(pairs) == len(indents) == len(set(indents.values())):
        return None
    shifted = []
    for number, line in enumerate(new.split("\n")):
        if not line.strip() or (number == 0 and starts_within_line):
            shifted.append(line)
        elif _indent(line) in indents:
            shifted.append(indents[_indent(line)] + line.lstrip())
        else:
            return None
    return "\n".join(shifted)


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())] if line.strip() else ""


def nearest_lines(text: str, old: str) -> str:
    """Return a remark with the part of a text that is most like `old`, or "" if none is."""
    import difflib

    lines = text.split("\n")[:_MOST_LINES_COMPARED]
    wanted = old.split("\n")
    longest = max(wanted, key=lambda line: len(line.strip()))
    short = [line[:200] for line in lines]
    close = difflib.get_close_matches(longest[:200], short, n=1, cutoff=0.7)
    if not close:
        return ""
    start = max(short.index(close[0]) - wanted.index(longest), 0)
    shown = lines[start : start + len(wanted) + _LINES_AROUND_NEAREST]
    return f". The nearest, from line {start + 1}, is:\n" + "\n".join(shown)[:2000]
