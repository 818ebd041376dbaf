"""One worked run, and the values in it that belong to it alone."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

from ..base.jsondata import parse_json
from ..base.ranking import word_stems
from ..core.messages import Message, text_of

# A word with a digit or an inner sign, such as A-17, 48.50, light.porch or an address.
_IDENTIFIER = r"(?a)\b(?:\w+(?:[-.@:/]\w+)+|(?=\w*[\d_])\w+)"
_SHORTEST_VALUE = 3  # characters; "2" or "on" would turn up in any answer


class Example:
    """Its messages start with a prompt, and each call in them has its result."""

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
        """The values that its calls pass, and the numbers in its results, as texts."""
        calls = (call for message in self.messages for call in message.blocks("tool_use"))
        passed = {str(value) for call in calls for value in leaves_of(call["input"])}
        return passed | set(re.findall(r"\d+", " ".join(self._texts())))

    @functools.cached_property
    def values(self) -> set[str]:
        """The ids, numbers and names in it, which no other run has a reason to use."""
        found = set()
        for text in self._texts():
            found.update(re.findall(_IDENTIFIER, text))
        for value in [*self.arguments, *self._texts_in_results()]:
            is_plain_word = value.isalpha() and value.islower()  # such as "open"
            if not is_plain_word:
                found.add(value)
        found = {value for value in found if len(value) >= _SHORTEST_VALUE}
        # A name or a short number in a prose result shows itself by turning up in the answer.
        answers = " ".join(message.text for message in self.messages if message.role != "user")
        in_results = set(re.findall(r"\w+", " ".join(self._results())))
        for word in in_results.intersection(re.findall(r"\w\w+", answers)):
            if word.isdigit() or word[0].isupper():
                found.add(word)
        return found

    def _results(self) -> list[str]:
        results = (result for message in self.messages for result in message.blocks("tool_result"))
        return [text_of(result["content"]) for result in results]

    def _texts(self) -> Iterator[str]:
        """Yield its prompts and the values of its results. A result's keys come in any run."""
        yield from (message.text for message in self.messages if message.role == "user")
        for result in self._results():
            yield from map(str, leaves_of(_parsed_or_text(result)))

    def _texts_in_results(self) -> Iterator[str]:
        for result in self._results():
            data = _parsed_or_text(result)
            yield from (leaf for leaf in leaves_of(data) if isinstance(leaf, str))


def _parsed_or_text(result: str) -> Any:
    with contextlib.suppress(ValueError):
        return parse_json(result)
    return result


def leaves_of(data: Any) -> Iterator[str | float]:
    """Yield each text and number in JSON data."""
    if isinstance(data, (dict, list)):
        for item in data.values() if isinstance(data, dict) else data:
            yield from leaves_of(item)
    elif data is not None and not isinstance(data, bool):
        yield data
