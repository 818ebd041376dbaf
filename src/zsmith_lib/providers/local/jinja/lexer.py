"""A template's text as tokens, with Jinja's `trim_blocks` and `lstrip_blocks` switched on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .values import TemplateError

# A token is ("text", it), ("value", a constant) or ("word", a name, an operator or a delimiter).
TemplateToken = tuple[str, Any]
_IN_TAG = (
    r"""(?s)\s*(?:(?P<end>[-+]?(?:%\}|\}\}))|(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    r"|(?P<number>(?<!\.)\d{1,30}\.\d+|\d{1,30})|(?P<word>\w+|[=!<>]=|//|[-+*/%~<>=|.,:()\[\]{}]))"
)


def template_tokens(source: str) -> Iterator[TemplateToken]:
    source = re.sub(r"\r\n?", "\n", source).removesuffix("\n")
    place, opening = 0, re.compile(r"\{([{%#])([-+]?)")
    while tag := opening.search(source, place):
        text = source[place : tag.start()]
        head, newline, indent = text.rpartition("\n")
        starts_line = bool(newline) or place == 0 or source[place - 1] == "\n"
        if tag[2] == "-":
            text = text.rstrip()
        elif not tag[2] and tag[1] != "{" and starts_line and not indent.strip():
            text = head + newline
        yield "text", text
        place = _end_of_comment(source, tag.end()) if tag[1] == "#" else tag.end()
        if tag[1] != "#":
            yield "word", "{" + tag[1]
            tokens, place = _tag_tokens(source, place)
            yield from tokens
        place = _after_trimming(source, place)
    yield "text", source[place:]


def _end_of_comment(source: str, place: int) -> int:
    if (end := source.find("#}", place)) < 0:
        raise TemplateError("a comment is not closed")
    return end + 2


def _after_trimming(source: str, place: int) -> int:
    if source[place - 3] == "-":
        while source[place : place + 1].isspace():
            place += 1
        return place
    is_block = source[place - 2] != "}" and source[place - 3] != "+"
    return place + (is_block and source.startswith("\n", place))


def _tag_tokens(source: str, place: int) -> tuple[list[TemplateToken], int]:
    tokens: list[TemplateToken] = []
    open_braces, pattern = 0, re.compile(_IN_TAG)
    while found := pattern.match(source, place):
        place, word = found.end(), found["word"]
        if found["end"] == "}}" and open_braces:
            place, word = place - 1, "}"
        elif found["end"]:
            return [*tokens, ("word", found["end"][-2:])], place
        open_braces += {"{": 1, "}": -1}.get(word, 0)
        tokens.append(("word", word) if word else ("value", _constant(found)))
    raise TemplateError(f"it cannot be read at {source[place : place + 30]!r}")


def _constant(found: re.Match[str]) -> Any:
    if number := found["number"]:
        return float(number) if "." in number else int(number)
    # Python warns about an unknown escape, and keeps it.
    text = re.sub(r"""(?s)\\([\\'"\nabfnrtvxuU0-7])|\\""", _kept_escape, found["text"][1:-1])
    return text.encode("ascii", "backslashreplace").decode("unicode-escape")


def _kept_escape(found: re.Match[str]) -> str:
    return found[0] if found[1] else "\\\\"
