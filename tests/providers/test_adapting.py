import pytest

import zsmith
from support import PNG, call
from support.documents import pdf, scan
from support.replies import SIGNATURE
from support.server import Response
from support.service import Service, check_strict_turns
from zsmith import Agent, ContextOverflowError, ModelError, tool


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


def test_a_schema_that_is_refused_all_the_same_costs_only_its_form(chat, capsys):
    odd = tool(lambda **_: "ran", name="odd", schema={"properties": {"a": {"format": "x"}}})
    enforcing(chat, lambda body: "a" in body["tools"][1]["function"]["parameters"]["properties"]
              and "Invalid schema for function 'odd': 'x' is not a valid format.")  # fmt: skip
    agent = chat.will("one", "two").agent(look, odd)
    assert (agent.chat("1"), agent.chat("2"), len(chat.requests)) == ("one", "two", 3)
    assert capsys.readouterr().err.count("refused the schema of odd") == 1


def test_the_output_limit_gets_the_name_that_is_wanted(chat):
    words = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'."
    agent = enforcing(chat, lambda body: "max_tokens" in body and words).will("1", "2").agent()
    assert (agent.chat("a"), agent.chat("b"), len(chat.requests)) == ("1", "2", 3)
    assert chat.sent["max_completion_tokens"] == 4096


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum context length is 8192 tokens. However, you requested 8596 tokens "
        "(4500 in the messages, 4096 in the completion). Please reduce the length.",
        "'max_tokens' is too large: 4096. This model's maximum context length is 8192 tokens and "
        "your request has 4500 input tokens (4096 > 8192 - 4500).",
        "max_tokens is too large: 4096. This model supports at most 2048 completion tokens.",
    ],
)
def test_an_output_limit_that_does_not_fit_is_left_to_the_server(chat, words):
    enforcing(chat, lambda body: "max_tokens" in body and words)
    assert chat.will("done").agent().chat("go") == "done" and len(chat.requests) == 2


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        ("input length and max_tokens exceed context limit: 190000 + 64000 > 200000", 10000),
        ("max_tokens: 64000 > 8192, which is the maximum allowed number of output tokens", 8192),
    ],
)
def test_claudes_output_limit_is_lowered(claude, words, limit):
    enforcing(claude, lambda body: body["max_tokens"] > limit and words)
    assert claude.will("done").agent().chat("go") == "done" and claude.sent["max_tokens"] == limit


@pytest.mark.parametrize(("model", "requests"), [("openai/gpt-oss-120b", 3), ("unknown", 4)])
def test_an_image_that_cannot_be_sent_leaves_a_note(chat, model, requests):
    enforcing(chat, lambda body: "image_url" in str(body) and "content must be a string")
    agent = chat.will(call("look"), "1", "2").agent(look, models_test_model=model)
    assert (agent.chat("a"), agent.chat("b"), len(chat.requests)) == ("1", "2", requests)
    assert "A dot." in str(chat.sent) and "cannot see" in str(chat.sent)


def test_a_prompts_own_image_is_never_dropped(chat):
    enforcing(chat, lambda body: "image_url" in str(body) and "This model does not support images")
    agent = chat.will("done").agent()
    with pytest.raises(ModelError, match="does not support images"):
        agent.run("What is this?", images=[PNG])
    assert agent.chat("Then in words") == "done"


def test_groq_is_asked_again_when_its_model_would_not_be_forced(chat):
    failed = refusal(
        "Tool choice is required, but model did not call a tool", code="tool_use_failed"
    )
    agent = chat.will(failed, "1", "2").agent(look)
    assert agent.chat("a") == "1" and "unnamed" not in str(chat.sent)
    assert agent.fork().chat("b") == "2" and chat.sent["tool_choice"] == "required"


