"""Where the user's compilers, interpreters and their caches lie. A command may read those."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator

from ..base.files import absolute_path, names_in, small_text
from ..config.environment import LOGIN_IN_URL
from .repository import holds_home

# Each folder is the one that its variable names, or else the usual one. Of it, these can be read.
_TOOLCHAIN_FOLDERS = {
    ("HOME", "~"): """
        .pyenv .virtualenvs .conda/envs miniconda3 miniforge3 mambaforge micromamba anaconda3
        .pixi/bin .pixi/envs .nvm .volta .fnm .bun .deno/bin .node-gyp .npm/_cacache .npm/_npx
        .yarn/berry/cache .rustup .rbenv .rvm .gem/ruby .asdf .sdkman/candidates .jdks
        .m2/repository .m2/wrapper .ivy2/cache .nuget/packages .dotnet/tools .ghcup .opam
        .cabal/packages .pub-cache/hosted .local/bin .local/lib .local/include .local/pipx
        Library/Python Library/pnpm Library/Caches/pypoetry/virtualenvs
        Library/Caches/ms-playwright Library/Caches/Yarn""",
    ("XDG_DATA_HOME", "~/.local/share"): """
        uv/python uv/tools pipx pypoetry/venv virtualenvs hatch/env mamba mise pnpm fnm gem""",
    ("XDG_CACHE_HOME", "~/.cache"): """
        pip pypoetry/virtualenvs pre-commit node node-gyp yarn deno ms-playwright puppeteer Cypress
        coursier torch huggingface/hub fontconfig""",
    ("XDG_CONFIG_HOME", "~/.config"): "git/ignore git/attributes",
    ("CARGO_HOME", "~/.cargo"): "bin registry git .package-cache .package-cache-mutate",
    ("GOPATH", "~/go"): "bin pkg",
    ("GRADLE_USER_HOME", "~/.gradle"): "caches wrapper jdks",
}
# Settings that say which version or which mirror to use. One that holds a login stays hidden.
_TOOLCHAIN_SETTINGS = {
    ("HOME", "~"): ".tool-versions .python-version .pip/pip.conf",
    ("XDG_CONFIG_HOME", "~/.config"): "pip/pip.conf uv/uv.toml go/env mise/config.toml",
    ("CARGO_HOME", "~/.cargo"): "config.toml config",
}
_LOGIN_IN_SETTINGS = rf"(?im){LOGIN_IN_URL}|token|password|secret|^\[env\]"
# These name a toolchain's own folder or file, or a list of them.
_TOOLCHAIN_VARIABLES = """
VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYTHONHOME PYTHONPATH NVM_DIR VOLTA_HOME PNPM_HOME NODE_PATH
PLAYWRIGHT_BROWSERS_PATH RUSTUP_HOME GOROOT GOMODCACHE JAVA_HOME MAVEN_HOME ANDROID_HOME
DOTNET_ROOT GEM_HOME GEM_PATH RBENV_ROOT ASDF_DIR ASDF_DATA_DIR CUDA_HOME CPATH LIBRARY_PATH
LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE
CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS
"""
_SIGNS_OF_A_PROJECT = (".git", ".env")


def toolchain_places(is_wanted: Callable[[str], bool]) -> Iterator[str]:
    """Yield the toolchains' paths that exist, and for which `is_wanted` holds at that moment."""
    for path in _candidates(is_wanted):
        if not os.path.isabs(path) or not os.path.exists(path):
            continue
        if is_wanted(path) and not holds_home(os.path.realpath(path)):
            yield path


def _candidates(is_wanted: Callable[[str], bool]) -> Iterator[str]:
    """Yield every path that may belong to a toolchain, whether it exists or not."""
    yield from _named_within(_TOOLCHAIN_FOLDERS)
    for path in _named_within(_TOOLCHAIN_SETTINGS):
        if not re.search(_LOGIN_IN_SETTINGS, small_text(path)):
            yield path
    for variable in _TOOLCHAIN_VARIABLES.split():
        yield from os.environ.get(variable, "").split(os.pathsep)
    yield from (sys.base_prefix, sys.prefix, sys.executable, "/etc/resolv.conf")
    for folder in os.get_exec_path():
        if os.path.isabs(folder) and is_wanted(folder):
            yield from (_installation_of(folder), folder)
    yield from _linked_programs(absolute_path("~/.local/bin"), is_wanted)
    yield from _linked_programs(absolute_path("~/bin"), is_wanted)


def _named_within(table: dict[tuple[str, str], str]) -> Iterator[str]:
    """Yield the full path of each name in one of the tables above."""
    for (variable, usual), names in table.items():
        folder = absolute_path(os.environ.get(variable) or usual)
        yield from (os.path.join(folder, name) for name in names.split())


def _installation_of(programs: str) -> str:
    """Return the installation that a folder of programs belongs to, or else the folder itself."""
    parent, name = os.path.split(os.path.normpath(programs))
    if name == "shims":  # of a version manager, which lies around them
        return parent
    if name != "bin" or os.path.basename(parent) == ".local":  # which has every program's data
        return programs
    beside = set(names_in(parent))
    if "lib" in beside and beside.isdisjoint(_SIGNS_OF_A_PROJECT):
        return parent
    return programs


def _linked_programs(folder: str, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    """Yield where the links in a folder of programs lead, each with its installation."""
    for name in names_in(folder):
        path = os.path.join(folder, name)
        is_linked_program = os.path.islink(path) and os.path.isfile(path)
        if is_linked_program and is_wanted(path):
            programs = os.path.dirname(os.path.realpath(path))
            installation = _installation_of(programs)
            yield path if installation == programs else installation
