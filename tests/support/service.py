"""A scripted provider behind real HTTP, which rejects what the real one would."""

import json
import re

from zsmith import Agent

from . import sdk_types
from .replies import SIGNATURE, reply
from .server import DROP, STALL, Response, Server

KEY = "sk-made-up-key-0123456789"
# Each wire's profile provider, a model, and its route.
WIRES = {
    "anthropic": ("anthropic", "claude-sonnet-4-6", "/v1/messages"),
    "openai-chat": ("openai", "gpt-4o", "/v1/chat/completions"),
    "openai-responses": ("openai-responses", "gpt-5", "/v1/responses"),
    "gemini": ("gemini", "gemini-3.8-flash", "/v1beta/models/"),
    "ollama": ("ollama", "llama3.1", "/api/chat"),
}


def check_schema(schema, name_pattern=".*", is_gemini=False):
    """The rules for a tool's schema, from the vendors' error messages."""
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}, "not at the top level"
    assert schema["type"] == "object"
    assert all(re.fullmatch(name_pattern, name) for name in schema["properties"]), "property keys"
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        assert isinstance(node, dict), "a schema must be an object"
        kinds = node.get("type", [])
        assert "array" not in kinds or "items" in node, "array schema missing items"
        assert isinstance(node.get("required", []), list)
        assert set(node.get("required", ())) <= set(node.get("properties", ())), "not defined"
        if "$ref" in node:
            _, place, name = node["$ref"].split("/")
            assert place in ("$defs", "definitions") and name in schema[place], "undefined"
            assert not is_gemini or node.keys() <= {"$ref", "description", "default"}
        assert not (is_gemini and "type" in node) or isinstance(kinds, str), "cannot start list"
        for keyword in ("properties", "$defs", "definitions"):
            assert isinstance(node.get(keyword, {}), dict)
            waiting += node.get(keyword, {}).values()
        waiting += [x for keyword in ("anyOf", "oneOf", "allOf") for x in node.get(keyword, ())]
        waiting += [node["items"]] if "items" in node else []


def check_strict_turns(messages):
    """As Mistral's API and the templates of its models do."""
    roles = " ".join(message["role"] for message in messages)
    assert not re.search("tool user|user user|assistant assistant", roles), "unexpected role"
    calls = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    assert all(re.fullmatch("[A-Za-z0-9]{9}", call) for call in calls), "tool call id"


def check_anthropic(body):
    waiting, seen = [], []
    assert body["messages"][0]["role"] == "user"
    for tool in body.get("tools", ()):
        if "input_schema" in tool:
            check_schema(tool["input_schema"], r"[a-zA-Z0-9_.-]{1,64}")
    assert json.dumps(body).count('"cache_control"') <= 4
    for message in body["messages"]:
        blocks = message["content"]
        assert blocks, "empty message"
        assert all(b["text"].strip() for b in blocks if b["type"] == "text"), "blank text block"
        assert all(b["signature"] for b in blocks if b["type"] == "thinking"), "unsigned thinking"
        assert [b.get("tool_use_id") for b in blocks[: len(waiting)]] == waiting, "missing result"
        assert sum(b["type"] == "tool_result" for b in blocks) == len(waiting), "stray result"
        waiting = [b["id"] for b in blocks if b["type"] == "tool_use"]
        seen += waiting
    assert not waiting and len(set(seen)) == len(seen)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]+", call_id) for call_id in seen), "bad call id"
    if re.search(r"-(4-[78]|5(-\d)?)$", body["model"]) and not body["model"].endswith("4-5"):
        assert "temperature" not in body, "sampling is not supported"
    if re.search(r"(opus|sonnet)-5-[56]|fable-5-\d", body["model"]):
        assert body.get("tool_choice", {}).get("type") != "any", "forcing is not supported"


