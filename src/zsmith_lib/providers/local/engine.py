"""A loaded model and its context: tokens in, tokens out."""

from __future__ import annotations

import atexit
import os
import threading
from typing import NamedTuple

from ...core.cancel import CancelToken
from ...core.errors import ModelError
from .abi import Llama, load_llama, unusable_library

_DEFAULT_CONTEXT_CAP = 16384  # the cache is allocated up front, at up to 0.2 MB a token
_CPU_BATCH, _GPU_BATCH = 128, 2048  # a cancellation is noticed between batches


class EngineOptions(NamedTuple):
    library: str
    model: str
    context_length: int  # 0: the model's own, capped
    threads: int
    gpu_layers: int


class Engine:
    """Whoever evaluates holds `lock`. `tokens` is what the context has evaluated."""

    def __init__(self, llama: Llama, options: EngineOptions) -> None:
        self.llama = llama
        self.api = api = llama.api
        self.lock = threading.Lock()
        self.tokens: list[int] = []
        self._pieces: dict[int, bytes] = {}
        self.model = self._load_model(options)
        self.vocab = api.model_get_vocab(self.model)
        self.context = None
        try:
            self._open_context(options)
        except BaseException:
            self.close()
            raise
        on_gpu = options.gpu_layers and api.supports_gpu_offload()
        self._batch_size = min(api.n_batch(self.context), _GPU_BATCH if on_gpu else _CPU_BATCH)
        atexit.register(self.close)  # Metal aborts at exit if its buffers are still in use

    def _load_model(self, options: EngineOptions) -> int:
        params = self.api.model_default_params()
        params.words[self.llama.layout.n_gpu_layers] = options.gpu_layers
        model: int | None = self.api.model_load_from_file(os.fsencode(options.model), params)
        if not model:
            raise ModelError(
                f"Cannot load {options.model}: {self.llama.take_error()}. If the file is truncated "
                "or damaged, fetch it again (`zsmith pull`); a new kind of model needs a newer "
                "llama.cpp."
            )
        return model

    def _open_context(self, options: EngineOptions) -> None:
        api, layout = self.api, self.llama.layout
        trained = api.model_n_ctx_train(self.model) or _DEFAULT_CONTEXT_CAP
        self.context_length: int = options.context_length or min(trained, _DEFAULT_CONTEXT_CAP)
        params = api.context_default_params()
        params.words[layout.n_ctx] = self.context_length
        params.words[layout.n_threads : layout.n_threads + 2] = [options.threads] * 2
        self.context = api.init_from_model(self.model, params)
        if not self.context:
            raise ModelError(
                f"Cannot make a context of {self.context_length:,} tokens for {options.model}: "
                f"{self.llama.take_error()}. Lower local.context.length or local.gpu.layers."
            )
        rounded_up = 0 <= api.n_ctx(self.context) - self.context_length <= 256
        if not rounded_up or api.n_threads(self.context) != options.threads:
            raise unusable_library(options.library, "it did not take the parameters as we set them")
        if not (api.model_has_decoder(self.model) and api.get_memory(self.context)):
            raise ModelError(f"{options.model} cannot generate text. Choose a chat model.")

    def tokenize(self, text: str, control_tokens: bool = False) -> list[int]:
        import ctypes

        data = text.encode()
        found = (ctypes.c_int32 * (len(data) + 8))()
        arguments = self.vocab, data, len(data), found, len(found)
        return found[: max(0, self.api.tokenize(*arguments, False, control_tokens))]

    def piece(self, token: int) -> bytes:
        """A token's bytes, which may be part of a character."""
        if token not in self._pieces:
            import ctypes

            size = -self.api.token_to_piece(self.vocab, token, None, 0, 0, True)
            buffer = ctypes.create_string_buffer(size)
            self.api.token_to_piece(self.vocab, token, buffer, size, 0, True)
            self._pieces[token] = buffer.raw
        return self._pieces[token]

    def start_from(self, prompt: list[int], cancel: CancelToken) -> int:
        """Bring the context to this prompt, and return how many tokens it already had."""
        # The last token is always evaluated again: its logits start the reply.
        limit = min(len(self.tokens), len(prompt) - 1)
        shared = next((i for i in range(limit) if self.tokens[i] != prompt[i]), limit)
        memory = self.api.get_memory(self.context)
        del self.tokens[shared:]
        if not self.api.memory_seq_rm(memory, 0, shared, -1):  # some caches cannot be rewound
            self.api.memory_clear(memory, False)
            self.tokens, shared = [], 0
        for start in range(shared, len(prompt), self._batch_size):
            cancel.check()
            self.evaluate(prompt[start : start + self._batch_size])
        return shared

    def evaluate(self, tokens: list[int]) -> None:
        import ctypes

        array = (ctypes.c_int32 * len(tokens))(*tokens)
        code = self.api.decode(self.context, self.api.batch_get_one(array, len(tokens)))
        if code:
            self.tokens = []
            raise ModelError(
                f"llama.cpp failed on the prompt (code {code}): {self.llama.take_error()}. "
                "Lower local.context.length or local.gpu.layers."
            )
        self.tokens += tokens

    def close(self) -> None:
        """Frees nothing under a thread that still evaluates. The lock is kept for good."""
        if self.lock.acquire(timeout=1):
            if self.context:
                self.api.free(self.context)
            self.api.model_free(self.model)


_ENGINES: dict[EngineOptions, Engine] = {}
_ENGINE_LOADING = threading.Lock()


def shared_engine(options: EngineOptions, cancel: CancelToken) -> Engine:
    """Each model is loaded once, for all agents of the process."""
    with cancel.holding(_ENGINE_LOADING):
        if options not in _ENGINES:
            _ENGINES[options] = Engine(load_llama(options.library), options)
        return _ENGINES[options]


def default_threads() -> int:
    """The cores that we may use. Past four, half are taken to be hyperthreads or slow cores."""
    affinity = getattr(os, "sched_getaffinity", None)
    count = len(affinity(0)) if affinity else os.cpu_count() or 4
    return count if count <= 4 else max(4, count // 2)
