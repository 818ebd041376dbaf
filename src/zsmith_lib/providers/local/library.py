"""Finding libllama on this machine."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

from ...core.config import Config
from ...core.errors import ConfigError
from ...core.files import absolute_path
from ...core.home import home_path

_LIBRARY_NAMES = ("libllama.so", "libllama.dylib", "llama.dll", "libllama.dll")
_LIBRARY_SUBFOLDERS = ("", "lib", "lib64", "llama_cpp/lib", "Library/bin", "lib/llama")
_HOMEBREW_PREFIXES = ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")


def find_libllama(config: Config) -> str:
    named = config.text("local.library") or os.environ.get("LIGHTMETAL_LIB")
    if named:
        path = absolute_path(named)
        found = path if os.path.isfile(path) else _library_under(path)
        if not found:
            raise ConfigError(f"There is no libllama at {path}. Correct local.library.")
        return found
    found = next(filter(None, map(_library_under, _library_prefixes())), None)
    if not found:
        raise ConfigError(
            "A local model needs llama.cpp's library, libllama, and none was found. Run "
            "`zsinstall --local` or `brew install llama.cpp`, or set local.library to its path."
        )
    return found


def _library_prefixes() -> Iterator[str]:
    import importlib.util
    import sysconfig

    yield home_path("engine")
    package = importlib.util.find_spec("llama_cpp")
    yield from (package and package.submodule_search_locations) or ()
    yield from filter(None, [os.environ.get("HOMEBREW_PREFIX")])
    yield from _HOMEBREW_PREFIXES
    yield from filter(None, [os.environ.get("CONDA_PREFIX"), sys.prefix])
    for variable in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"):
        yield from filter(os.path.isabs, os.environ.get(variable, "").split(os.pathsep))
    multiarch = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"
    yield from ("/usr", multiarch, multiarch + "/llama")


def _library_under(prefix: str) -> str | None:
    for subfolder in _LIBRARY_SUBFOLDERS:
        for name in (*_LIBRARY_NAMES, "libllama.so.1", "libllama.so.0"):
            path = os.path.join(prefix, subfolder, name)
            if os.path.isfile(path):
                return os.path.normpath(path)
    return None
