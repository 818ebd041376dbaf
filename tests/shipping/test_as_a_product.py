"""Scripts as commands, the web service, vendoring, uv, and types as a user's checker sees them."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import PYZ, ROOT, call, command, eventually, execute, python, write
from support.server import Response, free_port
from support.serving import Serving
from support.terminal import Terminal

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


def test_a_new_script_is_a_whole_command(chat, work):
    assert "./helper" in command("new", "helper").stdout
    assert "exists already" in command("new", "helper").stderr and os.access("helper", os.X_OK)
    assert "Answers questions about a text" in python("helper", "--help").stdout
    chat.will(call("count_words", text="a b"), "Two.", "Again.", Response({"error": "bad"}, 400))
    options = dict(env=chat.environment())
    done = python("helper", "Count", "--session", "s", "--json", "this", input="a b", **options)
    assert json.loads(done.stdout)["calls"][0]["result"] == "2"
    assert chat.sent["messages"][1]["content"] == "Count this\n\na b"
    done = python(
        "helper", "--session=s", "--model=@test:other", "-Dlog.sink=none", "more", **options
    )
    assert (done.stdout, done.stderr, chat.sent["model"]) == ("Again.\n", "", "other")
    assert len(chat.sent["messages"]) == 6
    done = python("helper", "-Dlog.sink=none", "fail", **options)
    assert done.returncode == 1 and re.fullmatch("helper: .*bad.*\n", done.stderr)
    assert python("helper", **options).returncode == 2


def test_on_a_terminal_it_is_a_conversation(chat):
    command("new", "helper")
    chat.will("First.", Response({"error": "bad"}, 400), "Second.")
    with Terminal(sys.executable, "helper", env=chat.environment()) as terminal:
        terminal.expect("> ").type("one\n")
        terminal.expect("First.").type("two\n")
        terminal.expect("bad").type("three\n")
        terminal.output = terminal.expect("Second.").output.rpartition("Second.")[2]
        terminal.expect("> ").type("\x04")
        assert terminal.wait() == 0 and len(chat.sent["messages"]) == 4


@contextlib.contextmanager
def web_service(environment):
    port = free_port()
    folder = ROOT / "examples/web_service"
    line = [
        sys.executable,
        "-B",
        "-m",
        "uvicorn",
        "--app-dir",
        folder,
        "--port",
        str(port),
        "app:app",
    ]

    def post(route, body, user="ann"):
        headers = {"X-User": user, "Content-Type": "application/json"}
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/{route}", json.dumps(body).encode(), headers
        )
        try:
            return [json.loads(line) for line in urllib.request.urlopen(request)]
        except urllib.error.URLError as error:
            return getattr(error, "code", None)

    with subprocess.Popen(
        line, env={**os.environ, **environment, "PYTHONPATH": str(ROOT)}
    ) as process:
        try:
            eventually(lambda: post("none", {}))
            yield post
        finally:
            process.kill()


def test_the_web_service_finishes_a_run_after_it_was_killed(chat):
    pytest.importorskip("fastapi")
    chat.will(["One moment.", call("refund", order_id="A-17")], call("my_refunds"), "Refunded.")
    with web_service(chat.environment()) as post:
        *pieces, last = post("chat", {"prompt": "Refund A-17."})
    [pending] = last["result"]["pending"]
    assert len(pieces) == 2 and pending["arguments"] == {"order_id": "A-17"}
    with web_service(chat.environment()) as post:
        assert post("approvals", {pending["call_id"]: True}, user="other") == 409
        [result] = post("approvals", {pending["call_id"]: True})
        assert post("approvals", {pending["call_id"]: True}) == 409
    assert (result["text"], result["calls"][1]["result"]) == ("Refunded.", '["A-17"]')


def test_the_web_service_refuses_a_second_request_and_reports_a_failure(chat):
    pytest.importorskip("fastapi")
    may_answer = threading.Event()
    chat.will(Response((may_answer.wait, '{"error": "down"}'), 400))
    with web_service(chat.environment()) as post, ThreadPoolExecutor() as pool:
        first = pool.submit(post, "chat", {"prompt": "One."})
        try:
            eventually(lambda: chat.requests)
            assert post("chat", {"prompt": "Two."}) == 409
        finally:
            may_answer.set()
        assert list(first.result()[-1]) == ["error"]
        chat.will("Back.")
        assert post("chat", {"prompt": "Three."})[-1]["result"]["text"] == "Back."


def test_serve_pauses_when_its_script_asks(chat, work):
    script = "import zsmith\ndef pay(): return 'paid'\nagent = zsmith.Agent(tools=[pay])"
    write(work / "bot.py", script + ".with_deferred_approval()")
    chat.will(call("pay"), "Done.")
    with Serving("serve", "bot.py", env=chat.environment()) as serving:
        paused = serving.ask("/chat", "Pay.", X_Session_Id="auth0|1")
    decisions = json.dumps({x["call_id"]: True for x in json.loads(paused.text)["pending"]})
    with Serving("serve", "bot.py", env=chat.environment()) as serving:
        first, again = (serving.ask("/resume", decisions, X_Session_Id="auth0|1") for _ in "12")
    assert (paused.status, first.text, again.status) == (202, "Done.", 409)
    assert chat.sent["messages"][-1]["content"] == "paid"


def test_it_works_vendored_inside_a_package(chat, work):
    execute(sys.executable, ROOT / "dist/zsinstall", "--vendor", "myapp/_vendor")
    code = "import pickle\nfrom myapp._vendor.zsmith import Agent\n"
    code += "pickle.loads(pickle.dumps(Agent())).main()"
    done = execute(sys.executable, "-c", code, "hi", env=chat.will("Hello.").environment())
    assert done.stdout == "Hello.\n", done.stderr


def test_uv_runs_a_script_that_names_the_wheel(chat, work):
    pytest.importorskip("uv")
    header = re.search(r"(?s)# /// script.*?# ///\n", (ROOT / "docs/recipes.md").read_text())[0]
    shutil.copy(WHEEL, work)
    write(work / "helper.py", header + "import zsmith\nzsmith.Agent().main()")
    uv = [sys.executable, "-m", "uv", "run", "--offline", "--python", sys.executable]
    done = execute(*uv, "helper.py", "hi", env=chat.will("Hello.").environment())
    assert done.stdout == "Hello.\n", done.stderr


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
