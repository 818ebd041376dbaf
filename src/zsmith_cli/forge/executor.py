"""Running a workflow's steps, each as soon as its own dependencies have ended."""

from __future__ import annotations

import concurrent.futures
import contextvars

from zsmith import POLL_SECONDS, current_scope

from .solver import Job, Outcome, Solver
from .workflow import FOLDER, Step, Workflow


def run_steps(job: Job, workflow: Workflow, finished: dict[str, Outcome]) -> list[Outcome]:
    """Run the steps that are not in `finished`, add them to it, and return the failures.

    A step that depends on a failed one is not started.
    """
    waiting = [step for step in workflow.steps if step.id not in finished]
    running: set[concurrent.futures.Future[Outcome]] = set()
    failures = []
    job.progress.plan(workflow.steps)
    pool = concurrent.futures.ThreadPoolExecutor(job.roles.config.integer("forge.max.parallel"))
    try:
        while True:
            ready = [step for step in waiting if all(name in finished for name in step.depends_on)]
            for step in ready:
                waiting.remove(step)
                solver = Solver(job, step, _values_for(step, workflow, finished, job))
                running.add(pool.submit(contextvars.copy_context().run, solver.solve))
            if not running:
                break
            # Ctrl-C may reach a step's thread, and Python acts on it only when this one wakes.
            ended, running = concurrent.futures.wait(running, POLL_SECONDS, "FIRST_COMPLETED")
            for future in ended:
                outcome = future.result()
                if outcome.error:
                    job.progress.step(outcome.step.id, "failed", outcome.error)
                    failures.append(outcome)
                else:
                    job.progress.step(outcome.step.id, "done", outcome.result)
                    finished[outcome.step.id] = outcome
    except BaseException:
        current_scope().cancel.cancel()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    for step in waiting:
        job.progress.step(step.id, "skipped", "a step before it failed")
    return failures


def _values_for(
    step: Step, workflow: Workflow, finished: dict[str, Outcome], job: Job
) -> dict[str, str]:
    """Return the value of each placeholder that a step may use."""
    parameters = {"{{" + name + "}}": value for name, value in workflow.parameters.items()}
    results = {f"<<{name}>>": finished[name].result for name in step.depends_on}
    return {FOLDER: job.toolbox.folder, **parameters, **results}
