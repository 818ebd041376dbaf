"""A model's JSON answer, also while it is being written: where its values are, and how likely."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Union

from ..base.records import Record
from .fields import COPIED_KINDS, WantedField
from .text import SourceText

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
            path[-1] = _unescaped(token["inner"] or "")
            awaits_key = False
        else:
            is_whole = token["inner"] is None or bool(token["close"])
            yield AnswerValue(tuple(path), *token.span(), token["inner"], is_whole)
            if not is_whole:
                return


def _unescaped(string: str) -> str:
    try:
        return re.sub(_HALF_A_PAIR, "", json.loads(f'"{string}"', strict=False))
    except ValueError:
        return string


def confidences_in(answer: str, logprobs: Sequence[tuple[str, float]]) -> dict[AnswerPath, float]:
    """Return how likely each value was: the product over the tokens that have a part in it."""
    offset = -"".join(piece for piece, _ in logprobs).rfind(answer)  # thoughts may come first
    if offset > 0:
        return {}
    tokens = []
    for piece, logprob in logprobs:
        tokens.append((offset, offset + max(len(piece), 1), logprob))  # or a part of a character
        offset += len(piece)
    return {
        value.path: math.exp(
            sum(each for start, end, each in tokens if start < value.end and end > value.start)
        )
        for value in values_in_answer(answer)
    }


class QuoteHold:
    """For `Constraints.admits`: a copied value can only go on as the source does."""

    def __init__(self, fields: Sequence[WantedField], source: SourceText) -> None:
        self._source = source
        self._copied = {(field.name,) for field in fields if field.kind in COPIED_KINDS} | {
            (field.name, member.name) if member.path else (field.name,)
            for field in fields
            for member in field.members
            if member.kind in COPIED_KINDS
        }

    def __call__(self, answer: str, piece: str) -> bool:
        return all(
            self._source.has(_unescaped(value.string), value.is_whole)
            for value in values_in_answer(answer + piece)
            if value.string and value.end > len(answer) and self._is_copied(value.path)
        )

    def _is_copied(self, path: AnswerPath) -> bool:
        return tuple(key for key in path if isinstance(key, str)) in self._copied
