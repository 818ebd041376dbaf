import json
import time

import pytest

import zsmith
from support import python, write
from support.server import Response, free_port
from zsmith import (
    VENDORS,
    Agent,
    AuthError,
    Config,
    ConfigError,
    NetworkError,
    choose_model,
    open_model,
)

ANTHROPIC, OPENAI = "https://api.anthropic.com/v1/messages", "https://api.openai.com/v1/"
MANTLE = "https://bedrock-mantle.eu-north-1.api.aws"
BEDROCK = {"llm.provider": "bedrock", "bedrock.region": "eu-north-1"}


def target(settings):
    config = Config(given=settings)
    return open_model(choose_model(config), config).target


@pytest.fixture
def keys(monkeypatch):
    for vendor in VENDORS.values():
        for name in vendor.key_variables[-1:]:
            monkeypatch.setenv(name, name.lower())


@pytest.mark.parametrize(
    ("settings", "url", "model"),
    [
        ({}, ANTHROPIC, "claude-opus-4-8"),
        ({"model": "sonnet"}, ANTHROPIC, "claude-sonnet-5-6"),
        ({"model": "claude-sonnet-4"}, ANTHROPIC, "claude-sonnet-4"),
        ({"model": "4-7"}, ANTHROPIC, "claude-opus-4-7"),
        ({"model": "opus-5"}, ANTHROPIC, "claude-opus-5"),
        ({"model": "anthropic:claude-new-9"}, ANTHROPIC, "claude-new-9"),
        ({"claude.model": "haiku"}, ANTHROPIC, "claude-haiku-5-5"),
        ({"model": "o3", "llm.provider": "claude"}, OPENAI + "responses", "o3"),
        ({"model": "openai:gpt-5-mini"}, OPENAI + "responses", "gpt-5-mini"),
        ({"llm.provider": "openai"}, OPENAI + "chat/completions", "gpt-6-luna"),
        (
            {
                "openai.model": "m",
                "openai.host": "localhost",
                "openai.port": 1234,
                "openai.scheme": "http",
            },
            "http://localhost:1234/v1/chat/completions",
            "m",
        ),
        (
            {"model": "gemini-3.8-flash"},
            "https://generativelanguage.googleapis.com/v1beta/models",
            "gemini-3.8-flash",
        ),
        ({"model": "meta:muse-spark-1.1"}, "https://api.meta.ai/v1/responses", "muse-spark-1.1"),
        ({"model": "grok-4.6"}, "https://api.x.ai/v1/chat/completions", "grok-4.6"),
        ({"model": "deepseek"}, "https://api.deepseek.com/v1/chat/completions", "deepseek-v4-pro"),
        (
            {"model": "openrouter:a/b:free"},
            "https://openrouter.ai/api/v1/chat/completions",
            "a/b:free",
        ),
        (
            {"model": "groq:openai/gpt-oss-120b"},
            "https://api.groq.com/openai/v1/chat/completions",
            "openai/gpt-oss-120b",
        ),
        *[
            ({"model": name}, "http://127.0.0.1:11434/api/chat", name.removeprefix("ollama:"))
            for name in (
                "ollama:llama3.1:8b",
                "llama3.1:8b",
                "gpt-oss:20b",
                "deepseek-r1:8b",
                "muse-spark-1.1",
            )
        ],
        (
            {**BEDROCK, "claude.model": "claude-haiku-4-5", "claude.host": "other"},
            MANTLE + "/anthropic/v1/messages",
            "anthropic.claude-haiku-4-5",
        ),
        (
            {**BEDROCK, "model": "opus-5"},
            MANTLE + "/anthropic/v1/messages",
            "anthropic.claude-opus-5",
        ),
        (
            {**BEDROCK, "claude.model": "nvidia.nemotron-super-3-120b"},
            MANTLE + "/v1/chat/completions",
            "nvidia.nemotron-super-3-120b",
        ),
        ({**BEDROCK, "model": "openai.gpt-5.5"}, MANTLE + "/openai/v1/responses", "openai.gpt-5.5"),
        (
            {
                "model": "@p:m",
                "models.p.provider": "openai",
                "models.p.base_url": "https://x.test/ai?v=1",
            },
            "https://x.test/ai/chat/completions?v=1",
            "m",
        ),
    ],
)
def test_where_a_setting_leads(keys, settings, url, model):
    assert target(settings)[2:4] == (url, model)


@pytest.mark.parametrize(
    ("variable", "value", "model", "url"),
    [
        ("OPENAI_BASE_URL", "https://x.test/v1/", "gpt-5", "https://x.test/v1/chat/completions"),
        (
            "ANTHROPIC_BASE_URL",
            "https://x.test/claude",
            "sonnet",
            "https://x.test/claude/v1/messages",
        ),
        ("ANTHROPIC_BASE_URL", "https://x.test/v1", "sonnet", "https://x.test/v1/messages"),
        ("OLLAMA_HOST", "0.0.0.0", "m", "http://127.0.0.1:11434/api/chat"),
        ("OLLAMA_HOST", "::1", "m", "http://[::1]:11434/api/chat"),
        ("OLLAMA_HOST", ":8080", "m", "http://127.0.0.1:8080/api/chat"),
        ("OLLAMA_HOST", "https://x.test", "m", "https://x.test/api/chat"),
    ],
)
def test_base_url_variables(monkeypatch, variable, value, model, url):
    monkeypatch.setenv(variable, value)
    assert target({"model": model}).url == url


