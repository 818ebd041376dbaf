"""One worked run, and the values in it that belong to it alone."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

from ..base.jsondata import Json, parse_json
from ..base.ranking import word_stems
from ..core.messages import Message, text_of

# A word with a digit or an inner sign, such as A-17, 48.50, light.porch or an address.
_IDENTIFIER = r"(?a)\b(?:\w+(?:[-.@:/]\w+)+|(?=\w*[\d_])\w+)"
_SHORTEST_VALUE = 3  # characters; "2" or "on" would turn up in any answer


class Example:
    """One worked run. Its messages start with a prompt, and each call in them has its result."""

    def __init__(self, messages: list[Message]) -> None:
        self.messages = messages

    @functools.cached_property
    def stems(self) -> dict[str, float]:
        """The stems of its prompts and of the tools that it calls, to find what it fits."""
        words = []
        for message in self.messages:
            words += [call["name"] for call in message.blocks("tool_use")]
            if message.role == "user":
                words.append(message.text)
        return dict.fromkeys(word_stems(" ".join(words)), 1.0)

    @functools.cached_property
    def arguments(self) -> set[str]:
        """The values that its calls pass, and the numbers in its prompts and results, as texts."""
        found = set(re.findall(r"\d+", " ".join(self._texts())))
        for message in self.messages:
            found.update(passed_values(message.content))
        return found

    @functools.cached_property
    def values(self) -> set[str]:
        """The ids, numbers and names in it, which no other run has a reason to use."""
        found = set()
        for text in self._texts():
            found.update(re.findall(_IDENTIFIER, text))
        texts_in_results = {value for value in self._result_values() if isinstance(value, str)}
        for value in self.arguments | texts_in_results:
            is_plain_word = value.isalpha() and value.islower()  # such as "open"
            if not is_plain_word:
                found.add(value)
        found = {value for value in found if len(value) >= _SHORTEST_VALUE}
        return found | self._repeated_from_results()

    def _repeated_from_results(self) -> set[str]:
        """Return the names and numbers that its answers take from its results.

        In a result that is prose, nothing else tells a name or a short number from other words.
        """
        answers = " ".join(message.text for message in self.messages if message.role != "user")
        in_answers = set(re.findall(r"\w\w+", answers))
        in_results = set(re.findall(r"\w+", " ".join(self._results())))
        repeated = set()
        for word in in_answers & in_results:
            if word.isdigit() or word[0].isupper():
                repeated.add(word)
        return repeated

    def _results(self) -> Iterator[str]:
        for message in self.messages:
            for result in message.blocks("tool_result"):
                yield text_of(result["content"])

    def _texts(self) -> Iterator[str]:
        """Yield its prompts and the values of its results, but not the keys, which any run has."""
        for message in self.messages:
            if message.role == "user":
                yield message.text
        yield from map(str, self._result_values())

    def _result_values(self) -> Iterator[str | float]:
        for result in self._results():
            yield from leaves_of(_parsed_or_text(result))


def _parsed_or_text(result: str) -> Any:
    with contextlib.suppress(ValueError):
        return parse_json(result)
    return result


def passed_values(content: list[Json]) -> list[str]:
    """List the texts and numbers that the calls among some blocks pass, all as texts."""
    values: list[str] = []
    for block in content:
        if block["type"] == "tool_use":
            values += map(str, leaves_of(block["input"]))
    return values


def leaves_of(data: Any) -> Iterator[str | float]:
    """Yield each text and number in JSON data."""
    if isinstance(data, (dict, list)):
        items = data.values() if isinstance(data, dict) else data
        for item in items:
            yield from leaves_of(item)
    elif data is not None and not isinstance(data, bool):
        yield data
