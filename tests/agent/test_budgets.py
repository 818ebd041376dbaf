"""Limits, budgets and cost belong to the whole run, across pauses and cut streams."""

import json
import time

import pytest

from support import call, scripted
from support.replies import reply
from support.server import DROP, Response
from zsmith import Agent, Model, NetworkError, Reply, Usage

A_DOLLAR_A_CALL = {"llm.price": "1,0"}


def pay() -> str:
    return "paid"


class Spender(Model):
    """Calls its first tool for ever, at a million tokens a reply."""

    def __init__(self, seconds=0):
        self.calls = 0
        self.seconds = seconds

    def complete(self, request, scope):
        self.calls += 1
        time.sleep(self.seconds)
        name = request.tools[0].name
        arguments = {} if name == "pay" else {"task": "Pay."}
        return Reply([{"type": "tool_use", "name": name, "input": arguments}], usage=Usage(10**6))


def resumed_to_its_end(agent):
    """Approve each pause in a new conversation, as another process would."""
    result = agent.run("Pay.")
    for _ in range(10):
        if result.stop_reason != "paused":
            break
        agent = agent.fork().with_messages(json.loads(json.dumps(agent.messages)))
        result = agent.resume({each.call_id: True for each in agent.pending})
    return result


@pytest.mark.parametrize(
    ("limit", "reason", "calls"),
    [
        ({"agent.budget.cost": 1.5}, "budget", 2),
        ({"agent.budget.tokens": 2_500_000}, "budget", 3),
        ({"agent.max.iterations": 4}, "max_iterations", 4),
    ],
)
def test_a_limit_holds_across_pauses(limit, reason, calls):
    model = Spender()
    agent = Agent(model=model, tools=[pay], config={**A_DOLLAR_A_CALL, **limit})
    result = resumed_to_its_end(agent.with_deferred_approval())
    assert (result.stop_reason, model.calls) == (reason, calls)
    assert (result.cost, result.usage.input_tokens) == (calls, calls * 10**6)


def test_the_time_limit_holds_across_pauses():
    agent = Agent(model=Spender(0.1), tools=[pay], config={"agent.budget.duration": 0.35})
    assert resumed_to_its_end(agent.with_deferred_approval()).stop_reason == "budget"


def test_a_paused_sub_agent_is_counted_once_and_keeps_its_own_limit():
    model = Spender()
    helper = Agent("helper", tools=[pay], config=A_DOLLAR_A_CALL, max_iterations=3)
    config = {**A_DOLLAR_A_CALL, "tools.permissions.delegate_to_helper": "allow"}
    agent = Agent(model=model, config=config, max_iterations=1).with_sub_agent(helper)
    result = resumed_to_its_end(agent.with_deferred_approval())
    assert (result.stop_reason, model.calls, result.cost) == ("max_iterations", 4, 4)


def test_a_session_keeps_what_was_spent():
    def opened(*replies):
        agent, _ = scripted(*replies, tools=[pay])
        return agent.with_deferred_approval().with_session("s")

    with opened(call("pay")) as agent:
        paused = agent.run("Pay.")
    with opened("Done.") as agent:
        events = []
        agent.with_listener(events.append)
        result = agent.resume({paused.pending[0].call_id: True})
    assert result.usage == paused.usage + events[-1].meta["usage"]


def cut_after_usage():
    """Claude's stream up to its first event, which reports ten tokens in and one out."""
    whole = reply("anthropic", "Never said.")
    return Response((whole.body[0], DROP), content_type="text/event-stream")


def test_streams_that_are_cut_are_counted(claude, pauses):
    agent = claude.will(*[cut_after_usage()] * 3).agent(llm_price="1000000,0,1000000")
    with pytest.raises(NetworkError) as failure:
        agent.run("Hi.")
    assert failure.value.usage == Usage(30, 3, 9)
    assert failure.value.cost == 30


def test_cut_streams_end_at_the_budget(claude, pauses):
    claude.will(*[cut_after_usage()] * 6)
    agent = claude.agent(http_retry_attempts=6, agent_budget_tokens=20)
    assert (agent.run("Hi.").stop_reason, len(claude.requests)) == ("budget", 2)


def test_a_failed_row_of_a_map_has_its_cost(claude, pauses):
    agent = claude.will(*[cut_after_usage()] * 3).agent(llm_price="1000000,0,1000000")
    assert agent.map(["Hi."])[0].cost == 30
