import collections
import json
import random
from typing import Literal

import pytest

import zsmith
from support import call, results, scripted
from zsmith import (
    Agent,
    ConfigError,
    Reply,
    ScriptedModel,
    conversation_of,
    tool,
)


def stored(agent):
    return json.loads(json.dumps(agent.messages))


def test_a_paused_call_runs_once_with_the_arguments_that_were_shown():
    ran = []

    def made(*replies):
        pay = tool(lambda to: ran.append(to), name="pay")
        note = tool(lambda: ran.append("note"), name="note", safe=True)
        agent, model = scripted(*replies, tools=[pay, note])
        agent.with_hook("before_tool", lambda _, given: {k: v + "!" for k, v in given.items()})
        return agent.with_deferred_approval().with_session(7), model

    with made([call("note"), call("pay", to="a"), call("note"), call("pay", to="b")])[0] as agent:
        first, second = agent.run("go").pending
        assert not agent.compact(0)
    assert (first.arguments, ran) == ({"to": "a!"}, ["note"])
    agent, model = made("done")
    for wrong, why in [
        ({"x": True}, "unknown"),
        ({first.call_id: True}, "every"),
        ({first.call_id: "no"}, "True or"),
    ]:
        with pytest.raises(ConfigError, match=why):
            agent.resume(wrong)
    decisions = {first.call_id: True, second.call_id: False}
    assert agent.resume(decisions).text == "done" and ran == ["note", "a!", "note"]
    assert [x["is_error"] for x in results(model)] == [False, False, False, True]
    with pytest.raises(ConfigError, match="unknown or decided"):
        agent.resume(decisions)


def test_a_new_prompt_drops_what_waits_and_a_final_tool_remembers():
    look, end = tool(lambda: 1, name="look", safe=True), tool(lambda: 2, name="end")
    agent, model = scripted(call("end"), call("look"), call("end"), call("look"), call("end"))
    agent.with_final_tool(end, after=[look]).with_deferred_approval()
    assert agent.run("go").stop_reason == "paused"
    [approval] = agent.run("again").pending
    assert "Not run" in str(model.requests[3].messages[-2])
    assert agent.fork().with_messages(stored(agent)).resume({approval.call_id: True}).output == 2


@pytest.mark.parametrize("seed", range(20))
def test_no_tool_runs_twice_or_unapproved_wherever_a_run_is_stored(seed):
    chance = random.Random(seed)
    numbers = iter(range(10**6))
    ran = collections.Counter()
    approved, harmless = set(), set()

    def reply(request):
        names = [spec.name for spec in request.tools]
        if len(request.messages) > 5 or chance.random() < 0.1:
            return "done"
        calls = []
        for name in chance.choices(names, k=chance.randint(1, 4)):
            number = next(numbers)
            harmless.update([number] * (name == "look"))
            calls.append(call(name, **({"task": "go"} if "delegate" in name else {"n": number})))
        return calls

    def count(n: int):
        ran[n] += 1

    def made(name, *more):
        settings = {"log.sink": "none", "tools.permissions.delegate_to_leaf": "allow"}
        tools = [
            tool(count, name="act", parallel=bool(seed % 2)),
            tool(count, name="look", safe=True, parallel=True),
        ]
        agent = Agent(name, model=ScriptedModel([reply] * 999), tools=tools, config=settings)
        return agent.with_sub_agent(made(*more)) if more else agent

    def opened(rows):
        agent = made("top", "middle", "leaf").with_deferred_approval()
        return agent.with_session("s") if seed % 3 else agent.with_messages(rows)

    with opened([]) as agent:
        result = agent.run("go")
        rows = stored(agent)
    while result.stop_reason == "paused":
        with opened(rows) as agent:
            assert agent.pending == result.pending
            decisions = {x.call_id: chance.random() < 0.7 for x in agent.pending}
            approved |= {x.arguments.get("n") for x in agent.pending if decisions[x.call_id]}
            result = agent.resume(decisions)
            rows = stored(agent)
        assert set(ran) <= approved | harmless
    assert result.stop_reason == "end_turn" and set(ran.values()) <= {1}
    assert set(ran) == (approved | harmless) - {None}


def test_approved_calls_keep_their_order_and_are_asked_about_once():
    ran = []
    pay = tool(lambda n: ran.append(n), name="pay")
    child = Agent(
        "child", model=ScriptedModel([call("pay", n=1), call("pay", n=2), "ok"]), tools=[pay]
    )
    agent, _ = scripted(
        [call("delegate_to_child", task="t"), call("pay", n=3)], "done", tools=[pay]
    )
    result = agent.with_sub_agent(child).with_deferred_approval().run("go")
    asked = []
    while result.pending:
        asked += [each.call_id for each in result.pending]
        result.pending[0].arguments["n"] = "masked for display"
        result = agent.resume({each.call_id: True for each in result.pending})
    assert ran == [1, 2, 3] and len(asked) == len(set(asked)) == 4


def test_a_final_tool_leaves_nothing_pending_and_forgets_nothing_over_a_reminder():
    ship, pay, end = (tool(lambda: 1, name=x, safe=x == "ship") for x in ("ship", "pay", "end"))
    agent, _ = scripted(
        call("ship"), "Prose.", call("pay"), [call("end"), call("pay")], tools=[pay]
    )
    result = agent.with_final_tool(end, after=[ship]).with_deferred_approval().run("go")
    for _ in range(2):
        result = agent.resume({each.call_id: True for each in result.pending})
    assert (result.stop_reason, result.output, result.pending) == ("end_turn", 1, ())


def deployer(ran, **options):
    def deploy(env: Literal["prod", "dev"], force: bool = False, count: int = 1):
        ran.append((env, force))

    return tool(deploy, **options)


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
