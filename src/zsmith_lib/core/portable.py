"""A history in the form that leaves zsmith: Anthropic's, with or without private state."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..base.jsondata import Json
from .messages import Message

_PORTABLE_CALL_ID = r"[A-Za-z0-9_-]{1,40}"  # what every provider accepts
_CALL_ID_DIGEST_DIGITS = 24


def portable_messages(messages: Sequence[Message]) -> list[Json]:
    """Return a history in Anthropic's form, without any model's private state."""
    portable = []
    for message in messages:
        public_blocks = [block for block in map(without_issuer, message.content) if block]
        content = anthropic_blocks(public_blocks)
        if content:
            portable.append({"role": message.role, "content": content})
    return portable


def anthropic_blocks(blocks: list[Json]) -> list[Json]:
    """Return blocks in Anthropic's form, without those that its API would reject."""
    return [block for block in map(_block_to_anthropic, blocks) if block]


def _block_to_anthropic(block: Json) -> Json | None:
    kind = block["type"]
    vendor: Json = block.get("vendor", {})
    if kind == "text":
        if not block["text"].strip():
            return None
        return {"type": kind, "text": block["text"], **vendor}
    if kind == "tool_use":
        call = {"type": kind, "id": block["id"], "name": block["name"], "input": block["input"]}
        return {**call, **vendor}
    if kind == "tool_result":
        content = block["content"]
        if not isinstance(content, str):
            content = anthropic_blocks(content)
        result = {"type": kind, "tool_use_id": block["tool_use_id"], "content": content}
        if block["is_error"]:
            result["is_error"] = True
        return result
    if kind == "thinking" and not vendor.get("signature"):  # it was cut off before its signature
        return None
    if kind in ("image", "document"):
        return block
    return vendor  # of a thinking or an opaque block, it holds the whole as the API sent it


def without_issuer(block: Json) -> Json | None:
    """Return a block as any model can take it, or None if only its own model can read it."""
    if block["type"] in ("thinking", "opaque"):
        return None
    block = dict(block)
    block.pop("vendor", None)
    for key in ("id", "tool_use_id"):
        if key in block:
            block[key] = _portable_call_id(block[key])
    return block


def _portable_call_id(call_id: str) -> str:
    """Return a call's id, or a digest of it if some provider would reject it."""
    if re.fullmatch(_PORTABLE_CALL_ID, call_id):
        return call_id
    import hashlib

    digest = hashlib.sha256(call_id.encode(errors="replace")).hexdigest()
    return "call_" + digest[:_CALL_ID_DIGEST_DIGITS]
