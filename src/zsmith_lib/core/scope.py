"""What a model or a tool may know of the run that called it."""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .cancel import CancelToken
from .config import Config
from .console import CONSOLE
from .errors import ToolError
from .events import Event, Listener
from .holdings import Holdings
from .jsondata import Json
from .log import RunLog
from .messages import Usage
from .process import BoundedOutput
from .text import without_terminal_codes
from .user import UserInterface

if TYPE_CHECKING:
    import asyncio

ACTIVE_SCOPE: contextvars.ContextVar[RunScope | None] = contextvars.ContextVar(
    "zsmith_scope", default=None
)
CALL_IN_PROGRESS = contextvars.ContextVar("zsmith_call", default="")  # its `tool_use_id`
_MUTED_SCOPE: contextvars.ContextVar[RunScope | None] = contextvars.ContextVar(
    "zsmith_muted", default=None
)
# What this thread is inside of: a listener, or user interfaces (by their ids). An agent that
# is run from there must neither report to that listener nor wait for that interface.
_IN_LISTENER = contextvars.ContextVar("zsmith_in_listener", default=False)
_HELD_USERS: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar(
    "zsmith_users", default=()
)
# One lock for each user interface in use, however many agents share it.
_USER_LOCKS: weakref.WeakValueDictionary[int, threading.Lock] = weakref.WeakValueDictionary()
_USER_LOCKS_CHANGE = threading.Lock()


class RunScope:
    """One run's identity, settings and channels. A run inside a tool is its caller's child."""

    def __init__(
        self,
        config: Config,
        user: UserInterface,
        listeners: Sequence[Listener] = (),
        cancel: CancelToken | None = None,
        parent: RunScope | None = None,
    ) -> None:
        self.config = config
        self.user = user
        self.cancel = cancel or CancelToken()
        self.parent = parent
        self.run_id = _new_run_id()
        self.iteration = 0
        self.usage = Usage()
        self.token_budget = config.integer("agent.budget.tokens")
        self._time_budget = config.duration("agent.budget.duration")
        self.streamed: list[str] = []  # the text of the reply that is arriving
        self.printing: dict[str, BoundedOutput] = {}  # the programs of running calls, by their ids
        self.depth: int = parent.depth + 1 if parent else 0
        self.log: RunLog = parent.log if parent else RunLog(config)
        self.model: Any = None  # the run's Model, which is defined in terms of this class
        self.holdings = Holdings()
        self.event_loop: asyncio.AbstractEventLoop | None = None  # awaits this run
        self.blocked_loop = _running_loop()  # cannot turn until this run returns
        reports_to = None if _IN_LISTENER.get() else parent
        inherited = reports_to.listeners if reports_to else []
        self.listeners: list[Listener] = [x for x in listeners if x not in inherited] + inherited
        # Like listeners, but for metadata alone: they are not sent each piece of text.
        self.observers: list[Listener] = reports_to.observers if reports_to else []
        self.parent_call = CALL_IN_PROGRESS.get() if parent else ""
        self._lock: threading.RLock = reports_to._lock if reports_to else threading.RLock()

    def lineage(self) -> Iterator[RunScope]:
        """This run, then each run above it."""
        scope: RunScope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def spend(self, usage: Usage) -> None:
        with self._lock:
            for scope in self.lineage():
                scope.usage += usage

    def check_budget(self) -> None:
        """End whichever runs, from this one up, have spent their tokens."""
        for scope in self.lineage():
            if 0 < scope.token_budget <= scope.usage.input_tokens + scope.usage.output_tokens:
                scope.cancel.cancel("budget")
        self.cancel.check()

    @contextlib.contextmanager
    def time_limit(self) -> Iterator[None]:
        timer = threading.Timer(self._time_budget or 0, self.cancel.cancel, ["budget"])
        if self._time_budget:
            timer.daemon = True
            timer.start()
        try:
            yield
        finally:
            timer.cancel()

    @property
    def is_muted(self) -> bool:
        return _MUTED_SCOPE.get() is self

    def show(self, kind: str, piece: str) -> bool:
        """Pass on a piece of "text" or "reasoning", and say whether a listener got it."""
        if not piece or self.is_muted:
            return False
        if kind == "text":
            self.streamed.append(piece)
        if self.listeners:
            self.emit(kind, {}, {"text": piece})
        return bool(self.listeners)

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        """What a model says meanwhile, on this thread, is no part of the run's answer."""
        with set_for_now(_MUTED_SCOPE, self):
            yield

    def emit(self, kind: str, meta: Json, content: Json | None = None) -> None:
        """Deliver an event. Listeners get one at a time, and cannot fail the run."""
        meta = {"iteration": self.iteration, **meta}
        agent = self.config.agent
        event = Event(kind, agent, self.run_id, self.depth, time.time(), meta, content or {})
        with self._lock:
            self.log.observe(event)
            for listener in self.observers + self.listeners:
                try:
                    with set_for_now(_IN_LISTENER, True):
                        listener(event)
                except Exception as error:
                    name = getattr(listener, "__name__", type(listener).__name__)
                    CONSOLE.warn_once(f"The listener {name} raised {type(error).__name__}: {error}")

    def share_output(self, output: BoundedOutput) -> None:
        """To be shown while the call runs, and told to the model if it is interrupted."""
        self.printing[CALL_IN_PROGRESS.get()] = output

    def printed_by(self, call_id: str) -> str:
        output = self.printing.get(call_id)
        return without_terminal_codes(output.last(4000)).rstrip() if output else ""

    def notice(self, topic: str, text: str) -> None:
        self.emit("notice", {"topic": topic}, {"text": text})

    @contextlib.contextmanager
    def with_the_user(self) -> Iterator[UserInterface]:
        """The user's undivided attention, so that parallel tools never ask at once."""
        held = _HELD_USERS.get()
        with _USER_LOCKS_CHANGE:
            lock = _USER_LOCKS.setdefault(id(self.user), threading.Lock())
        turn = contextlib.nullcontext() if id(self.user) in held else self.cancel.holding(lock)
        with turn, set_for_now(_HELD_USERS, (*held, id(self.user))):
            self.cancel.check()
            yield self.user

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Make this the current run, which ends with the one above it."""
        above = self.parent.cancel if self.parent else CancelToken()
        linked = above.on_cancel(lambda: self.cancel.cancel(above.reason))
        with linked, set_for_now(ACTIVE_SCOPE, self), set_for_now(_IN_LISTENER, False):
            yield


@contextlib.contextmanager
def set_for_now(variable: contextvars.ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def current_scope() -> RunScope:
    scope = ACTIVE_SCOPE.get()
    if scope is None:
        raise ToolError("This tool works only inside a run. Give it to an Agent.")
    return scope


def check_cancelled() -> None:
    """For a long-running tool: leave it now if its run was cancelled."""
    scope = ACTIVE_SCOPE.get()
    if scope:
        scope.cancel.check()


def _running_loop() -> asyncio.AbstractEventLoop | None:
    with contextlib.suppress(KeyError, AttributeError, RuntimeError):
        return sys.modules["asyncio"].get_running_loop()  # type: ignore[no-any-return]
    return None


def _new_run_id() -> str:
    """A version 4 UUID, without the `uuid` module's import time."""
    x = os.urandom(16).hex()
    return f"{x[:8]}-{x[8:12]}-4{x[13:16]}-{'89ab'[int(x[16], 16) % 4]}{x[17:20]}-{x[20:]}"
