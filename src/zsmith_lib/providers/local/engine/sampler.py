"""Choosing the next token, freely or under a grammar."""

from __future__ import annotations

import math
from collections.abc import Generator

from ....base.errors import ModelError
from ....base.records import Record
from .abi import llama_structs
from .engine import Engine

_MOST_DRAWS = 12
_MOST_RANKED = 64


class Sampling(Record):
    temperature: float = 0.0
    seed: int = 0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0


class Sampler:
    """Samples tokens through llama.cpp.

    It holds three of its samplers: `_free` ignores the grammar, `_masked` draws only what the
    grammar allows, and `_greedy` ranks tokens.
    """

    def __init__(self, engine: Engine, sampling: Sampling) -> None:
        self.engine = engine
        self._api = engine.api
        self._sampling = sampling
        self._free = self._chain([])
        self._grammar: int | None = None
        self._masked: int | None = None
        self._greedy: int | None = None

    def _chain(self, first: list[int]) -> int:
        """Make a chain of the steps in `first`, and then those that choose a token."""
        api = self._api
        is_greedy = self._sampling.temperature <= 0
        steps = [api.sampler_init_greedy()] if is_greedy else self._random_steps()
        chain: int = api.sampler_chain_init(api.sampler_chain_default_params())
        for step in first + steps:
            api.sampler_chain_add(chain, step)  # the chain now owns it
        return chain

    def _random_steps(self) -> list[int]:
        api = self._api
        return [
            api.sampler_init_top_k(self._sampling.top_k),
            api.sampler_init_top_p(self._sampling.top_p, 1),
            api.sampler_init_min_p(self._sampling.min_p, 1),
            api.sampler_init_temp(self._sampling.temperature),
            api.sampler_init_dist(self._sampling.seed),
        ]

    def constrain(self, grammar: str) -> None:
        """Hold all further tokens to a GBNF grammar."""
        compiled = self._api.sampler_init_grammar(self.engine.vocab, grammar.encode(), b"root")
        if not compiled:
            raise ModelError(
                f"llama.cpp rejected the grammar for the tools: {self.engine.llama.take_error()}. "
                "Simplify their schemas."
            )
        if self._masked:
            self._api.sampler_free(self._masked)
        self._masked = self._chain([compiled])
        self._grammar = compiled

    def propose(self, row: int) -> int:
        """Sample the token that follows a row of the batch, without regard to the grammar."""
        return int(self._api.sampler_sample(self._free, self.engine.context.handle, row))

    def accept(self, token: int) -> bool:
        """Move the grammar past one token, if it allows that. This costs next to nothing."""
        if not self._grammar:
            return True
        if not self.allows(token):
            return False
        self._api.sampler_accept(self._grammar, token)
        return True

    def best_allowed(self, row: int, refused: int) -> int:
        """Choose and accept another token than one that the grammar has refused.

        Masking the whole vocabulary takes as long as fifty draws, so the next best are tried first.
        """
        context = self.engine.context
        for _ in range(_MOST_DRAWS):
            context.logits(row)[refused] = -math.inf
            token = self._api.sampler_sample(self._free, context.handle, row)
            if self.accept(token):
                return int(token)
            refused = token
        return int(self._api.sampler_sample(self._masked, context.handle, row))

    def ranked(self, row: int) -> Generator[tuple[int, float], None, None]:
        """Yield the likeliest tokens with their logits. Close it before the row is used again."""
        context = self.engine.context
        if not self._greedy:
            self._greedy = self._api.sampler_init_greedy()
        logits = context.logits(row)
        drawn: dict[int, float] = {}
        try:
            while len(drawn) < _MOST_RANKED:
                token = self._api.sampler_sample(self._greedy, context.handle, row)
                if token in drawn:  # none is left
                    break
                drawn[token] = logits[token]
                logits[token] = -math.inf
                yield token, drawn[token]
        finally:
            for token, logit in drawn.items():
                logits[token] = logit

    def allows(self, token: int) -> bool:
        """Say whether the grammar allows a token next, without moving past it."""
        import ctypes

        structs = llama_structs()
        candidate = structs.token_data(token, 1.0, 0.0)
        candidates = structs.token_data_array(ctypes.pointer(candidate), 1, -1, False)
        self._api.sampler_apply(self._grammar, ctypes.byref(candidates))
        return bool(candidate.logit > -math.inf)

    def close(self) -> None:
        for chain in (self._free, self._masked, self._greedy):
            if chain:
                self._api.sampler_free(chain)
