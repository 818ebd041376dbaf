"""The tool `edit_file`, in two forms: held to a root folder, or for a coding agent's tree."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import Annotated, ClassVar, TypedDict

from ..base.errors import ToolError
from ..base.files import is_inside
from ..base.jsondata import Json
from ..base.text import counted
from ..config.planted import FOLDER_SETTINGS, noting_file_writes
from ..confine.policy import working_policy
from ..confine.repository import protected_paths
from ..confine.watch import accepting_changes
from ..core.file_tools import Encoding, file_errors
from ..core.scope import current_scope
from ..core.tool import RootedTool
from .changes import FileChange, apply_changes
from .diffs import unified_diff
from .edit_kinds import content_after_edit, edits_in_arguments
from .textfiles import file_encoding, file_path, read_start
from .tree import path_inside


class _EditTexts(TypedDict):
    old_string: str
    new_string: str


class Edit(_EditTexts, total=False):
    path: str
    replace_all: bool


class EditFileTool(RootedTool):
    """Edits files, and cannot leave its root folder."""

    name = "edit_file"
    description = (
        "Replace an exact text in a file. It must occur once, unless replace_all is set. An empty "
        "old_string creates a new file. With `edits`, make several changes in order: all, or none."
    )
    aliases: ClassVar = {"find": "old_string", "replace": "new_string", "file_path": "path"}

    def execute(
        self,
        path: Annotated[str, "Relative to the root folder."] = "",
        old_string: str | None = None,
        new_string: str | None = None,
        replace_all: bool = False,
        edits: list[Edit] | None = None,
        encoding: Encoding = "",
    ) -> str:
        arguments = {
            "path": path,
            "old_string": old_string,
            "new_string": new_string,
            "replace_all": replace_all,
            "edits": edits,
            "encoding": encoding,
        }
        return self.carry_out(arguments)

    def carry_out(self, arguments: Json) -> str:
        """Make the changes that `plan` finds, and report them."""
        changes, count = self.plan(arguments)
        self.apply(changes)
        created = []
        deleted = []
        edited = []
        for change in changes:
            if change.before is None:
                created.append(f"Created {change.shown}.")
            elif change.after is None:
                deleted.append(f"Deleted {change.shown}.")
            else:
                edited.append(change)
        report = created + deleted
        if edited:
            names = ", ".join(change.shown for change in edited)
            report.append(f"Made {counted(count, 'replacement')} in {names}.")
            report += map(unified_diff, edited)
        return "\n".join(report) or "Nothing has changed."

    def plan(
        self, arguments: Json, earlier: Sequence[FileChange] = ()
    ) -> tuple[list[FileChange], int]:
        """Return what a call would change, and with how many replacements. Raises ToolError.

        Args:
            arguments: Those of `execute`, or a `patch` and the `cwd` at which its paths start.
            earlier: Changes that are taken as made.
        """
        made = {change.path: change._replace(before=change.after) for change in earlier}
        changes: dict[str, FileChange] = {}

        def so_far(name: str) -> FileChange:
            """Return what the edits up to now have done to a file, which may be nothing."""
            encoding = arguments.get("encoding") or ""
            path = self._real_path(file_path(name))
            known = changes.get(path) or made.get(path)
            if known:
                return known._replace(shown=name)
            return _unchanged(path, name, encoding)

        edits = edits_in_arguments(arguments)
        count = 0
        for number, edit in enumerate(edits, 1):
            verb = "edit"  # completes "Cannot <verb> <path>"
            if len(edits) > 1:
                verb = f"change anything, since edit {number} fails on"
            with file_errors(verb, edit["path"]):
                change = so_far(edit["path"])
                if edit.get("delete") or "move_to" in edit:
                    self._refuse_link(edit["path"])
                after, replacements = content_after_edit(change.after, edit, change.encoding)
                if "move_to" in edit:
                    changes[change.path] = change._replace(after=None)
                    mode = os.stat(change.path).st_mode if change.before else change.mode
                    change = so_far(edit["move_to"])._replace(mode=mode & 0o777)
                    if change.after is not None:
                        raise ValueError(f"{edit['move_to']} exists already")
            changes[change.path] = change._replace(after=after)
            count += replacements
        real = []
        for change in changes.values():
            was_created_and_deleted = change.before is None and change.after is None
            if not was_created_and_deleted:
                real.append(change)
        return real, count

    def _state_of_targets(self, arguments: Json) -> object:
        with contextlib.suppress(ToolError):  # it fails in the same way when it runs
            changes, _ = self.plan(arguments)
            return [change.before for change in changes]
        return None

    def _refuse_link(self, path: str) -> None:
        """Raise ValueError for a link: removing its real path would remove its target."""
        if os.path.islink(os.path.join(self.tree, os.path.expanduser(path))):
            raise ValueError("it is a link; use rm or mv")

    def apply(self, changes: list[FileChange]) -> None:
        with noting_file_writes(self.tree, [change.path for change in changes]):
            apply_changes(changes)

    def _real_path(self, path: str) -> str:
        return path_inside(self.tree, path)


class TreeEditTool(EditFileTool):
    """Edits any file, but one that a sandboxed command could not write needs the user's word."""

    description = (
        "Replace an exact text in a file. It must occur once, unless replace_all is set. With "
        "`edits`, make several such changes: all, or none. Or give `content`, or `delete`."
    )

    def execute(
        self,
        path: Annotated[str, "Relative to the working folder."] = "",
        old_string: str | None = None,
        new_string: str | None = None,
        replace_all: bool = False,
        edits: list[Edit] | None = None,
        encoding: Encoding = "",
        content: Annotated[str | None, "The whole text, to create or overwrite the file."] = None,
        delete: bool = False,
    ) -> str:
        arguments = {
            "path": path,
            "old_string": old_string,
            "new_string": new_string,
            "replace_all": replace_all,
            "edits": edits,
            "encoding": encoding,
            "content": content,
            "delete": delete,
        }
        return self.carry_out(arguments)

    def apply(self, changes: list[FileChange]) -> None:
        with accepting_changes(self.tree):  # the user has approved any to git's or zsmith's files
            apply_changes(changes)

    def _real_path(self, path: str) -> str:
        if not path.strip() or "\0" in path:
            raise ValueError("that is not a path")
        real = os.path.realpath(os.path.join(self.tree, os.path.expanduser(path)))
        if os.path.realpath(real) != real or os.path.islink(real):
            raise ValueError("a link leads in a circle")
        return real

    def risk(self, arguments: Json) -> str:
        config = current_scope().config
        try:
            edits = edits_in_arguments(arguments)
        except ToolError:
            return "safe"  # it fails in the same way when it runs, before it reads anything
        paths = self._paths_written_by(edits)
        approved = [self._real_path(path) for path in config.items("tools.auto.approve.paths")]
        if config.text("confine.mode").lower() != "off":
            policy = working_policy(config, self.tree, approved)
            protected = protected_paths(self.tree)
            for path in paths:
                if policy.access_to(path) != "write" or _is_obeyed(path, protected):
                    return "explicit"
        for path in paths:
            if not any(is_inside(path, folder) for folder in approved):
                return "risky"
        return "safe"

    def _paths_written_by(self, edits: list[Json]) -> list[str]:
        """Return the real paths that some edits name, without those that are no valid path."""
        names = []
        for edit in edits:
            names.append(edit["path"])
            if "move_to" in edit:
                names.append(edit["move_to"])
        paths = []
        for name in names:
            with contextlib.suppress(ValueError):  # the call fails there, after the other paths
                paths.append(self._real_path(name))
        return paths


def _is_obeyed(path: str, protected: list[str]) -> bool:
    """Say whether git or zsmith would take a file as its settings or hooks.

    This holds also where such a file does not exist yet, and on a disk that ignores case.
    """
    path = path.lower()
    if any(is_inside(path, place.lower()) for place in protected):
        return True
    parts = path.split(os.sep)
    return ".git" in parts or parts[-1] in FOLDER_SETTINGS


def _unchanged(path: str, shown: str, encoding: str) -> FileChange:
    """Return a change that leaves a file as it is, for edits to start from."""
    try:
        data, is_whole = read_start(path)
    except FileNotFoundError:
        return FileChange(path, shown, None, None, file_encoding(path, b"", encoding))
    if not is_whole:
        raise ValueError("it is larger than tools.file.max.bytes")
    return FileChange(path, shown, data, data, file_encoding(path, data, encoding))
