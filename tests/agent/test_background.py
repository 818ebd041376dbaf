import asyncio
import threading

import pytest

from support import call, scripted
from support.replies import reply
from support.server import STALL
from zsmith import ModelError, Tools, tool


def test_stream_gives_text_before_the_reply_has_ended(service):
    seen, slow = threading.Event(), reply(service.wire, "Hello there")
    slow.body = (*slow.body[:-2], lambda: seen.wait(60), *slow.body[-2:])
    service.will(call("current_time"), slow)
    events, stream = [], service.agent(Tools.CURRENT_TIME, http_idle_timeout="PT30S").stream("hi")
    for event in stream:
        events.append(event)
        if event.kind == "text":
            seen.set()
    assert (
        "".join(e.text for e in events if e.kind == "text") == stream.result.text == "Hello there"
    )
    assert "".join(e.text for e in events if e.kind == "reasoning") == "hmmhmm"
    assert {"tool_start", "tool_end"} < {e.kind for e in events} and events[-1].kind == "run_end"


def test_leaving_a_stream_cancels_its_request(chat):
    agent = chat.will(STALL, "next").agent()
    stream = agent.stream("hi")
    for _ in stream:
        assert chat.stalled.wait(30)
        break
    assert chat.hung_up.wait(30) and agent.chat("again") == "next"


def test_a_stream_raises_the_runs_error_after_its_events():
    kinds = []
    with pytest.raises(ModelError, match="down"):
        kinds.extend(event.kind for event in scripted(ModelError("down"))[0].stream("hi"))
    assert kinds[-1] == "run_end"


def test_a_stream_can_be_awaited():
    async def main():
        stream = scripted("hello")[0].stream("hi")
        texts = [event.text async for event in stream if event.kind == "text"]
        return texts + [event async for event in stream] + list(stream), stream.result.text

    assert asyncio.run(main()) == (["hello"], "hello")


def test_arun_leaves_the_loop_free_and_runs_async_tools_on_it():
    async def main():
        signal = asyncio.Event()

        async def wait():
            await signal.wait()
            return asyncio.get_running_loop() is loop

        loop = asyncio.get_running_loop()
        agent, _ = scripted(
            call("wait"),
            lambda r: r.messages[-1].content[0]["content"],
            tools=[tool(wait, safe=True)],
        )
        loop.call_later(0.05, signal.set)
        return await agent.arun("hi")

    assert asyncio.run(main()).text == "true"


def test_cancelling_arun_stops_the_request(chat):
    async def main():
        task = asyncio.ensure_future(agent.arun("hi"))
        await asyncio.to_thread(chat.stalled.wait, 30)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await agent.arun("again")

    agent = chat.will(STALL, "next").agent()
    assert asyncio.run(main()).text == "next" and chat.hung_up.wait(30)


def test_cancelling_arun_stops_the_tool_and_those_after_it():
    log = []

    async def main():
        async def work():
            task.cancel()
            try:
                await asyncio.sleep(100)
            finally:
                await asyncio.sleep(0.01)
                log.append("stopped")

        agent, _ = scripted([call("work")] * 2, "next", tools=[tool(work, safe=True)])
        task = asyncio.ensure_future(agent.arun("hi"))
        await asyncio.wait([task])
        return task.cancelled(), (await agent.arun("again")).text, list(log)

    assert asyncio.run(main()) == (True, "next", ["stopped"])
