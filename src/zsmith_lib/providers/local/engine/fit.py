"""Fitting a model's context, and then its layers, to the memory that there is."""

from __future__ import annotations

from collections.abc import Sequence

from ....base.errors import ModelError
from ....base.records import Record
from ....base.text import readable_size
from .options import EngineOptions, wanted_length

_LEAST_FITTED_CONTEXT = 4096  # tokens
_CONTEXT_STEP = 256
_SPARE_BYTES = 400_000_000  # for a batch's intermediate values, and the driver's or Python's own
_LOGIT_BYTES = 4
_LARGEST_STEP = 512  # the most tokens of a batch that llama.cpp computes at once
_LAYERS_WORTH_THE_CONTEXT = 0.1  # a shorter context must bring this share of them onto the GPU
_PEAK_OF_GROWING = 1.5  # the new cache, the old one and the copy between them


class ModelSize(Record):
    """What a model's header and a trial have shown."""

    weights: int  # the bytes of all weights
    head: int  # of those, the bytes of the layer that gives the logits
    embeddings: int  # of those, the bytes of the embeddings that never go to a GPU
    layers: int
    vocabulary: int
    trained_length: int
    token_bytes: int  # what each token takes in the cache
    slot_bytes: int  # what each conversation takes besides, in a recurrent model

    def bytes_for(self, length: int, slots: int) -> int:
        """Return the memory that the model needs with a context of this length."""
        return self.weights + length * self.token_bytes + slots * self.slot_bytes


def fitted(
    options: EngineOptions, size: ModelSize, free_on_gpus: Sequence[int], memory: int
) -> EngineOptions:
    """Return options that fit, or raise ModelError. A context that the user has set is kept."""
    wanted = wanted_length(options, size.trained_length)
    least = options.context_length or min(wanted, _LEAST_FITTED_CONTEXT)
    logits = size.vocabulary * min(options.batch_size, _LARGEST_STEP) * _LOGIT_BYTES
    gpu_room = sum(max(0, free - _SPARE_BYTES) for free in free_on_gpus) - logits

    # At best, the GPUs take the whole model.
    longest = _longest_context(size, options, gpu_room + size.embeddings)
    if options.gpu_layers > size.layers and longest >= least:
        return options._replace(context_length=min(wanted, longest))

    # Else they take some layers, and the context gives way if that makes room for many more.
    layers = _layers_on_gpus(size, options, gpu_room, wanted)
    most_layers = _layers_on_gpus(size, options, gpu_room, least)
    if most_layers - layers > size.layers * _LAYERS_WORTH_THE_CONTEXT:
        wanted = least
        layers = most_layers

    # The rest must fit the main memory.
    offloaded = size.bytes_for(least, options.slots) * layers // (size.layers + 1)
    room = memory + offloaded - _SPARE_BYTES
    longest = _longest_context(size, options, room)
    # Weights that do not fit are read from the disk again and again. A user may want that.
    only_the_cache_fits = not longest and room > least * size.token_bytes
    runs_from_disk = options.context_length and only_the_cache_fits
    if longest < least and not runs_from_disk:
        raise _too_little_memory(options, size, least, longest, memory)
    length = max(least, min(wanted, longest))
    return options._replace(
        context_length=length,
        gpu_layers=layers,
        grows=longest >= length * _PEAK_OF_GROWING,
        repacks=not runs_from_disk,
    )


def _layers_on_gpus(size: ModelSize, options: EngineOptions, room: int, length: int) -> int:
    """Count the layers that fit `room` bytes, each with its share of a context of this length."""
    all_layers = size.bytes_for(length, options.slots) - size.head - size.embeddings
    one_layer = all_layers / size.layers
    fitting = int((room - size.head) // one_layer)
    return max(0, min(options.gpu_layers, size.layers, fitting))


def _longest_context(size: ModelSize, options: EngineOptions, room: int) -> int:
    """Return the longest context that fits `room` bytes together with the weights, or 0."""
    tokens = (room - size.bytes_for(0, options.slots)) // max(size.token_bytes, 1)
    return max(0, tokens - tokens % _CONTEXT_STEP)


def _too_little_memory(
    options: EngineOptions, size: ModelSize, length: int, longest: int, memory: int
) -> ModelError:
    needed = readable_size(size.bytes_for(length, options.slots) + _SPARE_BYTES)
    if longest:
        fix = f"Set local.context.length to {longest} or less, or choose a smaller model."
    else:
        fix = "Choose a smaller model, or set local.context.length to run it slowly from the disk."
    return ModelError(
        f"{options.model} needs {needed} of memory with a context of {length:,} tokens, and this "
        f"machine has {readable_size(memory)}. {fix}"
    )


def described_fit(options: EngineOptions, fit: EngineOptions, size: ModelSize) -> str:
    """Say what has been given up, or return "" if nothing has."""
    changes = []
    wanted = wanted_length(options, size.trained_length)
    if fit.context_length < wanted:
        changes.append(f"has a context of {fit.context_length:,} tokens instead of {wanted:,}")
    all_layers = size.layers + 1  # llama.cpp counts the head as one
    if fit.gpu_layers < min(options.gpu_layers, all_layers):
        changes.append(f"runs {fit.gpu_layers} of its {all_layers} layers on the GPU")
    if not changes:
        return ""
    needed = readable_size(size.bytes_for(wanted, options.slots) + _SPARE_BYTES)
    return (
        f"The model needs {needed} of memory. To fit what is free, it {' and '.join(changes)}. "
        "Free some memory, or set local.context.length to choose the context yourself."
    )
