"""A workflow: its steps, what makes it valid, and its placeholders."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from zsmith import Json, ToolError, forged_name

NAME = r"[\w.-]{1,64}"
PLACEHOLDER = rf"<<{NAME}>>|\{{\{{{NAME}\}}\}}"  # <<s1>> for a result, {{city}} for a parameter
FOLDER = "{{folder}}"
MOST_STEPS = 200


class BadPlan(ValueError):
    """A workflow cannot be run. The message is a clause, to follow a colon."""


class Step(NamedTuple):
    """One goal in a workflow. `tool` and `args` say how it was solved, if a tool alone did that."""

    id: str
    goal: str
    depends_on: Sequence[str] = ()
    tool: str = ""
    args: Sequence[str] = ()

    def to_json(self) -> Json:
        fields: Json = {"id": self.id, "goal": self.goal, "dependsOn": list(self.depends_on)}
        if self.tool:
            fields["run"] = {"tool": self.tool, "args": list(self.args)}
        return fields


class Workflow(NamedTuple):
    goal: str
    steps: list[Step]
    parameters: dict[str, str]

    def checked(self) -> Workflow:
        """Return the workflow with all of its dependencies declared, or raise BadPlan.

        A step that names another's result depends on it, declared or not.
        """
        ids = [step.id for step in self.steps]
        if not 0 < len(ids) <= MOST_STEPS:
            raise BadPlan(f"it must have 1 to {MOST_STEPS} steps")
        if twice := [name for name in ids if ids.count(name) > 1]:
            raise BadPlan(f"two steps have the id {twice[0]}")
        steps = [self._with_all_dependencies(step, ids) for step in self.steps]
        _check_for_cycle(steps)
        return self._replace(steps=steps)

    def _with_all_dependencies(self, step: Step, ids: list[str]) -> Step:
        results = []
        unset = []
        for placeholder in placeholders_in([step.goal, *step.args]) - {FOLDER}:
            name = placeholder[2:-2]
            if placeholder.startswith("<<"):
                results.append(name)
            elif name not in self.parameters:
                unset.append(placeholder)
        needed = list(dict.fromkeys([*step.depends_on, *sorted(results)]))
        unknown = [name for name in needed if name not in ids]
        if unknown:
            raise BadPlan(f"step {step.id} depends on {unknown[0]:.64}, and there is no such step")
        if unset:
            raise BadPlan(f"step {step.id} uses the parameter {min(unset)}, which has no value")
        return step._replace(depends_on=needed)

    def final_steps(self) -> list[Step]:
        """Return the steps on which no other depends."""
        needed = {name for step in self.steps for name in step.depends_on}
        return [step for step in self.steps if step.id not in needed]


def _check_for_cycle(steps: list[Step]) -> None:
    import graphlib

    try:
        graphlib.TopologicalSorter({step.id: step.depends_on for step in steps}).prepare()
    except graphlib.CycleError as error:
        raise BadPlan(f"these steps form a cycle: {' -> '.join(error.args[1])}") from None


def step_from(fields: Any) -> Step:
    """Read a step from a file's or a model's JSON. Raises BadPlan."""
    if not isinstance(fields, dict) or not re.fullmatch(NAME, str(fields.get("id", ""))):
        raise BadPlan(f"each step needs an id such as s1, and {fields!r:.60} has none")
    name = str(fields["id"])
    run = fields.get("run")
    try:
        (goal,) = _texts([fields["goal"]])
        needs = _texts(fields.get("dependsOn") or [])
        if not run:
            return Step(name, goal, needs, "", [])
        tool = forged_name(run["tool"]) + ".py"
        return Step(name, goal, needs, tool, _texts(run.get("args") or []))
    except ToolError as error:
        raise BadPlan(f"in step {name}, {str(error).rstrip('.')}") from None
    except (LookupError, TypeError, AttributeError):
        shape = '{"id", "goal", "dependsOn": [...], "run": {"tool", "args": [...]}}'
        raise BadPlan(f"step {name} does not have the form {shape}") from None


def _texts(values: Any) -> list[str]:
    """Return a list of texts and numbers as texts. Raises TypeError for anything else."""
    if not isinstance(values, list):
        raise TypeError
    if not all(isinstance(value, (str, int, float)) for value in values):
        raise TypeError
    return [str(value) for value in values]


def placeholders_in(texts: Iterable[str]) -> set[str]:
    return {found for text in texts for found in re.findall(PLACEHOLDER, text)}


def filled(text: str, values: Mapping[str, str]) -> str:
    """Replace the placeholders, in one pass so that no value is read for placeholders itself."""
    return re.sub(PLACEHOLDER, lambda found: values.get(found[0], found[0]), text)


def replayable(step: Step, tool: str, args: Sequence[str], values: Mapping[str, str]) -> Step:
    """Return the step with this call as its `run`, unless that would freeze today's values."""
    general = [_with_placeholders(argument, values) for argument in args]
    used = placeholders_in(general)
    uses_all_inputs = placeholders_in([step.goal]) <= used
    has_all_values = used <= values.keys()
    if not (uses_all_inputs and has_all_values):
        return step._replace(tool="", args=())
    return step._replace(tool=tool, args=general)


def _with_placeholders(argument: str, values: Mapping[str, str]) -> str:
    """Return an argument with a placeholder for the value in it.

    A model may have copied a value where it was to name it. Only a sure case counts.
    """
    fitting = [name for name, value in values.items() if value == argument]
    if len(fitting) == 1:
        return fitting[0]
    folder = values[FOLDER] + "/"
    if argument.startswith(folder):
        return FOLDER + "/" + argument.removeprefix(folder)
    return argument
