"""Running a user's script for what it defines."""

from __future__ import annotations

import os
import sys
import traceback
import types

from zsmith import ConfigError, described_error, open_regular_file

MODULE = "zsmith_script"  # not __main__, so that the script does not act by itself


def load_script(path: str) -> types.ModuleType:
    """Run a script as a module. An error in it is reported with its line."""
    try:
        with open_regular_file(path) as file:
            source = file.read()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Name a Python script.") from None
    module = types.ModuleType(MODULE)
    module.__file__ = os.path.abspath(path)
    sys.modules[MODULE] = module
    sys.argv = [path]
    sys.path.insert(1, os.path.dirname(os.path.realpath(path)))
    try:
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == module.__file__]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise ConfigError(f"{place}: {described_error(error)}") from None
    return module
