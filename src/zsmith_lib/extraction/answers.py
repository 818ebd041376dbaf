"""Locating the values in a model's JSON answer, whole or unfinished, and rating each of them."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Union

from ..base.records import Record
from .quotes import decisive_part

AnswerPath = tuple[Union[str, int], ...]  # keys and list indexes, as ("lines", 0, "price")
# A string up to its closing quote, or up to where the answer breaks off.
_STRING_START = r'"(?P<inner>(?:[^"\\]|\\[^u]|\\u[0-9a-fA-F]{4})*)'
# A string, a bracket, a comma, or a bare word such as 12.5 or null. Colons are skipped.
_ANSWER_TOKEN = rf'{_STRING_START}(?P<close>")?|[{{}}\[\],]|[^\s"{{}}\[\],:]+'
_UNFINISHED_SURROGATE_PAIR = r"[\ud800-\udbff]\Z"


class AnswerValue(Record):
    """A string, a number or a word in an answer. A list is represented by its closing bracket."""

    path: AnswerPath
    start: int
    end: int
    string: str | None = None  # as it is written, without its quotes
    is_whole: bool = True


def values_in_answer(text: str) -> Iterator[AnswerValue]:
    """Yield the values in a JSON object, or in the start of one."""
    path: list[str | int] = []
    awaits_key = False
    object_start = max(text.find("{"), 0)
    for token in re.compile(_ANSWER_TOKEN).finditer(text, object_start):
        word = token[0]
        if word in ("{", "["):
            awaits_key = word == "{"
            path.append("" if awaits_key else 0)
        elif not path:
            return
        elif word in ("}", "]"):
            path.pop()
            if word == "]":
                yield AnswerValue(tuple(path), *token.span())
        elif word == ",":
            awaits_key = isinstance(path[-1], str)
            if isinstance(path[-1], int):
                path[-1] += 1
        elif awaits_key:
            path[-1] = unescaped_string(token["inner"] or "")
            awaits_key = False
        else:
            is_whole = token["inner"] is None or bool(token["close"])
            yield AnswerValue(tuple(path), *token.span(), token["inner"], is_whole)
            if not is_whole:
                return


def unescaped_string(string: str) -> str:
    """Decode the inside of a JSON string. One with invalid escapes is returned as it is."""
    try:
        return re.sub(_UNFINISHED_SURROGATE_PAIR, "", json.loads(f'"{string}"', strict=False))
    except ValueError:
        return string


class AnswerWeights:
    """How likely each value of an answer was, if the model has given log probabilities."""

    def __init__(self, answer: str, logprobs: Sequence[tuple[str, float]]) -> None:
        self._tokens: list[tuple[int, int, float]] = []  # start and end in the answer, and logprob
        self._values: dict[AnswerPath, AnswerValue] = {}
        generated = "".join(piece for piece, _ in logprobs)
        answer_start = generated.rfind(answer)  # thoughts may come first
        if answer_start < 0:
            return
        self._values = {value.path: value for value in values_in_answer(answer)}
        offset = -answer_start
        for piece, logprob in logprobs:
            size = max(len(piece), 1)  # an empty one is a part of the next character
            self._tokens.append((offset, offset + size, logprob))
            offset += len(piece)

    def confidence(self, path: AnswerPath, kind: str) -> float | None:
        """Multiply the chances of a value's first token and of those that decide what it is."""
        value = self._values.get(path)
        if not value:
            return None
        opening = value.start
        decisive_start = value.start
        decisive_end = value.end
        if part := decisive_part(kind, value.string or ""):
            opening -= 1  # after a bare space the model meant a number, and the quote was forced
            after_quote = value.start + 1
            decisive_start = after_quote + part.start
            decisive_end = after_quote + part.end
        logprobs = []
        for start, end, logprob in self._tokens:
            is_decisive = start < decisive_end and end > decisive_start
            if is_decisive or start <= opening < end:
                logprobs.append(logprob)
        return math.exp(sum(logprobs))
