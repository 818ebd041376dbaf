"""Write a working agent script to start from."""

from __future__ import annotations

import argparse
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys

import zsmith
from zsmith import CONSOLE, ConfigError, checked_agent_name

USUAL_INTERPRETER = "/usr/bin/env python3"
LONGEST_INTERPRETER = 120  # of a first line that every system reads
FINDS_ZSMITH = "import importlib.util as u, sys; sys.exit(not u.find_spec('zsmith'))"

SCRIPT = '''\
#!{interpreter}
"""Answers questions about a text. Try: count the words in "one two three"."""

from zsmith import Agent, tool


@tool(safe=True)  # without safe=True, you are asked before each call
def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


agent = Agent({name!r}, "Answer briefly. Use your tools.").with_tools(count_words)

if __name__ == "__main__":
    agent.main()
'''


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="NAME", help="the script's file, and its agent's name")


def main(options: argparse.Namespace) -> int:
    path = options.path
    name = checked_agent_name(os.path.basename(path).removesuffix(".py"))
    if path.endswith(".py") and name.isidentifier() and _is_a_module(name):
        raise ConfigError(f"{name}.py would hide the module {name}. Choose another name.")
    library = os.path.join(os.path.dirname(path), "zsmith.py")
    interpreter = USUAL_INTERPRETER if os.path.exists(library) else _interpreter_with_zsmith()
    script = SCRIPT.format(name=name, interpreter=interpreter or USUAL_INTERPRETER)
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o777)) as file:
            file.write(script.encode())
    except FileExistsError:
        raise ConfigError(f"{path} exists already. Choose another name.") from None
    if not interpreter:
        shutil.copyfile(zsmith.__file__, library)
        CONSOLE.answer(f"Wrote {library} for it to import, since no Python here has zsmith.")
    command = shlex.quote(os.path.join(".", path))
    CONSOLE.answer(f"Wrote {path}. Try:\n  {command} 'Count the words in: one two three'")
    return 0


def _is_a_module(name: str) -> bool:
    """Say whether a script of this name would be imported in the place of a module."""
    if name == "test":  # Python's own tests, which nothing imports
        return False
    found = importlib.util.find_spec(name)
    return bool(found and found.has_location)


def _interpreter_with_zsmith() -> str:
    """Return what a first line can name to get a Python that has zsmith, or "" if none has.

    After `uv tool install` or pipx, only the command's own Python has it.
    """
    usual = shutil.which("python3")
    # A venv may be on the PATH for this one command, as under `uv run`.
    if usual and _has_zsmith(usual) and not _is_in_a_venv(usual):
        return USUAL_INTERPRETER
    fits_a_first_line = " " not in sys.executable and len(sys.executable) < LONGEST_INTERPRETER
    if fits_a_first_line and _has_zsmith(sys.executable):
        return sys.executable
    return ""


def _is_in_a_venv(python: str) -> bool:
    return os.path.exists(os.path.join(os.path.dirname(python), os.pardir, "pyvenv.cfg"))


def _has_zsmith(python: str) -> bool:
    # `-c` looks in the working folder too, which the script will not.
    done = subprocess.run([python, "-c", FINDS_ZSMITH], cwd=os.sep, capture_output=True)
    return done.returncode == 0
