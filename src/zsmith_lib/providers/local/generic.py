"""The generic dialect: tools, calls and results as tagged JSON inside ordinary chat turns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core.jsondata import Json, parse_json
from ...core.messages import CALL_WAS_CUT, Message, call_block, text_of
from ...core.model import Request
from ...core.tool import ToolSpec
from ..wires.wire import IMAGE_LEFT_OUT
from .grammar import Grammar, gbnf_choice, gbnf_text, spaced_json

# Without its `>`, which most tokenizers join to what follows.
CALL_TRIGGER = "<tool_call"
CALLS_OPEN, CALLS_CLOSE = "<tool_call>", "</tool_call>"
_MOST_CALLS_IN_A_TURN = 8
_TOOL_GUIDE = """You can call these tools:
<tools>{tools}</tools>

To call tools, reply in this form:
<tool_call>[{{"name": "tool_name", "arguments": {{"parameter": "value"}}}}]</tool_call>
Results come back inside <tool_response>. Once you have what you need, answer in plain text."""


def generic_turns(request: Request) -> list[tuple[str, str]]:
    """The conversation as (role, text), with users and the assistant taking turns."""
    tools = [
        {"name": name, "description": about, "parameters": _without_noise(schema)}
        for name, about, schema in request.tools
    ]
    guide = _TOOL_GUIDE.format(tools=spaced_json(tools)) if tools else ""
    system = "\n\n".join(filter(None, (request.system, guide)))
    turns = [("system", system)] if system else []
    for message in request.messages:
        text = _generic_text(message)
        if turns and turns[-1][0] == message.role:
            text = turns.pop()[1] + "\n\n" + text
        turns.append((message.role, text))
    return turns


def _without_noise(schema: Any) -> Any:
    """The grammar closes objects anyway, and each prompt token costs time on a CPU."""
    if not isinstance(schema, dict):
        return schema
    noise: list[Any] = [("additionalProperties", False), ("required", [])]
    return {k: _without_noise(value) for k, value in schema.items() if (k, value) not in noise}


def _generic_text(message: Message) -> str:
    results = [
        f"<tool_response>{text_of(block['content'])}</tool_response>"
        for block in message.blocks("tool_result")
    ]
    calls = [{"name": b["name"], "arguments": b["input"]} for b in message.blocks("tool_use")]
    texts = [
        b.get("text", IMAGE_LEFT_OUT) for b in message.content if b["type"] in ("text", "image")
    ]
    written = CALLS_OPEN + spaced_json(calls) + CALLS_CLOSE if calls else ""
    return "\n".join(results + texts) + written


def calls_expression(grammar: Grammar, tools: Sequence[ToolSpec], may_be_empty: bool) -> str:
    """What follows `CALL_TRIGGER`. Models that know this form write `[]` for "no tool fits"."""
    forms = (
        gbnf_text(f'{{"name": {spaced_json(name)}, "arguments": ')
        + f' {grammar.value(schema, schema)} "}}"'
        for name, _, schema in tools
    )
    call = grammar.rule(gbnf_choice(forms))
    calls = f'({call} (", " {call}){{0,{_MOST_CALLS_IN_A_TURN - 1}}}){"?" if may_be_empty else ""}'
    return f'">[" {calls} {gbnf_text("]" + CALLS_CLOSE)}'


def read_calls(written: str) -> list[Json]:
    """The calls in the text after `CALL_TRIGGER`. The grammar leaves one fault: being cut off."""
    try:
        calls = parse_json(written.removeprefix(">").removesuffix(CALLS_CLOSE))
    except ValueError:
        name = written.partition('"name": "')[2].partition('"')[0]
        return [{**call_block(None, name, {}), "fault": CALL_WAS_CUT}]
    return [call_block(None, call["name"], call["arguments"]) for call in calls]
