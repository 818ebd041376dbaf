import json
import re

import pytest

from support import PNG, call, scripted, use, write
from support.java_format import XHTML, parse, read_table
from zsmith import Agent, EpisodicMemoryStore, ModelError, Tools, TranscriptLog


def injected(name="bot", **settings):
    agent, model = scripted("ok", name=name, system="", **settings)
    agent.with_episodic_memory().chat("hi")
    return re.findall(r"(?m)^- \[\d{4}-\d\d-\d\d (\w+)\] (.*)", model.requests[0].system)


def test_only_what_concerns_the_user_crosses_agents(home):
    planner = Agent("planner").with_episodic_memory()
    for kind in ("user", "project"):
        assert use("store_memory", agent=planner, content=f"a {kind} fact", type=kind) == "Stored."
    assert "already known" in use("store_memory", agent=planner, content="a user fact", type="user")
    use(
        "store_memory",
        agent=Agent("loner").with_shared_episodic_memory(),
        content="mine",
        type="project",
    )
    assert injected("planner") == [("user", "a user fact"), ("project", "a project fact")]
    assert injected("other") == [("user", "a user fact")]
    assert len(read_table(home / "memory/episodes")) == 2


def test_injection_is_capped_by_type_and_in_all(home):
    store = EpisodicMemoryStore.for_agent("bot")
    for number in range(7):
        for kind in ("user", "project", "feedback", "reference", None):
            store.store(f"{number}\n" + "x" * 300, kind)
    lines = injected()
    assert (
        len(lines) == 20
        and lines[-1] == ("other", "6 " + "x" * 195 + "...")
        and lines[0][1][0] == "3"
    )
    for key, count in (("per_type=1", 5), ("max_total=0", 0)):
        write(home / "app.properties", "zsmith.memory.injected." + key)
        assert len(injected()) == count


def test_a_page_that_was_edited_in_place_is_injected_as_it_is_now(home):
    EpisodicMemoryStore.for_agent("bot").store("wrong", "project")
    (page,) = home.glob("bot/memory/episodes/2*.html")
    page.write_text(page.read_text().replace("wrong", "corrected"))
    assert (
        injected() == [("project", "corrected")]
        and "corrected" in page.with_name("index.html").read_text()
    )


def test_the_prompt_stays_fixed_within_a_conversation():
    agent, model = scripted(call("store_memory", content="new", type="project"), "a", "b", "c")
    (
        agent.with_episodic_memory("notes").chat("1"),
        agent.chat("2"),
        agent.clear_memory(),
        agent.chat("3"),
    )
    assert ["new" in request.system for request in model.requests] == [False, False, False, True]


def test_recall_and_search_honour_type_and_limit():
    store = EpisodicMemoryStore("notes")
    for text, kind in (("one bee", "project"), ("two bees", "project"), ("three", "user")):
        store.store(text, kind)
    agent = Agent().with_episodic_memory(store)
    recalled = use("recall_memory", agent=agent, type="project", limit=1)
    assert re.fullmatch(r"\[\S+Z\] two bees \(type: project\)", recalled)
    assert use("search_memory", agent=agent, query="bees") == recalled


def test_the_improvement_log(home):
    agent, model = scripted("ok", name="bot")
    agent.with_improvement_log().chat("hi")
    assert model.requests[0].tool_choice == "auto"
    report = {"artifact": "prompt", "observation": "No unit <given>."}
    assert "trigger is blank" in use("report_improvement", agent=agent, **report, trigger=" ")
    assert use("report_improvement", agent=agent, **report, trigger="52 lb") == "Recorded."
    assert "already" in use("report_improvement", agent=agent, **report, trigger="3 oz")
    (record,) = read_table(home / "bot/memory/improvements").values()
    assert record == {
        **report,
        "name": "system",
        "trigger": "52 lb",
        "timestamp": record["timestamp"],
    }


def test_a_transcript_is_a_record_and_reads_as_a_conversation(home, claude):
    hostile = "<dt>x</dt><script>1</script> \uffff\x01"
    agent = claude.will([hostile, call("current_time")], "Noon.").agent(
        Tools.CURRENT_TIME, transcripts_enabled=True
    )
    result = agent.run("Time?", images=[PNG])
    transcript = TranscriptLog.for_agent("zsmith").read(result.run_id)
    assert (
        transcript[1:4] == ("zsmith", "end_turn", 2)
        and transcript.messages[1]["content"][0]["text"] == hostile
    )
    record = read_table(home / "zsmith/memory/transcripts")[result.run_id]
    assert (
        json.loads(record["conversation"]) == transcript.messages
        and "signature" not in record["conversation"]
    )
    page = parse(home / f"zsmith/memory/transcripts/{result.run_id}.html")
    turns = ["".join(section.itertext()) for section in page.iter(XHTML + "section")]
    assert (
        turns[0] == "userTime?"
        and "<script>1" in turns[1]
        and "current_time" in turns[1]
        and turns[2] == "zsmithNoon."
    )


def test_a_failed_run_leaves_a_transcript_and_a_failed_transcript_costs_no_answer(home, capsys):
    agent, _ = scripted(ModelError("down"), name="bot", transcripts_enabled=True)
    pytest.raises(ModelError, agent.chat, "hi")
    log = TranscriptLog.for_agent("bot")
    assert [log.read(run_id).outcome for run_id in log.run_ids()] == ["error"]
    write(home / "zsmith/memory", "a file is in the way")
    assert (
        scripted("ok", transcripts_enabled=True)[0].chat("hi") == "ok"
        and "not saved" in capsys.readouterr().err
    )


def test_a_blank_memory_is_the_models_mistake():
    agent = scripted(tools_errors_raise=True)[0].with_episodic_memory()
    assert "is empty" in use("store_memory", agent=agent, content=" ", type="user")
