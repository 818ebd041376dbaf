"""Reading and checking the worked runs that `with_examples` takes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Union

from ..base.errors import ConfigError, reason_of
from ..base.files import absolute_path, open_regular_file
from ..base.jsondata import Json, parse_json
from ..base.text import UndecodableText, decode_text, did_you_mean, split_lines
from ..core.messages import Message
from ..core.tool import Tool
from ..schema.conform import Mismatch
from ..teaching.example import Example
from .history import INTERRUPTED
from .rows import read_rows

ExampleSource = Union[str, "os.PathLike[str]", Iterable[Iterable[Mapping[str, Any]]]]
_EXAMPLE_FORM = "an example is a list of messages, as `agent.messages` gives it"


def read_examples(source: ExampleSource, tools: Mapping[str, Tool]) -> tuple[Example, ...]:
    """Read all examples, or raise ConfigError with the place of the first that is wrong."""
    if isinstance(source, (str, os.PathLike)):
        conversations = conversations_in(os.fspath(source))
    elif isinstance(source, Iterable) and not isinstance(source, (bytes, Mapping)):
        conversations = {f"Example {number}": rows for number, rows in enumerate(source, 1)}
    else:
        raise ConfigError("with_examples takes a list of conversations, or the path of a file.")
    examples = []
    for number, (place, rows) in enumerate(conversations.items()):
        try:
            messages = _checked_example(rows, tools)
            examples.append(Example(_with_own_ids(messages, number)))
        except (ValueError, ConfigError) as error:
            raise ConfigError(f"{place}: {str(error).removesuffix('.')}.") from None
    return tuple(examples)


def conversations_in(path: str) -> dict[str, Any]:
    """Return what each line of an examples file holds, by the line's place."""
    try:
        with open_regular_file(absolute_path(path)) as file:
            text = decode_text(file.read())
    except UndecodableText as error:
        raise ConfigError(f"Cannot read {path}: {error}. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read the examples in {path}: {reason_of(error)}.") from None
    conversations = {}
    for number, line in enumerate(split_lines(text), 1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        try:
            conversations[place] = parse_json(line)
        except ValueError as error:
            raise ConfigError(
                f"{place}: it is not JSON ({error}). Put one conversation on each line."
            ) from None
    if not conversations:
        raise ConfigError(f"{path} has no examples. Make some with `zsmith eval --save-examples`.")
    return conversations


def _checked_example(rows: Any, tools: Mapping[str, Tool]) -> list[Message]:
    """Return one example's messages. Raises ValueError or ConfigError if it is no finished run."""
    if not isinstance(rows, (list, tuple)) or not all(isinstance(row, Mapping) for row in rows):
        raise ValueError(_EXAMPLE_FORM)
    stored = read_rows(rows)
    messages = stored.messages
    if not messages or rows[0]["role"] != "user":
        raise ValueError("it must start with the user's prompt")
    ends_with_a_prompt = messages[-1].role == "user" and not messages[-1].blocks("tool_result")
    if stored.held or ends_with_a_prompt:
        raise ValueError("it is not finished. End it with the answer")
    for call, result in _calls_with_results(messages):
        _check_example_call(call, result, tools)
    return messages


def _calls_with_results(messages: list[Message]) -> Iterator[tuple[Json, Json]]:
    for message, following in zip(messages, messages[1:]):
        yield from zip(message.blocks("tool_use"), following.blocks("tool_result"))


def _check_example_call(call: Json, result: Json, tools: Mapping[str, Tool]) -> None:
    name = call["name"]
    if name not in tools:
        known = ", ".join(sorted(tools)) or "none"
        raise ValueError(
            f"it calls {name!r:.80}, which is not one of the agent's tools: {known}."
            f"{did_you_mean(name, tools)} Add the tool first, or take the example out"
        )
    if result["content"] == INTERRUPTED:
        raise ValueError(f"its call to {name} has no result. Add one")
    if result["is_error"]:  # it may show how a mistake is mended
        return
    try:
        tools[name]._checked(call["input"])
    except Mismatch as problem:
        raise ValueError(f"its call to {name} does not fit that tool: {problem}") from None


def _with_own_ids(messages: list[Message], number: int) -> list[Message]:
    """Give an example's calls ids that neither another example nor a conversation has."""
    ids: dict[str, str] = {}

    def renamed(block: Json) -> Json:
        if block["type"] not in ("tool_use", "tool_result"):
            return block
        field = "id" if block["type"] == "tool_use" else "tool_use_id"
        new_id = ids.setdefault(block[field], f"example_{number}_{len(ids)}")
        return {**block, field: new_id}

    return [Message(each.role, list(map(renamed, each.content))) for each in messages]
