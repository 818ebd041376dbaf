"""A model's context: one cache of evaluated tokens, in which each conversation has a slot.

Only the engine's thread may use these, but for `LlamaContext.interrupt`.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any

from ....base.errors import ModelError
from ....base.records import Record
from .abi import Llama, OutOfMemory, unusable_library
from .batches import BatchEntry, open_batch
from .options import EngineOptions, wanted_length

# The codes with which llama.cpp gives a batch up.
NO_ROOM_IN_CACHE = 1
BATCH_ABORTED = 2
_FIRST_CAPACITY = 1024  # tokens
_GROWTH = 4
_MOST_ROUNDING = 256  # llama.cpp rounds a context's length up by as many tokens


class SlotInput(Record):
    """One slot's part of a batch. `outputs` are the indexes of the tokens that get logits."""

    slot: Slot
    tokens: Sequence[int]
    outputs: Collection[int]


class LlamaContext:
    """The slots share the cache's cells, so a conversation that is alone can use them all.

    llama.cpp allocates a cache whole. So on a CPU the context starts small, and is made anew each
    time it is full, up to `length`. On a GPU the memory is taken while it is known to be free.
    """

    def __init__(self, llama: Llama, model: int, options: EngineOptions) -> None:
        import ctypes

        self.llama = llama
        api = llama.api
        self.api = api
        self._model = model
        self._options = options
        self.length = wanted_length(options, api.model_n_ctx_train(model))
        self.batch_size = min(options.batch_size, self.length)
        self.is_on_gpu = options.gpu_layers > 0
        self.is_all_on_gpu: bool = options.gpu_layers > api.model_n_layer(model)
        slot_count = min(options.slots, self.batch_size) if llama.layout.kv_unified else 1
        self.slots = [Slot(self, number) for number in range(slot_count)]
        self.window: int = api.model_n_swa(model)
        is_hybrid = hasattr(api, "model_is_hybrid") and api.model_is_hybrid(model)
        is_recurrent = is_hybrid or api.model_is_recurrent(model)
        # A recurrent model, or a sliding window, forgets early positions.
        self.can_rewind = not (self.window or is_recurrent)
        self._stop_flag = ctypes.create_string_buffer(2)
        self.scales_positions = self._has_scaled_positions()
        self.capacity = self._first_capacity()
        self._adopt(self._open(self.capacity))

    def _first_capacity(self) -> int:
        """Return a small size for a cache that can grow, and the full length for any other."""
        has_fixed_size = self.is_on_gpu or self.scales_positions
        if has_fixed_size or not self._options.grows:
            return self.length
        small = max(_FIRST_CAPACITY, self.batch_size)
        return small if small * _GROWTH <= self.length else self.length

    def _has_scaled_positions(self) -> bool:
        """Say whether the context's size may decide how positions are encoded, as in Phi-3."""
        import ctypes

        read = self.api.model_meta_val_str
        text = ctypes.create_string_buffer(256)
        read(self._model, b"general.architecture", text, len(text))
        key = text.value + b".rope.scaling.original_context_length"
        return bool(read(self._model, key, text, len(text)) >= 0)

    def _open(self, capacity: int) -> int:
        """Make a context of llama.cpp for so many tokens, check it, and return its handle."""
        api = self.api
        options = self._options
        layout = self.llama.layout
        params = api.context_default_params()
        params.words[layout.n_ctx] = capacity
        params.words[layout.n_batch] = self.batch_size
        params.words[layout.n_seq_max] = len(self.slots)
        params.words[layout.n_threads] = options.threads
        params.words[layout.n_threads_batch] = options.threads
        if len(self.slots) > 1:
            memoryview(params).cast("B")[layout.kv_unified] = True
        handle: int = api.init_from_model(self._model, params)
        if not handle:
            error_type = OutOfMemory if self.llama.has_lacked_memory() else ModelError
            raise error_type(
                f"Cannot make a context of {capacity:,} tokens for {options.model}: "
                f"{self.llama.take_error()}. Lower local.context.length, local.parallel or "
                "local.gpu.layers."
            )
        slot_length = getattr(api, "n_ctx_seq", api.n_ctx)(handle)
        is_rounded_up = 0 <= slot_length - capacity <= _MOST_ROUNDING
        if not is_rounded_up or api.n_threads(handle) != options.threads:
            api.free(handle)
            raise unusable_library(options.library, "it did not take the parameters as we set them")
        if not (api.model_has_decoder(self._model) and api.get_memory(handle)):
            api.free(handle)
            raise ModelError(f"{options.model} cannot generate text. Choose a chat model.")
        return handle

    def _adopt(self, handle: int) -> None:
        """Use this context of llama.cpp from now on."""
        import ctypes

        self.handle = handle
        self._threads = self._options.threads
        self.memory: int = self.api.get_memory(handle)
        self._batch = open_batch(self.llama, handle)
        # llama.cpp asks a function whether to stop. `strlen` can answer that without Python.
        strlen = ctypes.CDLL("msvcrt" if os.name == "nt" else None).strlen
        self.api.set_abort_callback(handle, ctypes.cast(strlen, ctypes.c_void_p), self._stop_flag)

    def grow(self) -> bool:
        """Move to a larger cache, with all that the slots hold. False if it has its full length."""
        if self.capacity == self.length:
            return False
        api = self.api
        self.llama.take_error()
        capacity = self.capacity * _GROWTH
        if capacity * _GROWTH > self.length:  # so what is copied is never more than a quarter
            capacity = self.length
        handle = self._open(capacity)
        data = bytearray(api.state_get_size(self.handle))
        size = api.state_get_data(self.handle, _buffer_of(data), len(data))
        self.close()
        self._adopt(handle)
        self.capacity = capacity
        if not api.state_set_data(handle, _buffer_of(data), size):
            for slot in self.slots:  # they are evaluated again
                slot.rewind(0)
        return True

    def use_threads(self, count: int) -> None:
        if count != self._threads:
            self._threads = count
            self.api.set_n_threads(self.handle, count, count)

    def evaluate(self, inputs: Sequence[SlotInput]) -> int:
        """Evaluate the inputs as one batch, in their order, and return llama.cpp's code."""
        entries: list[BatchEntry] = []
        for slot, tokens, outputs in inputs:
            start = len(slot.tokens)
            for index, token in enumerate(tokens):
                entries.append((token, start + index, slot.number, index in outputs))
        code = self._batch.evaluate(entries)
        self.api.synchronize(self.handle)  # a GPU goes on computing after the call returns
        for slot, tokens, _ in inputs:
            if not code:
                slot.tokens += tokens
                self.notice_forgetting(slot)
            elif self.can_rewind or code == NO_ROOM_IN_CACHE:
                slot.rewind(len(slot.tokens))  # drops what the batch has left behind
            else:
                slot.rewind(0)  # its state is half updated
        return code

    def logits(self, row: int) -> Any:
        """Point to the logits after this row of the last batch, one for each token."""
        import ctypes

        address = self.api.get_logits_ith(self.handle, row)
        return ctypes.cast(address, ctypes.POINTER(ctypes.c_float))

    def notice_forgetting(self, slot: Slot) -> None:
        """Stop rewinding if a slot has lost its first positions.

        That shows a hybrid model, which older builds have no function to name.
        """
        if slot.first_position() > 0:
            self.can_rewind = False

    def interrupt(self, must_stop: bool) -> None:
        """Make the running batch stop, and every later one until this is taken back."""
        self._stop_flag.value = b"!" if must_stop else b""

    def close(self) -> None:
        self._batch.close()
        self.api.free(self.handle)


