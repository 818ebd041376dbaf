import asyncio
import threading

import pytest

import zsmith
from support import User, call, eventually, results, scripted
from zsmith import Agent, ModelError, conversation_of, tool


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


def test_a_front_end_cancels_its_own_run_and_hears_only_that():
    agent, _ = scripted("One.", "Two.")
    conversation = zsmith.conversation_of(agent)
    heard = []
    stopped = zsmith.CancelToken()
    stopped.cancel()
    assert conversation.ask("a", zsmith.Control(stopped)).stop_warning() == "The run was cancelled."
    result = conversation.ask("b", zsmith.Control(zsmith.CancelToken(), heard.append))
    assert (result.text, result.stop_warning(), agent.chat("c")) == ("One.", "", "Two.")
    assert [event.text for event in heard if event.kind == "text"] == ["One."]


def test_a_front_ends_call_is_checked_and_needs_its_permission():
    def pay(amount: int) -> str:
        return f"paid {amount}"

    agent, model = scripted(tools=[pay])
    conversation = zsmith.conversation_of(agent.with_user(User("yes", "no")))
    control = zsmith.Control(zsmith.CancelToken())
    assert conversation.call_tool("pay", {"amount": "3"}, control) == "paid 3"
    for name, amount, problem in (
        ("pay", 4, "(?i)denied|declined"),
        ("pay", "x", "amount"),
        ("no", 1, "pay"),
    ):
        with pytest.raises(zsmith.ToolError, match=problem):
            conversation.call_tool(name, {"amount": amount}, control)
    assert not model.requests and not agent.messages