@pytest.mark.parametrize("model", ["mistral-large-latest", "a-gateways-alias"])
def test_a_history_is_shaped_for_strict_roles_and_ids(chat, model):
    def complaint(body):
        try:
            check_strict_turns(body["messages"])
        except AssertionError:
            return "Unexpected role 'user' after role 'tool'"

    stop = tool(lambda: agent.cancel(), name="stop", safe=True)
    agent = Agent(model=zsmith.ScriptedModel([call("stop")]), tools=[stop], config=chat.settings())
    assert agent.run("go").stop_reason == "cancelled"
    enforcing(chat, complaint).will("done")
    assert agent.with_model(f"@test:{model}").chat("again") == "done"
    assert len(chat.requests) == (1 if "mistral" in model else 2)


def test_a_refused_schema_rules_out_only_that_schema(chat):
    enforcing(
        chat, lambda body: "integer" in str(body.get("response_format")) and "Bad json_schema"
    )
    agent = chat.will("[1]", "[2]", '["a"]').agent()
    assert [agent.fork().run("go", output_type=list[x]).output for x in (int, int, str)][2] == ["a"]
    assert ["response_format" in x.json for x in chat.requests] == [True, False, False, True]


def test_a_fallback_that_is_adapted_is_not_tried_for_ever(claude, pauses):
    too_much = refusal("max_tokens: 64000 > 1000")
    claude.answer = lambda x: too_much if x.json["max_tokens"] == 64000 else refusal("busy", 529)
    with pytest.raises(ModelError):
        claude.agent(models_test_model="claude-opus-4-8").chat("go")
    assert len(claude.requests) == 4


def error(status, message="no", headers=(), **fields):
    return Response({"error": {"message": message, **fields}}, status, headers=headers)


def test_a_rejected_field_is_left_out_and_remembered(chat):
    chat.will(error(400, "Unsupported parameter: 'temperature'"), "one", "two")
    assert (chat.agent().chat("hi"), chat.agent().chat("hi")) == ("one", "two")
    assert ["temperature" in request.json for request in chat.requests] == [True, False, False]


def test_a_field_that_was_not_the_cause_is_tried_once_and_not_remembered(chat):
    complaint = error(400, "the tool get_temperature is invalid")
    pytest.raises(ModelError, chat.will(complaint, complaint, "ok").agent().chat, "hi")
    chat.agent().chat("hi")
    assert ["temperature" in request.json for request in chat.requests] == [True, False, True]


@pytest.mark.parametrize(
    ("words", "tried"),
    [
        (
            "'reasoning.effort' does not support '{}'. Supported values are: 'low', 'high', 'max'.",
            1,
        ),
        ("Unsupported value: '{}' is not supported with the 'new' model.", 2),
    ],
)
def test_a_refused_effort_is_remembered_as_a_level_and_not_as_a_field(words, tried):
    def complaint(body):
        level = body["reasoning"]["effort"]
        return level in ("none", "minimal") and words.format(level)

    with enforcing(Service("openai-responses"), complaint).will("1", "2", "3") as service:
        for effort in ("none", "max", "none"):
            service.agent(models_test_model="gpt-7-new", llm_effort=effort).chat("go")
    sent = [request.json["reasoning"]["effort"] for request in service.requests]
    assert sent == [*["none", "minimal"][:tried], "low", "max", "low"]


def test_an_effort_is_left_out_where_the_field_itself_is_refused(chat):
    enforcing(
        chat,
        lambda body: (
            "reasoning_effort" in body and "extra_forbidden: reasoning_effort, input: 'high'"
        ),
    )
    agent = chat.will("1", "2").agent(models_test_model="own", llm_effort="high")
    assert (agent.chat("a"), agent.chat("b"), len(chat.requests)) == ("1", "2", 3)


def binding_thinking(claude, complaint):
    """Have Claude refuse as `complaint` says, and any thinking whose prefix has changed."""
    prefixes = []  # what it was sent each time that it thought

    def check(body):
        messages = body["messages"]
        for index, message in enumerate(messages):
            if SIGNATURE in str(message) and messages[:index] not in prefixes:
                return (
                    "messages.1: Invalid thinking. The block is bound to a different conversation"
                )
        words = complaint(body)
        if not words:
            prefixes.append(messages)
        return words

    return enforcing(claude, check)