def test_the_order_of_the_rules(home, monkeypatch):
    with pytest.raises(ConfigError, match=r"(?s)ANTHROPIC_API_KEY.*zsmith pull.*\.gguf.*--model"):
        Agent().chat("hi")
    write(home / "models/m.gguf", "GGUF"), write(home / "models/last-pulled", "m.gguf\n")
    assert choose_model(Config()).provider == "local"
    for name in ("OPENROUTER", "DEEPSEEK", "META", "GEMINI", "OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(name + "_API_KEY", "k")
        assert choose_model(Config())[:3] == (name.lower(), "", f"${name}_API_KEY is set")
    assert choose_model(Config(given={"lightmetal.model": "m"}))[:2] == ("local", "m")


def test_a_single_gguf_beside_the_script_beats_the_provider(work):
    code = "import zsmith as z; print(z.choose_model(z.Config(given={'llm.provider': 'claude'})))"
    script, model = write(work / "bin/agent", code), write(work / "bin/a.gguf", "GGUF")
    assert python(script).stdout == f"local:{model}\n"
    write(work / "bin/b.gguf", "GGUF")
    done = python(script)
    assert done.stdout == "anthropic\n" and "Several .gguf files" in done.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "sonnet"}, "no API key.*ANTHROPIC_API_KEY"),
        ({"model": "sonnet", "anthropic.api.key": "sk-a\nb"}, "anthropic.api.key has a character"),
        (
            {"model": "@nope", "models.work.provider": "openai"},
            r"no profile @nope \(defined: work\)",
        ),
        (
            {"model": "@p:m", "models.p.provider": "openai", "models.p.api_key_env": "WORK_KEY"},
            r"\$WORK_KEY.*is not set",
        ),
        (
            {"model": "@p:m", "models.p.provider": "openai", "models.p.base_url": "localhost:1"},
            "models.p.base_url.*http://",
        ),
        ({"model": "@p:m", "models.p.provider": "grok-oauth"}, "one of anthropic"),
        ({"llm.provider": "antropic"}, "one of anthropic"),
        ({"llm.provider": "bedrock", "bedrock.region": "evil.test/"}, "an AWS region"),
        ({"claude.host": "https://x.test"}, "a host name alone"),
        ({"model": "ollama"}, "model=ollama:NAME"),
        ({"model": "claude-oauth:sonnet"}, "only Anthropic's own program.*ANTHROPIC_API_KEY"),
        ({"model": "codex-oauth:gpt-5"}, "only OpenAI's own program.*OPENAI_API_KEY"),
    ],
)
def test_a_wrong_setting_names_its_fix(settings, message):
    with pytest.raises((ConfigError, AuthError), match=message):
        target(settings)


def test_keys_headers_and_caching(keys):
    assert (
        target({"model": "sonnet"}).claude.cache
        and not target({"claude.host": "x.test"}).claude.cache
    )
    assert target({"model": "sonnet", "anthropic.api.key": "own"}).key() == "own"
    assert target({"openai.model": "m", "openai.host": "x.test", "openai.api.key": ""}).key() == ""
    mantle = {**BEDROCK, "bedrock.project.id": "p", "bedrock.api.key": "b"}
    assert target(mantle).headers == (("anthropic-workspace-id", "p"),)
    assert (target(mantle).key(), target(mantle).key_header) == ("b", "Authorization")
    nemotron = {**mantle, "claude.model": "nvidia.nemotron", "anthropic.workspace.id": "w"}
    assert target(nemotron).headers == (("openai-project", "p"),)


def test_a_bare_name_that_went_to_ollama_says_so(monkeypatch, pauses):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")
    with pytest.raises(NetworkError, match="'sonet' was read as an Ollama model"):
        Agent(model="sonet").chat("hi")


def test_a_grok_login_is_read_for_each_request_and_only_by_prefix(home, chat, monkeypatch):
    monkeypatch.setenv("XAI_BASE_URL", chat.will("a", "b").url)
    agent, path = Agent(model="grok-oauth:grok-4.6"), home.parent / ".grok/auth.json"
    with pytest.raises(AuthError, match=r"no login.*`grok login`"):
        agent.chat("hi")
    for token in ("first", "second"):
        old = {"key": "old", "expires_at": "2020-01-01T00:00:00Z"}
        write(
            path,
            json.dumps(
                {"a": {"key": token, "expires_at": "2999-01-01T00:00:00.123456789+01:00"}, "b": old}
            ),
        )
        agent.chat("hi")
    assert [r.headers["Authorization"] for r in chat.requests] == ["Bearer first", "Bearer second"]
    assert chat.requests[0].headers["User-Agent"].startswith("zsmith/")
    pytest.raises(ConfigError, Agent().chat, "hi")


def test_a_kimi_login_is_never_refreshed(work, claude, monkeypatch):
    monkeypatch.setenv("KIMI_BASE_URL", claude.will("ok", Response({}, 401)).url)
    monkeypatch.setenv("KIMI_CODE_HOME", str(work))
    agent, path = Agent(model="kimi-oauth:k3"), work / "credentials/kimi-code.json"
    login = {"access_token": "token", "refresh_token": "refresh", "expires_at": time.time() + 900}
    write(path, json.dumps(login))
    assert (
        agent.chat("hi") == "ok" and claude.requests[0].headers["Authorization"] == "Bearer token"
    )
    for text in (json.dumps(login), json.dumps({**login, "expires_at": 1}), "[]", "{"):
        write(path, text)
        with pytest.raises(AuthError, match="`kimi login`"):
            agent.chat("hi")
        assert path.read_text() == text
    assert len(claude.requests) == 2


def test_the_long_context_beta_widens_the_window():
    settings = {"anthropic.api.key": "made-up", "claude.betas": "context-1m-2025-08-07"}
    model = zsmith.conversation_of(Agent(model="sonnet-4-6", config=settings)).open_model()
    assert model.context_window(None) == 1_000_000
