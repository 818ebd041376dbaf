"""The agent: a thin front over a definition and one conversation with it."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, overload

from ..base.cancel import CancelToken
from ..base.errors import ConfigError
from ..base.jsondata import Json
from ..core.user import Approval
from ..system.command_line import exit_code_of
from ..system.console import CONSOLE
from ..tools.catalog import Tools
from .attachments import Attachment
from .background import EventStream, Starter, run_awaited
from .batches.extracting import extracted_results
from .batches.prompts import mapped_results
from .builder import AgentBuilder, SomeAgent
from .command import run_script, script_name
from .conversation import Control
from .pausing import approvals_in
from .rows import rows_of
from .task import Output, Result, checked_text, driving_task, new_task, resuming_task, warn_about

if TYPE_CHECKING:
    import concurrent.futures
    import uuid


class Agent(AgentBuilder):
    """A model, a system prompt and tools. It runs one prompt at a time, and remembers them all.

    Whatever is not given here comes from the configuration. Each `with_` method changes the agent
    and returns it.

    Args:
        name: Names its folder under `~/.zsmith`, which holds its own settings and stored data.
        system_prompt: Its instructions, or a function of a `RunContext`. A `system.prompt`
            file takes precedence.
        model: A name such as "anthropic:sonnet" or "local:smollm3", or a `Model`.
        tools: Functions, `Tool` objects, and members of `Tools` or `SandboxTools`.
        config: Settings by their keys, such as {"log.sink": "none"}. They beat files and variables.
        max_iterations: How many times one run may ask the model.
        temperature: The sampling temperature, for models that take one.
    """

    def with_session(self: SomeAgent, id: str | int | uuid.UUID) -> SomeAgent:
        """Replace the history with the stored one of this id, and store what follows there.

        Args:
            id: A text, a number or a UUID. A new id starts empty.
        """
        self._conversation.open_session(id)
        return self

    def with_messages(self: SomeAgent, rows: Iterable[Mapping[str, Any]]) -> SomeAgent:
        """Replace the history. A call without a result counts as interrupted.

        Args:
            rows: What `messages` gave, or plain ones such as {"role": "user", "content": "Hi"}.
        """
        self._conversation.take_rows(rows)
        return self

    @property
    def messages(self) -> list[Json]:
        """A copy of the conversation as dicts that are ready for JSON, with any pause in it."""
        return rows_of(self._conversation.history)

    @property
    def pending(self) -> tuple[Approval, ...]:
        """The approvals that this conversation waits for, if it is paused."""
        return approvals_in(self._conversation.history.held_calls)

    def chat(self, prompt: str) -> str:
        """Return the answer. Doubts go to stderr, as does a warning if the run stops early.

        Args:
            prompt: What to ask.
        """
        return _text_with_warning(self.run(prompt))

    def act(self) -> str:
        """Let the system prompt drive: send "go", then print and return the answer."""
        task = driving_task(self._definition, "go")
        answer = _text_with_warning(self._conversation.run(task, Control(CancelToken())))
        if answer.strip():
            CONSOLE.answer(answer)
        return answer

    @overload
    def run(
        self,
        prompt: str,
        *,
        output_type: type[Output],
        images: Iterable[Attachment] = (),
        context: Any = None,
        files: Iterable[Attachment] = (),
    ) -> Result[Output]: ...

    @overload
    def run(
        self,
        prompt: str,
        *,
        output_type: Any = None,
        images: Iterable[Attachment] = (),
        context: Any = None,
        files: Iterable[Attachment] = (),
    ) -> Result[Any]: ...

    def run(
        self,
        prompt: str,
        *,
        output_type: Any = None,
        images: Iterable[Attachment] = (),
        context: Any = None,
        files: Iterable[Attachment] = (),
    ) -> Result[Any]:
        """Run the loop until the model has answered, and say how that went.

        Args:
            prompt: What to ask.
            output_type: A type, such as a dataclass or `list[int]`. The result's `output` is then
                the answer as that type.
            files: Paths or bytes to send with the prompt: images, PDFs, Office files or text.
            images: The same, for images alone.
            context: Anything that tools and the system prompt need, such as the current user. They
                get it in a `RunContext`, and the model never sees it.
        """
        return self._starter(prompt, output_type, images, files, context)(Control(CancelToken()))

    @overload
    async def arun(
        self,
        prompt: str,
        *,
        output_type: type[Output],
        images: Iterable[Attachment] = (),
        context: Any = None,
        files: Iterable[Attachment] = (),
    ) -> Result[Output]: ...

    @overload
    async def arun(
        self,
        prompt: str,
        *,
        output_type: Any = None,
        images: Iterable[Attachment] = (),
        context: Any = None,
        files: Iterable[Attachment] = (),
    ) -> Result[Any]: ...

    async def arun(
        self,
        prompt: str,
        *,
        output_type: Any = None,
        images: Iterable[Attachment] = (),
        context: Any = None,
        files: Iterable[Attachment] = (),
    ) -> Result[Any]:
        """Run without blocking the event loop. Cancelling the task cancels the run.

        Args:
            prompt: What to ask.
            output_type: The type of the result's `output`, as for `run`.
            files: Paths or bytes to send with the prompt: images, PDFs, Office files or text.
            images: The same, for images alone.
            context: Anything that tools and the system prompt need, as for `run`.
        """
        return await run_awaited(self._starter(prompt, output_type, images, files, context))

    @overload
    def stream(
        self,
        prompt: str,
        *,
        output_type: type[Output],
        images: Iterable[Attachment] = (),
        context: Any = None,
        files: Iterable[Attachment] = (),
    ) -> EventStream[Output]: ...

    @overload
    def stream(
        self,
        prompt: str,
        *,
        output_type: Any = None,
        images: Iterable[Attachment] = (),
        context: Any = None,
        files: Iterable[Attachment] = (),
    ) -> EventStream[Any]: ...

    def stream(
        self,
        prompt: str,
        *,
        output_type: Any = None,
        images: Iterable[Attachment] = (),
        context: Any = None,
        files: Iterable[Attachment] = (),
    ) -> EventStream[Any]:
        """Run, and give the events while they happen, for `for` or `async for`.

        Leaving the loop early cancels the run. After the last event, the stream's `result` is set.

        Args:
            prompt: What to ask.
            output_type: The type of the result's `output`, as for `run`.
            files: Paths or bytes to send with the prompt: images, PDFs, Office files or text.
            images: The same, for images alone.
            context: Anything that tools and the system prompt need, as for `run`.
        """
        return EventStream(self._starter(prompt, output_type, images, files, context))

    def _starter(
        self,
        prompt: str,
        output_type: Any,
        images: Iterable[Attachment],
        files: Iterable[Attachment],
        context: Any,
    ) -> Starter:
        task = new_task(self._definition, prompt, output_type, images, files)
        return functools.partial(self._conversation.run, task._replace(context=context))

    @overload
    def resume(
        self, decisions: Mapping[str, bool], *, output_type: type[Output], context: Any = None
    ) -> Result[Output]: ...

    @overload
    def resume(
        self, decisions: Mapping[str, bool], *, output_type: Any = None, context: Any = None
    ) -> Result[Any]: ...

    def resume(
        self, decisions: Mapping[str, bool], *, output_type: Any = None, context: Any = None
    ) -> Result[Any]:
        """Go on with a paused run. An approved call runs with the arguments that were shown.

        Args:
            decisions: For the `call_id` of each pending approval, whether its call may run.
            output_type: As for the run that was paused; it is not stored.
            context: As for the run that was paused; it is not stored.
        """
        return self._resumer(decisions, output_type, context)(Control(CancelToken()))

    @overload
    async def aresume(
        self, decisions: Mapping[str, bool], *, output_type: type[Output], context: Any = None
    ) -> Result[Output]: ...

    @overload
    async def aresume(
        self, decisions: Mapping[str, bool], *, output_type: Any = None, context: Any = None
    ) -> Result[Any]: ...

    async def aresume(
        self, decisions: Mapping[str, bool], *, output_type: Any = None, context: Any = None
    ) -> Result[Any]:
        """Go on with a paused run, without blocking the event loop.

        Args:
            decisions: For the `call_id` of each pending approval, whether its call may run.
            output_type: As for the run that was paused; it is not stored.
            context: As for the run that was paused; it is not stored.
        """
        return await run_awaited(self._resumer(decisions, output_type, context))

    def _resumer(self, decisions: Mapping[str, bool], output_type: Any, context: Any) -> Starter:
        task = resuming_task(self._definition, decisions, output_type)
        return functools.partial(self._conversation.run, task._replace(context=context))

    def main(self, argv: Sequence[str] | None = None, *, act: bool = False) -> NoReturn:
        """Run the agent as a Unix command, and exit. `--help` lists its options.

        The prompt is the arguments and what is piped in. With neither, a terminal gets a
        conversation.

        Args:
            argv: The arguments, by default those of the process.
            act: Whether the system prompt drives, so that the prompt is "go" if none is given.
                It does so anyway for an agent that has `Tools.USER_QUESTION`.
        """
        drives = act or Tools.USER_QUESTION.value in self._definition.tools
        raise SystemExit(exit_code_of(lambda: run_script(self, argv, drives), script_name()))

    @overload
    def map(
        self,
        prompts: Iterable[str],
        *,
        executor: concurrent.futures.Executor | None = None,
        output_type: type[Output],
    ) -> list[Result[Output]]: ...

    @overload
    def map(
        self,
        prompts: Iterable[str],
        *,
        executor: concurrent.futures.Executor | None = None,
        output_type: Any = None,
    ) -> list[Result[Any]]: ...

    def map(
        self,
        prompts: Iterable[str],
        *,
        executor: concurrent.futures.Executor | None = None,
        output_type: Any = None,
    ) -> list[Result]:
        """Run each prompt in a fresh conversation. One that fails has the stop reason "error".

        On Ctrl-C, the `KeyboardInterrupt` has the results so far as `results`.

        Args:
            prompts: What to ask. The results come in the same order.
            executor: Where to run them, such as a process pool or Dask's executor. By default, on
                `agent.map.parallel` threads.
            output_type: The type of each result's `output`, as for `run`.
        """
        if isinstance(prompts, str):
            raise ConfigError("map takes a list of prompts. For one, use run().")
        if self._definition.defers:
            raise ConfigError(
                "map cannot wait for approvals, since its conversations end with their runs. Leave "
                "with_deferred_approval() out, or call run() on a fork() for each prompt."
            )
        return mapped_results(self, list(prompts), executor, output_type)

    @overload
    def extract(
        self,
        sources: Any,
        output_type: type[Output],
        *,
        column: str | Sequence[str] | None = None,
        examples: Iterable[tuple[Any, Any]] | None = None,
        resume: str | os.PathLike[str] | None = None,
        executor: concurrent.futures.Executor | None = None,
    ) -> Iterator[Result[Output]]: ...

    @overload
    def extract(
        self,
        sources: Any,
        output_type: Any,
        *,
        column: str | Sequence[str] | None = None,
        examples: Iterable[tuple[Any, Any]] | None = None,
        resume: str | os.PathLike[str] | None = None,
        executor: concurrent.futures.Executor | None = None,
    ) -> Iterator[Result[Any]]: ...

    def extract(
        self,
        sources: Any,
        output_type: Any,
        *,
        column: str | Sequence[str] | None = None,
        examples: Iterable[tuple[Any, Any]] | None = None,
        resume: str | os.PathLike[str] | None = None,
        executor: concurrent.futures.Executor | None = None,
    ) -> Iterator[Result]:
        """Read fields out of each file or row, and yield a result for each, in their order.

        A result has `source`, `evidence` for each value, and `doubts` for those to check. A value
        that the source lacks is None. No tool is used.

        Args:
            sources: Files, folders, and rows as dicts; or one of those. A CSV file, a workbook or
                JSON Lines that is named here gives its rows.
            output_type: A type, a JSON schema, or fields such as "date: date, total: decimal".
            column: The column of a row that the model reads, or several. By default, all.
            examples: Pairs of a file or a row and its right values, the most instructive first.
            resume: A file in which results are kept, so that no source is read twice.
            executor: Where to run the jobs, as for `map`.
        """
        return extracted_results(self, sources, output_type, column, examples, resume, executor)

    def steer(self, text: str) -> None:
        """Add a message, from any thread, that joins the conversation at the next step.

        Args:
            text: What to tell the model.
        """
        text = checked_text(text, "text")
        if text.strip():
            self._conversation.history.steering.append(text)

    def cancel(self) -> None:
        """Stop the run in progress, from any thread. It ends with the reason "cancelled"."""
        self._conversation.cancel()

    def clear_memory(self) -> None:
        """Forget the conversation; during a run, as soon as that ends."""
        self._conversation.clear()

    def compact(self, keep: int = 4) -> bool:
        """Sum up the older part of the conversation, and say whether there was any.

        Args:
            keep: How many of the last prompts stay word for word, with their replies.
        """
        if not isinstance(keep, int) or keep < 0:
            raise ConfigError(f"keep is {keep!r:.40}. Give a whole number, 0 or more.")
        return self._conversation.compact(keep)

    def fork(self) -> Agent:
        """Return an agent with the same definition and a fresh conversation."""
        twin = object.__new__(type(self))
        twin.__dict__ = {**self.__dict__}  # whatever a subclass has added
        twin._conversation = self._conversation.fork()
        return twin

    def __copy__(self) -> Agent:
        return self.fork()

    def __getstate__(self) -> dict[str, Any]:
        """Give what is pickled. The conversation leaves out its history, keys and listeners."""
        return dict(self.__dict__)

    def close(self, *, wait: bool = False) -> None:
        """Let go of connections, processes and the session. The agent can still be used.

        During a run, that happens when the run ends. Any later use takes the session again, also a
        look at `messages` or `pending`.

        Args:
            wait: Return only once it has happened. A tool that was running when its run was
                stopped keeps the session until it returns.
        """
        self._conversation.close(wait=wait)

    def __enter__(self: SomeAgent) -> SomeAgent:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    async def __aenter__(self: SomeAgent) -> SomeAgent:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"


def _text_with_warning(result: Result) -> str:
    """Return a result's text, after a warning if it is in doubt or the run stopped early."""
    warn_about(result)
    return result.text
