import gc
import os
import sys
import threading

import pytest

from support import call, eventually, python, results, scripted, write

FORKS = """
import multiprocessing, os, sys
from zsmith import Agent, ScriptedModel
def use(agent, tool, **arguments):
    model = ScriptedModel([ScriptedModel.call(tool, **arguments), "done"])
    agent.with_model(model).run("go")
    return model.requests[-1].messages[-1].blocks("tool_result")[0]["content"]
agent = Agent(config={"tools.permissions.default": "allow", "log.sink": "none"})
agent.with_coding_tools().with_mcp([sys.executable, sys.argv[1]])
def state():
    return use(agent, "shell", command="cd $TMPDIR && ls kept"), use(agent, "pid")
use(agent, "shell", command="touch $TMPDIR/kept; echo up; sleep 300", interactive=True)
before = state()
for action in (agent.close, lambda: None, lambda: print("child", state() != before)):
    if not (child := os.fork()):
        action()
        sys.exit()
    print("status", os.waitpid(child, 0)[1], flush=True)
print(before[0], state() == before, use(agent, "write_stdin", session_id="1", timeout_secs=0))
"""
SERVER = """
import json, os, sys
for line in sys.stdin:
    message = json.loads(line)
    result = {"protocolVersion": "2025-06-18", "tools": [{"name": "pid"}],
              "content": [{"type": "text", "text": str(os.getpid())}]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_leaves_its_parents_resources_alone(work):
    done = python(write(work / "forks.py", FORKS), write(work / "server.py", SERVER))
    expected = "status 0\nstatus 0\nchild True\nstatus 0\nkept True [proc-1 is running"
    assert done.stdout.startswith(expected), done.stdout + done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="counts in /proc")
def test_agents_that_are_dropped_take_their_shells_with_them():
    def held():
        gc.collect()
        return len(os.listdir("/proc/self/fd")), threading.active_count()

    before = held()
    for _ in range(3):
        live = call("shell", command="echo up; sleep 300", interactive=True)
        agent, model = scripted(live, "done", tools_permissions_default="allow")
        agent.with_coding_tools().chat("go")
        assert "is running" in results(model)[0]["content"]
    del agent, model
    eventually(lambda: all(now <= then for now, then in zip(held(), before)))
