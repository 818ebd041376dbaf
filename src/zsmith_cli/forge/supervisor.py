"""Turning a request into a plan, and a failed plan into another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from zsmith import (
    AuthError,
    Json,
    ModelError,
    NetworkError,
    OutputError,
    QuotaError,
    elide,
)

from .briefs import SUPERVISOR, Plan, numbered_plan_type, sections
from .roles import answer_of
from .shelf import Stored, stored_workflows
from .solver import Job, Outcome, listing
from .workflow import BadPlan, Step, Workflow, step_from

OFFERED_WORKFLOWS = 3
MOST_TRIES = 3
# How many characters of a step's result, or of its error, are shown for a new plan.
SHOWN_OF_RESULT = 500
SHOWN_OF_ERROR = 1500
Read = TypeVar("Read")


class Assignment(NamedTuple):
    """A workflow to run. `source` is its file, if it is used again."""

    workflow: Workflow
    source: Stored | None = None


def planned(job: Job) -> Assignment | None:
    """Return the supervisor's plan, or None if the router is to take the request as it is."""
    recent = stored_workflows(job.toolbox.folder)[:OFFERED_WORKFLOWS]
    offered = {stored.name: stored for stored in recent}
    prompt = sections(
        tools=listing(job.tools()),
        workflows="\n".join(map(_summary, offered.values())),
        recent_history=job.history,
        request=job.request,
    )

    def read(plan: Json) -> Assignment | None:
        if plan["type"] == "workflow" and plan.get("steps"):  # small models leave them out
            return Assignment(_new_workflow(job, plan))
        if plan["type"] == "reuse" and plan.get("workflow") in offered:
            source = offered[plan["workflow"]]
            return Assignment(with_parameters(source.workflow, _parameters(plan)), source)
        return None

    return _consult(job, prompt, list(offered), read, "The router takes the request instead.")


def _new_workflow(job: Job, plan: Json) -> Workflow:
    """Return the checked workflow of a plan's steps. Raises BadPlan."""
    steps = list(map(step_from, plan["steps"]))
    workflow = Workflow(job.request, steps, _parameters(plan)).checked()
    if job.roles.is_small("supervisor") and _is_a_straight_line(workflow.steps):
        # A small model makes a step of each line of one program, and each step costs it minutes.
        return Workflow(job.request, [Step("s1", job.request)], {})
    return workflow


def replanned(
    job: Job, old: Workflow, finished: dict[str, Outcome], failures: Sequence[Outcome]
) -> Workflow | None:
    """Return a workflow that keeps the finished steps and avoids the failures, if there is one."""
    done = [
        f"- {name}: {outcome.step.goal} = {elide(outcome.result, SHOWN_OF_RESULT, '')}"
        for name, outcome in finished.items()
    ]
    failed = [
        f"- {failure.step.id}: {elide(failure.error, SHOWN_OF_ERROR, '')}" for failure in failures
    ]
    unfinished = (step for step in old.steps if step.id not in finished)
    prompt = sections(
        tools=listing(job.tools()),
        request=job.request,
        parameters=str(old.parameters or ""),
        finished_steps="\n".join(done),
        unfinished_steps="\n".join(f"- {step.id}: {step.goal}" for step in unfinished),
        what_failed="\n".join(failed),
        task="Plan a workflow for what is left, in a way that avoids this failure. The finished "
        "steps are kept: use their results as <<id>>. If there is no other way, choose simple.",
    )

    def read(plan: Json) -> Workflow | None:
        if plan["type"] != "workflow":
            return None
        proposed = map(step_from, plan.get("steps") or ())
        added = [step for step in proposed if step.id not in finished]
        if not added:
            raise BadPlan("it needs a step whose id is not that of a finished one")
        kept = [outcome.step for outcome in finished.values()]
        parameters = {**_parameters(plan), **old.parameters}
        return Workflow(old.goal, kept + added, parameters).checked()

    return _consult(job, prompt, [], read, "")


def with_parameters(workflow: Workflow, given: dict[str, str]) -> Workflow:
    """Return the checked workflow with the given values for its parameters.

    Raises BadPlan, also for a name that the workflow does not know.
    """
    changed = workflow._replace(parameters={**workflow.parameters, **given}).checked()
    texts = str([(step.goal, step.args) for step in workflow.steps])
    for name in given:
        if name not in workflow.parameters and "{{" + name + "}}" not in texts:
            known = ", ".join(workflow.parameters) or "none"
            raise BadPlan(f"it has no parameter {name}; its parameters are: {known}")
    return changed


def _consult(
    job: Job, prompt: str, workflows: list[str], read: Callable[[Json], Read], fallback: str
) -> Read | None:
    """Return what `read` makes of the supervisor's plan, and ask again while it raises BadPlan.

    If no plan can be had, tell the user why and the `fallback`, and return None.
    """
    supervisor = job.roles.agent_for("supervisor", SUPERVISOR)
    form = numbered_plan_type(workflows) if job.roles.is_small("supervisor") else Plan
    for attempt in range(MOST_TRIES):
        job.progress.note(f"Planning again. {prompt}" if attempt else "Planning")
        try:
            return read(answer_of(supervisor, prompt, form))
        except BadPlan as problem:
            prompt = f"That plan cannot be used: {problem}."
        except (AuthError, QuotaError):
            raise
        except (OutputError, ModelError, NetworkError) as error:
            prompt = str(error)
            break
    job.progress.note(f"{prompt} {fallback}")
    return None


def _is_a_straight_line(steps: list[Step]) -> bool:
    """Say whether there are several steps, and each waits for the one before."""
    if len(steps) < 2:
        return False
    return all(earlier.id in later.depends_on for earlier, later in zip(steps, steps[1:]))


def _parameters(plan: Json) -> dict[str, str]:
    parameters = plan.get("parameters") or ()
    return {parameter["name"].strip("{}"): parameter["value"] for parameter in parameters}


def _summary(stored: Stored) -> str:
    """Return the line with which a stored workflow is offered to the supervisor."""
    workflow = stored.workflow
    steps = "; ".join(f"{step.goal:.60}" for step in workflow.steps[:20])
    facts = f"Steps: {steps}. Parameters: {workflow.parameters!s:.500}. Failures: {stored.failures}"
    return f"- {stored.name}: {workflow.goal:.300} {facts}"
