import json
import pickle

import pytest

import zsmith
from support import call, scripted
from support.server import Response
from zsmith import ConfigError, tool


def test_tables_and_arrays_reach_the_model_whole():
    pandas = pytest.importorskip("pandas")
    numpy = pytest.importorskip("numpy")
    frame = pandas.DataFrame({"city": ["Oslo", "Rome"] * 50, "sum": range(100)})
    totals = frame.groupby("city")["sum"].sum()
    day = numpy.array(["2026-01-02"], "datetime64[ns]")
    values = frame, totals, numpy.arange(2000), {"n": numpy.int64(3)}, day
    texts = [zsmith.split_result(value)[0] for value in values]
    assert texts[0].startswith("city,sum\nOslo,0\n") and texts[0].count("\n") == 101
    assert texts[1:4] == ["city,sum\nOslo,2450\nRome,2500\n", str(list(range(2000))), '{"n": 3}']
    assert "2026-01-02" in texts[4]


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


def test_a_result_with_nan_is_ready_for_json():
    result = scripted("ok")[0].run("go")._replace(output={"mean": float("nan")})
    assert result.to_dict()["output"] == {"mean": "NaN"}
