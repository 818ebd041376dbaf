"""Telling a model what the sandbox has kept from its command, and how to allow it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from ..base.text import listed
from ..config.config import Config
from ..config.environment import child_environment
from ..confine.policy import Policy

FILE_SYMPTOMS = r"(?i)read-only file system|permission denied|not permitted|resource busy|EROFS"
_PATH_IN_A_TEXT = (
    r"(?<![\w./:~$}-])"  # not within a word, a URL or a longer path
    r"(?:~|\$HOME\b|\$\{HOME\}|\.\.|/[\w.])"  # a start that may lead out of the working folder
    r"""[^\s'"`;:,|&<>()*]*"""  # up to a space, a quote or the shell's punctuation
)
_HOME_AT_THE_START = r"^(\$HOME|\$\{HOME\})"
_FAILED_ACCESS = (
    r"(?i)no such file|permission denied|not found|not permitted|ENOENT|EACCES|does not exist"
    r"|not a git repository|alternate object"
)
# A command that prints all variables, as in `env | sort`.
_LISTS_VARIABLES = r"(^|[;&|]\s*)(env|printenv|set|export( -p)?)\s*($|[;&|>])"
_VARIABLE_NAME = r"\b[A-Z][A-Z0-9_]{2,}\b"
_SHELLS_OWN_VARIABLES = ("PWD", "OLDPWD", "SHLVL")
_EXAMINED_CHARACTERS = 4000  # of the command's start and of its output's end


def how_to_allow(key: str, value: str) -> str:
    """Return a sentence on how the user changes a setting.

    It gives the whole option, since a small model takes the bare name of a setting for a file.
    """
    return f"Tell the user: to allow it, start zsmith with -D{key}={value}."


def hidden_remark(paths: Sequence[str]) -> str:
    way = how_to_allow("confine.readable", f"{paths[0]} (or confine.writable)")
    return f"[The sandbox hides {listed(paths)}, which does exist. {way}]"


def hidden_paths_remark(line: str, output: str, folder: str, policy: Policy) -> str:
    """Return a remark on the hidden paths that a command line or one of its errors names, or ""."""
    last_lines = output[-_EXAMINED_CHARACTERS:].split("\n")
    errors = [printed for printed in last_lines if re.search(_FAILED_ACCESS, printed)]
    hidden: dict[str, str] = {}  # by real path, the name that it was first given
    if policy.access_to(folder) == "hide":
        hidden[folder] = folder
    for text in (line[:_EXAMINED_CHARACTERS], *errors):
        for name in re.findall(_PATH_IN_A_TEXT, text.replace("\0", " ")):
            expanded = os.path.expanduser(re.sub(_HOME_AT_THE_START, "~", name))
            path = os.path.realpath(os.path.join(folder, expanded))
            if policy.access_to(policy.outside_path(path)) == "hide" and os.path.exists(path):
                hidden.setdefault(path, name)
    return hidden_remark(list(hidden.values())) if hidden else ""


def withheld_variables_remark(
    line: str, output: str, given: Mapping[str, str], config: Config
) -> str:
    """Return a remark on the user's variables that a command has asked for in vain, or ""."""
    withheld = child_environment(config).keys() - given.keys() - set(_SHELLS_OWN_VARIABLES)
    text = f"{line[:_EXAMINED_CHARACTERS]} {output[-_EXAMINED_CHARACTERS:]}"
    named = sorted(withheld.intersection(re.findall(_VARIABLE_NAME, text)))
    if named:
        way = how_to_allow("confine.environment", ",".join(named))
        return f"[Commands do not get the user's {listed(named)}. {way}]"
    if withheld and re.search(_LISTS_VARIABLES, line):
        way = how_to_allow("confine.environment", "NAME")
        return f"[Commands get only the variables that are allowed. {way}]"
    return ""
