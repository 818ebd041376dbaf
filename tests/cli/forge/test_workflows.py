import json
import threading

import pytest

from support import command, write
from support.forging import SIMPLE, UPPER, cache, decide, draft, goal_of, plan

JOIN = "import sys\nopen('report.txt', 'w').write(' | '.join(sys.argv[1:]))\n"
CITIES = plan(
    ("s4", "Report <<s1>> <<s2>> <<s3>>"),
    ("s1", "Shout {{city}}"),
    ("s2", "Shout Rome"),
    ("s3", "Shout $(touch x); 'Bern'"),
    city="Paris",
)


def replay(path, *options):
    """With no model at all."""
    return command("forge", "--workflow", path, *options)


def workflow_file(work, *steps, **fields):
    return write(work / "flow.json", json.dumps({"steps": list(steps), **fields}))


def step(name, tool, *args, needs=()):
    return {"id": name, "goal": name, "dependsOn": list(needs), "run": {"tool": tool, "args": args}}


def fan_out_router(together):
    def route(prompt):
        verb, _, rest = goal_of(prompt).partition(" ")
        if verb == "Report":
            return decide("execute", "join", *rest.split()) if "join.py" in prompt else (
                decide("create", "join")
            )  # fmt: skip
        if "- shout" in prompt.partition("## Now")[0]:
            return decide("execute", prompt.split("- ")[1].partition(":")[0], rest)
        if "other steps are creating" in prompt:
            return decide("create", prompt.partition("these:\n- ")[2].partition(":")[0])
        return decide("create", f"shout{together.wait(30)}")  # each step thinks of another name

    return route


def test_a_fan_out_forges_once_fills_a_product_and_replays_without_a_model(cast, work):
    def coder(prompt):
        return draft(JOIN if "join.py" in prompt else UPPER)

    router = fan_out_router(threading.Barrier(3))
    done = cast.forge("Cities", supervisor=[CITIES], router=router, coder=coder)
    assert (done.stdout, len(cast.prompts["coder"])) == ("products/report.txt\n", 2), done.stderr
    assert (work / "products/report.txt").read_text() == "PARIS | ROME | $(TOUCH X); 'BERN'"
    (path,) = work.glob("workflows/*")
    stored = json.loads(path.read_text())
    assert stored["steps"][0]["run"] == {"tool": "join.py", "args": ["<<s1>>", "<<s2>>", "<<s3>>"]}
    assert stored["steps"][0]["dependsOn"] == ["s1", "s2", "s3"] and path.name in done.stderr
    assert replay(path, "--set", "city=<<s2>> Oslo").stdout == "products/report-2.txt\n"
    assert (work / "products/report-2.txt").read_text().startswith("<<S2>> OSLO | ROME")
    assert replay(path).stdout == "products/report.txt\n" and json.loads(path.read_text()) == stored
    reuse = {"type": "reuse", "workflow": path.name, "parameters": [{"name": "city", "value": "a"}]}
    assert cast.forge("Again", supervisor=[reuse]).stdout == "products/report-3.txt\n"
    assert cast.calls == 1 and "{'city': 'Paris'}" in cast.prompts["supervisor"][0]


def test_a_step_starts_when_its_own_dependencies_end(work):
    wait = (
        "import os, sys, time\nwhile not os.path.exists(sys.argv[1]): time.sleep(0.01)\nprint('ok')"
    )
    cache(work, "wait", wait), cache(work, "upper", UPPER)
    cache(work, "mark", "open('artifacts/mark', 'w')")
    steps = step("slow", "wait", "artifacts/mark"), step("a", "upper", "x")
    path = workflow_file(work, *steps, step("b", "mark", needs=["a"]))
    assert replay(path, "-Dforge.timeout=PT60S").stdout == "ok\n"


def test_a_replan_is_told_what_failed_and_keeps_what_is_finished(cast, work):
    cache(work, "count", "print('ran', file=open('artifacts/runs', 'a')); print('first')")
    cache(work, "bad", "raise SystemExit('host is down')"), cache(work, "upper", UPPER)
    calls = {"Count": ["count"], "Fail": ["bad"], "Shout": ["upper", "first"]}
    plans = [
        plan(("a", "Count"), ("b", "Fail", "a"), ("c", "Shout <<b>>")),
        plan(("a", "Count"), ("d", "Shout <<a>>")),
    ]

    def router(prompt):
        return decide("execute", *calls[goal_of(prompt).split()[0]])

    assert cast.forge("go", supervisor=plans, router=router).stdout == "FIRST\n"
    assert all(x in cast.prompts["supervisor"][1] for x in ("host is down", "a: Count = first"))
    assert (work / "artifacts/runs").read_text() == "ran\n" and list(
        work.glob("logs/*_replan1.json")
    )
    (path,) = work.glob("workflows/*")
    assert json.loads(path.read_text())["steps"][1]["run"]["args"] == ["<<a>>"]
    done = cast.forge("go", supervisor=lambda _: plan(("b", "Fail")), router=router)
    assert (done.returncode, done.stdout, len(cast.prompts["supervisor"])) == (1, "", 3)
    assert list(work.glob("workflows/*")) == [path]


