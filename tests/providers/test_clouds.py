"""Escape hatches, short-lived keys, and the clouds, against their own SDKs."""

import contextlib
import json
import pickle

import pytest

import zsmith
from support import command, write
from support.replies import reply
from support.server import Response
from zsmith import Agent, AuthError, Config, ConfigError

HELLO = [{"role": "user", "content": "Hello"}]
EFFORT_FIELDS = {
    "anthropic": '"output_config":{"effort":"high"}',
    "openai-chat": '"reasoning_effort":"high"',
    "openai-responses": '"effort":"high"',
    "gemini": '"thinkingLevel":"HIGH"',
    "ollama": '"think":true',
}


def target_of(model, **settings):
    config = Config(given={"model": model, **{k.replace("_", "."): v for k, v in settings.items()}})
    return zsmith.open_model(zsmith.choose_model(config), config).target


def ours_and_theirs(server, wire, model, sdk_call, **settings):
    """Return the request that zsmith sends to a server, and the one that an SDK sends."""
    server.answer = lambda _: reply(wire, "Hi", stream=False)
    config = {"llm.stream": False, **{k.replace("_", "."): v for k, v in settings.items()}}
    assert Agent(model=model, config=config).chat("Hello") == "Hi"
    with contextlib.suppress(Exception):  # it may not like our reply
        sdk_call()
    ours, theirs = server.requests
    return ours, theirs


@pytest.mark.parametrize("prefix", ["llm.", "models.test."])
def test_effort_headers_and_body_reach_every_wire(service, prefix):
    added = {"effort": "high", "headers.X-Team": "search", "headers.user-agent": "mine/1"}
    added["body"] = {"extra": {"a": 1}, "max_tokens": None}
    settings = {**service.settings(), **{prefix + key: value for key, value in added.items()}}
    settings["models.test.model"] = service.model.replace("gpt-4o", "own-model")
    service.check_types = False
    Agent(config=settings).chat("go") if service.will("done") else None
    [request] = service.requests
    assert EFFORT_FIELDS[service.wire] in request.raw.decode()
    assert request.json["extra"] == {"a": 1} and "max_tokens" not in request.json
    assert (request.headers["X-Team"], request.headers.get_all("User-Agent")) == (
        "search",
        ["mine/1"],
    )


def test_they_are_guarded_and_a_header_is_a_secret(chat, work, home, monkeypatch):
    keys = [
        "azure.api_key_command",
        "llm.body",
        "llm.effort",
        "llm.headers.x",
        "models.a.b.headers.x",
    ]
    write(work / "app.properties", "".join(f"{key}=x\n" for key in keys))
    assert Config().skipped_keys == keys
    write(home / "app.properties", "llm.headers.x-one=made-up-secret")
    monkeypatch.setenv("ZSMITH_LLM_HEADERS_X_TWO", "made-up-secret")
    agent = chat.will(Response({"error": "bad made-up-secret"}, 403)).agent()
    with pytest.raises(AuthError) as raised:
        agent.chat("go")
    assert chat.requests[0].headers["X-Two"] == "made-up-secret"
    shown = (
        raised.value,
        command("doctor").stdout,
        pickle.dumps(agent),
        zsmith.child_environment(),
    )
    assert "made-up-secret" not in str(shown)


@pytest.mark.parametrize(
    ("key", "value"),
    [("llm.body", "[1]"), ("llm.body", '{"messages": []}'), ("llm.headers.x", "a\nb: c"),
     ("llm.headers.content-length", "1"), ("llm.effort", "much")],
)  # fmt: skip
def test_a_wrong_one_is_named(chat, key, value):
    with pytest.raises(ConfigError, match=key):
        Agent(config={**chat.settings(), key: value}).chat("go")


def test_a_key_command_runs_once_and_again_after_a_401(chat, work):
    settings = {**chat.settings(), "models.test.api_key_command": "echo x >> runs; wc -l < runs"}
    agent = Agent(config=settings)
    chat.will("1", "2", Response("", 401), "3", Response("", 401), Response("", 401))
    assert [agent.chat("go") for _ in range(3)] == ["1", "2", "3"]
    with pytest.raises(AuthError, match=r"what models\.test\.api_key_command prints"):
        agent.chat("go")
    assert [x.headers["Authorization"][-1] for x in chat.requests] == list("111223")
    with pytest.raises(AuthError, match=r"exit code 3 \(log in\)"):
        Agent(config={**settings, "models.test.api_key_command": "echo log in >&2; exit 3"}).chat(
            "a"
        )


def test_anthropics_token_variable_is_sent_as_its_sdk_does(server, monkeypatch):
    anthropic = pytest.importorskip("anthropic")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "made-up")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    create = anthropic.Anthropic().messages.create
    both = ours_and_theirs(
        server, "anthropic", None, lambda: create(model="m", max_tokens=1, messages=HELLO)
    )
    assert [(x.headers["Authorization"], x.headers["x-api-key"]) for x in both] == [
        ("Bearer made-up", None)
    ] * 2


@pytest.mark.parametrize("variable", ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"])
@pytest.mark.parametrize("model", ["my-deployment", "gpt-6.1-sol"])
def test_azure_is_called_as_its_sdk_does(server, monkeypatch, variable, model):
    openai = pytest.importorskip("openai")
    monkeypatch.setenv(variable, "made-up")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url + "/")
    is_chat = model == "my-deployment"
    route = "chat/completions" if is_chat else "responses"
    assert target_of(f"azure:{model}").url == f"{server.url}/openai/v1/{route}"
    monkeypatch.setenv("OPENAI_API_VERSION", "2025-04-01-preview")
    client = openai.AzureOpenAI()

    def sdk_call():
        if is_chat:
            return client.chat.completions.create(model=model, messages=HELLO)
        return client.responses.create(model=model, input="Hello")

    wire = "openai-chat" if is_chat else "openai-responses"
    ours, theirs = ours_and_theirs(server, wire, f"azure:{model}", sdk_call)
    header = "api-key" if variable.endswith("KEY") else "Authorization"
    assert ours.path == theirs.path and ours.headers[header] == theirs.headers[header] is not None


