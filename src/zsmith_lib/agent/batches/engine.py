"""The one batch engine, under `map`, `run --batch`, `eval` and `extract`."""

from __future__ import annotations

import contextlib
import contextvars
import os
import queue
from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from ...base.cancel import POLL_SECONDS, CancelToken, do_nothing
from ...base.context import set_for_now
from ...base.errors import Cancelled, ZsmithError, described_error
from ...config.config import Config
from ...recording.log import HAS_OWN_PROGRESS
from ...system.console import CONSOLE
from ..task import Result, result_without_a_run
from .progress import BatchProgress
from .stopping import StopRules

if TYPE_CHECKING:
    import concurrent.futures


class _Job(Protocol):
    """One piece of work, which `cancel` stops. To run in another process, it must pickle."""

    def __call__(self, cancel: CancelToken, /) -> Result: ...


BatchJob = TypeVar("BatchJob", bound=_Job)
_SharedValue = TypeVar("_SharedValue")

_MOST_ON_AN_EXECUTOR = 1000  # jobs that are pending at once
_SHARED_IN_THIS_WORKER: dict[bytes, SharedByJobs[Any]] = {}


class SharedByJobs(Generic[_SharedValue]):
    """A value of which a worker process keeps one copy, so that its jobs share connections."""

    def __init__(self, value: _SharedValue) -> None:
        self.value = value
        self._id = os.urandom(8)

    def __reduce__(self) -> tuple[Any, ...]:
        return _workers_copy, (self._id, self.value)


def _workers_copy(shared_id: bytes, value: object) -> SharedByJobs[Any]:
    """Unpickle a shared value as the copy that this process has. Only the newest is kept."""
    shared = _SHARED_IN_THIS_WORKER.setdefault(shared_id, SharedByJobs(value))
    older_ids = list(_SHARED_IN_THIS_WORKER)[:-1]
    for older_id in older_ids:
        _SHARED_IN_THIS_WORKER.pop(older_id, None)
    return shared


class _SubmittedJob:
    """Turns what a job raises into its result. The batch's token stays in the batch's process."""

    def __init__(self, job: _Job, batch: CancelToken | None = None) -> None:
        self._job = job
        self._batch = batch or CancelToken()

    def __reduce__(self) -> tuple[Any, ...]:
        return _SubmittedJob, (self._job,)

    def __call__(self) -> Result:
        own = CancelToken()  # a run that fails cancels its token, which must not end the batch
        linked = self._batch.on_cancel(lambda: own.cancel(self._batch.reason))
        try:
            with linked, set_for_now(HAS_OWN_PROGRESS, True):
                return self._job(own)
        except Cancelled:
            reason = own.reason or self._batch.reason
            return result_without_a_run(reason or "cancelled")
        except Exception as error:
            return _failed_job_result(error)


def _failed_job_result(error: BaseException) -> Result:
    if isinstance(error, ZsmithError):
        return result_without_a_run("error", error)
    return result_without_a_run("error", ZsmithError(described_error(error)))


