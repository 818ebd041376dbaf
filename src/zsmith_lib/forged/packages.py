"""The packages that a script declares in its PEP 723 header, and a venv that holds them."""

from __future__ import annotations

import os
import re
import sys

from ..base.errors import ToolError
from ..base.files import folder_lock, write_atomically
from ..base.text import text_digest
from ..config.environment import child_environment
from ..config.home import home_path
from ..core.scope import RunScope
from ..system.process import Launch, run_process

# The comment lines from `# /// script` to `# ///`.
_SCRIPT_HEADER = r"(?m)^# /// script[ \t]*\n((?:#.*\n)*?)# ///[ \t]*$"
# A text in double or in single quotes.
_TOML_TEXT = r""""([^"\n]*)"|'([^'\n]*)'"""
_HEADER_LINE_PREFIX = r"(?m)^# ?"
_DEPENDENCIES_START = r"(?m)^dependencies\s*=\s*\["
# In a TOML list: a quoted text, a comment, or any other character that is no separator.
_TOML_LIST_TOKEN = rf"{_TOML_TEXT}|#.*|[^\s,]"
# A name, extras, versions and a marker: no address, no path and no option for pip.
_REQUIREMENT = (
    r"[A-Za-z0-9][\w.-]*"  # rich
    r"(\[[\w., -]*\])?"  # [jupyter]
    r"( *[<>=!~][\w.*+!<>=~, ]*)?"  # >=13,<14
    r"( *;[\w'\" .<>=!()-]*)?"  # ; python_version >= "3.9"
)
_INSTALL_SECONDS = 600
_MOST_INSTALL_OUTPUT = 2000


def declared_packages(code: str) -> list[str]:
    """Return the sorted requirements in a script's header. Raises ToolError if one is not plain."""
    header = re.search(_SCRIPT_HEADER, code.replace("\r\n", "\n"))
    if not header:
        return []
    toml = re.sub(_HEADER_LINE_PREFIX, "", header[1])
    start = re.search(_DEPENDENCIES_START, toml)
    if not start:
        return []
    packages: list[str] = []
    for token in re.finditer(_TOML_LIST_TOKEN, toml[start.end() :]):
        if token[0] == "]":
            return sorted(packages)
        if token[0].startswith("#"):
            continue
        double_quoted, single_quoted = token.groups("")
        requirement = (double_quoted or single_quoted).strip()
        if not re.fullmatch(_REQUIREMENT, requirement, re.ASCII):
            break
        packages.append(requirement)
    raise ToolError('The header\'s dependencies must be a list of names, such as ["rich>=13"].')


def venv_with(packages: list[str], scope: RunScope) -> str:
    """Return the path of a venv that holds these packages. It is built once, and then cached."""
    key = text_digest(repr([sys.executable, sys.version, packages]))
    folder = home_path("cache", "venvs", key)
    venv = os.path.join(folder, "venv")
    mark = os.path.join(folder, "complete")
    with folder_lock(folder):
        if not os.path.exists(mark):
            _install_packages(packages, venv, scope)
            write_atomically(mark, b"")
    return venv


def _install_packages(packages: list[str], venv: str, scope: RunScope) -> None:
    """Create a venv and install wheels into it.

    Building a source package would run its code outside the sandbox.
    """
    create = [sys.executable, "-I", "-m", "venv", "--clear", venv]
    pip = [venv_python(venv), "-I", "-m", "pip", "install", "--disable-pip-version-check", "-q"]
    install = [*pip, "--only-binary=:all:", *packages]
    for command in (create, install):
        launch = Launch(command, child_environment(scope.config), os.path.dirname(venv))
        output, code, _ = run_process(
            launch, _INSTALL_SECONDS, scope.cancel, limit=_MOST_INSTALL_OUTPUT
        )
        if code != 0:
            raise ToolError(f"Cannot install {', '.join(packages)} as wheels:\n{output}")


def venv_python(venv: str) -> str:
    return os.path.join(venv, "Scripts/python.exe" if os.name == "nt" else "bin/python")
