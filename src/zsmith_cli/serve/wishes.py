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
ANSWER_FIELDS = (
    "model",
    "messages",
    "system",
    "stream",
    "stream_options",
    "stop",
    "stop_sequences",
    "response_format",
    "output_config",
    "output_format",
)
# These count only for a bare model. An agent has its own tools, temperature and limits.
MODEL_FIELDS = ("tools", "tool_choice", "temperature", "max_tokens", "max_completion_tokens")


def refuse_what_cannot_be_given(body: Json) -> None:
    """Raise ValueError if a request asks for something by one of the `REFUSED_FIELDS`."""
    for field, harmless in REFUSED_FIELDS.items():
        value = body.get(field)
        if value is not None and value not in harmless:
            raise ValueError(f"{field} is not supported; leave it out")


def unused_fields(body: Json, is_bare_model: bool) -> list[str]:
    """Return the fields of a request that have no effect here, if a header can name them."""
    used = [*ANSWER_FIELDS, *REFUSED_FIELDS]
    if is_bare_model:
        used += MODEL_FIELDS
    given = [name for name, value in body.items() if value is not None]
    unused = [name for name in given if name not in used]
    for name in body.get("output_config") or ():
        if name != "format":
            unused.append(f"output_config.{name}")
    return [name for name in unused if _is_plain_name(name)]


def _is_plain_name(name: str) -> bool:
    return name.isascii() and name.replace(".", "_").isidentifier()


def wanted_schema(body: Json) -> Json | None:
    """Return the schema that the answer must fit, from either API's field."""
    output_config = body.get("output_config") or {}
    anthropic_format = output_config.get("format") or body.get("output_format")
    wanted: Any = body.get("response_format") or anthropic_format
    if not wanted or wanted["type"] == "text":
        return None
    if wanted["type"] not in ("json_object", "json_schema"):
        raise ValueError(f"the format {wanted['type']!r:.40} is not supported")
    fields = wanted.get("json_schema", wanted)  # OpenAI nests them, and Anthropic does not
    return dict(fields.get("schema") or {"type": "object"})


def stop_sequences(body: Json) -> list[str]:
    """Return the texts at which the answer is to end, from either API's field."""
    given = body.get("stop") or body.get("stop_sequences")
    if not given:
        return []
    if isinstance(given, str):
        return [given]
    return [str(sequence) for sequence in given if sequence]


def cut_at_stop(reply: Reply, sequences: list[str]) -> tuple[Reply, str | None]:
    """Return a reply up to the first stop sequence in its text, and that sequence."""
    text = text_of(reply.content)
    found = [(text.index(sequence), sequence) for sequence in sequences if sequence in text]
    if not found:
        return reply, None
    end, sequence = min(found)
    return reply._replace(content=[text_block(text[:end])], stop="end_turn"), sequence
