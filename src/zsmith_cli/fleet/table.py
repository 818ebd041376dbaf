"""The sessions as a table."""

from __future__ import annotations

import time

from zsmith import Json, one_line, printable

APPROVAL = "needs approval"


def state_of(session: Json) -> str:
    return APPROVAL if session["approval"] else str(session["state"]).replace("_", " ")


def table(sessions: list[Json]) -> list[str]:
    rows = [("ID", "STATE", "HARNESS", "IDLE", "TITLE"), *map(_cells, sessions)]
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    return [printable("  ".join(map(str.ljust, row, [*widths, 0]))).rstrip() for row in rows]


def _cells(session: Json) -> tuple[str, str, str, str, str]:
    seconds = max(time.time() - session["updated"], 0)
    units = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
    idle = next((f"{seconds // size:.0f}{unit}" for size, unit in units if seconds >= size), "0s")
    return session["id"], state_of(session), session["harness"], idle, _title(session)


def _title(session: Json) -> str:
    marks = {"pinned": "*", "group": "[{}]", "parent": "(of {})"}
    words = [mark.format(session[field]) for field, mark in marks.items() if session[field]]
    title = " ".join([*words, session["title"] or session["cwd"]])
    call = session["approval"] and session["approval"]["text"].partition("\n--- ")[0]  # no diff
    about = call or session.get("error")
    return one_line(f"{title}: {about}" if about else title, 120)
