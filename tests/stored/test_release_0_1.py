"""What version 1 of each format looks like on disk. The sample must never be written again."""

import json
from pathlib import Path

import pytest

import zsmith
from support import command, scripted, write
from zsmith_cli.fleet.operations import Fleet
from zsmith_cli.terminal.editor import History

SAMPLE = json.loads(Path(__file__).with_name("release_0_1.json").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def stored(tmp_path):
    for path, text in SAMPLE.items():
        write(tmp_path / path, text.replace("$ROOT", str(tmp_path)))


def test_a_session_and_its_memories():
    agent, model = scripted("Yes.", name="diary")
    with agent.with_episodic_memory().with_session("monday"):
        agent.chat("Still there?")
    (request,) = model.requests
    kinds = [block["type"] for message in request.messages for block in message.content]
    assert kinds == ["image", "text", *["tool_use", "tool_result"] * 2, "text", "text"]
    assert "I keep bees <b>語</b>." in request.system


def test_a_recording_and_its_transcript(home):
    (run_id,) = zsmith.EventLog.replay(next(home.glob("diary/recordings/*")))
    transcript = zsmith.TranscriptLog.for_agent("diary").read(run_id)
    assert (transcript.outcome, transcript.turns) == ("end_turn", 3)


def test_improvements_are_added_to(home):
    report = zsmith.ScriptedModel.call(
        "report_improvement", artifact="prompt", observation="Too long.", trigger="Wasps"
    )
    scripted(report, "Done.", name="diary")[0].with_improvement_log().chat("Go.")
    index = (home / "diary/memory/improvements/index.html").read_text(encoding="utf-8")
    assert "Too vague." in index and "Too long." in index


def test_trust(work):
    write(work / "app.properties", "local.template=chatml")
    assert zsmith.Config().text("local.template") == "chatml"


def test_a_workflow_with_its_approved_tool_and_the_history(work):
    done = command("forge", "--workflow", next(work.glob("workflows/*")), "--set", "city=Oslo")
    assert done.stdout == "OSLO\n", done.stderr
    assert json.loads((work / "memory/context.json").read_text())["entries"][0] == "user: Shout"


def test_a_finished_batch_is_not_run_again(chat, work):
    done = command("run", "--batch", "in.jsonl", "--out", "out.jsonl", env=chat.environment())
    assert (done.returncode, chat.requests) == (0, [])
    assert (work / "out.jsonl").read_text() == SAMPLE["work/out.jsonl"]


def test_results_in_a_file_named_csv_become_a_table(chat, work):
    (work / "out.jsonl").rename(work / "out.csv")
    done = command("run", "--batch", "in.jsonl", "--out", "out.csv", env=chat.environment())
    assert (done.returncode, chat.requests) == (0, [])
    assert (work / ".out.csv.jsonl").read_text() == SAMPLE["work/out.jsonl"]
    assert (work / "out.csv").read_text("utf-8-sig").startswith("line,")


def test_a_fleet_session_and_its_conversation(chat):
    fleet = Fleet()
    (name,) = (session["id"] for session in fleet.sessions())
    assert fleet.playbook(name)["markdown"] == "# Plan" and fleet.loops()[0]["prompt"] == "look"
    assert "Heard hello" in fleet.output(name)
    done = command("code", "--resume", name, "-p", "more", env=chat.will("ok").environment())
    assert done.stdout == "ok\n" and b"Heard hello" in chat.requests[0].raw, done.stderr


def test_the_prompt_history_and_the_last_pull(home):
    assert History(str(home / "code/history.jsonl")).entries == ["hello", "two\nlines"]
    write(home / "models/b.gguf", ""), write(home / "models/c.gguf", "")
    assert zsmith.last_pulled_model() == str(home / "models/b.gguf")
