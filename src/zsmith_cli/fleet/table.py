"""The sessions as a table."""

from __future__ import annotations

import time

from zsmith import Json, one_line

from ..terminal.columns import aligned
from .loops import TIME_UNITS

APPROVAL = "needs approval"
FAILED = "turn failed"
WORKTREE_HEADINGS = ("BRANCH", "CHANGES")  # shown only if a session has one
HEADINGS = ("ID", "STATE", "HARNESS", "IDLE", *WORKTREE_HEADINGS, "TITLE")
LONGEST_TITLE = 120


def state_of(session: Json) -> str:
    """Return a session's state in the words that the user sees."""
    if session["approval"]:
        return APPROVAL
    has_failed = session.get("error", "") not in ("", "Stopped.")
    if session["state"] == "awaiting_input" and has_failed:
        return FAILED
    return str(session["state"]).replace("_", " ")


def table(sessions: list[Json]) -> list[str]:
    """Return a line of headings, and a line for each session."""
    rows = [_cells(session) for session in sessions]
    headings = list(HEADINGS)
    for heading in WORKTREE_HEADINGS:
        if not any(row[heading] for row in rows):
            headings.remove(heading)
    lines = [headings]
    for row in rows:
        lines.append([row[heading] for heading in headings])
    return aligned(lines)


def _cells(session: Json) -> dict[str, str]:
    """Return a session's cells by their headings."""
    return {
        "ID": session["id"],
        "STATE": state_of(session),
        "HARNESS": session["harness"],
        "IDLE": _short_duration(time.time() - session["updated"]),
        "BRANCH": session["worktree"]["branch"] if session["worktree"] else "",
        "CHANGES": session.get("changes", ""),
        "TITLE": _title(session),
    }


def _short_duration(seconds: float) -> str:
    """Return a duration in the largest unit that it fills, as in `3h`."""
    for unit, size in TIME_UNITS.items():
        if seconds >= size:
            return f"{seconds // size:.0f}{unit}"
    return "0s"


def _title(session: Json) -> str:
    """Return a session's marks and title, with the call that it waits on or else its error."""
    words = []
    if session["pinned"]:
        words.append("*")
    if session["group"]:
        words.append(f"[{session['group']}]")
    if session["parent"]:
        words.append(f"(of {session['parent']})")
    words.append(session["title"] or session["cwd"])
    title = " ".join(words)
    call = ""
    if session["approval"]:
        call, _, _diff = session["approval"]["text"].partition("\n--- ")
    detail = call or session.get("error")
    if detail:
        title += f": {detail}"
    return one_line(title, LONGEST_TITLE)
