"""One request from start to end: plan, run, replan, and keep what worked."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator

from zsmith import (
    CONSOLE,
    STOP_WARNINGS,
    Cancelled,
    ConfigError,
    Toolbox,
    ZsmithError,
    describe_usage,
    keeping_products,
    own_path,
)

from .cleanup import collect_garbage
from .executor import run_steps
from .history import History
from .progress import Progress
from .roles import Roles
from .shelf import (
    Stored,
    new_path,
    optional_writing,
    read_workflow,
    stored_workflows,
    write_workflow,
)
from .smithy import Smithy
from .solver import Job, Outcome
from .supervisor import Assignment, planned, replanned, with_parameters
from .workflow import BadPlan, Step, Workflow

MOST_REPLANS = 2


class Forge:
    """Handles requests and replays workflows. Both return the result, or raise ZsmithError."""

    def __init__(self, roles: Roles, is_silent: bool) -> None:
        self._roles = roles
        self._toolbox = Toolbox(roles.config.folder)
        self._folder = self._toolbox.folder
        self._history = History(self._folder)
        self._progress = Progress(self._folder, is_silent)

    def tidy_up(self) -> None:
        """Delete the least used tools and workflows, and tell the user."""
        for name in collect_garbage(self._toolbox, self._roles.config):
            self._progress.note(f"Removed {name}, which was among the least used.")

    def handle(self, request: str) -> str:
        """Carry out a request: by the supervisor's plan, or else as a single step."""
        with self._job(request) as job:
            if assignment := planned(job):
                return self._carry_out(job, assignment)
            finished: dict[str, Outcome] = {}
            workflow = Workflow(request, [Step("s1", request)], {})
            _raise_for(run_steps(job, workflow, finished))
            return finished["s1"].result

    def replay(self, path: str, parameters: dict[str, str]) -> str:
        """Run the workflow in a file, with `parameters` in place of its defaults."""
        source = read_workflow(path)
        try:
            workflow = with_parameters(source.workflow, parameters)
        except BadPlan as problem:
            message = f"Cannot use the workflow {path}: {problem}."
            if "no value" in str(problem):
                message += " Give it with --set NAME=VALUE."
            raise ConfigError(message) from None
        request = workflow.goal
        if parameters:
            request += f"\nThis time with {parameters}, whatever that says."
        with self._job(request) as job:
            return self._carry_out(job, Assignment(workflow, source))

    @contextlib.contextmanager
    def _job(self, request: str) -> Iterator[Job]:
        """Yield a request's job, inside one run that is above all the roles' runs.

        That way they share a budget and a cancel token.
        """
        progress = self._progress
        job = Job(
            request=request,
            history=self._history.recent(),
            roles=self._roles,
            toolbox=self._toolbox,
            smithy=Smithy(self._roles, self._toolbox),
            progress=progress,
            deeds=[f"user: {request}"],
        )
        conversation = self._roles.conversation_for(progress)
        started = time.monotonic()
        stop_reason = "error"
        progress.log(f"request: {request}")
        products = keeping_products(self._folder, CONSOLE.warn)
        with products, progress.showing(), conversation.scope() as scope, scope.budget.time_limit():
            scope.emit("run_start", {"model": "", "parent_run_id": "", "parent_tool_use_id": ""})
            try:
                yield job
                stop_reason = "end_turn"
            except Cancelled:
                stop_reason = scope.cancel.reason
                raise ZsmithError(STOP_WARNINGS[stop_reason]) from None
            finally:
                ending = {
                    "stop_reason": stop_reason,
                    "error_type": "",
                    "turns": 0,
                    "usage": scope.budget.usage,
                    "cost": scope.budget.cost,
                    "duration": time.monotonic() - started,
                }
                scope.emit("run_end", ending)
                progress.log(f"{stop_reason}, {describe_usage(scope.budget.usage)}")
                self._history.add(job.deeds)

    def _carry_out(self, job: Job, assignment: Assignment) -> str:
        """Run a workflow, plan again after a failure, and return its final steps' results."""
        workflow, source = assignment
        finished: dict[str, Outcome] = {}
        failures = run_steps(job, workflow, finished)
        replans = 0
        while failures and replans < MOST_REPLANS:
            if any(failure.is_final for failure in failures):
                break
            revised = replanned(job, workflow, finished, failures)
            if not revised:
                break
            workflow = revised
            replans += 1
            self._log_plan(workflow, replans)
            failures = run_steps(job, workflow, finished)
        solved = None
        if not failures:
            solved = workflow._replace(steps=[finished[step.id].step for step in workflow.steps])
        with optional_writing("the workflow"):
            self._keep(solved, source, has_failed=bool(failures or replans))
        _raise_for(failures)
        job.deeds.append(f"workflow: {len(workflow.steps)} steps done")
        results = [finished[step.id].result for step in workflow.final_steps()]
        return "\n".join(result for result in results if result)

    def _log_plan(self, workflow: Workflow, replans: int) -> None:
        with optional_writing("the revised plan"):
            pattern = f"workflow_{{}}_replan{replans}.json"
            path = new_path(own_path(self._folder, "logs"), pattern)
            write_workflow(path, workflow)

    def _keep(self, solved: Workflow | None, source: Stored | None, has_failed: bool) -> None:
        """Update the file that a workflow came from, or store a new one that has worked.

        A file that is not forge's own is never written to.
        """
        shelf = own_path(self._folder, "workflows")
        if source and _is_on_own_shelf(source, shelf):
            kept = solved or source.workflow
            defaults = {**kept.parameters, **source.workflow.parameters}
            failures = source.failures + 1 if has_failed else source.failures
            write_workflow(source.path, kept._replace(parameters=defaults), failures)
        elif solved:
            if source and self._is_known(solved, source):
                return
            path = new_path(shelf, "workflow_{}.json")
            write_workflow(path, solved)
            self._progress.note(f"To replay: zsmith forge --workflow {os.path.relpath(path)}")

    def _is_known(self, solved: Workflow, source: Stored) -> bool:
        """Say whether the source, or a stored workflow, has the same goal and the same calls."""
        for stored in (source, *stored_workflows(self._folder)):
            if stored.workflow.goal == solved.goal and _calls(stored.workflow) == _calls(solved):
                return True
        return False


def _is_on_own_shelf(stored: Stored, shelf: str) -> bool:
    """Say whether forge wrote a workflow's file, and it really lies in the folder `shelf`."""
    return stored.is_own and os.path.dirname(os.path.realpath(stored.path)) == shelf


def _calls(workflow: Workflow) -> list[tuple[str, str, list[str]]]:
    return [(step.id, step.tool, list(step.args)) for step in workflow.steps]


def _raise_for(failures: list[Outcome]) -> None:
    if failures:
        lines = [f"Step {failure.step.id} failed. {failure.error}" for failure in failures]
        raise ZsmithError("\n".join(lines))
