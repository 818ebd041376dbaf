"""A running conversation: its history, its lock, its resources and its model."""

from __future__ import annotations

import collections
import contextlib
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..base.cancel import CancelToken
from ..base.errors import Cancelled, ConfigError, RunInProgressError, ToolError
from ..base.jsondata import Json
from ..base.records import Record
from ..config.config import Config
from ..core.events import IN_LISTENER, Audience, Listener
from ..core.messages import text_of
from ..core.model import Model
from ..core.resources import Closable, Resources
from ..core.scope import RunScope, enclosing_scope, running_loop
from ..core.tool import ToolSpec
from ..providers.choice import choose_model
from ..providers.connect import open_model
from ..recording.log import RunLog
from ..recording.observers import observers_for
from .attachments import Attachment
from .console_user import CONSOLE_USER
from .context import ContextKeeper
from .definition import Definition
from .history import History
from .loop import Run
from .permissions import revoke_grants
from .pipeline import CallPipeline
from .results import result_content
from .rows import read_rows
from .session import session_path
from .task import Result, Task, new_task, result_without_a_run, resuming_task

if TYPE_CHECKING:
    import asyncio

_CLOSING_SESSIONS: set[str] = set()  # the paths of those that wait for a run to end


class Control(Record):
    """What a front end gives one run, as in `Control(CancelToken(), listener)`.

    Only the first is required.

    Args:
        cancel: Stops this run, and no other. That works while it still waits for its turn.
        listener: Gets this run's events, besides the agent's own listeners.
        event_loop: The loop that awaits the run. Async tools then run on it.
        is_last_run: Whether the conversation is dropped afterwards, so that nothing need be kept.
    """

    cancel: CancelToken
    listener: Listener | None = None
    event_loop: asyncio.AbstractEventLoop | None = None
    is_last_run: bool = False


class _OpenedModel(Record):
    config: Config  # the one that chose it
    model: Model


