#!/usr/bin/env python3
"""Memory with 10,000 memories, and `search_files` over 10,000 source files against grep."""

import functools
import itertools
import os
import random
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from measure import ROOT, heading, installed, medians, row

sys.path.insert(0, str(ROOT))

import zsmith

STARTS = """
from zsmith import Agent, ScriptedModel
agent = Agent("{}", model=ScriptedModel(["ok"]), config={{"log.sink": "none"}})
agent.with_episodic_memory().chat("hi")
"""
STORES_ONCE = """
import sys, time, zsmith
store = zsmith.EpisodicMemoryStore.for_agent(sys.argv[1])
started = time.perf_counter()
store.store(str(time.time()), "project")
print(time.perf_counter() - started)
"""
PATTERNS = [r"def\s+make_archive", r"FIXME_[0-9]+|NOBODY", r"[0-9]{12}[a-z]{9}"]


def compare(what, ours, baseline, target):
    row(
        what,
        f"{ours * 1000:.1f} ms",
        f"{baseline * 1000:.1f} ms",
        f"{ours / baseline:.2f}x",
        f"{target}x",
    )


def filled_store(name, count):
    dice, store = random.Random(count), zsmith.EpisodicMemoryStore.for_agent(name)
    words = zsmith.__doc__.split()
    for number in range(count):
        store.store(
            f"{number} " + " ".join(dice.choices(words, k=20)), dice.choice(["project", "feedback"])
        )
    return store


def memory(folder, environment):
    venv.create(folder / "venv")  # so that no package of this Python slows both starts alike
    python = [folder / "venv/bin/python", "-c"]
    large, small = filled_store("large", 10_000), filled_store("small", 100)
    start = [
        functools.partial(
            subprocess.run, [*python, STARTS.format(name)], env=environment, cwd=folder, check=True
        )
        for name in ("large", "none")
    ]
    compare("A script's whole run, 10,000 memories against none", *medians(start, 21), 2)
    numbers = itertools.count()
    stores = [
        lambda store=store: store.store(f"new {next(numbers)}", "project")
        for store in (large, small)
    ]
    compare("One store, 10,000 memories against 100", *medians(stores, 21), 10)
    first = [
        sorted(
            float(subprocess.check_output([*python, STORES_ONCE, name], env=environment))
            for _ in range(11)
        )[5]
        for name in ("large", "small")
    ]
    compare("A process's first store, likewise", *first, 10)


def search(folder):
    """The corpus is this Python's own library, repeated until there are 10,000 files."""
    library = Path(sysconfig.get_path("stdlib"))
    sources = [
        path
        for name in (".", "email", "asyncio", "encodings")
        for path in sorted((library / name).glob("*.py"))
    ]
    root = folder / "sources"
    for number, source in zip(range(10_000), itertools.cycle(sources)):
        (root / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (root / str(number // 100) / f"{number}.py").write_bytes(source.read_bytes())
    for pattern in PATTERNS:

        def ours(pattern=pattern):
            model = zsmith.ScriptedModel(
                [zsmith.ScriptedModel.call("search_files", pattern=pattern), "ok"]
            )
            zsmith.Agent(model=model, config={"log.sink": "none"}).with_sandbox(root).chat("go")
            return model.requests[1].messages[-1].content[0]["content"]

        def grep(pattern=pattern):
            return subprocess.run(["grep", "-rnE", pattern, root], capture_output=True).stdout

        assert ours().count(".py:") == grep().count(b".py:"), ours()[:300]
        shown = pattern.replace("|", "\\|")
        compare(f"`search_files` against `grep -rnE`, `{shown}`", *medians([ours, grep], 3), 5)


def main():
    with installed() as (folder, environment):
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        heading("Case", "Measured", "Baseline", "Ratio", "Target")
        memory(folder, environment)
        search(folder)


if __name__ == "__main__":
    main()