class Batch:
    """Runs jobs side by side, and holds only those that are under way.

    Args:
        config: Has the number of jobs at once, and the budget for all of them.
        cancel: Stops the jobs under way, and the rest.
        executor: Where to run them. By default, on threads.
        has_succeeded: Whether earlier results show that the setup can work.

    Attributes:
        while_waiting: Is called often, on the caller's thread, while jobs are awaited.
        stopped: If the batch has stopped early, the result for each job that was not started.
    """

    def __init__(
        self,
        config: Config,
        cancel: CancelToken | None = None,
        executor: concurrent.futures.Executor | None = None,
        has_succeeded: bool = False,
    ) -> None:
        self._cancel = cancel or CancelToken()
        self._executor = executor
        self._parallel = config.integer("agent.map.parallel")
        self._rules = StopRules(config, has_succeeded)
        self._successes = 0
        self.while_waiting: Callable[[], None] = do_nothing
        self.stopped: Result | None = None

    def results(
        self,
        jobs: Iterable[BatchJob],
        total: int | None,
        stored: Callable[[BatchJob], Result | None] = lambda job: None,
    ) -> Generator[tuple[BatchJob, Result], None, None]:
        """Yield each job with its result when that is ready. Closing the generator stops them.

        Args:
            jobs: They are taken as they are needed. If the batch stops, the rest get no result.
            total: How many there are, if that is known.
            stored: Gives a job's result from an earlier time, if it still holds.
        """
        progress = BatchProgress(total)
        with contextlib.ExitStack() as stack:
            pending: _PendingJobs[BatchJob] = stack.enter_context(
                _PendingJobs(self._executor, self._parallel, self._cancel)
            )
            stack.callback(CONSOLE.progress, "")
            for job in jobs:
                if result := stored(job):
                    self._rules.note_stored()
                    progress.count(result, is_new=False)
                    progress.show()
                    yield job, result
                    yield from self._ended(pending, progress, must_wait=lambda count: False)
                    continue
                yield from self._ended(pending, progress, must_wait=self._is_full)
                self.stopped = self._reason_to_stop()
                if self.stopped:
                    break
                pending.add(job)
            yield from self._ended(pending, progress, must_wait=lambda count: count > 0)

    def _reason_to_stop(self) -> Result | None:
        if self._cancel.cancelled:
            return result_without_a_run(self._cancel.reason)
        return self._rules.verdict()

    def _is_full(self, pending: int) -> bool:
        """Say whether a job must end before the next is added.

        A batch starts with few jobs, and goes further ahead with each success.
        """
        most = _MOST_ON_AN_EXECUTOR if self._executor else 2 * self._parallel
        if pending >= min(self._parallel + self._successes, most):
            return True
        return pending > 0 and not self._rules.can_afford(pending + 1)

    def _ended(
        self,
        pending: _PendingJobs[BatchJob],
        progress: BatchProgress,
        must_wait: Callable[[int], bool],
    ) -> Generator[tuple[BatchJob, Result], None, None]:
        """Yield the jobs that have ended, and wait for more as long as `must_wait` says."""
        while pending.has_ended_jobs or must_wait(len(pending)):
            if self._rules.is_out_of_time:
                self._cancel.cancel("budget")
            stop = self._reason_to_stop()
            if stop:
                pending.withdraw()
            progress.show()
            ended = pending.next_ended()
            if not ended:
                self.while_waiting()
                continue
            job, result = ended
            if not result:  # it was withdrawn
                self.stopped = stop or result_without_a_run("cancelled")
                continue
            self._rules.note(result)
            if result.stop_reason == "end_turn":
                self._successes += 1
            progress.count(result, is_new=True)
            yield job, result


class _PendingJobs(Generic[BatchJob]):
    """The jobs that have been submitted, and whose results have not been taken."""

    def __init__(
        self, executor: concurrent.futures.Executor | None, threads: int, cancel: CancelToken
    ) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._has_own_threads = executor is None
        self._executor = executor or ThreadPoolExecutor(threads, "zsmith-batch")
        self._cancel = cancel
        self._jobs: dict[concurrent.futures.Future[Result], BatchJob] = {}
        self._ended: queue.SimpleQueue[concurrent.futures.Future[Result]] = queue.SimpleQueue()
        self._is_withdrawn = False

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def has_ended_jobs(self) -> bool:
        return not self._ended.empty()

    def add(self, job: BatchJob) -> None:
        submitted = _SubmittedJob(job, self._cancel)
        if self._has_own_threads:
            future = self._executor.submit(contextvars.copy_context().run, submitted)
        else:
            future = self._executor.submit(submitted)
        self._jobs[future] = job
        future.add_done_callback(self._ended.put)

    def next_ended(self) -> tuple[BatchJob, Result | None] | None:
        """Wait a moment for a job to end. One that was withdrawn has no result."""
        try:
            future = self._ended.get(timeout=POLL_SECONDS * 4)
        except queue.Empty:
            return None
        job = self._jobs.pop(future)
        if future.cancelled():
            return job, None
        if error := future.exception():  # of the executor itself, such as a worker that died
            return job, _failed_job_result(error)
        return job, future.result()

    def withdraw(self) -> None:
        """Take back the jobs that have not started."""
        if not self._is_withdrawn:
            self._is_withdrawn = True
            for future in self._jobs:
                future.cancel()

    def __enter__(self) -> _PendingJobs[BatchJob]:
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._jobs:
            self.withdraw()
            self._cancel.cancel()
        if self._has_own_threads:
            self._executor.shutdown(wait=False)


def why_stopped(stopped: Result) -> str:
    """Say why a batch has ended early."""
    if stopped.error:
        return f"Stopping, since every row would fail alike. {stopped.error}"
    if stopped.stop_reason == "budget":
        return "Stopping, since the budget is spent. Raise batch.budget.tokens, .cost or .duration."
    return "The batch was cancelled."
