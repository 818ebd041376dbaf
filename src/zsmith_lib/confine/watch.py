"""Noticing the changes that a sandbox could not stop, such as a new `app.properties`."""

from __future__ import annotations

import contextlib
import os

from ..core.scope import RunScope
from ..core.trust import withdraw_trust
from .policy import protected_paths


class TreeWatch:
    """Knows a tree's protected files as they were when it was made."""

    def __init__(self, tree: str) -> None:
        self._tree = tree
        self._known = self._states()

    def _states(self) -> dict[str, object]:
        paths = protected_paths(self._tree)
        for folder in list(filter(os.path.isdir, paths)):
            with contextlib.suppress(OSError):
                paths += [os.path.join(folder, name) for name in os.listdir(folder)]
        return {path: state for path in paths if (state := _file_state(path))}

    def check(self, scope: RunScope) -> str:
        """After a change, withdraw trust and tell the user. Returns what the model should read."""
        before, self._known = self._known, self._states()
        changed = [x for x in {**before, **self._known} if before.get(x) != self._known.get(x)]
        names = [os.path.relpath(x, self._tree) for x in changed if not x.endswith(".sample")]
        if not names:
            return ""
        problem = f"{', '.join(sorted(names))} changed during a sandboxed command."
        advice = " Read that before you run git or zsmith here, since they obey it."
        if withdraw_trust(self._tree):
            advice += " This folder is not trusted until you run `zsmith trust`."
        scope.notice("protected_changed", problem + advice)
        return f"[{problem} The user has been warned. Ask before you change such files.]"


def _file_state(path: str) -> object:
    """No program can set a file's change time back."""
    with contextlib.suppress(OSError):
        if not os.path.isdir(path) or os.path.islink(path):
            facts = os.lstat(path)
            return facts.st_ino, facts.st_ctime_ns, facts.st_size, os.stat(path).st_ctime_ns
    return os.path.islink(path) and os.readlink(path)
