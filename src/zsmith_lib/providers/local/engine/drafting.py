"""Guessing a reply's next tokens from text that the model has seen or written before.

Agents mostly copy: ids, paths, results, and the shape of their earlier calls. A guess is only a
guess. The model verifies it, so drafting changes the speed and not the choice of tokens.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence

from ....base.records import Record

_MATCH_LENGTHS = (12, 6, 4, 3, 2, 1)  # in tokens, the longest first
_MOST_MATCHES = 4
_MOST_EARLIER_CALLS = 32
_LONGEST_EARLIER_CALL = 256  # tokens
# How often a guess is right before anything has been learnt, by the length of its match.
_CHANCE_IN_PROSE = {1: 0.1, 2: 0.25, 3: 0.4, 4: 0.55, 6: 0.75, 12: 0.9}
_CHANCE_UNDER_GRAMMAR = {0: 0.9, 1: 0.55, 2: 0.7, 3: 0.8, 4: 0.85, 6: 0.9, 12: 0.95}
_LEARNING_RATE = 0.12
_BEFORE_A_VALUE = (b'"', b"'", b"=", b">", b":", b"[")


class Evidence(Record):
    """Why a token was guessed. Guesses with the same evidence are right about equally often."""

    match_length: int  # 0 if the grammar suggested it
    is_disputed: bool  # other matches went on differently
    is_under_grammar: bool
    is_choice: bool = False  # a word after a call's punctuation, where a new value may start


class Guess(Record):
    token: int
    evidence: Evidence


class DraftedToken(Record):
    token: int
    chance: float  # that it is accepted, with all that were drafted before it
    is_fixed: bool = False  # by the grammar, once those before it are accepted
    is_padding: bool = False  # it only brings the batch to a cheaper size


def _as_text(tokens: Iterable[int]) -> str:
    """Spell each token as one character, so that `str.rfind` can search for n-grams."""
    return "".join(map(chr, tokens))


class DraftMemory:
    """What one model's replies have taught: their calls, and which guesses come true."""

    def __init__(self) -> None:
        self.calls: collections.deque[str] = collections.deque(maxlen=_MOST_EARLIER_CALLS)
        self._chances: dict[Evidence, float] = {}

    def chance(self, evidence: Evidence) -> float:
        """Estimate how likely a guess with this evidence is to be right."""
        if evidence in self._chances:
            return self._chances[evidence]
        chances = _CHANCE_UNDER_GRAMMAR if evidence.is_under_grammar else _CHANCE_IN_PROSE
        chance = chances[evidence.match_length]
        if evidence.is_disputed:
            chance /= 2
        if evidence.is_choice:
            chance /= 4
        return chance

    def learn(self, evidence: Evidence, was_right: bool) -> None:
        chance = self.chance(evidence)
        outcome = 1.0 if was_right else 0.0
        self._chances[evidence] = chance + _LEARNING_RATE * (outcome - chance)


class Drafter:
    """Guesses for one reply, from its prompt, its own text so far and earlier calls."""

    def __init__(
        self, memory: DraftMemory, prompt: Sequence[int], piece: Callable[[int], bytes]
    ) -> None:
        self.memory = memory
        self._piece = piece
        self._text = "".join(memory.calls)
        self._prompt_start = len(self._text)
        self._text += _as_text(prompt)
        self._reply_start = len(self._text)

    def extend(self, token: int) -> None:
        self._text += chr(token)

    def guess(self, drafted: Sequence[int], allows: Callable[[int], bool] | None) -> Guess | None:
        """Guess the token after the drafted ones. `allows` is the grammar, if there is one."""
        text = self._text + _as_text(drafted)
        if text.rfind(text[-1], 0, -1) < 0:  # then no longer ending has a match either
            return None
        for length in _MATCH_LENGTHS:
            tokens = []
            for token in _continuations(text, length):
                if not self._is_plausible(token):
                    continue
                if allows is None or allows(token):
                    tokens.append(token)
            if not tokens:
                continue
            commonest = max(tokens, key=tokens.count)
            is_disputed = len(set(tokens)) > 1
            is_under_grammar = allows is not None
            is_choice = is_under_grammar and self._is_choice(commonest, before=ord(text[-1]))
            return Guess(commonest, Evidence(length, is_disputed, is_under_grammar, is_choice))
        return None

    def _is_word(self, token: int) -> bool:
        return self._piece(token).strip().isalnum()

    def _is_choice(self, token: int, before: int) -> bool:
        """Say whether a token is a word at a place where a call's value may start."""
        if not self._is_word(token):
            return False
        piece = self._piece(before)
        return not piece.strip() or piece.endswith(_BEFORE_A_VALUE)

    def _is_plausible(self, token: int) -> bool:
        """Say whether a token may be guessed: a word only if this prompt or reply has it too."""
        return not self._is_word(token) or self._text.find(chr(token), self._prompt_start) >= 0

    def remember_call(self) -> None:
        """Keep this reply for later ones, with the end of the prompt that led to it."""
        start = max(self._reply_start - 2, len(self._text) - _LONGEST_EARLIER_CALL)
        self.memory.calls.append(self._text[start:])


def _continuations(text: str, length: int) -> list[int]:
    """List the tokens that follow earlier occurrences of the text's end, the latest first."""
    ending = text[-length:]
    tokens: list[int] = []
    end = len(text) - 1
    while len(tokens) < _MOST_MATCHES:
        start = text.rfind(ending, 0, end)
        if start < 0:
            break
        following = start + len(ending)
        tokens.append(ord(text[following]))
        end = following - 1
    return tokens
