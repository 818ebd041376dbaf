"""What every wire must do, and each one's quirks, on fixtures of our own."""

import itertools

import pytest

import zsmith
from support import call, sdk_types
from support.replies import chunk, reply, sse
from support.server import Response
from support.service import KEY, WIRES, Service
from zsmith import Agent, ModelError, NetworkError, Tools, tool

ADD = call("calculator", operation="add", a=1, b=2)
echo = tool(lambda text="": text, name="echo", safe=True)


def decoded(wire, response):
    body = "".join(response.body).encode()
    chunks = (body[i : i + 1] for i in range(len(body)))
    return (
        zsmith.WIRES[wire].decoder(lambda *_: None).read(response.headers["Content-Type"], chunks)
    )


@pytest.mark.parametrize("stream", [True, False])
def test_two_calls_and_an_answer(service, stream):
    service.will([ADD, call("echo", text="語 \ud83d")], "It is 3 語.")
    result = service.agent(Tools.CALCULATOR, echo, llm_stream=stream).run("1 + 2?")
    assert (result.text, result.usage[:2]) == ("It is 3 語.", (20, 10))
    assert result.usage.cache_read_tokens == (0 if service.wire == "ollama" else 6)
    request = service.requests[1]
    assert (
        request.path.startswith(service.route)
        and KEY in str(request.headers)
        and KEY not in request.path
    )
    assert b'"3"' in request.raw and request.raw.decode().count("語 \ufffd") == 2
    assert service.echoed_state() == (service.wire in ("anthropic", "openai-responses", "gemini"))


@pytest.mark.parametrize("asked", [True, False])
def test_a_reply_is_read_by_its_content_type(service, asked):
    assert (
        service.will(reply(service.wire, "hello", stream=not asked))
        .agent(llm_stream=asked)
        .chat("hi")
        == "hello"
    )


def test_a_stream_without_its_end_is_a_failure_and_runs_nothing(service, pauses):
    whole = reply(service.wire, call("echo"))
    whole.body = whole.body[: -2 if service.wire == "openai-chat" else -1]
    events = []
    agent = service.will(whole, whole, whole, "ok").agent(echo).with_listener(events.append)
    with pytest.raises(NetworkError, match="ended early"):
        agent.chat("hi")
    assert "tool_start" not in [e.kind for e in events] and agent.chat("again") == "ok"


def test_text_that_a_listener_saw_is_not_sent_twice(chat, pauses):
    broken = sse(chunk(content="Hel"))
    assert chat.will(broken, "Hello").agent().chat("hi") == "Hello"
    with pytest.raises(NetworkError):
        list(chat.will(broken, "Hello").agent().stream("hi"))


def test_a_cut_call_is_not_run(service):
    arguments = {"text": "he"} if service.wire in ("gemini", "ollama") else '{"text":"he'
    service.will(reply(service.wire, {"name": "echo", "arguments": arguments}, cut=True), "ok")
    assert (
        service.agent(echo).chat("hi") == "ok"
        and b"cut off by the output limit" in service.requests[1].raw
    )


def test_a_reply_of_reasoning_alone_leaves_a_valid_history(service):
    agent = service.will(reply(service.wire, cut=True), "ok").agent()
    assert (agent.run("hi").stop_reason, agent.chat("again")) == ("max_tokens", "ok")


@pytest.mark.parametrize(
    "body", ["", "<html>Welcome</html>", "{}", "[1]", '{"choices": 5, "content": 5, "output": 5}']
)
def test_a_foreign_reply_is_a_clear_error(service, body):
    with pytest.raises(ModelError, match="Check the base URL"):
        service.will(Response(body)).agent().chat("hi")


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(WIRES, 2)))
def test_a_conversation_moves_between_providers_and_back(first, second):
    with Service(first) as one, Service(second) as other:
        agent = one.will(ADD, "three", "back").agent(Tools.CALCULATOR)
        agent.chat("1 + 2?")
        had_state = one.echoed_state()
        for key, value in other.will("moved").settings().items():
            zsmith.conversation_of(agent).definition.config.set(
                key.replace(".test.", ".other."), value
            )
        assert agent.with_model("@other").chat("sure?") == "moved"
        assert (
            not other.echoed_state()
            and b"three" in other.requests[0].raw
            and b"hmm" not in other.requests[0].raw
        )
        assert (
            agent.with_model("@test").chat("really?") == "back" and one.echoed_state() == had_state
        )


