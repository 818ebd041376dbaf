import pytest

from support import call
from zsmith import ModelError, RecordedModel, tool


def test_a_recording_replays_without_the_model_and_notices_a_change(chat):
    def run(prompt, **settings):
        look = tool(lambda: "seen", name="look", safe=True)
        agent = chat.agent(look, **settings).with_model(RecordedModel("r.jsonl"))
        return agent.run(prompt)

    chat.will(call("look"), "done")
    recorded, replayed = run("go"), run("go", llm_forbid_real=True)
    assert (replayed.text, replayed.usage) == ("done", recorded.usage) and len(chat.requests) == 2
    with pytest.raises(ModelError, match=r"\"stop\".* where the recording has .*\"go\""):
        run("stop")


def test_a_replay_costs_what_the_run_did_and_ends_at_the_same_budget(chat):
    def run():
        look = tool(lambda: "seen", name="look", safe=True)
        agent = chat.agent(look, agent_budget_cost=0.000001)
        return agent.with_model(RecordedModel("r.jsonl")).run("go")

    chat.will(call("look"))
    recorded, replayed = run(), run()
    assert replayed.cost == recorded.cost > 0
    assert replayed.stop_reason == recorded.stop_reason != "end_turn" and len(chat.requests) == 1


def test_a_replay_fails_for_another_model(chat):
    def answer(model):
        return chat.agent().with_model(RecordedModel("r.jsonl", model)).chat("go")

    chat.will("done")
    assert answer("@test:gpt-4o") == answer("openai:gpt-4o") == answer(None) == "done"
    with pytest.raises(ModelError, match="recorded with gpt-4o, and not with gpt-5"):
        answer("@test:gpt-5")
