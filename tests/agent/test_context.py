import itertools

import pytest

import zsmith
from support import call, scripted
from support.server import Response
from zsmith import (
    Agent,
    AuthError,
    ContextOverflowError,
    ModelError,
    NetworkError,
    Reply,
    ScriptedModel,
    Usage,
    tool,
)

TASK = "Read every page, then say how many there were."


@tool(safe=True)
def page(number: int, size: int = 300):
    return f"page {number} " + "word " * (size // 5)


def worker(calls, summary=lambda request: "NOTES", window=8000, **settings):
    """An agent whose model makes so many calls, and answers requests for a summary in between."""
    numbers, events = itertools.count(), []

    def step(request):
        if not request.tools:
            return summary(request)
        number = next(numbers)
        return call("page", number=number) if number < calls else "done"

    model = ScriptedModel([step] * (2 * calls + 50), context_window=window, thinks=True)
    config = {"log.sink": "none", **{key.replace("_", "."): x for key, x in settings.items()}}
    agent = Agent(model=model, tools=[page], max_iterations=calls + 9, config=config)
    return agent.with_listener(events.append), model, events


def metas(events, kind):
    return [event.meta for event in events if event.kind == kind]


def test_500_calls_in_one_turn_fit_a_window_of_8000():
    agent, model, events = worker(500, llm_context_window=8000)
    assert agent.chat(TASK) == "done" and len(metas(events, "tool_end")) == 500
    assert max(map(zsmith._scripted_tokens, model.requests)) < 8000 * 0.7
    assert all(
        TASK in [m.text for m in request.messages] for request in model.requests if request.tools
    )
    last = model.requests[-1].messages
    assert last[0].text == "[Compacted earlier context]\nNOTES" and "page 499" in str(
        last[-1].content
    )
    summaries = [request.messages[0].text for request in model.requests if not request.tools]
    assert all("Notes so far:\nNOTES" in text for text in summaries[1:])
    seen = "".join(summaries) + str([message.content for message in last])
    assert all(f"page {number} " in seen for number in range(500))
    assert {meta["method"] for meta in metas(events, "compaction")} == {"summary"}
    assert "".join(event.text for event in events if event.kind == "text") == "done"


def test_the_scripted_model_rejects_thinking_that_compaction_left_in(monkeypatch):
    def keep_origins(messages):
        return [zsmith.Message(m.role, m.content, "scripted") for m in messages]

    monkeypatch.setattr(zsmith, "_unbound", keep_origins)
    with pytest.raises(ModelError, match="bound to a different conversation"):
        worker(100, llm_context_window=8000)[0].chat(TASK)


def test_an_unknown_window_is_learnt_from_one_overflow():
    agent, _, events = worker(300)
    assert agent.chat(TASK) == "done"
    assert [m["error_type"] for m in metas(events, "model_call") if "error_type" in m] == [
        "ContextOverflowError"
    ]


@pytest.mark.parametrize("failure", [ModelError("down"), ""])
def test_without_a_summary_it_prunes_at_70_percent_and_keeps_the_old_one(failure):
    answers = itertools.chain(["NOTES"], itertools.repeat(failure))
    agent, model, events = worker(120, lambda _: next(answers), llm_context_window=8000)
    assert agent.chat(TASK) == "done"
    first, *later = metas(events, "compaction")
    assert first["method"] == "summary" and 5200 <= first["tokens_before"] < 5600
    assert later and all(
        meta["method"] == "prune" and meta["tokens_before"] >= 5600 for meta in later
    )
    summary, task = model.requests[-1].messages[:2]
    assert "NOTES" in summary.text and summary.text.count("dropped") == 1 and task.text == TASK


def test_compaction_can_be_switched_off():
    agent, model, _ = worker(100, llm_context_window=8000, context_compact=False)
    assert agent.chat(TASK) == "done" and all(request.tools for request in model.requests)


@pytest.mark.parametrize(
    "error", [AuthError("expired"), NetworkError("reset"), ModelError("busy", retryable=True)]
)
def test_a_failure_that_can_pass_loses_no_history(error):
    agent, _, events = worker(100, lambda _: error, llm_context_window=8000)
    pytest.raises(type(error), agent.chat, TASK)
    assert not metas(events, "compaction")


def test_beside_a_large_task_it_does_not_compact_on_every_turn():
    agent, model, events = worker(100, llm_context_window=8000)
    assert agent.chat("word " * 3500) == "done" and len(metas(events, "compaction")) < 20
    assert max(map(zsmith._scripted_tokens, model.requests)) < 8000


def test_compacting_by_hand_keeps_the_last_prompts():
    agent, model, _ = worker(2)
    for prompt in "abc":
        agent.chat(prompt)
    assert not agent.compact(3) and agent.compact(1) and not agent.compact(1)
    agent.chat("d")
    texts = [message.text for message in model.requests[-1].messages]
    assert texts == ["[Compacted earlier context]\nNOTES", "c", "done", "d"]
    assert agent.compact(0) and agent.chat("e") and len(model.requests[-1].messages) == 2


def test_the_providers_count_decides_not_the_estimate():
    def compacts_when_told(tokens):
        said, kinds = Reply([zsmith.text_block("word " * 2000)], usage=Usage(tokens, 1)), []
        agent = Agent(
            model=ScriptedModel([said, *["ok"] * 9]), config={"llm.context.window": 10_000}
        )
        agent.with_listener(lambda event: kinds.append(event.kind))
        agent.chat("word " * 1000), agent.chat("next")
        return "compaction" in kinds

    assert compacts_when_told(4000) and not compacts_when_told(1400)


def test_one_huge_result_is_shortened_and_kept_on_disk(home):
    model = ScriptedModel([call("page", number=1, size=40_000), "done"], context_window=8000)
    assert (
        Agent(model=model, tools=[page], config={"llm.context.window": 8000}).chat(TASK) == "done"
    )
    (kept,) = home.glob("zsmith/outputs/*")
    assert (
        len(kept.read_text()) > 40_000
        and str(kept) in model.requests[1].messages[-1].content[0]["content"]
    )


def test_a_prompt_that_cannot_fit_fails_at_once_and_the_agent_goes_on():
    agent, model, _ = worker(0)
    agent.chat("earlier")
    for _ in ("before the window is known", "and after"):
        pytest.raises(ContextOverflowError, agent.chat, "word " * 9000)
    assert agent.chat(TASK) == "done" and len(model.requests) == 4
    assert [message.text for message in model.requests[-1].messages] == ["earlier", "done", TASK]


def test_a_compacted_session_resumes_compacted():
    agent, model, _ = worker(100, llm_context_window=8000)
    with agent.with_session("s"):
        agent.chat(TASK)
    again, later, _ = worker(0)
    again.with_session("s").chat("And?")
    assert str(later.requests[0].messages[:-2]) == str(model.requests[-1].messages)


@pytest.mark.parametrize(
    ("error", "limit"),
    [
        ({"message": "prompt is too long: 3333404 tokens > 200000 maximum"}, 200_000),
        ({"message": "The maximum context length is 8192 tokens, not 9000 (4904 + 4096)."}, 8192),
        (
            {"message": "input token count (1250074) exceeds the tokens allowed (1048576)"},
            1_048_576,
        ),
        ({"type": "exceed_context_size_error", "n_prompt_tokens": 3000, "n_ctx": 2048}, 2048),
        ({"code": "context_length_exceeded", "message": "Request 123456 is too long"}, 0),
    ],
)
def test_the_limit_is_read_from_the_error_and_never_the_requests_size(chat, error, limit):
    with pytest.raises(ContextOverflowError) as caught:
        chat.will(Response({"error": error}, 400)).agent().chat("hi")
    assert caught.value.limit == limit


def test_on_every_wire_a_compacted_request_is_valid(service):
    calls = [call("page", number=number, size=2000) for number in range(3)]
    overflow = Response(
        {"error": {"message": "prompt is too long: 9000 tokens > 3000 maximum"}}, 400
    )
    assert service.will(*calls, overflow).will(*["NOTES"] * 3).agent(page).chat(TASK) == "NOTES"
    raw = service.requests[-1].raw
    assert (
        b"Compacted earlier" in raw
        and b"page 2" in raw
        and b"page 0" not in raw
        and not service.echoed_state()
    )


def test_the_summary_is_made_from_the_whole_of_a_result():
    log = "passed\n" * 500 + "FAILED test_login\n" + "passed\n" * 500
    model = ScriptedModel([call("run_tests"), "done", "NOTES"])
    agent = Agent(model=model, tools=[tool(lambda: log, name="run_tests", safe=True)])
    agent.chat("Test it.")
    assert (
        agent.compact(keep=0)
        and f"result of run_tests: {log}" in model.requests[-1].messages[0].text
    )


def test_compaction_keeps_a_text_that_follows_a_large_result():
    use = {"type": "tool_use", "id": "c", "name": "t", "input": {}}
    large = {"type": "tool_result", "tool_use_id": "c", "content": "word " * 9000}
    contents = ["go", [use], [large, zsmith.text_block("And this.")]]
    rows = [{"role": r, "content": c} for r, c in zip(["user", "assistant", "user"], contents)]
    agent, _ = scripted("notes", "notes", llm_context_window=2000)
    agent.with_messages(rows).compact()
    cut, text = agent.messages[-1]["content"]
    assert len(cut["content"]) < 9000 and text["text"] == "And this."
