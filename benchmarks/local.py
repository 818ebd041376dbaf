#!/usr/bin/env python3
"""The speed of zsmith's local engine, beside llama.cpp's own programs and beside itself."""

import concurrent.futures
import functools
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
import urllib.request
from copy import copy as copy_of
from pathlib import Path
from typing import Literal
from unittest import mock

from local_bench import (
    SYSTEM,
    TOOLS,
    Bench,
    released_zsmith,
    reply_of,
    request_for,
    run_cases,
    served_calls,
    zsmith,
)
from measure import row, seconds
from random_model import write_model

TWO_REPLIES = """import sys, time, zsmith
agent = zsmith.Agent(config={"local.max.tokens": 32, "local.temperature": 0})
agent.fork().run("Hello.")
print(flush=True)
for line in sys.stdin:
    started = time.perf_counter()
    for verb in ("Describe", "Explain"):
        agent.fork().run(f"{verb} {line.strip()} in one paragraph.")
    print(time.perf_counter() - started, flush=True)"""
FIRST_TOKEN = """import sys, zsmith
_, system, question = sys.argv
print(question, flush=True)
for event in zsmith.Agent(system_prompt=system, config={"local.max.tokens": 8}).stream(question):
    print(event.text if event.kind == "text" else "", end="", flush=True)"""
QUESTION = "What is the capital of France?"
FIRST_WORD = rb"France\?\s+\w"
COMPLAINTS = {
    "billing": ["I was charged twice for it last week.", "the invoice shows the wrong total."],
    "delivery": ["the parcel has still not arrived here.", "the courier left it at another door."],
    "damage": ["the glass was broken when I unpacked it.", "the lid has a deep crack across it."],
}
NO_DRAFTS = {"local.draft.tokens": 0}
CITIES = ["Oslo", "Lima", "São Paulo", "Kyoto", "Accra", "Perth", "Quebec", "Tbilisi"]
TOPICS = ["tides", "rainbows", "yeast", "inflation", "vaccines", "glaciers", "radar", "compost"]
PROSE_PROMPTS = [
    "Write a long story about a lighthouse.",
    "Explain in detail how a bicycle's gears work.",
    "Give advice to someone who moves to a new city.",
]
TOOL_RESULTS = [
    "\n".join(
        f"/srv/{area}/2026/{name}-{number:04}.csv"
        for area, name, number in zip(
            ["billing", "audit", "exports"] * 3, TOPICS, random.Random(4).sample(range(9999), 8)
        )
    ),
    "The north gate closes at dusk from November to March, and visitors who are still inside must "
    "leave by the harbour steps. Dogs are welcome on a lead, except in the walled garden. Tickets "
    "bought online can be changed until noon on the day before, but are not refunded. Groups of "
    "more than twelve should write to the estate office two weeks ahead, so that a guide can be "
    "found. The tower has 114 steps and no lift, and is shut whenever the wind is above force six.",
    "def merge(intervals):\n    merged = []\n    for start, end in sorted(intervals):\n"
    "        if merged and start <= merged[-1][1]:\n"
    "            merged[-1][1] = max(merged[-1][1], end)\n        else:\n"
    "            merged.append([start, end])\n    return merged\n\n\ndef total(intervals):\n"
    "    return sum(end - start for start, end in merge(intervals))",
]


def order_status(order_id: str):
    """Look an order up by its id."""


def ratio(case, ours, peer, theirs):
    row(case, f"{ours:.2f} s", f"{peer} {theirs:.2f} s", f"{theirs / ours:.2f}x")


def generation(bench):
    options, ours, theirs = bench.options, [], []
    agent = zsmith.Agent(config={**bench.settings, **NO_DRAFTS, "local.max.tokens": 32})
    depth = agent.fork().run(PROSE_PROMPTS[0]).usage.input_tokens
    command = [options.programs / "llama-bench", "-m", options.model, "-t", options.threads]
    command += ["-p", 0, "-n", 32, "-d", depth, "-r", 1, "-o", "json"]
    for _ in range(7):
        times = [x.time for x in agent.fork().stream(PROSE_PROMPTS[0]) if x.kind == "text"]
        ours.append((len(times) - 1) / (times[-1] - times[0]))
        report = subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL)
        theirs.append(json.loads(report)[0]["avg_ts"])
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    row("Generation", f"{ours:.2f} tokens/s", f"llama-bench {theirs:.2f}", f"{ours / theirs:.2f}x")


