"""From turns to tokens. Only the chat format makes control tokens; content never does."""

from __future__ import annotations

import re

from .abi import llama_structs
from .engine import Engine

_CONTENT_SLOT = "\x01{}\x02"


def prompt_tokens(engine: Engine, turns: list[tuple[str, str]]) -> list[int]:
    tokens: list[int] = []
    plain = ""  # text between control tokens is tokenized in one piece, as in training
    for index, part in enumerate(re.split("\x01([0-9]+)\x02", _chat_frame(engine, turns))):
        if index % 2:
            plain += turns[int(part)][1]
            continue
        for token in _control_tokens(engine, part):
            before, _, part = part.partition(engine.piece(token).decode())
            tokens += [*engine.tokenize(plain + before), token]
            plain = ""
        plain += part
    tokens += engine.tokenize(plain)
    start = engine.api.vocab_bos(engine.vocab)
    wants_start = engine.api.vocab_get_add_bos(engine.vocab) and tokens[:1] != [start]
    return [start, *tokens] if wants_start else tokens


def _control_tokens(engine: Engine, text: str) -> list[int]:
    tokens = engine.tokenize(text, control_tokens=True)
    return [token for token in tokens if engine.api.vocab_is_control(engine.vocab, token)]


def _chat_frame(engine: Engine, turns: list[tuple[str, str]]) -> str:
    """The role markers of the model's family, or else ChatML's, around numbered slots."""
    import ctypes

    message = llama_structs().chat_message
    slots = [
        message(role.encode(), _CONTENT_SLOT.format(i).encode())
        for i, (role, _) in enumerate(turns)
    ]
    messages = (message * len(slots))(*slots)
    frame = ctypes.create_string_buffer(4096 + 256 * len(slots))
    for template in (engine.api.model_chat_template(engine.model, None), b"chatml"):
        size = engine.api.chat_apply_template(
            template, messages, len(slots), True, frame, len(frame)
        )
        if 0 < size <= len(frame):
            break
    return frame.raw[:size].decode()
