"""Turning a request into a plan, and a failed plan into another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from zsmith import AuthError, Json, ModelError, NetworkError, OutputError, QuotaError, elide

from .briefs import SUPERVISOR, Plan, sections
from .roles import answer_of
from .shelf import Stored, stored_workflows
from .solver import Job, Outcome, listing
from .workflow import BadPlan, Workflow, step_from

OFFERED_WORKFLOWS, MOST_TRIES = 3, 3
Read = TypeVar("Read")


class Assignment(NamedTuple):
    """`source` is the file of a workflow that is used again."""

    workflow: Workflow
    source: Stored | None = None


def planned(job: Job) -> Assignment | None:
    """None if the router is to take the request as it is."""
    offered = {x.name: x for x in stored_workflows(job.toolbox.folder)[:OFFERED_WORKFLOWS]}
    prompt = sections(
        tools=listing(job.tools()),
        workflows="\n".join(map(_summary, offered.values())),
        recent_history=job.history,
        request=job.request,
    )

    def read(plan: Json) -> Assignment | None:
        if plan["type"] == "workflow" and plan.get("steps"):  # small models leave them out
            steps = list(map(step_from, plan["steps"]))
            return Assignment(Workflow(job.request, steps, _parameters(plan)).checked())
        source = offered.get(plan.get("workflow") or "") if plan["type"] == "reuse" else None
        return source and Assignment(with_parameters(source.workflow, _parameters(plan)), source)

    return _consult(job, prompt, read, "The router takes the request instead.")


def replanned(
    job: Job, old: Workflow, finished: dict[str, Outcome], failures: Sequence[Outcome]
) -> Workflow | None:
    done = (f"- {k}: {x.step.goal} = {elide(x.result, 500, '')}" for k, x in finished.items())
    unfinished = (step for step in old.steps if step.id not in finished)
    prompt = sections(
        tools=listing(job.tools()),
        request=job.request,
        parameters=str(old.parameters or ""),
        finished_steps="\n".join(done),
        unfinished_steps="\n".join(f"- {step.id}: {step.goal}" for step in unfinished),
        what_failed="\n".join(f"- {x.step.id}: {elide(x.error, 1500, '')}" for x in failures),
        task="Plan a workflow for what is left, in a way that avoids this failure. The finished "
        "steps are kept: use their results as <<id>>. If there is no other way, choose simple.",
    )

    def read(plan: Json) -> Workflow | None:
        if plan["type"] != "workflow":
            return None
        added = [x for x in map(step_from, plan.get("steps") or ()) if x.id not in finished]
        if not added:
            raise BadPlan("it needs a step whose id is not that of a finished one")
        steps = [*(outcome.step for outcome in finished.values()), *added]
        return Workflow(old.goal, steps, {**_parameters(plan), **old.parameters}).checked()

    return _consult(job, prompt, read, "")


def with_parameters(workflow: Workflow, given: dict[str, str]) -> Workflow:
    """Raises BadPlan, also for a name that the workflow does not know."""
    changed = workflow._replace(parameters={**workflow.parameters, **given}).checked()
    texts = str([(step.goal, step.args) for step in workflow.steps])
    for name in given:
        if name not in workflow.parameters and "{{" + name + "}}" not in texts:
            known = ", ".join(workflow.parameters) or "none"
            raise BadPlan(f"it has no parameter {name}; its parameters are: {known}")
    return changed


def _consult(job: Job, prompt: str, read: Callable[[Json], Read], fallback: str) -> Read | None:
    supervisor = job.roles.agent_for("supervisor", SUPERVISOR)
    for attempt in range(MOST_TRIES):
        job.progress.note(f"Planning again. {prompt}" if attempt else "Planning")
        try:
            return read(answer_of(supervisor, prompt, Plan))
        except BadPlan as problem:
            prompt = f"That plan cannot be used: {problem}."
        except (AuthError, QuotaError):
            raise
        except (OutputError, ModelError, NetworkError) as error:
            prompt = str(error)
            break
    job.progress.note(f"{prompt} {fallback}")
    return None


def _parameters(plan: Json) -> dict[str, str]:
    return {x["name"].strip("{}"): x["value"] for x in plan.get("parameters") or ()}


def _summary(stored: Stored) -> str:
    workflow = stored.workflow
    steps = "; ".join(f"{step.goal:.60}" for step in workflow.steps[:20])
    facts = f"Steps: {steps}. Parameters: {workflow.parameters!s:.500}. Failures: {stored.failures}"
    return f"- {stored.name}: {workflow.goal:.300} {facts}"