@pytest.mark.skipif(not sdk_types.AVAILABLE, reason="the SDKs are installed for one Python only")
def test_the_sdk_types_judge_every_request(service):
    service.will("ok").agent().chat("hi")
    history = zsmith.WIRES[service.wire].history_field
    for spoilt in (
        {**service.sent, "made_up": 1},
        {**service.sent, history: [{**service.sent[history][-1], "vendor": {}}]},
    ):
        with pytest.raises((AssertionError, ValueError)):
            sdk_types.check(service.wire, spoilt)


def fragment(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    "fragments",
    [
        [
            fragment("a", '{"n":', id="1", index=0),
            fragment("b", "", id="2", index=1),
            fragment(None, "1}", index=0),
        ],
        [fragment("a", '{"n":1}', id="1", index=0), fragment("b", "{}", id="2", index=0)],
        [fragment("a", '{"n":1}', id=""), fragment("b", "{}", id="")],
        [fragment("a", '{"n"', id="1"), fragment("a", ":1}", id="1"), fragment("b", {}, id="2")],
    ],
)
def test_chat_call_fragments(fragments):
    noise = [{"choices": None}, {"choices": [{"delta": None}]}]
    calls = decoded("openai-chat", sse(*noise, *fragments, "[DONE]")).content
    assert [(c["name"], c["input"]) for c in calls] == [("a", {"n": 1}), ("b", {})]
    assert calls[0]["id"] != calls[1]["id"]


@pytest.mark.parametrize(
    ("pieces", "thought", "text"),
    [
        (["\n<thi", "nk>a</th", "ink>\n\nb <think>"], "a", "b <think>"),
        (["<", "b>"], None, "<b>"),
        (
            [
                [
                    {"type": "thinking", "thinking": [{"type": "text", "text": "a"}]},
                    {"type": "text", "text": "b"},
                ]
            ],
            "a",
            "b",
        ),
        (["\ud83d", "\ude00"], None, "😀"),
    ],
)
def test_chat_content(pieces, thought, text):
    content = decoded(
        "openai-chat", sse(*(chunk(content=piece) for piece in pieces), chunk("stop"))
    ).content
    assert (content[0].get("thinking"), content[-1]["text"]) == (thought, text)


def test_ids_that_repeat_or_that_anthropic_rejects_are_replaced(chat, claude):
    repeated = sse(fragment("echo", "{}", id="functions.echo:0"), chunk("stop"))
    agent = chat.will(repeated, repeated, "ok").agent(echo)
    agent.chat("hi")
    assert chat.sent["messages"][2]["tool_calls"][0]["id"] == "functions.echo:0"
    other = zsmith.Config(given=claude.will("moved").settings())
    assert (
        agent.with_model(zsmith.open_model(zsmith.choose_model(other), other)).chat("hi") == "moved"
    )


def test_groqs_malformed_call_is_put_to_the_model(chat):
    error = {
        "code": "tool_use_failed",
        "message": "bad",
        "failed_generation": '{"name": "echo", "argu',
    }
    assert chat.will(Response({"error": error}, 400), "ok").agent(echo).chat("hi") == "ok"
    assert "malformed" in chat.sent["messages"][-1]["content"]


def claude_ending(reason, text="partial", **more):
    return Response({"content": [{"type": "text", "text": text}], "stop_reason": reason, **more})


def gemini_ending(reason, text="partial", **more):
    return Response(
        {"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": reason, **more}]}
    )


def responses_ending(status, reason=None):
    return Response({"status": status, "output": [], "incomplete_details": {"reason": reason}})