class Conversation:
    """All that lives while an agent is talked to: its history, its open model, its tools' state.

    `Agent` is a front for it. Another front end gets it with `conversation_of(agent)`. Any thread
    may call it; runs take turns.
    """

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.resources = Resources()
        self.running: RunScope | None = None
        self._history = History()
        self._session_path = ""
        self._must_reopen = False
        self._opened: _OpenedModel | None = None
        self._opening = threading.Lock()
        self._owned: list[Closable] = []
        self._turn = threading.Lock()
        self._deferred: collections.deque[Callable[[], None]] = collections.deque()
        self._batches: weakref.WeakSet[CancelToken] = weakref.WeakSet()

    def fork(self) -> Conversation:
        """Start an empty conversation with the same definition, on the same open model."""
        twin = Conversation(self.definition)
        twin._opened = self._opened
        return twin

    def __getstate__(self) -> Definition:
        return self.definition.for_another_process()

    def __setstate__(self, definition: Definition) -> None:
        Conversation.__init__(self, definition)

    def __deepcopy__(self, memo: dict[int, Any]) -> Conversation:
        import copy

        twin = memo[id(self)] = Conversation(self.definition)
        twin.definition = copy.deepcopy(self.definition, memo)
        return twin

    @property
    def config(self) -> Config:
        """The agent's settings."""
        return self.definition.config

    @property
    def tools(self) -> list[ToolSpec]:
        """The agent's tools, as a model sees them."""
        return self.definition.tool_specs()

    @property
    def history(self) -> History:
        """The history. After `close` it is read again, since another process may have added."""
        if self._must_reopen:
            self._history = _stored_history(self._session_path)
            self._must_reopen = False
        return self._history

    def open_session(self, session_id: object) -> None:
        """Replace the history with the stored one of this id, and store what follows there."""
        path = session_path(self.definition.config, session_id)
        if path != self._session_path:
            self._replace_history(_stored_history(path), path)

    def take_rows(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Replace the history, also the stored one; during a run, as soon as that ends."""
        stored = read_rows(rows)
        self._between_runs(lambda: stored.put_into(self.history))
        self._revoke_grants()

    def start_over(self) -> None:
        """Go on with an empty history and new resources. A session's file stays as it is."""
        self._replace_history(History(), "")
        self._between_runs(self.resources.close)

    def _replace_history(self, history: History, path: str) -> None:
        previous = self._history
        self._history = history
        self._session_path = path
        self._must_reopen = False
        self._between_runs(previous.close)
        self._revoke_grants()

    def _revoke_grants(self) -> None:
        self._between_runs(lambda: revoke_grants(self.resources))

    def clear(self) -> None:
        """Empty the history, also the stored one; during a run, as soon as that ends."""
        self._between_runs(lambda: self.history.clear())
        self._revoke_grants()

    @property
    def opened_model(self) -> Model | None:
        """The definition's model, if it needs no opening any more."""
        if self.definition.model:
            return self.definition.model
        opened = self._opened
        if opened and opened.config is self.definition.config:
            return opened.model
        return None

    def open_model(self) -> Model:
        """Return the model, and open it if need be. Raises if the settings give none."""
        with self._opening:
            model = self.opened_model
            if not model:
                config = self.definition.config
                model = open_model(choose_model(config), config)
                self._opened = _OpenedModel(config, model)
                self.close_later(model)
            return model

    def close_later(self, connection: Closable) -> None:
        """Close this whenever the conversation is closed. Forks use it, and leave it open."""
        self._owned.append(connection)

    def ask(
        self,
        prompt: str,
        control: Control,
        *,
        files: Iterable[Attachment] = (),
        may_pause: bool = True,
    ) -> Result:
        """Run a prompt as `Agent.run` does, under a control of the caller's.

        Args:
            prompt: What to ask.
            control: The token that cancels this run, and its listener.
            files: Paths or bytes to send with the prompt.
            may_pause: If False, an approval is asked for at once, even if the agent defers them.
        """
        definition = self.definition
        if not may_pause:
            definition = definition._replace(defers=False)
        return self.run(new_task(definition, prompt, files=files), control)

    def resume(self, decisions: Mapping[str, bool], control: Control) -> Result:
        """Go on with a paused run as `Agent.resume` does, under a control of the caller's.

        Args:
            decisions: For the `call_id` of each pending approval, whether its call may run.
            control: The token that cancels this run, and its listener.
        """
        return self.run(resuming_task(self.definition, decisions, None), control)

    def call_tool(self, name: str, arguments: Json, control: Control) -> str | list[Json]:
        """Call one of the agent's tools without a model, and return what a model would get.

        That is a text, or text and image blocks. The call is checked, passes the hooks and needs
        its permission as any other does. It does not enter the history. Raises ToolError if it
        fails or is denied, and Cancelled if it is stopped.

        Args:
            name: The tool's name.
            arguments: By their names.
            control: The token that cancels the call, and its listener.
        """
        definition = self.definition
        tool = definition.tools.get(name)
        overlaps = tool is not None and tool.parallel
        with self.scope(control, takes_turn=not overlaps) as scope:
            outcome = CallPipeline(definition, scope).call(name, arguments)
            limit = scope.config.integer("tools.result.max.chars")
            if outcome.error:
                raise ToolError(text_of(result_content(outcome.problem, limit, scope)))
            return result_content(outcome.value, limit, scope)

    def check_settings(self) -> None:
        """Set a run up without starting it, which raises for any setting that it could not use."""
        with self.scope() as scope:
            Run(Task(self.definition, []), self.history, scope)

    def run(self, task: Task, control: Control) -> Result:
        """Wait for the conversation's turn, then run the loop until it stops."""
        try:
            with self.scope(control, context=task.context) as scope:
                return Run(task, self.history, scope).execute()
        except Cancelled:  # before its turn came
            return result_without_a_run(control.cancel.reason or "cancelled")

    def compact(self, keep: int) -> bool:
        """Sum up all but the last `keep` prompts and their replies, and say whether any was."""
        definition = self.definition
        with contextlib.suppress(Cancelled), self.scope() as scope:
            history = self.history
            if history.held_calls:
                return False
            # Only the system prompt's size matters here, so a function is not called for it.
            base = definition.system_prompt if isinstance(definition.system_prompt, str) else ""
            system = history.system_prompt(base, definition.sections, scope)
            prefix = system, definition.tool_specs()
            return ContextKeeper(history, prefix, [], scope).compact(keep)
        return False

    @contextlib.contextmanager
    def scope(
        self, control: Control | None = None, *, takes_turn: bool = True, context: Any = None
    ) -> Iterator[RunScope]:
        """Enter a new run's scope, in which to call this conversation's tools, model or loop.

        Use it in a `with` statement. It raises Cancelled if it is cancelled before its turn comes.

        Args:
            control: The token that cancels it, and its listener.
            takes_turn: Whether to wait until no other run is in progress. Without that, leave the
                history alone.
            context: What tools get in their `RunContext`.
        """
        parent = enclosing_scope()
        if takes_turn:
            self._refuse_to_wait_for_itself("Call agent.fork() in its tools.")
        scope = self._new_scope(control or Control(CancelToken()), parent, context)
        turn = self._turn_for(scope) if takes_turn else contextlib.nullcontext()
        with scope.active(), turn:
            yield scope

    def _refuse_to_wait_for_itself(self, advice: str) -> None:
        """Raise ConfigError if the caller is inside the very run that it would wait for."""
        enclosing = enclosing_scope()
        if enclosing and any(run is self.running for run in enclosing.lineage()):
            raise ConfigError(f"{self.definition.config.agent} would wait for itself. {advice}")

    def _refuse_to_block_its_loop(self) -> None:
        """Raise ConfigError if the caller is on the event loop that awaits the current run."""
        scope = self.running
        if not scope or not scope.event_loop:
            return
        if scope.event_loop is running_loop():
            raise ConfigError(
                "close(wait=True) would block the event loop that the run needs to end. Write "
                "await asyncio.to_thread(agent.close, wait=True)."
            )

    def _new_scope(self, control: Control, parent: RunScope | None, context: Any) -> RunScope:
        definition = self.definition
        default_user = parent.user if parent else CONSOLE_USER
        return RunScope(
            config=definition.config,
            user=definition.user or default_user,
            open_model=self.open_model,
            resources=self.resources,
            audience=_audience_of_run(definition, control, parent),
            cancel=control.cancel,
            parent=parent,
            event_loop=control.event_loop,
            context=context,
            is_last_run=control.is_last_run,
        )

    @contextlib.contextmanager
    def _turn_for(self, scope: RunScope) -> Iterator[None]:
        """Wait until no other run is in progress. Afterwards, do what has waited for this one."""
        try:
            with scope.cancel.holding(self._turn):
                self.running = scope
                try:
                    yield
                finally:
                    self.running = None
        finally:
            self._do_deferred()

    def new_batch(self) -> CancelToken:
        """Make the token of a batch of forks, which `cancel` reaches too."""
        token = CancelToken()
        self._batches.add(token)
        return token

    def cancel(self) -> None:
        """Stop the run in progress, and every batch."""
        if scope := self.running:
            scope.cancel.cancel()
        for batch in list(self._batches):
            batch.cancel()

    def close(self, *, wait: bool = False) -> None:
        """Let go of connections, processes and the session, now or when the current run ends."""
        if wait:
            self._refuse_to_wait_for_itself("Call close() without wait in its tools.")
            self._refuse_to_block_its_loop()
        path = self._session_path
        is_closed = threading.Event()

        def let_go() -> None:
            try:
                self._let_go()
            finally:
                _CLOSING_SESSIONS.discard(path)
                is_closed.set()

        _CLOSING_SESSIONS.add(path)
        self._between_runs(let_go)
        if wait:
            is_closed.wait()

    def _let_go(self) -> None:
        self.resources.close()
        self._history.close()
        self._must_reopen = bool(self._session_path)
        for connection in self._owned:
            connection.close()

    def _between_runs(self, action: Callable[[], None]) -> None:
        """Act now, or when the current run ends. Waiting for it could be waiting for oneself."""
        self._deferred.append(action)
        self._do_deferred()

    def _do_deferred(self) -> None:
        """Do the deferred actions, unless a run is in progress.

        If one fails, the others are still done, and then the first error is raised.
        """
        errors = []
        while self._deferred and self._turn.acquire(blocking=False):
            try:
                while self._deferred:
                    action = self._deferred.popleft()
                    action()
            except Exception as error:
                errors.append(error)
            finally:
                self._turn.release()
        if errors:
            raise errors[0]


def _audience_of_run(definition: Definition, control: Control, parent: RunScope | None) -> Audience:
    """Gather everyone who is told of a new run's events."""
    log = parent.log if parent else RunLog(definition.config)
    listeners = list(definition.listeners)
    if control.listener:
        listeners.append(control.listener)
    above = None
    if parent and not IN_LISTENER.get():  # a listener must not hear of a run that it has started
        above = parent.audience
    inherited_observers = above.observers if above else []
    observers = observers_for(definition.config, inherited_observers)
    return Audience(log, listeners, observers, above)


def _stored_history(path: str) -> History:
    """Open a session's history, with a plainer error if a closed agent's run still holds it."""
    try:
        return History(path)
    except ConfigError:
        if path not in _CLOSING_SESSIONS:
            raise
    raise RunInProgressError(
        f"The session {path} was closed during a run, which holds it until its tool returns. "
        "Wait for that with close(wait=True) on the agent that had it, or try again later."
    )
