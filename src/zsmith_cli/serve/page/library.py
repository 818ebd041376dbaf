"""The documents that were given with --documents, as the page may show them."""

from __future__ import annotations

import os
from collections.abc import Iterator

from zsmith import (
    CSV_ENDINGS,
    WORKBOOK_ENDINGS,
    Config,
    Document,
    DocumentCollection,
    DocumentIndex,
    ExtractionSources,
    Json,
    SourceItem,
    document_bytes,
    file_ending,
    found_file,
    is_inside,
    reason_of,
    well_formed,
)

from ..exchange import Refusal

_SHEET_ENDINGS = (*CSV_ENDINGS, *WORKBOOK_ENDINGS)


class Library:
    """Knows files by the names that the agent's tools give them, and no file outside its paths.

    A file that the model may not read, such as one with settings, is not shown either.
    """

    def __init__(self, collection: DocumentCollection, config: Config) -> None:
        self.collection = collection
        self._config = config

    def choices(self) -> list[Json]:
        """List what a table can be made of: all the files, each folder, and each sheet's rows."""
        names = sorted(map(well_formed, self.collection.files()))
        counts = {"": len(names)}
        for name in names:
            for folder in _folders_of(name):
                counts[folder] = counts.get(folder, 0) + 1
        folders = [{"name": folder, "files": count} for folder, count in counts.items()]
        sheets = [{"name": name, "files": None} for name in names if _is_sheet(name)]
        return folders + sheets

    def items(self, choice: str) -> list[SourceItem]:
        """Return the sources of one of the `choices`."""
        if not choice or choice.endswith("/"):
            return [item for item in self._files() if item.name.startswith(choice)]
        path, _ = self._read(choice)
        if not _is_sheet(choice):
            raise Refusal(400, f"{choice} is neither a folder nor a sheet. Choose one of those.")
        rows = ExtractionSources(path, [], self._config)
        return [row._replace(name=choice + row.name.removeprefix(path)) for row in rows]

    def _files(self) -> Iterator[SourceItem]:
        for name, (path, _, problem) in sorted(self.collection.files().items()):
            root = next(root for root in self.collection.roots if is_inside(path, root))
            yield SourceItem(well_formed(name), path, root, problem=problem)

    def document(self, name: str) -> Document:
        _, document = self._read(name)
        return document

    def original(self, name: str) -> bytes:
        path, _ = self._read(name)
        return document_bytes(path, self._config)

    def _read(self, name: str) -> tuple[str, Document]:
        try:
            path = self.collection.path_of(name)
        except ValueError:
            raise Refusal(404, f"{name:.200} is not among the documents.") from None
        _, stamp, _ = found_file(path)
        try:
            stored = DocumentIndex(self.collection, self._config).stored_document(name, stamp)
            return path, stored or self.collection.read(path, self._config)
        except (OSError, ValueError) as error:
            raise Refusal(404, f"Cannot read {name:.200}: {reason_of(error)}.") from None

    @property
    def title(self) -> str:
        return ", ".join(well_formed(os.path.basename(root)) for root in self.collection.roots)


def _is_sheet(name: str) -> bool:
    return file_ending(name) in _SHEET_ENDINGS


def _folders_of(name: str) -> Iterator[str]:
    """Yield "a/" and "a/b/" for "a/b/c.pdf"."""
    for index, character in enumerate(name):
        if character == "/":
            yield name[: index + 1]
