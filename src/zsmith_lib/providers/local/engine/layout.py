"""Finding the fields of llama.cpp's parameter structs by the default values around them.

llama.cpp passes these structs by value and adds fields in their middle, so no layout is copied
from a header. Each struct is an oversized block of 32-bit words, filled with the library's own
defaults.
"""

from __future__ import annotations

import re
from typing import Any

from ....base.records import Record

STRUCT_WORD_BYTES = 4
_POINTER_WORDS = 2
_MODEL_PARAMS_WORDS = 24  # how many of each struct's words are searched
_CONTEXT_PARAMS_WORDS = 20
_DEFAULT_GPU_LAYERS = (0, 999, -1)  # none in older builds, then 999, then "all"
_DEFAULT_THREAD_COUNTS = [4, 4]  # n_threads and n_threads_batch
# no_perf, op_offload and swa_full are on by default, and kv_unified, which follows them, is off.
_FLAGS_UP_TO_KV_UNIFIED = b"\1\1\1\0"
# vocab_only; in older builds use_mmap, maybe use_direct_io, and use_mlock; check_tensors; and then
# use_extra_bufts, which is on.
_FLAGS_UP_TO_REPACKING = rb"\x00(\x01[\x00\x01]?\x00)?\x00\x01"


class Layout(Record):
    """Where each field that we write lies, in 32-bit words from the start of its struct."""

    n_gpu_layers: int
    n_threads: int
    n_threads_batch: int
    kv_unified: int  # in bytes; 0 if it was not found
    progress_callback: int  # 0 if it was not found
    use_extra_bufts: int  # in bytes; 0 if it was not found
    devices: int = 0
    n_ctx: int = 0
    n_batch: int = 1
    n_ubatch: int = 2
    n_seq_max: int = 3
    quantize_nthread: int = 0
    quantize_ftype: int = 1


def params_layout(model_params: Any, context_params: Any) -> Layout:
    """Find the fields in a library's default parameters. Raises ValueError if that fails."""
    n_gpu_layers = _gpu_layers_word(model_params)
    n_threads = _threads_word(context_params)
    progress_callback, use_extra_bufts = _callback_and_repacking(model_params, n_gpu_layers)
    return Layout(
        n_gpu_layers=n_gpu_layers,
        n_threads=n_threads,
        n_threads_batch=n_threads + 1,
        kv_unified=_kv_unified_byte(context_params),
        progress_callback=progress_callback,
        use_extra_bufts=use_extra_bufts,
    )


def _gpu_layers_word(model_params: Any) -> int:
    """Find n_gpu_layers. It lies between some null pointers and split_mode, which is 1."""
    words = list(model_params.words[:12])
    if 1 in words:
        place = words.index(1) - 1
        fits_pointers = place >= _POINTER_WORDS and place % _POINTER_WORDS == 0
        follows_null_pointers = fits_pointers and not any(words[:place])
        if follows_null_pointers and words[place] in _DEFAULT_GPU_LAYERS:
            return place
    raise ValueError("its model parameters have an unknown layout")


def _threads_word(context_params: Any) -> int:
    """Find the two thread counts, somewhere after the four sizes that the struct starts with."""
    words = list(context_params.words[:_CONTEXT_PARAMS_WORDS])
    n_ctx, n_batch, n_ubatch, n_seq_max = words[:4]
    batches_fit = n_batch >= n_ubatch >= 32
    sizes_fit = n_ctx % 256 == 0 and n_seq_max == 1
    places = []
    for place in range(4, len(words) - 1):
        if words[place : place + 2] == _DEFAULT_THREAD_COUNTS:
            places.append(place)
    if not (batches_fit and sizes_fit) or len(places) != 1:
        raise ValueError("its context parameters have an unknown layout")
    return places[0]


def _kv_unified_byte(context_params: Any) -> int:
    flags = bytes(context_params).find(_FLAGS_UP_TO_KV_UNIFIED, 0, 256)
    if flags <= 0:
        return 0
    return flags + len(_FLAGS_UP_TO_KV_UNIFIED) - 1


def _callback_and_repacking(model_params: Any, n_gpu_layers: int) -> tuple[int, int]:
    """Find the word of progress_callback and the byte of use_extra_bufts, or return zeros.

    The callback is the first of three null pointers, and the flags follow those.
    """
    for flags_word in range(n_gpu_layers + 8, _MODEL_PARAMS_WORDS, _POINTER_WORDS):
        if not model_params.words[flags_word]:
            continue
        flags_byte = flags_word * STRUCT_WORD_BYTES
        flags = re.match(_FLAGS_UP_TO_REPACKING, bytes(model_params)[flags_byte:])
        if not flags:
            break
        return flags_word - 3 * _POINTER_WORDS, flags_byte + flags.end() - 1
    return 0, 0
