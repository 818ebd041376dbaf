"""Accompanying a sandboxed command, to catch what no sandbox can keep it from doing.

Before it starts, a baseline is stored: the settings files and git's hooks and config wherever it
may write. The baseline outlasts a killed zsmith, and commands that overlap share the first one's.
"""

from __future__ import annotations

import contextlib
import json
import os
import weakref
from collections.abc import Callable, Iterator, Sequence

from ..base.files import (
    folder_lock,
    is_inside,
    lock_file,
    names_in,
    open_for_append,
    unlock_file,
    write_atomically,
)
from ..base.jsondata import Json
from ..base.text import listed, text_digest
from ..config.planted import (
    BASELINE_FILE,
    note_planted,
    open_baselines,
    retire_write_log,
    settings_text,
    stored_baseline,
    unwritable_home,
    watch_folder,
)
from ..config.trust import withdraw_trust
from ..core.scope import RunScope
from ..system.console import CONSOLE
from .copies import Copies
from .git_controls import control_entries, planted_changes
from .git_history import HistoryGuard
from .repository import git_control_paths, protected_paths, working_tree
from .restoring import restore, set_aside, with_their_surroundings
from .states import Entry
from .survey import Survey, survey_of

_BASELINE_FORMAT = {"format": "zsmith-baseline", "version": 1}
_HOLDER_PREFIX = "holder-"  # a locked file for each command that runs
_HOW_TO_KEEP_IT = "If the task needs that, it must run unconfined, which asks the user."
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
        outermost = [x for x in places if not any(is_inside(os.path.dirname(x), y) for y in places)]
        self._baseline = _Baseline(watch_folder(text_digest(ascii(outermost))[:32]), self._tell)
        self._held = contextlib.ExitStack()
        self._objects: int | None = None  # open, so that no new folder can get its inode
        self._git_folder: int | None = None  # likewise, where no command can remove it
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
        """Check the commands that run here, or whose zsmith was killed, before anything is new."""
        for watch in list(_OPEN_WATCHES):
            if watch._history and watch._history is self._history:  # we are about to move it on
                watch.check()
        for folder, stored in _baselines_around(places):
            with folder_lock(folder):
                baseline = _Baseline(folder, self._tell)
                if stored["git"] and not baseline.is_running and stored_baseline(folder):
                    history = HistoryGuard(stored["tree"], stored["git"])
                    history.resume()
                    self._check_history(history, was_replaced=False)
                baseline.check()
                baseline.drop_if_unused()

    def _begin(self, places: list[str], fixed: Sequence[str]) -> None:
        folder = self._baseline.folder
        with folder_lock(folder):
            self._start_history()
            if self._history and any(is_inside(path, self._history.folder) for path in fixed):
                self._git_folder = os.open(self._history.folder, os.O_RDONLY)
                self._held.callback(os.close, self._git_folder)
            holder_path = os.path.join(folder, _HOLDER_PREFIX + os.urandom(4).hex())
            holder = self._held.enter_context(open_for_append(holder_path))
            lock_file(holder, wait=False)
            self._held.callback(unlock_file, holder)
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
        """Say whether git's folder itself has gone, though the sandbox holds it in place."""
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
                if self._history and self._is_open and self._has_user_replaced(self._history):
                    self._start_history()
                elif self._history and self._is_open:
                    remarks += self._check_history(self._history, self._was_replaced(self._history))
                    self._pin_objects(self._history)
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
        damage, aside, dropped = history.check(was_replaced)
        remarks = []
        if damage:
            kept = f" If it was you, the files that it replaced are in {aside}." if aside else ""
            self._tell(
                f"While a sandboxed command ran, something {damage}. That is put back.{kept}"
            )
            remarks.append(f"[The command {damage}. That has been put back. {_HOW_TO_KEEP_IT}]")
        if dropped:
            remarks.append(f"[Git has dropped {listed(dropped)}. Each id can be checked out.]")
        return remarks

    def accept_history(self) -> None:
        """Take git's folder as it is now for the user's."""
        with folder_lock(self._baseline.folder):
            if self._is_open:
                self._start_history()

    def _tell(self, text: str) -> None:
        if scope := self._scope():
            scope.notice("protected_changed", text)
        else:
            CONSOLE.warn(text)


@contextlib.contextmanager
def accepting_changes(tree: str) -> Iterator[None]:
    """Keep a change that the user has approved from being blamed on a command that still runs."""
    watches = [watch for watch in list(_OPEN_WATCHES) if watch.tree == tree]
    for watch in watches:
        watch.check()
    # Those of other processes too.
    baselines = [_Baseline(x, CONSOLE.warn) for x, _ in _baselines_around([working_tree(tree)])]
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


def _baselines_around(places: list[str]) -> Iterator[tuple[str, Json]]:
    """Yield the stored baselines whose places overlap with these, each after its folder."""
    for folder, stored in open_baselines():
        theirs = stored["places"]
        if any(is_inside(x, y) or is_inside(y, x) for x in places for y in theirs):
            yield folder, stored


