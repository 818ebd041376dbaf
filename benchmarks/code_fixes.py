#!/usr/bin/env python3
"""A local model tries five one-file fixes through `zsmith code -p`. Their tests judge it."""

import argparse
import json
import subprocess
import sys
import time

from measure import ROOT, heading, installed, row

MOST_TURNS = 10
TEST = "import unittest\n\nfrom {module} import *\n\n\nclass Test(unittest.TestCase):\n{body}\n"
# For each module: its faulty code, and the calls with their right results.
FIXES = {
    "prices": (
        'def total(prices, discount=0):\n    """The discount is in percent."""\n'
        "    return sum(prices) * (1 - discount)\n",
        {"total([40, 60], 25)": 75, "total([5])": 5},
    ),
    "pages": (
        'def page_count(items, per_page):\n    """How many pages the items need."""\n'
        "    return items // per_page\n",
        {"page_count(10, 5)": 2, "page_count(11, 5)": 3, "page_count(0, 5)": 0},
    ),
    "stats": (
        'def mean(values):\n    """The mean, or 0 if there are no values."""\n'
        "    return sum(values) / len(values)\n",
        {"mean([1, 2, 3])": 2, "mean([])": 0},
    ),
    "words": (
        'def counts(text):\n    """How often each word occurs, whatever its case."""\n'
        "    found = {}\n    for word in text.split():\n"
        "        found[word] = found.get(word, 0) + 1\n    return found\n",
        {"counts('The cat the')": {"the": 2, "cat": 1}},
    ),
    "years": (
        'def is_leap(year):\n    """By the Gregorian calendar."""\n    return year % 4 == 0\n',
        {"is_leap(2024)": True, "is_leap(1900)": False, "is_leap(2000)": True},
    ),
}


def attempt(module, options):
    """Return whether the original test passes afterwards, the run's events, and its seconds."""
    code, cases = FIXES[module]
    checks = [f"        self.assertEqual({call}, {right!r})" for call, right in cases.items()]
    test = TEST.format(module=module, body="\n".join(["    def test_it(self):", *checks]))
    with installed() as (home, environment):
        project = home / "project"
        project.mkdir()
        (project / f"{module}.py").write_text(code)
        (project / f"test_{module}.py").write_text(test)
        prompt = f"`python3 -m unittest` fails. Fix the bug in {module}.py."
        command = [sys.executable, ROOT / "dist/zsmith.pyz", "code", "-p", "--json", prompt]
        command += ["--mode", "workspace", "--model", f"local:{options.model}"]
        command += [f"-Dlocal.library={options.library}", f"-Dagent.max.iterations={MOST_TURNS}"]
        command += ["-Dlocal.seed=1", "-Dllm.max.tokens=400"]
        place = {"cwd": project, "env": environment, "capture_output": True, "input": b""}
        started = time.perf_counter()
        output = subprocess.run(command, **place).stdout
        seconds = time.perf_counter() - started
        (project / f"test_{module}.py").write_text(test)
        judged = subprocess.run([sys.executable, "-B", "-m", "unittest"], **place)
    return judged.returncode == 0, [json.loads(line) for line in output.splitlines()], seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=list(FIXES))
    parser.add_argument("--model", required=True, help="a GGUF file")
    parser.add_argument("--library", required=True, help="a libllama")
    options = parser.parse_args()
    heading("Fix", "Tests", "Calls", "Seconds")
    for module in options.modules:
        passes, events, seconds = attempt(module, options)
        for event in events:
            if event["kind"] in ("tool_start", "tool_end", "guidance", "run_end"):
                print(event["kind"], json.dumps(event["content"]), file=sys.stderr, flush=True)
        calls = sum(event["kind"] == "tool_end" for event in events)
        row(module, "pass" if passes else "fail", calls, f"{seconds:.0f}")


if __name__ == "__main__":
    main()
