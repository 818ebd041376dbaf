"""What the benchmarks share: a clean place to run in, and medians of alternating runs."""

import contextlib
import os
import py_compile
import shutil
import statistics
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@contextlib.contextmanager
def installed():
    """A temporary folder with a compiled zsmith.py, and an environment with no keys in it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        py_compile.compile(shutil.copy(ROOT / "zsmith.py", folder))
        yield folder, {"HOME": name, "PATH": os.defpath, "PYTHONPATH": name, "LANG": "C.UTF-8"}


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def medians(actions, repeats):
    """The actions take turns, so that a noisy moment hits them all. The first round warms up."""
    rounds = [[seconds(action) for action in actions] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:])]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    row(*cells)
    print("|-" * len(cells) + "|")
