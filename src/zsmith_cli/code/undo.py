"""Taking back what `edit_file` did, turn by turn."""

from __future__ import annotations

import os
from collections.abc import Callable

from zsmith import FileChange, ToolError, TreeEditTool, apply_changes

MOST_TURNS = 20


class UndoableEditTool(TreeEditTool):
    def __init__(self, tree: str) -> None:
        super().__init__(tree)
        self.on_change: Callable[[list[FileChange]], object] = lambda _: None
        self._turns: list[list[FileChange]] = [[]]

    def apply(self, changes: list[FileChange]) -> None:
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
        return sorted(change.shown for change in restored.values())
