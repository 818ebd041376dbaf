"""The tokens of text that a grammar fixes. They are taken without being sampled."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ....base.records import Record
from ..chat.rules import Follower
from .engine import Engine

# The end of a text, as far as a tokenizer could join it to whatever comes next.
_LAST_WORD = r"""(?x)
    (?: [\W_]? [^\W_]+      # a word, with the one character before it
      | [ ]? [^\w\s]+ \s*   # punctuation, with the space around it
      | _+
      | \s+
    ) \Z
"""
_TOKENIZER_LOOKBACK = 64  # bytes


class FixedTokens(Record):
    """The tokens that the grammar leaves no choice about, and the likely one after them."""

    sure: Sequence[int]
    likely: int | None


NO_FIXED_TOKENS = FixedTokens((), None)


def fixed_tokens(engine: Engine, follower: Follower, written: bytes) -> FixedTokens:
    """Tokenize the grammar's fixed text as the tokenizer would after what is written."""
    text, is_last = follower.fixed_text()
    if not text:
        return NO_FIXED_TOKENS
    tokens = tokens_in_place(engine, written, text)
    settled = text
    if not is_last and (last_word := re.search(_LAST_WORD, text)):
        settled = text[: last_word.start()]
    settled_size = len(settled.encode())
    sure_count = 0
    size = 0
    for count, token in enumerate(tokens, 1):
        size += len(engine.piece(token))
        if size <= settled_size or engine.is_special(token):
            sure_count = count
    likely = tokens[sure_count] if sure_count < len(tokens) else None
    return FixedTokens(tokens[:sure_count], likely)


def tokens_in_place(engine: Engine, written: bytes, text: str) -> list[int]:
    """Tokenize a text as it follows what is written. Returns [] if a token would span both."""
    before = written[-_TOKENIZER_LOOKBACK:].decode(errors="ignore")
    tokens = engine.tokenize(before + text, control_tokens=True)
    missing = len(text.encode())
    start = len(tokens)
    while start and missing > 0:
        start -= 1
        missing -= len(engine.piece(tokens[start]))
    return [] if missing else tokens[start:]
