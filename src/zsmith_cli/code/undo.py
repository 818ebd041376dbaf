"""Taking back what `edit_file` did, turn by turn."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from zsmith import FileChange, ToolError, TreeEditTool, apply_changes, do_nothing, upwards

MOST_TURNS = 20


class UndoableEditTool(TreeEditTool):
    def __init__(self, tree: str) -> None:
        super().__init__(tree)
        self.on_change: Callable[[list[FileChange]], object] = do_nothing
        self._turns: list[list[FileChange]] = [[]]
        self._made_folders: set[str] = set()

    def apply(self, changes: list[FileChange]) -> None:
        above = (folder for change in changes for folder in upwards(os.path.dirname(change.path)))
        self._made_folders.update(folder for folder in above if not os.path.exists(folder))
        super().apply(changes)
        self._turns[-1] += changes
        self.on_change(changes)

    def begin_turn(self) -> None:
        self._turns = [*filter(None, self._turns), []][-MOST_TURNS:]

    def undo(self) -> list[str]:
        """Restore the files of the last turn that edited any, and name them. All, or none."""
        turn = next(filter(None, reversed(self._turns)), [])
        restored: dict[str, FileChange] = {}
        for change in reversed(turn):
            now = FileChange.to(change.path, None).before
            step = restored.get(change.path) or change._replace(before=now, after=now)
            if step.after != change.after or os.path.realpath(change.path) != change.path:
                raise ToolError(f"{change.shown} has changed since that edit. Nothing was undone.")
            restored[change.path] = step._replace(after=change.before)
        apply_changes(list(restored.values()))
        turn.clear()
        for folder in (x for path in restored for x in upwards(path) if x in self._made_folders):
            with contextlib.suppress(OSError):  # it is not empty
                os.rmdir(folder)
        return sorted(change.shown for change in restored.values())
