"""Score an agent on cases, for each model and system prompt.

Each line of CASES is like {"prompt": "What is 6 * 7?", "contains": "42", "calls": ["calculator"]}.
Other things that may have to hold: excludes, matches, output, no_calls, and check, which names a
function in SCRIPT. The script defines `agent`.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import sys
from typing import Any

from zsmith import (
    CONSOLE,
    Agent,
    Batch,
    Config,
    Json,
    ZsmithError,
    add_settings_option,
    counted,
    digest_of_files,
    dump_json,
    helper_modules,
    open_regular_file,
    text_digest,
    why_stopped,
)

from ..agents.mcp_files import add_mcp_servers
from ..agents.scripts import load_script
from ..agents.toolsets import add_tools_option, named_tools
from .cases import Case, read_cases
from .examples import ExamplesFile, is_exemplary
from .report import failure_lines, score_of, score_table
from .stored import StoredResults
from .trials import RunTrace, Trial, Variant


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", metavar="CASES", help="a file of JSON Lines")
    parser.add_argument("script", metavar="SCRIPT", nargs="?", help="default: a plain agent")
    parser.add_argument("--model", action="append", help="repeat it to compare models")
    about = "a system prompt; repeat it to compare prompts"
    parser.add_argument("--system", metavar="TEXT", action="append", help=about)
    parser.add_argument("--runs", metavar="N", type=_count, default=1, help="of each case")
    about = "exit with 1 under this pass rate, such as 80%%; default: 100%%"
    parser.add_argument("--threshold", metavar="RATE", type=_rate, default=1.0, help=about)
    parser.add_argument("--out", metavar="FILE", help="keep results there, and go on from them")
    parser.add_argument("--examples", metavar="FILE", help="worked runs for the model to follow")
    about = "add the runs that passed to this file, for --examples or with_examples"
    parser.add_argument("--save-examples", metavar="FILE", help=about)
    parser.add_argument("--json", action="store_true", help="print the scores and each run as JSON")
    add_tools_option(parser)
    add_settings_option(parser)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def _rate(text: str) -> float:
    with contextlib.suppress(ValueError):
        rate = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 <= rate <= 1:
            return rate
    raise argparse.ArgumentTypeError("write it like 80% or 0.8")


def main(options: argparse.Namespace) -> int:
    if options.script and options.tools:
        options.parser.error("--tools is for the plain agent. A script names its own")
    settings = dict(options.settings)
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # what scripts and tools print
        cases = read_cases(options.cases, _defined_names(options, stack))
        saved = ExamplesFile(options.save_examples, cases) if options.save_examples else None
        script_digest = _script_digest(options.script)
        helpers = helper_modules(options.script) if options.script else []
        variants = _variants(options, settings, digest_of_files(helpers))
        plans = [_trials(cases, variant, script_digest, options) for variant in variants]
        stored = stack.enter_context(contextlib.closing(StoredResults(options.out)))
        config = Config(given=settings)
        has_other_inputs = bool(helpers or config.prompt_file() or options.examples)
        _forget_outdated(plans, stored, has_other_inputs)
        if saved:
            _forget_passes_without_messages(stored)
        _run_missing(plans, stored, config, keeps_messages=bool(saved))
    scores = []
    all_rows = []
    for trials in plans:
        rows = [stored.rows[trial.digest] for trial in trials]
        scores.append(score_of(rows))
        all_rows += rows
    _print_report(scores, all_rows, options)
    if saved:
        saved.add(all_rows)
    has_passed = all(score["pass_rate"] >= options.threshold for score in scores)
    return 0 if has_passed else 1


def _defined_names(options: argparse.Namespace, stack: contextlib.ExitStack) -> dict[str, Any]:
    """Return what the script defines. Without a script, that is a plain `agent`."""
    if options.script:
        return vars(load_script(options.script))
    agent = stack.enter_context(Agent(tools=named_tools(options), config=dict(options.settings)))
    add_mcp_servers(agent)
    return {"agent": agent}


def _script_digest(path: str | None) -> str:
    if not path:
        return ""
    with open_regular_file(path) as file:
        return text_digest(file.read().hex())


def _variants(options: argparse.Namespace, settings: Json, helpers_digest: str) -> list[Variant]:
    """Combine each model with each system prompt. One that is given twice counts once."""
    models = dict.fromkeys(options.model or [settings.get("model")])
    systems = dict.fromkeys(options.system or [None])
    return [
        Variant(model, system, settings, helpers_digest, options.examples)
        for model, system in itertools.product(models, systems)
    ]


def _trials(
    cases: list[Case], variant: Variant, script_digest: str, options: argparse.Namespace
) -> list[Trial]:
    """List a variant's trials, each with a digest of its case and its setup."""
    settings = sorted(variant.settings.items())
    setup = [script_digest, options.tools, variant.model, variant.system, settings]
    for case in cases:
        variant.prepare(case)
    variant.inspect(cases)
    trials = []
    for run in range(1, options.runs + 1):
        for case in cases:
            facts = [setup, variant.model_of(case), case.id, case.fields, run]
            digest = text_digest(dump_json(facts))
            trials.append(Trial(case, variant, run, digest, RunTrace()))
    return trials


def _forget_outdated(
    plans: list[list[Trial]], stored: StoredResults, has_other_inputs: bool
) -> None:
    """Drop the stored results that another setup has produced.

    A row that records no setup has only its digest, which covers the script and the options. So
    it is kept only if there are no other inputs.
    """
    for trials in plans:
        for trial in trials:
            row = stored.rows.get(trial.digest)
            if not row:
                continue
            if "setup" not in row and not has_other_inputs:
                CONSOLE.warn_once("Some stored results do not record their settings, and are kept.")
            elif not row.get("setup") or row["setup"] != trial.variant.setup_of(trial.case):
                del stored.rows[trial.digest]


def _forget_passes_without_messages(stored: StoredResults) -> None:
    """Drop the passed runs that cannot become examples, so that they run again."""
    for digest, row in list(stored.rows.items()):
        if is_exemplary(row) and "messages" not in row:
            del stored.rows[digest]


def _run_missing(
    plans: list[list[Trial]], stored: StoredResults, config: Config, keeps_messages: bool
) -> None:
    """Run one variant after another, so that none slows another down."""
    known = sum(trial.digest in stored.rows for trial in itertools.chain.from_iterable(plans))
    if known:
        CONSOLE.note(f"Going on from {counted(known, 'stored result')}.")
    batch = Batch(config, has_succeeded=bool(known))
    for trials in plans:
        todo = [trial for trial in trials if trial.digest not in stored.rows]
        with contextlib.closing(batch.results(todo, len(todo))) as results:
            for trial, result in results:
                row = trial.row(result)
                if keeps_messages:
                    row["messages"] = trial.trace.messages
                stored.add(row)
        if batch.stopped:  # a score of some cases would mislead
            raise ZsmithError(why_stopped(batch.stopped))


def _print_report(scores: list[Json], rows: list[Json], options: argparse.Namespace) -> None:
    if options.json:
        CONSOLE.answer(dump_json({"scores": scores, "results": rows}))
        return
    for row in rows:
        if not row["passed"]:
            lines = failure_lines(row, has_several_runs=options.runs > 1)
            CONSOLE.answer("\n".join(lines) + "\n")
    CONSOLE.answer("\n".join(score_table(scores)))
