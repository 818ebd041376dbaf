import pytest

import zsmith
from support import User, call, scripted
from zsmith import Agent, ConfigError, Model, ModelError, Reply, Usage, tool

QUIET = {"log.sink": "none"}


def test_real_calls_can_be_forbidden_also_below(chat):
    child = Agent("child", config=chat.settings())
    agent, _ = scripted(call("delegate_to_child", task="t"), llm_forbid_real=True)
    with pytest.raises(ConfigError, match="child would call gpt-4o"):
        agent.with_sub_agent(child).with_user(User("yes")).chat("go")
    assert not chat.requests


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


def test_a_count_that_a_provider_lacks_is_zero():
    reply = Reply([{"type": "text", "text": "Hi"}], "tool_use", Usage(None, 5))
    model = type("Mine", (Model,), {"complete": lambda *_: reply})()
    assert Agent(model=model, config=QUIET).run("hi")[3:5] == (Usage(0, 5), "end_turn")
