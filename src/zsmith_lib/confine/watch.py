"""Accompanying a sandboxed command, to catch what no sandbox can keep it from doing.

Before it starts, a baseline is stored for the places where it may write, and git's folder is
copied. Afterwards, both are compared with what is there.
"""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Iterator, Sequence

from ..base.files import folder_lock, is_inside
from ..base.text import listed, text_digest
from ..config.planted import stored_baseline, unwritable_home, watch_folder
from ..config.trust import withdraw_trust
from ..core.scope import RunScope
from ..system.console import CONSOLE
from .baseline import HOW_TO_KEEP_A_CHANGE, WatchBaseline, baselines_around
from .git_history import HistoryGuard
from .repository import working_tree

_WATCH_NAME_DIGITS = 32
_OPEN_WATCHES: weakref.WeakSet[TreeWatch] = weakref.WeakSet()


class TreeWatch:
    """Accompanies one sandboxed command, from before its start until `finish`.

    Raises ToolError if the baseline cannot be stored, since the command must not start then.

    Args:
        places: The real paths that it may write to.
        history: Guards the repository, if the command may write to that.
        fixed: Those of git's paths that the sandbox keeps read-only. Only the user changes them.
    """

    def __init__(
        self,
        tree: str,
        places: Sequence[str],
        scope: RunScope,
        history: HistoryGuard | None = None,
        fixed: Sequence[str] = (),
    ) -> None:
        self.tree = tree
        self._scope = weakref.ref(scope)  # a live command must not keep its agent alive
        self._history = history
        self._most_history_bytes = scope.config.integer("confine.history.max.bytes", minimum=0)
        outermost = _outermost_places(places)
        name = text_digest(ascii(outermost))[:_WATCH_NAME_DIGITS]
        self._baseline = WatchBaseline(watch_folder(name), self._tell)
        self._held = contextlib.ExitStack()
        # Two folders are kept open, so that no new folder can get their inodes: git's `objects`,
        # and git's folder itself if the sandbox keeps commands from removing it.
        self._objects: int | None = None
        self._git_folder: int | None = None
        self._is_open = bool(places)
        try:
            self._catch_up_with_others([working_tree(tree), *places])
            if places:
                self._begin(outermost, fixed)
        except BaseException as error:
            self._held.close()
            if isinstance(error, OSError):
                raise unwritable_home(error) from None
            raise

    def _catch_up_with_others(self, places: list[str]) -> None:
        """Check what other commands have done here: those that run, and a killed zsmith's."""
        for watch in list(_OPEN_WATCHES):
            # Starting a guard that we share would make it accept that command's changes.
            if watch._history and watch._history is self._history:
                watch.check()
        for folder, stored in baselines_around(places):
            with folder_lock(folder):
                baseline = WatchBaseline(folder, self._tell)
                if stored["git"] and baseline.is_abandoned():
                    history = HistoryGuard(stored["tree"], stored["git"])
                    history.resume()
                    self._check_history(history, was_replaced=False)
                baseline.check()
                baseline.drop_if_unused()

    def _begin(self, places: list[str], fixed: Sequence[str]) -> None:
        """Copy git's folder, hold the baseline, and take it unless another command has."""
        folder = self._baseline.folder
        with folder_lock(folder):
            self._start_history()
            if self._history and any(is_inside(path, self._history.folder) for path in fixed):
                self._git_folder = os.open(self._history.folder, os.O_RDONLY)
                self._held.callback(os.close, self._git_folder)
            self._baseline.hold_until_closed(self._held)
            if not stored_baseline(folder):
                git = self._history.folder if self._history else ""
                self._baseline.take(
                    {"tree": self.tree, "places": places, "git": git, "fixed": fixed}
                )
        _OPEN_WATCHES.add(self)

    def _start_history(self) -> None:
        if self._history:
            self._history.start(self._most_history_bytes)
            self._pin_objects(self._history)

    def _pin_objects(self, history: HistoryGuard) -> None:
        """Open git's `objects` folder, unless the one that is there is open already."""
        if self._objects is not None and not self._was_replaced(history):
            return
        self._objects = None
        with contextlib.suppress(OSError):
            self._objects = os.open(os.path.join(history.folder, "objects"), os.O_RDONLY)
            self._held.callback(os.close, self._objects)

    def _was_replaced(self, history: HistoryGuard) -> bool:
        """Say whether another repository has taken the place of the one that was there."""
        if self._objects is None:
            return False
        with contextlib.suppress(OSError):
            now = os.stat(os.path.join(history.folder, "objects"))
            return not os.path.samestat(now, os.fstat(self._objects))
        return True

    def _has_user_replaced(self, history: HistoryGuard) -> bool:
        """Say whether git's folder has been replaced, though the sandbox holds it in place.

        Only the user can have done that. It returns True only once.
        """
        if self._git_folder is None:
            return False
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(history.folder), os.fstat(self._git_folder)):
                return False
        self._git_folder = None
        return True

    def check(self) -> str:
        """Put back what must not change, and tell the user. Return what the model should read."""
        return self._checked(is_last=False)

    def finish(self) -> str:
        """Check a last time, once the command and all that it started have ended."""
        try:
            return self._checked(is_last=True)
        finally:
            self._is_open = False
            self._held.close()

    def _checked(self, is_last: bool) -> str:
        if not self._is_open:
            return ""
        remarks = []
        try:
            with folder_lock(self._baseline.folder):
                history = self._history
                if history and self._is_open:  # it may have finished while we waited for the lock
                    if self._has_user_replaced(history):
                        self._start_history()
                    else:
                        remarks += self._check_history(history, self._was_replaced(history))
                        self._pin_objects(history)
                remarks += self._baseline.check()
                if is_last:
                    self._is_open = False
                    self._held.close()
                    self._baseline.drop_if_unused()
        except OSError as error:  # the baseline stays, so the next command tries again
            withdraw_trust(working_tree(self.tree))
            problem = f"What a sandboxed command did to git's files cannot be checked: {error}."
            self._tell(f"{problem} Read .git/config and .git/hooks, and then run `zsmith trust`.")
            remarks.append(f"[{problem}]")
        return "\n".join(remarks)

    def _check_history(self, history: HistoryGuard, was_replaced: bool) -> list[str]:
        """Repair git's history, tell the user, and return the remarks for the model."""
        damage, aside, dropped = history.check(was_replaced)
        remarks = []
        if damage:
            kept = f" If it was you, the files that it replaced are in {aside}." if aside else ""
            self._tell(
                f"While a sandboxed command ran, something {damage}. That is put back.{kept}"
            )
            remarks.append(
                f"[The command {damage}. That has been put back. {HOW_TO_KEEP_A_CHANGE}]"
            )
        if dropped:
            remarks.append(f"[Git has dropped {listed(dropped)}. Each id can be checked out.]")
        return remarks

    def accept_history(self) -> None:
        """Accept git's folder as it is now, since the user has approved the change to it."""
        with folder_lock(self._baseline.folder):
            if self._is_open:
                self._start_history()

    def _tell(self, text: str) -> None:
        """Tell the user, on the console if the run is over."""
        scope = self._scope()
        if scope:
            scope.notice("protected_changed", text)
        else:
            CONSOLE.warn(text)


def _outermost_places(places: Sequence[str]) -> list[str]:
    """Return the places that lie in none of the others.

    The root is passed over, since a whole disk cannot be surveyed for each command.
    """
    places = [place for place in places if os.path.dirname(place) != place]
    outermost = []
    for place in places:
        parent = os.path.dirname(place)
        if not any(is_inside(parent, other) for other in places):
            outermost.append(place)
    return outermost


@contextlib.contextmanager
def accepting_changes(tree: str) -> Iterator[None]:
    """Keep a change that the user has approved from being blamed on a command that still runs."""
    watches = [watch for watch in list(_OPEN_WATCHES) if watch.tree == tree]
    for watch in watches:
        watch.check()
    around = baselines_around([working_tree(tree)])  # those of other processes too
    baselines = [WatchBaseline(folder, CONSOLE.warn) for folder, _ in around]
    for baseline in baselines:
        with folder_lock(baseline.folder):
            baseline.check()
    try:
        yield
    finally:
        for watch in watches:
            watch.accept_history()
        for baseline in baselines:
            with folder_lock(baseline.folder):
                baseline.accept_controls()
