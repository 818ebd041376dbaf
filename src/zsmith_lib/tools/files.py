"""The file tools: seven that stay inside a root folder, and two that go anywhere."""

from __future__ import annotations

import contextlib
import enum
import functools
import os
from collections.abc import Callable
from typing import Annotated, Any

from ..base.errors import ToolError
from ..base.files import absolute_path
from ..base.jsondata import Json
from ..base.text import counted, listed
from ..config.planted import noting_file_writes
from ..core.file_tools import Encoding, file_errors
from ..core.scope import current_scope
from ..core.tool import Tool, tool
from ..documents.readers.formats import PACKED_ENDINGS
from .edit import EditFileTool
from .grep import grep_files
from .textfiles import file_path, read_for_model, read_start, write_text_for_model
from .tree import files_under, matching_glob, path_inside

RelativePath = Annotated[str, "Relative to the root folder."]
PositiveNumber = Annotated[int, {"minimum": 1}]
Column = Annotated[PositiveNumber, "Where to go on in a very long line."]

# A listing does not mention that it has left these out: they hold none of the user's own files.
_UNMENTIONED_FOLDERS = ("/.git/", "/.hg/", "/.svn/", "/__pycache__/")


class SandboxTools(enum.Enum):
    """The file tools that cannot leave their root folder.

    The root is the folder given to `Agent.with_sandbox`, or `sandbox.path` for members given to
    `Agent.with_tools`. Each value is the name that the model sees.

    Attributes:
        READ_FILE: Reads a file, or some of its lines.
        WRITE_FILE: Creates, replaces or appends to a file.
        EDIT_FILE: Replaces exact texts in files: all of them, or none.
        LIST_FILES: Lists the files, except those in the folders of `tools.sandbox.ignore`.
        LIST_FILES_ENDING: Lists the files whose names end in a given way.
        FIND_FILES: Lists the files whose name or path fits a glob pattern.
        SEARCH_FILES: Searches the text files for a regular expression.
    """

    READ_FILE = "read_file"
    WRITE_FILE = "write_file"
    EDIT_FILE = "edit_file"
    LIST_FILES = "list_files"
    LIST_FILES_ENDING = "list_files_ending"
    FIND_FILES = "find_files"
    SEARCH_FILES = "search_files"


def _read_file(
    root: str,
    path: RelativePath,
    offset: PositiveNumber = 1,
    limit: PositiveNumber | None = None,
    numbered: bool = False,
    column: Column = 1,
    encoding: Encoding = "",
) -> str | bytes:
    """Read a file, or some of its lines.

    Args:
        offset: The first line, counted from 1.
        limit: How many lines.
        numbered: Put each line's number before it.
    """
    with file_errors("read", path):
        return read_for_model(path_inside(root, path), offset, limit, numbered, column, encoding)


def _write_file(
    root: str, path: RelativePath, content: str, append: bool = False, encoding: Encoding = ""
) -> str:
    """Create or replace a file, or append to it. Missing folders are created."""
    with file_errors("write", path):
        real = path_inside(root, file_path(path))
        with noting_file_writes(root, [real]):
            write_text_for_model(real, content, append, encoding)
    return _written(path, content, append)


def _written(path: str, content: str, append: bool) -> str:
    verb = "Appended" if append else "Wrote"
    return f"{verb} {counted(len(content), 'character')} to {path}."


def _sandboxed_files(root: str, ending: str = "") -> tuple[list[str], list[str]]:
    """Return the files with an ending, and a note on the folders that were left out, if any."""
    ignored = set(current_scope().config.items("tools.sandbox.ignore"))
    skipped: list[str] = []
    suffix = ending.lstrip("*").lower()
    found = files_under(root, ignored, skipped.append)
    paths = [path for path in found if path.lower().endswith(suffix)]
    folders = sorted(name for name in skipped if not f"/{name}".endswith(_UNMENTIONED_FOLDERS))
    if not folders:
        return paths, []
    note = f"[Left out by tools.sandbox.ignore, though read_file reads there: {listed(folders)}]"
    return paths, [note]


