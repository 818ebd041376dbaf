"""The baseline: the settings files and git's hooks and config, as they were before a command.

It is stored, so it outlasts a killed zsmith. Commands that overlap share the first one's.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterator

from ..base.files import (
    is_inside,
    lock_file,
    names_in,
    open_for_append,
    unlock_file,
    write_atomically,
)
from ..base.jsondata import Json
from ..base.text import listed
from ..config.planted import (
    BASELINE_FILE,
    note_planted,
    open_baselines,
    retire_write_log,
    settings_text,
    stored_baseline,
)
from .copies import Copies
from .git_controls import control_entries, planted_changes
from .repository import git_control_paths, protected_paths
from .restoring import TreeRestorer
from .states import Change, Entry
from .survey import Survey, survey_of

HOW_TO_KEEP_A_CHANGE = "If the task needs that, it must run unconfined, which asks the user."
_BASELINE_FORMAT = {"format": "zsmith-baseline", "version": 1}
_HOLDER_PREFIX = "holder-"  # a locked file for each command that runs


def baselines_around(places: list[str]) -> Iterator[tuple[str, Json]]:
    """Yield the folder and the content of each stored baseline whose places overlap with these."""
    for folder, stored in open_baselines():
        if any(_overlaps_any(place, places) for place in stored["places"]):
            yield folder, stored


def _overlaps_any(path: str, places: list[str]) -> bool:
    return any(is_inside(path, place) or is_inside(place, path) for place in places)


def _is_in_any_place(path: str, places: list[str]) -> bool:
    return any(is_inside(path, place) for place in places)


class WatchBaseline:
    """The stored state of what must not change in some places. Its folder's lock must be held.

    These fields are stored:
        tree, places: Where the command works, and where it may write.
        git: The git folder whose history is guarded, or "".
        fixed: Those of git's paths that the sandbox keeps read-only.
        settings: The text of each settings file.
        git_folders: All git folders in the places.
        named: What git obeys apart from those folders' own controls, such as an included config.
        controls: The entry for each path that git obeys.
    """

    def __init__(self, folder: str, tell: Callable[[str], object]) -> None:
        self.folder = folder
        self._tell = tell
        self._copies = Copies()

    def take(self, facts: Json) -> None:
        """Store a new baseline for the tree and the places that `facts` name."""
        survey = _survey_of_all(facts["places"])
        for place in facts["places"]:
            within = [path for path in survey.settings_files if is_inside(path, place)]
            retire_write_log(place, within)
        settings = {path: settings_text(path) for path in survey.settings_files}
        self._store({**facts, "settings": settings, **self._controls_now(facts, survey)})
        self._copies.sweep()

    def accept_controls(self) -> None:
        """Accept git's hooks and config as they are now."""
        stored = stored_baseline(self.folder)
        if stored:
            survey = _survey_of_all(stored["places"])
            self._store({**stored, **self._controls_now(stored, survey)})

    def _controls_now(self, facts: Json, survey: Survey) -> Json:
        """Return the fields that describe git's hooks and config, as they are now."""
        protected = protected_paths(facts["tree"])
        named = [path for path in protected if _is_in_any_place(path, facts["places"])]
        paths = _control_paths_of_all(survey.git_folders)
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
        """Note each settings file that has changed, and tell the user if it has lost lines.

        What a command adds is judged when it is read. What it removes may have been a guard.
        """
        earlier: dict[str, str] = stored["settings"]
        for path in earlier.keys() | settings.keys():
            before = earlier.get(path, "")
            text = settings.get(path, "")
            if text == before:
                continue
            note_planted(path, before, is_new_text=text not in earlier.values())
            name = os.path.relpath(path, stored["tree"])
            # One that applies to this tree lies in it, in an agent's folder in it, or above it.
            is_read_here = name.count(os.sep) <= 1 or name.startswith(os.pardir)
            lost_lines = set(before.splitlines()) - set(text.splitlines())
            if is_read_here and lost_lines:
                self._tell(f"{name} lost lines during a sandboxed command. Check your settings.")

    def _check_controls(
        self, stored: Json, git_folders: list[str]
    ) -> tuple[list[str], dict[str, Entry]]:
        """Put git's hooks and config back. Return the model's remarks, and their entries now."""
        paths = {*stored["named"], *_control_paths_of_all(git_folders)}
        before = {path: Entry(*entry) for path, entry in stored["controls"].items()}
        now = control_entries(paths, self._copies)
        contents = [entry.content for entry in before.values() if entry.kind == "file"]
        if not all(map(self._copies.has, contents)):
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
            if not _is_in_any_place(path, stored["fixed"]):
                planted[path] = change
            elif path in stored["fixed"]:  # once the user has replaced it, a command can write it
                name = os.path.relpath(path, stored["tree"])
                self._tell(f"{name} changed while a command ran. If that was not you, read it.")
        if not planted:
            return [], now
        remark = self._undo_planted(planted, stored["tree"])
        return [remark], control_entries(paths, self._copies)

    def _undo_planted(self, planted: dict[str, Change], tree: str) -> str:
        """Put git's files back, tell the user, and return the remark for the model."""
        restorer = TreeRestorer(self._copies)
        aside = restorer.set_aside(planted)
        restorer.restore(restorer.with_surroundings(planted))
        names = listed(sorted(os.path.relpath(path, tree) for path in planted))
        problem = f"{names} changed during a sandboxed command. Git obeys that, so it is undone."
        if aside:
            self._tell(f"{problem} If it was you, your version is in {aside}.")
        else:
            self._tell(problem)
        return f"[{problem} {HOW_TO_KEEP_A_CHANGE}]"

    def hold_until_closed(self, held: contextlib.ExitStack) -> None:
        """Mark the baseline as in use by a command, until `held` is closed or this process dies."""
        path = os.path.join(self.folder, _HOLDER_PREFIX + os.urandom(4).hex())
        holder = held.enter_context(open_for_append(path))
        lock_file(holder, wait=False)
        held.callback(unlock_file, holder)

    def _is_in_use(self) -> bool:
        """Say whether a command holds the baseline. Remove the files of those that have ended."""
        is_held = False
        for name in names_in(self.folder):
            if not name.startswith(_HOLDER_PREFIX):
                continue
            path = os.path.join(self.folder, name)
            with open_for_append(path) as holder:
                is_free = lock_file(holder, wait=False)
            if is_free:
                os.unlink(path)
            else:
                is_held = True
        return is_held

    def is_abandoned(self) -> bool:
        """Say whether the baseline is still stored, though no command holds it any more."""
        return not self._is_in_use() and bool(stored_baseline(self.folder))

    def drop_if_unused(self) -> None:
        if not self._is_in_use():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(self.folder, BASELINE_FILE))


def _control_paths_of_all(git_folders: list[str]) -> list[str]:
    paths = []
    for folder in git_folders:
        paths += git_control_paths(folder)
    return paths


def _survey_of_all(places: list[str]) -> Survey:
    whole = Survey([], [])
    for survey in map(survey_of, places):
        whole.settings_files.extend(survey.settings_files)
        whole.git_folders.extend(survey.git_folders)
    return whole
