"""What this machine offers an engine: vector instructions, and a GPU."""

from __future__ import annotations

import contextlib
import functools
import os
import sys

from ....base.files import names_in, small_text

# The kernels that change a model's speed by much, under llama.cpp's names, and how each system
# names the instructions that they need.
_LINUX_CPU_FLAGS = {
    "AVX": "avx",
    "AVX2": "avx2",
    "AVX512": "avx512bw",
    "DOTPROD": "asimddp",
    "MATMUL_INT8": "i8mm",
}
_MACOS_CPU_FLAGS = {
    "AVX": b"hw.optional.avx1_0",
    "AVX2": b"hw.optional.avx2_0",
    "DOTPROD": b"hw.optional.arm.FEAT_DotProd",
}
_WINDOWS_CPU_FLAGS = {"AVX": 39, "AVX2": 40, "AVX512": 41}
_GPU_VARIABLES = [f"{name}_VISIBLE_DEVICES" for name in ("CUDA", "GGML_VK", "HIP", "ROCR")]
_NVIDIA_VERSION = "/proc/driver/nvidia/version"
_NVIDIA_GPUS = "/proc/driver/nvidia/gpus"


@functools.cache
def _linux_cpu_flags() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="latin-1") as lines:
        for line in lines:
            if line.startswith(("flags", "Features")):
                return line
    return ""


def _has_sysctl_flag(name: bytes) -> bool:
    import ctypes

    value = ctypes.c_int32()
    size = ctypes.c_size_t(ctypes.sizeof(value))
    sysctl = ctypes.CDLL(None).sysctlbyname
    sysctl(name, ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return bool(value.value)


def cpu_kernels() -> list[str]:
    """List the vector kernels that this CPU can run."""
    if sys.platform == "win32":
        import ctypes

        is_present = ctypes.windll.kernel32.IsProcessorFeaturePresent
        return [kernel for kernel, flag in _WINDOWS_CPU_FLAGS.items() if is_present(flag)]
    if sys.platform == "darwin":
        return [kernel for kernel, flag in _MACOS_CPU_FLAGS.items() if _has_sysctl_flag(flag)]
    flags = _linux_cpu_flags().split()
    return [kernel for kernel, flag in _LINUX_CPU_FLAGS.items() if flag in flags]


def gpu_interfaces() -> list[str]:
    """List the ways to this machine's GPU, fastest first: "metal", "cuda" or "vulkan"."""
    if sys.platform == "darwin":
        return ["metal"] if os.uname().machine == "arm64" else []
    if any(map(os.path.exists, ["/dev/nvidiactl", *_cuda_driver_files()])):
        return ["cuda", "vulkan"]
    has_render_node = any(name.startswith("renderD") for name in names_in("/dev/dri"))
    if has_render_node or os.path.exists(_system_file("vulkan-1.dll")):
        return ["vulkan"]
    return []


def _system_file(name: str) -> str:
    return os.path.join(os.environ.get("SYSTEMROOT", "/"), "System32", name)


def _cuda_driver_files() -> list[str]:
    return ["/usr/lib/wsl/lib/libcuda.so.1", _system_file("nvcuda.dll")]


def machine_identity() -> str:
    """Describe the hardware and its drivers, so that no trial outlives them."""
    visible = [os.environ.get(name) for name in _GPU_VARIABLES]
    drivers = [*_cuda_driver_files(), "/usr/share/vulkan/icd.d"]
    driver_identities = [file_identity(path) for path in drivers]
    gpus = gpu_interfaces(), visible, driver_identities, names_in(_NVIDIA_GPUS)
    return f"{cpu_kernels()} {_linux_cpu_flags()} {gpus} {small_text(_NVIDIA_VERSION)}"


def file_identity(path: str) -> str:
    """Describe a file or a folder in a way that changes when it does."""
    with contextlib.suppress(OSError):
        facts = os.stat(path)
        return f"{os.path.realpath(path)} {facts.st_size} {facts.st_mtime_ns}"
    return f"{path} missing"


def default_threads() -> int:
    """Count the cores to use. Past four, half are taken to be hyperthreads or slow cores."""
    if hasattr(os, "sched_getaffinity"):
        count = len(os.sched_getaffinity(0))
    else:
        count = os.cpu_count() or 4
    return count if count <= 4 else max(4, count // 2)
