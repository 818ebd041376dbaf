"""Garbage collection. It deletes only what forge made, and nobody has changed or renamed."""

from __future__ import annotations

import contextlib
import glob
import os
import time
from collections.abc import Iterator

from zsmith import Config, Toolbox, open_regular_file, own_path

from .progress import LOG_HEADER
from .shelf import stored_workflows

KEPT_LOGS = 3


def collect_garbage(toolbox: Toolbox, config: Config) -> Iterator[str]:
    """By age, then by count. Yields the name of each tool and workflow that goes."""
    own = [stored for stored in stored_workflows(toolbox.folder) if stored.is_own]
    ages = [os.path.getmtime(stored.path) for stored in own]
    for index in _surplus(ages, config, "workflow"):
        with contextlib.suppress(OSError):
            os.unlink(own[index].path)
            yield own[index].name
    steps = (step for stored in stored_workflows(toolbox.folder) for step in stored.workflow.steps)
    replayed = {step.tool for step in steps}
    scripts = [script for script in toolbox.scripts() if script.is_forges_own]
    # After the newest, those that a workflow needs are the last to go.
    scripts[1:] = sorted(scripts[1:], key=lambda script: script.file not in replayed)
    for index in _surplus(list(map(toolbox.last_use, scripts)), config, "tool"):
        with contextlib.suppress(OSError):
            toolbox.remove(scripts[index])
            yield scripts[index].file
    _remove_old_logs(own_path(toolbox.folder, "logs"))


def _surplus(last_uses: list[float], config: Config, kind: str) -> list[int]:
    oldest = time.time() - 86400 * config.integer(f"forge.{kind}.age.days")
    fresh = [index for index, when in enumerate(last_uses) if when >= oldest]
    kept = fresh[: config.integer(f"forge.max.{kind}s")]
    return [index for index in range(len(last_uses)) if index not in kept]


def _remove_old_logs(folder: str) -> None:
    logs = []
    for path in glob.glob(os.path.join(glob.escape(folder), "session_*.log")):
        with contextlib.suppress(OSError), open_regular_file(path) as file:
            if file.readline(100) == LOG_HEADER.encode():
                logs.append(path)
    with contextlib.suppress(OSError):
        for path in sorted(logs, key=os.path.getmtime)[:-KEPT_LOGS]:
            os.unlink(path)
