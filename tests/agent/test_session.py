import json
import os
import random
import subprocess
import sys
import time
import uuid

import pytest

import zsmith
from support import PNG, ROOT, call, python, scripted, write
from zsmith import (
    Agent,
    ConfigError,
    ModelError,
    Tools,
    ZsmithError,
    tool,
)

TIME = call("current_time")
WORKER = """
import os, sys, time
from zsmith import Agent, ScriptedModel, tool

PLAN = ("both", "a"), ("both", "b"), ("alone", "c")

def work(name: str):
    os.write(1, f"start {name}\\n".encode())
    time.sleep(0.002)
    return "did " + name + "." * 20000 * name.endswith("b")

def step(request):
    stem = f"{sys.argv[1]}-{len(request.messages)}"
    return [ScriptedModel.call(tool, name=stem + x) for tool, x in PLAN]

def report(event):
    if event.kind == "tool_end":
        os.write(1, f"end {event.text[4:].rstrip('.')}\\n".encode())

tools = [tool(work, name="both", safe=True, parallel=True), tool(work, name="alone", safe=True)]
agent = Agent(model=ScriptedModel([step] * 100), tools=tools, config={"log.sink": "none"})
agent.with_session("s").with_listener(report).chat("go on")
"""


def resumed(*replies, **options):
    agent, model = scripted(*replies, tools=[Tools.CURRENT_TIME], **options)
    return agent.with_session("s"), model


def history():
    """What the next request would hold. The scripted model rejects it if it is not valid."""
    agent, model = resumed(ModelError("enough"))
    with agent, pytest.raises(ModelError, match="enough"):
        agent.chat("probe")
    return model.requests[0].messages[:-1]


def test_a_session_resumes_with_its_images_and_its_signatures(claude, home):
    with claude.will(TIME, "noon", "again").agent(Tools.CURRENT_TIME).with_session("s") as first:
        first.run("Time?", images=[PNG])
    claude.agent(Tools.CURRENT_TIME).with_session("s").chat("Sure?")
    assert (
        claude.sent["messages"][:3] == claude.requests[1].json["messages"]
        and len(claude.sent["messages"]) == 5
    )
    assert claude.echoed_state() and "tool_choice" not in claude.sent
    path = home / "zsmith/sessions/s.jsonl"
    assert (
        path.read_text().startswith('{"format":"zsmith-session","version":1}\n')
        and path.stat().st_mode & 0o077 == 0
    )


def test_killed_at_fifty_points_nothing_finished_is_lost_and_nothing_runs_twice(work):
    dice, script, lines = random.Random(6), write(work / "worker", WORKER), []
    for life in range(50):
        command = [sys.executable, script, str(life)]
        with subprocess.Popen(
            command, stdout=-1, text=True, env={**os.environ, "PYTHONPATH": str(ROOT)}
        ) as process:
            lines += [process.stdout.readline() for _ in range(dice.randint(1, 9))]
            time.sleep(dice.random() * 0.003)
            process.kill()
            lines += process.stdout.readlines()
        assert process.returncode == -9  # it did not end by itself, so each request was valid
    started, ended = (
        [line.split()[1] for line in lines if line.startswith(x)] for x in ("start", "end")
    )
    messages = history()
    names = {
        block["id"]: block["input"]["name"] for m in messages for block in m.blocks("tool_use")
    }
    told = {
        names[block["tool_use_id"]]: block["content"]
        for m in messages
        for block in m.blocks("tool_result")
    }
    assert len(set(started)) == len(started) and all(
        told[name].startswith("did " + name) for name in ended
    )
    in_flight = [told[name] for name in set(started) - set(ended)]
    assert all(text.startswith(("did", "Interrupted")) for text in in_flight)
    assert any(text.startswith("Interrupted") for text in in_flight)


def test_a_file_that_is_cut_anywhere_gives_a_valid_history_and_stays(home):
    with resumed([TIME, TIME], "noon")[0] as agent:
        agent.chat("Time?")
    path = home / "zsmith/sessions/s.jsonl"
    whole, lengths = path.read_bytes(), []
    for size in range(0, len(whole) + 1, 7):
        write(path, whole[:size])
        lengths.append(len(history()))
        assert len(history()) == lengths[-1] and path.read_bytes().startswith(whole[:size])
    assert lengths == sorted(lengths) and set(lengths) >= {0, 1, 3}


@pytest.mark.parametrize(
    "damage", ["{", "[]", '{"step": "message", "role": "user", "content": [{"type": "text"}]}']
)
def test_a_damaged_line_is_skipped_with_a_warning(home, capsys, damage):
    with resumed(TIME, "noon", "yes")[0] as agent:
        agent.chat("Time?"), agent.chat("Sure?")
    path = home / "zsmith/sessions/s.jsonl"
    lines = path.read_text().splitlines()
    for number in range(1, len(lines) - 1):
        write(path, "\n".join([*lines[:number], damage, *lines[number + 1 :], ""]))
        assert history()[-1].text == "yes" and damage in path.read_text()
    assert "Skipped 1 damaged" in capsys.readouterr().err


