import json
import os
import signal

import pytest

from support import ROOT, call, eventually, python, scripted
from support.server import STALL, Response, free_port
from zsmith import Agent, ConfigError, EventLog, ScriptedModel, tool

MARK = "MARKER"


def recording(home, agent="zsmith"):
    (path,) = home.glob(f"{agent}/recordings/*")
    return path


def busy_run(service, **settings):
    """Every kind of event, with a marker in every text that a person, model or tool wrote."""

    def echo(text: str):
        return text

    def fail(text: str):
        raise KeyError(text)

    child = Agent(
        "child",
        MARK,
        model=ScriptedModel([call("echo", text=MARK), MARK]),
        tools=[tool(echo, safe=True)],
    )
    calls = [
        call("echo", text=MARK),
        call("echo", text=MARK),
        call("fail", text=MARK),
        call(MARK),
        call("echo", **{MARK: 1}),
    ]
    calls += [
        call("store_memory", content=MARK, type="project"),
        call("delegate_to_child", task=MARK),
    ]
    service.will(Response({"error": MARK}, 500), [MARK, *calls], MARK)
    agent = service.agent(
        tool(echo, parallel=True), fail, tools_permissions_default="allow", **settings
    )
    agent.with_system_prompt(MARK).with_sub_agent(child).with_episodic_memory().with_skills(
        ROOT / "skills"
    )
    return agent.run(MARK)


def test_a_recording_has_every_kind_of_event_and_no_content(home, claude, pauses):
    result = busy_run(claude, jfr_enabled=True)
    path = recording(home)
    assert path.name == f"zsmith-{os.getpid()}.jsonl" and path.stat().st_mode & 0o777 == 0o600
    assert MARK not in path.read_text()
    opening, *records = map(json.loads, path.read_text().splitlines())
    assert (opening["format"], opening["version"]) == ("zsmith-recording", 1)
    assert {record["kind"] for record in records} == {
        *("run_start", "turn_start", "model_call", "tool_start", "tool_end", "turn_end", "run_end"),
        *("delegation", "skill_load", "memory_access", "notice"),
    }
    parent, child = EventLog.replay(path).values()
    assert parent[:11] == (
        result.run_id,
        "",
        "zsmith",
        0,
        2,
        7,
        3,
        {"KeyError": 1, "UnknownTool": 1, "InvalidArguments": 1},
        1,
        3,
        1,
    )
    assert (child.parent_run_id, child.depth, child.tool_calls, child.incomplete) == (
        result.run_id,
        1,
        1,
        False,
    )
    assert parent.usage == (20, 10, 6, 0) and parent.usage + child.usage == result.usage
    (delegating,) = {r["tool_use_id"] for r in records if r.get("tool") == "delegate_to_child"}
    assert [r["parent_tool_use_id"] for r in records if r["kind"] == "run_start"] == [
        "",
        delegating,
    ]


def test_it_is_off_by_default_and_a_live_log_needs_no_file(home):
    with EventLog.live() as log:
        during = tool(
            lambda: [report.incomplete for report in log.reports().values()], name="look", safe=True
        )
        agent, model = scripted(call("look"), "ok", "later", tools=[during])
        run_id = agent.run("hi").run_id
    agent.chat("after it was closed")
    assert (
        list(log.reports()) == [run_id]
        and "2 turns, 1 tool call" in log.reports()[run_id].summary()
    )
    assert model.requests[1].messages[-1].content[0]["content"] == "[true]" and not home.exists()


def test_a_killed_run_leaves_its_record(home):
    code = """
import os, zsmith
def die():
    os.kill(os.getpid(), 9)
model = zsmith.ScriptedModel([zsmith.ScriptedModel.call("die")])
zsmith.Agent(model=model, tools=[zsmith.tool(die, safe=True)]).chat("hi")
"""
    assert (
        python("-c", code, env={"ZSMITH_RECORDING_ENABLED": "true"}).returncode == -signal.SIGKILL
    )
    (report,) = EventLog.replay(recording(home)).values()
    assert (report.api_calls, report.tool_calls, report.incomplete, report.stop_reason) == (
        1,
        1,
        True,
        "",
    )


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_costs_one_warning(home, capsys):
    path = home / f"zsmith/recordings/zsmith-{os.getpid()}.jsonl"
    path.parent.mkdir(parents=True), path.symlink_to("/dev/full")
    assert scripted("ok", recording_enabled=True)[0].chat("hi") == "ok"
    assert capsys.readouterr().err.count("No space left") == 1


