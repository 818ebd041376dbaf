"""Reading the patch format that OpenAI's models are trained on, as a list of edits."""

from __future__ import annotations

import re

from ..base.errors import ToolError
from ..base.jsondata import Json

_PATCH_HEADER = r"\*\*\* (Add|Delete|Update) File: (.+)"
_START_OF_A_HUNK = r"^@@( -\d+(,\d+)? \+\d+(,\d+)? @@)? ?"  # maybe with a unified diff's numbers
_END_OF_A_FILES_PART = r"\*\*\* (?!End of File)"  # the next header, or the patch's end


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
        elif number in gaps:
            continue
        elif not edits or not _take_patch_line(edits[-1], line):
            raise ToolError(f"Line {number} of the patch is not understood: {line!r:.80}")
    if not edits:
        raise ToolError('The patch names no file. Start one with "*** Update File: PATH".')
    return edits


def _gaps_before_headers(lines: list[str]) -> set[int]:
    """Return the numbers of the empty lines that only separate one file from the next."""
    gaps = set()
    empty: list[int] = []  # the numbers of those just above
    for number, line in enumerate(lines, 1):
        if not line:
            empty.append(number)
            continue
        if re.match(_END_OF_A_FILES_PART, line):
            gaps.update(empty)
        empty = []
    return gaps


def _opened_edit(action: str, path: str) -> Json:
    """Return the edit that a header starts. The lines after the header fill it."""
    if action == "Add":
        return {"path": path, "content": "", "is_new": True}
    if action == "Delete":
        return {"path": path, "delete": True}
    return {"path": path, "hunks": []}


def _take_patch_line(edit: Json, line: str) -> bool:
    """Add a line to its file's edit, and say whether it can stand there."""
    mark = line[:1]
    if "content" in edit and mark in ("+", ""):
        edit["content"] += line[1:] + "\n"
        return True
    if "hunks" not in edit:
        return not line.strip()
    hunks = edit["hunks"]
    if line.startswith("*** Move to: "):
        edit["move_to"] = line.removeprefix("*** Move to: ").strip()
        return True
    if line.startswith("@@"):
        anchor = re.sub(_START_OF_A_HUNK, "", line).rstrip()
        hunks.append({"after": anchor, "lines": [], "at_end": False})
        return True
    if not hunks:  # the first one needs no `@@` line
        if not line:
            return True
        hunks.append({"after": "", "lines": [], "at_end": False})
    if line.strip() == "*** End of File":
        hunks[-1]["at_end"] = True
        return True
    hunks[-1]["lines"].append(line or " ")
    return mark in ("", " ", "+", "-")
