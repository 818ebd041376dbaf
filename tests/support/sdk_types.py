"""The official SDKs' request types as judges. Unknown fields are faults too."""

import collections.abc
import functools
import importlib.util
import json
import types
import typing

import typing_extensions

AVAILABLE = all(map(importlib.util.find_spec, ("anthropic", "openai", "ollama", "pydantic")))


def check(wire, body):
    if AVAILABLE:
        globals()["check_" + wire.replace("-", "_")](dict(body))


def check_anthropic(body):
    from anthropic.types import MessageCreateParams

    body.pop("temperature", None)  # the SDK describes a newer API version than the one we ask for
    match(body, MessageCreateParams)


def check_openai_chat(body):
    from openai.types.chat import CompletionCreateParams

    extensions = ("reasoning_content", "reasoning_details", "extra_content")  # of other vendors
    match(
        json.loads(
            json.dumps(body), object_hook=lambda x: {k: x[k] for k in x if k not in extensions}
        ),
        CompletionCreateParams,
    )


def check_openai_responses(body):
    from openai.types.responses import ResponseCreateParams

    match(body, ResponseCreateParams)


def check_gemini(body):
    from google.genai import types as gemini

    for content in body.pop("contents"):
        for part in content["parts"]:
            part = {k: v for k, v in part.items() if k != "thoughtSignature"}  # not always base64
            gemini.Content.model_validate_json(json.dumps({**content, "parts": [part]}))
    config = {**body.pop("generationConfig", {}), **body}
    gemini.GenerateContentConfig.model_validate_json(json.dumps(config))


def check_ollama(body):
    from ollama import Message, Options
    from ollama._types import ChatRequest

    messages = [
        {**m, "images": [{"value": x} for x in m.get("images", ())]} for m in body["messages"]
    ]
    ChatRequest.model_validate({**body, "messages": [Message.model_validate(m) for m in messages]})
    assert body.keys() <= ChatRequest.model_fields.keys()
    assert body["options"].keys() <= Options.model_fields.keys()
    assert all(message.keys() <= Message.model_fields.keys() for message in messages)


@functools.cache
def fields_of(typed_dict):
    return typing_extensions.get_type_hints(typed_dict, include_extras=True)


def match(value, hint, path="body"):
    form, arguments = typing_extensions.get_origin(hint), typing_extensions.get_args(hint)
    if form in (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated):
        match(value, arguments[0], path)
    elif form in (typing.Union, types.UnionType):
        match_any(value, arguments, path)
    elif form in (typing.Literal, typing_extensions.Literal):
        assert value in arguments, f"{path}: {value!r} is not one of {arguments}"
    elif typing_extensions.is_typeddict(hint):
        match_fields(value, fields_of(hint), path)
    elif form is dict:
        assert isinstance(value, dict), path
    elif form and issubclass(form, collections.abc.Iterable):
        assert isinstance(value, list), f"{path} is no list"
        for index, item in enumerate(value):
            match(item, arguments[0], f"{path}[{index}]")
    else:
        assert isinstance(value, (int, float) if hint is float else hint), f"{path} is no {hint}"


def match_fields(value, fields, path):
    assert isinstance(value, dict), f"{path} is no object"
    for name, hint in fields.items():
        assert (
            name in value or typing_extensions.get_origin(hint) is not typing_extensions.Required
        ), f"{path} lacks {name}"
    for name in sorted(value, key=lambda name: name not in ("type", "role")):
        assert name in fields, f"{path}.{name} is unknown"
        match(value[name], fields[name], f"{path}.{name}")


def match_any(value, options, path):
    problems = []
    for option in options:
        try:
            return match(value, option, path)
        except AssertionError as problem:
            problems.append(str(problem))
    raise AssertionError(max(problems, key=lambda problem: len(problem.split()[0])))
