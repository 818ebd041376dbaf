import asyncio
import datetime
import threading
import uuid
from dataclasses import dataclass

import pytest

import zsmith
from support import User, call, eventually, results, scripted, write
from zsmith import ConfigError, Message, ModelError, Reply, ScriptedModel, ToolError, Tools, tool

ADD = call("calculator", operation="add", a=1, b=2)


def safe(function, **options):
    return tool(function, name=options.pop("name", "work"), safe=True, **options)


def test_a_call_its_result_and_the_answer():
    agent, model = scripted(["Let me see.", ADD], "It is 3.", tools=[Tools.CALCULATOR])
    result = agent.run("1 + 2?")
    assert (result.text, result.stop_reason, result.error) == ("It is 3.", "end_turn", None)
    assert results(model)[0]["content"] == "3"
    assert uuid.UUID(result.run_id).version == 4 and result.usage.input_tokens > 0


def test_the_events_of_a_run_in_order_with_content_kept_out_of_meta():
    events = []
    agent, _ = scripted(call("work", text="MARK"), "MARK", tools=[safe(lambda text: text)])
    result = agent.with_listener(events.append).run("MARK")
    turn = ["turn_start", "model_call", "tool_start", "tool_end", "turn_end"]
    assert [e.kind for e in events] == [
        "run_start",
        *turn,
        "turn_start",
        "text",
        "model_call",
        "turn_end",
        "run_end",
    ]
    assert {e.run_id for e in events} == {result.run_id}
    assert "MARK" not in str([e.meta for e in events]) and events[4].text == "MARK"


def test_a_failing_listener_warns_once_and_fails_nothing(capsys):
    assert scripted("ok")[0].with_listener(lambda event: 1 / 0).chat("hi") == "ok"
    assert capsys.readouterr().err.count("ZeroDivisionError") == 1


def test_an_agent_that_a_listener_runs_does_not_report_to_it():
    summariser, model = scripted("summary", "again")
    scripted("ok")[0].with_listener(
        lambda e: e.kind == "run_end" and summariser.fork().chat("Sum up")
    ).chat("hi")
    assert len(model.requests) == 1


def test_an_approval_may_run_an_agent_that_talks_to_the_same_user():
    explainer, _ = scripted(
        call("user_message", message="It is harmless."), "", tools=[Tools.USER_MESSAGE]
    )
    user = User()
    user.approve = lambda _: explainer.chat("Explain") or "yes"
    agent, model = scripted(call("work"), "ok", tools=[tool(lambda: "ran", name="work")])
    agent.with_user(user).chat("hi")
    assert (results(model)[0]["content"], user.seen) == ("ran", ["[zsmith] It is harmless."])


def test_one_users_open_question_does_not_hold_up_another_user():
    both, answers = threading.Barrier(2, timeout=30), []

    def converse():
        user = User()
        user.ask = lambda _: answers.append(both.wait()) or "x"
        scripted(call("user_question", question="?"), "ok", tools=[Tools.USER_QUESTION])[
            0
        ].with_user(user).chat("hi")

    other = threading.Thread(target=converse)
    other.start(), converse(), other.join()
    assert sorted(answers) == [0, 1]


def test_an_async_listener_is_refused():
    async def later(_): ...

    pytest.raises(ConfigError, scripted()[0].with_listener, later)


def test_an_always_that_a_higher_layer_will_undo_says_so(capsys, at_the_terminal):
    agent, _ = scripted(
        call("work"), "ok", tools=[tool(lambda: 1, name="work")], tools_permissions_work="confirm"
    )
    at_the_terminal(User("always"))
    agent.chat("hi")
    assert "will win again" in capsys.readouterr().err


def test_only_the_opening_turn_of_a_conversation_is_forced():
    agent, model = scripted(ADD, "a", "b", "c", tools=[Tools.CALCULATOR])
    agent.chat("one"), agent.chat("two"), agent.clear_memory(), agent.chat("three")
    assert [r.tool_choice for r in model.requests] == ["any", "auto", "auto", "any"]
    for agent, model in (
        scripted("a"),
        scripted("a", tools=[Tools.CALCULATOR], llm_require_first_tool_call=False),
    ):
        agent.chat("hi")
        assert model.requests[0].tool_choice == "auto"


def test_act_sends_go_and_prints(capsys):
    agent, model = scripted("done")
    assert (agent.act(), model.requests[0].messages[0].text, capsys.readouterr().out) == (
        "done",
        "go",
        "done\n",
    )