def test_a_run_after_an_unfinished_line_is_whole(home):
    agent, _ = scripted("a", "b", recording_enabled=True)
    agent.chat("hi")
    os.truncate(recording(home), recording(home).stat().st_size - 20)
    agent.chat("hi")
    assert [report.stop_reason for report in EventLog.replay(recording(home)).values()] == [
        "",
        "end_turn",
    ]


def test_a_recording_that_is_deleted_midway_starts_again(home):
    remove = tool(lambda: recording(home).unlink(), name="remove", safe=True)
    scripted(call("remove"), "ok", tools=[remove], recording_enabled=True)[0].chat("hi")
    assert [report.stop_reason for report in EventLog.replay(recording(home)).values()] == [
        "end_turn"
    ]


def spans_of(collector):
    from google.protobuf import json_format
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    spans = []
    for request in collector.requests:
        json_format.Parse(request.raw, ExportTraceServiceRequest())  # fails on an unknown field
        spans += request.json["resourceSpans"][0]["scopeSpans"][0]["spans"]
    return spans


def test_spans_parse_as_otlp_form_one_tree_and_hold_no_content(claude, server, pauses):
    pytest.importorskip("opentelemetry.proto")
    server.answer = lambda _: Response({})
    result = busy_run(claude, otlp_endpoint=server.url, otlp_headers="x-team=a=b")
    eventually(lambda: any(b"invoke_agent zsmith" in request.raw for request in server.requests))
    spans = {span["spanId"]: span for span in spans_of(server)}
    assert len(spans) == 15 and not any(MARK.encode() in request.raw for request in server.requests)
    assert (server.requests[0].path, server.requests[0].headers["x-team"]) == ("/v1/traces", "a=b")
    assert {span["traceId"] for span in spans.values()} == {result.run_id.replace("-", "")}
    assert {len(bytes.fromhex(span_id)) for span_id in spans} == {8}
    edges = {
        (span["name"], spans.get(span["parentSpanId"], {}).get("name")) for span in spans.values()
    }
    assert edges >= {
        ("invoke_agent zsmith", None),
        ("execute_tool delegate_to_child", "invoke_agent zsmith"),
        ("invoke_agent child", "execute_tool delegate_to_child"),
        ("chat scripted", "invoke_agent child"),
    }
    failed, answered, _ = (
        span for span in spans.values() if span["name"] == "chat claude-sonnet-4-6"
    )
    assert failed["status"] == {"code": 2}
    assert {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "10"}} in answered[
        "attributes"
    ]


def test_a_hanging_or_dead_collector_holds_up_no_run(server, capsys):
    agent, _ = scripted("a", "b", otlp_endpoint=server.will(STALL).url)
    assert agent.chat("hi") == "a" and server.stalled.wait(30)
    assert agent.chat("hi") == "b" and not server.hung_up.is_set()
    assert scripted("c", otlp_endpoint=f"http://127.0.0.1:{free_port()}")[0].chat("hi") == "c"
    eventually(lambda: "did not reach otlp.endpoint" in capsys.readouterr().err)
    pytest.raises(ConfigError, scripted(otlp_endpoint="localhost:4318")[0].chat, "hi")


def test_spans_are_sent_before_a_short_script_exits(server):
    code = "import zsmith; zsmith.Agent(model=zsmith.ScriptedModel(['ok'])).chat('hi')"
    python("-c", code, env={"ZSMITH_OTLP_ENDPOINT": server.will(Response({})).url})
    assert b"invoke_agent" in server.requests[0].raw


def test_a_log_can_listen_to_one_agent():
    log = EventLog()
    scripted("a", name="heard")[0].with_listener(log).chat("hi")
    scripted("b", name="other")[0].chat("hi")
    assert [(report.agent, report.turns) for report in log.reports().values()] == [("heard", 1)]
