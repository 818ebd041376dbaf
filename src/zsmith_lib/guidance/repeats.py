"""Telling a retry and a poll from a model that goes round in a circle."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from ..base.jsondata import Json
from ..base.records import Record
from ..core.messages import Message, text_of

_PASSING_FAULT = (
    r"(?i)time[d ]*out|(try|call)\b.{0,20}\bagain|retry|temporar|transient|busy|unavailable"
    r"|rate.?limit|too many requests|connection|\b(429|50[234])\b"
)
_UNFINISHED_WORK = (
    r"(?i)\b(pending|running|queued|waiting|processing|starting|in.progress|not (ready|yet))\b"
)
_REFUSAL = r"(?i)declined|not permit|refused this|approv|denied|withheld|forbidden"
_NOTHING_FOUND = r"(?i)\b(no|unknown|404|not (be )?found|(not|n't) exist|(not|n't) find|KeyError)\b"
_LONGEST_STATUS = 300  # characters; a longer result is content that merely has such a word


class EarlierCall(Record):
    """A call with its result. What kind of result that is, only its words can tell."""

    name: str
    arguments: Json
    result: str
    has_failed: bool

    @property
    def has_passing_fault(self) -> bool:
        return self._has_failed_with(_PASSING_FAULT) and not self.was_refused

    @property
    def was_refused(self) -> bool:
        return self._has_failed_with(_REFUSAL)

    @property
    def found_nothing(self) -> bool:
        return self._has_failed_with(_NOTHING_FOUND)

    def _has_failed_with(self, pattern: str) -> bool:
        return self.has_failed and bool(re.search(pattern, self.result[:_LONGEST_STATUS]))

    @property
    def is_unfinished(self) -> bool:
        is_status = not self.has_failed and len(self.result) <= _LONGEST_STATUS
        return is_status and bool(re.search(_UNFINISHED_WORK, self.result))


def calls_since_the_prompt(messages: Sequence[Message]) -> list[EarlierCall]:
    """List the calls since the user last spoke, in their order."""
    earlier: list[EarlierCall] = []
    calls: dict[str, Json] = {}
    for message in messages:
        calls.update((call["id"], call) for call in message.blocks("tool_use"))
        for result in message.blocks("tool_result"):
            call = calls[result["tool_use_id"]]
            text = text_of(result["content"])
            says_error = len(text) <= _LONGEST_STATUS and re.match(r'(?i)\W*error"?:', text)
            has_failed = result["is_error"] or bool(says_error)
            earlier.append(EarlierCall(call["name"], call["input"], text, has_failed))
        if message.role == "user" and message.text:
            earlier = []
    return earlier


def fruitless_repeats(
    call: Json, earlier: list[EarlierCall], is_safe: Callable[[str, Json], bool]
) -> list[EarlierCall]:
    """List the earlier runs of this very call that gave its latest result, with no news since.

    News is a success that had not been seen before. Any may have mended what failed, but only a
    call that is not safe can have changed a good result.
    """
    repeats: list[EarlierCall] = []
    for index, other in enumerate(earlier):
        if (other.name, other.arguments) == (call["name"], call["input"]):
            repeats = [*repeats, other] if other in repeats else [other]
        elif repeats and not other.has_failed and other not in earlier[:index]:
            is_news = repeats[-1].has_failed or not is_safe(other.name, other.arguments)
            repeats = [] if is_news else repeats
    return repeats
