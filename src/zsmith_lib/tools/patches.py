"""Reading the patch format that OpenAI's models are trained on, as a list of edits."""

from __future__ import annotations

import os
import re

from ..base.errors import ToolError
from ..base.jsondata import Json

_PATCH_HEADER = r"\*\*\* (Add|Delete|Update) File: (.+)"
_START_OF_A_HUNK = r"^@@( -\d+(,\d+)? \+\d+(,\d+)? @@)? ?"  # maybe with a unified diff's numbers
_PATCH_HEREDOC = (
    r"""(?s)\s*(?:cd +(?P<folder>[\w./~-]+|'[^'\n]+'|"[^"$`\\\n]+") *&& *)?"""
    r"""apply_patch *<<-? *(?P<quote>['"]?)(?P<end>\w+)(?P=quote)\n(?P<patch>.*)\n\s*(?P=end)\s*"""
)


def patch_in_command(command: str, cwd: str) -> Json | None:
    """Return the `patch` and the `cwd` of a line that only feeds a heredoc to `apply_patch`."""
    found = re.fullmatch(_PATCH_HEREDOC, command)
    if not found:
        return None
    folder = (found["folder"] or "").strip("'\"")
    return {"patch": found["patch"], "cwd": os.path.join(cwd, os.path.expanduser(folder))}


def edits_in_patch(patch: str) -> list[Json]:
    """Return one edit for each file of a patch. Raises ToolError, with the line that is wrong."""
    lines = patch.strip().replace("\r\n", "\n").split("\n")
    gaps = _gaps_before_headers(lines)
    if lines[0].strip() != "*** Begin Patch" or lines[-1].strip() != "*** End Patch":
        raise ToolError('A patch goes from a line "*** Begin Patch" to a line "*** End Patch".')
    edits: list[Json] = []
    for number, line in enumerate(lines[1:-1], 2):
        if header := re.fullmatch(_PATCH_HEADER, line):
            edits.append(_opened_edit(header[1], header[2].strip()))
        elif number not in gaps and not (edits and _take_patch_line(edits[-1], line)):
            raise ToolError(f"Line {number} of the patch is not understood: {line!r:.80}")
    if not edits:
        raise ToolError('The patch names no file. Start one with "*** Update File: PATH".')
    return edits


def _gaps_before_headers(lines: list[str]) -> set[int]:
    """Return the numbers of the empty lines that only part one file from the next."""
    gaps = set()
    for number in range(len(lines) - 1, 0, -1):
        following = lines[number]
        is_last = number + 1 in gaps or re.match(r"\*\*\* (?!End of File)", following)
        if is_last and not lines[number - 1]:
            gaps.add(number)
    return gaps


def _opened_edit(action: str, path: str) -> Json:
    if action == "Add":
        return {"path": path, "content": "", "is_new": True}
    return {"path": path, "delete": True} if action == "Delete" else {"path": path, "hunks": []}


def _take_patch_line(edit: Json, line: str) -> bool:
    """Add a line to its file's edit, and say whether it can stand there."""
    if "content" in edit and line[:1] in ("+", ""):
        edit["content"] += line[1:] + "\n"
        return True
    if "hunks" not in edit:
        return not line.strip()
    hunks = edit["hunks"]
    if line.startswith("*** Move to: "):
        edit["move_to"] = line.partition(": ")[2].strip()
        return True
    if not line and not hunks:
        return True
    if line.startswith("@@") or not hunks:
        anchor = re.sub(_START_OF_A_HUNK, "", line).rstrip() if line.startswith("@@") else ""
        hunks.append({"after": anchor, "lines": [], "at_end": False})
    if line.strip() == "*** End of File":
        hunks[-1]["at_end"] = True
    elif not line.startswith("@@"):
        hunks[-1]["lines"].append(line or " ")
        return line[:1] in " +-"
    return True
