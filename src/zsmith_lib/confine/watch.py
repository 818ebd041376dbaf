"""Noticing the changes to git's hooks and config that a sandbox could not stop."""

from __future__ import annotations

import contextlib
import os
import re
import weakref
from collections.abc import Iterable

from ..base.files import names_in, small_text
from ..config.approved import note_writes
from ..config.trust import withdraw_trust
from ..config.writes import changed_within, interrupted_writes
from ..core.scope import RunScope
from ..system.console import CONSOLE
from .repository import git_folders, protected_paths, settings_files, working_tree

_HARMLESS_GIT_SETTING = (
    r"(\[core\](repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precompose\w+)"
    r'|\[user\](name|email)|\[branch "[^"]*"\]merge) = [\w @./+-]*'
    r'|\[branch "[^"]*"\]remote = [\w-]+'
)
_GIT_SECTION_HEADER = r'\[[\w.-]+( "[^"\\]*")?\]'
_MOST_GIT_CONFIG_BYTES = 100_000


class TreeWatch:
    """Accompanies one sandboxed command, from before its start until `finish`.

    It notes on disk where the command may write, and knows git's files as they were.
    """

    def __init__(self, tree: str, writable: Iterable[str], scope: RunScope) -> None:
        self._tree = tree
        self._scope = weakref.ref(scope)  # a live command must not keep its agent alive
        self._known = self._states()
        self._settings = {path: small_text(path) for path in _nearby_settings(tree)}
        self._note = note_writes(writable)

    def _states(self) -> dict[str, object]:
        """Return the state of each existing file that is protected, or in a protected folder."""
        paths = protected_paths(self._tree)
        paths += [os.path.join(folder, name) for folder in paths for name in names_in(folder)]
        states = {}
        for path in paths:
            state = _file_state(path)
            if state and not path.endswith(".sample"):
                states[path] = state
        return states

    def check(self) -> str:
        """After a change, withdraw trust and tell the user. Return what the model should read."""
        before = self._known
        now = self._states()
        self._known = now
        changed = [path for path in now.keys() & before.keys() if now[path] != before[path]]
        changed += [path for path in now.keys() ^ before.keys() if not _marks_a_worktree(path)]
        return self._report(changed, "changed during a sandboxed command")

    def check_interrupted(self) -> None:
        """Make up for the check after an earlier command, if zsmith was killed before it."""
        places = [self._tree, *git_folders(self._tree)]
        periods = [period for place in places for period in interrupted_writes(place)]
        changed = [path for path in self._known if changed_within(path, periods)]
        suspect = [path for path in changed if not _marks_a_worktree(path)]
        happened = "changed during or after a sandboxed command that was cut off"
        self._report(suspect, happened, is_certain=False)

    def finish(self) -> str:
        """Check a last time, once the command and all that it started have ended."""
        self._note.close()
        self._report_lost_settings()
        return self.check()

    def _report_lost_settings(self) -> None:
        """What a command adds is judged when it is read. What it removes may have been a guard."""
        for path, before in self._settings.items():
            if set(before.splitlines()) - set(small_text(path).splitlines()):
                name = os.path.relpath(path, self._tree)
                self._tell(f"{name} lost lines during a sandboxed command. Check your settings.")

    def _tell(self, text: str) -> None:
        if scope := self._scope():
            scope.notice("protected_changed", text)
        else:
            CONSOLE.warn(text)

    def _report(self, paths: list[str], what_happened: str, is_certain: bool = True) -> str:
        if not paths:
            return ""
        names = sorted(os.path.relpath(path, self._tree) for path in paths)
        problem = f"{', '.join(names)} {what_happened}."
        advice = " Read that before you run git here, since git obeys it."
        if is_certain and withdraw_trust(working_tree(self._tree)):
            advice += " This folder is not trusted until you run `zsmith trust`."
        self._tell(problem + advice)
        return f"[{problem} The user has been warned. Ask before you change such files.]"


def _nearby_settings(tree: str) -> list[str]:
    """Return the settings files that zsmith reads in a tree, those of each agent included."""
    of_agents = [os.path.join(tree, name, "app.properties") for name in names_in(tree)]
    return list(filter(os.path.isfile, [*settings_files(tree), *of_agents]))


def _marks_a_worktree(path: str) -> bool:
    """Say whether a file comes and goes with a linked worktree, and leads git nowhere else."""
    folder, name = os.path.split(path)
    if os.path.basename(os.path.dirname(folder)) != "worktrees":
        return False
    return name == "gitdir" or (name == "commondir" and small_text(path) in ("", "../.."))


def _file_state(path: str) -> object:
    """Return a value that changes with a file, and is false if there is nothing to watch.

    For a git config it is what the file says. Else it holds the change time, which no program can
    set back.
    """
    with contextlib.suppress(OSError):
        if os.path.basename(path) == "config" and os.path.getsize(path) < _MOST_GIT_CONFIG_BYTES:
            return _commanding_lines(small_text(path))
        if not os.path.isdir(path) or os.path.islink(path):
            facts = os.lstat(path)
            return facts.st_ino, facts.st_ctime_ns, facts.st_size, os.stat(path).st_ctime_ns
    return os.path.islink(path) and os.readlink(path)


def _commanding_lines(config: str) -> list[tuple[str, str]]:
    """Return a git config's lines, each with its section.

    What `git init` and everyday work on branches write is left out.
    """
    section = ""
    lines = []
    for raw_line in config.split("\n"):
        line = raw_line.strip()
        if not line:
            continue
        if re.fullmatch(_GIT_SECTION_HEADER, line):
            section = line
        elif not re.fullmatch(_HARMLESS_GIT_SETTING, section + line) or "\\" in config:
            lines.append((section, line))
    return lines
