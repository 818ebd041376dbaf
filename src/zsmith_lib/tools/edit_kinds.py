"""The kinds of edit that a call can ask for, and what each does to a file's content.

An edit is a dict with a `path`, and either `old_string` and `new_string`, or the whole `content`,
or `delete`, or a patch's `hunks`. A patch may add `is_new` or `move_to`.
"""

from __future__ import annotations

import os

from ..base.errors import ToolError
from ..base.jsondata import Json
from ..base.text import is_mostly_crlf
from .hunks import with_hunks
from .patches import edits_in_patch
from .textfiles import editable_text, encoded_text, replace_text


def edits_in_arguments(arguments: Json) -> list[Json]:
    """Return a call's edits, each with its path, in whichever form it gives them."""
    if "patch" in arguments:
        return _patch_edits_within(arguments.get("cwd", ""), arguments["patch"])
    path = arguments.get("path", "")
    texts = [arguments.get("old_string"), arguments.get("new_string")]
    edits = arguments.get("edits")
    content = arguments.get("content")
    delete = arguments.get("delete")
    # Some models fill every parameter, the unused ones with empty values.
    if sum(map(bool, [edits, any(texts), content, delete])) > 1:
        raise ToolError("Give one of these: old_string and new_string, edits, content, or delete.")
    if delete:
        return [{"path": path, "delete": True}]
    if edits:
        shared = {"replace_all": arguments.get("replace_all", False)}
        return [{**shared, **edit, "path": edit.get("path") or path} for edit in edits]
    empties_the_file = content == "" and None in texts
    if content or empties_the_file:
        return [{"path": path, "content": content}]
    if None in texts:
        raise ToolError("Give either old_string and new_string, or edits.")
    return [{**arguments, "path": path}]


def _patch_edits_within(folder: str, patch: str) -> list[Json]:
    """Return a patch's edits, with their paths taken as relative to a folder."""
    edits = edits_in_patch(patch)
    for edit in edits:
        edit["path"] = os.path.join(folder, edit["path"])
        if "move_to" in edit:
            edit["move_to"] = os.path.join(folder, edit["move_to"])
    return edits


def content_after_edit(data: bytes | None, edit: Json, encoding: str) -> tuple[bytes | None, int]:
    """Return a file's content after one edit, and the number of replacements made.

    None stands for no file. Raises ValueError if the edit does not fit.
    """
    if "old_string" in edit:
        return _content_after_replacing(data, edit, encoding)
    if edit.get("is_new") and data is not None:
        raise ValueError("it exists already; update it, or delete it first")
    if "content" in edit:
        replacements = 0 if data is None else 1
        return _in_the_form_of(data or b"", edit["content"], encoding), replacements
    if data is None:
        raise ValueError("there is no such file")
    if "delete" in edit:
        return None, 0
    if not edit["hunks"]:
        return data, 0
    text = with_hunks(editable_text(data, encoding), edit["hunks"])
    return encoded_text(text, encoding), len(edit["hunks"])


def _content_after_replacing(data: bytes | None, edit: Json, encoding: str) -> tuple[bytes, int]:
    old = edit["old_string"]
    new = edit["new_string"]
    if not data and not old:
        replacements = 0 if data is None else 1  # filling an empty file counts, creating one not
        return encoded_text(new, encoding), replacements
    if data is None:
        raise ValueError("there is no such file; to create it, leave old_string empty")
    return replace_text(data, old, new, edit.get("replace_all", False), encoding)


def _in_the_form_of(data: bytes, text: str, encoding: str) -> bytes:
    """Encode a new text with the line ends and the byte order mark of the file that it replaces."""
    old = editable_text(data, encoding) if data else ""
    if is_mostly_crlf(old):
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    if old.startswith("\ufeff"):
        text = "\ufeff" + text.removeprefix("\ufeff")
    return encoded_text(text, encoding)