def check_openai_chat(body):
    waiting = []
    for tool in body.get("tools", ()):
        check_schema(tool["function"]["parameters"], is_gemini="gemini" in body["model"])
    if "mistral" in body["model"]:
        check_strict_turns(body["messages"])
    for message in body["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            assert isinstance(message["content"], str) or "claude" in body["model"]
            continue
        assert not waiting, "missing result"
        assert message.get("tool_calls") != [] and (message["content"] or message.get("tool_calls"))
        for call in message.get("tool_calls", ()):
            assert (
                isinstance(json.loads(call["function"]["arguments"]), dict)
                and len(call["id"]) <= 40
            )
            waiting.append(call["id"])
        if waiting and body["model"].startswith("deepseek"):
            assert "reasoning_content" in message
    assert not waiting


def check_openai_responses(body):
    items = body["input"]
    for tool in body.get("tools", ()):
        if "parameters" in tool:
            check_schema(tool["parameters"])
    calls = [item["call_id"] for item in items if item["type"] == "function_call"]
    assert calls == [item["call_id"] for item in items if item["type"] == "function_call_output"]
    assert body["store"] is False and all(
        "strict" in t for t in body.get("tools", ()) if "name" in t
    )
    for item, following in zip(items, [*items[1:], {"role": "user"}]):
        assert item["type"] != "reasoning" or following.get("role") != "user", "lone reasoning"


def check_gemini(body):
    waiting = []
    assert not re.search(r'"(\$schema|exclusiveM\w+|const)":', json.dumps(body.get("tools")))
    for tool in body.get("tools", ()):
        for function in tool.get("functionDeclarations", ()):
            check_schema(function["parametersJsonSchema"], is_gemini=True)
    for content in body["contents"]:
        parts = content["parts"]
        assert (
            parts
            and [p["functionResponse"]["name"] for p in parts if "functionResponse" in p] == waiting
        )
        calls = [part for part in parts if "functionCall" in part]
        assert not calls or calls[0].get("thoughtSignature"), "unsigned call"
        waiting = [part["functionCall"]["name"] for part in calls]
    assert not waiting


def check_ollama(body):
    assert body["options"]["num_ctx"] > 0 and "tool_choice" not in body
    for tool in body.get("tools", ()):
        check_schema(tool["function"]["parameters"])
    calls = [call["function"]["name"] for m in body["messages"] for call in m.get("tool_calls", ())]
    assert calls == [m["tool_name"] for m in body["messages"] if m["role"] == "tool"]


class Service(Server):
    """Its script holds replies as `ScriptedModel` takes them, or raw responses."""

    def __init__(self, wire, tls=None):
        super().__init__(tls)
        self.wire = wire
        self.provider, self.model, self.route = WIRES[wire]
        self.check_types = True

    def settings(self, **more):
        profile = {
            "provider": self.provider,
            "model": self.model,
            "base_url": self.url,
            "api_key": KEY,
        }
        general = {key.replace("_", "."): value for key, value in more.items()}
        return {"model": "@test", **{f"models.test.{k}": v for k, v in profile.items()}, **general}

    def environment(self):
        return {"ZSMITH_" + k.upper().replace(".", "_"): v for k, v in self.settings().items()}

    def agent(self, *tools, **settings):
        return Agent(tools=tools, config=self.settings(**settings))

    @property
    def sent(self):
        return self.requests[-1].json

    def answer(self, request):
        try:
            self.check(request)
        except (AssertionError, LookupError, ValueError) as error:
            print(f"rejected: {error!r}")
            return Response(
                {"error": {"message": "the scripted service rejects this request"}}, 400
            )
        step = super().answer(request)
        if isinstance(step, Response) or step is STALL or step is DROP:
            return step
        stream = request.json.get("stream") or ":stream" in request.path
        return reply(self.wire, *(step if isinstance(step, list) else [step]), stream=stream)

    def check(self, request):
        body = request.json
        json.dumps(body, ensure_ascii=False).encode()  # fails on a lone surrogate
        assert body.get("tools") or not {"tool_choice", "toolConfig"} & body.keys()
        globals()["check_" + self.wire.replace("-", "_")](body)
        if self.check_types:
            sdk_types.check(self.wire, body)

    def echoed_state(self):
        return SIGNATURE.encode() in self.requests[-1].raw
