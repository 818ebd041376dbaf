"""Handing a batch of tokens to llama.cpp, through whichever calls the library has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .abi import Llama, llama_structs

# A token, its position, its sequence, and whether its logits are wanted.
BatchEntry = tuple[int, int, int, bool]
_PROCESS_TYPE_DECODE = 1


class ExtendedBatch:
    """`llama_batch_ext` and `llama_process`."""

    def __init__(self, api: Any, context: int) -> None:
        self._api = api
        self._context = context
        self._batch = api.batch_ext_init(context)

    def evaluate(self, entries: Sequence[BatchEntry]) -> int:
        """Return llama.cpp's code, which is 0 for success."""
        import ctypes

        api = self._api
        api.batch_ext_clear(self._batch)
        for token, position, sequence, wants_logits in entries:
            index = api.batch_ext_add_token(self._batch, sequence, token)
            if index < 0:
                return int(index)
            api.batch_ext_set_pos(self._batch, index, ctypes.byref(ctypes.c_int32(position)))
            api.batch_ext_set_output_logits(self._batch, index, wants_logits)
        return int(api.process(self._context, _PROCESS_TYPE_DECODE, self._batch))

    def close(self) -> None:
        self._api.batch_ext_free(self._batch)


class ClassicBatch:
    """`llama_batch` and `llama_decode`, for libraries that have nothing newer."""

    def __init__(self, api: Any, context: int) -> None:
        self._api = api
        self._context = context

    def evaluate(self, entries: Sequence[BatchEntry]) -> int:
        """Return llama.cpp's code, which is 0 for success."""
        import ctypes

        count = len(entries)
        integers = ctypes.c_int32 * count
        tokens, positions, sequences, wants_logits = zip(*entries)
        sequence_counts = [1] * count
        sequence_lists = [ctypes.pointer(ctypes.c_int32(sequence)) for sequence in sequences]
        batch = llama_structs().batch(
            n_tokens=count,
            token=integers(*tokens),
            pos=integers(*positions),
            n_seq_id=integers(*sequence_counts),
            seq_id=(ctypes.POINTER(ctypes.c_int32) * count)(*sequence_lists),
            logits=(ctypes.c_int8 * count)(*wants_logits),
        )
        return int(self._api.decode(self._context, batch))

    def close(self) -> None:
        """It holds nothing between calls."""


def open_batch(llama: Llama, context: int) -> ExtendedBatch | ClassicBatch:
    if llama.has_batch_ext:
        return ExtendedBatch(llama.api, context)
    return ClassicBatch(llama.api, context)
