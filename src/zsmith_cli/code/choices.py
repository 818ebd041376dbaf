"""A question that the next line may answer. Any other line leaves all as it is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol


class Dialogue(Protocol):
    """An open question. If it `takes` a typed line, `answer` acts on it and returns the reply."""

    question: str  # "" once it is settled

    def takes(self, typed: str) -> bool: ...

    def answer(self, typed: str) -> str: ...


class Choice:
    """A question with fixed answers. Each has an action, which returns the reply to show."""

    def __init__(self, question: str, actions: Mapping[str, Callable[[], str]]) -> None:
        self.question = question
        self._actions = actions

    def takes(self, typed: str) -> bool:
        return typed.lower() in self._actions

    def answer(self, typed: str) -> str:
        self.question = ""
        return self._actions[typed.lower()]()