@pytest.mark.parametrize("kind", ["image", "document"])
def test_thinking_is_dropped_once_what_it_followed_has_been_replaced(claude, work, kind):
    def complaint(body):
        is_refused = len(body["messages"]) > 1 and f"'type': '{kind}'" in str(body)
        return is_refused and f"Could not process {kind}"

    attached = PNG if kind == "image" else pdf(work / "a.pdf", "Rent is 900")
    agent = binding_thinking(claude, complaint).will("1", "2", "3").agent()
    assert agent.run("Look.", files=[attached]).text == "1"
    assert agent.chat("And?") == "2" and not claude.echoed_state()
    before = len(claude.requests)
    assert agent.chat("More?") == "3" and len(claude.requests) == before + 1
    assert claude.echoed_state()  # what it has thought since then


def test_an_image_after_a_refused_one_is_still_sent(claude):
    claude.will(call("look"), refusal("Could not process image"), "1", "2")
    agent = claude.agent(look)
    assert agent.chat("a") == "1" and agent.run("b", images=[PNG]).text == "2"
    assert claude.requests[-1].raw.count(b'"type":"image"') == 1


@pytest.mark.parametrize(
    "too_large", [Response("Too large", 413), refusal("prompt is too long: 250000 tokens > 200000")]
)
def test_a_pdf_that_is_too_large_goes_as_its_text_from_then_on(claude, work, too_large):
    agent = claude.will(too_large, "1", "2").agent()
    assert agent.run("Sum up.", files=[pdf(work / "a.pdf", "Rent is 900")]).text == "1"
    assert agent.chat("And?") == "2"
    assert [b"Rent is 900" in request.raw for request in claude.requests] == [False, True, True]


def test_a_pdf_without_text_is_not_answered_unseen(claude, work):
    claude.answer = lambda _: Response("Too large", 413)
    with pytest.raises(ContextOverflowError):
        claude.agent().run("Sum up.", files=[pdf(work / "scan.pdf", "")])
    assert all(b'"type":"document"' in request.raw for request in claude.requests)


def test_a_scan_that_is_too_large_is_read_and_sent_as_text(claude, work):
    path = scan(work / "a.pdf", "The rent is 900 euros a month, and is due on the first day.")
    agent = claude.will(call("look"), Response("Too large", 413), "1", "2").agent(look)
    assert agent.run("What is the rent?", files=[path]).text == "1" and agent.chat("And?") == "2"
    sent = [b"The rent is 900" in request.raw for request in claude.requests]
    assert sent == [False, False, True, True] and b'"document"' not in claude.requests[-1].raw


def test_a_pdf_without_text_is_not_dropped_after_a_call_either(claude, work):
    enforcing(claude, lambda body: len(body["messages"]) > 1 and "Could not process the PDF")
    with pytest.raises(ModelError, match="Could not process"):
        claude.will(call("look")).agent(look).run("Sum up.", files=[pdf(work / "scan.pdf", "")])
    assert all(b'"type":"document"' in request.raw for request in claude.requests)


def test_a_level_that_gemini_refuses_leaves_the_others():
    words = "Thinking level MEDIUM is not supported for this model."
    with enforcing(Service("gemini"), lambda body: "MEDIUM" in str(body) and words) as gemini:
        for effort in ("medium", "high"):
            gemini.will("done").agent(llm_effort=effort).chat("go")
    configs = [request.json["generationConfig"]["thinkingConfig"] for request in gemini.requests]
    assert [config["thinkingLevel"] for config in configs] == ["MEDIUM", "LOW", "HIGH"]


def test_a_level_that_claude_refuses_does_not_turn_thinking_on_for_others(claude):
    words = "This model does not support effort level 'max'. Supported levels: high, low, medium."
    enforcing(claude, lambda body: "'max'" in str(body) and words).will("1", "2", "3")
    claude.agent(llm_effort="max").chat("go")
    assert claude.sent["output_config"] == {"effort": "high"}
    claude.agent(llm_effort="none").chat("go")
    assert claude.sent["thinking"] == {"type": "disabled"}
    claude.agent(llm_effort="none", models_test_model="claude-fable-5").chat("go")
    assert "thinking" not in claude.sent
