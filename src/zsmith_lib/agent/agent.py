"""The agent: one conversation with a definition."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..core.cancel import CancelToken
from ..core.console import CONSOLE
from ..core.console_user import CONSOLE_USER
from ..core.errors import Cancelled, ConfigError
from ..core.holdings import Holdings
from ..core.images import ImageSource, image_blocks
from ..core.messages import Message, Usage, text_block
from ..core.model import Model, Request
from ..core.scope import ACTIVE_SCOPE, RunScope
from ..core.text import well_formed
from ..core.user import NOBODY
from ..providers.choice import choose_model, names_own_model
from ..providers.connect import lent_model, open_model
from ..providers.local.model import LocalModel
from ..providers.remote import RemoteModel
from ..recording.observers import observers_for
from .background import Control, EventStream, Starter, run_awaited
from .batch import batch_results
from .context import ContextKeeper
from .conversation import Conversation
from .definition import AgentDefinition, Defined, checked_text
from .loop import Run
from .output import OutputType
from .session import session_path
from .task import Result, Task, stop_warning

if TYPE_CHECKING:
    import concurrent.futures


class Agent(AgentDefinition):
    """A model, a system prompt and tools. It runs one call at a time, and remembers them all.

    Whatever is not given here comes from the configuration; `config` holds more of its keys.
    Each `with_` method changes the agent and returns it.
    """

    def _start_conversation(self) -> None:
        self._conversation = Conversation()
        self._session_path = ""
        self._must_reopen = False
        self._one_at_a_time = threading.Lock()
        self._scope: RunScope | None = None
        self._holdings = Holdings()
        self._batches: weakref.WeakSet[CancelToken] = weakref.WeakSet()
        self._opening = threading.Lock()
        self._deferred: collections.deque[Callable[[], None]] = collections.deque()

    def with_session(self, id: str) -> Agent:
        """Keep the conversation on disk under this id, and go on from what is already there."""
        path = session_path(self._config, id)
        if path != self._session_path:
            previous, self._conversation = self._conversation, Conversation(path)
            self._session_path, self._must_reopen = path, False
            self._between_runs(previous.close)
        return self

    def _current_conversation(self) -> Conversation:
        """After `close`, another process may have added to the session, so it is read again."""
        if self._must_reopen:
            self._conversation, self._must_reopen = Conversation(self._session_path), False
        return self._conversation

    def chat(self, prompt: str) -> str:
        """The answer. If the run stopped early, a warning on stderr and the text so far."""
        result = self.run(prompt)
        if result.stop_reason != "end_turn":
            CONSOLE.warn(stop_warning(result))
        return result.text

    def act(self) -> str:
        """Let the system prompt drive: send "go", then print and return the answer."""
        answer = self.chat("go")
        if answer.strip():
            CONSOLE.answer(answer)
        return answer

    def run(
        self, prompt: str, *, output_type: Any = None, images: Iterable[ImageSource] = ()
    ) -> Result:
        """Run the loop until the model has answered, and say how that went.

        With an `output_type`, the result's `output` is the answer as that type. `images` are
        paths or bytes.
        """
        return self._starter(prompt, output_type, images)(Control(CancelToken()))

    async def arun(
        self, prompt: str, *, output_type: Any = None, images: Iterable[ImageSource] = ()
    ) -> Result:
        """`run`, without blocking the event loop. Cancelling the task cancels the run."""
        return await run_awaited(self._starter(prompt, output_type, images))

    def stream(
        self, prompt: str, *, output_type: Any = None, images: Iterable[ImageSource] = ()
    ) -> EventStream:
        """`run`, as its events while they happen."""
        return EventStream(self._starter(prompt, output_type, images))

    def steer(self, text: str) -> None:
        """Add a message, from any thread, that joins the conversation at the next step."""
        if checked_text(text, "text").strip():
            self._current_conversation().steering.append(well_formed(text))

    def cancel(self) -> None:
        """Stop the run in progress, from any thread. It ends with the reason "cancelled"."""
        if scope := self._scope:
            scope.cancel.cancel()
        for batch in list(self._batches):
            batch.cancel()

    def clear_memory(self) -> None:
        """Forget the conversation; during a run, as soon as that ends."""
        self._between_runs(lambda: self._current_conversation().clear())

    def compact(self, keep: int = 4) -> bool:
        """Sum up all but the last `keep` prompts and their replies. False if nothing was."""
        if not isinstance(keep, int) or keep < 0:
            raise ConfigError(f"keep is {keep!r:.40}. Give a whole number, 0 or more.")
        with self._turn_to_run(Control(CancelToken())) as scope, contextlib.suppress(Cancelled):
            scope.model, conversation = self._opened_model(), self._current_conversation()
            sections = list(self._sections.values())
            system = conversation.system_prompt(self._system_prompt, sections, scope)
            prefix = system, [tool._spec for tool in self._tools.values()]
            return ContextKeeper(conversation, prefix, [], scope).compact(keep)
        return False

    def fork(self) -> Agent:
        """The same definition with a fresh conversation."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._start_conversation()
        twin._owned = []
        return twin

    def map(
        self,
        prompts: Iterable[str],
        *,
        executor: concurrent.futures.Executor | None = None,
        output_type: Any = None,
    ) -> list[Result]:
        """Run each prompt in a fresh conversation. One that fails has the stop reason "error"."""
        if isinstance(prompts, str):
            raise ConfigError("map takes a list of prompts. For one, use run().")
        found = dict(self._each_result(list(prompts), executor, output_type))
        return [found[index] for index in sorted(found)]

    def _each_result(
        self, prompts: list[str], executor: Any = None, output_type: Any = None
    ) -> Iterator[tuple[int, Result]]:
        if executor is None:
            self._opened_model()  # a missing one would fail each prompt alike
        cancel, tasks = CancelToken(), [(prompt, output_type) for prompt in prompts]
        workers = executor or self._config.integer("agent.map.parallel")
        self._batches.add(cancel)
        return batch_results(self, tasks, workers, cancel)

    def _run_apart(self, prompt: str, output_type: Any, batch: CancelToken) -> Result:
        with self._opening:
            self._opened_model()
        own = CancelToken()
        with self.fork() as twin, contextlib.suppress(Cancelled), batch.on_cancel(own.cancel):
            return twin._starter(prompt, output_type, ())(Control(own))
        return Result("", None, "", Usage(), "cancelled")

    def __getstate__(self) -> dict[str, Any]:
        """The definition alone, with no key, no listener and nobody to ask."""
        blank = object.__new__(Agent)
        blank._start_conversation()
        state = {name: value for name, value in vars(self).items() if name not in vars(blank)}
        model = None if isinstance(self._model, (RemoteModel, LocalModel)) else self._model
        return {**state, "_model": model, "_listeners": [], "_user": NOBODY, "_owned": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_conversation()

    def close(self) -> None:
        """Let go of connections, processes and the session. The agent can still be used."""
        self._between_runs(self._let_go)

    def _between_runs(self, action: Callable[[], None]) -> None:
        """Now, or when the run in progress ends. Waiting for it could be waiting for oneself."""
        self._deferred.append(action)
        self._do_deferred()

    def _do_deferred(self) -> None:
        while self._deferred and self._one_at_a_time.acquire(blocking=False):
            try:
                while self._deferred:
                    self._deferred.popleft()()
            finally:
                self._one_at_a_time.release()

    def _let_go(self) -> None:
        self._holdings.close()
        self._conversation.close()
        self._must_reopen = bool(self._session_path)
        for owned in self._owned:
            owned.close()

    def __enter__(self: Defined) -> Defined:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    def _starter(self, prompt: str, output_type: Any, images: Iterable[ImageSource]) -> Starter:
        if not checked_text(prompt, "prompt").strip():
            raise ConfigError("The prompt is empty. Say what the agent should do, or call act().")
        sources = [images] if isinstance(images, (str, bytes, os.PathLike)) else list(images)
        content = [*image_blocks(sources, self._config), text_block(prompt)]
        output = None if output_type is None else OutputType(output_type)
        if output:
            content.append(text_block(output.instruction()))
        forces = self._config.flag("llm.require.first.tool.call") and not output
        # Forced to call one of these, it would report a gap that it never met, or load what it has.
        needless = {"report_improvement", *([] if self._skills.on_demand else ["load_skill"])}
        forces = forces and not needless.issuperset(self._tools)
        sections = list(self._sections.values())
        task = Task(
            self._system_prompt, sections, self._tools, content, forces, output, self._hooks
        )
        return functools.partial(self._execute, task)

    def _execute(self, task: Task, control: Control) -> Result:
        with self._turn_to_run(control) as scope:
            scope.model = self._opened_model()
            return Run(task, scope.model, self._current_conversation(), scope).execute()

    def _opened_model(self) -> Model:
        if not self._model:
            self._model = open_model(choose_model(self._config), self._config)
            self._owned = [*self._owned, self._model]
        return self._model

    def _continued(self, request: Request, control: Control) -> Result:
        """Answer the last message of a conversation that someone else has kept."""
        *history, last = request.messages
        results = last.blocks("tool_result")
        self._conversation.replace([*history, Message("user", results)] if results else history)
        prompt = last.content[len(results) :] + ([] if last.text else [text_block("Go on.")])
        system = "\n\n".join(filter(None, [self._system_prompt, request.system]))
        sections = list(self._sections.values())
        return self._execute(
            Task(system, sections, self._tools, prompt, False, None, self._hooks), control
        )

    def _run_delegated(self, task: str, callers_model: Model) -> Result:
        """In a fresh conversation, and on the caller's model unless this agent has its own."""
        twin = self.fork()
        has_own = self._was_given_model or names_own_model(self._config)
        twin._model = self._opened_model() if has_own else lent_model(callers_model, self._config)
        with contextlib.closing(twin._holdings):
            result = twin.run(task)
        said = (
            message.text for message in twin._conversation.messages if message.role == "assistant"
        )
        return result._replace(text="\n\n".join(filter(None, said)) or result.text)

    @contextlib.contextmanager
    def _turn_to_run(self, control: Control) -> Iterator[RunScope]:
        parent = ACTIVE_SCOPE.get()
        if parent and any(above is self._scope for above in parent.lineage()):
            raise ConfigError(f"{self.name} would wait for itself. Call agent.fork() in its tools.")
        user = self._user or (parent.user if parent else CONSOLE_USER)
        listeners = [*self._listeners, *filter(None, [control.listener])]
        scope = RunScope(self._config, user, listeners, control.cancel, parent)
        scope.event_loop, scope.holdings = control.event_loop, self._holdings
        scope.observers = observers_for(self._config, scope.observers)
        with contextlib.ExitStack() as stack:
            stack.callback(self._do_deferred)
            stack.enter_context(scope.active())
            stack.enter_context(scope.cancel.holding(self._one_at_a_time))
            self._scope = scope
            stack.callback(setattr, self, "_scope", None)
            yield scope
