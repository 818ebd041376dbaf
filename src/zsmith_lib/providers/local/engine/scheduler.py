"""The one thread on which a model is loaded and computes, for all who ask it at once.

Ctrl-C cannot reach a thread that is inside the library, so that must not be the caller's. And
OpenMP keeps workers for each thread that has called it, and is slow once they outnumber the cores.
"""

from __future__ import annotations

import atexit
import os
import queue
import threading
import time
from collections.abc import Callable

from ....base.cancel import POLL_SECONDS, CancelToken
from ....base.errors import Cancelled, ModelError
from ....system.console import CONSOLE, report_progress
from .costs import BatchCosts, typical_cpu_cost, typical_gpu_cost
from .drafting import DraftMemory
from .engine import Engine
from .generation import Generation, ReplyPlan
from .gguf import model_name
from .jobs import BatchShare, ReplyJob, RunningJob, WrittenReply, planned_batch
from .loading import load_engine
from .options import EngineOptions
from .slots import BATCH_ABORTED, NO_ROOM_IN_CACHE, Slot
from .states import WORTH_KEEPING, PromptCache, shared_length
from .threads import ThreadCount

_QUIET_EXIT_SECONDS = 3
_SHOWING_PAUSE_SECONDS = 0.02
_SCHEDULERS: dict[EngineOptions, Scheduler] = {}
_SCHEDULERS_CHANGE = threading.Lock()
_ENGINE_LOADING = threading.Lock()  # a library's log and its back ends are global


