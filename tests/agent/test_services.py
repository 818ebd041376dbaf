"""Histories as rows, pausing, context, cost, and what users test with."""

import asyncio
import collections
import dataclasses
import datetime
import functools
import json
import logging
import pickle
import random
import types
import uuid

import pytest

import zsmith
from support import User, call, results, scripted, write
from support.server import Response
from zsmith import Agent, ConfigError, ModelError, RunContext, ScriptedModel, tool


@dataclasses.dataclass
class City:
    name: str
    people: int


def stored(agent):
    return json.loads(json.dumps(agent.messages))


def test_rows_go_to_any_wire_and_carry_no_private_state(claude, service):
    agent = claude.will([call("look")], "One.").agent(tool(lambda: "seen", name="look", safe=True))
    agent.chat("Look.")
    rows = stored(agent)
    assert "signed-state" not in str(rows) and len(rows) == 4
    other = service.will("Two.").agent().with_messages(rows)
    assert other.chat("Again.") == "Two." and other.messages[:4] == rows


def test_plain_rows_load_and_a_call_without_a_result_is_repaired():
    use = {"type": "tool_use", "id": "a", "name": "pay", "input": {}}
    rows = [("assistant", "Hello."), ("user", "Pay."), ("assistant", [use]), ("user", "And?")]
    agent, model = scripted("ok")
    agent.with_messages({"role": role, "content": content} for role, content in rows).chat("Well?")
    assert results(model) == [] and "may have had effects" in str(model.requests[0].messages[-2])


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ({"role": "system", "content": "x"}, "system prompt"),
        ({"role": "tool", "content": "x"}, "a row is"),
        ({"role": "user"}, "lacks 'content'"),
        ({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "z"}]}, "no call"),
        ({"role": "user", "content": "x", "version": 2}, "upgrade zsmith"),
        (None, "TypeError"),
    ],
)
def test_a_damaged_row_is_refused_by_name_and_changes_nothing(row, why):
    good = {"role": "user", "content": "x"}
    agent = Agent().with_messages([good])
    with pytest.raises(ConfigError, match=f"Row 1 .*{why}"):
        agent.with_messages([good, row])
    assert len(agent.messages) == 1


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


def test_context_reaches_tools_prompts_and_sub_agents_but_not_the_model():
    seen = []

    async def who(run: "RunContext[dict]", loud: bool = False):
        seen.append(run)

    child = Agent("child", lambda run: f"Serve {run.context['name']}.", tools=[who])
    agent, model = scripted(call("delegate_to_child", task="t"), call("who"), "a", "b")
    user = {"name": "user-1", "secret": "made-up"}
    agent.with_sub_agent(child).with_user(User("yes", "yes")).run("go", context=user)
    assert seen[0].context is user and seen[0].call_id == results(model, 2)[0]["tool_use_id"]
    assert model.requests[1].system == "Serve user-1." and "made-up" not in str(model.requests)
    assert list(model.requests[1].tools[0].schema["properties"]) == ["loud"]


def test_an_async_approval_can_hold_for_one_conversation(home):
    asked = []

    class Browser:
        tell = ask = None

        async def approve(self, request):
            asked.append(asyncio.get_running_loop())
            return "conversation"

    async def main():
        agent, _ = scripted(
            *[call("pay"), call("pay"), "ok"] * 2, tools=[tool(lambda: 1, name="pay")]
        )
        for _ in range(2):
            async with agent.with_user(Browser()).fork() as fork:
                assert [x.outcome for x in (await fork.arun("go")).calls] == ["success"] * 2
        assert asked == [asyncio.get_running_loop()] * 2

    asyncio.run(main())
    assert not list(home.rglob("app.properties"))


