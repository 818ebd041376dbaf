"""The agent: a definition, and one conversation with it."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Union

from ..core.cancel import CancelToken
from ..core.config import Config
from ..core.console import CONSOLE
from ..core.console_user import ConsoleUser
from ..core.errors import ConfigError
from ..core.events import Listener
from ..core.images import ImageSource, image_blocks
from ..core.jsondata import without_none
from ..core.messages import text_block
from ..core.model import Model
from ..core.scope import ACTIVE_SCOPE, RunScope
from ..core.text import well_formed
from ..core.tool import FunctionTool, Tool, same_tool
from ..core.user import UserInterface
from ..providers.choice import choose_model
from ..providers.connect import open_model
from ..tools.catalog import BUILT_IN_TOOLS, Tools
from .background import Control, EventStream, Starter, run_awaited
from .conversation import Conversation
from .loop import Result, Run, Task
from .output import OutputType

ToolLike = Union[Tool, Tools, Callable[..., Any]]

_STOP_WARNINGS = {
    "max_tokens": "The answer was cut off at the output limit. Raise llm.max.tokens.",
    "max_iterations": "The run reached its limit of turns. Raise agent.max.iterations.",
    "budget": "The run used up its budget. Raise agent.budget.tokens or agent.budget.duration.",
    "cancelled": "The run was cancelled.",
}


class Agent:
    """A model, a system prompt and tools. It runs one call at a time, and remembers them all.

    Whatever is not given here comes from the configuration; `config` holds more of its keys.
    Each `with_` method changes the agent and returns it.
    """

    def __init__(
        self,
        name: str | None = None,
        system_prompt: str | None = None,
        *,
        model: str | Model | None = None,
        tools: Iterable[ToolLike] = (),
        config: Mapping[str, object] | None = None,
        max_iterations: int | None = None,
        temperature: float | None = None,
    ) -> None:
        self._config = Config(name, config)
        self._model: Model | None = None
        arguments = {"agent.max.iterations": max_iterations, "agent.temperature": temperature}
        for key, value in without_none(arguments).items():
            self._config.set(key, value)
        if model is not None:
            self.with_model(model)
        given = self._config.text("agent.system.prompt") if system_prompt is None else system_prompt
        self.with_system_prompt(self._config.prompt_file() or given)
        self._tools: dict[str, Tool] = {}
        self._listeners: list[Listener] = []
        self._user: UserInterface | None = None
        self._start_conversation()
        self.with_tools(tools)

    def _start_conversation(self) -> None:
        self._conversation = Conversation()
        self._one_at_a_time = threading.Lock()
        self._scope: RunScope | None = None

    @property
    def name(self) -> str:
        return self._config.agent

    def with_system_prompt(self, system_prompt: str) -> Agent:
        """Replace the system prompt, even one from a `system.prompt` file."""
        self._system_prompt = _checked_text(system_prompt, "system prompt")
        return self

    def with_model(self, model: str | Model) -> Agent:
        """Go on with another model. The conversation stays, whichever provider it moves to."""
        if isinstance(model, Model):
            self._model = model
        else:
            self._config = self._config.overridden("model", _checked_text(model, "model"))
            self._model = None
        return self

    def with_tool(self, tool: ToolLike) -> Agent:
        return self.with_tools(tool)

    def with_tools(self, *tools: ToolLike | Iterable[ToolLike]) -> Agent:
        """Add functions, `Tool` objects or members of `Tools`."""
        added = dict(self._tools)
        for tool in _as_tools(tools):
            if not same_tool(added.setdefault(tool.spec.name, tool), tool):
                raise ConfigError(
                    f"Two different tools are named {tool.name}. Rename one: tool(fn, name=...)."
                )
        self._tools = added
        return self

    def with_user_io_tools(self) -> Agent:
        return self.with_tools(Tools.USER_MESSAGE, Tools.USER_QUESTION, Tools.USER_CONFIRMATION)

    def with_listener(self, listener: Listener) -> Agent:
        """Call `listener` with each event of this agent and of those that it delegates to."""
        if not callable(listener):
            raise ConfigError("A listener is a function that takes one event.")
        self._listeners = [*self._listeners, listener]
        return self

    def with_user(self, user: UserInterface) -> Agent:
        """Send messages, questions and approvals to `user` instead of the terminal."""
        if missing := [name for name in ("tell", "ask", "approve") if not hasattr(user, name)]:
            raise ConfigError(f"A user interface also needs these methods: {', '.join(missing)}.")
        self._user = user
        return self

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

    def cancel(self) -> None:
        """Stop the run in progress, from any thread. It ends with the reason "cancelled"."""
        if scope := self._scope:
            scope.cancel.cancel()

    def clear_memory(self) -> None:
        """Forget the conversation."""
        self._conversation = Conversation()

    def fork(self) -> Agent:
        """The same definition with a fresh conversation."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._start_conversation()
        return twin

    def close(self) -> None:
        """Close connections. The agent can still be used afterwards."""
        if self._model:
            self._model.close()

    def __enter__(self) -> Agent:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    def _starter(self, prompt: str, output_type: Any, images: Iterable[ImageSource]) -> Starter:
        if not _checked_text(prompt, "prompt").strip():
            raise ConfigError("The prompt is empty. Say what the agent should do, or call act().")
        sources = [images] if isinstance(images, (str, bytes, os.PathLike)) else list(images)
        content = [*image_blocks(sources, self._config), text_block(prompt)]
        output = None if output_type is None else OutputType(output_type)
        content += [text_block(output.instruction())] if output else []
        forces = self._config.flag("llm.require.first.tool.call") and not output
        task = Task(self._system_prompt, self._tools, content, forces, output)
        return functools.partial(self._execute, task)

    def _execute(self, task: Task, control: Control) -> Result:
        with self._turn_to_run(control) as scope:
            self._model = scope.model = self._model or open_model(
                choose_model(self._config), self._config
            )
            return Run(task, self._model, self._conversation, scope).execute()

    @contextlib.contextmanager
    def _turn_to_run(self, control: Control) -> Iterator[RunScope]:
        parent = ACTIVE_SCOPE.get()
        if parent and any(above is self._scope for above in parent.lineage()):
            raise ConfigError(f"{self.name} would wait for itself. Call agent.fork() in its tools.")
        user = self._user or (parent.user if parent else ConsoleUser())
        listeners = [*self._listeners, *filter(None, [control.listener])]
        scope = RunScope(self._config, user, listeners, control.cancel, parent)
        scope.event_loop = control.event_loop
        with scope.active(), scope.cancel.holding(self._one_at_a_time):
            self._scope = scope
            try:
                yield scope
            finally:
                self._scope = None


def stop_warning(result: Result) -> str:
    return str(result.error or _STOP_WARNINGS[result.stop_reason])


def _checked_text(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise ConfigError(f"The {what} must be a str, not {type(text).__name__}.")
    return well_formed(text)


def _as_tools(given: Iterable[Any]) -> Iterator[Tool]:
    for item in given:
        if isinstance(item, Tool):
            yield item
        elif isinstance(item, Tools):
            yield BUILT_IN_TOOLS[item.value]
        elif isinstance(item, Iterable) and not isinstance(item, (str, Mapping)):
            yield from _as_tools(item)
        elif isinstance(item, type) and issubclass(item, Tool):
            raise ConfigError(f"{item.__name__} is a class. Give an instance: {item.__name__}().")
        else:
            yield FunctionTool(item)
