"""`--batch`: a file of prompts, and a file of results that it can go on from."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...base.cancel import CancelToken
from ...base.jsondata import Json
from ...base.text import counted, listed
from ...core.events import Event
from ...system.command_line import settings_of
from ...system.console import CONSOLE
from ..subagent import Delegate
from ..task import Result
from .engine import Batch, why_stopped
from .prompt_files import PROMPT_FORMATS, read_prompts
from .prompts import run_in_a_fork
from .provenance import setup_digest
from .result_files import INTERRUPTED_ROW, ResultsFile, has_acted, is_settled_row
from .result_tables import opened_results

if TYPE_CHECKING:
    import argparse


def add_batch_options(parser: argparse.ArgumentParser) -> None:
    about = (
        "run each prompt in it by itself: JSON Lines, a JSON array, a sheet or lines; - is stdin"
    )
    parser.add_argument("--batch", metavar="FILE", help=about)
    about = "of the batch, where its name does not say"
    parser.add_argument("--format", choices=PROMPT_FORMATS, default="", help=about)
    about = "the batch's results, as .jsonl or .csv; it goes on from those"
    parser.add_argument("--out", metavar="FILE", help=about)
    about = "with --batch: also run those prompts again for which a tool has already acted"
    parser.add_argument("--repeat-actions", action="store_true", help=about)


def check_batch_options(options: argparse.Namespace) -> None:
    has_single_task = options.prompt or options.image or options.file or options.session
    is_half_a_batch = bool(options.batch) != bool(options.out)
    if is_half_a_batch or (options.batch and has_single_task):
        options.parser.error("--batch goes with --out, and with no prompt, attachment or session")
    if not options.batch and (options.format or options.repeat_actions):
        options.parser.error("--format and --repeat-actions go with --batch")


class RowRun:
    """Runs one prompt. Its row is stored before each action, so that no kill can hide one."""

    def __init__(self, original: Delegate, entry: Json, store: Callable[[Json], None]) -> None:
        self._original = original
        self._entry = entry
        self._store = store
        self._calls: dict[str, Json] = {}

    def __call__(self, cancel: CancelToken) -> Result:
        briefed = self._original
        if system := self._entry.get("system"):
            briefed = briefed.fork()
            conversation = briefed._conversation
            conversation.definition = conversation.definition._replace(system_prompt=system)
        return run_in_a_fork(briefed, self._entry["prompt"], None, cancel, self._listen)

    def _listen(self, event: Event) -> None:
        meta = event.meta
        if event.kind == "tool_start":
            call = {"tool": meta["tool"], "arguments": event.content["arguments"]}
            self._calls[meta["tool_use_id"]] = {**call, "acts": meta["acts"]}
            if meta["acts"]:
                self._store({"text": "", "stop_reason": INTERRUPTED_ROW, "calls": self._listed()})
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


def run_batch(agent: Delegate, options: argparse.Namespace, code: str = "") -> int:
    """Run each prompt that has no result that holds, and return the exit code.

    `code` is a digest of the script, if there is one.
    """
    conversation = agent._conversation
    config = conversation.definition.config
    config.set_default("log.sink", "none")
    prompts = read_prompts(options.batch, config, options.format)
    setup = setup_digest(conversation, with_limits=False, sources=code)
    with opened_results(options.out, prompts, setup) as results:
        holding = _results_that_hold(results, setup, options)
        acted = [number for number, row in results.rows.items() if has_acted(row)]
        withheld = set() if options.repeat_actions else set(acted) - holding
        todo = sorted(prompts.keys() - holding - withheld)
        results.start_again(todo)
        _run_rows(agent, prompts, todo, results, has_succeeded=bool(holding))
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
    settled = {number: row for number, row in results.rows.items() if is_settled_row(row)}
    holding = {number for number, row in settled.items() if row.get("setup") == setup}
    unknown = {number for number, row in settled.items() if "setup" not in row}
    has_tools = vars(options).get("tools", True)  # a script has its own
    has_additions = has_tools or options.documents or options.examples
    if settings_of(options) or options.system is not None or has_additions:
        return holding
    if unknown:
        CONSOLE.warn(
            f"Keeping {counted(len(unknown), 'result')} whose model and settings {options.out} "
            "does not record. To run those prompts again, name the model with --model."
        )
    return holding | unknown


def _run_rows(
    agent: Delegate,
    prompts: dict[int, Json],
    todo: list[int],
    results: ResultsFile,
    has_succeeded: bool,
) -> None:
    batch = Batch(agent._conversation.definition.config, has_succeeded=has_succeeded)
    runs = (RowRun(agent, prompts[each], functools.partial(results.add, each)) for each in todo)
    errors: collections.Counter[str] = collections.Counter()
    with contextlib.closing(batch.results(runs, len(todo))) as ended:
        for run, result in ended:
            run.finish(result)
            if result.stop_reason == "error":
                errors[str(result.error)] += 1
    if batch.stopped:
        CONSOLE.warn(why_stopped(batch.stopped))
    elif errors:
        CONSOLE.warn(f"The most common error: {errors.most_common(1)[0][0]}")
