"""The shapes that front ends and providers build on: definition, conversation, pipeline, model."""

import asyncio
import copy
import pickle
import threading
from dataclasses import dataclass
from typing import Literal

import pytest

import zsmith
from support import User, call, eventually, results, scripted
from zsmith import Agent, Denied, Model, ModelError, Reply, Usage, conversation_of, tool

QUIET = {"log.sink": "none"}


def deployer(ran, **options):
    def deploy(env: Literal["prod", "dev"], force: bool = False, count: int = 1):
        ran.append((env, force))

    return tool(deploy, **options)


def not_to_prod(name, arguments):
    if arguments.get("env") == "prod":
        raise Denied("Not to prod.")


def test_hooks_approvals_and_events_see_what_the_tool_will_get():
    ran, user, events = [], User("yes"), []
    calls = [call("deploy", env="PROD"), call("deploy", env="DEV", force="true")]
    agent, model = scripted(calls, "ok", tools=[deployer(ran)])
    agent.with_hook("before_tool", not_to_prod).with_user(user).with_listener(events.append)
    agent.chat("go")
    assert ran == [("dev", True)] and "Not to prod" in results(model)[0]["content"]
    shown = [event.content["arguments"] for event in events if event.kind == "tool_start"]
    assert user.seen[0].arguments == shown[1] == {"env": "dev", "force": True}


def test_a_later_hook_sees_an_earlier_ones_change_checked():
    ran = []
    agent, _ = scripted(call("deploy", env="dev"), "ok", tools=[deployer(ran, safe=True)])
    agent.with_hook("before_tool", lambda _, given: {"env": "PROD"})
    agent.with_hook("before_tool", not_to_prod).chat("go")
    assert ran == []


@pytest.mark.parametrize(("env", "expected"), [("DEV", [("dev", False)]), ("PROD", [])])
def test_a_hook_may_repair_a_call_but_not_past_a_guard(env, expected):
    ran, faulty = [], call("deploy", env=env, count="many")
    agent, _ = scripted(faulty, "ok", tools=[deployer(ran, safe=True)])
    agent.with_hook("before_tool", not_to_prod)
    agent.with_hook("before_tool", lambda _, given: {**given, "count": 3}).chat("go")
    assert ran == expected


@pytest.mark.parametrize(("change", "checks"), [(None, 1), ({"env": "prod"}, 2)])
def test_a_call_is_checked_once_and_again_only_if_a_hook_changes_it(monkeypatch, change, checks):
    seen, check = [], zsmith.Tool._checked
    monkeypatch.setattr(zsmith.Tool, "_checked", lambda *x: seen.append(x) or check(*x))
    agent, _ = scripted(call("deploy", env="dev"), "ok", tools=[deployer([], parallel=True)])
    agent.with_user(User("yes")).with_hook("before_tool", lambda *_: change).chat("go")
    assert len(seen) == checks


def test_always_for_a_tool_named_default_allows_no_other(at_the_terminal):
    ran = []
    tools = [deployer(ran, name="default"), deployer(ran, name="other")]
    calls = [call(name, env="dev") for name in ("default", "other", "default")]
    user = at_the_terminal(User("always", "no", "no"))
    for _ in range(2):  # the second agent reads what the first has stored
        scripted(calls, "ok", tools=tools)[0].chat("go")
    assert [request.tool for request in user.seen] == ["default", "other", "other"]
    assert len(ran) == 4


def test_a_tool_keeps_its_description_whatever_its_name():
    def weather():
        """Get the weather."""

    assert tool(tool(weather, name="get-w"), safe=True)._spec.description == "Get the weather."


def test_a_task_that_outlives_its_failed_run_can_run_another_agent():
    async def main():
        has_failed, tasks = asyncio.Event(), []

        async def later():
            await has_failed.wait()
            return await scripted("fine")[0].arun("hi")

        async def start():
            tasks.append(asyncio.create_task(later()))

        agent, _ = scripted(call("start"), ModelError("down"), tools=[tool(start, safe=True)])
        with pytest.raises(ModelError):
            await agent.arun("go")
        has_failed.set()
        return await tasks[0]

    result = asyncio.run(main())
    assert (result.text, result.stop_reason) == ("fine", "end_turn")


def in_a_slow_tool(*more):
    """An agent, a stream that has reached its tool, and the event that lets the tool return."""
    has_begun, may_end = threading.Event(), threading.Event()

    def slow():
        has_begun.set()
        may_end.wait(30)

    agent, _ = scripted(call("slow"), *more, tools=[tool(slow, safe=True)])
    stream = agent.with_session("s").stream("go")
    next(stream)
    assert has_begun.wait(30)
    return agent, stream, may_end


def test_a_stream_that_is_closed_while_it_waits_for_its_turn_ends_as_cancelled():
    agent, first, may_end = in_a_slow_tool("done")
    queued = agent.stream("next")
    reader = threading.Thread(target=list, args=[queued])
    reader.start()
    eventually(lambda: not queued._starts)
    queued.close()
    reader.join()
    may_end.set()
    assert queued.result.stop_reason == "cancelled" and list(first)[-1].text == "done"


