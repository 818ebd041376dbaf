"""Quantizing a GGUF, in a child process: that takes minutes, and Ctrl-C can end a child."""

from __future__ import annotations

from collections.abc import Sequence

from ....base.cancel import CancelToken
from ....base.errors import ModelError
from .probe import started_llama, working_library
from .trials import call_in_child


def quantize_model(library: str, source: str, target: str, file_type: int) -> None:
    """Write a quantized copy of a GGUF. `file_type` is llama.cpp's number for the quantization."""
    cancel = CancelToken()
    backend_files = working_library(library, cancel).backend_files
    arguments = [backend_files, source, target, file_type]
    outcome = call_in_child(_quantize_here, library, arguments, None, cancel)
    if not outcome:
        _quantize_here(library, backend_files, source, target, file_type)
    elif outcome.error:
        raise ModelError(outcome.error)
    elif outcome.crash:
        raise _quantizing_failed(outcome.crash)


def _quantizing_failed(problem: str) -> ModelError:
    return ModelError(
        f"Quantizing failed: {problem}. Check the free space and memory, and pull again; the "
        "download is kept."
    )


def _quantize_here(
    library: str, backend_files: Sequence[str], source: str, target: str, file_type: int
) -> None:
    llama = started_llama(library, tuple(backend_files))
    if not llama.quantize(source, target, file_type):
        raise _quantizing_failed(llama.take_error())
