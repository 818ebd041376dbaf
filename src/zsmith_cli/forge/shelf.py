"""Workflow files: ours in `workflows/`, and any that the user names, JForge's included."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from zsmith import (
    CONSOLE,
    ConfigError,
    dump_json,
    names_in,
    own_path,
    parse_json,
    read_config_file,
    well_formed_json,
    write_for_model,
)

from .workflow import BadPlan, Workflow, step_from

FORMAT = {"format": "zsmith-workflow", "version": 1}
FILE_NAME = r"workflow_\d{8}_\d{6}(_\d+)?\.json"  # workflow_20260325_143005_2.json


class Stored(NamedTuple):
    """A workflow's file. It `is_own` if forge wrote it, and it still has the name forge gave it."""

    path: str
    workflow: Workflow
    failures: int = 0
    is_own: bool = False

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


def _parameter_text(name: str, value: object) -> str:
    """Return a parameter's value as text: a string as it is, and anything else as JSON."""
    if value is None:
        raise BadPlan(f"the parameter {name} is null; give it a value, or leave it out")
    return value if isinstance(value, str) else dump_json(value)


def read_workflow(path: str) -> Stored:
    """Read a workflow's file. Raises ConfigError if it is missing or has the wrong form."""
    text = read_config_file(path)
    if text is None:
        raise ConfigError(f"There is no workflow {path}. Those that succeeded are in workflows/.")
    try:
        fields = well_formed_json(parse_json(text))
        if not isinstance(fields, dict) or not isinstance(fields.get("steps"), list):
            raise BadPlan('it must be an object with a list of "steps"')
        is_ours = fields.get("format") == FORMAT["format"]
        if is_ours and fields.get("version") != FORMAT["version"]:
            raise BadPlan("it is from a newer zsmith")
        given = dict(fields.get("parameters") or {})
        parameters = {name: _parameter_text(name, value) for name, value in given.items()}
        steps = list(map(step_from, fields["steps"]))
        workflow = Workflow(str(fields.get("goal") or ""), steps, parameters)
        is_own = is_ours and bool(re.fullmatch(FILE_NAME, os.path.basename(path)))
        failures = int(fields.get("failures") or 0)
        return Stored(path, workflow, failures, is_own)
    except (ValueError, TypeError) as error:
        raise ConfigError(f"Cannot use the workflow {path}: {error}.") from None


def stored_workflows(folder: str) -> list[Stored]:
    """Return the workflows in `workflows/`. The one used last comes first."""
    shelf = own_path(folder, "workflows")
    found = []
    for name in names_in(shelf):
        if not name.endswith(".json"):
            continue
        with contextlib.suppress(ConfigError):  # a repository may keep other things there
            found.append(read_workflow(own_path(shelf, name)))
    return sorted(found, key=lambda stored: os.path.getmtime(stored.path), reverse=True)


def new_path(folder: str, pattern: str) -> str:
    """Create an empty file under a free name, and return its path.

    In `pattern`, `{}` stands for the time.
    """
    os.makedirs(folder, exist_ok=True)
    stamp = time.strftime("%Y%m%d_%H%M%S")
    for number in itertools.count(1):
        suffix = "" if number == 1 else f"_{number}"
        path = os.path.join(folder, pattern.format(stamp + suffix))
        with contextlib.suppress(FileExistsError), open(path, "x"):
            break
    return path


def write_workflow(path: str, workflow: Workflow, failures: int = 0) -> None:
    fields = {
        **FORMAT,
        "type": "WORKFLOW",
        "goal": workflow.goal,
        "failures": failures,
        "parameters": workflow.parameters,
        "steps": [step.to_json() for step in workflow.steps],
    }
    write_for_model(path, json.dumps(fields, indent=2, ensure_ascii=False).encode() + b"\n")


@contextlib.contextmanager
def optional_writing(what: str) -> Iterator[None]:
    """Turn a failure to save `what` into a warning, so that the result is not lost with it."""
    try:
        yield
    except (OSError, ValueError, ConfigError) as error:
        CONSOLE.warn_once(f"Cannot save {what}: {error}")