def test_a_session_that_a_stopped_run_still_holds_has_its_own_error_and_a_way_to_wait():
    agent, stream, may_end = in_a_slow_tool()
    with pytest.raises(zsmith.ConfigError, match="in use by another"):
        Agent().with_session("s")
    stream.close()
    agent.close()
    with pytest.raises(zsmith.RunInProgressError, match=r"close\(wait=True\)"):
        Agent().with_session("s")
    threading.Timer(0.1, may_end.set).start()
    agent.close(wait=True)
    assert len(conversation_of(Agent().with_session("s")).history.messages) == 3


def test_a_tool_cannot_wait_for_its_own_run_to_close():
    closer = tool(lambda: agent.close(wait=True), name="closer", safe=True)
    agent, model = scripted(call("closer"), "ok", tools=[closer])
    assert agent.chat("go") == "ok" and "wait for itself" in results(model)[0]["content"]


@dataclass
class City:
    name: str


@pytest.mark.parametrize("ending", [[ModelError("down")], ["still bad", "worse"]])
def test_the_corrections_of_a_failed_typed_run_are_withdrawn(ending):
    agent, _ = scripted("bad", *ending)
    with agent.with_session("s"), pytest.raises(ModelError):
        agent.run("A city?", output_type=City)
    later, model = scripted("Hello.")
    later.with_session("s").chat("Hello?")
    assert [message.text[:6] for message in model.requests[0].messages] == [
        "A city",
        "bad",
        "Hello?",
    ]


class Counter(Model):
    """Calls a tool for ever, and neither streams nor counts."""

    def complete(self, request, scope):
        call = {"type": "tool_use", "name": "current_time", "input": "{}"}
        return Reply([{"type": "text", "text": "Again."}, call])


def test_a_model_of_ones_own_is_counted_streamed_reported_and_held_to_a_budget():
    config = {**QUIET, "agent.budget.tokens": 1000}
    stream = Agent(model=Counter(), tools=[zsmith.Tools.CURRENT_TIME], config=config).stream("go")
    events = list(stream)
    calls = [event.meta for event in events if event.kind == "model_call"]
    assert stream.result.stop_reason == "budget" and 1 < len(calls) < 10
    assert sum((meta["usage"] for meta in calls), Usage()) == stream.result.usage
    assert {(meta["provider"], meta["model"]) for meta in calls} == {("custom", "Counter")}
    assert [event.text for event in events if event.kind == "text"] == ["Again."] * len(calls)


@pytest.mark.parametrize(
    "reply",
    ["Hello", Reply("Hello"), Reply([{"type": "txt"}]), Reply([], "stop"), Reply([], usage=3)],
)
def test_a_reply_of_the_wrong_shape_is_an_error_that_shows_the_right_one(reply):
    model = type("Mine", (Model,), {"complete": lambda *_: reply})()
    with pytest.raises(ModelError, match=r"Mine gave a reply that cannot be used.*Reply\(\["):
        Agent(model=model, config=QUIET).chat("hi")


def test_with_methods_replace_the_definition_and_a_fork_shares_it():
    agent = Agent()
    before = conversation_of(agent).definition
    fork = agent.fork()
    agent.with_tools(zsmith.Tools.CALCULATOR).with_system_prompt("New.").with_model("local:a")
    assert conversation_of(fork).definition is before
    assert not before.tools and before.system_prompt != "New." and not before.config.text("model")
    pytest.raises(AttributeError, setattr, before, "system_prompt", "")


class Clerk(Agent):
    def __init__(self, **options):
        super().__init__("clerk", **options)
        self.config, self.conversation, self.definition = "mine", ["too"], None


def test_a_subclass_keeps_attributes_of_any_name_through_forks_and_pickles():
    clerk = Clerk(model=zsmith.ScriptedModel(["a", "b"]))
    for twin in (clerk.fork(), pickle.loads(pickle.dumps(clerk))):
        assert (type(twin), twin.config, twin.conversation) == (Clerk, "mine", ["too"])
        assert twin.chat("hi")


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_has_the_key_the_listeners_and_a_conversation_of_its_own(claude, copier):
    events = []
    claude.will("one", "two")
    agent = claude.agent().with_listener(events.append)
    agent.chat("first")
    assert copier(agent).chat("second") == "two"
    assert len(claude.requests[-1].json["messages"]) == 1 and events[-1].text == "two"


