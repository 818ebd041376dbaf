"""The coding agent's tools. Each notes what it changes, so that it can be undone."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar

from zsmith import (
    Denied,
    FileChange,
    Json,
    PositiveNumber,
    ShellTool,
    SubAgentTool,
    Tool,
    TreeEditTool,
    WorkspaceTool,
    WriteStdinTool,
    current_scope,
    do_nothing,
    file_errors,
    image_type,
    permission_key,
    read_for_model,
    read_start,
    sandbox_mechanism,
)

from ..undo.journal import Journal

# What these do stays inside the sandbox, unless their risk is "explicit".
CONFINED_TOOLS = ("shell", "write_stdin", "edit_file", "apply_patch")
PATCHED_PATH = r"(?m)^\*\*\* \w+ (?:File|to): (.+)"  # as in "*** Update File: a.py"
PATH_IN_A_LINE = r"[\w./@+-]{1,300}"
PATCH_HEREDOC = (
    r"(?s)\s*"
    r"""(?:cd +(?P<folder>[\w./~-]+|'[^'\n]+'|"[^"$`\\\n]+") *&& *)?"""  # cd src &&
    r"""apply_patch *<<-? *(?P<quote>['"]?)(?P<end>\w+)(?P=quote)\n"""  # apply_patch <<'EOF'
    r"(?P<patch>.*)\n"
    r"\s*(?P=end)\s*"  # EOF
)


class NotedEditTool(TreeEditTool):
    """The editor. It notes each change in the journal, and then reports it to `on_change`."""

    def __init__(self, tree: str, journal: Journal) -> None:
        super().__init__(tree)
        self.on_change: Callable[[list[FileChange]], object] = do_nothing
        self._journal = journal

    def risk_of_patch(self, arguments: Json) -> str:
        """Rate a patch that comes through another tool. This tool's permission holds for it too."""
        permission = current_scope().config.text(permission_key(self.name)).lower()
        if permission == "deny":
            raise Denied("The user's settings do not permit edits.")
        if permission == "confirm":
            return "explicit"
        return self.risk(arguments)

    def apply(self, changes: list[FileChange]) -> None:
        with self._journal.noting_edits([change.path for change in changes]):
            super().apply(changes)
        self.on_change(changes)


def edit_in(tool: str, arguments: Json) -> Json | None:
    """Return what a call asks of the editor, or None if it is no edit."""
    if tool == NotedEditTool.name:
        return arguments
    if tool == PatchTool.name:
        return {"patch": arguments.get("input", "")}
    if tool != ShellTool.name:
        return None
    return _patch_in_command(str(arguments.get("command")), str(arguments.get("cwd", "")))


def _patch_in_command(command: str, cwd: str) -> Json | None:
    """Return the `patch` and the `cwd` of a line that only feeds a heredoc to `apply_patch`."""
    found = re.fullmatch(PATCH_HEREDOC, command)
    if not found:
        return None
    folder = (found["folder"] or "").strip("'\"")
    return {"patch": found["patch"], "cwd": os.path.join(cwd, os.path.expanduser(folder))}


def edited_paths(edit: Json) -> list[str]:
    """Return each path that an edit names, once. The edit may be malformed."""
    if "patch" in edit:
        return re.findall(PATCHED_PATH, str(edit["patch"]))
    parts = [edit]
    if isinstance(edit.get("edits"), list):
        parts += edit["edits"]
    paths = []
    for part in parts:
        if isinstance(part, dict) and part.get("path"):
            paths.append(str(part["path"]))
    return list(dict.fromkeys(paths))  # without repeats


def paths_in_call(tool: str, arguments: Json, tree: str) -> list[str]:
    """Return the paths that a call may work on. Of a command line, that is any word."""
    edit = edit_in(tool, arguments)
    start = os.path.join(tree, str((edit or arguments).get("cwd", "")))
    if edit:
        names = edited_paths(edit)
    elif tool == ShellTool.name:
        names = ["", *re.findall(PATH_IN_A_LINE, str(arguments.get("command")))]
    else:
        names = [str(arguments.get("path", ""))]
    paths = [os.path.join(start, name) for name in names]
    return [path for path in paths if "\0" not in path]


