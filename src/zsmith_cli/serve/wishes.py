"""What a client asks of an answer besides its content: a format, stop sequences, and the rest."""

from __future__ import annotations

from typing import Any

from zsmith import Json, Reply, text_block, text_of

# Fields whose answer would have another form, each with the values that ask for nothing.
REFUSED_FIELDS = {
    "n": (1,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "modalities": (["text"],),
    "audio": (),
    "functions": ([],),
    "mcp_servers": ([],),
    "web_search_options": (),
}
ANSWER_FIELDS = """model messages system stream stream_options stop stop_sequences
response_format output_config output_format"""
# An agent has its own tools, temperature and limits.
MODEL_FIELDS = "tools tool_choice temperature max_tokens max_completion_tokens"


def refuse_what_cannot_be_given(body: Json) -> None:
    for field, harmless in REFUSED_FIELDS.items():
        if body.get(field) not in (None, *harmless):
            raise ValueError(f"{field} is not supported; leave it out")


def unused_fields(body: Json, is_bare_model: bool) -> list[str]:
    """Return the fields of a request that have no effect here."""
    used = [
        *ANSWER_FIELDS.split(),
        *REFUSED_FIELDS,
        *(MODEL_FIELDS.split() if is_bare_model else ()),
    ]
    unused = [name for name, value in body.items() if name not in used and value is not None]
    unused += [
        f"output_config.{name}" for name in body.get("output_config") or () if name != "format"
    ]
    return [name for name in unused if name.replace(".", "_").isidentifier() and name.isascii()]


def wanted_schema(body: Json) -> Json | None:
    """Return the schema that the answer must fit, from either API's field."""
    output_format = (body.get("output_config") or {}).get("format") or body.get("output_format")
    wanted: Any = body.get("response_format") or output_format or {"type": "text"}
    if wanted["type"] == "text":
        return None
    if wanted["type"] not in ("json_object", "json_schema"):
        raise ValueError(f"the format {wanted['type']!r:.40} is not supported")
    return dict(wanted.get("json_schema", wanted).get("schema") or {"type": "object"})


def stop_sequences(body: Json) -> list[str]:
    given = body.get("stop") or body.get("stop_sequences") or []
    return [
        str(sequence) for sequence in ([given] if isinstance(given, str) else given) if sequence
    ]


def cut_at_stop(reply: Reply, sequences: list[str]) -> tuple[Reply, str | None]:
    """Return a reply up to the first stop sequence in its text, and that sequence."""
    text = text_of(reply.content)
    found = [(text.index(sequence), sequence) for sequence in sequences if sequence in text]
    if not found:
        return reply, None
    end, sequence = min(found)
    return reply._replace(content=[text_block(text[:end])], stop="end_turn"), sequence
