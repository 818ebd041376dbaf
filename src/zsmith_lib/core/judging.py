"""Putting a short question to a model, beside a run's conversation."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..base.errors import ContextOverflowError
from ..base.records import Record
from .messages import Message, text_block, text_of
from .model import Model, Reply, Request, ask_of
from .scope import RunScope


class Question(Record):
    """A question with samples. Those are cached, so it costs only the tokens of its own case.

    Args:
        brief: The system prompt.
        options: The possible answers. Without any, the model writes a line.
        form: The text of a case, with `{}` for each of its parts.
        samples: Each has the parts of a case, and then its answer.
        most_tokens: The limit on the answer.
    """

    brief: str
    options: tuple[str, ...]
    form: str
    samples: tuple[tuple[str, ...], ...]
    most_tokens: int = 40


class Judge:
    """Puts questions to one run's model, and remembers the replies so that none is asked twice."""

    def __init__(self, model: Model, scope: RunScope) -> None:
        self._model = model
        self._scope = scope
        self._replies: dict[tuple[str, str], Reply] = {}

    def chances(self, question: Question, *case: str) -> dict[str, float]:
        """Return how likely each option is. It is empty if the model has chosen none."""
        reply = self._reply(question, case)
        if reply.probabilities:
            return dict(zip(question.options, reply.probabilities))
        # Without probabilities, the first option that the model names counts as certain.
        options = {option.casefold(): option for option in question.options}
        for word in re.findall(r"\w+", text_of(reply.content).casefold()):
            if word in options:
                chances = dict.fromkeys(question.options, 0.0)
                chances[options[word]] = 1.0
                return chances
        if reply.content:
            self._doubt("did not answer it")
        return {}

    def line(self, question: Question, *case: str) -> str:
        """Return what the model writes for a question that has no options."""
        return text_of(self._reply(question, case).content)

    def _reply(self, question: Question, case: Sequence[str]) -> Reply:
        text = question.form.format(*case)
        key = question.brief, text
        if key not in self._replies:
            try:
                self._replies[key] = self._ask(question, text)
            except ContextOverflowError:  # a shorter history would not help
                self._replies[key] = Reply([])
                self._doubt("has too small a context for it")
        return self._replies[key]

    def _doubt(self, cause: str) -> None:
        self._scope.doubts.append(f"A check was skipped: {self._model.name} {cause}.")

    def _ask(self, question: Question, text: str) -> Reply:
        """Send the samples as earlier turns, and then the text of the real case."""
        messages = []
        for *case, answer in question.samples:
            messages.append(Message("user", [text_block(question.form.format(*case))]))
            messages.append(Message("assistant", [text_block(answer)]))
        request = Request(
            system=question.brief,
            messages=[*messages, Message("user", [text_block(text)])],
            temperature=0.0,
            max_tokens=question.most_tokens,
            options=question.options,
            fixed_messages=len(messages),
        )
        self._scope.budget.check()
        with self._scope.muted():
            reply = ask_of(self._model, request, self._scope)
            # A model that thinks first has spent the limit on that, so ask again without one.
            if reply.stop == "max_tokens" and not text_of(reply.content):
                reply = ask_of(self._model, request._replace(max_tokens=0), self._scope)
        return reply
