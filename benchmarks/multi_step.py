#!/usr/bin/env python3
"""Jobs of several steps, on one GGUF under several harnesses. Every tool is allowed.

zsmith            this checkout, in process
with-examples     the same, with the two examples of each system in jobs/
release           zsmith 0.2, in process
plain-loop        plain_loop.py on llama-server
forge-guardrails  its WorkflowRunner on llama-server; needs that package, and so Python 3.12
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import re
import time
from pathlib import Path

from job_sets import JOB_SETS, TooManyCalls, watched
from local_bench import SYSTEM, Bench, Journal, bench_parser, empty_home, released_zsmith, zsmith
from measure import heading, row
from plain_loop import PlainLoop

CONTEXT = 16384
MOST_TURNS = 12
MOST_TOKENS = 300  # in one reply
SAMPLING = {"temperature": 0.1, "top_k": 40, "top_p": 0.9, "min_p": 0.05}  # zsmith's defaults


@contextlib.contextmanager
def in_process(module, bench, with_examples=False):
    settings = {
        **bench.settings,
        "local.context.length": CONTEXT,
        "local.seed": bench.options.seed,
        "llm.max.tokens": MOST_TOKENS,
        "tools.permissions.default": "allow",
    }

    def run(job, functions, remarks):
        def listen(event):
            if event.kind == "guidance":
                remarks.append({"rule": event.meta["rule"], **event.content})

        tools = [module.tool(function, safe=safe) for function, safe in functions.items()]
        agent = module.Agent(tools=tools, config=settings, max_iterations=MOST_TURNS)
        agent.with_listener(listen).with_user(module.NOBODY)
        if with_examples:
            agent.with_examples(job.examples)
        return agent.run(job.prompt, output_type=job.output_type)

    module.Agent(config={**settings, "llm.max.tokens": 1}).run("Hello.")  # loads the model
    yield run


def release(bench):
    return in_process(released_zsmith(), bench)


def described(functions):
    """Describe tools as a chat completions request lists them."""
    request = zsmith.Request("", [], [zsmith.tool(function)._spec for function in functions])
    return zsmith.parse_json(zsmith.unmasked(zsmith.dump_json(zsmith.template_tools(request))))


def peer_result(text, output=None):
    stop_reason = "end_turn" if text is not None else "no answer"
    return zsmith.Result(text or "", output, "", zsmith.Usage(), stop_reason)


@contextlib.contextmanager
def plain_loop(bench):
    def run(url, job, functions, remarks):
        named = {function.__name__: function for function in functions}
        sampling = {**SAMPLING, "seed": bench.options.seed, "max_tokens": MOST_TOKENS}
        loop = PlainLoop(
            url, described(functions), lambda name, given: named[name](**given), **sampling
        )
        if not job.output_type:
            return peer_result(loop.run(job.prompt, MOST_TURNS))
        typed = zsmith.OutputType(job.output_type)  # the same request, and the same lenient reader
        text = loop.run(f"{job.prompt}\n{typed.instruction()}", MOST_TURNS)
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

    async def run(url, job, functions, remarks):
        pairs = zip(described(functions), functions)
        tools = [tool_of(*description.values(), function) for description, function in pairs]
        last = respond_tool()
        if job.output_type:
            schema = zsmith.OutputType(job.output_type).schema
            last = tool_of("respond", "Give the final answer.", schema, job.output_type)
        workflow = forge.Workflow(
            name=job.id,
            description=job.id,
            tools={tool.name: tool for tool in [*tools, last]},
            required_steps=[],
            terminal_tool="respond",
            system_prompt_template=SYSTEM,
        )
        client = forge.LlamafileClient(bench.options.model, url, timeout=1200, **SAMPLING)
        context = forge.ContextManager(forge.TieredCompact(keep_recent=2), budget_tokens=CONTEXT)
        runner = forge.WorkflowRunner(client, context, max_iterations=MOST_TURNS)
        value = await runner.run(workflow, job.prompt)
        return peer_result(str(value), value)

    with server(bench, "--seed", bench.options.seed, "--n-predict", MOST_TOKENS) as url:
        yield lambda *arguments: asyncio.run(run(url, *arguments))


def server(bench, *more):
    return bench.server_url("--kv-unified", *more, slots=bench.options.at_once, context=CONTEXT)


HARNESSES = {
    "zsmith": functools.partial(in_process, zsmith),
    "with-examples": functools.partial(in_process, zsmith, with_examples=True),
    "release": release,
    "plain-loop": plain_loop,
    "forge-guardrails": forge_guardrails,
}


def attempt(run, job):
    calls = []
    remarks = []
    functions = {watched(function, calls): safe for function, safe in job.new_tools().items()}
    started = time.perf_counter()
    try:
        result = run(job, functions, remarks)
    except (Exception, TooManyCalls) as error:
        result = peer_result(None)._replace(error=f"{type(error).__name__}: {error}")
    seconds = time.perf_counter() - started
    verdict = job.judge(result, calls, [remark for remark in remarks if "tool" in remark])
    doubts = getattr(result, "doubts", ())
    return {
        "id": job.id,
        "passed": not verdict["problems"],
        "flagged": bool(doubts) or result.stop_reason == "stuck",
        "seconds": seconds,
        **verdict,
        "text": result.text,
        "doubts": doubts,
        "calls": calls,
        "remarks": remarks,
    }


def run_harness(name, label, jobs, bench, journal):
    todo = [job for job in jobs if (label, job.id) not in journal.rows]
    if not todo:
        return
    pool = concurrent.futures.ThreadPoolExecutor(bench.options.at_once)
    with HARNESSES[name](bench) as run, pool:
        list(pool.map(lambda job: journal.add({"harness": label, **attempt(run, job)}), todo))


def count(rows, field):
    return sum(each.get(field, 0) for each in rows)


def time_against_the_release(rows, journal):
    """Compare the total times of the jobs that a harness and the release have both passed."""
    own = theirs = 0.0
    jobs = 0
    for each in rows:
        other = journal.rows.get(("release", each["id"]))
        if each["passed"] and other and other["passed"]:
            own += each["seconds"]
            theirs += other["seconds"]
            jobs += 1
    return f"{own / theirs:.2f}x on {jobs}" if jobs else ""


def report(journal):
    heading(
        "Harness",
        "Passed",
        "Wrong action",
        "False report",
        "Right actions held up",
        "Failures flagged",
        "Passes flagged",
        "Time",
    )
    for harness in dict.fromkeys(harness for harness, _ in journal.rows):
        rows = [each for each in journal.rows.values() if each["harness"] == harness]
        passes = [each for each in rows if each["passed"]]
        failures = [each for each in rows if not each["passed"]]
        held_up = count(rows, "held_up")
        row(
            harness,
            f"{len(passes)} of {len(rows)}",
            count(rows, "acted_wrongly"),
            count(rows, "reported_falsely"),
            f"{held_up} of {held_up + count(rows, 'right_actions')}",
            f"{count(failures, 'flagged')} of {len(failures)}",
            f"{count(passes, 'flagged')} of {len(passes)}",
            time_against_the_release(rows, journal),
        )


def main():
    parser = bench_parser(__doc__)
    parser.add_argument("jobs", choices=list(JOB_SETS))
    parser.add_argument("harnesses", nargs="+", choices=list(HARNESSES))
    parser.add_argument("--out", required=True, help="the results so far, with their transcripts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern for the jobs' ids")
    parser.add_argument("--at-once", type=int, default=1, help="more is faster, but spoils times")
    rules = [*zsmith.CALL_RULES, *zsmith.ANSWER_RULES]
    about = "rules of zsmith's to take out"
    parser.add_argument("--without", nargs="+", default=[], choices=rules, help=about)
    options = parser.parse_args()
    for rule in options.without:
        zsmith.CALL_RULES.pop(rule, None)
        zsmith.ANSWER_RULES.pop(rule, None)
    jobs = [job for job in JOB_SETS[options.jobs]() if re.search(options.only, job.id)]
    journal = Journal(Path(options.out).resolve())
    with empty_home():
        for name in options.harnesses:
            label = " without ".join([name, *options.without])
            run_harness(name, label, jobs, Bench(options), journal)
    report(journal)


if __name__ == "__main__":
    main()