def test_the_cap_on_iterations(capsys):
    agent, model = scripted(ADD, ADD, "fine", tools=[Tools.CALCULATOR], agent_max_iterations=2)
    assert agent.chat("loop") == "Max iterations reached"
    assert "agent.max.iterations" in capsys.readouterr().err and len(model.requests) == 2
    assert agent.chat("again") == "fine"


def test_a_fork_shares_the_definition_but_not_the_conversation():
    agent, model = scripted("a", "b", "c", tools=[Tools.CALCULATOR])
    with agent:
        (
            agent.chat("one"),
            agent.fork().with_tool(Tools.CURRENT_TIME).chat("two"),
            agent.chat("three"),
        )
    assert [(len(r.messages), len(r.tools)) for r in model.requests] == [(1, 1), (1, 2), (3, 1)]


def test_a_second_call_waits_for_the_first():
    agent, model = scripted(*[ADD, "ok"] * 8, tools=[Tools.CALCULATOR])
    threads = [threading.Thread(target=agent.chat, args=["hi"]) for _ in range(8)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert [len(r.messages) for r in model.requests] == list(range(1, 32, 2))


def test_an_agent_that_calls_itself_gets_an_error_not_a_deadlock():
    agent, model = scripted(call("work"), "ok", tools=[safe(lambda: agent.chat("inner"))])
    agent.chat("hi")
    assert "fork()" in results(model)[0]["content"]


@dataclass
class Row:
    n: int


async def count_up():
    yield 1


def refuse():
    raise ToolError("No stock.")


@pytest.mark.parametrize(
    ("function", "content", "is_error"),
    [
        (lambda: {"rows": [Row(1)], "é": {2}}, '{"rows": [{"n": 1}], "é": [2]}', False),
        (lambda: (n for n in (1, 2)), "[1, 2]", False),
        (
            lambda: {datetime.date(2026, 1, 2): zsmith.Approval("a", "t", {})},
            '{"2026-01-02": {"agent": "a", "tool": "t", "arguments": {}, "explicit": false, '
            '"call_id": "", "doubt": ""}}',
            False,
        ),
        (count_up, "[1]", False),
        (lambda: None, "Done.", False),
        (lambda: " ", "(no output)", False),
        (lambda: b"a\xfe", "a\ufffd", False),
        (lambda: "half \ud83d", "half \ufffd", False),
        (lambda: 1 / 0, "Error: ZeroDivisionError: division by zero", True),
        (refuse, "Error: No stock.", True),
    ],
)
def test_what_the_model_reads_of_a_result(function, content, is_error):
    agent, model = scripted(call("work"), "ok", tools=[safe(function)])
    agent.chat("hi")
    assert (results(model)[0]["content"], results(model)[0]["is_error"]) == (content, is_error)


def test_a_long_result_keeps_its_head_and_tail_and_is_whole_on_disk(home):
    agent, model = scripted(
        call("work"), "ok", tools=[safe(lambda: "head" + "x" * 99_992 + "tail")]
    )
    agent.chat("hi")
    text = results(model)[0]["content"]
    assert text.startswith("head") and text.endswith("tail")
    (kept,) = home.glob("zsmith/outputs/*")
    assert f"50,000 characters left out by tools.result.max.chars; the whole is in {kept}" in text
    assert len(kept.read_text()) == 100_000


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "ran"),
        ("  ", "ran"),
        ('"{}"', "ran"),
        ("[1]", "found a list"),
        ('{"text":"he', "cut off"),
        pytest.param("[" * 5000 + "]" * 5000, "100 levels", id="deep"),
    ],
)
def test_odd_arguments(arguments, expected):
    agent, model = scripted(
        {"name": "work", "arguments": arguments}, "ok", tools=[safe(lambda: "ran")]
    )
    assert agent.chat("hi") == "ok"
    assert (
        expected in results(model)[0]["content"]
        and model.requests[1].messages[1].content[0]["input"] == {}
    )


def test_an_unknown_tool_gets_the_valid_names():
    agent, model = scripted(call("nope"), "ok", tools=[Tools.CALCULATOR])
    agent.chat("hi")
    assert results(model)[0]["content"].endswith("The tools are: calculator.")


def test_calls_of_a_cut_reply_never_run_and_three_in_a_row_end_the_run():
    ran = []
    cut = Reply([zsmith.call_block("same", "work", {})], "max_tokens")
    agent, model = scripted(cut, cut, cut, "ok", tools=[safe(lambda: ran.append(1))])
    assert agent.run("hi").stop_reason == "max_tokens"
    assert not ran and "cut off" in results(model)[0]["content"] and agent.chat("again") == "ok"


