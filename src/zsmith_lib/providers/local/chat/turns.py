"""A conversation as the messages and tools that a chat template takes."""

from __future__ import annotations

import binascii
from collections.abc import Callable, Sequence
from typing import Any

from ....base.jsondata import Json
from ....base.text import one_line
from ....core.messages import Message, text_of
from ....core.model import SCHEMA_REQUEST, Request
from ...wires.wire import IMAGE_LEFT_OUT
from .grammar import spaced_json

_LONGEST_CALL_LABEL = 80  # of the arguments that name a call
# Control tokens start with one of these. In content they travel as noncharacters, so that only
# the template can write one.
_MASKS = {"<": "\ufdd0", "[": "\ufdd1"}
# A mask that the content itself has is replaced, or it would be unmasked later.
_MASKING = str.maketrans({**_MASKS, "\ufdd0": "\ufffd", "\ufdd1": "\ufffd"})
_LONGEST_SHORT_PROMPT = 2000  # characters
_TOOL_GUIDE = """You can call these tools:
<tools>{tools}</tools>

To call tools, reply in this form:
<tool_call>[{{"name": "tool_name", "arguments": {{"parameter": "value"}}}}]</tool_call>
When you have their results, answer in plain text."""


def masked(value: Any) -> Any:
    """Return JSON data with a mask for each character that could start a control token."""
    if isinstance(value, dict):
        return {masked(key): masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item) for item in value]
    return value.translate(_MASKING) if isinstance(value, str) else value


def unmasked(text: str) -> str:
    for character, mask in _MASKS.items():
        text = text.replace(mask, character)
    return text


def template_tools(request: Request) -> list[Json]:
    """Return a request's tools, masked, in the shape that templates take."""
    tools = []
    for name, description, schema in request.tools:
        tool = {"name": name, "description": description, "parameters": _without_noise(schema)}
        tools.append(masked(tool))
    return tools


def _without_noise(schema: Any) -> Any:
    """Return a schema without the keywords that tell the model nothing.

    The grammar closes objects anyway, and each prompt token costs time on a CPU.
    """
    if not isinstance(schema, dict):
        return schema
    noise: list[Any] = [("additionalProperties", False), ("required", [])]
    return {
        key: _without_noise(value) for key, value in schema.items() if (key, value) not in noise
    }


def with_schema_in_the_system_prompt(request: Request) -> Request:
    """Move a short first prompt's request for a schema to where many prompts share its tokens.

    After a long prompt, or beside tools, that would save little.
    """
    if request.tools or len(request.messages) != 1:
        return request
    *prompt, last = request.messages[0].content
    is_short = 0 < len(text_of(prompt)) < _LONGEST_SHORT_PROMPT
    if not (is_short and last.get("text", "").startswith(SCHEMA_REQUEST)):
        return request
    system = f"{request.system}\n{last['text']}".lstrip()
    return request._replace(system=system, messages=[Message("user", prompt)])


def native_messages(messages: Sequence[Message], origin: str) -> list[Json]:
    """Return masked messages in OpenAI's shape, with each call's arguments as an object."""
    made: list[Json] = []
    calls: list[Json] = []
    for message in messages:
        for block in message.blocks("tool_result"):
            result = {
                "role": "tool",
                "name": block["name"],
                "content": _result_label(block, calls) + _plain_text(block["content"]),
                "tool_call_id": _short_id(block["tool_use_id"]),
            }
            made.append(result)
        entry: Json = {"role": message.role, "content": _plain_text(message.content)}
        if calls := message.blocks("tool_use"):
            entry["tool_calls"] = [_native_call(call) for call in calls]
        thoughts = message.blocks("thinking")
        if thoughts and message.origin == origin:
            entry["reasoning_content"] = thoughts[0]["thinking"]
        if entry["content"] or calls:
            made.append(entry)
    return joined_turns(masked(made))


def _result_label(result: Json, calls: Sequence[Json]) -> str:
    """Return the words that say which of a reply's several calls a result answers.

    Most templates show a result without its call, and a small model then mixes the results up.
    """
    if len(calls) < 2:
        return ""
    for call in calls:
        if call["id"] == result["tool_use_id"]:
            arguments = one_line(", ".join(map(str, call["input"].values())), _LONGEST_CALL_LABEL)
            return f"{call['name']}({arguments}): "
    return ""


def _native_call(call: Json) -> Json:
    function = {"name": call["name"], "arguments": call["input"]}
    return {"id": _short_id(call["id"]), "type": "function", "function": function}


def _short_id(call_id: str) -> str:
    """Return an id of nine letters or digits, since Mistral's templates take nothing else."""
    return f"c{binascii.crc32(call_id.encode()):08x}"


def _plain_text(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    shown = [block for block in content if block["type"] in ("text", "image")]
    return "\n".join(block.get("text", IMAGE_LEFT_OUT) for block in shown)


def joined_turns(messages: list[Json]) -> list[Json]:
    """Join neighbours of the same role: many templates insist that user and assistant alternate."""
    joined: list[Json] = []
    for message in messages:
        role = message["role"]
        repeats_role = joined and joined[-1]["role"] == role
        if repeats_role and role != "tool":
            earlier = joined.pop()["content"]
            message = {**message, "content": f"{earlier}\n\n{message['content']}"}
        joined.append(message)
    return joined


def one_call_a_turn(messages: list[Json]) -> list[Json]:
    """Give each call a turn of its own, just before its result.

    Another model may have made several, where this one's template takes one.
    """
    calls = {}
    for message in messages:
        for call in message.get("tool_calls", ()):
            calls[call["id"]] = call
    turns = []
    for message in messages:
        if message["role"] == "tool":
            call = calls[message["tool_call_id"]]
            turns.append({"role": "assistant", "content": "", "tool_calls": [call]})
        if "tool_calls" not in message:
            turns.append(message)
    return turns


def with_calls_as_text(
    messages: list[Json], written: Callable[[list[Json]], str], has_tool_role: bool
) -> list[Json]:
    """Put calls into their messages' text, for a template that does not render them."""
    plain = []
    for message in messages:
        role = message["role"]
        text = message["content"]
        if calls := message.get("tool_calls"):
            text += written([call["function"] for call in calls])
        elif role == "tool" and not has_tool_role:
            role = "user"
            text = f"<tool_response>{text}</tool_response>"
        plain.append({"role": role, "content": text})
    return joined_turns(plain)


def tool_guide(tools: list[Json]) -> str:
    """Return instructions for calling the tools, for a template that has none of its own."""
    return _TOOL_GUIDE.format(tools=spaced_json(tools)) if tools else ""
