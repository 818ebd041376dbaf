"""Texts as vectors, from an embedding model on the CPU, and finding the nearest of many."""

from __future__ import annotations

import functools
import heapq
import math
import struct
import threading
from collections.abc import Iterable, Sequence

from ....base.cancel import CancelToken
from ....base.errors import ModelError
from .abi import Llama, llama_structs
from .batches import open_batch
from .devices import CPU_DEVICE, GRAPH_FUNCTIONS, WEIGHT_TYPES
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
_MATRIX_FUNCTIONS = {
    "get_data": "pp",
    "free": "vp",
    "backend_free": "vp",
    "backend_get_device": "pp",
    "backend_dev_backend_reg": "pp",
    "backend_reg_get_proc_address": "pps",
}
_POOLINGS = (1, 2, 3)  # the mean, the first token or the last; a chat model has none
_MOST_EMBEDDED_TOKENS = 512
_POSITIONS_KEPT_BACK = 2  # RoBERTa's first two are not for tokens
_EMBEDDING_TRIAL_SECONDS = 120
_BLOCK_VALUES = 32  # in ggml's type Q8_0, they share a scale
_BLOCK_LAYOUT = f"<e{_BLOCK_VALUES}b"
_MATRIX_OVERHEAD = 1_000_000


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
        params.words[layout.n_ctx : layout.n_batch + 2] = [_MOST_EMBEDDED_TOKENS] * 3
        params.words[layout.n_threads : layout.n_threads + 2] = [threads] * 2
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
        has_failed = self._batch.evaluate(entries)
        address = None if has_failed else self._functions.get_embeddings_seq(self._context, 0)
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
        tokens: list[int] = found[: max(count, 1)]
        return [*tokens[:-1][: self._most_tokens - 1], tokens[-1]]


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


def packed_vector(vector: Sequence[float]) -> bytes:
    """Store a vector in about a byte for each value, as ggml's type Q8_0 does."""
    blocks = []
    for start in range(0, len(vector), _BLOCK_VALUES):
        values = list(vector[start : start + _BLOCK_VALUES])
        values += [0.0] * (_BLOCK_VALUES - len(values))
        scale = max(map(abs, values)) / 127 or 1.0
        blocks.append(struct.pack(_BLOCK_LAYOUT, scale, *[round(each / scale) for each in values]))
    return b"".join(blocks)


class VectorMatrix:
    """Packed vectors in one block of memory, which ggml multiplies with a query's."""

    def __init__(
        self, llama: Llama, dimensions: int, count: int, rows: Iterable[tuple[int, bytes]]
    ) -> None:
        """Take `count` rows, each with its id. Raises ValueError if they are not as stated."""
        import array
        import ctypes

        self._ggml = ggml = llama.bind("ggml_", {**GRAPH_FUNCTIONS, **_MATRIX_FUNCTIONS})
        self._lock = threading.Lock()
        blocks = math.ceil(dimensions / _BLOCK_VALUES)
        row_bytes = blocks * struct.calcsize(_BLOCK_LAYOUT)
        self._memory = ctypes.create_string_buffer(count * (row_bytes + 4) + _MATRIX_OVERHEAD)
        start = ctypes.addressof(self._memory)
        start += -start % 64  # ggml insists on alignment
        context = ggml.init(llama_structs().ggml_init_params(len(self._memory) - 64, start, False))
        width = blocks * _BLOCK_VALUES
        matrix = ggml.new_tensor_2d(context, WEIGHT_TYPES["Q8_0"], width, count)
        query = ggml.new_tensor_2d(context, WEIGHT_TYPES["F32"], width, 1)
        product = ggml.mul_mat(context, matrix, query)
        self._graph = ggml.new_graph(context)
        ggml.build_forward_expand(self._graph, product)
        ggml.free(context)  # the tensors and the graph lie in our own memory
        self._query = (ctypes.c_float * width).from_address(ggml.get_data(query))
        self._scores = (ctypes.c_float * count).from_address(ggml.get_data(product))

        self._ids = array.array("q")
        address = ggml.get_data(matrix)
        for number, packed in rows:
            if len(packed) != row_bytes or len(self._ids) == count:
                raise ValueError("the vectors are not as stated")
            ctypes.memmove(address + len(self._ids) * row_bytes, packed, row_bytes)
            self._ids.append(number)

    def nearest(self, vector: Sequence[float], most: int) -> list[int]:
        """Return the ids of the rows that are most like a vector, the best first."""
        with self._lock:
            self._query[: len(vector)] = list(vector)
            self._multiply()
            scores = self._scores[: len(self._ids)]
        best = heapq.nlargest(most, range(len(scores)), key=scores.__getitem__)
        return [self._ids[row] for row in best]

    def _multiply(self) -> None:
        """Use one thread: the memory's speed is the limit, and so OpenMP starts no workers."""
        import ctypes

        ggml = self._ggml
        backend = ggml.backend_init_by_type(CPU_DEVICE, None)
        registry = ggml.backend_dev_backend_reg(ggml.backend_get_device(backend))
        address = ggml.backend_reg_get_proc_address(registry, b"ggml_backend_set_n_threads")
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)(address)(backend, 1)
        ggml.backend_graph_compute(backend, self._graph)
        ggml.backend_free(backend)
