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
        self._chances[evidence] = chance + _LEARNING_RATE * (was_right - chance)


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
            places = [
                place
                for place in _continuations(text, length)
                if self._is_plausible(ord(text[place]))
                and (allows is None or allows(ord(text[place])))
            ]
            if places:
                tokens = [ord(text[place]) for place in places]
                token = max(tokens, key=tokens.count)
                is_disputed = len(set(tokens)) > 1
                if allows is None:
                    return Guess(token, Evidence(length, is_disputed, is_under_grammar=False))
                is_choice = self._is_word(token) and self._opens_value(ord(text[-1]))
                return Guess(token, Evidence(length, is_disputed, True, is_choice))
        return None

    def _is_word(self, token: int) -> bool:
        return self._piece(token).strip().isalnum()

    def _opens_value(self, token: int) -> bool:
        piece = self._piece(token)
        return not piece.strip() or piece.endswith((b'"', b"'", b"=", b">", b":", b"["))

    def _is_plausible(self, token: int) -> bool:
        """Take only punctuation from an earlier call, unless this prompt has the word too."""
        return not self._is_word(token) or self._text.find(chr(token), self._prompt_start) >= 0

    def remember_call(self) -> None:
        """Keep this reply for later ones, with the end of the prompt that led to it."""
        start = max(self._reply_start - 2, len(self._text) - _LONGEST_EARLIER_CALL)
        self.memory.calls.append(self._text[start:])


def _continuations(text: str, length: int) -> list[int]:
    """List the places that follow earlier occurrences of the text's end, the latest first."""
    ending = text[-length:]
    places: list[int] = []
    end = len(text) - 1
    while len(places) < _MOST_MATCHES and (start := text.rfind(ending, 0, end)) >= 0:
        places.append(start + len(ending))
        end = places[-1] - 1
    return places
