"""The one `edit_file`: within a root folder, or for a coding agent, in its working tree."""

from __future__ import annotations

import os
from typing import Annotated, ClassVar, TypedDict

from ..base.errors import ToolError
from ..base.files import is_inside
from ..base.jsondata import Json
from ..base.text import counted, text_encoding
from ..config.approved import FOLDER_SETTINGS, noting_file_writes
from ..confine.policy import working_policy
from ..confine.repository import protected_paths
from ..core.scope import current_scope
from ..core.tool import RootedTool
from .changes import FileChange, apply_changes
from .diffs import unified_diff
from .textfiles import (
    Encoding,
    checked_encoding,
    encoding_remark,
    file_errors,
    file_path,
    read_start,
    replace_text,
)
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
    aliases: ClassVar = {"find": "old_string", "replace": "new_string"}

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
        changes, count = self.plan(arguments)
        self.apply(changes)
        report = [f"Created {change.shown}." for change in changes if change.before is None]
        edited = [change for change in changes if change.before is not None]
        if edited:
            names = ", ".join(change.shown for change in edited)
            report.append(f"Made {counted(count, 'replacement')} in {names}.")
            for change in edited:
                remark = encoding_remark(change.before or b"", checked_encoding(encoding))
                report.append(unified_diff(change) + remark)
        return "\n".join(report)

    def plan(self, arguments: Json) -> tuple[list[FileChange], int]:
        """Return what a call would change, and with how many replacements. Raises ToolError."""
        changes: dict[str, FileChange] = {}
        edits = _edits_of(arguments)
        count = 0
        for number, edit in enumerate(edits, 1):
            verb = "edit" if len(edits) == 1 else f"change anything, since edit {number} fails on"
            with file_errors(verb, edit["path"]):
                encoding = checked_encoding(arguments.get("encoding") or "")
                path = self._real_path(file_path(edit["path"]))
                change = changes.get(path) or _unchanged(path, edit["path"], encoding)
                after, made = _edited(change.after, edit, change.encoding)
            changes[path] = change._replace(after=after)
            count += made
        return list(changes.values()), count

    def apply(self, changes: list[FileChange]) -> None:
        with noting_file_writes(self.tree, [change.path for change in changes]):
            apply_changes(changes)

    def _real_path(self, path: str) -> str:
        return path_inside(self.tree, path)


class TreeEditTool(EditFileTool):
    """Edits any file, but one that a sandboxed command could not write needs the user's word."""

    def apply(self, changes: list[FileChange]) -> None:
        apply_changes(changes)  # unnoted: the user has approved any change to a settings file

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
            paths = [self._real_path(edit["path"]) for edit in _edits_of(arguments)]
        except (ToolError, ValueError):
            return "safe"  # it fails in the same way when it runs, before it reads anything
        approved = [self._real_path(path) for path in config.items("tools.auto.approve.paths")]
        if config.text("confine.mode").lower() != "off":
            policy = working_policy(config, self.tree, approved)
            protected = protected_paths(self.tree)
            if any(
                policy.access_to(path) != "write" or _is_obeyed(path, protected) for path in paths
            ):
                return "explicit"
        for path in paths:
            if not any(is_inside(path, folder) for folder in approved):
                return "risky"
        return "safe"


def _is_obeyed(path: str, protected: list[str]) -> bool:
    """Say whether git or zsmith would obey a file.

    This holds also where such a file does not exist yet, and on a disk that ignores case.
    """
    parts = path.lower().split(os.sep)
    is_protected = any(is_inside(path.lower(), place.lower()) for place in protected)
    return is_protected or ".git" in parts or parts[-1] in FOLDER_SETTINGS


def _edits_of(arguments: Json) -> list[Json]:
    """Return a call's edits, each with its path, in whichever of the two forms it gives them."""
    texts = [arguments.get("old_string"), arguments.get("new_string")]
    if arguments.get("edits"):
        edits = arguments["edits"]
        is_valid = not any(texts)
    else:
        edits = [arguments]
        is_valid = None not in texts
    if not is_valid:
        raise ToolError("Give either old_string and new_string, or edits.")
    return [{**edit, "path": edit.get("path") or arguments.get("path", "")} for edit in edits]


def _unchanged(path: str, shown: str, encoding: str) -> FileChange:
    """Return a change that leaves a file as it is, for edits to start from."""
    try:
        data, is_whole = read_start(path)
    except FileNotFoundError:
        return FileChange(path, shown, None, None, encoding)
    if not is_whole:
        raise ValueError("it is larger than tools.file.max.bytes")
    return FileChange(path, shown, data, data, text_encoding(data, encoding))


def _edited(data: bytes | None, edit: Json, encoding: str) -> tuple[bytes, int]:
    """Return a file's content after one edit, and the number of replacements."""
    old = edit["old_string"]
    new = edit["new_string"]
    if not data and not old:
        replacements = 0 if data is None else 1  # filling an empty file counts, creating one not
        return new.encode(encoding or "utf-8"), replacements
    if data is None:
        raise ValueError("there is no such file; to create it, leave old_string empty")
    return replace_text(data, old, new, edit.get("replace_all", False), encoding)
