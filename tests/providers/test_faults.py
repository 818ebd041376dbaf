import email.utils
import json
import time

import pytest

import zsmith
from support import PNG, call
from support.replies import chunk, sse
from support.server import Response
from support.service import KEY
from zsmith import AuthError, ContextOverflowError, ModelError, QuotaError, tool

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


def error(status, message="no", headers=(), **fields):
    return Response({"error": {"message": message, **fields}}, status, headers=headers)


@pytest.mark.parametrize(
    ("response", "kind", "attempts"),
    [
        *[(error(status), ModelError, 3) for status in (408, 409, 429, 500, 503, 529)],
        (error(400), ModelError, 1),
        (error(404), ModelError, 1),
        (error(400, headers={"x-should-retry": "true"}), ModelError, 3),
        (error(500, headers={"x-should-retry": "false"}), ModelError, 1),
        (error(429, headers={"retry-after": "3600"}), ModelError, 1),
        (error(401, f"bad key {KEY}"), AuthError, 1),
        (error(403), AuthError, 1),
        (error(400, "API key not valid", code=400), AuthError, 1),
        (error(402), QuotaError, 1),
        *[
            (error(429, code=code), QuotaError, 1)
            for code in (
                "insufficient_quota",
                "billing_hard_limit_reached",
                "credit_balance_exhausted",
                "project_spend_limit_exceeded",
                "organization_usage_limit_exceeded",
                "usage_limit_reached",
            )
        ],
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), QuotaError, 1),
        (error(400, "Your credit balance is too low"), QuotaError, 1),
        (
            error(429, details=[{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]),
            QuotaError,
            1,
        ),
        *[
            (error(400, text), ContextOverflowError, 1)
            for text in (
                "prompt is too long",
                "Input is too long",
                "maximum context length",
                "reduce the length of the messages",
                "maximum prompt length",
                "The input token count",
                "exceeded max context length",
                "Context size has been exceeded",
                "Trying to keep the first",
            )
        ],
        (error(500, type="exceed_context_size_error"), ContextOverflowError, 1),
        (Response("data: [DONE]\n\n", content_type="text/event-stream"), ContextOverflowError, 1),
        (error(200, code="context_length_exceeded"), ContextOverflowError, 1),
    ],
)
def test_errors_are_told_apart_and_only_some_are_retried(
    chat, pauses, capsys, response, kind, attempts
):
    agent = chat.will(*[response] * attempts, "ok").agent()
    with pytest.raises(ModelError) as caught:
        agent.chat("hi")
    assert (type(caught.value), len(chat.requests)) == (kind, attempts)
    assert KEY not in str(caught.value) + capsys.readouterr().err and agent.chat("again") == "ok"


def test_the_service_sets_the_delay(chat, pauses):
    date = email.utils.formatdate(time.time() + 100, usegmt=True)
    chat.will(
        error(429, headers={"retry-after-ms": "250", "retry-after": "9"}),
        error(429, headers={"retry-after": "9"}),
        error(429, details=[{"retryDelay": "48s"}]),
        error(429, headers={"retry-after": date}),
        error(429, headers={"retry-after": "nan"}),
        "ok",
    )
    assert chat.agent(http_retry_attempts=8).chat("hi") == "ok"
    assert pauses[:3] == [0.25, 9, 48] and 60 < pauses[3] <= 100 and 6 <= pauses[4] <= 8


def test_an_impossible_date_to_retry_at_is_passed_over(chat, pauses):
    busy = error(429, headers={"retry-after": "Wed, 21 Oct 20260 07:28:00 GMT"})
    assert chat.will(busy, "ok").agent().chat("hi") == "ok"
