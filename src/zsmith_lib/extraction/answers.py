"""A model's JSON answer, also while it is being written: where its values are, and how likely."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Union

from ..base.records import Record
from .quotes import decisive_part

AnswerPath = tuple[Union[str, int], ...]
_STRING_START = r'"(?P<inner>(?:[^"\\]|\\[^u]|\\u[0-9a-fA-F]{4})*)'
_ANSWER_TOKEN = rf'{_STRING_START}(?P<close>")?|[{{}}\[\],]|[^\s"{{}}\[\],:]+'
_HALF_A_PAIR = r"[\ud800-\udbff]\Z"


class AnswerValue(Record):
    """A string, a number or a word in an answer. The bracket that ends a list stands for that."""

    path: AnswerPath
    start: int
    end: int
    string: str | None = None  # as it is written, without its quotes
    is_whole: bool = True


def values_in_answer(text: str) -> Iterator[AnswerValue]:
    """Scan a JSON object, or the start of one."""
    path: list[str | int] = []
    awaits_key = False
    for token in re.compile(_ANSWER_TOKEN).finditer(text, max(text.find("{"), 0)):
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
    try:
        return re.sub(_HALF_A_PAIR, "", json.loads(f'"{string}"', strict=False))
    except ValueError:
        return string


class AnswerWeights:
    """How likely each value of an answer was, if the model has said so."""

    def __init__(self, answer: str, logprobs: Sequence[tuple[str, float]]) -> None:
        self._tokens: list[tuple[int, int, float]] = []
        self._values: dict[AnswerPath, AnswerValue] = {}
        offset = -"".join(piece for piece, _ in logprobs).rfind(answer)  # thoughts may come first
        if offset > 0:
            return
        self._values = {value.path: value for value in values_in_answer(answer)}
        for piece, logprob in logprobs:
            size = max(len(piece), 1)  # an empty one is a part of the next character
            self._tokens.append((offset, offset + size, logprob))
            offset += len(piece)

    def confidence(self, path: AnswerPath, kind: str) -> float | None:
        """Multiply the chances of a value's first token and of those that decide what it is."""
        value = self._values.get(path)
        if not value:
            return None
        first, last = value.start, value.end
        opening = value.start
        if part := decisive_part(kind, value.string or ""):
            opening -= 1  # after a bare space the model meant a number, and the quote was forced
            first, last = (value.start + 1 + offset for offset in part)
        return math.exp(
            sum(
                logprob
                for start, end, logprob in self._tokens
                if start <= opening < end or (start < last and end > first)
            )
        )
