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
from .abi import Llama, UnusableLibrary, unusable_library
from .devices import devices_of, try_cpu_kernels, try_gpu_kernels
from .machine import cpu_kernels, gpu_interfaces
from .trials import TrialRecord, call_in_child, tell_parent

_PROBE_SECONDS = 120  # a GPU driver may compile its kernels when it is first used


class LibraryReport(Record):
    """What a probe found. `problem` says why the library cannot be used, if it cannot."""

    path: str
    problem: str = ""
    backend_files: Sequence[str] = ()
    devices: Sequence[str] = ()
    gpus: Sequence[str] = ()
    kernels: Sequence[str] = ()
    is_recent: bool = False  # it has the newer batch calls, and so knows newer models too
    gpu_problem: str = ""  # why it is left without its GPU

    @property
    def missing_kernels(self) -> list[str]:
        """List the kernels that this CPU could run, and that the library lacks."""
        if not self.devices:  # it has not been probed, or has failed
            return []
        return [kernel for kernel in cpu_kernels() if kernel not in self.kernels]

    @property
    def vector_kernels(self) -> list[str]:
        """List its kernels that matter most to speed."""
        kernels = [kernel for kernel in cpu_kernels() if kernel in self.kernels]
        return kernels or ["generic kernels"]

    @property
    def error(self) -> UnusableLibrary:
        """The error for a library that has a `problem`, with the way to a better one."""
        return unusable_library(self.path, self.problem)

    @property
    def misses_a_gpu(self) -> bool:
        """Whether this machine seems to have a GPU, and the library uses none."""
        return bool(gpu_interfaces()) and not self.gpus

    @property
    def rank(self) -> tuple[bool, bool, int, bool]:
        """A key to sort libraries by: the higher, the better."""
        works = not self.problem
        return works, bool(self.gpus), -len(self.missing_kernels), self.is_recent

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
    if outcome.value:
        report = LibraryReport(path, **outcome.value)
    else:
        report = LibraryReport(path, problem=outcome.failure)
    if report.gpus and (problem := _problem_with_gpus(report, cancel)):
        report = report._replace(gpus=(), gpu_problem=problem)
    files = [path, *report.backend_files]
    folders = [os.path.dirname(os.path.realpath(file)) for file in files]
    record.write(report._asdict(), files + folders, may_pass=bool(report.gpu_problem))
    return report


def fresh_library_report(path: str) -> LibraryReport:
    """Probe a library again, whatever an earlier probe has found."""
    return library_report(path, CancelToken(), afresh=True)


def _problem_with_gpus(report: LibraryReport, cancel: CancelToken) -> str:
    """Probe the GPUs in a child of their own, since the CPU is still of use if that crashes."""
    arguments = [report.backend_files]
    outcome = call_in_child(_probe_gpus, report.path, arguments, _PROBE_SECONDS, cancel)
    if not outcome:
        return ""
    return outcome.value or outcome.failure


def _probe_gpus(path: str, backend_files: Sequence[str]) -> str:
    """Run the kernels of each GPU, and say why that failed. Only a child may call this."""
    llama = started_llama(path, tuple(backend_files))
    llama.on_error = tell_parent
    return try_gpu_kernels(llama)


def working_library(path: str, cancel: CancelToken) -> LibraryReport:
    """Return the report of a library that works, or raise what is wrong with it."""
    report = library_report(path, cancel)
    if report.problem:  # it may have been mended since, by installing what it needs
        report = library_report(path, cancel, afresh=True)
    if report.problem:
        raise report.error
    return report


@functools.cache
def started_llama(path: str, backend_files: tuple[str, ...]) -> Llama:
    """Load a library into this process, with the back ends that its probe found."""
    llama = Llama(path)
    if not backend_files:
        _load_backends_beside(llama)
    llama.start(backend_files)
    return llama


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
    try_cpu_kernels(llama)
    kernels = _cpu_kernels_of(llama)
    devices = devices_of(llama)
    gpus = [name for name, is_gpu in devices.items() if is_gpu]
    return {
        "backend_files": llama.backend_files,
        "devices": list(devices),
        "gpus": gpus,
        "kernels": kernels,
        "is_recent": llama.has_batch_ext,
        "gpu_problem": "" if gpus else _why_no_gpu_was_found(llama),
    }


def _cpu_kernels_of(llama: Llama) -> list[str]:
    """List a library's CPU kernels, from a text like "CUDA : ... | CPU : AVX = 1 | AVX2 = 1 |"."""
    features = llama.api.print_system_info().decode(errors="replace")
    _, _, from_the_cpu_on = features.partition("CPU : ")
    cpu_features, _, _ = from_the_cpu_on.partition(" : ")
    return re.findall(r"(\w+) = 1\b", cpu_features)


def _why_no_gpu_was_found(llama: Llama) -> str:
    """Return a back end's complaint, unless there is no GPU or the user has hidden it."""
    is_hidden = "CUDA_VISIBLE_DEVICES" in os.environ and "capable device" in llama.failed_start
    if is_hidden or not gpu_interfaces():
        return ""
    return llama.failed_start


def _load_backends_beside(llama: Llama) -> None:
    """Load the back ends that a build keeps in files of their own, near the library."""
    ggml = llama.ggml
    folder = os.path.dirname(os.path.realpath(llama.path))
    for place in (folder, os.path.join(folder, "..", "bin")):
        if not ggml.backend_dev_count():
            ggml.backend_load_all_from_path(os.fsencode(place))
    # Ollama has a subfolder for each kind of GPU. Two that work would list one GPU twice.
    for name in names_in(folder):
        if name.startswith(("cuda_", "rocm", "vulkan")) and not any(devices_of(llama).values()):
            ggml.backend_load_all_from_path(os.fsencode(os.path.join(folder, name)))
