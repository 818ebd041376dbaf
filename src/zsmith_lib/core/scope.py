"""What a model or a tool may know of the run that called it."""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .cancel import CancelToken
from .config import Config
from .console import CONSOLE
from .errors import ToolError
from .events import Event, Listener
from .jsondata import Json
from .log import RunLog
from .messages import Usage
from .user import UserInterface

if TYPE_CHECKING:
    import asyncio

ACTIVE_SCOPE: contextvars.ContextVar[RunScope | None] = contextvars.ContextVar(
    "zsmith_scope", default=None
)
_MUTED_SCOPE: contextvars.ContextVar[RunScope | None] = contextvars.ContextVar(
    "zsmith_muted", default=None
)
# There is one user, however many agents run.
_USER_TURN = threading.Lock()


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
        self.streamed: list[str] = []  # the text of the reply that is arriving
        self.depth: int = parent.depth + 1 if parent else 0
        self.log: RunLog = parent.log if parent else RunLog(config)
        self.model: Any = None  # the run's Model, which is defined in terms of this class
        self.event_loop: asyncio.AbstractEventLoop | None = None  # awaits this run
        self.blocked_loop = _running_loop()  # cannot turn until this run returns
        inherited = parent.listeners if parent else []
        self.listeners: list[Listener] = [x for x in listeners if x not in inherited] + inherited
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()

    def lineage(self) -> Iterator[RunScope]:
        """This run, then each run above it."""
        scope: RunScope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def spend(self, usage: Usage) -> None:
        with self._lock:
            for scope in self.lineage():
                scope.usage = scope.usage.plus(usage)

    def check_budget(self) -> None:
        """End whichever runs, from this one up, have spent their tokens."""
        for scope in self.lineage():
            if 0 < scope.token_budget <= scope.usage.input_tokens + scope.usage.output_tokens:
                scope.cancel.cancel("budget")
        self.cancel.check()

    def show(self, kind: str, piece: str) -> bool:
        """Pass on a piece of "text" or "reasoning", and say whether a listener got it."""
        if not piece or _MUTED_SCOPE.get() is self:
            return False
        if kind == "text":
            self.streamed.append(piece)
        if self.listeners:
            self.emit(kind, {}, {"text": piece})
        return bool(self.listeners)

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        """What a model says meanwhile, on this thread, is no part of the run's answer."""
        token = _MUTED_SCOPE.set(self)
        try:
            yield
        finally:
            _MUTED_SCOPE.reset(token)

    def emit(self, kind: str, meta: Json, content: Json | None = None) -> None:
        """Deliver an event. Listeners get one at a time, and cannot fail the run."""
        meta = {"iteration": self.iteration, **meta}
        agent = self.config.agent
        event = Event(kind, agent, self.run_id, self.depth, time.time(), meta, content or {})
        with self._lock:
            self.log.observe(event)
            for listener in self.listeners:
                try:
                    listener(event)
                except Exception as error:
                    name = getattr(listener, "__name__", type(listener).__name__)
                    CONSOLE.warn_once(f"The listener {name} raised {type(error).__name__}: {error}")

    def notice(self, topic: str, text: str) -> None:
        self.emit("notice", {"topic": topic}, {"text": text})

    @contextlib.contextmanager
    def with_the_user(self) -> Iterator[UserInterface]:
        """The user's undivided attention, so that parallel tools never ask at once."""
        with self.cancel.holding(_USER_TURN):
            self.cancel.check()
            yield self.user

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Make this the current run, which ends with the one above it."""
        above = self.parent.cancel if self.parent else CancelToken()
        token = ACTIVE_SCOPE.set(self)
        try:
            with above.on_cancel(lambda: self.cancel.cancel(above.reason)):
                yield
        finally:
            ACTIVE_SCOPE.reset(token)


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
