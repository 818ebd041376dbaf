"""Many prompts, each in a conversation of its own: on threads, or on any executor."""

from __future__ import annotations

import contextlib
import contextvars
import os
import queue
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..core.cancel import POLL_SECONDS, CancelToken
from ..core.console import CONSOLE
from ..core.errors import ZsmithError, described_error
from ..core.log import HAS_OWN_PROGRESS
from ..core.messages import Usage
from ..core.scope import set_for_now
from .task import Result

if TYPE_CHECKING:
    import concurrent.futures

_BAR_WIDTH = 24
# In a worker process: the last batch's agent, so that its prompts share connections and pauses.
_BATCH_AGENTS: dict[bytes, Any] = {}


class _BatchJob:
    """One prompt. Its cancel token stays behind if it is sent to another process."""

    def __init__(
        self, agent: Any, batch: bytes, index: int, task: Any, cancel: CancelToken
    ) -> None:
        self.agent, self.batch, self.index, self.task = agent, batch, index, task
        self.cancel: CancelToken | None = cancel

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cancel": None}

    def __call__(self) -> Result:
        if self.cancel is None:
            self.agent = _BATCH_AGENTS.setdefault(self.batch, self.agent)
            for old in list(_BATCH_AGENTS)[:-1]:
                _BATCH_AGENTS.pop(old, None)
        try:
            with set_for_now(HAS_OWN_PROGRESS, True):
                result: Result = self.agent._run_apart(*self.task, self.cancel or CancelToken())
        except Exception as error:
            return _failed_result(error)
        return result


def _failed_result(error: BaseException) -> Result:
    typed = error if isinstance(error, ZsmithError) else ZsmithError(described_error(error))
    return Result("", None, "", Usage(), "error", typed)


def batch_results(
    agent: Any,
    tasks: Sequence[tuple[str, Any]],
    executor: concurrent.futures.Executor | int,
    cancel: CancelToken,
) -> Generator[tuple[int, Result], None, None]:
    """Each index and result as it is ready. A number stands for so many threads."""
    import concurrent.futures

    ended: queue.SimpleQueue[concurrent.futures.Future[Result]] = queue.SimpleQueue()
    futures: dict[concurrent.futures.Future[Result], int] = {}
    batch, failures = os.urandom(8), 0
    with contextlib.ExitStack() as stack:
        on_own_threads = isinstance(executor, int)
        if isinstance(executor, int):
            executor = concurrent.futures.ThreadPoolExecutor(executor, "zsmith-batch")
            stack.callback(executor.shutdown, wait=False)
        stack.callback(CONSOLE.progress, "")
        stack.callback(cancel.cancel)
        stack.callback(lambda: [future.cancel() for future in futures])
        for index, task in enumerate(tasks):
            job: Callable[..., Result] = _BatchJob(agent, batch, index, task, cancel)
            work = (contextvars.copy_context().run, job) if on_own_threads else (job,)
            future = executor.submit(*work)
            futures[future] = index
            future.add_done_callback(ended.put)
        while futures:
            CONSOLE.progress(_progress_bar(len(tasks) - len(futures), len(tasks), failures))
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
        return Result("", None, "", Usage(), "cancelled")
    error = future.exception()  # of the executor itself, such as a worker that died
    return _failed_result(error) if error else future.result()


def _progress_bar(done: int, total: int, failures: int) -> str:
    bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, ".")
    return f"[{bar}] {done:,} of {total:,}" + (f", {failures:,} failed" if failures else "")
