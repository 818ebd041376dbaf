"""The devices that a library computes on: their names, their memory, and a try of their kernels."""

from __future__ import annotations

from typing import Any

from ....base.files import small_text
from .abi import Llama, llama_structs, unusable_library

CPU_DEVICE = 0
_GPU_DEVICE = 1
_INTEGRATED_GPU_DEVICE = 2
GRAPH_FUNCTIONS = {
    "init": "pG",
    "new_tensor_2d": "ppill",
    "mul_mat": "pppp",
    "new_graph": "pp",
    "build_forward_expand": "vpp",
    "backend_init_by_type": "pis",
    "backend_graph_compute": "ipp",
}
_BUFFER_FUNCTIONS = {
    "backend_get_device": "pp",
    "backend_dev_init": "pps",
    "backend_dev_backend_reg": "pp",
    "backend_reg_get_proc_address": "pps",
    "backend_buft_name": "sp",
    "backend_alloc_ctx_tensors": "ppp",
    "backend_alloc_ctx_tensors_from_buft": "ppp",
    "backend_buffer_clear": "vpi",
}
WEIGHT_TYPES = {"F32": 0, "F16": 1, "Q4_0": 2, "Q8_0": 8, "Q4_K": 12, "BF16": 30}
_GRAPH_BYTES = 4_000_000
_GGML_ALIGNMENT = 64  # bytes
_TRIAL_MATRIX_WIDTH = 256
_UNKNOWN_MEMORY = 2**60


def devices_of(llama: Llama) -> dict[str, bool]:
    """Name each device, and say whether it is a GPU."""
    ggml = llama.ggml
    devices = {}
    for device in _all_devices(llama):
        name = ggml.backend_dev_name(device).decode(errors="replace")
        description = ggml.backend_dev_description(device).decode(errors="replace").strip()
        devices[f"{name} ({description})"] = _is_gpu(llama, device)
    return devices


def _all_devices(llama: Llama) -> list[int]:
    ggml = llama.ggml
    return [ggml.backend_dev_get(index) for index in range(ggml.backend_dev_count())]


def _is_gpu(llama: Llama, device: int) -> bool:
    # Older builds give BLAS the number that newer ones give an integrated GPU.
    has_its_type = llama.ggml.backend_dev_type(device) in (_GPU_DEVICE, _INTEGRATED_GPU_DEVICE)
    return has_its_type and llama.ggml.backend_dev_name(device) != b"BLAS"


def _gpus_in_use(llama: Llama) -> list[int]:
    """List the GPUs that llama.cpp takes. An integrated one counts only where it is alone."""
    gpus = [device for device in _all_devices(llama) if _is_gpu(llama, device)]
    discrete = [gpu for gpu in gpus if llama.ggml.backend_dev_type(gpu) == _GPU_DEVICE]
    return discrete or gpus


def _free_and_total(llama: Llama, device: int) -> tuple[int, int]:
    import ctypes

    free = ctypes.c_size_t()
    total = ctypes.c_size_t()
    llama.ggml.backend_dev_memory(device, ctypes.byref(free), ctypes.byref(total))
    if not total.value:
        return _UNKNOWN_MEMORY, _UNKNOWN_MEMORY
    return free.value, total.value


def free_on_gpus(llama: Llama) -> list[int]:
    """List the free bytes of each GPU that llama.cpp takes."""
    return [_free_and_total(llama, gpu)[0] for gpu in _gpus_in_use(llama)]


def main_memory(llama: Llama) -> int:
    """Return the bytes of memory that this machine has, or that its container may use."""
    limits = []
    for device in _all_devices(llama):
        if llama.ggml.backend_dev_name(device) == b"CPU":
            _, total = _free_and_total(llama, device)
            limits.append(total)
    container_limit = small_text("/sys/fs/cgroup/memory.max")
    if container_limit.isdigit():
        limits.append(int(container_limit))
    return min(limits, default=_UNKNOWN_MEMORY)


