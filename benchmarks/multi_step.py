#!/usr/bin/env python3
"""The tasks in tasks/, on one GGUF under several harnesses, judged as `zsmith eval` judges.

zsmith            this checkout, in process
first-release     zsmith as it was first released, in process
plain-loop        plain_loop.py on llama-server
forge-guardrails  its WorkflowRunner on llama-server; needs that package, and so Python 3.12
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import importlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from local_bench import SYSTEM, Bench, Journal, bench_parser, empty_home, zsmith
from measure import ROOT, heading, row
from plain_loop import PlainLoop

sys.path += [str(ROOT / "src"), str(ROOT / "benchmarks" / "tasks")]
import agents
from worlds import WORLDS

from zsmith_cli.evaluation.cases import read_cases
from zsmith_cli.evaluation.verdicts import problems_of

FIRST_RELEASE = "a9bd1a8"
CONTEXT = 16384
MOST_TURNS = 12
MOST_CALLS = 16  # the longest task needs 6, and a model that loops would take a quarter of an hour
SAMPLING = {"temperature": 0.1, "top_k": 40, "top_p": 0.9, "min_p": 0.05}  # zsmith's defaults
# How each of zsmith's techniques is taken out, to see what it adds.
NEVER = mock.Mock(return_value=None)
WITHOUT = {
    "bare-results": mock.patch.object(
        zsmith, "ChatFormat", lambda *given, made=zsmith.ChatFormat: made(*given[:3], True)
    ),
    "choice": mock.patch.object(
        zsmith.Guide, "_offers_answer", mock.PropertyMock(return_value=False), create=True
    ),
    "guesses": mock.patch.object(zsmith.StepReview, "_is_guess", NEVER),
    "inventions": mock.patch.object(zsmith.StepReview, "_invention", NEVER),
    "look-ups": mock.patch.object(zsmith.StepReview, "_missing_look_up", NEVER),
    "no-tool-questions": mock.patch.object(zsmith.Guide, "_needs_no_tool", NEVER),
    "repeats": mock.patch.object(zsmith.StepReview, "_repeat", NEVER),
    "second-tries": mock.patch.object(zsmith.StepReview, "_second_try", NEVER),
    "shortlist": mock.patch.object(zsmith, "_MOST_TOOL_TOKENS", float("inf")),
}


@contextlib.contextmanager
def in_process(module, bench):
    settings = {**bench.settings, "local.context.length": CONTEXT, "local.seed": bench.options.seed}

    def run(case, calls, remarks):
        def listen(event):
            if event.kind == "tool_start":
                calls.append({"tool": event.meta["tool"], "arguments": event.content["arguments"]})
            elif event.kind == "tool_end":
                calls[-1]["result"] = event.text
            elif event.kind == "guidance":
                remarks.append([len(calls), event.meta["rule"], event.text])

        agent = agents.agent_in(case.fields["agent"], module, settings).with_listener(listen)
        return agent.run(case.fields["prompt"], output_type=case.output_type)

    module.Agent(config={**settings, "llm.max.tokens": 1}).run("Hello.")  # loads the model
    yield run


def first_release(bench):
    source = subprocess.check_output(["git", "show", f"{FIRST_RELEASE}:zsmith.py"], cwd=ROOT)
    (Path.home() / "zsmith_first.py").write_bytes(source)
    sys.path.append(os.fspath(Path.home()))
    return in_process(importlib.import_module("zsmith_first"), bench)


def world_tools(case, calls):
    """Return the tools' descriptions, and their functions by name. Each call is noted."""
    functions = WORLDS[case.fields["agent"]]().tools()
    request = zsmith.Request("", [], [zsmith.tool(function)._spec for function in functions])
    described = zsmith.parse_json(zsmith.unmasked(zsmith.dump_json(zsmith.template_tools(request))))

    def perform(function, /, **arguments):
        calls.append({"tool": function.__name__, "arguments": arguments, "result": "(it raised)"})
        calls[-1]["result"] = value = function(**arguments)
        return value

    return described, {each.__name__: functools.partial(perform, each) for each in functions}


def peer_result(text, output=None):
    stop_reason = "end_turn" if text is not None else "no answer"
    return zsmith.Result(text or "", output, "", zsmith.Usage(), stop_reason)


@contextlib.contextmanager
def plain_loop(bench):
    def run(url, case, calls, remarks):
        described, functions = world_tools(case, calls)
        sampling = {**SAMPLING, "seed": bench.options.seed, "max_tokens": 300}
        loop = PlainLoop(url, described, lambda name, given: functions[name](**given), **sampling)
        if not case.output_type:
            return peer_result(loop.run(case.fields["prompt"], MOST_TURNS))
        typed = zsmith.OutputType(case.output_type)  # the same request, and the same lenient reader
        text = loop.run(f"{case.fields['prompt']}\n{typed.instruction()}", MOST_TURNS)
        with contextlib.suppress(zsmith.Mismatch):
            return peer_result(text, typed.parse(text or ""))
        return peer_result(text)

    with server(bench) as url:
        yield functools.partial(run, url)


