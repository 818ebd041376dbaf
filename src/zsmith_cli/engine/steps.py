"""Running the programs that fetch and build an engine: quietly, with progress, and with a log."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from zsmith import (
    BoundedOutput,
    CancelToken,
    Launch,
    ZsmithError,
    child_environment,
    home_path,
    one_line,
    run_process,
    write_atomically,
)

from ..terminal.progress import showing_progress


def run_step(
    label: str,
    command: Sequence[object],
    folder: Path,
    progress_in: Callable[[str], str] = lambda _output: "",
    **variables: str,
) -> None:
    """Run a program in a folder of ours. `progress_in` finds its progress in its last output."""
    environment = {**child_environment(), **variables}
    launch = Launch([str(part) for part in command], environment, str(folder))
    outputs = [BoundedOutput(0)]  # an empty one, until the program has started and shares its own
    with showing_progress(label, lambda: progress_in(outputs[-1].last(4000))):
        finished = run_process(launch, None, CancelToken(), limit=1_000_000, share=outputs.append)
    if finished.code:
        log = home_path("cache", "engine.log")
        write_atomically(log, finished.output.encode())
        cause = _telling_line(finished.output) or f"code {finished.code}"
        raise ZsmithError(f"{label} failed ({one_line(cause, 200)}). Its output is in {log}.")


def _telling_line(output: str) -> str:
    """Return the first line that speaks of an error, or else the last line."""
    lines = output.strip().splitlines()
    for line in lines:
        if re.search(r"(?i)\berror\b", line):
            return line
    return lines[-1] if lines else ""
