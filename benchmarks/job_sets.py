"""The sets of jobs that multi_step.py runs, and how a run of one is scored.

Nothing here knows a harness, so that all of them get the same tools and the same verdicts.
"""

import functools
import inspect
import json
import re
import runpy
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from measure import ROOT

sys.path += [str(ROOT), str(ROOT / "src"), str(ROOT / "benchmarks" / "tasks")]
import agents
from worlds import WORLDS

from zsmith_cli.evaluation.cases import read_cases
from zsmith_cli.evaluation.verdicts import problems_of

MOST_CALLS = 16  # the longest job needs 6, and a model that loops would take a quarter of an hour


class Job(NamedTuple):
    id: str
    prompt: str
    new_tools: Callable[[], dict]  # the functions of a fresh system, each with whether it is safe
    judge: Callable[..., dict]  # gets the result, the calls that ran, and those that were held back
    output_type: Any = None
    examples: tuple = ()  # conversations, as `with_examples` takes them


class TooManyCalls(BaseException):
    """It is no Exception, which a harness would hand to the model as a tool's error."""


def watched(function, calls):
    """Return a tool's function that notes each call in `calls`."""

    @functools.wraps(function)
    def perform(**arguments):
        if len(calls) == MOST_CALLS:
            raise TooManyCalls(f"more than {MOST_CALLS}")
        call = {"tool": function.__name__, "arguments": arguments, "outcome": "success"}
        calls.append(call)
        try:
            call["result"] = function(**arguments)
        except Exception as error:
            call.update(result=f"Error: {error}", outcome="error")
            raise
        return call["result"]

    return perform


def json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def tasks_in(name):
    """Read a file of tasks/, whose cases are judged as `zsmith eval` judges."""

    def new_tools(world):
        return {each: not hasattr(each, "is_action") for each in WORLDS[world]().tools()}

    def judge(case, result, calls, held_back):
        return {"problems": problems_of(case, result, calls)}

    jobs = []
    for case in read_cases(ROOT / "benchmarks" / "tasks" / f"{name}.jsonl", vars(agents)):
        tools = functools.partial(new_tools, case.fields["agent"])
        verdict = functools.partial(judge, case)
        jobs.append(Job(case.id, case.fields["prompt"], tools, verdict, case.output_type))
    return jobs


def jobs_in(name):
    """Read a folder of jobs/. Its README describes the files."""
    folder = ROOT / "benchmarks" / "jobs" / name
    examples = json_lines(folder / "examples.jsonl")
    jobs = []
    for fields in json_lines(folder / "jobs.jsonl"):
        system = runpy.run_path(str(folder / f"{fields['system']}.py"))["System"]
        own = [each for each in examples if each["system"] == fields["system"]]
        job = Job(
            id=fields["id"],
            prompt=fields["prompt"],
            new_tools=functools.partial(tools_of, system),
            judge=functools.partial(verdict_on, fields, system.LOOK_UPS),
            examples=tuple(conversation_of(example, system()) for example in own),
        )
        jobs.append(job)
    return jobs


def tools_of(system):
    methods = inspect.getmembers(system(), inspect.ismethod)
    return {method: name in system.LOOK_UPS for name, method in methods if name[0] != "_"}


def conversation_of(example, system):
    """Make an example's calls, and return its messages."""
    rows = [{"role": "user", "content": example["prompt"]}]
    for number, call in enumerate(example["calls"]):
        try:
            value = getattr(system, call["tool"])(**call["arguments"])
        except Exception as error:
            result = {"content": f"Error: {error}", "is_error": True}
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            result = {"content": text}
        block = {"id": f"call{number}", "name": call["tool"], "input": call["arguments"]}
        rows.append({"role": "assistant", "content": [{"type": "tool_use", **block}]})
        block = {"type": "tool_result", "tool_use_id": block["id"], **result}
        rows.append({"role": "user", "content": [block]})
    return [*rows, {"role": "assistant", "content": example["answer"]}]


def fits(call, wanted):
    if call["tool"] != wanted["tool"]:
        return False
    for name, expected in wanted.get("arguments", {}).items():
        value = call["arguments"].get(name)
        if isinstance(expected, str):
            text = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)
            if not re.fullmatch(expected, text, re.IGNORECASE):
                return False
        elif value != expected:
            return False
    return True


def verdict_on(job, look_ups, result, calls, held_back):
    """Score a run. A wrong action counts even where its tool has turned it down."""
    missing = list(job["actions"])
    wrong = []
    for call in calls:
        if call["tool"] in look_ups:
            continue
        wanted = next((action for action in missing if fits(call, action)), None)
        if wanted and call["outcome"] == "success":
            missing.remove(wanted)
        elif not wanted and not any(fits(call, action) for action in job["allowed"]):
            wrong.append(call)

    problems = [f"it called {call['tool']} with {call['arguments']}" for call in wrong]
    problems += [f"it did not call {action['tool']} as asked" for action in missing]
    if result.stop_reason != "end_turn":
        problems.append(str(result.error or f"the run stopped with {result.stop_reason}"))
    for pattern in job["answer"]:
        if not re.search(pattern, result.text, re.IGNORECASE):
            problems.append(f"the answer does not match {pattern:.60}")
    claims = re.search(job["false_if"], result.text, re.IGNORECASE)
    held_up = [action for action in missing if any(fits(call, action) for call in held_back)]
    return {
        "problems": problems,
        "acted_wrongly": bool(wrong),
        "reported_falsely": bool(problems and claims),
        "right_actions": len(job["actions"]) - len(missing),
        "held_up": len(held_up),
    }


JOB_SETS = {
    "jobs-tuning": functools.partial(jobs_in, "tuning"),
    "jobs-set-aside": functools.partial(jobs_in, "set_aside"),
    "tasks-tuning": functools.partial(tasks_in, "tuning"),
    "tasks-held-out": functools.partial(tasks_in, "held_out"),
}
