"""What becomes of one source's rows, given what was written, what is there now and what is new."""

from __future__ import annotations

from typing import NamedTuple

from zsmith import Json

from .files import TableFile, is_blank
from .layout import CHECK, SOURCE


class Entry(NamedTuple):
    """What zsmith has made of one source.

    Attributes:
        key: Stays the same when a row moves in its sheet, or a file is named in another way.
        label: What the column `source` says.
        origin: The key of the sheet or the folder that it is in.
        is_row: Whether it is a sheet's row, and not a file.
        content: A digest of what the model has read, or "" once the source is known to be gone.
        rows: As they are written.
        evidence: A row for each value. A failed source has none.
        is_corrected: Whether the user has changed its rows, which are then theirs for good.
    """

    key: str
    label: str
    origin: str
    is_row: bool
    content: str
    rows: list[Json]
    evidence: list[list[object]]
    is_corrected: bool = False


def has_been_changed(written: Entry, found: list[Json], file: TableFile) -> bool:
    """Say whether the user has changed what we wrote. A column that is gone does not count."""
    if written.is_corrected or len(written.rows) != len(found):
        return True
    return not all(
        file.means_the_same(cell, theirs.get(column))
        for ours, theirs in zip(written.rows, found)
        for column, cell in ours.items()
        if column in file.columns
    )


def own_columns(written: Entry, found: list[Json]) -> set[str]:
    """Return the columns that the user has added, and has filled for this source."""
    filled = {column for row in found for column, cell in row.items() if not is_blank(cell)}
    return filled - written.rows[0].keys()


def merged(written: Entry, found: list[Json], new: Entry) -> tuple[Entry, list[Json]]:
    """Return the entry to remember and the rows to write. `written` knows if it was corrected."""
    if not new.evidence and written.evidence and new.content == written.content:
        new = _despite_failure(written, new)
    own = own_columns(written, found)
    notes_would_move = bool(own) and max(len(found), len(new.rows)) > 1
    if written.is_corrected or not own.isdisjoint(new.rows[0]):
        return _with_new_columns(written._replace(is_corrected=True), found, new)
    if notes_would_move and new.rows != relabelled(written, new.label).rows:
        return _with_new_columns(written._replace(is_corrected=True), found, new)
    if len(found) != len(new.rows):
        return new, new.rows
    rows = [
        {**theirs, **{x: cell for x, cell in ours.items() if x not in old or cell != old[x]}}
        for old, theirs, ours in zip(written.rows, found, new.rows)
    ]
    known = [{**old, **ours} for old, ours in zip(written.rows, new.rows)]  # with former fields
    return new._replace(rows=known), rows


def _despite_failure(written: Entry, failed: Entry) -> Entry:
    """Keep the values of a source that is unchanged. If that leaves a gap, say that it failed."""
    kept = relabelled(written, failed.label)._replace(key=failed.key)
    gaps = {x: cell for x, cell in failed.rows[0].items() if x not in written.rows[0]}
    if not gaps:
        return kept
    return kept._replace(rows=[{**row, **gaps, CHECK: failed.rows[0][CHECK]} for row in kept.rows])


def with_check(rows: list[Json], remark: str) -> list[Json]:
    return [{**row, CHECK: ", ".join(filter(None, [row.get(CHECK), remark]))} for row in rows]


def relabelled(entry: Entry, label: str) -> Entry:
    return entry._replace(label=label, rows=[{**row, SOURCE: label} for row in entry.rows])


def _with_new_columns(written: Entry, found: list[Json], new: Entry) -> tuple[Entry, list[Json]]:
    """Keep the user's rows, and fill only the empty cells of columns that they did not have."""
    added = [column for column in new.rows[0] if column not in written.rows[0] and new.evidence]
    if len(found) != len(new.rows):  # then only what holds for the whole source has its place
        added = [x for x in added if all(row[x] == new.rows[0][x] for row in new.rows)]
    rows = []
    for index, theirs in enumerate(found):
        ours = new.rows[min(index, len(new.rows) - 1)]
        filled = {column: ours[column] for column in added if is_blank(theirs.get(column))}
        row = {**theirs, **filled, SOURCE: new.label}
        if flagged := [column for column in ours[CHECK].split(", ") if column in filled]:
            [row] = with_check([row], ", ".join(flagged))
        rows.append(row)
    known = [{**row, **dict.fromkeys(added)} for row in written.rows]
    evidence = [each for each in new.evidence if each[0] in added]
    entry = written._replace(key=new.key, rows=known, evidence=written.evidence + evidence)
    return relabelled(entry, new.label), rows