def test_a_result_says_who_answered_and_what_it_cost(chat):
    look = tool(lambda: "seen", name="look", safe=True)
    result = chat.will(call("look"), "done").agent(look).run("go")
    assert result.cost == pytest.approx(2 * (7 * 2.5 + 3 * 1.25 + 5 * 10) / 1e6)
    data = json.loads(json.dumps(pickle.loads(pickle.dumps(result)).to_dict()))
    assert (data["model"], data["calls"][0]["result"]) == ("gpt-4o", "seen") and data["duration"]
    assert data["usage"]["input_tokens"] == 20
    assert chat.will("x").agent(models_test_model="mine").run("go").cost is None
    priced = dict(models_test_model="mine", agent_budget_cost=1)
    with pytest.raises(ConfigError, match="needs the price of mine"):
        chat.agent(**priced).run("go")
    result = chat.will(call("look")).agent(look, llm_price="0,200000", **priced).run("go")
    assert (result.stop_reason, result.cost) == ("budget", 1)


def test_an_error_carries_its_run(chat):
    agent = chat.will(call("x"), Response("no", 400)).agent()
    [result] = agent.map(["go"])
    assert result.error.usage.output_tokens == 5 == result.usage.output_tokens
    assert result.error.run_id == result.run_id != ""


def test_the_log_can_go_to_logging_and_a_bug_can_raise(caplog, capsys):
    broken = tool(lambda: 1 / 0, name="broken", safe=True)
    with caplog.at_level(logging.INFO, "zsmith"):
        scripted(call("broken"), "ok", tools=[broken], log_sink="logging")[0].chat("go")
    assert "Traceback" in caplog.text and "end_turn" in caplog.text and not capsys.readouterr().err
    with pytest.raises(ZeroDivisionError):
        scripted(call("broken"), tools=[broken], tools_errors_raise=True)[0].chat("go")


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (300, 300),
        ("5m", 300),
        ("1h 30m", 5400),
        ("250ms", 0.25),
        (datetime.timedelta(minutes=5), 300),
    ],
)
def test_durations_as_people_write_them(value, seconds):
    assert zsmith.Config(given={"mcp.timeout": value}).duration("mcp.timeout") == seconds


def test_session_ids_as_people_have_them(home):
    ids = [12, uuid.UUID(int=1), "auth0|123", "auth0_123", "auth0/123", "../up", "Zoë", "x" * 300]
    for each in ids:
        with scripted("ok")[0].with_session(each) as agent:
            agent.chat(str(each))
    assert len(list((home / "zsmith/sessions").iterdir())) == len(ids)
    assert Agent().with_session("12").messages[0]["content"][0]["text"] == "12"


def test_a_prompt_file_that_overrides_the_code_is_named(work, capsys):
    write(work / "system.prompt", "From the file.")
    Agent()
    assert not capsys.readouterr().err
    Agent("a", "From the code."), Agent("b", "From the code.")
    assert capsys.readouterr().err.count("replaces the system prompt") == 1


def test_real_calls_can_be_forbidden_also_below(chat):
    child = Agent("child", config=chat.settings())
    agent, _ = scripted(call("delegate_to_child", task="t"), llm_forbid_real=True)
    with pytest.raises(ConfigError, match="child would call gpt-4o"):
        agent.with_sub_agent(child).with_user(User("yes")).chat("go")
    assert not chat.requests


def test_scripted_replies_may_be_data():
    agent, _ = scripted({"name": "Oslo", "people": 1}, [City("Oslo", 1)])
    assert agent.run("a", output_type=City).output == City("Oslo", 1)
    assert agent.run("b", output_type=list[City]).output == [City("Oslo", 1)]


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


def test_a_sub_agent_that_fails_says_what_it_had_done():
    model = ScriptedModel([call("pay"), ModelError("503.")])
    child = Agent("child", model=model, tools=[tool(lambda: 1, name="pay", safe=True)])
    agent, _ = scripted(call("delegate_to_child", task="t"), "ok")
    [made] = agent.with_sub_agent(child).with_user(User("yes")).run("go").calls
    assert made.result.endswith("it had run: pay.")


