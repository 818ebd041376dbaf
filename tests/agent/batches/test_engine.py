"""What every kind of batch gets from the one engine."""

import _thread
from typing import Literal

import pytest

from support import scripted
from zsmith import AuthError, OutputError, Price, Reply, Usage, text_block


def test_a_bare_choice_is_accepted():
    agent, _ = scripted("Billing.")
    assert agent.run("Topic?", output_type=Literal["billing", "bug"]).output == "billing"


def test_a_refused_key_stops_the_batch():
    agent, model = scripted(*[AuthError("The key was refused.") for _ in range(300)])
    results = agent.map(["go"] * 300)
    assert len(model.requests) <= 8
    assert [type(result.error) for result in results] == [AuthError] * 300


def test_the_budget_holds_for_the_whole_batch():
    reply = Reply([text_block("ok")], usage=Usage(1000, 0))
    agent, model = scripted(*[reply] * 300, batch_budget_cost=0.055)
    model.price = Price(10, 10, 10, 10)
    results = agent.map(["go"] * 300)
    assert [result.stop_reason for result in results] == ["end_turn"] * 5 + ["budget"] * 295
    assert len(model.requests) == 5


def test_an_answer_that_fails_its_type_is_kept():
    agent, _ = scripted(*["about twelve"] * 5)
    [result] = agent.map(["How many?"], output_type=int)
    assert isinstance(result.error, OutputError) and result.text == "about twelve"


def test_ctrl_c_keeps_the_results_so_far():
    def interrupt(_):
        _thread.interrupt_main()
        return "ok"

    agent, _ = scripted(*["ok"] * 20, interrupt, *["ok"] * 2000, agent_map_parallel=1)
    with pytest.raises(KeyboardInterrupt) as caught:
        agent.map(["go"] * 2000)
    reasons = [result.stop_reason for result in caught.value.results]
    assert reasons[:18] == ["end_turn"] * 18 and (len(reasons), reasons[-1]) == (2000, "cancelled")
