from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Literal, TypedDict

import pytest

from support import call, scripted
from zsmith import ConfigError, ModelError, OutputError, Tools


@dataclass
class City:
    name: str
    people: int = 0

    def __post_init__(self):
        if self.people < 0:
            raise ValueError("people cannot be negative")


class Counts(TypedDict):
    words: dict[str, int]


@pytest.mark.parametrize(
    ("hint", "text", "expected"),
    [
        (City, '{"name": "Oslo", "people": null}', City("Oslo")),
        (City, 'Here [1]:\n```json\n{"name": "Oslo", "people": "7"}\n```', City("Oslo", 7)),
        (City, 'It is {"name": "Oslo"}.', City("Oslo")),
        (list[City], '{"items": [{"name": "Oslo"}]}', [City("Oslo")]),
        (list[City], 'Here: [{"name": "Oslo"}]', [City("Oslo")]),
        (Counts, '{"words": {"a": 1}}', {"words": {"a": 1}}),
        (Literal["yes", "no"], '{"value": "no"}', "no"),
        (int, "42", 42),
    ],
)
def test_the_answer_comes_as_its_type(hint, text, expected):
    assert scripted(text)[0].run("hi", output_type=hint).output == expected


def test_invalid_output_goes_back_with_its_error_twice_at_most():
    wrong = ["no idea", '{"name": "Oslo", "people": -1}']
    agent, model = scripted(*wrong, '{"name": "Oslo"}', *wrong, "{}", "plain")
    assert agent.run("hi", output_type=City).output == City("Oslo")
    assert "not valid JSON" in model.requests[1].messages[-1].text
    assert "cannot be negative" in model.requests[2].messages[-1].text
    with pytest.raises(OutputError, match="3 tries: missing required name"):
        agent.run("hi", output_type=City)
    assert agent.chat("hi") == "plain"


def test_a_pydantic_model_checks_its_own_fields(service):
    pydantic = pytest.importorskip("pydantic")

    inner = pydantic.create_model("Inner", n=(int, pydantic.Field(gt=0)))
    outer = pydantic.create_model("Outer", parts=(list[inner], ...))
    service.will('{"parts": [{"n": 0}]}', '{"parts": [{"n": 2}]}')
    assert service.agent().run("hi", output_type=outer).output == outer(parts=[inner(n=2)])


SCHEMA_FIELDS = {
    "anthropic": lambda body: body["output_config"]["format"]["schema"],
    "openai-chat": lambda body: body["response_format"]["json_schema"]["schema"],
    "openai-responses": lambda body: body["text"]["format"]["schema"],
    "gemini": lambda body: body["generationConfig"]["responseJsonSchema"],
    "ollama": lambda body: body["format"],
}


def test_each_wire_gets_the_schema_beside_tools_and_no_forced_call(service):
    service.will(call("current_time"), "Oslo, I think.", '{"items": [{"name": "Oslo"}]}')
    assert service.agent(Tools.CURRENT_TIME).run("hi", output_type=list[City]).output == [
        City("Oslo")
    ]
    first = service.requests[0].json
    assert first["tools"] and not {"tool_choice", "toolConfig"} & first.keys()
    # Ollama's schema silences tools, so there it comes only with the correction.
    assert "format" not in first if service.wire == "ollama" else SCHEMA_FIELDS[service.wire](first)
    city = SCHEMA_FIELDS[service.wire](service.sent)["properties"]["items"]["items"]
    assert city["required"] == (["name", "people"] if "openai" in service.wire else ["name"])


def test_a_schema_with_open_keys_is_not_sent_as_strict(chat, claude):
    for service in (chat, claude):
        service.will(json.dumps({"words": {}})).agent().run("hi", output_type=Counts)
    assert chat.sent["response_format"]["json_schema"]["strict"] is False
    assert "output_config" not in claude.sent and "additionalProperties" in str(
        claude.sent["messages"]
    )


def test_a_type_without_a_json_form_fails_before_the_request():
    with pytest.raises(ConfigError, match="output_type: complex has no JSON form"):
        scripted()[0].run("hi", output_type=complex)


@pytest.mark.parametrize("ending", [[ModelError("down")], ["still bad", "worse"]])
def test_the_corrections_of_a_failed_typed_run_are_withdrawn(ending):
    agent, _ = scripted("bad", *ending)
    with agent.with_session("s"), pytest.raises(ModelError):
        agent.run("A city?", output_type=City)
    later, model = scripted("Hello.")
    later.with_session("s").chat("Hello?")
    assert [message.text[:6] for message in model.requests[0].messages] == [
        "A city",
        "bad",
        "Hello?",
    ]


@pytest.mark.parametrize(
    "prose",
    ["According to [1], they are 2 and 3.", "It failed: scores[0] is gone.", "I got [] back"],
)
def test_brackets_within_a_sentence_are_no_answer(prose):
    assert scripted(prose, "These:\n[2, 3]")[0].run("hi", output_type=list[int]).output == [2, 3]