@pytest.fixture
def gcloud(work, monkeypatch):
    write(work / "bin/gcloud", "#!/bin/sh\necho made-up").chmod(0o755)
    monkeypatch.setenv("PATH", str(work / "bin"), prepend=":")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "my-project")


@pytest.mark.parametrize("location", ["global", "eu", "europe-west4"])
def test_claude_on_vertex_is_called_as_its_sdk_does(server, gcloud, monkeypatch, location):
    anthropic = pytest.importorskip("anthropic")
    given = dict(region=location, project_id="my-project", access_token="made-up")
    monkeypatch.setenv("CLOUD_ML_REGION", location)
    assert target_of("vertex:sonnet").url.startswith(
        str(anthropic.AnthropicVertex(**given).base_url)
    )
    monkeypatch.setenv("VERTEX_BASE_URL", server.url)
    create = anthropic.AnthropicVertex(**given, base_url=server.url + "/v1").messages.create
    model = "claude-haiku-4-5@20251001"
    both = ours_and_theirs(
        server,
        "anthropic",
        f"vertex:{model}",
        lambda: create(model=model, max_tokens=1, messages=HELLO),
    )
    ours, theirs = (
        (
            x.path.replace("%40", "@"),
            x.headers["Authorization"],
            x.json["anthropic_version"],
            "model" in x.json,
        )
        for x in both
    )
    assert ours == theirs


def test_gemini_on_vertex_is_called_as_its_sdk_does(server, gcloud, monkeypatch):
    genai = pytest.importorskip("google.genai")
    from google.oauth2.credentials import Credentials

    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
    monkeypatch.setenv("VERTEX_BASE_URL", server.url)
    client = genai.Client(
        vertexai=True,
        project="my-project",
        location="europe-west4",
        credentials=Credentials("made-up"),
        http_options={"base_url": server.url},
    )
    generate = client.models.generate_content
    both = ours_and_theirs(
        server, "gemini", "vertex", lambda: generate(model="gemini-3.8-flash", contents="Hello")
    )
    ours, theirs = ((x.path, x.headers["Authorization"]) for x in both)
    assert ours == theirs


@pytest.mark.parametrize("source", ["environment", "profile", "process", "sign-on"])
def test_bedrock_is_signed_as_botocore_does(server, home, work, monkeypatch, source):
    auth = pytest.importorskip("botocore.auth")
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    keys = {
        "aws_access_key_id": "MADEUP",
        "aws_secret_access_key": "made/up",
        "aws_session_token": "t",
    }
    printed = json.dumps(
        dict(zip(["AccessKeyId", "SecretAccessKey", "SessionToken"], keys.values()))
    )
    write(work / "bin/aws", f"#!/bin/sh\necho '{printed}'").chmod(0o755)
    line = {"process": "credential_process = aws", "sign-on": "sso_session = s"}.get(source, "")
    write(home.parent / ".aws/config", f"[profile work]\nregion = eu-north-1\n{line}")
    if source == "profile":
        write(home.parent / ".aws/credentials", "[work]\n" + "\n".join(map("=".join, keys.items())))
    for name, value in keys.items() if source == "environment" else ():
        monkeypatch.setenv(name.upper(), value)
    monkeypatch.setenv("PATH", str(work / "bin"), prepend=":")
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert (
        target_of("bedrock").url
        == "https://bedrock-mantle.eu-north-1.api.aws/anthropic/v1/messages"
    )
    monkeypatch.setenv("BEDROCK_BASE_URL", server.url)
    server.will(reply("anthropic", "Hi"))
    assert Agent(model="bedrock:sonnet").chat("Grüße") == "Hi"
    [sent] = server.requests
    signed = {name: sent.headers[name] for name in ("x-amz-date", "x-amz-security-token")}
    request = AWSRequest("POST", server.url + sent.path, signed, sent.raw)
    request.context["timestamp"] = signed["x-amz-date"]
    signer = auth.SigV4Auth(Credentials(*keys.values()), "bedrock-mantle", "eu-north-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    signer._inject_signature_to_request(request, signer.signature(text, request))
    assert sent.headers["Authorization"] == request.headers["Authorization"]


@pytest.mark.parametrize(
    ("model", "settings", "advice"),
    [
        ("azure:mine", {}, "AZURE_OPENAI_ENDPOINT"),
        ("azure:mine", {"azure_resource": "mine"}, "Set AZURE_OPENAI_API_KEY"),
        ("vertex", {}, "GOOGLE_CLOUD_PROJECT"),
        ("vertex", {"vertex_project": "p", "vertex_location": "a.test/"}, "vertex.location"),
        (
            "bedrock",
            {"bedrock_region": "eu-north-1", "bedrock_profile": "gone"},
            "AWS profile gone",
        ),
    ],
)
def test_a_cloud_says_what_it_lacks(model, settings, advice):
    with pytest.raises(zsmith.ZsmithError, match=advice):
        target_of(model, **settings)


def test_azure_keeps_responses_off_a_version_that_is_too_old_for_it(server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    server.will(reply("openai-responses", "Hi"))
    assert Agent(model="azure:gpt-5").chat("Hello") == "Hi"
    assert server.requests[0].path == "/openai/v1/responses"
    assert target_of("azure:gpt-4o").url.endswith("/chat/completions?api-version=2024-10-21")
