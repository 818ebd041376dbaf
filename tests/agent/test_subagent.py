import threading
import time

import pytest

import zsmith
from support import User, call, results, scripted, write
from zsmith import Agent, ConfigError, ModelError, Reply, ScriptedModel, SubAgentTool, Tools, tool

ALLOW = {"tools_permissions_default": "allow"}


def delegate(*tasks):
    return [call("delegate_to_child", task=task) for task in tasks]


def child_using(made, answer=lambda request: request.messages[0].text):
    def step(request):
        return call(made.name) if len(request.messages) == 1 else answer(request)

    return Agent("child", model=ScriptedModel([step] * 50), tools=[made])


def test_the_first_run_is_alone_then_they_overlap_each_with_its_own_history(home):
    together, events = threading.Barrier(2, timeout=30), []
    marker = home / "child/.first_run_completed"
    child = child_using(tool(lambda: marker.exists() and together.wait(), name="work", safe=True))
    parent, model = scripted(delegate("a", "b", "c"), "done", **ALLOW)
    result = parent.with_sub_agent(child).with_listener(events.append).run("go")
    assert [r["content"] for r in results(model)] == ["a", "b", "c"] and not together.broken
    modes = [(e.meta["mode"], e.meta["first_run"]) for e in events if e.kind == "delegation"]
    assert modes == [("sequential", True), ("parallel", False), ("parallel", False)]
    starts = [e for e in events if e.kind == "run_start" and e.depth == 1]
    assert [(e.agent, e.meta["parent_run_id"]) for e in starts] == [("child", result.run_id)] * 3
    assert result.usage.output_tokens == sum(
        e.meta["usage"].output_tokens for e in events if e.kind == "model_call"
    )


def test_a_sequential_sub_agent_stays_on_the_callers_thread(home):
    write(home / "child/.first_run_completed", "")
    threads = set()
    child = child_using(
        tool(lambda: threads.add(threading.current_thread()), name="work", safe=True)
    )
    scripted(delegate("a", "b"), "done", **ALLOW)[0].with_sequential_sub_agent(child).chat("go")
    assert threads == {threading.current_thread()}


def test_a_sequential_sub_agent_never_overlaps_even_under_parallel_callers(home):
    write(home / "middle/.first_run_completed", "")
    alone, overlaps = threading.Lock(), []

    def work():
        overlaps.append(alone.locked())
        with alone:
            time.sleep(0.05)

    steps = [lambda request: delegate("x") if len(request.messages) == 1 else "ok"] * 6
    middle, _ = scripted(*steps, name="middle", **ALLOW)
    middle.with_sequential_sub_agent(child_using(tool(work, safe=True)))
    top, _ = scripted([call("delegate_to_middle", task="x")] * 3, "done", **ALLOW)
    assert top.with_sub_agent(middle).chat("go") == "done" and overlaps == [False] * 3


def test_the_parent_gets_all_that_the_child_said_and_both_leave_transcripts():
    child, _ = scripted(
        ["Found: 42", call("current_time")], "Done.", name="child", tools=[Tools.CURRENT_TIME]
    )
    parent, model = scripted(delegate("a"), "done", transcripts_enabled=True, **ALLOW)
    parent.with_sub_agent(child).with_sub_agent(Agent("поиск")).with_sub_agent(Agent("автор")).chat(
        "go"
    )
    assert results(model)[0]["content"] == "Found: 42\n\nDone."
    assert len(zsmith.TranscriptLog.for_agent("child").run_ids()) == 1


def test_parallel_children_ask_one_at_a_time_and_by_name(home):
    write(home / "child/.first_run_completed", "")
    asking, seen, user = threading.Lock(), [], User()

    def approve(request):
        assert asking.acquire(blocking=False)
        time.sleep(0.02)
        seen.append(request.agent)
        asking.release()
        return "yes"

    user.approve = approve
    parent, _ = scripted(delegate(*"abcd"), "done", **ALLOW)
    parent.with_user(user).with_sub_agent(child_using(tool(lambda: 1, name="work"))).chat("go")
    assert seen == ["child"] * 4


@pytest.mark.parametrize(
    ("reply", "task", "message"),
    [
        (ModelError("down"), "a", "down"),
        (Reply([zsmith.text_block("half")], "max_tokens"), "a", "so far: half"),
        ("", " ", "empty"),
    ],
)
def test_a_childs_failure_is_an_error_for_the_parent(home, reply, task, message):
    parent, model = scripted(delegate(task), "done", **ALLOW)
    assert parent.with_sub_agent(scripted(reply, name="child")[0]).chat("go") == "done"
    assert results(model)[0]["is_error"] and message in results(model)[0]["content"]
    assert not (home / "child").exists()


def test_delegation_ends_at_its_depth():
    def step(request):
        return (
            call("again", task="on")
            if len(request.messages) == 1
            else request.messages[-1].content[0]["content"]
        )

    agent, model = scripted(*[step] * 10, **ALLOW)
    agent.with_tool(SubAgentTool(agent, "again", "Again.", 2))
    assert "depth of 2" in agent.chat("go") and len(model.requests) == 6


def test_a_child_spends_the_parents_budget():
    costly = Reply([zsmith.call_block(None, "current_time", {})], usage=zsmith.Usage(400, 0))
    child, childs_model = scripted(*[costly] * 9, name="child", tools=[Tools.CURRENT_TIME])
    parent, _ = scripted(delegate("a"), "next", agent_budget_tokens=1000, **ALLOW)
    assert (
        parent.with_sub_agent(child).run("go").stop_reason == "budget"
        and len(childs_model.requests) == 3
    )
    assert parent.chat("again") == "next"


def test_cancelling_the_parent_reaches_the_child():
    child = child_using(tool(lambda: parent.cancel(), name="work", safe=True))
    parent, _ = scripted(delegate("a"), **ALLOW)
    assert (
        parent.with_sub_agent(child).run("go").stop_reason == "cancelled"
        and len(zsmith.conversation_of(child).opened_model.requests) == 1
    )


def test_a_child_runs_on_the_parents_model_unless_it_has_its_own(home, chat):
    write(home / "app.properties", "model=sonnet")
    parent, model = scripted(delegate("a"), "from the same model", "done", **ALLOW)
    parent.fork().with_sub_agent(Agent("child")).chat("go")
    assert results(model)[0]["content"] == "from the same model"
    parent, model = scripted(delegate("a"), "done", **ALLOW)
    parent.with_sub_agent(Agent("child", config=chat.will("from its own").settings())).chat("go")
    assert results(model)[0]["content"] == "from its own"
    pytest.raises(ConfigError, parent.with_sub_agent, "child")


def test_on_its_parents_model_a_child_keeps_its_own_key_and_limits(claude):
    child = Agent("child", config={"models.test.api_key": "the-childs-key", "llm.max.tokens": 500})
    claude.will(call("delegate_to_child", task="Go."), "Gone.", "Done.")
    claude.agent(tools_permissions_default="allow").with_sub_agent(child).chat("hi")
    sent = [(x.headers["x-api-key"], x.json["max_tokens"]) for x in claude.requests]
    assert sent[1] == ("the-childs-key", 500) and sent[0] == sent[2] != sent[1]


def test_a_sub_agent_that_fails_says_what_it_had_done():
    model = ScriptedModel([call("pay"), ModelError("503.")])
    child = Agent("child", model=model, tools=[tool(lambda: 1, name="pay", safe=True)])
    agent, _ = scripted(call("delegate_to_child", task="t"), "ok")
    [made] = agent.with_sub_agent(child).with_user(User("yes")).run("go").calls
    assert made.result.endswith("it had run: pay.")
