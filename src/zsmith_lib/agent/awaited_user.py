"""A user interface whose methods may be async."""

from __future__ import annotations

from typing import Any

from ..core.scope import current_scope
from ..core.user import Approval
from .awaiting import await_in_run


class AwaitedUser:
    """Calls another interface, and awaits what it returns on the loop of the run's caller."""

    def __init__(self, user: Any) -> None:
        self.__wrapped__ = user

    def tell(self, message: str) -> None:
        _settled(self.__wrapped__.tell(message))

    def ask(self, question: str) -> Any:
        return _settled(self.__wrapped__.ask(question))

    def approve(self, request: Approval) -> Any:
        return _settled(self.__wrapped__.approve(request))


def _settled(value: Any) -> Any:
    """Await a value if it is awaitable, and otherwise return it as it is."""
    if hasattr(value, "__await__"):
        return await_in_run(value, current_scope())
    return value