@pytest.mark.parametrize(
    "change",
    [lambda x: x.with_session("other"), lambda x: x.with_messages([]), Agent.clear_memory],
)
def test_an_approval_for_one_conversation_does_not_reach_the_next(change):
    agent, _ = scripted(*[call("pay"), "ok"] * 2, tools=[tool(lambda: 1, name="pay")])
    with agent.with_user(User("conversation", "no")).with_session("first"):
        assert agent.run("go").calls[0].outcome == "success"
        change(agent)
        assert agent.run("go").calls[0].outcome == "denied"


def test_an_async_user_of_two_agents_gets_one_question_at_a_time():
    steps = []

    def approve(request):
        raise AssertionError("only its wrapper is called")

    @functools.wraps(approve)
    async def wrapper(request):
        steps.append("asked")
        await asyncio.sleep(0.05)
        steps.append("answered")
        return True

    user = types.SimpleNamespace(tell=None, ask=None, approve=wrapper)
    agents = [scripted(call("pay"), "ok", tools=[tool(lambda: 1, name="pay")])[0] for _ in "ab"]

    async def main():
        await asyncio.gather(*(agent.with_user(user).arun("go") for agent in agents))

    asyncio.run(main())
    assert steps == ["asked", "answered"] * 2


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ({"type": "image", "source": {"type": "url", "url": "x"}}, "base64 data"),
        ({"type": "image_url", "image_url": {}}, "'image_url' is no type of block"),
    ],
)
def test_a_block_that_could_not_be_sent_is_refused_with_its_cause(block, cause):
    with pytest.raises(ConfigError, match=cause):
        scripted()[0].with_messages([{"role": "user", "content": [block]}])


def test_a_result_with_nan_is_ready_for_json():
    result = scripted("ok")[0].run("go")._replace(output={"mean": float("nan")})
    assert result.to_dict()["output"] == {"mean": "NaN"}


@pytest.mark.parametrize(("own", "sent"), [(None, "Speak French."), ("Be brief.", "Be brief.")])
def test_a_script_without_a_system_prompt_takes_one_from_its_options(own, sent):
    agent, model = scripted("ok", system=own)
    with pytest.raises(SystemExit):
        agent.main(["-Dagent.system.prompt=Speak French.", "hi"])
    assert model.requests[0].system == sent


def test_compaction_keeps_a_text_that_follows_a_large_result():
    use = {"type": "tool_use", "id": "c", "name": "t", "input": {}}
    large = {"type": "tool_result", "tool_use_id": "c", "content": "word " * 9000}
    contents = ["go", [use], [large, zsmith.text_block("And this.")]]
    rows = [{"role": r, "content": c} for r, c in zip(["user", "assistant", "user"], contents)]
    agent, _ = scripted("notes", "notes", llm_context_window=2000)
    agent.with_messages(rows).compact()
    cut, text = agent.messages[-1]["content"]
    assert len(cut["content"]) < 9000 and text["text"] == "And this."


def test_a_model_without_usage_has_each_message_estimated_once(monkeypatch):
    class Silent(zsmith.Model):
        def complete(self, request, scope):
            sizes.append(sum(estimate(message.content) for message in request.messages))
            more = len(sizes) < 50
            return zsmith.Reply(
                [zsmith.call_block(None, "look", {}) if more else zsmith.text_block("ok")]
            )

    sizes, estimated, estimate = [], [], zsmith.estimated_tokens
    monkeypatch.setattr(zsmith, "estimated_tokens", lambda x: estimated.append(x) or estimate(x))
    agent = Agent(model=Silent(), tools=[tool(lambda: "x" * 999, name="look", safe=True)])
    assert agent.run("go").usage.input_tokens == pytest.approx(sum(sizes), rel=0.02)
    assert sum(isinstance(x, list) for x in estimated) < 10 * 50
