"""A question that the next line may answer. Any other line leaves all as it is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol


class Dialogue(Protocol):
    question: str  # "" once it is settled

    def takes(self, typed: str) -> bool: ...

    def answer(self, typed: str) -> str: ...


class Choice:
    """`actions` has one for each answer. It returns what the user reads."""

    def __init__(self, question: str, actions: Mapping[str, Callable[[], str]]) -> None:
        self.question = question
        self._actions = actions

    def takes(self, typed: str) -> bool:
        return typed.lower() in self._actions

    def answer(self, typed: str) -> str:
        self.question = ""
        return self._actions[typed.lower()]()
