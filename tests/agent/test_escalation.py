"""`agent.escalate`: a second model takes over a run that is stuck or in doubt."""

import pytest

from support import call, write
from support.server import Response
from support.service import Service
from support.small import FIND, STATUS, Desk, close, judged
from zsmith import Agent, ScriptedModel, ZsmithError, tool


@pytest.fixture
def second():
    answers = {"wish": "action", "need": "A", "state": "ok", "effect": "write", "times": "2"}
    with judged(Service("openai-chat"), claim="unable", count="one", **answers) as service:
        yield service


def escalating(service):
    settings = service.settings()
    return {"agent.escalate": settings.pop("model"), **settings}


def test_a_run_without_doubts_stays_with_the_first_model(second):
    desk = Desk()
    desk.settings = escalating(second)
    result = desk.run("Find it.", FIND, "T-4410.")
    assert (result.model, desk.streamed, second.requests) == ("scripted", "T-4410.", [])


def test_a_doubted_answer_is_dropped_and_no_action_is_repeated(second):
    second.will(close("T-4410"), "It is closed.")
    desk = Desk()
    desk.settings = escalating(second)
    result = desk.run("Close T-4410.", close("T-4410"), "Closed 55 tickets.")
    assert (result.text, result.doubts, desk.streamed) == ("It is closed.", (), "It is closed.")
    assert (desk.ran, desk.rules) == (["closed T-4410"], ["escalate"])
    assert "Not run again" in result.calls[1].result
    assert result.model != "scripted"
    assert "55 tickets" not in str(desk.agent.messages)


def test_a_doubted_action_goes_to_the_second_model_before_the_user(second):
    second.will("I need its number.")
    desk = Desk()
    desk.settings = escalating(second)
    result = desk.run("Close it.", *[close("T-1234")] * 2)
    assert (result.text, desk.ran, desk.user.seen) == ("I need its number.", [], [])


def test_the_next_run_starts_with_the_first_model_again(second):
    second.will("It is fine.")
    desk = Desk("fine")
    desk.settings = escalating(second)
    agent = desk.make_agent(STATUS, "It is 99.", "Hello.")
    assert [agent.run(prompt).text for prompt in ("Status?", "Hi")] == ["It is fine.", "Hello."]


def test_a_model_that_is_not_guided_hands_over_when_it_cannot_end_its_run(second):
    second.will(call("submit", answer="Lima"), '{"value": 7}')
    agent = Agent(model=ScriptedModel(["Lima."] * 4), config=escalating(second))
    agent.with_final_tool(tool(lambda answer: answer, name="submit", safe=True))
    assert agent.run("Capital?").output == "Lima"
    agent = Agent(model=ScriptedModel(["Seven."] * 3), config=escalating(second))
    assert agent.run("3 + 4?", output_type=int).output == 7


def test_if_the_second_model_is_down_the_first_ones_result_stands(second):
    desk = Desk("fine")
    desk.settings = {**escalating(second), "http.retry.attempts": 1}
    second.will(Response({"error": {"message": "down"}}, 503))
    result = desk.run("Status?", STATUS, "It is 99.")
    assert (result.text, len(result.doubts), desk.streamed) == ("It is 99.", 1, "It is 99.")
    assert [event.meta["topic"] for event in desk.events if event.kind == "notice"] == [
        "not_escalated"
    ]


def test_a_second_model_without_a_key_fails_before_anything_runs():
    desk = Desk()
    desk.settings = {"agent.escalate": "anthropic:sonnet"}
    with pytest.raises(ZsmithError, match="no API key"):
        desk.run("Close T-4410.", close("T-4410"), "Closed.")
    assert desk.ran == []


def test_a_cloned_folder_cannot_name_the_second_model(work, capsys):
    write(work / "app.properties", "agent.escalate=anthropic:sonnet\n")
    assert Agent(model=ScriptedModel(["Hi."])).chat("Hello") == "Hi."
    assert "agent.escalate" in capsys.readouterr().err
