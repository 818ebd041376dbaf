"""`--batch`: runs a file of prompts into a file of results, from which it can resume."""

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
    """Exit with a usage error if the options of a batch are incomplete or mixed with others."""
    if options.batch or options.out:
        is_complete = options.batch and options.out
        has_single_task = any([options.prompt, options.image, options.file, options.session])
        if has_single_task or not is_complete:
            options.parser.error(
                "--batch goes with --out, and with no prompt, attachment or session"
            )
    elif options.format or options.repeat_actions:
        options.parser.error("--format and --repeat-actions go with --batch")


class RowRun:
    """Runs one prompt. Its row is stored before each action, so that no kill can hide one."""

    def __init__(self, original: Delegate, entry: Json, store: Callable[[Json], None]) -> None:
        self._original = original
        self._entry = entry
        self._store = store
        self._calls: dict[str, Json] = {}

    def __call__(self, cancel: CancelToken) -> Result:
        agent = self._original
        if system := self._entry.get("system"):
            agent = agent.fork()
            conversation = agent._conversation
            conversation.definition = conversation.definition._replace(system_prompt=system)
        return run_in_a_fork(agent, self._entry["prompt"], None, cancel, self._listen)

    def _listen(self, event: Event) -> None:
        meta = event.meta
        if event.kind == "tool_start":
            self._calls[meta["tool_use_id"]] = {
                "tool": meta["tool"],
                "arguments": event.content["arguments"],
                "acts": meta["acts"],
            }
            if meta["acts"]:
                calls = self._copied_calls()
                self._store({"text": "", "stop_reason": INTERRUPTED_ROW, "calls": calls})
        elif event.kind == "tool_end":
            self._calls[meta["tool_use_id"]]["outcome"] = meta["outcome"]

    def _copied_calls(self) -> list[Json]:
        return [dict(call) for call in list(self._calls.values())]

    def finish(self, result: Result) -> None:
        fields: Json = {"text": result.text, "stop_reason": result.stop_reason}
        if result.error:
            fields["error"] = str(result.error)
        if result.doubts:
            fields["doubts"] = list(result.doubts)
        fields["usage"] = result.usage.to_dict()
        if self._calls:
            fields["calls"] = self._copied_calls()
        self._store(fields)


def run_batch(agent: Delegate, options: argparse.Namespace, code: str = "") -> int:
    """Run each prompt that has no valid result yet, and return the exit code.

    `code` is a digest of the script, if there is one.
    """
    conversation = agent._conversation
    config = conversation.definition.config
    config.set_default("log.sink", "none")
    prompts = read_prompts(options.batch, config, options.format)
    setup = setup_digest(conversation, with_limits=False, sources=code)
    with opened_results(options.out, prompts, setup) as results:
        reused = _reusable_results(results, setup, options)
        withheld = set()  # the prompts whose actions would be repeated
        if not options.repeat_actions:
            acted = {number for number, row in results.rows.items() if has_acted(row)}
            withheld = acted - reused
        todo = sorted(prompts.keys() - reused - withheld)
        results.start_again(todo)
        _run_rows(agent, prompts, todo, results, has_succeeded=bool(reused))
        results.put_in_order()
    if withheld:
        lines = listed([str(number) for number in sorted(withheld)])
        CONSOLE.warn(
            f"Not run again, since tools have already acted for them: the prompts of line {lines}. "
            f"They did not finish, or ran with another setup. Read their calls in {options.out}, "
            "or add --repeat-actions."
        )
    rows = [row for number, row in results.rows.items() if number not in withheld]
    finished = sum(row["stop_reason"] == "end_turn" for row in rows)
    CONSOLE.note(
        f"{counted(len(results.rows), 'result')} in {options.out}, {len(reused):,} of them from "
        f"before; {len(prompts) - finished:,} did not finish."
    )
    if doubted := sum("doubts" in row for row in rows):
        CONSOLE.warn(f"Unsure of {counted(doubted, 'result')}. Read their `doubts`.")
    return 0 if finished == len(prompts) else 1


def _reusable_results(results: ResultsFile, setup: str, options: argparse.Namespace) -> set[int]:
    """Return the numbers of the prompts that were settled under this very setup.

    A row that records no setup is believed only by a command that asks for none in particular.
    """
    same_setup = set()
    unknown_setup = set()
    for number, row in results.rows.items():
        if not is_settled_row(row):
            continue
        if "setup" not in row:
            unknown_setup.add(number)
        elif row["setup"] == setup:
            same_setup.add(number)
    if _asks_for_a_setup(options):
        return same_setup
    if unknown_setup:
        CONSOLE.warn(
            f"Keeping {counted(len(unknown_setup), 'result')} whose model and settings "
            f"{options.out} does not record. To run those prompts again, name the model with "
            "--model."
        )
    return same_setup | unknown_setup


def _asks_for_a_setup(options: argparse.Namespace) -> bool:
    if settings_of(options) or options.system is not None:
        return True
    tools = getattr(options, "tools", True)  # a script lacks that option, and has its own tools
    return any([tools, options.documents, options.examples])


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
        [(error, _)] = errors.most_common(1)
        CONSOLE.warn(f"The most common error: {error}")
