import re
import shutil
import sys
from pathlib import Path

import pytest

import zsmith
from support import PYZ, ROOT, execute, write

WHEEL = next(PYZ.parent.glob("*.whl"))
USERS_FILE = """
from dataclasses import dataclass
from zsmith import Agent, ModelError, Result, RunContext, Tools, tool

@dataclass
class City:
    name: str

@tool(safe=True)
def add(a: int, b: int) -> int:
    return a + b

class Shop:
    @tool
    def price(self, item: str, run: RunContext[City]) -> str:
        return run.context.nam  # wrong

agent = Agent("a", lambda run: f"{run.context}", tools=[add, Shop().price, Tools.CALCULATOR])
result: Result = agent.with_session(7).with_deferred_approval().run("go")
name: str = agent.run("go", output_type=City).output.name
first: City = agent.run("go", output_type=list[City]).output[0]
total: int = add(1, 2) + len(agent.messages) + (ModelError("x").status or 0)
Shop().price("a", RunContext(City("Oslo"))).upper()
agent.run("go", output_type=City).output.people  # wrong
agent.map(["go"], output_type=City)[0].output.people  # wrong
add(1, "2")  # wrong
Shop().price(1, RunContext(City("Oslo")))  # wrong
agent.with_hook("before_call", print)  # wrong
if result.stop_reason == "finished":  # wrong
    pass
for event in agent.stream("go"):
    if event.kind == "token":  # wrong
        pass
"""


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_checker_finds_each_planted_mistake_and_nothing_else(work, checker):
    pytest.importorskip("pyright")
    execute(sys.executable, "-m", "venv", "--without-pip", "v")
    interpreter = work / "v/bin/python"
    if checker == "mypy":  # one way to install for each
        execute(interpreter, ROOT / "dist/zsinstall")
        line = ["mypy", "--strict", "--python-executable", interpreter]
    else:
        shutil.unpack_archive(WHEEL, next(Path("v").glob("lib/*/site-packages")), "zip")
        write(
            work / "pyrightconfig.json",
            '{"reportUnnecessaryComparison": true, "reportUnusedExpression": false}',
        )
        line = ["pyright", "--pythonpath", interpreter]
    script = write(work / "mine.py", USERS_FILE)
    done = execute(sys.executable, "-m", *line, script, env={"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"})
    found = {
        int(number)
        for number in re.findall(r"mine\.py:(\d+)\S* (?:- )?(?:error|warning)", done.stdout)
    }
    planted = {n for n, text in enumerate(USERS_FILE.split("\n"), 1) if text.endswith("# wrong")}
    assert found == planted, done.stdout + done.stderr


@pytest.mark.parametrize("checker", ["ruff check", "ruff format --check", "pyright"])
def test_a_vendored_copy_passes_its_hosts_checks_and_shows_its_version(work, checker):
    pytest.importorskip("pyright")
    shutil.copy(ROOT / "zsmith.py", work)
    quiet = {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    done = execute(sys.executable, "-m", *checker.split(), "zsmith.py", env=quiet)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (work / "zsmith.py").read_text().startswith(f"# zsmith {zsmith.__version__}\n")