def simplified(tool: Tool, description: str, *names: str, optional: Sequence[str] = ()) -> Tool:
    """Return a copy of a tool with only some string parameters: a small model fills all it sees."""
    simple = copy.copy(tool)
    simple.description = description
    properties = {name: {"type": "string"} for name in (*names, *optional)}
    simple.schema = {"properties": properties, "required": names, "additionalProperties": False}
    return simple


class PatchTool(Tool):
    """Add, change, move and delete files with a patch, from `*** Begin Patch` to `*** End Patch`.
    It makes all of its changes, or none."""

    name = "apply_patch"
    aliases: ClassVar = {"patch": "input"}

    def __init__(self, editor: NotedEditTool) -> None:
        self._editor = editor

    def execute(self, input: str) -> str:
        return self._editor.carry_out({"patch": input})

    def risk(self, arguments: Json) -> str:
        return self._editor.risk_of_patch({"patch": arguments["input"]})


@contextlib.contextmanager
def _noting_command(
    tool: WorkspaceTool, journal: Journal, leaves_sandbox: bool = False
) -> Iterator[None]:
    """Note in the journal what a command changes, and whether any is left running."""
    with journal.noting_command(leaves_sandbox):
        try:
            yield
        finally:
            journal.has_background = tool.has_running_commands()


class NotedShellTool(ShellTool):
    __doc__ = ShellTool.__doc__

    def __init__(self, editor: NotedEditTool, journal: Journal) -> None:
        super().__init__(editor.tree)
        self.only_reads: Callable[[], bool] = lambda: False  # if so, every call is `read_only`
        self._editor = editor
        self._journal = journal

    @functools.wraps(ShellTool.execute)
    def execute(self, **arguments: Any) -> str:  # type: ignore[override]
        if edit := edit_in(self.name, arguments):
            return self._editor.carry_out(edit)
        arguments = self._as_it_runs(arguments)
        if self.risk(arguments) == "safe":
            return super().execute(**arguments)
        with _noting_command(self, self._journal, bool(arguments.get("unconfined"))):
            return super().execute(**arguments)

    def risk(self, arguments: Json) -> str:
        if edit := edit_in(self.name, arguments):
            return self._editor.risk_of_patch(edit)
        return super().risk(self._as_it_runs(arguments))

    def _as_it_runs(self, arguments: Json) -> Json:
        return {**arguments, "read_only": True} if self.only_reads() else arguments

    def is_parallel(self, arguments: Json) -> bool:
        return not edit_in(self.name, arguments) and super().is_parallel(arguments)


class NotedStdinTool(WriteStdinTool):
    __doc__ = WriteStdinTool.__doc__

    def __init__(self, tree: str, journal: Journal) -> None:
        super().__init__(tree)
        self._journal = journal

    @functools.wraps(WriteStdinTool.execute)
    def execute(self, **arguments: Any) -> str:  # type: ignore[override]
        with _noting_command(self, self._journal):
            return super().execute(**arguments)


class ReadingTool(WorkspaceTool):
    """Reads what a sandboxed command could read."""

    safe = True
    parallel = True

    def risk(self, arguments: Json) -> str:
        return "safe" if sandbox_mechanism(current_scope().config) else "risky"


class ViewImageTool(ReadingTool):
    """Look at a PNG, JPEG, GIF or WebP file."""

    name = "view_image"

    def execute(self, path: str) -> bytes:
        with file_errors("show", path):
            data, is_whole = read_start(self.readable_path(path))
            if not image_type(data) or not is_whole:
                raise ValueError("it is no PNG, JPEG, GIF or WebP within tools.file.max.bytes")
            return data


class ReadFileTool(ReadingTool):
    """Read a file."""

    name = "read_file"

    def execute(
        self,
        path: str,
        offset: Annotated[PositiveNumber, "The first line."] = 1,
        column: PositiveNumber = 1,
        encoding: str = "",
    ) -> str | bytes:
        with file_errors("read", path):
            real = self.readable_path(path)
            return read_for_model(real, offset, column=column, encoding=encoding)


class LookingShellTool(WorkspaceTool):
    """Run a bash command that can only read."""

    name = "shell"
    safe = True
    parallel = True

    def execute(self, command: str, cwd: str = "") -> str:
        return ShellTool(self.tree).execute(command, cwd=cwd, read_only=True)


class ExploreTool(SubAgentTool):
    """Hands a search to an agent that has only a `LookingShellTool`."""

    safe = True