@pytest.mark.parametrize(
    ("wire", "response", "expected"),
    [
        ("anthropic", claude_ending("stop_sequence"), "end_turn"),
        ("anthropic", claude_ending("model_context_window_exceeded"), "max_tokens"),
        ("anthropic", claude_ending("refusal", stop_details={"explanation": "No."}), "refusal"),
        ("anthropic", claude_ending("schema_enforcement_failed"), 2),
        *[
            ("gemini", gemini_ending(x), "refusal")
            for x in (
                "RECITATION",
                "LANGUAGE",
                "BLOCKLIST",
                "PROHIBITED_CONTENT",
                "SPII",
                "ESCALATION",
                "IMAGE_SAFETY",
            )
        ],
        *[
            ("gemini", gemini_ending(x), 2)
            for x in ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")
        ],
        *[
            ("gemini", gemini_ending(x), 1)
            for x in (
                "MISSING_THOUGHT_SIGNATURE",
                "TOO_MANY_TOOL_CALLS",
                "PUP_LIMITED_DISABLED",
                "NO_IMAGE",
                "OTHER",
            )
        ],
        ("openai-responses", responses_ending("incomplete", "content_filter"), "refusal"),
        *[
            ("openai-responses", responses_ending("incomplete", x), "max_tokens")
            for x in ("max_messages", "steered", "reasoning_deadline_exceeded")
        ],
        ("openai-responses", responses_ending("cancelled"), 1),
        (
            "openai-responses",
            sse({"type": "response.failed", "response": {"error": {"code": "server_error"}}}),
            3,
        ),
        ("openai-responses", sse({"type": "error", "code": "invalid_prompt", "message": "no"}), 1),
        ("anthropic", sse({"type": "error", "error": {"type": "overloaded_error"}}, named=True), 3),
        (
            "openai-chat",
            Response(("event: error\ndata: boom\n\n",), content_type="text/event-stream"),
            1,
        ),
        ("ollama", Response(('{"error": "boom"}\n',), content_type="application/x-ndjson"), 1),
    ],
)
def test_endings_give_a_stop_reason_or_fail_after_so_many_attempts(
    wire, response, expected, pauses
):
    with Service(wire) as service:
        agent = service.will(*[response] * 4).agent()
        if isinstance(expected, str):
            assert agent.run("hi").stop_reason == expected
        else:
            pytest.raises(ModelError, agent.run, "hi")
            assert len(service.requests) == expected


def test_a_paused_claude_turn_is_sent_back_and_joined(claude):
    claude.will(claude_ending("pause_turn", "one "), claude_ending("end_turn", "two"))
    assert (
        claude.agent().chat("hi") == "one two"
        and claude.sent["messages"][-1]["role"] == "assistant"
    )


def test_a_gemini_continuation_repeats_the_request_with_its_token():
    with Service("gemini") as gemini:
        gemini.will(gemini_ending("CONTINUATION", "one ", continuationToken="dG9rZW4="), "two")
        assert gemini.agent().chat("hi") == "one two"
    assert gemini.sent == {**gemini.requests[0].json, "continuationToken": "dG9rZW4="}


def test_gemini_gets_only_keywords_that_it_takes():
    members = {"n": {"type": "integer", "exclusiveMinimum": 0}, "kind": {"const": "x"}}
    odd = tool(len, schema={"$schema": "x", "properties": members})
    with Service("gemini") as gemini:
        gemini.will("ok").agent(odd).chat("hi")
    sent = gemini.sent["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]
    assert sent == {
        "type": "object",
        "properties": {"n": {"type": "integer"}, "kind": {"enum": ["x"]}},
    }


def test_ollamas_context_grows_with_the_prompt_and_a_dropped_part_is_reported(capsys):
    with Service("ollama") as ollama:
        agent = ollama.will("a", "b", "c").agent()
        agent.chat("short")
        assert "dropped" not in capsys.readouterr().err
        agent.chat("語" * 20000)
        assert "read only 10 tokens" in capsys.readouterr().err
        ollama.agent(llm_context_window=4096).chat("short")
    assert [r.json["options"]["num_ctx"] for r in ollama.requests] == [16384, 32768, 4096]


def test_meta_gets_no_reasoning_back():
    with Service("openai-responses") as meta:
        config = {**meta.will(ADD, "ok").settings(), "models.test.provider": "meta"}
        Agent(tools=[Tools.CALCULATOR], config=config).chat("hi")
    assert not meta.echoed_state() and b"fc_" not in meta.requests[1].raw


def test_a_null_removes_a_field_whose_parent_is_new():
    assert zsmith.with_fields({}, {"a": {"b": None, "c": 1}}) == {"a": {"c": 1}}
