import concurrent.futures
import json
import pickle
import sys
import threading

import pytest

import zsmith
from support import PROGRAM, call, command, eventually, python, scripted, write
from support.replies import reply
from support.server import STALL, Response
from support.service import KEY
from support.terminal import Terminal
from zsmith import Agent, ConfigError, ModelError, ScriptedModel, tool

SCRIPT = """
from __future__ import annotations
import concurrent.futures, dataclasses, os, sys, time, typing
from typing import Literal
from zsmith import Agent, Tools, tool

@dataclasses.dataclass
class Order:
    number: int
    unit: Literal["kg"] = "kg"

@tool(safe=True)
def double(order: typing.Optional[Order]) -> str:
    # At once, since Dask's executor can fail on a result that is lost just as it is fetched.
    if order.number == 0 and sys_kill and not os.path.exists("killed"):
        open("killed", "w"), os.kill(os.getpid(), 9)
    time.sleep(0.01)
    return f"{order.number * 2} {os.getpid()}"

sys_kill = os.environ["POOL"] == "dask"
if __name__ == "__main__":
    agent = Agent(tools=[double, Tools.CALCULATOR], config={"log.sink": "none"})
    if sys_kill:
        from distributed import Client
        options = dict(n_workers=2, threads_per_worker=4, host="127.0.0.1", dashboard_address=None)
        client = Client(**options)
        executor = client.get_executor()
    else:
        executor = concurrent.futures.ProcessPoolExecutor(2)
    for result in agent.map(map(str, range(200)), executor=executor):
        print(result.stop_reason, result.text or result.error)
"""


def echo(request):
    return request.messages[0].text if request.messages[0].text != "bad" else ModelError("No.")


def test_results_keep_their_order_and_one_failure_loses_no_other():
    agent, model = scripted(*[echo] * 99, log_sink="none")
    agent.chat("earlier")
    results = agent.map(["a", "bad", "", *map(str, range(40))])
    assert [x.text for x in results] == ["a", "", "", *map(str, range(40))]
    assert [x.stop_reason for x in results[:4]] == ["end_turn", "error", "error", "end_turn"]
    assert isinstance(results[1].error, ModelError) and agent.map([]) == []
    assert {len(request.messages) for request in model.requests} == {1}


def test_concurrency_is_bounded_and_cancel_stops_the_rest():
    together, started = threading.Barrier(3), []

    def step(request):
        started.append(together.wait(30))
        agent.cancel()
        eventually(zsmith.check_cancelled)

    agent, _ = scripted(*[step] * 9, agent_map_parallel=3)
    assert {x.stop_reason for x in agent.map("abcdefghi"[n] for n in range(9))} == {"cancelled"}
    assert len(started) == 3


def test_one_429_pauses_the_other_conversations(chat, pauses):
    limited = Response({"error": "slow down"}, 429, headers={"Retry-After": "60"})
    agent = chat.will(limited, "a", "b", "c").agent(agent_map_parallel=1)
    assert [x.text for x in agent.map(["1", "2", "3"])] == ["a", "b", "c"]
    assert len(pauses) == 3 and all(30 < pause <= 60 for pause in pauses)


def test_a_definition_pickles_without_its_keys(chat, home, work, monkeypatch):
    write(home / "app.properties", "openai.api.key=from-a-file\nagent.max.iterations=7")
    write(work / "skills/a/SKILL.md", "---\ndescription: A.\n---\nBody")
    monkeypatch.setenv("ZSMITH_GEMINI_API_KEY", "from-a-variable")
    agent = chat.will("one", "two").agent().with_all_tools().with_coding_tools().with_skills()
    agent.with_episodic_memory().with_improvement_log().with_sub_agent(Agent("helper"))
    agent.with_sandbox(".", zsmith.SandboxTools.READ_FILE).with_listener(lambda _: None).chat("hi")
    data = pickle.dumps(agent)
    assert not any(key.encode() in data for key in (KEY, "from-a-file", "from-a-variable"))
    monkeypatch.setenv("ZSMITH_MODELS_TEST_API_KEY", "the-workers")
    copy = pickle.loads(data)
    assert copy.chat("hi") == "two" and chat.requests[0].json == chat.requests[1].json
    assert chat.requests[1].headers["Authorization"] == "Bearer the-workers"
    assert zsmith.conversation_of(copy).definition.config.text("openai.api.key") == "from-a-file"


@pytest.mark.parametrize("pool", ["processes", "dask"])
def test_a_batch_on_other_processes_with_a_tool_from_the_script(chat, work, pool):
    def answer(request):
        last = request.json["messages"][-1]
        step = call("double", order={"number": last["content"]})
        return reply(chat.wire, last["content"] if last["role"] == "tool" else step)

    if pool == "dask":
        pytest.importorskip("distributed")
    chat.answer = answer
    done = python(write(work / "batch.py", SCRIPT), env={**chat.environment(), "POOL": pool})
    rows = [line.split() for line in done.stdout.splitlines()]
    assert [row[:2] for row in rows] == [["end_turn", str(n * 2)] for n in range(200)], done.stderr
    assert len({row[2] for row in rows}) >= 2 and (work / "killed").exists() == (pool == "dask")


def test_what_cannot_be_pickled_fails_each_prompt_with_the_reason():
    agent = Agent(model=ScriptedModel(["a"]), tools=[tool(lambda: 1, name="one")])
    with concurrent.futures.ProcessPoolExecutor(1) as executor:
        (result,) = agent.map(["a"], executor=executor)
    assert result.stop_reason == "error" and "lambda" in str(result.error)


def test_the_command_resumes_where_it_stopped(chat, work):
    lines = ['"one"', "", '{"id": "x", "prompt": "two"}', '"three"', '"four"']
    source, target = write(work / "in.jsonl", "\r\n".join(lines)), work / "out.jsonl"
    arguments = ["run", "--batch", source, "--out", target, "-Dagent.map.parallel=1"]
    env = chat.will("1", Response({"error": "no"}, 400), "3", STALL, "2", "4").environment()
    with Terminal(sys.executable, PROGRAM, *arguments, env=env) as terminal:
        terminal.expect("3 of 4, 1 failed"), eventually(lambda: len(chat.requests) == 4)
    target.write_text(target.read_text() + '{"line":5,"te')
    done = command(*arguments, env=env)
    rows = [json.loads(line) for line in target.read_text().splitlines()]
    assert done.returncode == 0 and [row["text"] for row in rows] == ["1", "2", "3", "4"]
    assert (
        rows[1]["id"] == "x" and len(chat.requests) == 6 and "2 of them from before" in done.stderr
    )
    write(source, '"other"')
    assert "no result of these prompts" in command(*arguments, env=env).stderr
    assert "no result of" in command(*arguments[:4], source, env=env).stderr
    write(source, "plain text")
    assert "line 1" in command(*arguments, env=env).stderr and target.read_text().count("\n") == 4


def refund() -> str:
    """Pay the money back."""
    return "paid"


def test_map_refuses_approvals_that_nobody_could_resume():
    agent, model = scripted(call("refund"), tools=[refund])
    with pytest.raises(ConfigError, match="map cannot wait for approvals"):
        agent.with_deferred_approval().map(["Refund."])
    assert not model.requests
