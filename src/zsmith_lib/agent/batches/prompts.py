"""Many prompts, each in a conversation of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...base.cancel import CancelToken
from ...base.jsondata import Json
from ...core.events import Listener
from ...system.console import CONSOLE
from ..conversation import Control
from ..rows import rows_of
from ..subagent import Delegate
from ..task import Result, new_task, result_without_a_run
from .engine import Batch, SharedByJobs, why_stopped

if TYPE_CHECKING:
    import concurrent.futures


class _PromptJob:
    def __init__(
        self, original: SharedByJobs[Delegate], number: int, prompt: str, output_type: Any
    ) -> None:
        self.number = number
        self._original = original
        self._prompt = prompt
        self._output_type = output_type

    def __call__(self, cancel: CancelToken) -> Result:
        return run_in_a_fork(self._original.value, self._prompt, self._output_type, cancel)


def run_in_a_fork(
    original: Delegate,
    prompt: str,
    output_type: Any,
    cancel: CancelToken,
    listener: Listener | None = None,
    messages: list[Json] | None = None,
) -> Result:
    """Run one prompt in a fresh conversation.

    A list that is given as `messages` gets the conversation, as `Agent.messages` has it.
    """
    original._conversation.open_model()
    with contextlib.closing(original.fork()) as fork:  # a subclass may add its guards there
        conversation = fork._conversation
        task = new_task(conversation.definition, prompt, output_type)
        result = conversation.run(task, Control(cancel, listener, is_last_run=True))
        if messages is not None:
            messages += rows_of(conversation.history)
        return result


def mapped_results(
    agent: Delegate,
    prompts: Sequence[str],
    executor: concurrent.futures.Executor | None,
    output_type: Any,
) -> list[Result]:
    """Return a result for each prompt. On Ctrl-C, they are the `results` of the exception."""
    conversation = agent._conversation
    if executor is None:
        conversation.open_model()  # a missing one would fail each prompt alike
    shared = SharedByJobs(agent)
    jobs = (_PromptJob(shared, number, each, output_type) for number, each in enumerate(prompts))
    batch = Batch(conversation.definition.config, conversation.new_batch(), executor)
    ended: dict[int, Result] = {}

    def in_order() -> list[Result]:
        missing = batch.stopped or result_without_a_run("cancelled")
        return [ended.get(number, missing) for number in range(len(prompts))]

    try:
        with contextlib.closing(batch.results(jobs, len(prompts))) as results:
            for job, result in results:
                ended[job.number] = result
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["results"] = in_order()
        raise
    if batch.stopped and batch.stopped.stop_reason != "cancelled":
        CONSOLE.warn(why_stopped(batch.stopped))
    return in_order()
