"""The real engines and the small model, where this machine has them.

ZSMITH_TEST_ENGINES lists install prefixes, ZSMITH_TEST_MODEL names the 135M GGUF, and
ZSMITH_TEST_OLLAMA the program. ZSMITH_TEST_EMBEDDING is the folder that `.ci/embedding-models`
fills. With ZSMITH_TEST_REQUIRE set, what is missing fails.
"""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from unittest import mock

import pytest

import zsmith

from . import eventually

REAL_HOME = Path.home() / ".zsmith"
REAL_ENVIRONMENT = dict(os.environ)


def require(thing, what):
    if not thing:
        (pytest.fail if REAL_ENVIRONMENT.get("ZSMITH_TEST_REQUIRE") else pytest.skip)(
            f"needs {what}"
        )
    return thing


def prefixes():
    named = REAL_ENVIRONMENT.get("ZSMITH_TEST_ENGINES")
    return [Path(x) for x in named.split(os.pathsep)] if named else [REAL_HOME / "engine"]


def libraries():
    places = ("lib/libllama.so", "lib/libllama.dylib", "llama_cpp/lib/libllama.so")
    found = (
        [prefix / place for place in places if (prefix / place).exists()] for prefix in prefixes()
    )
    return [paths[-1] for paths in found if paths]


@functools.cache
def report(library):
    """What a probe finds. Its record goes into a home of its own."""
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, ZSMITH_HOME=home):
        return zsmith.library_report(str(library), zsmith.CancelToken())


def label(library):
    return library.parents[1].name if library else "none"


def include_folder(library):
    return next(
        filter(None, (list(up.glob("include/llama.h")) for up in list(library.parents)[1:3])),
        [None],
    )[0]


def small_model():
    path = Path(
        REAL_ENVIRONMENT.get("ZSMITH_TEST_MODEL")
        or REAL_HOME / "models/SmolLM2-135M-Instruct-Q8_0.gguf"
    )
    return path if path.exists() else None


def embedding_model(name):
    folder = require(REAL_ENVIRONMENT.get("ZSMITH_TEST_EMBEDDING"), "ZSMITH_TEST_EMBEDDING")
    return Path(folder, f"{name}.gguf")


def program(name):
    return require(shutil.which(name), name)


def llama_server():
    found = (prefix / "bin/llama-server" for prefix in prefixes())
    return require(next(filter(Path.exists, found), None), "llama-server (set ZSMITH_TEST_ENGINES)")


def mcp_python(generation):
    """A Python with that major version of the official MCP SDK."""
    if generation == 2:
        pytest.importorskip("mcp")
        return Path(sys.executable)
    venv = REAL_ENVIRONMENT.get("ZSMITH_TEST_MCP1")
    return Path(require(venv, "mcp 1.x and mcp-server-git (set ZSMITH_TEST_MCP1)"), "bin/python")


def ollama():
    return require(
        REAL_ENVIRONMENT.get("ZSMITH_TEST_OLLAMA") or shutil.which("ollama"),
        "ollama (set ZSMITH_TEST_OLLAMA)",
    )


@contextlib.contextmanager
def serving(command, ready_url, folder, **variables):
    environment = {"HOME": str(folder), "PATH": os.defpath, **variables}
    with (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(
            [str(x) for x in command], env=environment, stdout=log, stderr=log
        )

    def answers():
        assert process.poll() is None, (folder / "server.log").read_text()
        with contextlib.suppress(OSError):
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(ready_url).read()
            )

    try:
        eventually(answers, 120)
        yield environment
    finally:
        process.terminate()
        process.wait(30)


def loaded(library):
    """Probes a library, and loads it into this process."""
    found = zsmith.working_library(str(library), zsmith.CancelToken())
    return zsmith.started_llama(str(library), tuple(found.backend_files))
