"""Finding the best libllama on this machine."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

from ....base.cancel import CancelToken
from ....base.errors import ConfigError
from ....base.files import absolute_path
from ....config.config import Config
from ....config.home import home_path
from ..engine.probe import LibraryReport, fresh_library_report, library_report

_LIBRARY_NAMES = (
    "libllama.so",
    "libllama.dylib",
    "llama.dll",
    "libllama.dll",
    "libllama.so.1",
    "libllama.so.0",
)
_LIBRARY_SUBFOLDERS = ("", "lib", "lib64", "llama_cpp/lib", "Library/bin", "lib/llama")
_HOMEBREW_PREFIXES = ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")
_OLLAMA_FOLDERS = (
    "/usr/local/lib/ollama",
    "/usr/lib/ollama",
    "/Applications/Ollama.app/Contents/Resources",
)


def find_libllama(config: Config) -> str:
    """Return the path of the library that the user has named, or else of the best one here."""
    if named := named_libllama(config):
        return named
    reports = installed_libraries()
    if all(report.problem for report in reports):  # one may have been mended since
        reports = installed_libraries(afresh=True)
    if not reports:
        raise ConfigError(
            "A local model needs llama.cpp's library, libllama, and none was found. Run "
            "`zsmith engine` or `zsinstall --local`, or set local.library to its path."
        )
    best = reports[0]
    if not config.integer("local.gpu.layers", minimum=0):  # then a GPU counts for nothing
        best = max(reports, key=lambda report: report._replace(gpus=()).rank)
    if best.problem:
        raise best.error
    return best.path


def probe_libllama_candidates(config: Config) -> list[LibraryReport]:
    """Probe afresh the library that the user has named, or else all here, the best first."""
    if named := named_libllama(config):
        return [fresh_library_report(named)]
    return installed_libraries(afresh=True)


def named_libllama(config: Config) -> str | None:
    """Return the library that the user has named, if any. Raises ConfigError if it is missing."""
    named = config.text("local.library") or os.environ.get("LIGHTMETAL_LIB")
    if not named:
        return None
    path = absolute_path(named)
    found = path if os.path.isfile(path) else library_under(path)
    if not found:
        raise ConfigError(f"There is no libllama at {path}. Correct local.library.")
    return found


def installed_libraries(*, afresh: bool = False) -> list[LibraryReport]:
    """Probe every library that can be found. The best comes first; of equals, the first found."""
    paths: dict[str, str] = {}
    # A relative prefix would lead into the working folder, which nobody has vouched for.
    for prefix in filter(os.path.isabs, _library_prefixes()):
        if path := library_under(prefix):
            paths.setdefault(os.path.realpath(path), path)
    reports = [library_report(path, CancelToken(), afresh=afresh) for path in paths.values()]
    return sorted(reports, key=lambda report: report.rank, reverse=True)


def _library_prefixes() -> Iterator[str]:
    """Yield the folders under which a libllama may be installed, our own first."""
    import sysconfig

    yield home_path("engine")
    # llama-cpp-python. `python -m` puts the working folder itself on the path.
    for entry in sys.path:
        if not _is_here(entry):
            yield os.path.join(entry, "llama_cpp")
    yield os.environ.get("HOMEBREW_PREFIX", "")
    yield from _HOMEBREW_PREFIXES
    yield os.environ.get("CONDA_PREFIX", "")
    yield sys.prefix
    for variable in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"):
        yield from os.environ.get(variable, "").split(os.pathsep)
    multiarch = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"
    yield from ("/usr", multiarch, multiarch + "/llama")
    yield from _ollama_folders()


def _is_here(folder: str) -> bool:
    try:
        return os.path.samefile(folder, os.curdir)
    except OSError:
        return False


def _ollama_folders() -> Iterator[str]:
    """List where Ollama keeps its libraries: near its program, or in the usual places."""
    name = "ollama.exe" if os.name == "nt" else "ollama"
    for folder in filter(os.path.isabs, os.get_exec_path()):
        program = os.path.join(folder, name)
        if os.path.isfile(program):
            beside = os.path.dirname(os.path.realpath(program))
            yield os.path.join(beside, "lib", "ollama")
            yield os.path.join(os.path.dirname(beside), "lib", "ollama")
    yield from _OLLAMA_FOLDERS


def library_under(prefix: str) -> str | None:
    """Find libllama in a folder, or in a usual subfolder of it."""
    for subfolder in _LIBRARY_SUBFOLDERS:
        folder = os.path.join(prefix, subfolder)
        if not os.path.isdir(folder):
            continue
        for name in _LIBRARY_NAMES:
            path = os.path.join(folder, name)
            if os.path.isfile(path):
                return os.path.normpath(path)
    return None
