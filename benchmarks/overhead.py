#!/usr/bin/env python3
"""The same tool loop in zsmith, in a bare loop (the floor) and in four other harnesses. Linux."""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import time
import venv
from pathlib import Path

from measure import ROOT, heading, installed, row
from scripted_server import scripted_server

PEERS = {
    "pydantic-ai": "pydantic-ai-slim[openai]",
    "openai-agents": "openai-agents",
    "smolagents": "smolagents[openai]",
    "llm": "llm",
}
QUIET = {
    **dict.fromkeys(
        ["OPENAI_AGENTS_DISABLE_TRACING", "PYDANTIC_AI_NO_BANNER", "DO_NOT_TRACK"], "1"
    ),
    **dict.fromkeys(
        ["HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK"], "1"
    ),
    "OTEL_SDK_DISABLED": "true",
}
PARALLEL = """
import sys, time
from zsmith import Agent, tool
def lookup(key: str):
    time.sleep(0.1)
    return "RESULT-MARK"
config = {"models.bench.provider": "openai", "models.bench.base_url": sys.argv[1]}
agent = Agent(model="@bench:gpt-4o", config=config, tools=[tool(lookup, safe=True, parallel=True)])
started = time.perf_counter()
assert agent.chat("Begin.") == "done"
print(time.perf_counter() - started)
"""


def peer_python(package):
    """Each peer has a venv of its own, kept between runs. Returns its Python and its version."""
    name = package.partition("[")[0]
    python = ROOT / ".tools" / "peers" / name / "bin" / "python"
    version = [python, "-c", f"import importlib.metadata as m; print(m.version('{name}'))"]
    if not python.exists() or subprocess.run(version, capture_output=True).returncode:
        venv.create(python.parents[1], with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-qq", package], check=True)
    return python, subprocess.check_output(version, text=True).strip()


class Bench:
    def __init__(self, folder, environment, url):
        self.folder, self.environment, self.url = folder, {**environment, **QUIET}, url
        venv.create(folder / "venv")  # empty, so that no package slows the start
        self.python = folder / "venv/bin/python"
        compileall.compile_dir(
            shutil.copytree(Path(__file__).with_name("loops"), folder / "loops"), quiet=1
        )

    def contestant(self, script, *arguments, python=None, **variables):
        def run(turns):
            """Wall seconds, CPU seconds and peak megabytes of the whole process."""
            command = [
                python or self.python,
                self.folder / "loops" / script,
                f"{self.url}/{turns}/v1",
                str(turns),
            ]
            with (self.folder / "stderr").open("w+") as log:
                started = time.perf_counter()
                options = {
                    "env": {**self.environment, **variables},
                    "cwd": self.folder,
                    "stdin": subprocess.DEVNULL,
                    "stderr": log,
                }
                with subprocess.Popen(
                    [*command, *arguments], stdout=subprocess.PIPE, **options
                ) as process:
                    output = process.stdout.read()
                    _, status, usage = os.wait4(process.pid, 0)
                wall = time.perf_counter() - started
            if status:
                sys.exit(f"{script} failed:\n{(self.folder / 'stderr').read_text()[-2000:]}")
            return wall, usage.ru_utime + usage.ru_stime, int(output.split()[-1]) / 1024

        return run

    def table(self, title, ours, peers):
        """`ours` starts with the floor. The peers are too slow for many repeats or 2,000 turns."""
        start = measured(
            {**ours, **peers}, 1, {name: 5 if name in peers else 31 for name in {**ours, **peers}}
        )
        middle = measured(
            {**ours, **peers}, 200, {name: 1 if name in peers else 9 for name in {**ours, **peers}}
        )
        long = measured(ours, 2000, dict.fromkeys(ours, 1))
        columns = [
            {name: (x[0] * 1000, "{:,.0f} ms") for name, x in start.items()},
            {name: (x[1] * 1000 / 200, "{:.2f} ms") for name, x in middle.items()},
            {name: (x[2], "{:.1f} MB") for name, x in middle.items()},
            {name: (x[1] * 1000 / 2000, "{:.2f} ms") for name, x in long.items()},
        ]
        heading(
            title,
            "Start to answer",
            "CPU a turn, 200 turns",
            "Peak memory, 200 turns",
            "CPU a turn, 2,000 turns",
        )
        for name in start:
            row(name, *(cell(column, name) for column in columns))
        print()

    def parallel_calls(self):
        command = [self.python, "-c", PARALLEL, f"{self.url}/1x100/v1"]
        options = {"env": self.environment, "cwd": self.folder, "stderr": subprocess.DEVNULL}
        times = [float(subprocess.check_output(command, **options)) for _ in range(9)]
        print(f"A run with 100 parallel calls of 100 ms: {statistics.median(times) * 1000:.0f} ms")


def measured(contestants, turns, repeats):
    """Medians. The contestants take turns, so that a noisy moment hits them all."""
    samples = {name: [] for name in contestants}
    for number in range(max(repeats.values())):
        for name, run in contestants.items():
            if number < repeats[name]:
                samples[name].append(run(turns))
    return {name: [*map(statistics.median, zip(*own))] for name, own in samples.items()}


def cell(column, name):
    if name not in column:
        return ""
    (value, form), floor = column[name], column["Floor"][0]
    return form.format(value) + ("" if name == "Floor" else f" ({value / floor:.2f}x)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true", help="only zsmith and the floor")
    options = parser.parse_args()
    subprocess.run([sys.executable, ROOT / "zsbuild"], check=True)
    with installed() as (folder, environment), scripted_server() as url:
        bench, peers = Bench(folder, environment, url), {}
        for name, package in {} if options.no_peers else PEERS.items():
            python, version = peer_python(package)
            peers[f"{name} {version}"] = bench.contestant(
                f"with_{name.replace('-', '_')}.py", python=python
            )
        chat = {
            "Floor": bench.contestant("floor_chat.py"),
            "zsmith": bench.contestant("with_zsmith.py", "openai:gpt-4o"),
            "zsmith, through `main()`": bench.contestant("with_zsmith_main.py", "gpt-4o"),
            "zsmith, imported from the pyz": bench.contestant(
                "with_zsmith.py", "openai:gpt-4o", PYTHONPATH=str(ROOT / "dist/zsmith.pyz")
            ),
        }
        bench.table("Chat wire", chat, peers)
        claude = {
            "Floor": bench.contestant("floor_anthropic.py"),
            "zsmith": bench.contestant("with_zsmith.py", "anthropic:claude-sonnet-4-6"),
        }
        bench.table("Anthropic wire, caching on", claude, {})
        bench.parallel_calls()


if __name__ == "__main__":
    main()