class _Baseline:
    """The stored state of what must not change in some places. Its folder's lock must be held."""

    def __init__(self, folder: str, tell: Callable[[str], object]) -> None:
        self.folder = folder
        self._tell = tell
        self._copies = Copies()

    def take(self, facts: Json) -> None:
        """Store a new baseline for the tree and the places that `facts` name."""
        survey = _survey_of_all(facts["places"])
        for place in facts["places"]:
            retire_write_log(place, [x for x in survey.settings_files if is_inside(x, place)])
        settings = {path: settings_text(path) for path in survey.settings_files}
        self._store({**facts, "settings": settings, **self._controls_now(facts, survey)})
        self._copies.sweep()

    def accept_controls(self) -> None:
        if stored := stored_baseline(self.folder):
            survey = _survey_of_all(stored["places"])
            self._store({**stored, **self._controls_now(stored, survey)})

    def _controls_now(self, facts: Json, survey: Survey) -> Json:
        places = facts["places"]
        named = [x for x in protected_paths(facts["tree"]) if any(is_inside(x, y) for y in places)]
        paths = [path for folder in survey.git_folders for path in git_control_paths(folder)]
        controls = control_entries({*named, *paths}, self._copies)
        return {
            "named": sorted(set(named) - set(paths)),
            "git_folders": survey.git_folders,
            "controls": controls,
        }

    def _store(self, baseline: Json) -> None:
        self._copies.hold(self.folder, json.dumps(baseline["controls"]).encode())
        text = json.dumps({**_BASELINE_FORMAT, **baseline})
        write_atomically(os.path.join(self.folder, BASELINE_FILE), text.encode())

    def check(self) -> list[str]:
        """Note changed settings, put git's files back, and return what the model should read."""
        stored = stored_baseline(self.folder)
        if not stored:
            return []
        survey = _survey_of_all(stored["places"])
        settings = {path: settings_text(path) for path in survey.settings_files}
        self._note_settings(stored, settings)
        remarks, controls = self._check_controls(stored, survey.git_folders)
        now = {**stored, "settings": settings, "git_folders": survey.git_folders}
        now["controls"] = {path: list(entry) for path, entry in controls.items()}
        if now != stored:
            self._store(now)
        return remarks

    def _note_settings(self, stored: Json, settings: dict[str, str]) -> None:
        """What a command adds is judged when it is read. What it removes may have been a guard."""
        earlier: dict[str, str] = stored["settings"]
        for path in earlier.keys() | settings.keys():
            before = earlier.get(path, "")
            text = settings.get(path, "")
            if text == before:
                continue
            note_planted(path, before, is_new_text=text not in earlier.values())
            name = os.path.relpath(path, stored["tree"])
            is_read_here = name.count(os.sep) <= 1 or name.startswith(os.pardir)
            if is_read_here and set(before.splitlines()) - set(text.splitlines()):
                self._tell(f"{name} lost lines during a sandboxed command. Check your settings.")

    def _check_controls(
        self, stored: Json, git_folders: list[str]
    ) -> tuple[list[str], dict[str, Entry]]:
        """Return the remarks for the model, and what git's paths hold in the end."""
        own_paths = (path for folder in git_folders for path in git_control_paths(folder))
        paths = {*stored["named"], *own_paths}
        before = {path: Entry(*entry) for path, entry in stored["controls"].items()}
        now = control_entries(paths, self._copies)
        if not all(self._copies.has(x.content) for x in before.values() if x.kind == "file"):
            if before != now:
                self._tell(
                    "Git's hooks or config have changed since a sandboxed command was cut off, too "
                    "long ago to put them back. If that was not you, read them."
                )
            return [], now
        new_folders = set(git_folders) - set(stored["git_folders"])
        planted = {}
        for path, change in planted_changes(before, now, new_folders, self._copies).items():
            if path not in paths and os.path.dirname(path) not in paths:  # its repository has gone
                continue
            if not any(is_inside(path, place) for place in stored["fixed"]):
                planted[path] = change
            elif path in stored["fixed"]:  # once the user has replaced it, a command can write it
                name = os.path.relpath(path, stored["tree"])
                self._tell(f"{name} changed while a command ran. If that was not you, read it.")
        if not planted:
            return [], now
        aside = set_aside(planted, self._copies)
        restore(with_their_surroundings(planted, self._copies), self._copies)
        names = listed(sorted(os.path.relpath(path, stored["tree"]) for path in planted))
        problem = f"{names} changed during a sandboxed command. Git obeys that, so it is undone."
        self._tell(f"{problem} If it was you, your version is in {aside}." if aside else problem)
        return [f"[{problem} {_HOW_TO_KEEP_IT}]"], control_entries(paths, self._copies)

    @property
    def is_running(self) -> bool:
        """Whether a command holds the baseline. The files of those that have died are removed."""
        is_held = False
        for name in names_in(self.folder):
            if name.startswith(_HOLDER_PREFIX):
                with open_for_append(os.path.join(self.folder, name)) as holder:
                    is_free = lock_file(holder, wait=False)
                if is_free:
                    os.unlink(os.path.join(self.folder, name))
                is_held = is_held or not is_free
        return is_held

    def drop_if_unused(self) -> None:
        if not self.is_running:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(self.folder, BASELINE_FILE))


def _survey_of_all(places: list[str]) -> Survey:
    whole = Survey([], [])
    for survey in map(survey_of, places):
        whole.settings_files.extend(survey.settings_files)
        whole.git_folders.extend(survey.git_folders)
    return whole