class Scheduler:
    """Gives each request a slot, and evaluates the next tokens of all of them in one batch."""

    engine: Engine  # once it is loaded

    def __init__(self, options: EngineOptions) -> None:
        self.process = os.getpid()
        self._options = options
        self._loaded = threading.Event()
        self._load_error: BaseException | None = None
        self._closing = CancelToken()
        self._arrivals: queue.SimpleQueue[ReplyJob | None] = queue.SimpleQueue()
        self._caches: dict[int, PromptCache] = {}
        self._batch_change = threading.Lock()
        self._batch: list[BatchShare] = []  # the one that is being evaluated
        # The rest is for the engine's thread alone.
        self._waiting: list[ReplyJob] = []
        self._running: list[RunningJob] = []  # the oldest first
        self._is_crowded = False  # no job may start until one has ended
        self._threads = ThreadCount(options.threads)
        self._costs: dict[int, BatchCosts] = {}  # by the count of threads
        self._draft_memory = DraftMemory()
        self._thread = threading.Thread(target=self._work, name="zsmith-model", daemon=True)
        atexit.register(self._close)  # Metal aborts at exit if its buffers are still in use
        self._thread.start()

    def wait_until_loaded(self, cancel: CancelToken) -> None:
        if not self._loaded.is_set():
            self._report_loading(cancel)
        if self._load_error:
            raise self._load_error

    def _report_loading(self, cancel: CancelToken) -> None:
        report_progress(f"Loading {model_name(self._options.model)}")
        try:
            while not self._loaded.wait(POLL_SECONDS):
                cancel.check()
        finally:
            report_progress("")

    def write_reply(
        self,
        plan: ReplyPlan,
        cache_bytes: int,
        show: Callable[[str, str], object],
        cancel: CancelToken,
    ) -> WrittenReply:
        """Have one reply written. `show` gets its pieces, on the calling thread."""
        cache = self._caches.setdefault(cache_bytes, PromptCache(self.engine, cache_bytes))
        job = ReplyJob(plan, cache)
        try:
            self._arrivals.put(job)
            while True:
                cancel.check()
                self._closing.check()
                try:
                    item = job.output.get(timeout=POLL_SECONDS)
                except queue.Empty:
                    continue
                if isinstance(item, WrittenReply):
                    return item
                if isinstance(item, Exception):
                    raise item
                show(*item)
                if job.output.empty():  # waking for each token would keep taking the engine's GIL
                    job.has_ended.wait(_SHOWING_PAUSE_SECONDS)
        finally:
            job.is_withdrawn = True
            self._interrupt_if_unwanted()

    def _interrupt_if_unwanted(self) -> None:
        """Stop the batch under way if nobody waits for any of it."""
        with self._batch_change:
            if self._batch:
                is_unwanted = all(share.running.job.is_withdrawn for share in self._batch)
                self.engine.context.interrupt(is_unwanted or self._closing.cancelled)

    def _close(self) -> None:
        """Stop whatever is being written, then free the model."""
        if self.process != os.getpid():
            return
        self._closing.cancel()
        self._arrivals.put(None)
        self._interrupt_if_unwanted()
        try:
            self._thread.join(_QUIET_EXIT_SECONDS)
            if self._thread.is_alive():  # a load cannot be stopped, nor can a batch on a GPU
                CONSOLE.note("zsmith: waiting for the local model. Ctrl-C leaves at once.")
                self._thread.join()
        except KeyboardInterrupt:
            os._exit(130)
        if not self._load_error:
            self.engine.close()

    def _work(self) -> None:
        """Run the engine's thread: load the model, then evaluate batches until exit."""
        try:
            with _ENGINE_LOADING:
                self.engine = load_engine(self._options, self._closing)
        except (Exception, Cancelled) as error:
            self._load_error = error
            with _SCHEDULERS_CHANGE:
                del _SCHEDULERS[self._options]  # the next request tries again
            return
        finally:
            self._loaded.set()
        while self._take_arrivals():
            try:
                self._drop_withdrawn()
                self._admit()
                if self._running:
                    self._step()
            except Exception as error:  # nobody may be left waiting
                for running in list(self._running):
                    self._end(running.job, error)

    def _take_arrivals(self) -> bool:
        """Queue the new jobs, waiting for one if there is no work. Returns False at exit."""
        while not self._closing.cancelled:
            has_work = self._waiting or self._running
            if has_work and self._arrivals.empty():
                return True
            if job := self._arrivals.get():
                self._waiting.append(job)
        return False

    def _drop_withdrawn(self) -> None:
        running_jobs = [running.job for running in self._running]
        for job in self._waiting + running_jobs:
            if job.is_withdrawn:
                self._end(job, None)

    def _end(self, job: ReplyJob, outcome: WrittenReply | Exception | None) -> None:
        """Let a job go. Its slot keeps its tokens for the conversation's next turn."""
        self._waiting = [other for other in self._waiting if other is not job]
        self._running = [other for other in self._running if other.job is not job]
        self._is_crowded = False
        if job.generation:
            job.generation.close()
        if outcome:
            job.output.put(outcome)
        job.has_ended.set()

    def _end_if_written(self, running: RunningJob) -> None:
        job, generation, slot = running
        reply = generation.reply
        if not reply:
            return
        has_call = any(block["type"] == "tool_use" for block in reply.content)
        if job.plan.is_last and not has_call:
            slot.spent_from = job.plan.opening if self.engine.context.can_rewind else 0
        usage = reply.usage._replace(cache_read_tokens=job.reused_tokens)
        text = generation.written.decode(errors="replace")
        self._end(job, WrittenReply(reply._replace(usage=usage), text))

    def _idle_slots(self) -> list[Slot]:
        busy = [running.slot for running in self._running]
        return [slot for slot in self.engine.context.slots if slot not in busy]

    def _admit(self) -> None:
        """Start waiting jobs, the oldest first, while there are idle slots."""
        for job in list(self._waiting):
            idle = self._idle_slots()
            if self._is_crowded or not idle:
                return
            if any(_will_evaluate_start_of(running, job) for running in self._running):
                continue
            try:
                self._start(job, idle)
            except Exception as error:
                self._end(job, error)

    def _start(self, job: ReplyJob, idle: list[Slot]) -> None:
        """Give a slot to a new job, or to one that had to give its own up."""
        slot = job.cache.slot_for(job.tokens, job.plan.opening, idle)
        if not job.generation:
            job.reused_tokens = len(slot.tokens)
            memory = DraftMemory() if job.plan.is_repeatable else self._draft_memory
            job.generation = Generation(self.engine, job.plan, memory, job.show)
        self._waiting.remove(job)
        running = RunningJob(job, job.generation, slot)
        self._running.append(running)
        self._end_if_written(running)  # a grammar may fix the whole reply

    def _step(self) -> None:
        """Evaluate one batch, and let each job in it sample from its logits."""
        context = self.engine.context
        # The count of threads can change the last digits of the logits.
        is_repeatable = any(running.job.plan.is_repeatable for running in self._running)
        threads = self._options.threads if is_repeatable else self._threads.at(time.perf_counter())
        context.use_threads(threads)
        if threads not in self._costs:
            typical = typical_gpu_cost if context.is_all_on_gpu else typical_cpu_cost
            self._costs[threads] = BatchCosts(typical)
        costs = self._costs[threads]
        shares = planned_batch(self._running, context, costs)
        code = self._evaluate(shares, costs)
        if code == BATCH_ABORTED:
            return
        if code == NO_ROOM_IN_CACHE and self._make_room():
            return
        if code:
            raise ModelError(
                f"llama.cpp failed on the prompt (code {code}): {self.engine.llama.take_error()}. "
                "Lower local.context.length or local.gpu.layers."
            )
        first_row = 0
        for share in shares:
            try:
                share.take_logits(first_row)
                self._end_if_written(share.running)
            except Exception as error:
                self._end(share.running.job, error)
            first_row += len(share)

    def _evaluate(self, shares: list[BatchShare], costs: BatchCosts) -> int:
        """Evaluate and time a batch, and return llama.cpp's code."""
        with self._batch_change:
            self._batch = shares
        self._interrupt_if_unwanted()
        started = time.perf_counter()
        cpu_started = time.process_time()
        try:
            code = self.engine.context.evaluate([share.slot_input() for share in shares])
        finally:
            with self._batch_change:
                self._batch = []
        ended = time.perf_counter()
        if not code:
            costs.record(sum(map(len, shares)), ended - started)
        if not self.engine.context.is_on_gpu:  # there the threads sleep while the GPU works
            self._threads.record(started, ended, time.process_time() - cpu_started)
        return code

    def _make_room(self) -> bool:
        """Make room in the cache, in the cheapest way that is left. Returns False if none is.

        It drops an ended conversation, grows the cache, vacates an idle slot, or at last sends the
        youngest job back to wait.
        """
        self.engine.llama.take_error()
        idle = self._idle_slots()
        for slot in idle:
            if slot.spent_from is not None and slot.spent_from < len(slot.tokens):
                slot.rewind(slot.spent_from)
                return True
        if self.engine.context.grow():
            return True
        youngest = self._running[-1]
        used = [slot for slot in idle if slot.tokens]
        if used:
            youngest.job.cache.vacate(max(used, key=lambda slot: len(slot.tokens)))
            return True
        if len(self._running) == 1:
            return False
        youngest.job.cache.vacate(youngest.slot)
        self._running.pop()
        self._waiting.insert(0, youngest.job)
        self._is_crowded = True
        return True


def _will_evaluate_start_of(running: RunningJob, job: ReplyJob) -> bool:
    """Say whether a job should wait, since it can share what a running one is about to evaluate."""
    if not running.is_reading_prompt:
        return False
    shared = shared_length(running.job.plan.prompt, job.tokens[:-1])
    return shared - len(running.slot.tokens) >= WORTH_KEEPING


def shared_scheduler(options: EngineOptions, cancel: CancelToken) -> Scheduler:
    """Load a model once, for all agents of the process."""
    if any(scheduler.process != os.getpid() for scheduler in list(_SCHEDULERS.values())):
        raise ModelError(
            "This process was forked after a local model was loaded, and its threads do not "
            'survive that. Use threads, or start workers with the "spawn" method.'
        )
    with _SCHEDULERS_CHANGE:
        if options not in _SCHEDULERS:
            _SCHEDULERS[options] = Scheduler(options)
        scheduler = _SCHEDULERS[options]
    scheduler.wait_until_loaded(cancel)
    return scheduler