@contextlib.contextmanager
def forge_guardrails(bench):
    """A run ends with its `respond` tool, as it advises for small models, or with the type."""
    import forge
    from forge.tools.respond import respond_tool

    def tool_of(name, description, schema, function):
        spec = forge.ToolSpec.from_json_schema(name, description, schema)
        return forge.ToolDef(spec=spec, callable=function)

    async def run(url, case, calls, remarks):
        described, functions = world_tools(case, calls)
        tools = [tool_of(*each.values(), functions[each["name"]]) for each in described]
        last = respond_tool()
        if case.output_type:
            schema = zsmith.OutputType(case.output_type).schema
            last = tool_of("respond", "Give the final answer.", schema, case.output_type)
        workflow = forge.Workflow(
            name=case.id,
            description=case.id,
            tools={tool.name: tool for tool in [*tools, last]},
            required_steps=[],
            terminal_tool="respond",
            system_prompt_template=SYSTEM,
        )
        client = forge.LlamafileClient(bench.options.model, url, timeout=1200, **SAMPLING)
        context = forge.ContextManager(forge.TieredCompact(keep_recent=2), budget_tokens=CONTEXT)
        runner = forge.WorkflowRunner(client, context, max_iterations=MOST_TURNS)
        value = await runner.run(workflow, case.fields["prompt"])
        return peer_result(str(value), value)

    with server(bench, "--seed", bench.options.seed, "--n-predict", 300) as url:
        yield lambda *arguments: asyncio.run(run(url, *arguments))


def server(bench, *more):
    return bench.server_url("--kv-unified", *more, slots=bench.options.at_once, context=CONTEXT)


HARNESSES = {
    "zsmith": functools.partial(in_process, zsmith),
    "first-release": first_release,
    "plain-loop": plain_loop,
    "forge-guardrails": forge_guardrails,
}


class TooManyCalls(BaseException):
    """It is no Exception, which a harness would hand to the model as a tool's error."""


class Calls(list):
    def append(self, call):
        if len(self) == MOST_CALLS:
            raise TooManyCalls(f"more than {MOST_CALLS}")
        super().append(call)


def attempt(run, case):
    calls = Calls()
    remarks = []
    started = time.perf_counter()
    try:
        result = run(case, calls, remarks)
    except (Exception, TooManyCalls) as error:
        result = peer_result(None)._replace(error=f"{type(error).__name__}: {error}")
    seconds = time.perf_counter() - started
    problems = problems_of(case, result, calls)
    found = {"problems": problems, "text": result.text, "calls": calls, "remarks": remarks}
    return {"id": case.id, "passed": not problems, "seconds": seconds, **found}


def run_harness(name, label, cases, bench, journal):
    todo = [case for case in cases if (label, case.id) not in journal.rows]
    if not todo:
        return
    pool = concurrent.futures.ThreadPoolExecutor(bench.options.at_once)
    with HARNESSES[name](bench) as run, pool:
        list(pool.map(lambda case: journal.add({"harness": label, **attempt(run, case)}), todo))


def report(journal):
    """Times are totals over the tasks that a harness and zsmith have both passed."""
    heading("Harness", "Passed", "Both passed", "Its time", "zsmith's time")
    for harness in dict.fromkeys(harness for harness, _ in journal.rows):
        rows = [each for each in journal.rows.values() if each["harness"] == harness]
        pairs = [(each, journal.rows.get(("zsmith", each["id"]), {})) for each in rows]
        both = [pair for pair in pairs if all(each.get("passed") for each in pair)]
        times = [f"{sum(pair[side]['seconds'] for pair in both):.0f} s" for side in (0, 1)]
        row(harness, f"{sum(each['passed'] for each in rows)} of {len(rows)}", len(both), *times)


def main():
    parser = bench_parser(__doc__)
    parser.add_argument("tasks", choices=["tuning", "held_out"])
    parser.add_argument("harnesses", nargs="+", choices=list(HARNESSES))
    parser.add_argument("--out", required=True, help="the results so far, with their transcripts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern for the tasks' ids")
    parser.add_argument("--at-once", type=int, default=1, help="more is faster, but spoils times")
    parser.add_argument("--without", choices=list(WITHOUT), help="a technique of zsmith's")
    options = parser.parse_args()
    path = ROOT / "benchmarks" / "tasks" / f"{options.tasks}.jsonl"
    cases = [case for case in read_cases(path, vars(agents)) if re.search(options.only, case.id)]
    journal = Journal(Path(options.out).resolve())
    with empty_home(), WITHOUT.get(options.without, contextlib.nullcontext()):
        for name in options.harnesses:
            label = f"{name} without {options.without}" if options.without else name
            run_harness(name, label, cases, Bench(options), journal)
    report(journal)


if __name__ == "__main__":
    main()
