"""What a model or a tool may know of the run that called it."""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..base.cancel import CancelToken
from ..base.context import set_for_now
from ..base.errors import ToolError
from ..base.jsondata import Json
from ..config.config import Config
from .budget import Budget
from .events import IN_LISTENER, Audience, Event, EventKind, Log
from .progress import CALL_IN_PROGRESS, CallLedger, InputEstimate, Pauses, ReplyStream
from .resources import Resources
from .user import UserInterface, undivided_attention

if TYPE_CHECKING:
    import asyncio

    from .model import Model

ACTIVE_SCOPE: contextvars.ContextVar[RunScope | None] = contextvars.ContextVar(
    "zsmith_scope", default=None
)
_MUTED_SCOPE: contextvars.ContextVar[RunScope | None] = contextvars.ContextVar(
    "zsmith_muted", default=None
)


class RunScope:
    """One run's identity, settings and channels. A run inside a tool is its caller's child.

    Only a `Conversation` builds one. A model of your own needs no more than `show`, and
    `cancel.check()` while it waits.

    Attributes:
        run_id: The run's id, as in its events and its result.
        config: The agent's `Config`.
        cancel: The run's `CancelToken`.
    """

    def __init__(
        self,
        *,
        config: Config,
        user: UserInterface,
        open_model: Callable[[], Model],
        resources: Resources,
        audience: Audience,
        cancel: CancelToken,
        parent: RunScope | None,
        event_loop: asyncio.AbstractEventLoop | None,
        context: Any = None,
        is_last_run: bool = False,
    ) -> None:
        self.run_id = _new_run_id()
        self.parent = parent
        self.parent_call = ""  # the id of the parent's call that has started this run
        self.depth: int = 0
        self.context: Any = context
        if parent:
            self.parent_call = CALL_IN_PROGRESS.get()
            self.depth = parent.depth + 1
            if context is None:
                self.context = parent.context
        self.config = config
        self.user = user
        self.resources = resources
        self.audience = audience
        self.cancel = cancel
        self.budget: Budget = Budget(config, cancel, parent.budget if parent else None)
        self.iteration = 0
        self.has_ended = False
        self.is_last_run = is_last_run  # of its conversation, so nothing need be kept for later
        self.reply = ReplyStream()
        self.calls = CallLedger()
        self.pauses = Pauses()
        self.input_estimate = InputEstimate()
        self.doubts: list[str] = []  # for the result
        self.event_loop = event_loop  # the loop on which the caller awaits this run
        self.blocked_loop = running_loop()  # the loop that stands still until this run returns
        self._open_model = open_model
        self._model: Model | None = None

    @property
    def model(self) -> Model:
        """The run's model. It is opened when first asked for, since many tools need none."""
        if self._model is None:
            self._model = self._open_model()
        return self._model

    def hand_to(self, model: Model) -> None:
        """Let another model take over for the rest of the run."""
        self._model = model

    @property
    def log(self) -> Log:
        return self.audience.log

    def lineage(self) -> Iterator[RunScope]:
        """Yield this run, then each run above it."""
        scope: RunScope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def emit(self, kind: EventKind, meta: Json, content: Json | None = None) -> None:
        """Send an event. `meta` may be recorded, and `content` never is."""
        meta = {"iteration": self.iteration, **meta}
        agent = self.config.agent
        event = Event(kind, agent, self.run_id, self.depth, time.time(), meta, content or {})
        self.audience.deliver(event)

    def notice(self, topic: str, text: str) -> None:
        """Warn the user of something that does not end the run.

        Args:
            topic: A word for the kind of warning, which goes into the `notice` event.
            text: The warning.
        """
        self.emit("notice", {"topic": topic}, {"text": text})

    def show(self, kind: str, piece: str) -> bool:
        """Stream a piece of a reply, and say whether a listener got it.

        Args:
            kind: "text" or "reasoning".
            piece: What follows the pieces before it.
        """
        if not piece or self.is_muted:
            return False
        if kind == "text":
            piece = self.reply.take(piece)
        if piece and self.audience.listeners:
            self.emit("text" if kind == "text" else "reasoning", {}, {"text": piece})
        return bool(self.audience.listeners)

    @property
    def is_muted(self) -> bool:
        return _MUTED_SCOPE.get() is self

    def muted(self) -> contextlib.AbstractContextManager[None]:
        """Inside the block, do not stream what a model says on this thread as the run's answer."""
        return set_for_now(_MUTED_SCOPE, self)

    def with_the_user(self) -> contextlib.AbstractContextManager[UserInterface]:
        """Hold the user interface inside the block, so that parallel tools never ask at once."""
        return undivided_attention(self.user, self.cancel)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Make this the current run, which is cancelled with the one above it."""
        above = self.parent.cancel if self.parent else CancelToken()
        linked = above.on_cancel(lambda: self.cancel.cancel(above.reason))
        try:
            with linked, set_for_now(ACTIVE_SCOPE, self), set_for_now(IN_LISTENER, False):
                yield
        finally:
            self.has_ended = True


def enclosing_scope() -> RunScope | None:
    """Return the run that a new one is a child of.

    A task that has outlived both the call and the run that started it is on its own. A call that
    its run has left behind is not, so whatever it starts is cancelled too.
    """
    scope = ACTIVE_SCOPE.get()
    call_id = CALL_IN_PROGRESS.get()
    while scope and scope.has_ended:
        if call_id in scope.calls.at_work:
            break
        call_id = scope.parent_call
        scope = scope.parent
    return scope


def current_scope() -> RunScope:
    """Return the scope of the run that has called this tool."""
    scope = ACTIVE_SCOPE.get()
    if scope is None:
        raise ToolError("This tool works only inside a run. Give it to an Agent.")
    return scope


def check_cancelled() -> None:
    """Stop the current tool if its run has been cancelled.

    Call it now and then in a tool that takes long. It raises an exception that `except Exception`
    does not catch, and that ends the run. Outside a run it does nothing.
    """
    scope = ACTIVE_SCOPE.get()
    if scope:
        scope.cancel.check()


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return this thread's running event loop, if it has one, without importing asyncio."""
    with contextlib.suppress(KeyError, AttributeError, RuntimeError):
        return sys.modules["asyncio"].get_running_loop()  # type: ignore[no-any-return]
    return None


def _new_run_id() -> str:
    """Make a version 4 UUID, without the `uuid` module's import time."""
    digits = os.urandom(16).hex()
    variant = "89ab"[int(digits[16], 16) % 4]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"
