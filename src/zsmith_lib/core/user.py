"""The user, as an agent meets them: one replaceable interface for messages and approvals."""

from __future__ import annotations

import contextlib
import contextvars
import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from ..base.cancel import CancelToken
from ..base.context import set_for_now
from ..base.jsondata import Json
from ..system.console import CONSOLE

# One lock for each user interface in use, however many agents share it.
_USER_LOCKS: weakref.WeakValueDictionary[int, threading.Lock] = weakref.WeakValueDictionary()
_USER_LOCKS_CHANGE = threading.Lock()
# The ids of the interfaces that this thread is inside of. An agent that is run from one of them
# must not wait for it.
_HELD_USERS: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar(
    "zsmith_users", default=()
)


class Approval(NamedTuple):
    """A tool call that needs the user's approval before it runs.

    Args:
        agent: The name of the agent that wants to make it.
        tool: The name of the tool.
        arguments: What the tool will get, after the schema's check and the hooks.
        explicit: Whether the call must be approved each time. No setting can then approve it in
            advance, and "always" counts as "yes".
        call_id: The call's id, which `Agent.resume` takes.
        doubt: Why the call may be a mistake, or "". Show it to the user. No setting approves a
            doubted call either, and the answer holds for that call alone.
    """

    agent: str
    tool: str
    arguments: Json
    explicit: bool = False
    call_id: str = ""
    doubt: str = ""


class UserInterface(Protocol):
    """What `Agent.with_user` takes. Its methods are called one at a time."""

    def tell(self, message: str) -> None:
        """Show a message."""

    def ask(self, question: str) -> str | None:
        """Return the user's answer, or None if nobody is there."""

    def approve(self, request: Approval) -> str | bool | None:
        """Ask whether a tool call may run, and return the answer, or None if nobody is there.

        "yes", "no" or a bool decides this call, and "conversation" allows the tool for the rest of
        the conversation. "always" and "never" allow or deny it for the conversation too: only the
        terminal's own interface saves those in the settings.
        """


class AnyUserInterface(Protocol):
    """A `UserInterface` whose methods may also be async."""

    def tell(self, message: str, /) -> object: ...

    def ask(self, question: str, /) -> object: ...

    def approve(self, request: Approval, /) -> object: ...


@contextlib.contextmanager
def undivided_attention(user: UserInterface, cancel: CancelToken) -> Iterator[UserInterface]:
    """Wait until nobody else is using this interface, and keep the others out meanwhile."""
    held = _HELD_USERS.get()
    key = id(getattr(user, "__wrapped__", user))  # each agent wraps an async one anew
    with _USER_LOCKS_CHANGE:
        lock = _USER_LOCKS.setdefault(key, threading.Lock())
    turn = contextlib.nullcontext() if key in held else cancel.holding(lock)
    with turn, set_for_now(_HELD_USERS, (*held, key)):
        cancel.check()
        yield user


class _Nobody:
    """Where no person can be asked: in a server, or on a worker."""

    def tell(self, message: str) -> None:
        CONSOLE.note(message)

    def ask(self, question: str) -> None:
        return None

    def approve(self, request: Approval) -> None:
        return None


NOBODY = _Nobody()
