"""Services that refuse, abort or garble, each in its own words."""

import contextlib
import json
import random

import pytest

import zsmith
from support import PNG, call
from support.replies import chunk, reply, sse
from support.server import DROP, Response
from support.service import WIRES, Service
from zsmith import Agent, ContextOverflowError, ModelError, tool

TEXT = {"type": "string"}
FOREIGN_SCHEMAS = {
    "any of at the root": {
        "anyOf": [{"properties": {"a": TEXT}, "required": ["a"]}, {"$ref": "#/$defs/B"}],
        "$defs": {"B": {"properties": {"b": TEXT}, "required": ["b"]}},
    },
    "one of beside properties": {"properties": {"a": TEXT}, "oneOf": [{"required": ["a"]}]},
    "no items": {"properties": {"a": TEXT, "b": {"anyOf": [{"type": "array"}, TEXT]}}},
    "old tuple": {"properties": {"a": TEXT, "b": {"type": "array", "items": [TEXT]}}},
    "reference to a property": {"properties": {"a": TEXT, "b": {"$ref": "#/properties/a"}}},
    "reference to nothing": {"properties": {"a": TEXT, "b": {"$ref": "#/$defs/Gone"}}},
    "reference to itself": {"properties": {"a": TEXT, "b": {"$ref": "#"}}},
    "reference with siblings": {
        "properties": {"a": {"$ref": "#/$defs/A", "title": "A"}},
        "$defs": {"A": TEXT},
    },
    "list of types": {"properties": {"a": TEXT, "b": {"type": ["null", "array"]}}},
    "required, but not defined": {"properties": {"a": TEXT, "b": {"required": ["type"]}}},
    "required as a flag": {"properties": {"a": TEXT, "b": {"type": "object", "required": True}}},
    "empty list for an object": {"properties": {"a": TEXT, "b": {"properties": []}}},
    "true for a schema": {"properties": {"a": TEXT, "b": True}},
    "odd name": {"properties": {"a": TEXT, "filter[name]": TEXT}},
}
OVERFLOWS = {
    "Invalid request: Your request exceeded model token limit: 8192": 8192,
    "The input (9000 tokens) is longer than the model's context length (8192 tokens).": 8192,
    "`inputs` tokens + `max_new_tokens` must be <= 8193. Given: 9000 `inputs` tokens": 8193,
    "Range of input length should be [1, 8192]": 8192,
    "Prompt exceeds max length": 0,
    "invalid params, context window exceeds limit (2013)": 0,
    "prompt token count of 9000 exceeds the limit of 8192": 8192,
    "litellm.ContextWindowExceededError: try again with less": 0,
    "Prompt tokens (9000) exceeds context size (8192)": 0,
    "Prompt contains 9000 tokens, too large for model with 8192 maximum context length": 8192,
}


def refusal(message, status=400, **more):
    return Response({"error": {"message": message, **more}}, status)


def enforcing(service, complaint):
    """Have a service refuse each request for which `complaint(body)` has words."""
    answer = service.answer

    def checked(request):
        words = complaint(request.json)
        return refusal(words) if words else answer(request)

    service.answer = checked
    return service


@tool(safe=True)
def look():
    return ["A dot.", PNG]


@pytest.mark.parametrize("kind", FOREIGN_SCHEMAS)
def test_a_foreign_schema_fits_every_wire_and_still_checks(service, kind):
    seen = []
    schema = FOREIGN_SCHEMAS[kind]
    foreign = tool(lambda **given: seen.append(given), name="it", schema=schema, safe=True)
    service.will(call("it", a=[]), call("it", a="x"), "done")
    assert service.agent(foreign).chat("go") == "done"
    assert seen == [{"a": "x"}] and len(service.requests) == 3
    assert kind != "odd name" or b"filter[name]" in service.requests[0].raw


@pytest.mark.parametrize(
    "failure",
    [
        sse({"error": {"code": "server_is_overloaded", "message": "Later."}}),
        sse({"error": {"type": "too_many_requests", "message": "Later."}}),
        sse(chunk("stop", content="")),
        sse(chunk("stop", reasoning="only thoughts")),
        sse(chunk("insufficient_system_resource")),
        sse(chunk("MALFORMED_RESPONSE")),
        sse(chunk("abort")),
    ],
)
def test_a_reply_that_is_no_answer_is_retried_and_then_an_error(chat, pauses, failure):
    assert chat.will(failure, "done").agent().chat("go") == "done"
    agent = chat.will(*[failure] * 3).agent()
    with pytest.raises(ModelError):
        agent.chat("go")
    assert not zsmith.conversation_of(agent).history.messages


