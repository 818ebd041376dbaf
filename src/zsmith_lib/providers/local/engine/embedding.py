"""Texts as vectors, from an embedding model on the CPU."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Sequence

from ....base.cancel import CancelToken
from ....base.errors import ModelError
from .abi import Llama
from .batches import open_batch
from .engine import load_model, unloadable_model
from .options import EngineOptions
from .probe import started_llama, working_library
from .trials import TrialRecord, call_in_child, tell_parent

_EMBEDDING_FUNCTIONS = {
    "set_embeddings": "vpb",
    "pooling_type": "ip",
    "model_n_embd": "ip",
    "get_embeddings_seq": "ppi",
}
_POOLINGS = (1, 2, 3)  # the mean, the first token or the last; a chat model has none
_MOST_EMBEDDED_TOKENS = 512
_POSITIONS_KEPT_BACK = 2  # RoBERTa's first two are not for tokens
_EMBEDDING_TRIAL_SECONDS = 120


class Embedder:
    """A loaded embedding model. Its methods take turns."""

    def __init__(self, llama: Llama, path: str, threads: int) -> None:
        api = llama.api
        layout = llama.layout
        self.llama = llama
        self._functions = llama.bind("llama_", _EMBEDDING_FUNCTIONS)
        self._lock = threading.Lock()
        model = load_model(llama, EngineOptions(llama.path, path, 0, threads, gpu_layers=0))
        self._vocab = api.model_get_vocab(model)
        self.dimensions: int = self._functions.model_n_embd(model)
        trained = api.model_n_ctx_train(model) or _MOST_EMBEDDED_TOKENS
        self._most_tokens = min(trained, _MOST_EMBEDDED_TOKENS) - _POSITIONS_KEPT_BACK

        params = api.context_default_params()
        # A text must be evaluated in one piece, so the batch and its parts are as large as it.
        for field in (layout.n_ctx, layout.n_batch, layout.n_ubatch):
            params.words[field] = _MOST_EMBEDDED_TOKENS
        params.words[layout.n_threads] = threads
        params.words[layout.n_threads_batch] = threads
        self._context = api.init_from_model(model, params)
        if not self._context:
            raise unloadable_model(path, llama.take_error())
        if self._functions.pooling_type(self._context) not in _POOLINGS:
            api.free(self._context)
            api.model_free(model)
            raise ModelError(f"{path} is no embedding model. Run `zsmith pull --embedding`.")
        self._functions.set_embeddings(self._context, True)
        self._batch = open_batch(llama, self._context)

    def vectors_of(self, texts: Sequence[str]) -> list[list[float]]:
        """Return a vector of length 1 for each text, of which the first 510 tokens count.

        It works on a thread that then ends. OpenMP keeps workers for each thread that has used it,
        and with more workers than cores it would slow the chat model down from then on.
        """
        from concurrent.futures import ThreadPoolExecutor

        with self._lock, ThreadPoolExecutor(1) as thread:
            return list(thread.map(self._vector_of, texts))

    def _vector_of(self, text: str) -> list[float]:
        import ctypes

        api = self.llama.api
        if memory := api.get_memory(self._context):
            api.memory_seq_rm(memory, 0, -1, -1)
        entries = [(token, position, 0, True) for position, token in enumerate(self._tokens(text))]
        address = None
        if self._batch.evaluate(entries) == 0:
            address = self._functions.get_embeddings_seq(self._context, 0)
        if not address:
            raise ModelError(f"A text cannot be embedded: {self.llama.take_error()}.")
        vector = (ctypes.c_float * self.dimensions).from_address(address)[:]
        length = math.hypot(*vector)
        if not 0 < length < math.inf:
            raise ModelError("The embedding model gives no usable vector. Fetch it again.")
        return [value / length for value in vector]

    def _tokens(self, text: str) -> list[int]:
        """Tokenize a text with the model's marks around it. A long one keeps the last mark."""
        import ctypes

        data = (text or " ").encode()
        found = (ctypes.c_int32 * (4 * len(data) + 8))()  # normalising may lengthen it
        count = self.llama.api.tokenize(
            self._vocab, data, len(data), found, len(found), True, False
        )
        *tokens, last_mark = found[: max(count, 1)]
        return [*tokens[: self._most_tokens - 1], last_mark]


_EMBEDDERS_LOAD = threading.Lock()


def shared_embedder(library: str, path: str, threads: int, cancel: CancelToken) -> Embedder:
    """Load a model once for the process, after a child has tried it. Raises a ZsmithError."""
    backend_files = tuple(working_library(library, cancel).backend_files)
    record = TrialRecord(f"embedding {path} {library}")
    with _EMBEDDERS_LOAD:
        if not record.read():
            arguments = [backend_files, path]
            tried = call_in_child(
                _try_embedder, library, arguments, _EMBEDDING_TRIAL_SECONDS, cancel
            )
            if tried and tried.error:
                raise ModelError(tried.error)
            if tried and tried.crash:
                raise unloadable_model(path, tried.crash)
            record.write(True, [path, library, *backend_files])
        return _loaded_embedder(started_llama(library, backend_files), path, threads)


@functools.cache
def _loaded_embedder(llama: Llama, path: str, threads: int) -> Embedder:
    return Embedder(llama, path, threads)


def _try_embedder(library: str, backend_files: Sequence[str], path: str) -> None:
    """Load a model and embed a text. Only a child may call this."""
    llama = started_llama(library, tuple(backend_files))
    llama.on_error = tell_parent
    Embedder(llama, path, threads=1).vectors_of(["A first text."])
