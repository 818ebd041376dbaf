"""The one `edit_file`: within a root folder, or for a coding agent, in its working tree."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import Annotated, ClassVar, TypedDict

from ..base.errors import ToolError
from ..base.files import is_inside
from ..base.jsondata import Json
from ..base.text import counted, is_mostly_crlf
from ..config.planted import FOLDER_SETTINGS, noting_file_writes
from ..confine.policy import working_policy
from ..confine.repository import protected_paths
from ..confine.watch import accepting_changes
from ..core.file_tools import Encoding, file_errors
from ..core.scope import current_scope
from ..core.tool import RootedTool
from .changes import FileChange, apply_changes
from .diffs import unified_diff
from .hunks import with_hunks
from .patches import edits_in_patch
from .textfiles import (
    editable_text,
    encoded_text,
    file_encoding,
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
        report = [f"Created {change.shown}." for change in changes if change.before is None]
        report += [f"Deleted {change.shown}." for change in changes if change.after is None]
        edited = [change for change in changes if None not in (change.before, change.after)]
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
            encoding = arguments.get("encoding") or ""
            path = self._real_path(file_path(name))
            known = changes.get(path) or made.get(path)
            return known._replace(shown=name) if known else _unchanged(path, name, encoding)

        edits = _edits_of(arguments)
        count = 0
        for number, edit in enumerate(edits, 1):
            verb = "edit" if len(edits) == 1 else f"change anything, since edit {number} fails on"
            with file_errors(verb, edit["path"]):
                change = so_far(edit["path"])
                if edit.get("delete") or "move_to" in edit:
                    self._refuse_link(edit["path"])
                after, replacements = _edited(change.after, edit, change.encoding)
                if "move_to" in edit:
                    changes[change.path] = change._replace(after=None)
                    mode = os.stat(change.path).st_mode if change.before else change.mode
                    change = so_far(edit["move_to"])._replace(mode=mode & 0o777)
                    if change.after is not None:
                        raise ValueError(f"{edit['move_to']} exists already")
            changes[change.path] = change._replace(after=after)
            count += replacements
        real = [
            change for change in changes.values() if (change.before, change.after) != (None, None)
        ]
        return real, count

    def _state_of_targets(self, arguments: Json) -> object:
        with contextlib.suppress(ToolError):  # it fails in the same way when it runs
            return [change.before for change in self.plan(arguments)[0]]
        return None

    def _refuse_link(self, path: str) -> None:
        """Removing a link's real path would remove the file that it leads to."""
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
            edits = _edits_of(arguments)
            names = [edit[key] for edit in edits for key in ("path", "move_to") if key in edit]
        except ToolError:
            return "safe"  # it fails in the same way when it runs, before it reads anything
        paths = []
        for name in names:
            with contextlib.suppress(ValueError):  # the call fails there, after the other paths
                paths.append(self._real_path(name))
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
    """Return a call's edits, each with its path, in whichever form it gives them."""
    if "patch" in arguments:
        return _within(arguments.get("cwd", ""), edits_in_patch(arguments["patch"]))
    texts = [arguments.get("old_string"), arguments.get("new_string")]
    # Some models fill every parameter, the unused ones with empty values.
    replaces = arguments.get("edits") or any(texts)
    if replaces and (arguments.get("content") or arguments.get("delete")):
        raise ToolError("Give one of these: old_string and new_string, edits, content, or delete.")
    if arguments.get("delete") and not arguments.get("content"):
        return [{"path": arguments.get("path", ""), "delete": True}]
    if arguments.get("content") is not None and not replaces:
        return [{"path": arguments.get("path", ""), "content": arguments["content"]}]
    if arguments.get("edits"):
        edits = arguments["edits"]
        is_valid = not any(texts)
    else:
        edits = [arguments]
        is_valid = None not in texts
    if not is_valid:
        raise ToolError("Give either old_string and new_string, or edits.")
    path = arguments.get("path", "")
    return [{**edit, "path": edit.get("path") or path} for edit in edits]


def _within(folder: str, edits: list[Json]) -> list[Json]:
    for edit in edits:
        for key in edit.keys() & {"path", "move_to"}:
            edit[key] = os.path.join(folder, edit[key])
    return edits


def _unchanged(path: str, shown: str, encoding: str) -> FileChange:
    """Return a change that leaves a file as it is, for edits to start from."""
    try:
        data, is_whole = read_start(path)
    except FileNotFoundError:
        return FileChange(path, shown, None, None, file_encoding(path, b"", encoding))
    if not is_whole:
        raise ValueError("it is larger than tools.file.max.bytes")
    return FileChange(path, shown, data, data, file_encoding(path, data, encoding))


def _edited(data: bytes | None, edit: Json, encoding: str) -> tuple[bytes | None, int]:
    """Return a file's content after one edit, or None for no file, and the replacements made."""
    if "old_string" not in edit:
        return _rewritten(data, edit, encoding)
    old = edit["old_string"]
    new = edit["new_string"]
    if not data and not old:
        replacements = 0 if data is None else 1  # filling an empty file counts, creating one not
        return encoded_text(new, encoding), replacements
    if data is None:
        raise ValueError("there is no such file; to create it, leave old_string empty")
    return replace_text(data, old, new, edit.get("replace_all", False), encoding)


def _rewritten(data: bytes | None, edit: Json, encoding: str) -> tuple[bytes | None, int]:
    """Do what `_edited` does, for an edit with the whole content, with hunks, or that deletes."""
    if edit.get("is_new") and data is not None:
        raise ValueError("it exists already; update it, or delete it first")
    if "content" in edit:
        return _in_the_form_of(data or b"", edit["content"], encoding), int(data is not None)
    if data is None:
        raise ValueError("there is no such file")
    if "delete" in edit:
        return None, 0
    if not edit["hunks"]:
        return data, 0
    text = with_hunks(editable_text(data, encoding), edit["hunks"])
    return encoded_text(text, encoding), len(edit["hunks"])


def _in_the_form_of(data: bytes, text: str, encoding: str) -> bytes:
    """Encode a new text with the line ends and the byte order mark of the file that it replaces."""
    old = editable_text(data, encoding) if data else ""
    if is_mostly_crlf(old):
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    if old.startswith("\ufeff"):
        text = "\ufeff" + text.removeprefix("\ufeff")
    return encoded_text(text, encoding)
