"""A template's text as tokens, with Jinja's `trim_blocks` and `lstrip_blocks` switched on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .values import TemplateError

# A token is ("text", it), ("value", a constant) or ("word", a name, an operator or a delimiter).
TemplateToken = tuple[str, Any]
_TAG_OPENING = r"\{([{%#])([-+]?)"  # `{{`, `{%` or `{#`, and how it trims the text before it
_TEMPLATE_ESCAPE = r"""(?s)\\([\\'"\nabfnrtvxuU0-7])|\\"""  # a known escape, or a lone backslash
_IN_TAG = r"""(?sx) \s* (?:
      (?P<end>    [-+]? (?: %\} | \}\} ) )
    | (?P<text>   ' (?: [^'\\] | \\. )* '  |  " (?: [^"\\] | \\. )* " )
    | (?P<number> (?<!\.) \d{1,30} \. \d+  |  \d{1,30} )   # `a.0.1` has two indexes, not a float
    | (?P<word>   \w+ | [=!<>]= | // | [-+*/%~<>=|.,:()\[\]{}] )
)"""


def template_tokens(source: str) -> Iterator[TemplateToken]:
    source = re.sub(r"\r\n?", "\n", source).removesuffix("\n")
    opening = re.compile(_TAG_OPENING)
    place = 0
    while tag := opening.search(source, place):
        kind, trimming = tag.groups()
        text = source[place : tag.start()]
        head, newline, indent = text.rpartition("\n")
        is_after_line_break = place == 0 or source[place - 1] == "\n"
        indent_starts_line = bool(newline) or is_after_line_break
        is_first_on_line = indent_starts_line and not indent.strip()
        strips_indent = kind != "{" and not trimming
        if trimming == "-":
            text = text.rstrip()
        elif strips_indent and is_first_on_line:
            text = head + newline
        yield "text", text
        if kind == "#":
            place = _end_of_comment(source, tag.end())
        else:
            yield "word", "{" + kind
            tokens, place = _tag_tokens(source, tag.end())
            yield from tokens
        place = _after_trimming(source, place)
    yield "text", source[place:]


def _end_of_comment(source: str, place: int) -> int:
    end = source.find("#}", place)
    if end < 0:
        raise TemplateError("a comment is not closed")
    return end + len("#}")


def _after_trimming(source: str, place: int) -> int:
    """Return where text resumes after the tag that ends at `place`."""
    trimming = source[place - 3]
    if trimming == "-":
        while source[place : place + 1].isspace():
            place += 1
        return place
    is_block = source[place - 2] != "}"
    drops_line_break = is_block and trimming != "+"
    if drops_line_break and source.startswith("\n", place):
        return place + 1
    return place


def _tag_tokens(source: str, place: int) -> tuple[list[TemplateToken], int]:
    """Return a tag's tokens up to and with its closing delimiter, and the place after that."""
    tokens: list[TemplateToken] = []
    open_braces = 0
    pattern = re.compile(_IN_TAG)
    while found := pattern.match(source, place):
        place = found.end()
        word = found["word"]
        if found["end"] == "}}" and open_braces:  # its first brace closes a dict
            place -= 1
            word = "}"
        elif found["end"]:
            return [*tokens, ("word", found["end"][-2:])], place
        if word == "{":
            open_braces += 1
        elif word == "}":
            open_braces -= 1
        if word:
            tokens.append(("word", word))
        else:
            tokens.append(("value", _constant(found)))
    raise TemplateError(f"it cannot be read at {source[place : place + 30]!r}")


def _constant(found: re.Match[str]) -> Any:
    """Return the value of a number or a string."""
    if number := found["number"]:
        return float(number) if "." in number else int(number)
    # Python warns about an unknown escape, and keeps it.
    text = re.sub(_TEMPLATE_ESCAPE, _kept_escape, found["text"][1:-1])
    return text.encode("ascii", "backslashreplace").decode("unicode-escape")


def _kept_escape(found: re.Match[str]) -> str:
    """Leave a known escape as it is, and double the backslash of any other."""
    return found[0] if found[1] else "\\\\"
