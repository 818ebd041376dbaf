"""Storing vectors compactly, and finding those that are nearest to a query."""

from __future__ import annotations

import heapq
import math
import struct
import threading
from collections.abc import Iterable, Sequence

from .abi import Llama
from .devices import CPU_DEVICE, GRAPH_FUNCTIONS, WEIGHT_TYPES, ggml_context_in

_MATRIX_FUNCTIONS = {
    "get_data": "pp",
    "free": "vp",
    "backend_free": "vp",
    "backend_get_device": "pp",
    "backend_dev_backend_reg": "pp",
    "backend_reg_get_proc_address": "pps",
}
_BLOCK_VALUES = 32  # in ggml's type Q8_0, they share a scale
_BLOCK_LAYOUT = f"<e{_BLOCK_VALUES}b"
_MATRIX_OVERHEAD = 1_000_000
_SCORE_BYTES = 4


def packed_vector(vector: Sequence[float]) -> bytes:
    """Store a vector in about a byte for each value, as ggml's type Q8_0 does."""
    blocks = []
    for start in range(0, len(vector), _BLOCK_VALUES):
        values = list(vector[start : start + _BLOCK_VALUES])
        values += [0.0] * (_BLOCK_VALUES - len(values))
        scale = max(map(abs, values)) / 127 or 1.0
        quantized = [round(value / scale) for value in values]
        blocks.append(struct.pack(_BLOCK_LAYOUT, scale, *quantized))
    return b"".join(blocks)


class VectorMatrix:
    """Packed vectors in one block of memory, which ggml multiplies with a query's."""

    def __init__(
        self, llama: Llama, dimensions: int, count: int, rows: Iterable[tuple[int, bytes]]
    ) -> None:
        """Take `count` rows, each with its id. Raises ValueError if they are not as stated."""
        import array
        import ctypes

        ggml = llama.bind("ggml_", {**GRAPH_FUNCTIONS, **_MATRIX_FUNCTIONS})
        self._ggml = ggml
        self._lock = threading.Lock()
        blocks = math.ceil(dimensions / _BLOCK_VALUES)
        row_bytes = blocks * struct.calcsize(_BLOCK_LAYOUT)
        size = count * (row_bytes + _SCORE_BYTES) + _MATRIX_OVERHEAD
        self._memory = ctypes.create_string_buffer(size)
        context = ggml_context_in(ggml, self._memory)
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
        """Compute each row's score, on one thread.

        The memory's speed is the limit anyway, and this way OpenMP starts no workers.
        """
        import ctypes

        ggml = self._ggml
        backend = ggml.backend_init_by_type(CPU_DEVICE, None)
        registry = ggml.backend_dev_backend_reg(ggml.backend_get_device(backend))
        address = ggml.backend_reg_get_proc_address(registry, b"ggml_backend_set_n_threads")
        set_threads = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)(address)
        set_threads(backend, 1)
        ggml.backend_graph_compute(backend, self._graph)
        ggml.backend_free(backend)
