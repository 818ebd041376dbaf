"""The settings with which a model is loaded."""

from __future__ import annotations

from ....base.records import Record

_DEFAULT_CONTEXT_CAP = 16384  # the cache takes up to 0.2 MB a token


class EngineOptions(Record):
    library: str
    model: str
    context_length: int  # 0: the model's own, capped
    threads: int
    gpu_layers: int
    batch_size: int = 512
    slots: int = 1
    grows: bool = True  # a context on the CPU starts small
    repacks: bool = True  # weights for the CPU are copied into the layout of its fastest kernels


def wanted_length(options: EngineOptions, trained_length: int) -> int:
    """Return the context's length: the one that is set, or else the model's own, capped."""
    own = min(trained_length or _DEFAULT_CONTEXT_CAP, _DEFAULT_CONTEXT_CAP)
    return options.context_length or own