class Slot:
    """One of llama.cpp's sequences. `tokens` is what has been evaluated in it."""

    def __init__(self, context: LlamaContext, number: int) -> None:
        self.number = number
        self.tokens: list[int] = []
        self.spent_from: int | None = None  # where a conversation starts that will not go on
        self._context = context
        self._api = context.api

    def first_position(self) -> int:
        return int(self._api.memory_seq_pos_min(self._context.memory, self.number))

    def rewind(self, length: int) -> int:
        """Keep only the first `length` tokens, or none if the model cannot go back that far.

        Returns how many are left.
        """
        first_needed = max(length - self._context.window, 0)
        is_lost = length < len(self.tokens) and self.first_position() > first_needed
        del self.tokens[length:]
        if is_lost or not self._remove_from(len(self.tokens)):
            self._remove_from(-1)
            self.tokens = []
        return len(self.tokens)

    def _remove_from(self, position: int) -> bool:
        return bool(self._api.memory_seq_rm(self._context.memory, self.number, position, -1))

    def share(self, other: Slot, length: int) -> None:
        """Take over the first tokens of another slot. Both use the same cells, without a copy."""
        self.rewind(0)
        self._api.memory_seq_cp(self._context.memory, other.number, self.number, 0, length)
        self.tokens = other.tokens[:length]

    def state_size(self) -> int:
        return int(self._api.state_seq_get_size(self._context.handle, self.number))

    def state(self) -> bytearray:
        data = bytearray(self.state_size())
        self._api.state_seq_get_data(self._context.handle, _buffer_of(data), len(data), self.number)
        return data

    def restore(self, tokens: list[int], data: bytearray) -> bool:
        """Take a saved state. That fails if it is damaged, or if other slots leave it no room."""
        context = self._context
        self.rewind(0)
        most_cells = len(tokens) + sum(len(slot.tokens) for slot in context.slots)
        buffer = _buffer_of(data)
        while not self._api.state_seq_set_data(context.handle, buffer, len(data), self.number):
            context.llama.take_error()
            self.rewind(0)
            if most_cells <= context.capacity or not context.grow():
                return False
        self.tokens = list(tokens)
        context.notice_forgetting(self)
        return bool(self.rewind(len(tokens)))


def _buffer_of(data: bytearray) -> Any:
    import ctypes

    return (ctypes.c_char * len(data)).from_buffer(data)
