"""Loading a model: trying it in a child process, fitting it to the memory, and falling back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....base.cancel import CancelToken
from ....base.errors import ModelError
from ....base.files import open_regular_file
from ....base.jsondata import Json
from ....system.console import CONSOLE
from .abi import Llama, OutOfMemory, unusable_library
from .devices import free_on_gpus, main_memory
from .engine import Engine, unloadable_model
from .fit import ModelSize, described_fit, fitted
from .gguf import GgufHeader, model_parts
from .options import EngineOptions
from .probe import LibraryReport, started_llama, working_library
from .slots import SlotInput
from .trials import BUILT_FOR_ANOTHER_CPU, TrialRecord, call_in_child, tell_parent

_MODEL_TRIAL_SECONDS = 600
_TRIAL_CONTEXT_LENGTH = 256
_SHARES_OF_FREE_MEMORY = (1, 0.8, 0.5)  # a GPU may refuse what should fit, and then gets less


def load_engine(options: EngineOptions, cancel: CancelToken) -> Engine:
    """Load a model as fast as this machine can run it. What is given up gets one notice."""
    report = working_library(options.library, cancel)
    if report.slowness:
        CONSOLE.warn_once(report.slowness)
    if report.gpu_problem and options.gpu_layers:
        _warn_of_the_cpu(report.gpu_problem)
    if report.devices and not report.gpus:
        options = options._replace(gpu_layers=0)
    llama = started_llama(options.library, tuple(report.backend_files))
    memory = main_memory(llama)
    size = _measured_model(options, report, memory, cancel)
    if not size:
        return Engine(llama, options)

    free = free_on_gpus(llama) if options.gpu_layers else []
    for share in _SHARES_OF_FREE_MEMORY:
        fit = fitted(options, size, [int(each * share) for each in free], memory)
        if not fit.gpu_layers:
            break
        if crash := _crash_on_the_gpu(fit, report, cancel):
            _warn_of_the_cpu(crash)
            options = options._replace(gpu_layers=0)
            break
        try:
            return _fitted_engine(llama, options, fit, size)
        except OutOfMemory:
            continue
    return _fitted_engine(llama, options, fitted(options, size, [], memory), size)


def _fitted_engine(
    llama: Llama, options: EngineOptions, fit: EngineOptions, size: ModelSize
) -> Engine:
    engine = Engine(llama, fit)
    if notice := described_fit(options, fit, size):
        CONSOLE.warn_once(notice)
    return engine


def _warn_of_the_cpu(problem: str) -> None:
    CONSOLE.warn_once(
        f"The model runs on the CPU, since the GPU cannot be used: {problem}. If no other program "
        "holds it, update its driver or run `zsmith engine --force`. local.gpu.layers=0 keeps to "
        "the CPU without this notice."
    )


def _measured_model(
    options: EngineOptions, report: LibraryReport, memory: int, cancel: CancelToken
) -> ModelSize | None:
    """Measure a model in a child process, or recall its size. Raises if it crashes the child.

    llama.cpp ends the process at many an impossible value, so a child must load the model first.
    Returns None where no child can be started, or where it reports an error.
    """
    record = TrialRecord(f"size {options.model} {options.library}")
    if recalled := record.read():
        return ModelSize(*recalled)
    weights = _measured_weights(options.model)
    # A model that is meant for a GPU, or is too large, must stay on the disk for this.
    repacks = not options.gpu_layers and weights["weights"] < memory / 2
    small = options._replace(context_length=_TRIAL_CONTEXT_LENGTH, gpu_layers=0, repacks=repacks)
    arguments = [report.backend_files, small]
    outcome = call_in_child(_try_model, options.library, arguments, _MODEL_TRIAL_SECONDS, cancel)
    if not outcome:
        return None
    if outcome.crash == BUILT_FOR_ANOTHER_CPU:
        raise unusable_library(options.library, outcome.crash)
    if outcome.crash:
        raise unloadable_model(options.model, outcome.crash)
    if outcome.error:  # an error is no crash, and loading the model here will raise it again
        return None
    size = ModelSize(**weights, **outcome.value)
    record.write(size, [options.model, options.library, *report.backend_files])
    return size


def _measured_weights(path: str) -> dict[str, int]:
    """Read the fields `weights`, `head` and `embeddings` of a ModelSize from a model's headers."""
    sizes = {}
    for part in model_parts(path):
        try:
            with open_regular_file(part) as file:
                sizes.update(GgufHeader(file).tensor_sizes())
        except ValueError as error:
            raise unloadable_model(part, str(error)) from None
    head = b"output.weight" if b"output.weight" in sizes else b"token_embd.weight"
    embeddings = 0
    for name, size in sizes.items():
        if b"token_embd" in name and name != head:
            embeddings += size
    return {"weights": sum(sizes.values()), "head": sizes.get(head, 0), "embeddings": embeddings}


def _crash_on_the_gpu(fit: EngineOptions, report: LibraryReport, cancel: CancelToken) -> str:
    """Try a model on the GPU, unless that has been done. Says how it crashed, if it did."""
    record = TrialRecord(f"gpu {fit.model} {fit.library}")
    recalled = record.read()
    if recalled is not None:
        return str(recalled)
    arguments = [report.backend_files, fit._replace(context_length=_TRIAL_CONTEXT_LENGTH)]
    outcome = call_in_child(_try_model, fit.library, arguments, _MODEL_TRIAL_SECONDS, cancel)
    if not outcome or outcome.error:
        return ""
    files = [fit.model, fit.library, *report.backend_files]
    record.write(outcome.crash, files, may_pass=bool(outcome.crash))
    return outcome.crash


def _try_model(library: str, backend_files: Sequence[str], options: Sequence[Any]) -> Json:
    """Load a model, evaluate a few tokens and measure it. Only a child may call this."""
    llama = started_llama(library, tuple(backend_files))
    llama.on_error = tell_parent
    engine = Engine(llama, EngineOptions(*options))
    slot = engine.context.slots[0]

    def state_size_after(count: int) -> int:
        """Evaluate so many more tokens, and return the bytes of the slot's state."""
        if engine.context.evaluate([SlotInput(slot, tokens=[0] * count, outputs=[count - 1])]):
            raise ModelError(llama.take_error())
        return slot.state_size()

    # A single token and a block of four have kernels of their own.
    first_size = state_size_after(1)
    token_bytes = (state_size_after(4) - first_size) // 4
    return {
        "layers": llama.api.model_n_layer(engine.model),
        "vocabulary": llama.api.vocab_n_tokens(engine.vocab),
        "trained_length": llama.api.model_n_ctx_train(engine.model),
        "token_bytes": token_bytes,
        "slot_bytes": first_size - token_bytes,
    }
