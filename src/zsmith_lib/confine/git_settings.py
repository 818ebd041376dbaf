"""The part of the user's git settings that a command gets. The rest may hold tokens."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence

from ..base.cancel import CancelToken
from ..base.files import absolute_path, is_inside, write_atomically
from ..system.process import Launch, run_process
from .bubblewrap import system_program
from .policy import Policy
from .repository import working_tree

_SHARED_GIT_SETTING = (
    r"(user|author|committer)\.(name|email)"
    r"|init\.defaultbranch"
    r"|safe\.directory"
    r"|(commit|tag)\.gpgsign"
    r"|core\.(autocrlf|eol|safecrlf|quotepath|whitespace|commentchar)"
    r"|(pull|rebase)\.\w+"
    r"|merge\.(conflictstyle|ff)"
    r"|diff\.algorithm"
    r"|filter\.lfs\.\w+"
)
_GIT_PATH_KEYS = ("core.excludesfile", "core.attributesfile", "core.hookspath")
_USERS_GIT_FILES = ("~/.config/git/config", "~/.gitconfig")
# Git tidies up in the background, where it would be ended half way with its command.
_WITHOUT_TIDYING = (("gc.auto", "0"), ("maintenance.auto", "false"))
_WITHOUT_FETCHING = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
_GIT_SECONDS = 120
_MOST_GIT_OUTPUT = 1 << 28


def git_output(
    arguments: Sequence[str], tree: str, stdin: bytes = b"", **variables: str
) -> str | None:
    """Return what git prints outside the sandbox, or None if it fails. It must run no hook.

    The git that runs is never one that a command could have written.
    """
    import shutil

    program = shutil.which("git")
    with contextlib.suppress(OSError):
        program = system_program("git")
    if not program or is_inside(os.path.abspath(program), working_tree(tree)):
        return None
    command = [program, "-c", "core.fsmonitor=false", *arguments]
    launch = Launch(command, {**os.environ, **_WITHOUT_FETCHING, **variables}, tree)
    with contextlib.suppress(OSError):
        output, code, _ = run_process(
            launch,
            _GIT_SECONDS,
            CancelToken(),
            limit=_MOST_GIT_OUTPUT,
            stdin=stdin,
            errors_apart=True,
        )
        return output if code == 0 else None
    return None


class SharedGitSettings:
    """A file in a command's temporary folder that stands in for the user's global git settings."""

    def __init__(self, tree: str, scratch: str, policy: Policy) -> None:
        """Write the file. No command may have had the folder yet: it could have left links."""
        self._path = os.path.join(scratch, ".gitconfig")
        self._named_files = []
        entries = list(_WITHOUT_TIDYING)
        for path in map(absolute_path, _USERS_GIT_FILES):
            if policy.access_to(os.path.realpath(path)) != "hide":
                entries.append(("include.path", path))
        for key, value in _users_git_settings(tree):
            if key in _GIT_PATH_KEYS or re.fullmatch(_SHARED_GIT_SETTING, key):
                entries.append((key, value))
            if key in _GIT_PATH_KEYS and value.startswith(("~", os.sep)):
                self._named_files.append(value)
        text = "".join(_git_entry(key, value) for key, value in entries)
        write_atomically(self._path, text.encode())

    def applied(self, launch: Launch, policy: Policy) -> tuple[Launch, Policy]:
        """Return a launch that uses the file, and a policy that opens the files which it names."""
        environment = {**launch.environment, "GIT_CONFIG_GLOBAL": self._path}
        return launch._replace(environment=environment), policy.plus("read", self._named_files)


def _users_git_settings(tree: str) -> list[tuple[str, str]]:
    """Return the keys and values that come from the user's own files and variables."""
    listing = git_output(["config", "--list", "--show-scope", "-z"], tree) or ""
    fields = listing.split("\0")  # by turns, a scope and a key with its value on the next line
    settings = []
    for origin, entry in zip(fields[::2], fields[1::2]):
        key, has_value, value = entry.partition("\n")
        if not has_value:  # a key that stands alone
            value = "true"
        if origin in ("global", "command"):
            settings.append((key, value))
    return settings


def _git_entry(key: str, value: str) -> str:
    """Return a setting as the lines of a git config."""
    section, _, name = key.rpartition(".")
    quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'[{section}]\n{name} = "{quoted}"\n'
