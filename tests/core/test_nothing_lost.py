"""Data arrives as it is, and resources stay with the process that made them."""

import gc
import json
import os
import random
import sys
import threading

import pytest

import zsmith
from support import ROOT, call, engines, eventually, execute, python, results, scripted, use, write
from support.forging import cache
from zsmith import FileChange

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


def allowed(*tools, **settings):
    return scripted(tools=tools, tools_permissions_default="allow", **settings)[0]


def test_another_encoding_is_named_and_never_mixed(work):
    path = write(work / "a.txt", "会议: old".encode("gbk"))
    agent = allowed().with_sandbox(work)
    edit = dict(agent=agent, path="a.txt", old_string="old", new_string="你好")
    append = dict(agent=agent, path="a.txt", content="世界", append=True)
    assert "with its encoding" in use("edit_file", **edit)
    assert "with its encoding" in use("write_file", **append)
    assert "is no encoding" in use("edit_file", **edit, encoding="rot13")
    assert "+会议: 你好" in use("edit_file", **edit, encoding="GBK")
    use("write_file", **append, encoding="gbk")
    assert path.read_bytes() == "会议: 你好世界".encode("gbk")
    assert use("read_file", agent=agent, path="a.txt", encoding="gbk") == "会议: 你好世界"


def test_one_long_line_comes_in_pages(work):
    line = json.dumps(list(range(30_000)))
    write(work / "a.json", line + "\nend")
    agent = allowed().with_sandbox(work)
    place = {}
    parts = []
    while True:
        _, *shown, last = use("read_file", agent=agent, path="a.json", **place).split("\n")
        parts += shown
        if last == "end":
            break
        place = dict(x.split("=") for x in last[len("[Read on with ") : -2].split(", "))
    assert "".join(parts) == line and len(parts) == 4


@pytest.mark.parametrize("seed", range(6))
def test_patch_applies_the_diff_of_a_long_file(work, seed):
    chance = random.Random(seed)
    old = [f"row {chance.randrange(10 ** (seed + 1))}\n" for _ in range(2000)]
    new = [chance.choice([row] * (1 + 9 * seed) + ["", "new\n", row + "more\n"]) for row in old]
    before, after = ("".join(rows).encode() for rows in (old, new))
    diff = zsmith.unified_diff(FileChange("a", "a", before, after))
    path = write(work / "a", before)
    done = execute(engines.program("patch"), "-F0", path, input=diff + "\n")
    assert path.read_bytes() == after and "offset" not in done.stdout


def test_a_session_opens_at_its_last_whole_summary(home, monkeypatch):
    agent, _ = scripted("one", "two", "three")
    with agent.with_session("s"):
        history = zsmith.conversation_of(agent).history
        agent.chat("1"), agent.chat("2")
        history.replace(history.messages[2:])
        agent.chat("3")
    with (home / "zsmith/sessions/s.jsonl").open("a") as file:
        file.write('{"step":"replace","checksum":1,"messages":[{"ro\n')
    replayed = []
    apply = zsmith.History._apply
    monkeypatch.setattr(zsmith.History, "_apply", lambda *x: (replayed.append(x[1]), apply(*x)))
    reopened = zsmith.History(str(home / "zsmith/sessions/s.jsonl"))
    assert [message.text for message in reopened.messages] == ["2", "two", "3", "three"]
    assert len(replayed) == 3 and reopened._prefix == history._prefix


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


def test_a_request_with_large_images_is_sent_without_copies(service):
    images = [b"\x89PNG\r\n\x1a\n" + bytes([number]) * 2_000_000 for number in range(3)]
    agent = service.will("one", "two").agent()
    agent.run("See", images=images)
    model = zsmith.conversation_of(agent).opened_model
    request = zsmith.Request("Be brief.", zsmith.conversation_of(agent).history.messages, [])
    pieces = model.wire.body(model.wire.envelope(request, True), request)
    assert any(piece is request.messages[0].encoded for piece in pieces)
    assert agent.chat("Again") == "two"


def test_an_overwritten_product_is_kept(work):
    code = "import sys\nopen('products/out.txt', sys.argv[1]).write(sys.argv[2])"
    cache(work, "it", code + "\nprint('ok')")
    agent = allowed(forge_allow="unconfined").with_forged_tools(work)
    for arguments in (["w", "first"], ["a", " and more"], ["w", "second"], ["w", "third"]):
        assert use("it", agent=agent, args=arguments) == "ok"
    steps = [{"id": "s", "goal": "g", "run": {"tool": "it.py", "args": ["w", "fourth"]}}]
    write(work / "flow.json", json.dumps({"steps": steps}))
    done = python(
        ROOT / "dist/zsmith.pyz", "forge", "--allow-unconfined", "--workflow", "flow.json"
    )
    assert "products/earlier/out-3.txt" in done.stderr
    kept = {path.name: path.read_text() for path in (work / "products/earlier").iterdir()}
    assert kept == {"out.txt": "first and more", "out-2.txt": "second", "out-3.txt": "third"}


def test_the_diff_of_a_long_file_stays_aligned():
    functions = [f"def f{n}():\n    return {n}\n\n\n" for n in range(300)]
    before = "".join(functions[2:]) + "end\n"
    after = "".join(functions) + "END\n"
    diff = zsmith.unified_diff(FileChange("a", "a", before.encode(), after.encode()))
    assert [line for line in diff.split("\n")[2:] if line.startswith("-")] == ["-end"]


def test_a_product_that_cannot_be_put_back_is_not_thrown_away(work):
    write(work / "products/r.txt", "first"), write(work / "products/earlier", "a file")
    told = []
    with zsmith.keeping_products(str(work), told.append):
        write(work / "products/r.txt", "second")
    copies = told[0].rpartition(" ")[2][:-1]
    assert (work / copies / "r.txt").read_text() == "first"
    zsmith.remove_tree(copies)
