"""Each rule just past its threshold and just short of it, on real runs with a moved clock."""

import time

import pytest

import zsmith
from support import call, scripted
from support.server import Response
from zsmith import Reply, RunDiagnostics, Usage


@pytest.fixture
def diagnose(home, monkeypatch):
    now, skipped = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: now() + skipped[0])

    def work(size: int = 1, seconds: int = 0):
        skipped[0] += seconds
        return "x" * size if size else 1 / 0

    def run(rule, *replies, agent=None, **settings):
        if not agent:
            agent = scripted(
                *replies, recording_enabled=True, tools_permissions_default="allow", **settings
            )[0]
        agent.with_tool(work).with_sub_agent(scripted("hello", name="child")[0]).run("hi")
        (path,) = home.glob("zsmith/recordings/*")
        findings = [finding for finding in RunDiagnostics.diagnose(path) if finding.rule == rule]
        path.unlink()
        return [(finding.grade, finding.measurements) for finding in findings]

    return run


def grades(findings):
    return [grade for grade, _ in findings]


def cached(read, written, **arguments):
    return Reply(
        [zsmith.call_block(None, "work", arguments)], usage=Usage(read + written, 1, read, written)
    )


def test_cache_expired(diagnose):
    ((grade, found),) = diagnose(
        "cache-expired", cached(0, 9000, seconds=400), cached(0, 4096), "ok"
    )
    assert (grade, found["turn"], found["tokens"], found["tool"]) == ("WARNING", 1, 4096, "work")
    assert grades(
        diagnose("cache-expired", cached(0, 9000), cached(0, 4095), cached(1, 9000), "ok")
    ) == ["PASS"]


def test_idle_gap_follows_the_configured_ttl(diagnose):
    ((grade, found),) = diagnose("idle-gap", call("work", seconds=301), "ok")
    assert (grade, found["tool"], found["cache_ttl"]) == ("NOTE", "work", 300) and found[
        "seconds"
    ] > 301
    assert grades(diagnose("idle-gap", call("work", seconds=240), "ok")) == ["PASS"]
    assert grades(
        diagnose("idle-gap", call("work", seconds=3500), "ok", claude_cache_ttl="1h")
    ) == ["PASS"]


def test_oversized_tool_result(diagnose):
    rule, found = "oversized-tool-result", {"tool": "work", "size": 16384, "turn": 0, "carried": 2}
    assert diagnose(rule, call("work", size=16384), call("work"), "ok") == [("NOTE", found)]
    assert grades(diagnose(rule, call("work", size=16383), call("work", size=40000), "ok")) == [
        "PASS"
    ]


def test_batching(diagnose):
    one, two = call("work"), [call("work")] * 2
    assert diagnose("batching", two, one, one, one, one, "ok") == [
        ("NOTE", {"calls": 6, "turns": 5, "per_turn": 1.2})
    ]
    assert grades(diagnose("batching", two, two, one, one, "ok")) == ["PASS"]
    assert diagnose("batching", *[one] * 5, "ok") == []


def test_retries(diagnose, chat, pauses):
    agent = chat.will(Response({}, 429), "ok").agent(recording_enabled=True)
    assert diagnose("retries", agent=agent) == [
        ("WARNING", {"retries": 1, "calls": 2, "causes": {"429": 1}})
    ]
    assert grades(diagnose("retries", "ok")) == ["PASS"]


def test_tool_failures(diagnose):
    found = {"failures": 1, "calls": 2, "causes": {"ZeroDivisionError": 1}}
    assert diagnose("tool-failures", call("work", size=0), call("work"), "ok") == [
        ("WARNING", found)
    ]
    assert grades(diagnose("tool-failures", call("work"), "ok")) == ["PASS"]


def test_incomplete(diagnose):
    found = {"turns": 1, "stop_reason": "max_iterations"}
    assert diagnose("incomplete", call("work"), agent_max_iterations=1) == [("WARNING", found)]
    assert grades(diagnose("incomplete", "ok")) == ["PASS"]


def test_subagent_cost(diagnose):
    ((grade, found),) = diagnose("subagent-cost", call("delegate_to_child", task="x"), "ok")
    assert grade == "NOTE" and found["output_tokens"] > 0
    assert diagnose("subagent-cost", "ok") == []


def test_a_run_that_has_ended_well_without_a_turn_is_complete(home):
    agent, _ = scripted({"who": "Bob"}, recording_enabled=True)
    [result] = agent.extract({"text": "I am Bob"}, "who")
    assert result.output == {"who": "Bob"}
    (path,) = home.glob("zsmith/recordings/*")
    found = [each.grade for each in RunDiagnostics.diagnose(path) if each.rule == "incomplete"]
    assert found == ["PASS"]
