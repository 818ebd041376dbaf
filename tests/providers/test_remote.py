import json

import pytest

from support import call
from support.server import Response
from zsmith import Agent, Tools


def error(status, message="no", headers=(), **fields):
    return Response({"error": {"message": message, **fields}}, status, headers=headers)


def agent_on(service, model, **settings):
    return service.agent(Tools.CURRENT_TIME, model="@test:" + model, **settings)


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ("claude-haiku-4-5-20251001", {}, {"temperature", "tool_choice"}),
        (
            "claude-haiku-4-5",
            {"claude_thinking": "adaptive", "claude_effort": "high"},
            {"temperature", "tool_choice"},
        ),
        ("claude-sonnet-4-6", {"anthropic_version": "2026-10-21"}, {"tool_choice"}),
        ("claude-sonnet-4-6", {"claude_thinking": "adaptive"}, {"thinking"}),
        ("claude-opus-4-8", {"claude_effort": "max"}, {"tool_choice", "output_config"}),
        ("claude-opus-5", {"claude_thinking": "disabled"}, {"tool_choice", "thinking"}),
        (
            "claude-opus-5",
            {"claude_thinking": "disabled", "claude_effort": "max"},
            {"tool_choice", "output_config"},
        ),
        ("claude-opus-5-5", {"claude_thinking": "disabled"}, set()),
        ("claude-fable-5-1", {}, set()),
        ("claude-next-9", {"claude_thinking": "adaptive", "agent_temperature": 1}, set()),
        ("own-model", {"llm_capabilities": "temperature"}, {"temperature"}),
    ],
)
def test_claude_gets_only_the_fields_that_it_takes(claude, model, settings, expected):
    agent_on(claude.will("ok"), model, **settings).chat("hi")
    assert (
        claude.sent.keys() - {"model", "max_tokens", "stream", "tools", "system", "messages"}
        == expected
    )


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("gpt-4o", {"max_tokens", "temperature", "tool_choice"}),
        ("gpt-5", {"max_completion_tokens", "tool_choice"}),
        ("gpt-5.6-sol", {"max_completion_tokens", "tool_choice", "reasoning_effort"}),
        ("deepseek-v4-pro", {"max_tokens"}),
        ("own-model", {"max_tokens"}),
    ],
)
def test_chat_models_get_only_the_fields_that_they_take(chat, model, expected):
    agent_on(chat.will(call("current_time"), "ok"), model).chat("hi")
    assert (
        chat.requests[0].json.keys() - {"model", "stream", "stream_options", "tools", "messages"}
        == expected
    )


def test_an_overloaded_claude_falls_back_for_one_turn_without_touching_the_messages(claude, pauses):
    claude.will(error(529), call("current_time"), "ok")
    assert agent_on(claude, "claude-opus-4-8").chat("about claude-opus-4-8") == "ok"
    assert [r.json["model"] for r in claude.requests] == [
        "claude-opus-4-8",
        "claude-sonnet-4-6",
        "claude-opus-4-8",
    ]
    assert b"about claude-opus-4-8" in claude.requests[1].raw and not claude.echoed_state()
    agent_on(claude.will(error(529), "ok"), "claude-opus-4-8", claude_fallback="none").chat("hi")
    assert claude.sent["model"] == "claude-opus-4-8"


def test_cache_marks_move_with_the_conversation_and_are_opt_in_on_a_gateway(claude):
    agent = claude.will(*"abcd").agent(
        claude_cache=True, claude_cache_ttl="1h", claude_betas="x, y"
    )
    for prompt in "123":
        agent.chat(prompt)
    mark = {"type": "ephemeral", "ttl": "1h"}
    assert [m["content"][-1].get("cache_control") for m in claude.sent["messages"]] == [
        None,
        None,
        mark,
        None,
        mark,
    ]
    assert claude.sent["system"][0]["cache_control"] == mark
    assert claude.requests[0].headers["anthropic-beta"] == "x,y"
    claude.agent().chat("hi")
    assert "cache_control" not in json.dumps(claude.sent)


def test_thinking_is_not_sent_back_under_another_prefix(claude):
    agent = claude.will(*"abcd").agent()
    agent.chat("1"), agent.chat("2")
    assert claude.echoed_state()
    agent.with_tool(Tools.CALCULATOR).chat("3")
    assert not claude.echoed_state()
    assert agent.chat("4") and claude.requests[-1].raw.count(b"signature") == 1


def test_the_java_manuals_gateway_keys(claude):
    endpoint = {
        "claude.scheme": "http",
        "claude.host": "127.0.0.1",
        "claude.port": claude.port,
        "claude.path": "/ai/m",
    }
    account = {
        "anthropic.auth.header": "Authorization",
        "anthropic.api.key": "Bearer t",
        "anthropic.workspace.id": "w",
    }
    claude.will("ok")
    Agent(config={**endpoint, **account, "claude.model": "haiku-4-5"}).chat("hi")
    request = claude.requests[0]
    assert (request.path, request.json["model"]) == ("/ai/m", "claude-haiku-4-5")
    names = ("Authorization", "x-api-key", "anthropic-workspace-id", "anthropic-version")
    assert [request.headers[name] for name in names] == ["Bearer t", None, "w", "2023-06-01"]


def test_an_unknown_model_is_forced_only_when_asked_and_the_log_says_so(chat, capsys):
    chat.model = "house-model"
    chat.will("Prose.").agent(Tools.CALCULATOR).chat("hi")
    assert "tool_choice" not in chat.sent and "called no tool" in capsys.readouterr().err
    chat.will("Prose.").agent(Tools.CALCULATOR, llm_require_first_tool_call=True).chat("hi")
    assert chat.sent["tool_choice"] == "required"


def test_a_time_to_live_switches_a_gateways_cache_on(claude):
    claude.will("ok").agent(claude_cache_ttl="1h").chat("hi")
    assert claude.sent["system"][0]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}


def test_a_key_that_has_its_prefix_does_not_get_another(chat):
    chat.will("ok")
    Agent(config={**chat.settings(), "models.test.api_key": "Bearer token"}).chat("hi")
    assert chat.requests[0].headers["Authorization"] == "Bearer token"


def test_what_one_model_refuses_is_still_sent_to_its_fallback_later(claude, pauses):
    claude.will(error(400, "output_config.effort is not supported"), error(529), "ok", "ok")
    agent_on(claude, "claude-opus-4-8", llm_effort="high").chat("hi")
    agent_on(claude, "claude-sonnet-4-6", llm_effort="high").chat("hi")
    assert claude.sent["output_config"] == {"effort": "high"}
