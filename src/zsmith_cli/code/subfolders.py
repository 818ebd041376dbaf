"""The guides of subfolders, which the model gets when it first works there."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from zsmith import Event, is_inside, is_installed, upwards

from .guides import guides_in
from .news import as_news
from .tools import paths_in_call

if TYPE_CHECKING:
    from .coder import Coder


class SubfolderGuides:
    """Listens to a coder, and lets a guide follow the result of the call that touched its folder.

    Whether the model has it is read from the history, so it comes again after a compaction.
    """

    def __init__(self, coder: Coder) -> None:
        self._coder = coder
        self._folders: dict[str, list[str]] = {}  # of each call that is running

    def __call__(self, event: Event) -> None:
        if event.depth:
            return
        if event.kind == "tool_start":
            paths = paths_in_call(event.meta["tool"], event.content["arguments"], self._coder.tree)
            self._folders[event.meta["tool_use_id"]] = self._own_folders_of(paths)
        elif event.kind == "tool_end":
            folders = self._folders.pop(event.meta["tool_use_id"], [])
            if event.meta["outcome"] == "success":
                for folder in folders:
                    self._send_guide_of(folder)

    def _own_folders_of(self, paths: list[str]) -> list[str]:
        """List the project's folders that hold some paths, or are those, the outer ones first."""
        tree = self._coder.tree
        above: set[str] = set()
        for path in paths:
            above.update(upwards(os.path.realpath(path)))
        folders = []
        for folder in above:
            if folder == tree or not is_inside(folder, tree):
                continue
            if os.path.isdir(folder) and not is_installed(os.path.relpath(folder, tree)):
                folders.append(folder)
        return sorted(folders)

    def _send_guide_of(self, folder: str) -> None:
        coder = self._coder
        guides = [each for each in guides_in(folder, coder.config) if each not in coder.guides]
        if not guides:
            return
        name = os.path.relpath(folder, coder.tree)
        heading = f"a project whose folder {name}/ has these notes for work in it:"
        told = [message.text for message in coder.history if message.role == "user"]
        told += coder.conversation.history.steering
        if any(heading in text for text in told):
            return
        notes = [guide.text for guide in guides]
        coder.steer(as_news("\n\n".join([heading, *notes])))
