"""Many prompts, each in a conversation of its own: on threads, or on any executor."""

from __future__ import annotations

import contextlib
import contextvars
import os
import queue
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..base.cancel import POLL_SECONDS, CancelToken
from ..base.context import set_for_now
from ..base.errors import Cancelled, ZsmithError, described_error
from ..base.jsondata import Json
from ..config.config import Config
from ..core.events import Listener
from ..recording.log import HAS_OWN_PROGRESS
from ..system.console import CONSOLE
from .conversation import Control
from .rows import rows_of
from .subagent import Delegate
from .task import Result, new_task, result_without_a_run

if TYPE_CHECKING:
    import concurrent.futures

_BAR_WIDTH = 24
# In a worker process: the last batch's agent, so that its prompts share connections and pauses.
_BATCH_AGENTS: dict[bytes, Delegate] = {}


class _BatchJob:
    """One prompt. Its cancel token stays behind if it is sent to another process."""

    def __init__(
        self,
        agent: Delegate,
        batch_id: bytes,
        prompt: str,
        output_type: Any,
        cancel: CancelToken | None = None,
    ) -> None:
        self.agent = agent
        self.batch_id = batch_id
        self.prompt = prompt
        self.output_type = output_type
        self.cancel = cancel

    def __reduce__(self) -> tuple[Any, ...]:
        return _BatchJob, (self.agent, self.batch_id, self.prompt, self.output_type)

    def __call__(self) -> Result:
        agent = self.agent if self.cancel else self._shared_in_this_worker()
        return run_in_a_fork(agent, self.prompt, self.output_type, self.cancel or CancelToken())

    def _shared_in_this_worker(self) -> Delegate:
        shared = _BATCH_AGENTS.setdefault(self.batch_id, self.agent)
        for old in list(_BATCH_AGENTS)[:-1]:
            _BATCH_AGENTS.pop(old, None)
        return shared


def run_in_a_fork(
    agent: Delegate,
    prompt: str,
    output_type: Any,
    batch: CancelToken,
    listener: Listener | None = None,
    messages: list[Json] | None = None,
) -> Result:
    """Run one prompt of a batch in a fresh conversation. What it raises is in its result.

    A list that is given as `messages` gets the conversation, as `Agent.messages` has it.
    """
    own = CancelToken()  # a run that fails cancels its token, which must not end the batch
    try:
        agent._conversation.open_model()
        fork = agent.fork()
        quietly = set_for_now(HAS_OWN_PROGRESS, True)
        with quietly, contextlib.closing(fork), batch.on_cancel(own.cancel):
            conversation = fork._conversation
            task = new_task(conversation.definition, prompt, output_type)
            result = conversation.run(task, Control(own, listener, is_last_run=True))
            if messages is not None:
                messages += rows_of(conversation.history)
            return result
    except Cancelled:
        return result_without_a_run("cancelled")
    except Exception as error:
        return failed_result(error)


def failed_result(error: BaseException) -> Result:
    typed = error if isinstance(error, ZsmithError) else ZsmithError(described_error(error))
    return result_without_a_run("error", typed)


def batch_results(
    agent: Delegate,
    prompts: Sequence[str],
    executor: concurrent.futures.Executor | None = None,
    output_type: Any = None,
) -> Generator[tuple[int, Result], None, None]:
    """Run each prompt in a fork of the agent, and yield its index and result when ready."""
    conversation = agent._conversation
    cancel = conversation.new_batch()
    batch_id = os.urandom(8)
    jobs = [_BatchJob(agent, batch_id, prompt, output_type, cancel) for prompt in prompts]
    if executor is None:
        conversation.open_model()  # a missing one would fail each prompt alike
    yield from job_results(jobs, cancel, conversation.definition.config, executor)


def job_results(
    jobs: Sequence[Callable[[], Result]],
    cancel: CancelToken,
    config: Config,
    executor: concurrent.futures.Executor | None = None,
) -> Generator[tuple[int, Result], None, None]:
    """Run the jobs with a progress bar, and yield the index and result of each when ready."""
    import concurrent.futures

    ended: queue.SimpleQueue[concurrent.futures.Future[Result]] = queue.SimpleQueue()
    futures: dict[concurrent.futures.Future[Result], int] = {}
    failures = 0
    on_own_threads = executor is None
    with contextlib.ExitStack() as stack:
        if executor is None:
            threads = config.integer("agent.map.parallel")
            executor = concurrent.futures.ThreadPoolExecutor(threads, "zsmith-batch")
            stack.callback(executor.shutdown, wait=False)
        stack.callback(CONSOLE.progress, "")
        stack.callback(cancel.cancel)
        stack.callback(lambda: [future.cancel() for future in futures])
        for index, job in enumerate(jobs):
            if on_own_threads:
                future = executor.submit(contextvars.copy_context().run, job)
            else:
                future = executor.submit(job)
            futures[future] = index
            future.add_done_callback(ended.put)
        while futures:
            CONSOLE.progress(_progress_bar(len(jobs) - len(futures), len(jobs), failures))
            future = _next_ended(ended, futures if cancel.cancelled else ())
            if future:
                result = _result_of_future(future)
                failures += result.stop_reason == "error"
                yield futures.pop(future), result


def _next_ended(ended: queue.SimpleQueue[Any], unwanted: Iterable[Any]) -> Any:
    if ended.empty():
        for future in unwanted:
            future.cancel()
    with contextlib.suppress(queue.Empty):
        return ended.get(timeout=POLL_SECONDS * 4)
    return None


def _result_of_future(future: concurrent.futures.Future[Result]) -> Result:
    if future.cancelled():
        return result_without_a_run("cancelled")
    error = future.exception()  # of the executor itself, such as a worker that died
    return failed_result(error) if error else future.result()


def _progress_bar(done: int, total: int, failures: int) -> str:
    bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, ".")
    return f"[{bar}] {done:,} of {total:,}" + (f", {failures:,} failed" if failures else "")
