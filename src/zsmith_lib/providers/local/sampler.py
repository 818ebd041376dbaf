"""Choosing the next token, freely or under a grammar."""

from __future__ import annotations

import math

from ...core.errors import ModelError
from .abi import llama_structs
from .engine import Engine


class Sampler:
    def __init__(self, engine: Engine, temperature: float, seed: int) -> None:
        self._engine = engine
        self._api = engine.api
        self._temperature = temperature
        self._seed = seed
        self._free = self._chain([])
        self._grammar: int | None = None
        self._masked: int | None = None

    def _chain(self, first: list[int]) -> int:
        api = self._api
        steps = [api.sampler_init_greedy()] if self._temperature <= 0 else self._random_steps()
        chain: int = api.sampler_chain_init(api.sampler_chain_default_params())
        for step in first + steps:
            api.sampler_chain_add(chain, step)  # the chain now owns it
        return chain

    def _random_steps(self) -> list[int]:
        api = self._api
        return [
            api.sampler_init_top_k(40),
            api.sampler_init_top_p(0.9, 1),
            api.sampler_init_min_p(0.05, 1),
            api.sampler_init_temp(self._temperature),
            api.sampler_init_dist(self._seed),
        ]

    def constrain(self, grammar: str) -> None:
        """Hold all further tokens to a GBNF grammar."""
        compiled = self._api.sampler_init_grammar(self._engine.vocab, grammar.encode(), b"root")
        if not compiled:
            raise ModelError(
                f"llama.cpp rejected the grammar for the tools: {self._engine.llama.take_error()}. "
                "Simplify their schemas."
            )
        if self._masked:
            self._api.sampler_free(self._masked)
        self._grammar, self._masked = compiled, self._chain([compiled])

    def propose(self) -> int:
        """The model's own choice, which no grammar has seen yet."""
        return int(self._api.sampler_sample(self._free, self._engine.context, -1))

    def settle(self, token: int) -> int:
        """The proposal if the grammar allows it. Only otherwise is the whole vocabulary masked."""
        if not self._grammar:
            return token
        if self._allows(token):
            self._api.sampler_accept(self._grammar, token)
            return token
        return int(self._api.sampler_sample(self._masked, self._engine.context, -1))

    def _allows(self, token: int) -> bool:
        import ctypes

        structs = llama_structs()
        candidate = structs.token_data(token, 1.0, 0.0)
        candidates = structs.token_data_array(ctypes.pointer(candidate), 1, -1, False)
        self._api.sampler_apply(self._grammar, ctypes.byref(candidates))
        return bool(candidate.logit > -math.inf)

    def close(self) -> None:
        for chain in filter(None, (self._free, self._masked)):
            self._api.sampler_free(chain)
