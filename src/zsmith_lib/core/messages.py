"""A conversation's data: Anthropic-shaped blocks, whichever provider answers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..base.jsondata import Json, dump_json, parse_json, well_formed_json
from ..base.text import one_line, well_formed

OWN_CALL_PREFIX = "call_zs"  # starts the ids that we make up
_BLOCK_FIELDS: dict[str, dict[str, Any]] = {
    "text": {"text": str},
    "image": {"source": dict},
    "thinking": {"thinking": str},
    "opaque": {"vendor": dict},
    "tool_use": {"id": str, "name": str, "input": dict},
    "tool_result": {"tool_use_id": str, "name": str, "content": (str, list), "is_error": bool},
}
BYTES_PER_TOKEN = 3.5
_IMAGE_TOKENS = 1600
_BLOCK_TOKENS = 16
CALL_WAS_CUT = (
    "This call was cut off by the output limit, so it was not run. "
    "Send it again with shorter arguments, or in several calls."
)


class Message:
    """One turn of a conversation. It never changes once it is in a history.

    Each block is a dict with a "type" and these fields:

        text         text; an attached document's also has a `file`: its `name`, and for a PDF
                     its `media_type` and base64 `data`
        image        source, a dict with the `media_type` and the base64 `data`
        thinking     thinking
        tool_use     id, name, input (a dict); with a `fault`, the call is refused with that text
        tool_result  tool_use_id, name, content (a text, or text and image blocks), is_error
        opaque       nothing but a `vendor` slot

    Any block may have a `vendor` slot: a dict of private state, such as a signature, that means
    something only to the model that wrote it.

    Args:
        role: "user" or "assistant". The results of calls are in a message of the user.
        content: The blocks.
        origin: The model that wrote it, or whose calls it answers. Empty once its `vendor` slots
            must no longer be sent.
    """

    __slots__ = ("content", "encoded", "encoded_for", "origin", "refused", "role")

    def __init__(self, role: str, content: list[Json], origin: str = "") -> None:
        self.role = role
        self.content = content
        self.origin = origin
        self.encoded = b""  # a wire keeps its bytes here, so that each message is encoded once
        self.encoded_for: object = None
        self.refused: tuple[tuple[str, str], ...] = ()  # who has refused which kind of its blocks

    def blocks(self, kind: str) -> list[Json]:
        """List the blocks of one type.

        Args:
            kind: Their "type", such as "tool_use".
        """
        return [block for block in self.content if block["type"] == kind]

    @property
    def text(self) -> str:
        """The text blocks, joined."""
        return text_of(self.content)

    def __repr__(self) -> str:
        return f"Message({self.role!r}, {self.content!r})"


class Usage(NamedTuple):
    """Token counts. Two of them can be added.

    Args:
        input_tokens: All that were sent, with those read from and written to the cache.
        output_tokens: All that the model wrote, with its reasoning.
        cache_read_tokens: The input tokens that came from the provider's cache.
        cache_write_tokens: The input tokens that went into that cache.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:  # type: ignore[override]
        return Usage(*map(sum, zip(self, other)))

    def to_dict(self) -> dict[str, int]:
        """Return the counts by their names, ready for JSON."""
        return self._asdict()


def text_block(text: str) -> Json:
    return {"type": "text", "text": well_formed(text)}


def text_of(content: str | Iterable[Json]) -> str:
    if isinstance(content, str):
        return content
    return "".join(block["text"] for block in content if block["type"] == "text")


def typed_text(content: Iterable[Json]) -> str:
    """Return the text of a prompt's blocks, without the documents that are attached to it."""
    return text_of(block for block in content if "file" not in block)


def typed_prompt(message: Message) -> str:
    """Return a message's own text, without attachments and the request for a schema."""
    for block in message.content:
        if text := typed_text([block]):
            return text
    return ""


def images_of(content: str | Iterable[Json]) -> list[Json]:
    if isinstance(content, str):
        return []
    return [block for block in content if block["type"] == "image"]


def has_attachments(messages: Iterable[Message]) -> bool:
    return any(block["type"] == "image" or "file" in block for block in all_blocks(messages))


def all_blocks(messages: Iterable[Message]) -> Iterator[Json]:
    """Yield the blocks of a conversation, in order."""
    for message in messages:
        yield from message.content


def estimated_tokens(content: str | Sequence[Json]) -> float:
    """Estimate the tokens of a text or of blocks, without a tokenizer."""
    if isinstance(content, str):
        return len(content.encode()) / BYTES_PER_TOKEN
    return sum(map(_block_tokens, content))


def _block_tokens(block: Json) -> float:
    if block["type"] == "image":
        return _IMAGE_TOKENS
    text = block.get("text") or block.get("content") or block.get("thinking")
    return _BLOCK_TOKENS + estimated_tokens(text or dump_json(block.get("input")))


def new_call_id() -> str:
    return OWN_CALL_PREFIX + os.urandom(8).hex()


def call_block(call_id: object, name: object, arguments: Any) -> Json:
    """Make a tool call. Arguments that are no JSON object leave `{}` and a fault for the model."""
    block: Json = {"type": "tool_use", "id": str(call_id or new_call_id()), "input": {}}
    block["name"] = well_formed(str(name or "unnamed"))
    try:
        block["input"] = well_formed_json(_arguments_object(arguments))
    except ValueError as error:
        shown = well_formed(one_line(str(arguments), 200))
        block["fault"] = (
            f"The arguments are cut off or are not one JSON object ({error}), so the call was "
            f"not run. Send it again, complete. Received: {shown}"
        )
    return block


def _arguments_object(arguments: Any) -> Json:
    for _ in range(2):  # some servers encode the arguments twice
        if isinstance(arguments, str):
            arguments = parse_json(arguments, keeps_spelling=True) if arguments.strip() else None
    if arguments is None:
        return {}
    if not isinstance(arguments, dict):
        raise ValueError(f"found a {type(arguments).__name__}")
    return arguments


def checked_block(block: Json) -> Json:
    """Return a block from outside. Raises ValueError or LookupError if it is damaged."""
    if block["type"] not in _BLOCK_FIELDS:
        raise ValueError(f"{block['type']!r:.40} is no type of block")
    for name, kind in _BLOCK_FIELDS[block["type"]].items():
        if not isinstance(block[name], kind):
            raise ValueError(f"the {name} of a {block['type']} block has the wrong type")
    if block["type"] == "image":
        parts = map(block["source"].get, ("media_type", "data"))
        if not all(isinstance(part, str) for part in parts):
            raise ValueError("an image's source needs a media_type and base64 data")
    if not all(isinstance(value, str) for value in dict(block.get("file", {})).values()):
        raise ValueError("the fields of a block's file must be texts")
    if isinstance(block.get("content"), list):
        for inner in block["content"]:
            checked_block(inner)
    return block


def result_block(call: Json, content: str | list[Json], is_error: bool = False) -> Json:
    block = {"type": "tool_result", "tool_use_id": call["id"], "name": call["name"]}
    return {**block, "content": content, "is_error": is_error}
