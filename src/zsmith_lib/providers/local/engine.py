"""A loaded model and its context: tokens in, tokens out."""

from __future__ import annotations

import atexit
import functools
import os
import threading
from typing import Any, NamedTuple

from ...core.cancel import CancelToken
from ...core.errors import ModelError
from ...core.files import open_regular_file
from .abi import Llama, file_identity, load_llama, trial_problem, unusable_library
from .decoding import DecodeThread
from .gguf import GgufHeader

_DEFAULT_CONTEXT_CAP = 16384  # the cache is allocated up front, at up to 0.2 MB a token
_SPECIAL_TOKEN = 1 << 3 | 1 << 4  # a control token, or a user-defined one
# llama.cpp ends its process at many an impossible value, such as a count of layers.
_TRIAL_MODEL = """import ctypes as c, os, sys
lib = c.CDLL(sys.argv[1])
Params = type("Params", (c.Structure,), {"_fields_": [("words", c.c_int32 * 256)]})
lib.llama_model_default_params.restype = Params
lib.llama_backend_init()
lib.llama_model_load_from_file(os.fsencode(sys.argv[2]), lib.llama_model_default_params())
os._exit(0)"""


class EngineOptions(NamedTuple):
    library: str
    model: str
    context_length: int  # 0: the model's own, capped
    threads: int
    gpu_layers: int
    batch_size: int = 512


class Engine:
    """Whoever evaluates holds `lock`. `tokens` is what the context has evaluated."""

    def __init__(self, llama: Llama, options: EngineOptions) -> None:
        self.llama = llama
        self.api = api = llama.api
        self.lock = threading.Lock()
        self._has_forgotten = False
        self.tokens: list[int] = []
        self._pieces: dict[int, bytes] = {}
        self.attributes = functools.cache(lambda token: int(api.vocab_get_attr(self.vocab, token)))
        self.identity = (
            f"{file_identity(options.library)} {file_identity(options.model)} {options[2:]}"
        )
        self.model = self._load_model(options)
        self.vocab = api.model_get_vocab(self.model)
        self.context = None
        try:
            self._open_context(options)
        except BaseException:
            self.close()
            raise
        self._batch_size: int = api.n_batch(self.context)
        self._window: int = api.model_n_swa(self.model)
        self._decoder = DecodeThread(api, self.context)
        atexit.register(self.close)  # Metal aborts at exit if its buffers are still in use

    def _load_model(self, options: EngineOptions) -> int:
        params = self.api.model_default_params()
        params.words[self.llama.layout.n_gpu_layers] = options.gpu_layers
        try:
            with open_regular_file(options.model) as file:
                paths = [options.library, options.model]
                problem = trial_problem(_TRIAL_MODEL, paths, GgufHeader(file).check)
        except ValueError as error:
            problem = str(error)
        model = (
            None if problem else self.api.model_load_from_file(os.fsencode(options.model), params)
        )
        if not model:
            raise ModelError(
                f"Cannot load {options.model}: {problem or self.llama.take_error()}. If it is "
                "truncated or damaged, fetch it again (`zsmith pull`); a new kind of model needs a "
                "newer llama.cpp."
            )
        return int(model)

    def _open_context(self, options: EngineOptions) -> None:
        api, layout = self.api, self.llama.layout
        trained = api.model_n_ctx_train(self.model) or _DEFAULT_CONTEXT_CAP
        self.context_length: int = options.context_length or min(trained, _DEFAULT_CONTEXT_CAP)
        params = api.context_default_params()
        params.words[layout.n_ctx] = self.context_length
        params.words[layout.n_batch] = min(options.batch_size, self.context_length)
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

    def is_special(self, token: int) -> bool:
        return bool(self.attributes(token) & _SPECIAL_TOKEN)

    def named_tokens(self) -> dict[str, str]:
        named = {"bos_token": self.api.vocab_bos, "eos_token": self.api.vocab_eos}
        tokens = {name: token_of(self.vocab) for name, token_of in named.items()}
        return {
            k: self.piece(x).decode(errors="replace") if x >= 0 else "" for k, x in tokens.items()
        }

    def chat_template(self) -> str:
        """A GGUF may hold a second one for tools."""
        found = (self.api.model_chat_template(self.model, name) for name in (b"tool_use", None))
        return bytes(next(filter(None, found), b"")).decode(errors="replace")

    @property
    def can_rewind(self) -> bool:
        """Not so for a recurrent model, or a sliding window: those forget early positions."""
        return not self._window and self._first_position() <= 0 and not self._has_forgotten

    def _first_position(self) -> int:
        first = int(self.api.memory_seq_pos_min(self.api.get_memory(self.context), 0))
        self._has_forgotten |= first > 0
        return first

    def rewind(self, length: int) -> int:
        """Keep the first tokens, or else none. Returns how many are left."""
        memory = self.api.get_memory(self.context)
        if self._decoder.was_stopped and not self.can_rewind:  # its state is half updated
            length = 0
        self._decoder.was_stopped = False
        is_lost = length < len(self.tokens) and self._first_position() > max(
            length - self._window, 0
        )
        del self.tokens[length:]
        if is_lost or not self.api.memory_seq_rm(memory, 0, len(self.tokens), -1):
            self.api.memory_clear(memory, False)
            self.tokens = []
        return len(self.tokens)

    def state_size(self) -> int:
        return int(self.api.state_seq_get_size(self.context, 0))

    def state(self) -> bytearray:
        data = bytearray(self.state_size())
        self.api.state_seq_get_data(self.context, _address_of(data), len(data), 0)
        return data

    def restore(self, tokens: list[int], data: bytearray) -> bool:
        self.rewind(0)
        if self.api.state_seq_set_data(self.context, _address_of(data), len(data), 0):
            self.tokens = list(tokens)
        return bool(self.rewind(len(tokens)))

    def evaluate_up_to(self, prompt: list[int], cancel: CancelToken) -> bool:
        """Go on through the tokens that the context lacks, and say whether there were any."""
        starts = range(len(self.tokens), len(prompt), self._batch_size)
        for start in starts:
            self.evaluate(prompt[start : start + self._batch_size], cancel)
        return bool(starts)

    def evaluate(self, tokens: list[int], cancel: CancelToken, outputs: int = 1) -> None:
        """The last `outputs` tokens get logits."""
        import ctypes

        array = (ctypes.c_int32 * len(tokens))(*tokens)
        wanted = (ctypes.c_int8 * len(tokens))(*[0] * (len(tokens) - outputs), *[1] * outputs)
        batch = self.api.batch_get_one(array, len(tokens))
        batch.words[self.llama.layout.batch_logits] = ctypes.addressof(wanted)
        # The next rewind drops whatever a stopped or failed batch has left in the cache.
        if code := self._decoder.decode(batch, cancel):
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


def _address_of(data: bytearray) -> Any:
    import ctypes

    return (ctypes.c_char * len(data)).from_buffer(data)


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
