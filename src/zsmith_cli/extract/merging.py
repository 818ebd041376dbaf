"""A three-way merge of one source's rows.

Its sides are what zsmith has `written`, what is `found` in the file now, and the `new` result.
"""

from __future__ import annotations

import collections
from typing import NamedTuple

from zsmith import Json, dump_json

from .files import TableFile, is_blank, is_code_as_a_number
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
    for ours, theirs in zip(written.rows, found):
        for column, cell in ours.items():
            if column in file.columns and not file.means_the_same(cell, theirs.get(column)):
                return True
    return False


def users_columns(written: Entry, found: list[Json]) -> set[str]:
    """Return the columns that the user has added, and has filled for this source."""
    filled: set[str] = set()
    for row in found:
        filled.update(column for column, cell in row.items() if not is_blank(cell))
    return filled - written.rows[0].keys()


def merged(written: Entry, found: list[Json], new: Entry) -> tuple[Entry, list[Json]]:
    """Return the entry to remember and the rows to write.

    `written.is_corrected` must already say whether the user has changed the rows.
    """
    has_only_now_failed = written.evidence and not new.evidence
    if has_only_now_failed and new.content == written.content:
        new = _despite_failure(written, new)
    found = _with_codes_restored(written, found)
    if written.is_corrected or _would_disturb_users_columns(written, found, new):
        return _with_new_columns(written._replace(is_corrected=True), found, new)
    if len(found) != len(new.rows):
        return new, new.rows
    rows = []
    remembered = []
    for old, theirs, ours in zip(written.rows, found, new.rows):
        row = dict(theirs)  # an unchanged cell stays as a spreadsheet may have rewritten it
        for column, cell in ours.items():
            if column not in old or cell != old[column]:
                row[column] = cell
        rows.append(row)
        remembered.append({**old, **ours})  # with the columns of former fields
    return new._replace(rows=remembered), rows


def _with_codes_restored(written: Entry, found: list[Json]) -> list[Json]:
    """Return the rows with their codes again, where a spreadsheet has made numbers of them."""
    codes = collections.defaultdict(set)  # by their column
    for row in written.rows:
        for column, cell in row.items():
            if isinstance(cell, str) and cell.isdecimal():
                codes[column].add(cell)
    rows = [dict(row) for row in found]
    for row in rows:
        for column, cell in row.items():
            if not isinstance(cell, str) or cell in codes[column]:
                continue
            meant = [code for code in codes[column] if is_code_as_a_number(code, cell)]
            if len(meant) == 1:
                row[column] = meant[0]
    return rows


def _would_disturb_users_columns(written: Entry, found: list[Json], new: Entry) -> bool:
    """Say whether the new rows would overwrite a user's note, or put it beside another item."""
    columns = users_columns(written, found)
    if not columns:
        return False
    if not columns.isdisjoint(new.rows[0]):
        return True
    has_several_rows = len(found) > 1 or len(new.rows) > 1
    return has_several_rows and new.rows != relabelled(written, new.label).rows


def _despite_failure(written: Entry, failed: Entry) -> Entry:
    """Keep the values of a source that is unchanged. If that leaves a gap, say that it failed."""
    kept = relabelled(written, failed.label)._replace(key=failed.key)
    failed_row = failed.rows[0]
    gaps = {column: cell for column, cell in failed_row.items() if column not in written.rows[0]}
    if not gaps:
        return kept
    return kept._replace(rows=[{**row, **gaps, CHECK: failed_row[CHECK]} for row in kept.rows])


def with_check(row: Json, remark: str) -> Json:
    """Return a row with a remark added to its `check`."""
    check = row.get(CHECK)
    if not check:
        return {**row, CHECK: remark}
    if not isinstance(check, str):  # in JSON Lines, the user may have put any value there
        check = dump_json(check)
    if remark in check.split(", "):
        return row
    return {**row, CHECK: f"{check}, {remark}"}


def relabelled(entry: Entry, label: str) -> Entry:
    return entry._replace(label=label, rows=[{**row, SOURCE: label} for row in entry.rows])


def _with_new_columns(written: Entry, found: list[Json], new: Entry) -> tuple[Entry, list[Json]]:
    """Keep the user's rows, and fill only the empty cells of columns that they did not have."""
    added = _columns_to_fill(written, found, new)
    rows = []
    for index, theirs in enumerate(found):
        ours = _counterpart(theirs, index, new.rows) if added else new.rows[0]
        filled = {column: ours[column] for column in added if is_blank(theirs.get(column))}
        row = {**theirs, **filled, SOURCE: new.label}
        flagged = [column for column in ours[CHECK].split(", ") if column in filled]
        if flagged:
            row = with_check(row, ", ".join(flagged))
        rows.append(row)
    empty_cells = dict.fromkeys(added)
    remembered = [{**row, **empty_cells} for row in written.rows]
    evidence = list(written.evidence)
    for name, *rest in new.evidence:
        if name in added:
            evidence.append([name, *rest])
    entry = written._replace(key=new.key, rows=remembered, evidence=evidence)
    return relabelled(entry, new.label), rows


def _counterpart(theirs: Json, place: int, rows: list[Json]) -> Json:
    """Return the new row that is most like one of the user's, who may have sorted them."""

    def likeness(index: int) -> tuple[int, bool]:
        shared = [column for column, cell in rows[index].items() if theirs.get(column) == cell]
        return len(set(shared) - {CHECK}), index == place

    return rows[max(range(len(rows)), key=likeness)]


def _columns_to_fill(written: Entry, found: list[Json], new: Entry) -> list[str]:
    """Return the columns that only the new result has, as far as they fit the user's rows."""
    if not new.evidence:  # it has failed
        return []
    first_row = new.rows[0]
    added = [column for column in first_row if column not in written.rows[0]]
    if len(found) == len(new.rows):
        return added
    # The rows cannot be paired, so only what holds for the whole source has its place.
    common = []
    for column in added:
        if all(row[column] == first_row[column] for row in new.rows):
            common.append(column)
    return common
