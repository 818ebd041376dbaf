"""What is extracted from: files, the files in folders, and the rows of sheets."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..base.errors import ConfigError, reason_of
from ..base.files import absolute_path, file_digest
from ..base.jsondata import Json, dump_json
from ..base.records import Record
from ..base.text import did_you_mean, listed, text_digest, well_formed
from ..config.config import Config
from ..core.plain import plain_value
from ..documents.collection import DocumentCollection
from ..documents.records import (
    CSV_ENDINGS,
    JSON_ENDINGS,
    WORKBOOK_ENDINGS,
    file_ending,
    heading_like,
    record_tables,
)
from ..documents.sections import Document, Section, UnreadableDocument, joined_places
from ..system.console import CONSOLE

_ENDINGS_OF_ROWS = (*CSV_ENDINGS, *JSON_ENDINGS, *WORKBOOK_ENDINGS)


class SourceItem(Record):
    """One file, or one row.

    Attributes:
        name: As the user knows it, such as "invoices/a.pdf" or "tickets.csv, row 2".
        path: The file's real path, or "" for a row that was given in Python.
        root: For a whole file, the folder or the file that the user has named.
        row: For a row, all its cells.
        shown: For a row, the cells that the model reads.
        problem: Why it cannot be read, if that is known already.
        link: For a file that the user has named, that path. Its ending tells the format.
    """

    name: str
    path: str = ""
    root: str = ""
    row: Mapping[str, Any] = {}
    shown: Mapping[str, Any] = {}
    problem: str = ""
    link: str = ""

    def document(self, config: Config) -> Document:
        """Read the file, or make a section of each shown cell. Raises UnreadableDocument."""
        if self.problem:
            raise UnreadableDocument(self.problem)
        if self.root:
            try:
                return DocumentCollection([self.link or self.root]).read(self.path, config)
            except (OSError, ConfigError) as error:
                raise UnreadableDocument(reason_of(error)) from None
        sections = []
        for heading, cell in self.shown.items():
            text = _cell_as_text(cell)
            if text.strip():
                sections.append(Section(heading, text))
        return Document(sections)

    def digest(self) -> str:
        """Return a digest of what the model would read, or "" if that cannot be had."""
        if self.problem:
            return ""
        if not self.root:
            return text_digest(ascii(list(self.shown.items())))
        try:
            return file_digest(self.path) + ascii(file_ending(self.path))
        except OSError:
            return ""


def _cell_as_text(cell: Any) -> str:
    if cell is None or cell != cell:  # pandas has NaN for an empty cell
        return ""
    return well_formed(cell) if isinstance(cell, str) else dump_json(cell)


class ExtractionSources:
    """Yields the items of some sources, without keeping them in memory.

    Raises ConfigError at once for a wrong path or column.

    Args:
        sources: Paths and rows, or one of those.
        columns: Those of a row that the model reads. Without any, it reads all.
        config: Says how files are read.
        as_documents: Whether a sheet that is named is one document, as it is in a folder.
        is_excluded: Gets the real path of a file in a folder, and says whether to pass it over.

    Attributes:
        total: How many items there are, unless the sources can be gone through only once.
        headings: The keys are the headings of all rows, in their order, if `total` is known.
    """

    def __init__(
        self,
        sources: Any,
        columns: Sequence[str],
        config: Config,
        as_documents: bool = False,
        is_excluded: Callable[[str], bool] = lambda path: False,
    ) -> None:
        if isinstance(sources, (str, os.PathLike, Mapping)):
            sources = [sources]
        if not isinstance(sources, Iterable) or hasattr(sources, "iloc"):
            raise ConfigError('Give paths, or rows as dicts, as from frame.to_dict("records").')
        self._sources = sources
        self._columns = columns
        self._config = config
        self._as_documents = as_documents
        self._is_excluded = is_excluded
        self._problems: dict[str, str] = {}  # by the path of each sheet that has been checked
        self.total: int | None = None
        self.headings: dict[str, None] = {}
        if not isinstance(sources, Iterator):
            self.total = 0
            for item in self:
                self.total += 1
                self.headings.update(dict.fromkeys(item.row))

    def __iter__(self) -> Iterator[SourceItem]:
        seen: set[str] = set()  # the paths of files, so that none is read twice
        for number, source in enumerate(self._sources, 1):
            if isinstance(source, Mapping):
                yield self.row_item(f"row {number}", plain_value(source))
            elif isinstance(source, (str, os.PathLike)):
                yield from self._items_at(os.fspath(source), seen)
            else:
                raise ConfigError(f"A source is a path or a dict, not {type(source).__name__}.")

    def _items_at(self, given: str, seen: set[str]) -> Iterator[SourceItem]:
        """Yield the files of a folder, the rows of a sheet, or else the one file."""
        root = _existing_source_path(given)
        if os.path.isdir(root):
            files = self._files_in(given, root)
        else:
            files = [SourceItem(well_formed(given), root, root, link=absolute_path(given))]
        gives_rows = file_ending(given) in _ENDINGS_OF_ROWS and not self._as_documents
        for file in files:
            if file.path in seen:
                continue
            seen.add(file.path)
            if gives_rows and file.path == root:
                yield from self._rows_of(file)
            else:
                yield file

    def _files_in(self, given: str, root: str) -> list[SourceItem]:
        files = []
        found = DocumentCollection([root]).files()
        for name in sorted(found):
            path, _, problem = found[name]
            if not self._is_excluded(path):
                shown_name = well_formed(os.path.join(given, name))
                files.append(SourceItem(shown_name, path, root, problem=problem))
        return files

    def _rows_of(self, file: SourceItem) -> Iterator[SourceItem]:
        """Yield the rows of a sheet, or one failed item if it cannot be read to its end.

        So a part of a sheet never passes for the whole.
        """
        if file.path not in self._problems:
            self._problems[file.path] = ""
            try:
                for _ in self._read_rows(file, warns=True):
                    pass
            except (OSError, UnreadableDocument) as error:
                self._problems[file.path] = reason_of(error)
        if problem := self._problems[file.path]:
            yield file._replace(problem=problem)
            return
        try:
            yield from self._read_rows(file, warns=False)
        except (OSError, UnreadableDocument) as error:
            yield file._replace(problem=reason_of(error))

    def _read_rows(self, file: SourceItem, warns: bool) -> Iterator[SourceItem]:
        """Yield the rows of each table with the wanted columns. Raises ConfigError if none has."""
        headings: dict[str, None] = {}  # an ordered set
        passed_over = []
        has_columns = False
        for table in record_tables(file.link, self._config, self._columns):
            if table.headings:
                if self._lacking(table.headings):
                    headings.update(dict.fromkeys(table.headings))
                    passed_over.append(table.name)
                    continue
                has_columns = True
            for record in table.records:
                row = record.values if isinstance(record.values, dict) else {"text": record.values}
                headings.update(dict.fromkeys(row))
                has_columns = has_columns or not self._lacking(row)
                name = joined_places(file.name, record.place)
                yield SourceItem(name, file.path, row=row, shown=self._shown_cells(row))
        if headings and not has_columns:
            raise _missing_column(file.name, self._lacking(headings) or self._columns[0], headings)
        if passed_over and warns:
            CONSOLE.warn(f"Not read in {file.name}, for lack of the column: {listed(passed_over)}.")

    def row_item(self, name: str, row: Json) -> SourceItem:
        """Make the item for one row. Raises ConfigError if it lacks a wanted column."""
        if lacking := self._lacking(row):
            raise _missing_column(name, lacking, row)
        return SourceItem(name, row=row, shown=self._shown_cells(row))

    def _lacking(self, headings: Collection[str]) -> str:
        """Return the first wanted column that is not among some headings, or ""."""
        for name in self._columns:
            if not heading_like(name, headings):
                return name
        return ""

    def _shown_cells(self, row: Json) -> Json:
        if not self._columns:
            return row
        cells = {}
        for name in self._columns:
            heading = heading_like(name, row) or name
            cells[name] = row.get(heading)
        return cells


def _existing_source_path(given: str) -> str:
    """Return the real path of a file or a folder. Raises ConfigError if there is none."""
    if given and "\0" not in given:
        path = os.path.realpath(absolute_path(given))
        if os.path.exists(path):
            return path
    message = f"There is no file or folder {given!r:.80}. Check the path."
    is_prose = " " in given and file_ending(given) in ("", ".")
    if is_prose:
        message += ' In Python, give a text as a row: {"text": ...}.'
    raise ConfigError(message)


def _missing_column(where: str, name: str, headings: Collection[str]) -> ConfigError:
    advice = " Name each column by itself." if "," in name else did_you_mean(name, headings)
    return ConfigError(
        f"There is no column {name!r} in {where}.{advice} It has {', '.join(headings):.300}."
    )