def test_a_call_that_would_freeze_a_result_is_not_recorded(cast, work):
    cache(work, "upper", UPPER)
    router = [decide("execute", "upper", x) for x in (f"{work}/data.txt", "derived from it")]
    cast.forge("go", supervisor=[plan(("a", "Read"), ("b", "Use <<a>>"))], router=router)
    first, second = json.loads(next(work.glob("workflows/*")).read_text())["steps"]
    assert first["run"]["args"] == ["{{folder}}/data.txt"] and "run" not in second


BAD_PLANS = [
    ([("a", "x", "b"), ("b", "<<a>>")], "cycle: a -> b -> a"),
    ([("a", "x"), ("a", "y")], "two steps have the id a"),
    ([("a", "x", "zz")], "depends on zz"),
    ([("a", "{{city}}")], "{{city}}, which has no value"),
    ([(f"s{number}", "x") for number in range(201)], "1 to 200 steps"),
]


@pytest.mark.parametrize(("steps", "problem"), BAD_PLANS)
def test_a_bad_plan_goes_back_or_is_refused_by_name(cast, work, steps, problem):
    chat = {"router": [decide("chat")], "assistant": ["Hi."]}
    assert cast.forge("go", supervisor=[plan(*steps), SIMPLE], **chat).stdout == "Hi.\n"
    assert problem in cast.prompts["supervisor"][1]
    done = replay(workflow_file(work, *plan(*steps)["steps"]))
    assert done.returncode == 1 and problem in done.stderr and "flow.json" in done.stderr


@pytest.mark.parametrize("reply", ["Let me think.", plan(), {"type": "reuse", "workflow": "../x"}])
def test_without_a_valid_plan_the_router_takes_over(cast, reply):
    done = cast.forge("go", supervisor=lambda _: reply, router=[decide("chat")], assistant=["Hi."])
    assert done.stdout == "Hi.\n" and (isinstance(reply, str) or cast.calls == 3)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("{", "Expecting"),
        ('{"type": "SIMPLE"}', '"steps"'),
        ('{"steps": [{"id": "a"}]}', "does not have the form"),
        ('{"steps": [{"id": "a", "goal": "g", "run": {"tool": "../x.py"}}]}', "no tool's name"),
        ('{"format": "zsmith-workflow", "version": 2, "steps": []}', "newer"),
        ('{"steps": [{"id": "a", "goal": "g"}]}', "no parameter town"),
    ],
)
def test_a_bad_file_is_named(work, content, problem):
    done = replay(write(work / "flow.json", content), "--set", "town=x")
    assert done.returncode == 1 and problem in done.stderr


def test_jforges_file_loads_and_a_model_serves_only_steps_that_need_one(cast, work):
    cache(work, "upper", UPPER)
    plain = {"id": "s2", "goal": "Sum up <<s1>>", "dependsOn": ["s1"]}
    path = workflow_file(work, step("s1", "upper", "hi"), plain, type="WORKFLOW", goal="Old")
    before = path.read_text()
    done = cast.forge("--workflow", path, router=[decide("chat")], assistant=["Summed."])
    assert (done.stdout, cast.calls) == ("Summed.\n", 2) and "= HI" in cast.prompts["assistant"][0]
    path = workflow_file(work, step("s1", "upper")) if path.read_text() == before else None
    done = replay(path)
    assert done.returncode == 1 and "IndexError" in done.stderr and "No model" in done.stderr
    for _ in range(2):
        done = cast.forge("--workflow", path, router=[decide("execute", "upper", "a")])
    (saved,) = work.glob("workflows/*")
    assert done.stdout == replay(saved).stdout == "A\n"


def test_parameters_are_spelt_as_in_their_file_and_null_is_refused(work):
    cache(work, "echo", "import sys\nprint(*sys.argv[1:])")
    echo = step("s1", "echo.py", "{{flag}}", "{{items}}")
    path = workflow_file(work, echo, parameters={"flag": True, "items": ["a"]})
    assert replay(path).stdout == 'true ["a"]\n'
    path = workflow_file(work, echo, parameters={"flag": None, "items": 1})
    assert "the parameter flag is null" in replay(path).stderr


def test_the_list_needs_no_model(work):
    assert "no tools or workflows" in command("forge", "--list").stdout
    cache(work, "upper", UPPER)
    write(work / "workflows/a.json", '{"goal": "Shout", "steps": [], "parameters": {"w": "hi"}}')
    tool, workflow = command("forge", "--list").stdout.splitlines()
    assert tool.startswith("tools/upper.py") and workflow.endswith("Shout [--set w=...]")
