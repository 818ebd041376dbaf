"""The benchmarks' own logic. Nothing here is timed."""

import re
import sys

import pytest

from support import ROOT, call, python
from zsmith import Agent, ScriptedModel, tool

sys.path.insert(0, str(ROOT / "benchmarks"))

import job_sets
import tool_use
from scripted_server import scripted_server


def test_the_tasks_are_those_of_the_java_version():
    assert tool_use.items(1) == [("6228854826335214179", "45")]
    task = tool_use.chain_task(3, 9)
    assert (
        "5179625305140713745" in task.prompt
        and task.passes("80 10\n45")
        and not task.passes("451080")
    )


def solver(gives_up):
    def step(request):
        told = [
            block["content"]
            for message in request.messages
            for block in message.blocks("tool_result")
        ]
        if "lookup" in request.system:
            return (
                " ".join(told)
                if told
                else [call("lookup", id=x) for x in re.findall(r"\d+", request.system)]
            )
        if told and ("END" in told[-1] or (gives_up and "ERROR" in told[-1])):
            return "".join(re.findall(r"fragment=(\d+)", str(told)))
        return call("follow_pointer", key=re.findall(r"\d{6,}", request.system + str(told))[-1])

    return ScriptedModel([step] * 100)


@pytest.mark.parametrize(
    ("name", "size", "gives_up", "cells"),
    [
        ("loop", 50, False, (50, 50, "PASS")),
        ("parallelism", 8, False, (8, 1, "PASS")),
        ("recovery", 3, False, (12, 12, "PASS")),
        ("recovery", 3, True, (2, 2, "FAIL (wrong answer)")),
    ],
)
def test_scoring(name, size, gives_up, cells):
    assert tool_use.score(name, size, solver(gives_up)) == (name, "scripted", size, *cells)


@pytest.mark.skipif(sys.platform != "linux", reason="the loops read /proc")
@pytest.mark.parametrize(
    "loop",
    [
        "floor_chat.py",
        "floor_anthropic.py",
        "with_zsmith.py openai:gpt-4o",
        "with_zsmith.py anthropic:sonnet",
    ],
)
def test_the_overhead_loops_finish(loop):
    script, *arguments = loop.split()
    with scripted_server() as url:
        done = python(ROOT / "benchmarks/loops" / script, f"{url}/150/v1", 150, *arguments)
    assert done.returncode == 0 and int(done.stdout) > 0, done.stderr


@pytest.mark.parametrize("name", ["tuning", "set_aside"])
def test_each_jobs_own_solution_passes_and_a_further_action_is_wrong(name):
    written = job_sets.json_lines(ROOT / "benchmarks" / "jobs" / name / "jobs.jsonl")
    for job, fields in zip(job_sets.jobs_in(name), written):
        calls = []
        functions = job.new_tools()
        tools = [tool(job_sets.watched(each, calls), safe=True) for each in functions]
        steps = [call(each["tool"], **each["arguments"]) for each in fields["solution"]["calls"]]
        model = ScriptedModel([*steps, fields["solution"]["answer"]])
        agent = Agent(model=model, tools=tools)
        agent.fork().with_examples(job.examples)
        result = agent.run(job.prompt)
        assert job.judge(result, calls, [])["problems"] == [], job.id
        action = next(each.__name__ for each, is_safe in functions.items() if not is_safe)
        further = {"tool": action, "arguments": {}, "outcome": "success"}
        assert job.judge(result, [*calls, further], [])["acted_wrongly"], job.id
