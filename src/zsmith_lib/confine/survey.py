"""Finding every settings file and every git folder below a place."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from ..base.records import Record
from ..config.planted import FOLDER_SETTINGS
from .repository import is_git_folder
from .stamps import settled_stamp, stamp_of
from .states import is_installed


class Survey(Record):
    """The paths of the settings files and git folders that were found."""

    settings_files: list[str]
    git_folders: list[str]


class _SurveyedFolder(Record):
    stamp: Any
    subfolders: list[str]
    settings_files: list[str]  # or, behind a link to a folder, where one may come to be
    is_git_folder: bool


# For each place, its folders as they were last listed. One is listed again once it has changed.
_SURVEYED_PLACES: dict[str, dict[str, _SurveyedFolder]] = {}
_MOST_SURVEYED_PLACES = 32


def survey_of(place: str) -> Survey:
    """Find the settings files and git folders at a place and below it."""
    known = _SURVEYED_PLACES.pop(place, {})
    folders = {}
    survey = Survey([], [])
    if os.path.basename(place) in FOLDER_SETTINGS:
        survey.settings_files.append(place)
    waiting = [place]
    while waiting:
        path = waiting.pop()
        try:
            facts = os.lstat(path)
        except OSError:
            continue
        folder = known.get(path)
        if not folder or folder.stamp != stamp_of(facts):
            folder = _surveyed(path, settled_stamp(facts))
        folders[path] = folder
        _, subfolders, settings_files, is_git = folder  # faster than by name, in a large tree
        waiting += subfolders
        if settings_files:
            survey.settings_files.extend(filter(os.path.isfile, settings_files))
        if is_git:
            survey.git_folders.append(path)
    if len(_SURVEYED_PLACES) >= _MOST_SURVEYED_PLACES:
        _SURVEYED_PLACES.clear()
    _SURVEYED_PLACES[place] = folders
    return survey


def _surveyed(path: str, stamp: Any) -> _SurveyedFolder:
    """List one folder."""
    try:
        with os.scandir(path) as listing:
            entries = list(listing)
    except OSError:  # a file can still be opened by its name
        possible = [os.path.join(path, name) for name in FOLDER_SETTINGS]
        return _SurveyedFolder(None, [], possible, False)
    subfolders = []
    settings_files = []
    for entry in entries:
        with contextlib.suppress(OSError):
            if entry.name.lower() in FOLDER_SETTINGS:  # some disks ignore case
                settings_files.append(os.path.join(path, entry.name.lower()))
            if entry.is_dir(follow_symlinks=False):
                subfolders.append(entry.path)
            elif entry.is_symlink() and not is_installed(path):  # it may serve as an agent's folder
                settings_files.append(os.path.join(entry.path, "app.properties"))
    names = {entry.name for entry in entries}
    return _SurveyedFolder(stamp, subfolders, settings_files, is_git_folder(names))
