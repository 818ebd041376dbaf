"""Showing a model the examples that fit, and keeping their values out of its replies."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..base.jsondata import dump_json
from ..base.ranking import overlap_scores, word_stems
from ..core.messages import Message, text_of, typed_text
from ..core.model import Model, Reply, Request, ask_of
from ..core.scope import RunScope
from .example import Example, leaves_of, passed_values

_MOST_SHOWN = 2  # more have been found to confuse a small model
_WHOLE_SENTENCES = r"(?s).*(?:[.!?]\s|[\n\u3002])"  # all up to the last end of a sentence
_LONGEST_NUMBER_TO_CHOOSE = 1  # digits; a model may pick such a number by itself


class TaughtModel(Model):
    """Puts examples before the conversation.

    A reply that has taken a value from one is dropped, and the model is asked again without them.
    """

    reports_attempts = True

    def __init__(self, model: Model, examples: Sequence[Example]) -> None:
        self.name = model.name
        self.takes_constraints = model.takes_constraints
        self._model = model
        self._examples = examples

    def complete(self, request: Request, scope: RunScope) -> Reply:
        if request.options:  # a short question beside the conversation
            return ask_of(self._model, request, scope)
        shown = fitting_examples(self._examples, request.messages)
        earlier: list[Message] = []
        for example in shown:
            earlier += example.messages
        taught = request._replace(
            messages=[*earlier, *request.messages], fixed_messages=len(earlier)
        )
        leaks = LeakScreen(shown, request)
        with scope.reply.behind(leaks.passed):
            reply = ask_of(self._model, taught, scope)
        value = leaks.value_in(reply)
        if not value:
            scope.show("text", leaks.held)
            return reply
        text = f"{dump_json(value)} is from an example, so the model is asked without them."
        scope.emit("guidance", {"rule": "example"}, {"text": text})
        if leaks.has_passed_text:
            scope.show("text", "\n\n")
        return ask_of(self._model, request, scope)._replace(origin="")


def fitting_examples(examples: Sequence[Example], messages: Sequence[Message]) -> list[Example]:
    """Choose the examples for a conversation, in their given order.

    A change voids the prompt cache. So a later prompt changes the choice only if some other example
    fits it better than all that are shown.
    """
    stems = {place: example.stems for place, example in enumerate(examples)}
    shown = list(stems)[:_MOST_SHOWN]
    prompts = [typed_text(message.content) for message in messages if message.role == "user"]
    for number, prompt in enumerate(filter(None, prompts)):
        scores = overlap_scores(dict.fromkeys(word_stems(prompt), 1.0), stems)
        ranked = sorted(scores, key=lambda place: -scores[place])
        best_shown = max((scores[place] for place in shown), default=0)
        if number == 0 or scores[ranked[0]] > best_shown:
            shown = ranked[:_MOST_SHOWN]
    return [examples[place] for place in sorted(shown)]


def example_texts(examples: Sequence[Example]) -> list[str]:
    """Return the longest examples as JSON, as many as are shown at once, to reserve their room."""
    texts = []
    for example in examples:
        contents = [message.content for message in example.messages]
        texts.append(dump_json(contents))
    return sorted(texts, key=len)[-_MOST_SHOWN:]


class LeakScreen:
    """Finds the values that only examples hold. It lets a streamed text pass sentence by sentence.

    Attributes:
        held: What has been streamed, and not yet passed on.
        has_passed_text: Whether any has been.
    """

    def __init__(self, examples: Iterable[Example], request: Request) -> None:
        self.held = ""
        self.has_passed_text = False
        self._request = request
        self._values: set[str] = set()
        self._arguments: set[str] = set()
        for example in examples:
            self._values |= example.values
            self._arguments |= example.arguments
        self._has_leaked = False

    def passed(self, piece: str) -> str:
        """Take a piece of the stream, and return the whole sentences that may be shown now."""
        self.held += piece
        sentences = re.match(_WHOLE_SENTENCES, self.held)
        if not sentences or self._has_leaked:
            return ""
        self._has_leaked = bool(self._value_in_text(sentences[0]))
        self.held = self.held[sentences.end() :]
        if self._has_leaked:
            return ""
        self.has_passed_text = True
        return sentences[0]

    def value_in(self, reply: Reply) -> str:
        """Return a value that a reply can only have from an example, or ""."""
        passed = passed_values(reply.content)
        for value in passed:
            is_copied = value in self._arguments and len(value) > _LONGEST_NUMBER_TO_CHOOSE
            if is_copied and not self._is_in_the_request(value):
                return value
        return self._value_in_text("\n".join([text_of(reply.content), *passed]))

    def _value_in_text(self, text: str) -> str:
        for value in sorted(self._values):
            if _mentions(text, value) and not self._is_in_the_request(value):
                return value
        return ""

    def _is_in_the_request(self, value: str) -> bool:
        request = self._request
        tools = [list(spec) for spec in request.tools]
        data: list[object] = [request.system, tools, request.output_schema]
        data += [message.content for message in request.messages]
        return any(_mentions(str(leaf), value) for leaf in leaves_of(data))


def _mentions(text: str, value: str) -> bool:
    """Say whether a text has a value as a whole word, in any case. 12.0 is found as 12."""
    if len(value) > len(text) + len(".0"):
        return False
    letter_or_digit = r"[^\W_]"
    escaped = re.escape(value.removesuffix(".0"))
    pattern = f"(?<!{letter_or_digit}){escaped}(?!{letter_or_digit})"
    return bool(re.search(pattern, text, re.IGNORECASE | re.ASCII))