def test_emptiness_counts_on_every_wire_unless_the_model_has_spoken(service, pauses):
    assert service.will("", "done").agent().chat("go") == "done"
    assert service.will(["Bye.", call("look")], "").agent(look).run("go").stop_reason == "end_turn"
    assert len(service.requests) == 4


@pytest.mark.parametrize("words", OVERFLOWS)
def test_an_overflow_is_known_in_each_wording(chat, words):
    chat.answer = lambda _: refusal(words)
    with pytest.raises(ContextOverflowError) as raised:
        chat.agent().chat("go")
    assert raised.value.limit == OVERFLOWS[words]


@pytest.mark.parametrize("is_the_cause", [True, False])
def test_an_unknown_wording_is_judged_by_the_size_and_by_trying(chat, is_the_cause):
    agent = chat.will(*["word " * 800] * 4, *["Short."] * 20).agent()
    for _ in range(4):
        agent.chat("more")
    most = len(chat.requests[-1].raw)

    def complaint(body):
        is_refused = len(json.dumps(body)) > most if is_the_cause else "last" in str(body)
        return is_refused and "E77: payload over the limit"

    enforcing(chat, complaint)
    history = zsmith.conversation_of(agent).history
    if is_the_cause:
        assert agent.run("last").stop_reason == "end_turn" and len(history.messages) < 8
    else:
        with pytest.raises(ModelError, match="E77"):
            agent.run("last")
        assert [len(message.text) for message in history.messages] == [4, 4000] * 4


def fragment(index, call_id=None, name=None, arguments=""):
    function = {"name": name, "arguments": arguments}
    return chunk(tool_calls=[{"index": index, "id": call_id, "function": function}])


@pytest.mark.parametrize(
    "fragments",
    [
        [(0, "a", "note", '{"x"'), (0, "b", None, ":1}")],
        [(0, "a", "note", ""), (0, "b", "note", '{"x"'), (0, "c", "note", ":1}")],
        [(0, "a", "note", '{"x":1}'), (1, "a", "note", '{"x":1}')],
        [(0, "a", "note", '{"x"'), (1, "a", "note", '{"x":1}')],
        [(2, "a", "note", ""), (1, None, None, '{"x":1}')],
        [(0, "a", "note", '{"x":1}'), (0, None, None, '{"x":1}')],
        [(0, "a", "note", '{"x":1}'), (0, None, "note", '{"x":1}')],
        [(0, "a", "note", '{"'), (0, None, None, '{"x"'), (0, None, None, '{"x":1}')],
        [(0, "a", "note", "{}"), (0, None, None, '{"x"'), (0, None, None, ":1}")],
        [(0, "a", "no", ""), (0, None, "te", '{"x":1}')],
    ],
)
def test_a_streams_fragments_make_one_call(chat, fragments):
    seen = []
    note = tool(lambda x: seen.append(x), name="note", safe=True)
    chat.will(sse(*(fragment(*parts) for parts in fragments), chunk("tool_calls")), "done")
    assert chat.agent(note).chat("go") == "done" and seen == [1]
    assert len(chat.sent["messages"][2]["tool_calls"]) == 1


@pytest.mark.parametrize("wire", ["openai-chat", "ollama"])
def test_reasoning_with_only_its_closing_tag_is_no_part_of_the_answer(wire):
    def answer_to(text):
        choices = [{"message": {"content": text}, "finish_reason": "stop"}]
        whole = {"message": {"content": text}, "done": True, "choices": choices}
        with Service(wire) as service:
            return service.will(Response(whole)).agent().chat("go")

    assert answer_to("Let me see.\n</think>\n\nFour.") == "Four."
    assert answer_to("Strip `</think>` first.") == "Strip `</think>` first."


