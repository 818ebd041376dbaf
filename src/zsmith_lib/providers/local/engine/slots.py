"""A model's context: one cache of evaluated tokens, in which each conversation has a slot.

Only the engine's thread may use these, but for `LlamaContext.interrupt`.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any

from ....base.errors import ModelError
from ....base.records import Record
from .abi import Llama, unusable_library
from .batches import BatchEntry, open_batch

# The codes with which llama.cpp gives a batch up.
NO_ROOM_IN_CACHE = 1
BATCH_ABORTED = 2
_DEFAULT_CONTEXT_CAP = 16384  # the cache is allocated up front, at up to 0.2 MB a token


class EngineOptions(Record):
    library: str
    model: str
    context_length: int  # 0: the model's own, capped
    threads: int
    gpu_layers: int
    batch_size: int = 512
    slots: int = 1


class SlotInput(Record):
    """One slot's part of a batch. `outputs` are the indexes of the tokens that get logits."""

    slot: Slot
    tokens: Sequence[int]
    outputs: Collection[int]


class LlamaContext:
    """The slots share the cache's cells, so a conversation that is alone can use them all."""

    def __init__(self, llama: Llama, model: int, options: EngineOptions) -> None:
        import ctypes

        self.llama = llama
        api = llama.api
        self.api = api
        trained = api.model_n_ctx_train(model) or _DEFAULT_CONTEXT_CAP
        self.length: int = options.context_length or min(trained, _DEFAULT_CONTEXT_CAP)
        self.batch_size = min(options.batch_size, self.length)
        slot_count = min(options.slots, self.batch_size) if llama.layout.kv_unified else 1
        self.handle = self._open(model, options, slot_count)
        self.memory: int = api.get_memory(self.handle)
        self.slots = [Slot(self, number) for number in range(slot_count)]
        self.window: int = api.model_n_swa(model)
        is_hybrid = hasattr(api, "model_is_hybrid") and api.model_is_hybrid(model)
        # A recurrent model, or a sliding window, forgets early positions.
        self.can_rewind = not (self.window or is_hybrid or api.model_is_recurrent(model))
        self._batch = open_batch(llama, self.handle)
        # llama.cpp asks a function whether to stop. `strlen` can answer that without Python.
        self._stop_flag = ctypes.create_string_buffer(2)
        strlen = ctypes.CDLL("msvcrt" if os.name == "nt" else None).strlen
        api.set_abort_callback(self.handle, ctypes.cast(strlen, ctypes.c_void_p), self._stop_flag)

    def _open(self, model: int, options: EngineOptions, slot_count: int) -> int:
        api = self.api
        layout = self.llama.layout
        params = api.context_default_params()
        params.words[layout.n_ctx] = self.length
        params.words[layout.n_batch] = self.batch_size
        params.words[layout.n_seq_max] = slot_count
        params.words[layout.n_threads : layout.n_threads + 2] = [options.threads] * 2
        if slot_count > 1:
            memoryview(params).cast("B")[layout.kv_unified] = True
        handle: int = api.init_from_model(model, params)
        if not handle:
            raise ModelError(
                f"Cannot make a context of {self.length:,} tokens for {options.model}: "
                f"{self.llama.take_error()}. Lower local.context.length, local.parallel or "
                "local.gpu.layers."
            )
        slot_length = getattr(api, "n_ctx_seq", api.n_ctx)(handle)
        is_rounded_up = 0 <= slot_length - self.length <= 256
        if not is_rounded_up or api.n_threads(handle) != options.threads:
            api.free(handle)
            raise unusable_library(options.library, "it did not take the parameters as we set them")
        if not (api.model_has_decoder(model) and api.get_memory(handle)):
            api.free(handle)
            raise ModelError(f"{options.model} cannot generate text. Choose a chat model.")
        return handle

    def evaluate(self, inputs: Sequence[SlotInput]) -> int:
        """Evaluate the inputs as one batch, in their order, and return llama.cpp's code."""
        entries: list[BatchEntry] = [
            (token, len(slot.tokens) + index, slot.number, index in outputs)
            for slot, tokens, outputs in inputs
            for index, token in enumerate(tokens)
        ]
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

    def logits(self, row: int, tokens: Sequence[int]) -> list[float]:
        """Return the logits of some tokens, after this row of the last batch."""
        import ctypes

        found = ctypes.cast(
            self.api.get_logits_ith(self.handle, row), ctypes.POINTER(ctypes.c_float)
        )
        return [found[token] for token in tokens]

    def notice_forgetting(self, slot: Slot) -> None:
        """Tell a hybrid model by its lost positions, since older builds do not name one."""
        self.can_rewind &= slot.first_position() <= 0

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
        self._context = context
        self._api = context.api

    def first_position(self) -> int:
        return int(self._api.memory_seq_pos_min(self._context.memory, self.number))

    def rewind(self, length: int) -> int:
        """Keep the first tokens, or else none. Returns how many are left."""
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
        """Become the first tokens of another slot. Both use the same cells, so none is copied."""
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
        self.rewind(0)
        handle = self._context.handle
        if self._api.state_seq_set_data(handle, _buffer_of(data), len(data), self.number):
            self.tokens = list(tokens)
            self._context.notice_forgetting(self)
        else:
            self._context.llama.take_error()
        return bool(self.rewind(len(tokens)))


def _buffer_of(data: bytearray) -> Any:
    import ctypes

    return (ctypes.c_char * len(data)).from_buffer(data)
