"""Real provider responses, read in place from the shared samples."""

import json

import pytest

import zsmith
from support import SAMPLES
from support.server import Response
from support.service import Service
from zsmith import AuthError, ContextOverflowError, ModelError, tool

FILES = sorted((SAMPLES / "recorded").glob("*.json"))
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason=f"{SAMPLES}/recorded is absent"))
STOPS = {
    **dict.fromkeys(["max_tokens", "length", "max_output_tokens", "MAX_TOKENS"], "max_tokens"),
    **dict.fromkeys(["content_filter", "SAFETY", "MODEL_ARMOR"], "refusal"),
}
ERRORS = {
    "too long": ContextOverflowError,
    "context": ContextOverflowError,
    "token count": ContextOverflowError,
    "API key": AuthError,
}
recordings = pytest.mark.parametrize("path", FILES or [ABSENT], ids=lambda path: path and path.stem)


def strings_in(value):
    if isinstance(value, (dict, list)):
        return [
            s
            for item in (value.values() if isinstance(value, dict) else value)
            for s in strings_in(item)
        ]
    return [value]


@recordings
def test_through_an_agent(path):
    sample = json.loads(path.read_bytes())
    expect, events = sample["expect"], []
    names = {call["name"] for call in expect.get("tool_calls", ())}
    tools = [tool(lambda **_: "ok", name=name, safe=True) for name in names]
    with Service(sample["wire"]) as service:
        service.check_types = False  # what a vendor sent goes back, known to the SDK or not
        service.will(Response(sample["body"], sample["status"], sample["content_type"]), "next")
        agent = service.agent(*tools, agent_max_iterations=1, http_retry_attempts=1).with_listener(
            events.append
        )
        if "error_contains" in expect:
            with pytest.raises(ModelError) as caught:
                agent.run("hi")
            kind = next(
                (kind for words, kind in ERRORS.items() if words in expect["error_contains"]),
                ModelError,
            )
            assert expect["error_contains"] in str(caught.value) and type(caught.value) is kind
            assert caught.value.retryable == (sample["status"] == 429)
            return
        result = agent.run("hi")
        check_result(result, list(events), expect)
        assert agent.chat("and then?") == "next"
    assert set(expect["must_echo"]) <= set(strings_in(service.sent))


def check_result(result, events, expect):
    calls = [{"name": e.meta["tool"], **e.content} for e in events if e.kind == "tool_start"]
    assert calls == expect["tool_calls"]
    assert "".join(e.text for e in events if e.kind == "text") == expect["text"]
    assert result.usage[:2] == (expect["input_tokens_total"], expect["output_tokens"])
    if expect.get("refusal"):
        assert result.stop_reason == "refusal" and expect["refusal"] in str(result.error)
    elif not calls:
        assert (result.text, result.stop_reason) == (
            expect["text"],
            STOPS.get(expect["stop_reason"], "end_turn"),
        )


@recordings
def test_byte_by_byte_and_with_crlf(path, monkeypatch):
    monkeypatch.setattr(zsmith, "new_call_id", lambda: "made-up")
    sample = json.loads(path.read_bytes())
    body = sample["body"].encode()

    def decode(chunks):
        try:
            return (
                zsmith.WIRES[sample["wire"]]
                .decoder(lambda *_: None)
                .read(sample["content_type"], chunks)
            )
        except zsmith.ServiceFault as fault:
            return fault.payload

    for variant in (body, body.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")):
        assert decode(variant[i : i + 1] for i in range(len(variant))) == decode([body])