def ggml_context_in(ggml: Any, memory: Any) -> int:
    """Make a ggml context whose tensors lie in a ctypes buffer, which must outlive them."""
    import ctypes

    start = ctypes.addressof(memory)
    start += -start % _GGML_ALIGNMENT  # ggml insists on it
    params = llama_structs().ggml_init_params(len(memory) - _GGML_ALIGNMENT, start, False)
    return int(ggml.init(params))


def try_cpu_kernels(llama: Llama) -> None:
    """Multiply some matrices. A library for another CPU may well load, and die only there."""
    import ctypes

    ggml = llama.bind("ggml_", GRAPH_FUNCTIONS)
    backend = ggml.backend_init_by_type(CPU_DEVICE, None)
    if not backend:
        raise unusable_library(llama.path, "none of its CPU back ends runs on this CPU")
    memory = ctypes.create_string_buffer(_GRAPH_BYTES)
    context = ggml_context_in(ggml, memory)
    weights = []
    for kind in WEIGHT_TYPES.values():
        weights.append(ggml.new_tensor_2d(context, kind, _TRIAL_MATRIX_WIDTH, 16))
    if for_amx := _weights_for_amx(llama, backend):
        weights.append(for_amx)
    ggml.backend_graph_compute(backend, _products_with(llama, context, weights))


def try_gpu_kernels(llama: Llama) -> str:
    """Multiply some matrices on each GPU, and say why that failed. An old driver aborts here."""
    ggml = llama.bind("ggml_", {**GRAPH_FUNCTIONS, **_BUFFER_FUNCTIONS})
    for gpu in _gpus_in_use(llama):
        context = ggml.init(llama_structs().ggml_init_params(_GRAPH_BYTES, None, True))
        weights = ggml.new_tensor_2d(context, WEIGHT_TYPES["Q8_0"], _TRIAL_MATRIX_WIDTH, 16)
        graph = _products_with(llama, context, [weights])
        backend = ggml.backend_dev_init(gpu, None)
        if not backend:
            return llama.take_error()
        buffer = ggml.backend_alloc_ctx_tensors(context, backend)
        if not buffer:
            return llama.take_error()
        ggml.backend_buffer_clear(buffer, 0)
        if ggml.backend_graph_compute(backend, graph):
            return llama.take_error()
    return ""


def _products_with(llama: Llama, context: int, matrices: list[int]) -> int:
    """Make a graph that multiplies each matrix with one token and with a batch.

    Each of the two has kernels of its own.
    """
    ggml = llama.bind("ggml_", GRAPH_FUNCTIONS)
    graph = ggml.new_graph(context)
    for weights in matrices:
        for tokens in (1, 8):
            inputs = ggml.new_tensor_2d(context, WEIGHT_TYPES["F32"], _TRIAL_MATRIX_WIDTH, tokens)
            ggml.build_forward_expand(graph, ggml.mul_mat(context, weights, inputs))
    return int(graph)


def _weights_for_amx(llama: Llama, backend: int) -> int | None:
    """Make weights in the buffer that AMX kernels need, if the library uses those here."""
    import ctypes

    ggml = llama.bind("ggml_", {**GRAPH_FUNCTIONS, **_BUFFER_FUNCTIONS})
    device = ggml.backend_get_device(backend)
    registry = ggml.backend_dev_backend_reg(device)
    address = ggml.backend_reg_get_proc_address(registry, b"ggml_backend_dev_get_extra_bufts")
    if not address:
        return None
    extra_buffer_types = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p)(address)
    preferred = extra_buffer_types(device)[0]
    if not preferred or ggml.backend_buft_name(preferred) != b"AMX":
        return None
    context = ggml.init(llama_structs().ggml_init_params(4096, None, True))
    weights = ggml.new_tensor_2d(context, WEIGHT_TYPES["Q8_0"], _TRIAL_MATRIX_WIDTH, 32)
    buffer = ggml.backend_alloc_ctx_tensors_from_buft(context, preferred)
    ggml.backend_buffer_clear(buffer, 0)
    return int(weights)