def call_requests(count):
    dice = random.Random(1)
    tools = [*TOOLS, zsmith.tool(order_status)._spec]
    for number in range(count):
        a, b = dice.randrange(999, 9999), dice.randrange(999, 9999)
        questions = (
            f"What is {a} {dice.choice('*+-/')} {b}?",
            f"How will the weather be in {dice.choice(CITIES)} over the next {2 + a % 5} days?",
            f"Where is my order {dice.choice('ABKX')}Z-{a}-{b}?",
        )
        yield request_for(questions[number % 3], tools)


def call(bench):
    """Three tools take turns. The first request warms each side up, and is not counted."""
    drafting = "--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 2
    drafting += "--spec-ngram-simple-size-m", 3
    with bench.server() as post, bench.server(*drafting) as post_drafting:
        sides = (
            bench.ours,
            functools.partial(served_calls, post),
            functools.partial(served_calls, post_drafting),
        )
        times = []
        for request in call_requests(13):
            found = [timed(side, request) for side in sides]
            assert all(len(calls) == 1 for _, calls in found), found
            times.append([took for took, _ in found])
    ours, plain, drafted = map(statistics.mean, zip(*times[1:]))
    ratio("A turn that is one call", ours, "llama-server", plain)
    ratio("The same", ours, "llama-server with n-gram drafts", drafted)


def timed(function, *arguments, **settings):
    started = time.perf_counter()
    result = function(*arguments, **settings)
    return time.perf_counter() - started, result


def copying_requests():
    for text in TOOL_RESULTS:
        prompt = f"A tool returned this:\n\n```\n{text}\n```\n\nRepeat it exactly, and add nothing."
        question = zsmith.Message("user", [zsmith.text_block(prompt)])
        yield zsmith.Request(SYSTEM, [question], max_tokens=160)


def prose_requests():
    for prompt in PROSE_PROMPTS:
        question = zsmith.Message("user", [zsmith.text_block(prompt)])
        yield zsmith.Request(SYSTEM, [question], max_tokens=100)


def greedy_tokens(bench, request, watch=lambda generation, row: None, **settings):
    """The prompt and the reply. `watch` sees each step before its token is sampled."""
    model, sample, seen = bench.model(**settings), zsmith.Generation._sample, []

    def watched(generation, row):
        seen.append(generation)
        watch(generation, row)
        sample(generation, row)

    with mock.patch.object(zsmith.Generation, "_sample", watched):
        reply_of(model, request._replace(temperature=0.0))
    return seen[-1].tokens


def logit_gap(bench, request, plain, drafted):
    """Where two replies part, how far apart the undrafted run has the two tokens' logits."""
    place, gaps = zsmith.shared_length(plain, drafted), []
    engine = bench.scheduler().engine
    end = [engine.api.vocab_eos(engine.vocab)]

    def watch(generation, row):
        if len(generation.tokens) == place:
            logits = engine.context.logits(row)
            gaps.append(abs(logits[(plain + end)[place]] - logits[(drafted + end)[place]]))

    greedy_tokens(bench, request, watch, **NO_DRAFTS)
    return gaps[0]


def with_and_without_drafts(bench, case, requests):
    """Times the reply alone: its prompt is evaluated before. Replies may differ, so per token."""
    totals, counts, gaps, replies = [0, 0], [0, 0], [], 0
    for request in requests:
        start = len(greedy_tokens(bench, request._replace(max_tokens=1))) - 1
        for _ in range(2):
            found = [timed(greedy_tokens, bench, request, **x) for x in ({}, NO_DRAFTS)]
            for side, (took, tokens) in enumerate(found):
                totals[side] += took
                counts[side] += len(tokens) - start
            (_, drafted), (_, plain) = found
            replies += 1
            if drafted != plain:
                gaps.append(logit_gap(bench, request, plain, drafted))
    ours, theirs = (100 * total / count for total, count in zip(totals, counts))
    ratio(f"{case}, 100 tokens", ours, "no drafting", theirs)
    changed = ", ".join(f"{gap:.3f}" for gap in gaps) or "none"
    summary = f"{len(gaps)} of {replies} replies, {counts[1]} tokens"
    row("  Greedy replies that drafting changed", summary, f"gaps in logits: {changed}", "")


def copy(bench):
    piece = bench.scheduler().engine.piece
    for text, request in zip(TOOL_RESULTS, copying_requests()):
        written = b"".join(map(piece, greedy_tokens(bench, request))).decode()
        assert written.count(text) == 2, f"the model did not copy: {written}"
    with_and_without_drafts(bench, "An answer that copies a result", copying_requests())


def prose(bench):
    with_and_without_drafts(bench, "Free prose", prose_requests())


def same_calls(bench):
    requests = list(call_requests(13))
    changed = sum(bench.ours(x) != bench.ours(x, **NO_DRAFTS) for x in requests)
    row("Greedy calls that drafting changed", f"{changed} of {len(requests)}", "", "")


