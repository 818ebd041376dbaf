#!/usr/bin/env python3
"""zsmith's local engine beside llama.cpp's own programs: one GGUF, one libllama, equal threads."""

import argparse
import contextlib
import json
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
import zipfile
from pathlib import Path

from measure import ROOT, heading, installed, row, seconds

sys.path.insert(0, str(ROOT))
import zsmith

LOOPS = ROOT / "benchmarks" / "loops"
TEMPLATE, CONTEXT, SYSTEM = LOOPS / "smollm_tools.jinja", 2048, "You are a helpful assistant."
FIRST_TOKEN = """import json, sys, zsmith
system, question = (message["content"] for message in json.load(sys.stdin)["messages"])
next(x for x in zsmith.Agent(system_prompt=system).stream(question) if x.kind == "text")
print("first token", flush=True)"""


def weather(city: str, days: int = 1):
    """Get the weather forecast for a city."""


TOOLS = [zsmith.calculator_tool._spec, zsmith.tool(weather)._spec]


class Bench:
    def __init__(self, options):
        self.options = options
        self.settings = {"model": options.model, "local.library": options.library}
        self.settings.update({"local.threads": options.threads, "local.context.length": CONTEXT})
        self.settings["log.sink"] = "none"

    def ours(self, request, **more):
        """The calls of one reply to a request in OpenAI's form, without running them."""
        settings = {**self.settings, "local.template": TEMPLATE, **more}
        settings.update({"local.seed": request["seed"], "local.max.tokens": request["max_tokens"]})
        config = zsmith.Config(given=settings)
        tools = [zsmith.ToolSpec(*tool["function"].values()) for tool in request["tools"]]
        question = [zsmith.Message("user", [zsmith.text_block(request["messages"][1]["content"])])]
        asked = zsmith.Request(SYSTEM, question, tools, "any", request["temperature"])
        model = zsmith.open_model(zsmith.choose_model(config), config)
        calls = model.complete(asked, zsmith.RunScope(config, None)).content
        return [(x["name"], None if "fault" in x else x["input"]) for x in calls if "name" in x]

    @contextlib.contextmanager
    def server(self):
        """Yields a function that posts a request, once the model is loaded."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = self.options
        command = [options.programs / "llama-server", "-m", options.model, "--port", port, "-np", 1]
        command += [
            "-t",
            options.threads,
            "-c",
            CONTEXT,
            "--jinja",
            "--chat-template-file",
            TEMPLATE,
        ]

        def post(request):
            url, body = f"http://127.0.0.1:{port}/v1/chat/completions", json.dumps(request).encode()
            with contextlib.suppress(urllib.error.HTTPError):  # it could not read its own output
                return json.load(urllib.request.urlopen(url, body))["choices"][0]["message"]
            return {}

        with subprocess.Popen(list(map(str, command)), stdout=-3, stderr=-3) as process:
            try:
                while not answers(f"http://127.0.0.1:{port}/health"):
                    assert process.poll() is None, "llama-server did not start"
                    time.sleep(0.02)
                yield post
            finally:
                process.terminate()

    def job(self, **fields):
        given = {"model": str(self.options.model), "threads": self.options.threads}
        return json.dumps({**given, "context": CONTEXT, **fields})

    def generation(self):
        options, ours, theirs = self.options, [], []
        command = [options.programs / "llama-bench", "-m", options.model, "-t", options.threads]
        command += ["-p", 0, "-n", 32, "-d", 32, "-r", 1, "-o", "json"]
        agent = zsmith.Agent(config={**self.settings, "local.max.tokens": 32, "local.seed": 1})
        for _ in range(9):
            stream = agent.fork().stream("Write a long story about a lighthouse.")
            times = [event.time for event in stream if event.kind == "text"]
            ours.append((len(times) - 1) / (times[-1] - times[0]))
            report = subprocess.check_output(list(map(str, command)), stderr=-3)
            theirs.append(json.loads(report)[0]["avg_ts"])
        ours, theirs = statistics.median(ours), statistics.median(theirs)
        row(
            "Free generation",
            f"{ours:.2f} tokens/s",
            f"llama-bench {theirs:.2f}",
            f"{ours / theirs:.2f}x",
        )

    def call(self):
        dice, times = random.Random(1), []
        with self.server() as post:
            for _ in range(10):
                request = request_for(
                    f"What is {dice.randrange(999, 9999)} * {dice.randrange(999, 9999)}?"
                )
                turns = (self.ours, lambda x: served_calls(post, x))
                found = []
                times.append(
                    [seconds(lambda f=f, x=request, y=found: y.append(f(x))) for f in turns]
                )
                assert len(found[0]) == len(found[1]) == 1, found
        ours, theirs = map(statistics.median, zip(*times[1:]))
        row(
            "A turn that is one call",
            f"{ours:.2f} s",
            f"llama-server {theirs:.2f} s",
            f"{theirs / ours:.2f}x",
        )

    def start(self):
        rules = " ".join(f"Rule {n}: name the source of each figure." for n in range(85))
        messages = [{"role": "system", "content": rules}, {"role": "user", "content": "Hello."}]
        variables = {zsmith.key_variables(key)[0]: str(x) for key, x in self.settings.items()}

        def first_token(*command):
            started, environment = time.perf_counter(), {**os.environ, **variables}
            with subprocess.Popen(
                command, stdin=-1, stdout=-1, text=True, env=environment
            ) as child:
                child.stdin.write(self.job(messages=messages)), child.stdin.close()
                assert child.stdout.readline() == "first token\n"
                return time.perf_counter() - started

        first, ours = (first_token(sys.executable, "-c", FIRST_TOKEN) for _ in range(2))
        started = time.perf_counter()
        with self.server() as post:
            post({"messages": messages, "max_tokens": 1})
            peers = {"llama-server": time.perf_counter() - started}
        if self.options.python:
            peers["llama-cpp-python"] = first_token(
                self.options.python, LOOPS / "with_llama_cpp_python.py"
            )
        for name, theirs in peers.items():
            mine = f"{ours:.2f} s (first start {first:.1f} s)"
            row(
                "Second start, to first token",
                mine,
                f"{name} {theirs:.1f} s",
                f"{theirs / ours:.1f}x",
            )

    def well_formed(self):
        dice, requests = random.Random(2), []
        for seed in range(100):
            city = dice.choice(["Oslo", "Lima", "São Paulo", "Kyoto", "Accra"])
            questions = f"What is {dice.randrange(999)} + {seed}?", f"How is the weather in {city}?"
            request = request_for(questions[seed % 2], seed=seed, temperature=0.7)
            requests.append({**request, "top_k": 40, "top_p": 0.9, "min_p": 0.05})
        found = {"zsmith": [self.ours(request) for request in requests]}
        with self.server() as post:
            found["llama-server"] = [served_calls(post, request) for request in requests]
        if self.options.python:
            named = [{**x, "expected": TOOLS[n % 2].name} for n, x in enumerate(requests)]
            command = [self.options.python, LOOPS / "with_llama_cpp_python.py"]
            lines = subprocess.check_output(command, input=self.job(requests=named), text=True)
            found["llama-cpp-python"] = [parsed(json.loads(line)) for line in lines.splitlines()]
        counts = [f"{name} {sum(map(are_well_formed, replies))}" for name, replies in found.items()]
        row("Well-formed calls of 100", counts[0], ", ".join(counts[1:]), "")

    def bfcl(self):
        right = dict.fromkeys(["with batching", "without", "llama-server"], 0)
        cases = list(bfcl_cases(self.options.bfcl, 30))
        with self.server() as post:
            for request, truth in cases:
                replies = (
                    self.ours(request),
                    self.ours(request, **{"local.batch.fixed.text": False}),
                )
                for name, calls in zip(right, (*replies, served_calls(post, request))):
                    right[name] += len(calls) == 1 and is_accepted(calls[0][1], truth)
        counts = [f"{name} {count}" for name, count in right.items()]
        row(f"Right calls of {len(cases)} from BFCL", ", ".join(counts[:2]), counts[2], "")


def answers(url):
    with contextlib.suppress(OSError):
        return urllib.request.urlopen(url).status == 200
    return False


def request_for(question, tools=TOOLS, seed=1, temperature=0.0):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    functions = zsmith.template_tools(zsmith.Request("", [], tools))
    offered = [
        {"type": "function", "function": json.loads(zsmith.unmasked(zsmith.dump_json(x)))}
        for x in functions
    ]
    return dict(
        messages=messages, tools=offered, seed=seed, temperature=temperature, max_tokens=400
    )


def served_calls(post, request):
    return parsed(post({**request, "tool_choice": "required"}).get("tool_calls") or [])


def parsed(calls):
    blocks = (
        zsmith.call_block("", x["function"]["name"], x["function"]["arguments"]) for x in calls
    )
    return [(block["name"], None if "fault" in block else block["input"]) for block in blocks]


def are_well_formed(calls):
    schemas = {spec.name: spec.schema for spec in TOOLS}
    fitting = (name in schemas and zsmith.fits_exactly(x, schemas[name], {}) for name, x in calls)
    return bool(calls) and all(fitting)


def bfcl_cases(wheel, count):
    """Every tenth of its simple Python cases, with their types named as JSON Schema does."""
    with zipfile.ZipFile(wheel) as archive:
        files = (f"bfcl_eval/data/{x}BFCL_v4_simple_python.json" for x in ("", "possible_answer/"))
        cases, truths = (archive.read(name).decode().splitlines()[::10][:count] for name in files)
    types = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
    for line, truth in zip(cases, truths):
        case = json.loads(re.sub(r'(?<="type": ")\w+', lambda x: types.get(x[0], x[0]), line))
        (function,), (expected,) = case["function"], json.loads(truth)["ground_truth"][0].values()
        spec = function["name"].replace(".", "_"), function["description"], function["parameters"]
        yield request_for(case["question"][0][0]["content"], [zsmith.ToolSpec(*spec)]), expected


def is_accepted(arguments, truth):
    """`truth` lists the values that each parameter may have; "" means that it may be absent."""

    def matches(value, option):
        if isinstance(option, dict):
            return is_accepted(value, option)
        if isinstance(value, list) and isinstance(option, list):
            return len(value) == len(option) and all(map(matches, value, option))
        plain = (
            re.sub(r"[ ,./\-_*^]", "", x).lower() if isinstance(x, str) else x
            for x in (value, option)
        )
        return next(plain) == next(plain)

    is_known = isinstance(arguments, dict) and arguments.keys() <= truth.keys()
    return is_known and all(any(matches(arguments.get(k, ""), x) for x in truth[k]) for k in truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="+", choices=["generation", "call", "start", "well_formed", "bfcl"]
    )
    places = {"model": "a SmolLM2 GGUF", "library": "libllama", "programs": "llama-server's folder"}
    for name, what in places.items():
        parser.add_argument(f"--{name}", type=lambda x: Path(x).resolve(), required=True, help=what)
    parser.add_argument("--python", help="one that has llama-cpp-python")
    parser.add_argument("--bfcl", help="the wheel from `pip download --no-deps bfcl-eval`")
    parser.add_argument("--threads", type=int, default=zsmith.default_threads())
    options = parser.parse_args()
    with installed() as (_, environment):
        os.environ.clear(), os.environ.update(environment)
        heading("Case", "zsmith", "Peer", "Ratio")
        for case in options.cases:
            getattr(Bench(options), case)()


if __name__ == "__main__":
    main()
