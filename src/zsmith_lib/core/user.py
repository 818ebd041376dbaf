"""The user, as an agent meets them: one replaceable interface for messages and approvals."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from .console import CONSOLE
from .jsondata import Json


class Approval(NamedTuple):
    """A tool call that waits for the user's word. For an `explicit` one, "always" is "yes"."""

    agent: str
    tool: str
    arguments: Json
    explicit: bool = False


class UserInterface(Protocol):
    """What `Agent.with_user` takes. Its methods are called one at a time."""

    def tell(self, message: str) -> None:
        """Show a message."""

    def ask(self, question: str) -> str | None:
        """Return the user's answer, or None if nobody is there."""

    def approve(self, request: Approval) -> str | bool | None:
        """Return "yes", "always", "no" or "never" (or a bool); None if nobody is there."""


class _Nobody:
    """Where no person can be asked: in a server, or on a worker."""

    def tell(self, message: str) -> None:
        CONSOLE.note(message)

    def ask(self, question: str) -> None:
        return None

    def approve(self, request: Approval) -> None:
        return None


NOBODY = _Nobody()