def eight_at_once(function):
    def run(prompts):
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            return list(pool.map(function, prompts))

    return run


def served(post, prompt, system=SYSTEM, **fields):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    return post({"messages": messages, "temperature": 0, **fields})["content"]


def batch(bench):
    """Each side gets prompts that it has not seen, and the system prompt is warm on all."""
    settings = {**bench.settings, "local.max.tokens": 32, "local.temperature": 0}
    agent = zsmith.Agent(system_prompt=SYSTEM, config=settings)

    def one_by_one(prompts):
        return [agent.fork().run(prompt) for prompt in prompts]

    times = []
    with bench.server(slots=8) as apart, bench.server("--kv-unified", slots=8) as unified:
        sides = [agent.map, one_by_one]
        for post in (apart, unified):
            eight_at_once(functools.partial(served, post, max_tokens=1))(TOPICS)
            sides.append(eight_at_once(functools.partial(served, post, max_tokens=32)))
        agent.fork().run("Hello.")
        for verb in ("Describe", "Explain", "Discuss"):
            prompts = [f"{verb} {topic} in one paragraph." for topic in TOPICS]
            times.append([seconds(functools.partial(side, prompts)) for side in sides])
    ours, in_turn, *servers = map(statistics.median, zip(*times))
    ratio("`map` of 8 short prompts", ours, "one after another", in_turn)
    ratio("The same", ours, "llama-server with 8 slots", min(servers))


def labelled_rows(count):
    """Make rows of about 20 tokens, each with its label."""
    dice = random.Random(count)
    for _ in range(count):
        label = dice.choice(list(COMPLAINTS))
        details = f"Order {dice.randrange(10000, 99999)} to {dice.choice(CITIES)}:"
        yield f"{details} {dice.choice(COMPLAINTS[label])}", label


def labels(bench):
    """llama-server gets the schema in its system prompt, where it is cached."""
    label_type = Literal[tuple(COMPLAINTS)]
    system = "Label the customer's message."
    agent = zsmith.Agent(system_prompt=system, config={**bench.settings, "local.temperature": 0})
    typed = zsmith.OutputType(label_type)
    schema = {"type": "json_schema", "json_schema": {"schema": typed.schema}}

    def ours(prompts):
        return [result.output for result in agent.map(prompts, output_type=label_type)]

    def theirs(post, prompt):
        brief = f"{system}\n{typed.instruction()}"
        return typed.parse(served(post, prompt, brief, response_format=schema, max_tokens=30))

    rows = list(labelled_rows(100))
    times = [0, 0]
    right = [0, 0]
    with bench.server("--kv-unified", slots=8) as post:
        sides = ours, eight_at_once(functools.partial(theirs, post))
        for side in sides:
            side([prompt for prompt, _ in labelled_rows(8)])
        for half in rows[:50], rows[50:]:
            for place, side in enumerate(sides):
                took, found = timed(side, [prompt for prompt, _ in half])
                times[place] += took
                right[place] += sum(each == label for each, (_, label) in zip(found, half))
    ratio("100 rows with a label each", times[0], "llama-server with 8 slots", times[1])
    row("  Right labels", *right, "")


def environment_for(bench):
    settings = {key: x for key, x in bench.settings.items() if key != "local.context.length"}
    return {**os.environ, **{zsmith.key_variables(key)[0]: str(x) for key, x in settings.items()}}


def two_processes(bench):
    """Both have loaded the model. Each writes two replies of 32 tokens."""

    def each_takes(children, topic):
        for child in children:
            print(topic, file=child.stdin, flush=True)
        return statistics.mean(float(child.stdout.readline()) for child in children)

    def loaded():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        child = subprocess.Popen(
            [sys.executable, "-c", TWO_REPLIES], env=environment_for(bench), **pipes
        )
        child.stdout.readline()
        return child

    # Alone has a process of its own, so that nothing learnt in a crowd slows it.
    with loaded() as single, loaded() as one, loaded() as other:
        times = [(each_takes([single], x), each_takes([one, other], x)) for x in TOPICS[:3]]
    alone, together = map(statistics.median, zip(*times))
    case = "Each of two processes at once"
    row(case, f"{together:.2f} s", f"one alone {alone:.2f} s", f"{together / alone:.2f}x the time")


def first_token(command, environment):
    """Return the seconds until a program has begun its answer, and its peak of memory in bytes."""
    started = time.perf_counter()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env=environment, **pipes) as child:
        output = b""
        while not re.search(FIRST_WORD, output, re.DOTALL):
            piece = child.stdout.read1()
            assert piece, output
            output += piece
        took = time.perf_counter() - started
        child.stdout.read()
        return took, os.wait4(child.pid, 0)[2].ru_maxrss * 1024


