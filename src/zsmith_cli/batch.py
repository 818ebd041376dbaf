"""`zsmith run --batch`: a file of prompts, and a file of results that it can go on from."""

from __future__ import annotations

import argparse
import collections
import contextlib
import functools
from collections.abc import Callable, Iterator

from zsmith import (
    CONSOLE,
    Agent,
    AuthError,
    CancelToken,
    Event,
    Json,
    QuotaError,
    Result,
    conversation_of,
    counted,
    job_results,
    listed,
    run_in_a_fork,
    settings_of,
    stated_encoding,
)

from .batch_input import read_prompts
from .batch_results import INTERRUPTED, ResultsFile, has_acted, is_settled
from .provenance import setup_digest

MOST_EQUAL_ERRORS = 10  # before any prompt has succeeded


class RowRun:
    """Runs one prompt. Its row is stored before each action, so that no kill can hide one."""

    def __init__(self, entry: Json, store: Callable[[Json], None]) -> None:
        self._entry = entry
        self._store = store
        self._calls: dict[str, Json] = {}

    def perform(self, agent: Agent, cancel: CancelToken) -> Result:
        prompt = self._entry["prompt"]
        if not self._entry.get("system"):
            return run_in_a_fork(agent, prompt, None, cancel, self._listen)
        with agent.fork().with_system_prompt(self._entry["system"]) as briefed:
            return run_in_a_fork(briefed, prompt, None, cancel, self._listen)

    def _listen(self, event: Event) -> None:
        meta = event.meta
        if event.kind == "tool_start":
            call = {"tool": meta["tool"], "arguments": event.content["arguments"]}
            self._calls[meta["tool_use_id"]] = {**call, "acts": meta["acts"]}
            if meta["acts"]:
                self._store({"text": "", "stop_reason": INTERRUPTED, "calls": self._listed()})
        elif event.kind == "tool_end":
            self._calls[meta["tool_use_id"]]["outcome"] = meta["outcome"]

    def _listed(self) -> list[Json]:
        return [dict(call) for call in list(self._calls.values())]

    def finish(self, result: Result) -> None:
        fields: Json = {"text": result.text, "stop_reason": result.stop_reason}
        if result.error:
            fields["error"] = str(result.error)
        if result.doubts:
            fields["doubts"] = list(result.doubts)
        fields["usage"] = result.usage.to_dict()
        if self._calls:
            fields["calls"] = self._listed()
        self._store(fields)


def run_batch(agent: Agent, options: argparse.Namespace) -> int:
    """Run each prompt that has no result that holds, and return the exit code."""
    config = conversation_of(agent).definition.config
    prompts = read_prompts(options.batch, stated_encoding(config, options.batch))
    setup = setup_digest(agent, with_limits=False)
    with contextlib.closing(ResultsFile(options.out, prompts, setup)) as results:
        holding = _results_that_hold(results, setup, options)
        acted = [number for number, row in results.rows.items() if has_acted(row)]
        withheld = set() if options.repeat_actions else set(acted) - holding
        todo = sorted(prompts.keys() - holding - withheld)
        results.start_again(todo)
        runs = [RowRun(prompts[each], functools.partial(results.add, each)) for each in todo]
        for run, result in _results(agent, runs, has_succeeded=bool(holding)):
            run.finish(result)
        results.put_in_order()
    if withheld:
        CONSOLE.warn(
            f"Not run again, since tools have already acted for them: the prompts of line "
            f"{listed([str(number) for number in sorted(withheld)])}. They did not finish, or ran "
            f"with another setup. Read their calls in {options.out}, or add --repeat-actions."
        )
    rows = [row for number, row in results.rows.items() if number not in withheld]
    finished = sum(row["stop_reason"] == "end_turn" for row in rows)
    CONSOLE.note(
        f"{counted(len(results.rows), 'result')} in {options.out}, {len(holding):,} of them from "
        f"before; {len(prompts) - finished:,} did not finish."
    )
    if doubted := sum("doubts" in row for row in rows):
        CONSOLE.warn(f"Unsure of {counted(doubted, 'result')}. Read their `doubts`.")
    return 0 if finished == len(prompts) else 1


def _results_that_hold(results: ResultsFile, setup: str, options: argparse.Namespace) -> set[int]:
    """Return the numbers of the prompts that were settled under this very setup.

    A row without a setup is believed only by a command that asks for none in particular.
    """
    settled = {number: row for number, row in results.rows.items() if is_settled(row)}
    holding = {number for number, row in settled.items() if row.get("setup") == setup}
    unknown = {number for number, row in settled.items() if "setup" not in row}
    has_additions = options.tools or options.documents or options.examples
    if settings_of(options) or options.system is not None or has_additions:
        return holding
    if unknown:
        CONSOLE.warn(
            f"Keeping {counted(len(unknown), 'result')} whose model and settings {options.out} "
            "does not record. To run those prompts again, name the model with --model."
        )
    return holding | unknown


def _results(
    agent: Agent, runs: list[RowRun], has_succeeded: bool
) -> Iterator[tuple[RowRun, Result]]:
    """Yield each run with its result, up to an error that every other would get too."""
    config = conversation_of(agent).definition.config
    cancel = CancelToken()
    jobs = [functools.partial(run.perform, agent, cancel) for run in runs]
    errors: collections.Counter[str] = collections.Counter()
    with contextlib.closing(job_results(jobs, cancel, config)) as results:
        for index, result in results:
            yield runs[index], result
            cause = str(result.error) if result.stop_reason == "error" else ""
            errors[cause] += 1
            has_succeeded = has_succeeded or not cause
            is_constant = errors[cause] == MOST_EQUAL_ERRORS and not has_succeeded
            if is_constant or isinstance(result.error, (AuthError, QuotaError)):
                CONSOLE.warn(f"Stopping, since every prompt would fail alike. {cause}")
                return
    if causes := [cause for cause, _ in errors.most_common() if cause]:
        CONSOLE.warn(f"The most common error: {causes[0]}")
