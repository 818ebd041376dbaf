"""Finding out whether a libllama works on this machine, and how well it uses it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence

from ....base.cancel import CancelToken
from ....base.files import names_in
from ....base.jsondata import Json
from ....base.records import Record
from .abi import Llama, UnusableLibrary, llama_structs, unusable_library
from .machine import cpu_kernels
from .trials import TrialRecord, call_in_child

_PROBE_SECONDS = 120  # a GPU driver may compile its kernels when it is first used
_CPU_DEVICE = 0
_GPU_DEVICE = 1
_INTEGRATED_GPU_DEVICE = 2
_GRAPH_FUNCTIONS = {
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
    "backend_dev_backend_reg": "pp",
    "backend_reg_get_proc_address": "pps",
    "backend_buft_name": "sp",
    "backend_alloc_ctx_tensors_from_buft": "ppp",
    "backend_buffer_clear": "vpi",
}
_WEIGHT_TYPES = {"F32": 0, "F16": 1, "Q4_0": 2, "Q8_0": 8, "Q4_K": 12, "BF16": 30}


class LibraryReport(Record):
    """What a probe found. `problem` says why the library cannot be used, if it cannot."""

    path: str
    problem: str = ""
    backend_files: Sequence[str] = ()
    devices: Sequence[str] = ()
    gpus: Sequence[str] = ()
    kernels: Sequence[str] = ()
    is_recent: bool = False  # it has the newer batch calls, and so knows newer models too

    @property
    def missing_kernels(self) -> list[str]:
        """List the kernels that this CPU could run, and that the library lacks."""
        if not self.devices:  # it has not been probed, or has failed
            return []
        return [kernel for kernel in cpu_kernels() if kernel not in self.kernels]

    @property
    def vector_kernels(self) -> list[str]:
        """List its kernels that matter most to speed."""
        return [kernel for kernel in cpu_kernels() if kernel in self.kernels] or ["generic kernels"]

    @property
    def rank(self) -> tuple[bool, bool, int, bool]:
        """Order libraries: the higher, the better."""
        return not self.problem, bool(self.gpus), -len(self.missing_kernels), self.is_recent

    @property
    def slowness(self) -> str:
        """Say why models run slower than they could, with the fix, or return nothing."""
        if not self.missing_kernels:
            return ""
        return (
            f"{self.path} has no {' or '.join(self.missing_kernels)} kernels, which this CPU could "
            "run, so local models are slower than they need be. Run `zsmith engine` or "
            "`zsinstall --local` to get a faster library, and unset local.library if it names "
            "this one."
        )


def library_report(path: str, cancel: CancelToken, *, afresh: bool = False) -> LibraryReport:
    """Probe a library in a child process, or recall what the last probe found."""
    record = TrialRecord(f"library {path}")
    if not afresh and (recalled := record.read()):
        return LibraryReport(**recalled)
    outcome = call_in_child(_probe_library, path, [], _PROBE_SECONDS, cancel)
    if not outcome:
        return LibraryReport(path)
    found = outcome.value or {"problem": outcome.error or outcome.crash}
    report = LibraryReport(path, **found)
    files = [path, *report.backend_files]
    folders = [os.path.dirname(os.path.realpath(file)) for file in files]
    record.write(report._asdict(), files + folders)
    return report


def working_library(path: str, cancel: CancelToken) -> LibraryReport:
    """Return the report of a library that works, or raise what is wrong with it."""
    report = library_report(path, cancel)
    if report.problem:  # it may have been mended since, by installing what it needs
        report = library_report(path, cancel, afresh=True)
    if report.problem:
        raise unusable_library(path, report.problem)
    return report


@functools.cache
def started_llama(path: str, backend_files: tuple[str, ...]) -> Llama:
    """Load a library into this process, with the back ends that its probe found."""
    llama = Llama(path)
    if not backend_files:
        _load_backends_beside(llama)
    llama.start(backend_files)
    return llama


def load_llama(path: str) -> Llama:
    """Probe a library, and load it into this process."""
    return started_llama(path, tuple(working_library(path, CancelToken()).backend_files))


def _probe_library(path: str) -> Json:
    """Load a library, run its kernels and describe it. Only a child may call this."""
    try:
        return _describe_library(Llama(path))
    except UnusableLibrary as error:
        return {"problem": error.problem}


def _describe_library(llama: Llama) -> Json:
    _load_backends_beside(llama)
    if not llama.ggml.backend_dev_count():
        # Only this call knows a folder that was compiled in, as Homebrew's and Debian's are. It
        # also looks in the working folder, which here is the library's own.
        llama.ggml.backend_load_all()
    llama.start()
    _multiply_matrices(llama)
    features = llama.api.print_system_info().decode(errors="replace")
    cpu_features = features.partition("CPU : ")[2].partition(" : ")[0]
    devices = _devices_of(llama)
    return {
        "backend_files": llama.backend_files,
        "devices": list(devices),
        "gpus": [name for name, is_gpu in devices.items() if is_gpu],
        "kernels": re.findall(r"(\w+) = 1\b", cpu_features),
        "is_recent": llama.has_batch_ext,
    }


def _load_backends_beside(llama: Llama) -> None:
    """Load the back ends that a build keeps in files of their own, near the library."""
    ggml = llama.ggml
    folder = os.path.dirname(os.path.realpath(llama.path))
    for place in (folder, os.path.join(folder, "..", "bin")):
        if not ggml.backend_dev_count():
            ggml.backend_load_all_from_path(os.fsencode(place))
    # Ollama has a subfolder for each kind of GPU. Two that work would list one GPU twice.
    for name in names_in(folder):
        if name.startswith(("cuda_", "rocm", "vulkan")) and not any(_devices_of(llama).values()):
            ggml.backend_load_all_from_path(os.fsencode(os.path.join(folder, name)))


def _devices_of(llama: Llama) -> dict[str, bool]:
    """Name each device, and say whether it is a GPU."""
    ggml = llama.ggml
    devices = {}
    for device in map(ggml.backend_dev_get, range(ggml.backend_dev_count())):
        name = ggml.backend_dev_name(device).decode(errors="replace")
        description = ggml.backend_dev_description(device).decode(errors="replace").strip()
        # Older builds give BLAS the number that newer ones give an integrated GPU.
        is_gpu = ggml.backend_dev_type(device) in (_GPU_DEVICE, _INTEGRATED_GPU_DEVICE)
        devices[f"{name} ({description})"] = is_gpu and name != "BLAS"
    return devices


def _multiply_matrices(llama: Llama) -> None:
    """Run the CPU's kernels. A library for another CPU may well load, and die only in those."""
    import ctypes

    ggml = llama.bind("ggml_", _GRAPH_FUNCTIONS)
    backend = ggml.backend_init_by_type(_CPU_DEVICE, None)
    if not backend:
        raise unusable_library(llama.path, "none of its CPU back ends runs on this CPU")
    memory = ctypes.create_string_buffer(4_000_000)
    start = ctypes.addressof(memory)
    start += -start % 64  # ggml insists on alignment
    context = ggml.init(llama_structs().ggml_init_params(len(memory) - 64, start, False))
    graph = ggml.new_graph(context)
    for weight_type in _WEIGHT_TYPES.values():
        for tokens in (1, 8):  # one token and a batch have kernels of their own
            weights = ggml.new_tensor_2d(context, weight_type, 256, 16)
            inputs = ggml.new_tensor_2d(context, _WEIGHT_TYPES["F32"], 256, tokens)
            ggml.build_forward_expand(graph, ggml.mul_mat(context, weights, inputs))
    if weights := _weights_for_amx(llama, backend):
        inputs = ggml.new_tensor_2d(context, _WEIGHT_TYPES["F32"], 256, 8)
        ggml.build_forward_expand(graph, ggml.mul_mat(context, weights, inputs))
    ggml.backend_graph_compute(backend, graph)


def _weights_for_amx(llama: Llama, backend: int) -> int | None:
    """Make weights in the buffer that AMX kernels need, if the library uses those here."""
    import ctypes

    ggml = llama.bind("ggml_", {**_GRAPH_FUNCTIONS, **_BUFFER_FUNCTIONS})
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
    weights = ggml.new_tensor_2d(context, _WEIGHT_TYPES["Q8_0"], 256, 32)
    ggml.backend_buffer_clear(ggml.backend_alloc_ctx_tensors_from_buft(context, preferred), 0)
    return int(weights)