def test_a_held_call_stays_open_in_the_log_for_another_process(home):
    path = str(home / "s.jsonl")
    done, held = (zsmith.call_block(name, "deploy", {"env": "PROD"}) for name in "ab")
    checked = {**held, "input": {"env": "prod"}}
    history = zsmith.History(path)
    history.add_prompt([zsmith.text_block("go")])
    history.add_reply(Reply([done, held]))
    history.answer_call(zsmith.result_block(done, "Done."))
    history.hold_call(checked)
    history.close_calls()
    history.close()

    ran = []
    later = zsmith.History(path)
    later.continue_under("another system prompt")
    assert later.held_calls == [checked] and len(later.messages) == 2
    conversation = conversation_of(scripted(tools=[deployer(ran, safe=True)])[0])
    with conversation.scope() as scope:
        pipeline = zsmith.CallPipeline(conversation.definition, scope)
        zsmith.CallRunner(pipeline, later, scope, zsmith.Ending()).run([pipeline.prepare(checked)])
    later.close()
    last = zsmith.History(path)
    assert ran == [("prod", False)] and not last.held_calls
    assert zsmith.history_problem(last.messages) is None
    assert [block["is_error"] for block in last.messages[-1].content] == [False, False]


def test_a_new_prompt_closes_a_held_call_as_not_run():
    history, held = zsmith.History(), zsmith.call_block("a", "deploy", {})
    history.add_prompt([zsmith.text_block("go")])
    history.add_reply(Reply([held]))
    history.hold_call(held)
    history.add_prompt([zsmith.text_block("Never mind.")])
    assert not history.held_calls and "Not run" in history.messages[2].content[0]["content"]
    assert zsmith.history_problem(history.messages) is None


def test_what_a_left_behind_call_starts_is_cancelled_too():
    has_returned, reasons = threading.Event(), []

    def linger(stops: bool):
        if stops:
            return agent.cancel()
        has_returned.wait(30)
        reasons.append(scripted("fine")[0].run("hi").stop_reason)

    calls = [call("linger", stops=False), call("linger", stops=True)]
    agent, _ = scripted(calls, tools=[tool(linger, safe=True, parallel=True)])
    assert agent.run("go").stop_reason == "cancelled"
    has_returned.set()
    assert eventually(lambda: reasons) == ["cancelled"]


class Guarded(Agent):
    def fork(self):
        return super().fork().with_hook("before_tool", not_to_prod)

    def __getstate__(self):
        state = super().__getstate__()
        del state["lock"]
        return state


def test_a_subclass_has_its_say_in_batches_delegations_and_pickles():
    ran = []
    model = zsmith.ScriptedModel([call("deploy", env="prod"), "ok"] * 2)
    guarded = Guarded("guarded", model=model, tools=[deployer(ran, safe=True)])
    guarded.map(["go"])
    boss, _ = scripted(call("delegate_to_guarded", task="go"), "ok")
    boss.with_sub_agent(guarded).with_user(User("yes")).chat("go")
    assert ran == [] and len(model.requests) == 4
    plain = Guarded()
    plain.lock = threading.Lock()
    assert not hasattr(pickle.loads(pickle.dumps(plain)), "lock") and plain.lock


def test_an_agent_that_delegates_to_itself_can_be_copied():
    agent = Agent("self")
    agent.with_sub_agent(agent)
    for twin in (copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))):
        assert conversation_of(twin).definition.tools["delegate_to_self"]._agent is twin


def test_a_repair_does_not_slip_past_a_hook_that_rewrites():
    ran = []
    agent, model = scripted(
        call("deploy", env="PROD", junk=1), "ok", tools=[deployer(ran, safe=True)]
    )
    agent.with_hook("before_tool", lambda _, x: {"env": "dev"} if x["env"] == "prod" else None)
    agent.with_hook("before_tool", lambda _, x: {"env": x["env"]}).chat("go")
    assert ran == [] and "junk" in results(model)[0]["content"]


def test_a_tool_that_changes_its_arguments_changes_nobody_elses():
    seen, schema = [], {"properties": {"items": {}}}
    empty = tool(lambda items: items.clear(), name="empty", schema=schema, safe=True)
    agent, _ = scripted(call("empty", items=[1]), "ok", tools=[empty])
    agent.with_hook("after_tool", lambda _, arguments, result: seen.append(arguments)).chat("go")
    assert seen == [{"items": [1]}]


def test_waiting_to_close_never_blocks_the_loop_that_the_run_needs():
    async def main():
        has_begun = asyncio.Event()

        async def slow():
            has_begun.set()
            await asyncio.sleep(30)

        agent, _ = scripted(call("slow"), tools=[tool(slow, safe=True)])
        run = asyncio.create_task(agent.arun("go"))
        await has_begun.wait()
        with pytest.raises(zsmith.ConfigError, match="to_thread"):
            agent.close(wait=True)
        agent.cancel()
        await asyncio.to_thread(agent.close, wait=True)
        return await run

    assert asyncio.run(main()).stop_reason == "cancelled"


def test_a_count_that_a_provider_lacks_is_zero():
    reply = Reply([{"type": "text", "text": "Hi"}], "tool_use", Usage(None, 5))
    model = type("Mine", (Model,), {"complete": lambda *_: reply})()
    assert Agent(model=model, config=QUIET).run("hi")[3:5] == (Usage(0, 5), "end_turn")