def test_a_refused_reply_runs_nothing():
    agent, model = scripted(
        Reply([zsmith.call_block("a", "work", {})], "refusal", refusal="No."), "ok"
    )
    result = agent.run("bad")
    assert (result.stop_reason, str(result.error)) == (
        "refusal",
        "scripted declined to answer: No.",
    )
    assert agent.chat("good") == "ok" and len(model.requests[1].messages) == 1


def test_parallel_calls_overlap_and_never_cross_one_that_writes():
    together, log = threading.Barrier(3, timeout=30), []

    def read(n: int):
        together.wait()
        log.append("read")
        return n

    reads = [call("read", n=n) for n in range(6)]
    tools = [
        safe(read, name="read", parallel=True),
        safe(lambda: log.append(threading.current_thread())),
    ]
    agent, model = scripted([*reads[:3], call("work"), *reads[3:]], "ok", tools=tools)
    agent.chat("hi")
    assert [r["content"] for r in results(model)] == ["0", "1", "2", "Done.", "3", "4", "5"]
    assert log == ["read"] * 3 + [threading.current_thread()] + ["read"] * 3


def test_async_tools_share_one_loop_also_inside_a_running_one():
    loops = []

    async def work():
        loops.append(asyncio.get_running_loop())
        return "awaited"

    agent, model = scripted(call("work"), "a", call("work"), "b", tools=[safe(work)])

    async def notebook():
        return agent.chat("two")

    assert (agent.chat("one"), asyncio.run(notebook())) == ("a", "b")
    assert results(model)[0]["content"] == "awaited" and loops[0] is loops[1]


def test_an_async_tool_may_run_an_agent_that_has_async_tools():
    async def inner_tool():
        return "inner"

    inner, _ = scripted(call("work"), "nested", tools=[safe(inner_tool)])

    async def outer_tool():
        return inner.chat("hi")

    agent, model = scripted(call("work"), "ok", tools=[safe(outer_tool)])
    assert agent.chat("hi") == "ok" and results(model)[0]["content"] == "nested"


def test_after_ctrl_c_each_call_has_one_truthful_result():
    def work(n: int):
        if n == 2:
            raise KeyboardInterrupt
        return "real"

    agent, model = scripted([call("work", n=n) for n in (1, 2, 3)], "ok", tools=[safe(work)])
    with pytest.raises(KeyboardInterrupt):
        agent.chat("hi")
    assert agent.chat("next") == "ok"
    told = [block["content"] for block in model.requests[1].messages[2].content]
    assert told[0] == "real" and "may have had effects" in told[1] and told[2].startswith("Not run")


def test_cancel_leaves_stuck_parallel_tools_behind():
    started, release, events = threading.Barrier(3, timeout=30), threading.Event(), []
    stuck = safe(lambda: (started.wait(), release.wait(60)), parallel=True)
    agent, model = scripted([call("work")] * 2, "ok", tools=[stuck])
    threading.Thread(target=lambda: (started.wait(), agent.cancel())).start()
    assert agent.with_listener(events.append).run("hi").stop_reason == "cancelled"
    release.set()
    assert agent.chat("next") == "ok"
    assert [e.meta["outcome"] for e in events if e.kind == "tool_end"] == ["cancelled"] * 2
    assert all("Interrupted" in block["content"] for block in model.requests[1].messages[2].content)


def test_a_long_tool_can_notice_a_cancellation():
    def work():
        agent.cancel()
        eventually(zsmith.check_cancelled)

    agent, _ = scripted(call("work"), tools=[safe(work)])
    assert agent.run("hi").stop_reason == "cancelled"


def test_after_a_model_failure_the_next_message_works():
    agent, model = scripted(
        ModelError("down"), ADD, ModelError("down"), "ok", tools=[Tools.CALCULATOR]
    )
    for prompt in ("withdrawn", "kept"):
        with pytest.raises(ModelError):
            agent.chat(prompt)
    assert agent.chat("third") == "ok"
    assert [m.text for m in model.requests[-1].messages] == ["kept", "", "", "third"]


@pytest.mark.parametrize("prompt", ["", " \n", None])
def test_an_empty_prompt_is_refused(prompt):
    with pytest.raises(ConfigError, match="prompt"):
        scripted()[0].chat(prompt)


