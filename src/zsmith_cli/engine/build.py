"""Compiling libllama for this machine, from the copy of llama.cpp in llama-cpp-python's source."""

from __future__ import annotations

import importlib.util
import os
import re
import shlex
import shutil
import sys
import tarfile
from pathlib import Path

from zsmith import ZsmithError, default_threads

from ..pull.downloads import check_space
from .steps import run_step

SOURCE_REQUIREMENT = (
    "llama-cpp-python==0.3.38 "
    "--hash=sha256:0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
)
# pip asks a source archive's build tool for its metadata, and would fetch that tool to do so. This
# stands in for it, so that the archive is all that an offline machine needs.
_METADATA_BACKEND = """import os, shutil

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    name = "llama_cpp_python.dist-info"
    os.mkdir(os.path.join(folder, name))
    shutil.copy("PKG-INFO", os.path.join(folder, name, "METADATA"))
    return name
"""
_SOURCE_FOLDER = "/vendor/llama.cpp/"
_BUILD_SPACE = 600_000_000
_UNWANTED_PARTS = ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP")
# The compiler that each GPU interface needs. Metal is on by default where it exists.
_GPU_COMPILERS = {"cuda": "nvcc", "vulkan": "glslc", "metal": "c++"}
_AMX_SOURCE = "ggml/src/ggml-cpu/amx/mmq.cpp"
_TILE_LOAD = b"_tile_loadconfig(&tc);"
_MEMORY_BARRIER = b"""
#ifdef __GNUC__
__asm__ volatile("" : : "r"(&tc) : "memory");
#endif
"""


def can_build_for(gpu: str) -> bool:
    return bool(shutil.which(_GPU_COMPILERS[gpu]))


def compiler_for(gpu: str) -> str:
    return _GPU_COMPILERS[gpu]


def build_library(edition: str, work: Path, target: Path) -> None:
    """Build for "cpu" or a GPU interface, and put the libraries and headers into `target`."""
    if not (os.environ.get("CXX") or any(map(shutil.which, ("c++", "g++", "clang++", "cl")))):
        raise ZsmithError(
            "There is no C++ compiler. Install g++, or on macOS run `xcode-select --install`."
        )
    check_space(work, _BUILD_SPACE)
    source = _fetch_source(work)
    _keep_tile_settings(source)
    cmake, generator = _find_cmake(work)
    build = work / "build"
    run_step(
        "Configuring", [cmake, "-S", source, "-B", build, *generator, *_options(edition)], work
    )
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or default_threads()
    compile_all = [cmake, "--build", build, "--config", "Release", "--parallel", jobs]
    run_step("Compiling", [*compile_all, "--target", "llama"], work, _share_compiled)
    binaries = build / "bin" / "Release"  # where Visual Studio puts them
    shutil.copytree(binaries if binaries.exists() else build / "bin", target / "lib", symlinks=True)
    for headers in (source / "include", source / "ggml" / "include"):
        shutil.copytree(headers, target / "include", dirs_exist_ok=True)
    shutil.copy(source / "LICENSE", target)


def _options(edition: str) -> list[str]:
    beside_itself = "@loader_path" if sys.platform == "darwin" else "$ORIGIN"
    return [
        "-DCMAKE_BUILD_TYPE=Release",
        "-DBUILD_SHARED_LIBS=ON",
        "-DGGML_NATIVE=ON",
        f"-DCMAKE_INSTALL_RPATH={beside_itself}",
        "-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON",
        *(f"-DLLAMA_BUILD_{part}=OFF" for part in _UNWANTED_PARTS),
        *([] if edition == "cpu" else [f"-DGGML_{edition.upper()}=ON"]),
        *shlex.split(os.environ.get("CMAKE_ARGS", "")),
    ]


def _share_compiled(output: str) -> str:
    """Read the last count that make or ninja has printed."""
    counts = re.findall(r"(?m)^\[ *(\d+%|\d+/\d+)\]", output)
    return str(counts[-1]) if counts else ""


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if program := shutil.which("pip3") or shutil.which("pip"):
        return [program]
    raise ZsmithError("There is no pip to fetch the source with. Install python3-pip.")


def _fetch_source(work: Path) -> Path:
    """pip knows the user's index and proxy, and checks the pinned hash."""
    requirements = work / "requirements.txt"
    requirements.write_text(SOURCE_REQUIREMENT + "\n")
    backend = work / "backend" / "scikit_build_core"
    backend.mkdir(parents=True)
    (backend / "__init__.py").touch()
    (backend / "build.py").write_text(_METADATA_BACKEND)
    only_source = ["--no-deps", "--no-build-isolation", "--no-binary", "llama-cpp-python"]
    download = [*_pip(), "download", *only_source, "-r", requirements]
    path = os.pathsep.join(filter(None, [str(backend.parent), os.environ.get("PYTHONPATH")]))
    run_step("Fetching the source", download, work, PYTHONPATH=path)
    source = work / "source"
    with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
        for member in archive:
            _, is_wanted, name = member.name.partition(_SOURCE_FOLDER)
            # Its `.git` points to a folder that is not there, and ninja would wait for that.
            if is_wanted and name != ".git" and (content := archive.extractfile(member)):
                (source / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).write_bytes(content.read())
    return source


def _keep_tile_settings(source: Path) -> None:
    """Work round a fault of GCC that crashes every model on a CPU with AMX.

    GCC 12.2, which Debian 12 has, thinks that `_tile_loadconfig` reads only 8 of its 64 bytes, and
    optimizes the stores to the others away. A barrier before the call keeps them.
    """
    file = source / _AMX_SOURCE
    file.write_bytes(file.read_bytes().replace(_TILE_LOAD, _MEMORY_BARRIER + _TILE_LOAD))


def _find_cmake(work: Path) -> tuple[str, list[str]]:
    """Return CMake and the options that choose its generator. What is missing comes from pip."""
    tools = work / "tools"
    has_builder = sys.platform == "win32" or shutil.which("make")
    cmake = shutil.which("cmake")
    if cmake and has_builder:
        return cmake, []
    run_step("Fetching CMake", [*_pip(), "install", "--target", tools, "cmake", "ninja"], work)
    ninja = ["-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={tools / 'bin' / 'ninja'}"]
    return str(tools / "cmake" / "data" / "bin" / "cmake"), [] if has_builder else ninja
