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
    """A typed sheet, without its rows.

    Attributes:
        name: The sheet's own name in its workbook.
        notes: Sentences on which rows count as data.
        doubts: Sentences on why a sum may be wrong.
        problem: Why no query can be trusted, or "".
    """

    place: str
    name: str
    row_count: int
    columns: Sequence[ColumnShape]
    notes: Sequence[str]
    doubts: Sequence[str]
    problem: str = ""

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
        """A line such as "sales, 12 rows: region text ('North', 'South'), net number"."""
        columns = []
        for column in self.shape.columns[:_MOST_DESCRIBED_COLUMNS]:
            remark = f" ({column.remark})" if column.remark else ""
            columns.append(f"{column.name} {column.kind}{remark}")
        more = len(self.shape.columns) - len(columns)
        if more:
            columns.append(f"and {more:,} more")
        return f"{self.table}, {counted(self.shape.row_count, 'row')}: {', '.join(columns)}"


def named_sheets(sheets: Iterable[StoredSheet]) -> list[StoredSheet]:
    """Name each table after its file, with its folder and its sheet where it needs those.

    The sheets of one file must follow each other.
    """
    sheets = list(sheets)
    files = [sheet.file for sheet in sheets]
    with_several_sheets = {file for file, following in zip(files, files[1:]) if file == following}
    stems = {file: os.path.splitext(os.path.basename(file))[0] for file in files}
    files_per_stem = collections.Counter(stems.values())
    titles = []
    for sheet in sheets:
        title = stems[sheet.file]
        if files_per_stem[title] > 1:
            title = os.path.splitext(sheet.file)[0]
        if sheet.file in with_several_sheets:
            title += f" {sheet.shape.name}"
        titles.append(title)
    names = sql_names(titles, "table")
    return [sheet._replace(table=name) for sheet, name in zip(sheets, names)]


def sql_names(titles: Iterable[str], kind: str) -> list[str]:
    """Turn titles into distinct SQL names that need no quotes. `kind` is "table" or "column"."""
    import unicodedata

    keywords = _SQL_KEYWORDS.split()
    taken: dict[str, int] = {}  # each name, with the last number that was tried after it
    for position, title in enumerate(titles, 1):
        normalized = unicodedata.normalize("NFC", well_formed(title)).lower()
        words = re.findall(r"[^\W_]+", normalized)  # runs of letters and digits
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