@pytest.mark.parametrize(
    ("settings", "is_safe", "answer", "runs"),
    [
        ({}, True, None, True),
        ({}, False, "yes", True),
        ({}, False, "no", False),
        ({}, False, "anything", False),
        ({"tools_permissions_default": "allow"}, False, None, True),
        ({"tools_permissions_default": "confirm"}, True, False, False),
        (
            {"tools_permissions_default": "allow", "tools_permissions_work": "Deny"},
            True,
            None,
            False,
        ),
    ],
)
def test_permissions(settings, is_safe, answer, runs):
    user = User(answer)
    agent, model = scripted(
        call("Work", n=1),
        "ok",
        tools=[tool(lambda n: "ran", name="Work", safe=is_safe)],
        **settings,
    )
    agent.with_user(user).chat("hi")
    assert (results(model)[0]["content"] == "ran") == runs
    assert [seen[:4] for seen in user.seen] == (
        [] if answer is None else [("zsmith", "Work", {"n": 1}, False)]
    )


@pytest.mark.parametrize(("answer", "level"), [("always", "allow"), ("never", "deny")])
def test_always_and_never_last(home, at_the_terminal, answer, level):
    path, risky = write(home / "bot/app.properties", "# mine\n"), tool(lambda: "ran", name="work")
    for user in (User(answer), User()):
        agent, model = scripted([call("work")] * 2, "ok", tools=[risky], name="bot")
        at_the_terminal(user)
        agent.chat("hi")
        assert [r["content"] == "ran" for r in results(model)] == [level == "allow"] * 2
    assert path.read_text() == f"# mine\ntools.permissions.work={level}\n"


def test_with_nobody_to_ask_the_key_is_named(capsys):
    agent, model = scripted(call("work"), "ok", tools=[tool(lambda: "ran", name="work")])
    agent.chat("hi")
    assert "tools.permissions.work=allow" in results(model)[0]["content"]
    assert "tools.permissions.work=allow" in capsys.readouterr().err


def test_a_token_budget_ends_the_run_and_the_agent_goes_on():
    costly = Reply([zsmith.call_block("a", "work", {})], usage=zsmith.Usage(60, 10))
    ran = []
    agent, _ = scripted(
        costly, costly, "ok", tools=[safe(lambda: ran.append(1))], agent_budget_tokens=100
    )
    assert (agent.run("hi").stop_reason, ran, agent.chat("next")) == ("budget", [1], "ok")


def test_a_time_budget_interrupts_a_tool_and_leaves_no_timer():
    async def work():
        await asyncio.sleep(100)

    agent, _ = scripted(call("work"), "ok", tools=[safe(work)], agent_budget_duration="PT0.5S")
    assert (agent.run("hi").stop_reason, agent.chat("next")) == ("budget", "ok")
    eventually(lambda: not any(isinstance(t, threading.Timer) for t in threading.enumerate()))


CALL = zsmith.call_block("a", "work", {})
HELLO = Message("user", [zsmith.text_block("hi")])


@pytest.mark.parametrize(
    "history",
    [
        [],
        [Message("user", [])],
        [Message("user", [zsmith.text_block(" ")])],
        [Message("user", [{"type": "text", "text": "\ud83d"}])],
        [HELLO, Message("assistant", [CALL])],
        [HELLO, Message("assistant", [CALL]), HELLO],
        [HELLO, Message("user", [zsmith.result_block(CALL, "stray")])],
    ],
)
def test_the_scripted_model_rejects_what_a_service_would(history):
    conversation = zsmith.conversation_of(zsmith.Agent())
    with conversation.scope() as scope, pytest.raises(ModelError, match="would reject"):
        ScriptedModel(["ok"]).complete(zsmith.Request("", history), scope)


def test_a_word_that_is_no_flag_is_an_error_and_not_the_default():
    def work(force: bool = False):
        return "ran"

    agent, model = scripted(call("work", force="maybe"), "ok", tools=[tool(work, safe=True)])
    assert agent.chat("hi") == "ok"
    assert results(model)[0]["is_error"] and "expected boolean" in results(model)[0]["content"]


def test_a_tool_judges_a_call_by_its_checked_arguments():
    class Erase(zsmith.Tool):
        name = "erase"

        def execute(self, dry_run: bool):
            return "ran"

        def risk(self, arguments):
            return "safe" if arguments["dry_run"] else "risky"

    calls = [call("erase", dry_run="true"), call("erase", dry_run="false")]
    agent, model = scripted(calls, "ok", tools=[Erase()])
    agent.chat("hi")
    assert [result["is_error"] for result in results(model)] == [False, True]