def _list_files(root: str) -> str:
    """List the files under the root folder, but not those in build or version-control folders."""
    return _list_files_ending(root, "")


def _list_files_ending(root: str, ending: Annotated[str, "Such as .py"]) -> str:
    """List the files whose names end in a given way."""
    paths, notes = _sandboxed_files(root, ending)
    listing = "\n".join(paths) or "No files."
    return "\n".join([listing, *notes])


def _find_files(root: str, pattern: Annotated[str, "Such as test_*.py or src/**/*.{c,h}"]) -> str:
    """List the files whose name or path fits a glob pattern."""
    paths, notes = _sandboxed_files(root)
    with file_errors("use the pattern", pattern):
        found = matching_glob(paths, pattern)
    listing = "\n".join(found) or "No files."
    return "\n".join([listing, *notes])


def _search_files(
    root: str, pattern: str, ending: Annotated[str, "Only such files, as in .py"] = ""
) -> str:
    """Search the text files for a regular expression; start it with (?i) to ignore case. Each match
    comes as path:line: text."""
    paths, notes = _sandboxed_files(root, ending)
    packed = [path for path in paths if path.lower().endswith(PACKED_ENDINGS)]
    if packed:
        paths = sorted(set(paths) - set(packed))
        notes.append(f"[Not searched, but read_file reads them: {listed(packed)}]")
    return "\n".join([grep_files(root, paths, pattern), *notes])


_SANDBOX_FUNCTIONS: dict[SandboxTools, Callable[..., Any]] = {
    SandboxTools.READ_FILE: _read_file,
    SandboxTools.WRITE_FILE: _write_file,
    SandboxTools.LIST_FILES: _list_files,
    SandboxTools.LIST_FILES_ENDING: _list_files_ending,
    SandboxTools.FIND_FILES: _find_files,
    SandboxTools.SEARCH_FILES: _search_files,
}


def sandboxed_tool(which: SandboxTools, root: str) -> Tool:
    """Return the tool for a member of `SandboxTools`, bound to a root folder."""
    if which is SandboxTools.EDIT_FILE:
        return EditFileTool(root)
    function = functools.partial(_SANDBOX_FUNCTIONS[which], root=root)
    if which is SandboxTools.WRITE_FILE:
        writer = tool(function, name=which.value)
        return _guarding_its_file(writer, functools.partial(path_inside, root))
    return tool(function, name=which.value, safe=True)


def _guarding_its_file(writer: Tool, real_path: Callable[[str], str]) -> Tool:
    """Make an approval of a tool that writes lapse if the file is saved while the user is asked."""
    vars(writer)["_state_of_targets"] = functools.partial(_content_to_replace, real_path)
    return writer


def _content_to_replace(real_path: Callable[[str], str], arguments: Json) -> object:
    """Return the content that a call would overwrite, or None if there is none to read."""
    with contextlib.suppress(OSError, ValueError):
        if not arguments.get("append"):
            return read_start(real_path(arguments["path"]))
    return None


@tool(name="read_any_file")
def read_any_file_tool(
    path: str,
    offset: Annotated[PositiveNumber, "The first line."] = 1,
    column: Column = 1,
    encoding: Encoding = "",
) -> str | bytes:
    """Read a file anywhere on this machine."""
    with file_errors("read", path):
        return read_for_model(absolute_path(path), offset, column=column, encoding=encoding)


@tool(name="write_any_file")
def write_any_file_tool(
    path: Annotated[str, "An absolute path."],
    content: str,
    append: bool = False,
    encoding: Encoding = "",
) -> str:
    """Create or replace a file anywhere on this machine, or append to it."""
    if not os.path.isabs(os.path.expanduser(path)):
        raise ToolError(f"The path must be absolute. The working folder is {os.getcwd()}.")
    with file_errors("write", path):
        write_text_for_model(absolute_path(file_path(path)), content, append, encoding)
    return _written(path, content, append)


_guarding_its_file(write_any_file_tool, absolute_path)
