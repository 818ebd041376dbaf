"""What a model is told of a table: its name, its columns and what to beware of."""

from __future__ import annotations

import collections
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ...base.records import Record
from ...base.text import counted, well_formed

_LONGEST_SQL_NAME = 48
_MOST_DESCRIBED_COLUMNS = 60
# Those of SQLite's keywords that cannot be a bare name.
_SQL_KEYWORDS = """
add all alter and as autoincrement between case cast check collate commit constraint create cross
current_date current_time current_timestamp default deferrable delete distinct drop else escape
except exists false foreign from full group having in index indexed inner insert intersect into is
isnull join left limit natural not nothing notnull null on or order outer primary raise references
returning right select set table then to transaction true union unique update using values when
where with
"""


class ColumnShape(Record):
    """A typed column.

    Attributes:
        kind: "number", "date" or "text".
        remark: Its unit, or some of its values.
        problem: Why it is text although most of it is not, or "".
    """

    name: str
    kind: str
    remark: str = ""
    problem: str = ""


class SheetShape(Record):
    place: str
    name: str  # its own in the workbook
    row_count: int
    columns: Sequence[ColumnShape]
    notes: Sequence[str]  # each a sentence
    doubts: Sequence[str]
    problem: str = ""  # why no query can be trusted

    @classmethod
    def from_json(cls, fields: list[Any]) -> SheetShape:
        shape = cls(*fields)
        return shape._replace(columns=[ColumnShape(*column) for column in shape.columns])


class StoredSheet(Record):
    """A sheet in the index. `table` is its name in a query."""

    number: int
    file: str
    shape: SheetShape
    table: str = ""

    @property
    def description(self) -> str:
        columns = [
            f"{column.name} {column.kind} ({column.remark})".removesuffix(" ()")
            for column in self.shape.columns[:_MOST_DESCRIBED_COLUMNS]
        ]
        if more := len(self.shape.columns) - len(columns):
            columns.append(f"and {more:,} more")
        return f"{self.table}, {counted(self.shape.row_count, 'row')}: {', '.join(columns)}"


def named_sheets(sheets: Iterable[StoredSheet]) -> list[StoredSheet]:
    """Name each table after its file, with its folder and its sheet where it needs those."""
    sheets = list(sheets)
    files = [sheet.file for sheet in sheets]
    with_several = {file for file, following in zip(files, files[1:]) if file == following}
    stems = [os.path.splitext(os.path.basename(file))[0] for file in files]
    counts = collections.Counter(dict(zip(files, stems)).values())
    paths = (os.path.splitext(file)[0] for file in files)
    stems = [stem if counts[stem] == 1 else path for stem, path in zip(stems, paths)]
    titles = [
        f"{stem} {sheet.shape.name}" if sheet.file in with_several else stem
        for stem, sheet in zip(stems, sheets)
    ]
    names = sql_names(titles, "table")
    return [sheet._replace(table=name) for sheet, name in zip(sheets, names)]


def sql_names(titles: Iterable[str], kind: str) -> list[str]:
    """Make titles into names that differ, and that need no quotes."""
    import unicodedata

    keywords = _SQL_KEYWORDS.split()
    taken: dict[str, int] = {}
    for position, title in enumerate(titles, 1):
        words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", well_formed(title)).lower())
        name = "_".join(words)[:_LONGEST_SQL_NAME] or f"{kind}_{position}"
        if name[0].isdigit() or name.startswith("sqlite_"):
            name = f"{kind}_{name}"
        elif name in keywords:
            name += "_"
        unique = name
        while unique in taken:
            taken[name] += 1
            unique = f"{name}_{taken[name]}"
        taken[unique] = 1
    return list(taken)
