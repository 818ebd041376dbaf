"""From a rendered prompt to tokens. Only the template makes control tokens; content never does."""

from __future__ import annotations

from ..chat.turns import unmasked
from .engine import CONTROL_ATTRIBUTE, STRIPS_AFTER_ATTRIBUTE, Engine


def prompt_tokens(engine: Engine, text: str, template: str) -> list[int]:
    """Tokenize a rendered prompt, whose content is masked, with the model's first token leading."""
    tokens: list[int] = []
    start = 0  # text between control tokens is tokenized in one piece, as in training
    for token in engine.tokenize(text, control_tokens=True):
        if not is_markup(engine, token, template):
            continue
        mark = engine.piece(token).decode(errors="replace")
        found = text.find(mark, start)
        if found < 0:
            continue
        tokens += _content_tokens(engine, text[start:found], template)
        tokens.append(token)
        start = found + len(mark)
        if engine.attributes(token) & STRIPS_AFTER_ATTRIBUTE:
            while text[start : start + 1].isspace():
                start += 1
    tokens += _content_tokens(engine, text[start:], template)
    first = engine.first_token()
    if first is None or tokens[:1] == [first]:
        return tokens
    return [first, *tokens]


def is_markup(engine: Engine, token: int, template: str) -> bool:
    """Say whether a token is one that only the template may write.

    Some families mark calls and thoughts with user-defined tokens, not control tokens.
    """
    if not engine.is_special(token):
        return False
    mark = engine.piece(token).decode(errors="replace")
    is_tag = mark.startswith(("<", "["))
    is_control = bool(engine.attributes(token) & CONTROL_ATTRIBUTE)
    if is_tag and is_control:
        return True
    if is_tag:
        return mark in template or mark.replace('"', '\\"') in template
    if is_control:
        return bool(mark.strip()) and mark in template
    return False


def _content_tokens(engine: Engine, text: str, template: str) -> list[int]:
    """Tokenize masked content, so that no markup comes of it.

    llama.cpp finds user-defined tokens even in plain text, so those are taken apart again.
    """
    tokens = []
    for token in engine.tokenize(unmasked(text)):
        if is_markup(engine, token, template):
            mark = engine.piece(token).decode(errors="replace")
            tokens += engine.tokenize(mark[:1]) + engine.tokenize(mark[1:])
        else:
            tokens.append(token)
    return tokens