def test_one_agent_at_a_time_and_a_closed_one_catches_up():
    agent, model = resumed("a", "c")
    agent.chat("1")
    other = (
        "import zsmith; zsmith.Agent(model=zsmith.ScriptedModel(['b'])).with_session('s').chat('2')"
    )
    assert "in use by another agent or process" in python("-c", other).stderr
    pytest.raises(ConfigError, resumed)
    agent.close()
    assert python("-c", other).returncode == 0
    agent.chat("3")
    assert [message.text for message in model.requests[1].messages] == ["1", "a", "2", "b", "3"]


def test_clearing_is_stored_and_a_fork_has_no_session():
    with resumed("a", "b", "c")[0] as agent:
        agent.chat("1"), agent.clear_memory(), agent.chat("2"), agent.fork().chat("3")
    assert [message.text for message in history()] == ["2", "b"]


def test_a_call_that_cannot_be_stored_is_not_run(monkeypatch):
    ran, append = [], zsmith.SessionFile.append

    def fill_disk(session, step):
        if step["step"] == "result":
            os.dup2(full.fileno(), session._file.fileno())
        append(session, step)

    agent = resumed(call("work"))[0].with_tool(tool(lambda: ran.append(1), name="work", safe=True))
    monkeypatch.setattr(zsmith.SessionFile, "append", fill_disk)
    with open("/dev/full", "wb") as full, pytest.raises(ZsmithError, match="No space left"):
        agent.chat("hi")
    assert not ran


@pytest.mark.parametrize("session_id", ["", "a\n", "x" * 1001, None])
def test_what_is_no_id_is_refused(session_id):
    pytest.raises(ConfigError, scripted()[0].with_session, session_id)


@pytest.mark.parametrize("session_id", ["..", "../up", "a/b", "x" * 129])
def test_an_id_cannot_name_a_path(session_id, home):
    scripted("ok")[0].with_session(session_id).chat("hi")
    [stored] = home.parent.rglob("*.jsonl")
    assert stored.parent == home / "zsmith/sessions"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("my notes", "not a session"),
        (json.dumps({"format": "zsmith-session", "version": 2}), "Upgrade"),
    ],
)
def test_a_foreign_file_is_left_alone(home, text, message):
    path = write(home / "zsmith/sessions/s.jsonl", text)
    with pytest.raises(ConfigError, match=message):
        resumed()
    assert path.read_text() == text


def test_a_child_that_shares_the_file_does_not_keep_a_closed_session_locked():
    agent = scripted(name="a")[0].with_session("s")
    shared = zsmith.conversation_of(
        agent
    ).history._session._file.fileno()  # as between a fork and its exec
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[shared]):
        agent.close()
        with scripted("Free.", name="a")[0].with_session("s") as second:
            assert second.chat("Hi.") == "Free."


KILLED_IN_THE_SECOND_CALL = """
import os, zsmith
call = zsmith.ScriptedModel.call
work = zsmith.tool(lambda n: os.kill(os.getpid(), 9) if n == 2 else "real", name="work", safe=True)
model = zsmith.ScriptedModel([[call("work", n=n) for n in (1, 2, 3)]])
zsmith.Agent(model=model, tools=[work]).with_session("s").chat("hi")
"""


def test_after_a_kill_each_of_three_calls_has_its_own_truth():
    assert python("-c", KILLED_IN_THE_SECOND_CALL).returncode == -9
    agent, model = scripted("ok")
    agent.with_session("s").chat("next")
    first, second, third = (block["content"] for block in model.requests[0].messages[2].content)
    assert first == "real" and "may have had effects" in second and third.startswith("Not run")


def test_calls_that_a_kill_left_unanswered_can_be_compacted():
    python("-c", KILLED_IN_THE_SECOND_CALL)
    agent, model = scripted("NOTES", "ok")
    assert agent.with_session("s").compact(0) and agent.chat("next") == "ok"
    assert "Interrupted" in model.requests[0].messages[0].text
    assert model.requests[1].messages[0].text.endswith("NOTES")


def test_a_lone_surrogate_is_neither_stored_nor_printed(home, capsys):
    echo = tool(lambda text: text + " \ud83d", name="echo", safe=True)
    with scripted(call("echo", text="a \ud83d"), "b \ud83d", tools=[echo])[0] as agent:
        agent.with_session("s").act()
    stored = (home / "zsmith/sessions/s.jsonl").read_text(encoding="utf-8")
    assert "a \ufffd \ufffd" in stored and "ud83d" not in stored
    assert capsys.readouterr().out == "b \ufffd\n"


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


def test_session_ids_as_people_have_them(home):
    ids = [12, uuid.UUID(int=1), "auth0|123", "auth0_123", "auth0/123", "../up", "Zoë", "x" * 300]
    for each in ids:
        with scripted("ok")[0].with_session(each) as agent:
            agent.chat(str(each))
    assert len(list((home / "zsmith/sessions").iterdir())) == len(ids)
    assert Agent().with_session("12").messages[0]["content"][0]["text"] == "12"
