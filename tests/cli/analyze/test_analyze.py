import json
import os
import random

import pytest

import zsmith
from support import call, command, scripted, write
from zsmith_cli.analyze import command as analyze
from zsmith_cli.analyze.page import render_report
from zsmith_cli.analyze.timeline import chrome_trace

HOSTILE = '</title></svg><script>alert("x")</script>\x1b[2J'


@pytest.fixture
def recording(home):
    steps = [call("delegate_to_child", task="x"), call("nope")], "ok"
    agent, _ = scripted(*steps, recording_enabled=True, tools_permissions_default="allow")
    agent.with_sub_agent(scripted("hello", name="child")[0]).chat("hi")
    return next(home.glob("zsmith/recordings/*"))


def test_findings_as_text_and_as_json(recording):
    lines = command("analyze", recording).stdout.splitlines()
    assert lines[1].startswith("  zsmith: 2 turns, 2 tool calls")
    assert lines[2].split(None, 2) == [
        "WARNING",
        "tool-failures",
        "1 of 2 tool calls failed (UnknownTool: 1)",
    ]
    parent, child = json.loads(command("analyze", recording, "--json").stdout)["runs"]
    assert (
        child["parent_run_id"] == parent["run_id"]
        and child["findings"][0]["rule"] == "subagent-cost"
    )


def test_the_trace_has_a_process_for_each_run_and_no_overlap_in_a_thread(recording, work):
    command("analyze", recording, "--trace", "trace.json")
    events = json.loads((work / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [x["name"] for x in spans if x["pid"] == 1] == [
        "turn 0",
        "turn 1",
        "scripted",
        "scripted",
        "delegate_to_child",
        "(unknown)",
    ]
    assert all(
        a["ts"] + a["dur"] <= b["ts"] for a, b in zip(spans, spans[1:]) if a["tid"] == b["tid"]
    )
    assert [x["name"] for x in spans if x["pid"] == 2] == ["turn 0", "scripted"]


def test_names_stay_text_on_the_page_and_on_the_terminal(recording, work):
    opening, *records = map(json.loads, recording.read_text().splitlines())
    names = ("agent", "tool", "model", "error_type", "stop_reason")
    spoilt = [
        {**x, **{name: HOSTILE for name in names if name in x}, "run_id": HOSTILE + x["run_id"]}
        for x in records
    ]
    write(recording, "\n".join(map(json.dumps, [opening, *spoilt])))
    done = command("analyze", recording, "--html", "report.html")
    page = zsmith.parse_record((work / "report.html").read_bytes())  # it is well-formed
    markup = (work / "report.html").read_text()
    assert (
        page == {}
        and "<script" not in markup
        and "&lt;script&gt;" in markup
        and "\x1b" not in done.stdout
    )
    assert markup.count("<svg") == 4 and "src=" not in markup and "href=" not in markup


def test_a_cut_recording_gives_what_can_be_read(recording):
    text = recording.read_text()
    write(recording, text[: text.index('"kind":"delegation"')])
    done = command("analyze", recording, "--trace", "t.json")
    assert (
        done.returncode == 0
        and "Skipped 1 damaged" in done.stderr
        and "the run breaks off" in done.stdout
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a zsmith recording"),
        (b"FLR\0\xff" * 10**6, "not a zsmith recording"),
        (b'{"role": "user"}', "not a zsmith recording"),
        (b'{"format": "zsmith-recording", "version": 2}', "Upgrade zsmith"),
        (b'{"format": "zsmith-recording", "version": 1}\n[]', "holds no run"),
    ],
    ids=range(5),
)
def test_a_foreign_file_is_a_clear_error(work, content, message):
    done = command("analyze", write(work / "file", content))
    assert done.returncode == 1 and message in done.stderr


def test_the_recording_is_never_overwritten(recording):
    assert "the recording itself" in command("analyze", recording, "--html", recording).stderr


def test_damaged_records_never_crash_a_report(recording):
    opening, *records = map(json.loads, recording.read_text().splitlines())
    dice, odd = random.Random(5), [None, -1, 0, 0.5, 1e11, "", "x", "\ud83d", [], {}, True]
    for _ in range(300):
        chosen = [dict(record) for record in dice.sample(records, len(records) - 3)]
        for record in dice.sample(chosen, 8):
            record[dice.choice(list(record))] = dice.choice(odd)
        write(recording, "\n".join(map(json.dumps, [opening, *chosen])))
        runs = list(zsmith.records_by_run(zsmith.read_records(recording)).values())
        assert all(map(analyze.as_text, runs)) and render_report("x", runs) and chrome_trace(runs)


def test_without_a_file_the_latest_recording_is_read(recording):
    older = write(recording.parents[2] / "other/recordings/z.jsonl", "not one")
    os.utime(older, (0, 0))
    assert command("analyze").stdout == command("analyze", recording).stdout != ""


def test_without_any_recording_it_says_how_to_get_one():
    assert "recording.enabled" in command("analyze").stderr
