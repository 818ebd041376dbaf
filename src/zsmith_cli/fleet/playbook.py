"""A session's Markdown notes, with their earlier versions."""

from __future__ import annotations

from zsmith import Json

from .records import store, stored
from .wire import FleetError

MOST_REVISIONS, LONGEST_PLAYBOOK = 50, 100_000


def read_playbook(path: str) -> Json:
    return stored(path, "playbook") or {"markdown": "", "version": 0, "revisions": []}


def edit_playbook(path: str, edits: list[Json], note: str) -> int:
    """All of the edits, or none. Returns the new version."""
    book = read_playbook(path)
    text = book["markdown"]
    for number, edit in enumerate(edits, 1):
        old, new = edit["old_string"], edit["new_string"]
        if old and (found := text.count(old)) != 1 and not (found and edit.get("replace_all")):
            raise FleetError(
                f"The text of edit {number} occurs {found} times. Nothing was changed."
            )
        if len(text) + len(new) * (text.count(old) if old else 1) > LONGEST_PLAYBOOK:
            raise FleetError("A playbook may have 100,000 characters. Nothing was changed.")
        gap = "\n" if text and not text.endswith("\n") else ""
        text = text.replace(old, new) if old else text + gap + new
    earlier = {key: book.get(key) for key in ("markdown", "version", "note")}
    revisions = [*book["revisions"], earlier][-MOST_REVISIONS:]
    version: int = book["version"] + 1
    store(path, "playbook", dict(markdown=text, version=version, note=note, revisions=revisions))
    return version