def start(bench):
    """Both have their default context of 16,384 tokens, and the file is in the page cache."""
    options = bench.options
    ours = [sys.executable, "-c", FIRST_TOKEN, SYSTEM, QUESTION]
    theirs = [options.programs / "llama-cli", "-m", options.model, "-t", options.threads]
    theirs += ["-c", 16384, "-sys", SYSTEM, "-p", QUESTION, "-n", 8, "--single-turn"]
    theirs += ["--no-warmup", "--simple-io", "--reasoning", "off"]
    rounds = [[first_token(x, environment_for(bench)) for x in (ours, theirs)] for _ in range(4)]
    (took, peak), (their_time, their_peak) = (
        map(statistics.median, zip(*side)) for side in zip(*rounds[1:])
    )
    ratio("Process start to first token", took, "llama-cli", their_time)
    row("  The first start ever", f"{rounds[0][0][0]:.2f} s", "", "")
    size = options.model.stat().st_size
    peer = f"the file {size / 1e9:.2f} GB, llama-cli {their_peak / 1e9:.2f} GB"
    row("Peak memory", f"{peak / 1e9:.2f} GB", peer, f"{peak / size:.2f}x the file")


def conversations(bench, model="the model"):
    """Long replies of a random model. At temperature 1 they do not repeat, so no draft helps."""
    sampling = {"temperature": 1, "top_k": 40, "top_p": 0.9, "min_p": 0.05, "max_tokens": 400}
    settings = {**bench.settings, "local.max.tokens": 400, "local.temperature": 1}
    agent = zsmith.Agent(system_prompt=SYSTEM, config=settings)

    def ours(prompts):
        return [result.usage.output_tokens for result in agent.map(prompts)]

    def theirs(url, prompt):
        # Random tokens may be broken UTF-8, which only its plain endpoint passes on.
        request = json.dumps({"prompt": f"{SYSTEM} {prompt}", "n_predict": 400, **sampling})
        with urllib.request.urlopen(url.replace("/v1", "/completion"), request.encode()) as reply:
            return json.load(reply)["tokens_predicted"]

    with bench.server_url(slots=8) as apart, bench.server_url("--kv-unified", slots=8) as unified:
        sides = [ours, *(eight_at_once(functools.partial(theirs, url)) for url in (apart, unified))]
        for count in (1, 8):
            rates = []
            for _ in range(6):
                found = [timed(side, TOPICS[:count]) for side in sides]
                rates.append([sum(tokens) / took for took, tokens in found])
            rate, *peers = map(statistics.median, zip(*rates[1:]))
            case = f"Generation with {model}, {count} at once"
            peer = f"llama-server {max(peers):.0f}"
            row(case, f"{rate:.0f} tokens/s", peer, f"{rate / max(peers):.2f}x")


def tiny(bench):
    """The model costs next to nothing, so this is the work of the host, as a GPU would see it."""
    options = copy_of(bench.options)
    options.model = write_model(options.model, Path.home() / "tiny.gguf", is_tiny=True)
    conversations(Bench(options), "a tiny model")


def unchanged(bench):
    """Compare greedy replies: those of 0.2 one by one, and ours in shared batches."""
    prompts = [f"Describe {topic} in one paragraph." for topic in TOPICS]
    settings = {**bench.settings, "local.max.tokens": 32, "local.temperature": 0}

    def tokens_of(module, run):
        sample, seen = module.Generation._sample, {}

        def watched(generation, row):
            seen[tuple(generation._plan.prompt)] = generation.tokens
            sample(generation, row)

        with mock.patch.object(module.Generation, "_sample", watched):
            run(module.Agent(system_prompt=SYSTEM, config=settings))
        return [tokens for _, tokens in sorted(seen.items())]

    before = tokens_of(released_zsmith(), lambda agent: [agent.fork().run(x) for x in prompts])
    now = tokens_of(zsmith, lambda agent: agent.map(prompts))
    piece = bench.scheduler().engine.piece
    gaps = []
    for old, new in zip(before, now):
        if old != new:
            prompt = next(x for x in prompts if x.encode() in b"".join(map(piece, new)))
            question = zsmith.Message("user", [zsmith.text_block(prompt)])
            request = zsmith.Request(SYSTEM, [question], max_tokens=32)
            gaps.append(f"{logit_gap(bench, request, old, new):.3f}")
    changed = f"{len(gaps)} of {len(prompts)}"
    row("Greedy replies that differ from 0.2's", changed, f"gaps in logits: {gaps or 'none'}", "")


if __name__ == "__main__":
    cases = two_processes, batch, call, labels, start, tiny, generation, conversations
    cases += unchanged, same_calls, copy, prose
    run_cases(__doc__, {case.__name__: case for case in cases})