def test_claude_is_cached_through_a_chat_gateway(chat):
    chat.check_types = False  # OpenAI's types know no cache marks
    model = "anthropic/claude-sonnet-5.5"
    chat.will(call("look"), "done").agent(look, models_test_model=model, claude_cache=True).chat(
        "go"
    )
    assert chat.requests[-1].raw.count(b'"cache_control"') == 3
    config = zsmith.Config(given={"model": f"openrouter:{model}", "openrouter.api.key": "made-up"})
    assert zsmith.open_model(zsmith.choose_model(config), config).target.claude.cache


def test_reasoning_is_on_or_the_user_is_told(chat, claude, capsys):
    agent = chat.will("1", "2").agent(look, models_test_model="gpt-5.6")
    agent.chat("a"), agent.chat("b")
    assert capsys.readouterr().err.count("cannot reason while it has tools") == 1
    claude.will("done").agent(look, claude_thinking="adaptive").chat("go")
    assert claude.sent["thinking"] == {"type": "adaptive"} and "tool_choice" not in claude.sent


def test_what_vendors_count_and_cache_in_their_own_way(chat):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 52}
    usage["completion_tokens_details"] = {"reasoning_tokens": 40}
    assert (
        chat.will(sse({**chunk("stop", content="x"), "usage": usage})).agent().run("go").usage[1]
        == 42
    )
    flash = dict(models_test_provider="deepseek", models_test_model="deepseek-flash")
    assert chat.will("A dot.").agent(**flash).run("See", images=[PNG]).text == "A dot."
    with Service("openai-responses") as service:
        service.will("done").agent(models_test_model="gpt-6.2-sol").chat("go")
    assert "instructions" not in service.sent and service.sent["input"][0]["role"] == "developer"


@pytest.mark.parametrize("seed", range(5))
def test_every_request_is_valid_whatever_befalls_a_conversation(seed, pauses):
    chance = random.Random(seed)
    services = {wire: Service(wire) for wire in WIRES}
    settings = {"log.sink": "none", "agent.max.iterations": 4}
    stop = tool(lambda: agent.cancel(), name="stop", safe=True)
    steer = tool(lambda: agent.steer("Also this."), name="steer", safe=True)
    calls = [call("look"), call("stop"), call("steer"), call("unknown"), call("look", odd=1)]
    rejected = []

    def answer(service, request):
        try:
            service.check(request)
        except (AssertionError, LookupError, ValueError) as error:
            rejected.append((service.wire, repr(error), request.json))
        parts = chance.choice([["Text."], [""], chance.sample(calls, 2), ["So.", calls[0]]])
        response = reply(service.wire, *parts, cut=chance.random() < 0.15)
        if chance.random() < 0.15:
            response.body = (*response.body[: chance.randrange(len(response.body))], DROP)
        return response

    for wire, service in services.items():
        service.answer = lambda request, service=service: answer(service, request)
        own = {key: value for key, value in service.settings().items() if key != "model"}
        settings.update({key.replace(".test.", f".{wire}."): value for key, value in own.items()})
    models = [f"@{wire}" for wire in WIRES]
    models += ["@openai-chat:mistral-large-latest", "@openai-chat:deepseek-v4-pro"]
    agent = Agent(model=models[0], tools=[look, stop, steer], config=settings)
    with contextlib.ExitStack() as stack:
        for service in services.values():
            stack.enter_context(service)
        for _ in range(30):
            if chance.random() < 0.5:
                agent.with_model(chance.choice(models))
            with contextlib.suppress(zsmith.ZsmithError):
                agent.compact(chance.randrange(3)) if chance.random() < 0.2 else agent.run("Go.")
    assert not rejected and sum(len(x.requests) for x in services.values()) > 40


def test_a_key_command_serves_only_its_own_provider(chat):
    chat.will("done")
    settings = {**chat.settings(), "azure.api_key_command": "echo azures"}
    del settings["models.test.api_key"]
    Agent(config=settings).chat("go")
    assert chat.requests[0].headers["Authorization"] is None


def test_a_strict_schema_keeps_its_structure_or_is_not_strict():
    maybe_list = {"type": ["array", "null"], "items": {"type": "string"}}
    assert zsmith.strict_schema(maybe_list, True) == maybe_list
    older = {"type": "array", "items": {"$ref": "#/definitions/A"}, "definitions": {"A": {}}}
    assert zsmith.strict_schema(older, True) is None
