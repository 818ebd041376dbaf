"""The documents that were given with --documents, as the page may show them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence

from zsmith import (
    CSV_ENDINGS,
    HOOK_FIELDS,
    WORKBOOK_ENDINGS,
    Conversation,
    Document,
    DocumentCollection,
    DocumentIndex,
    ExtractionSources,
    Hooks,
    Json,
    SourceItem,
    document_bytes,
    documents_of,
    file_ending,
    found_file,
    is_inside,
    reason_of,
    well_formed,
)

from ..exchange import Refusal

_SHEET_ENDINGS = (*CSV_ENDINGS, *WORKBOOK_ENDINGS)


class Library:
    """Lists and reads the served documents, by the names that the agent's tools give them.

    It shows no file outside its paths, nor one that the model may not read, such as settings.

    Args:
        conversation: Its agent has these documents, and maybe others.
        paths: The folders and files.

    Attributes:
        shows_originals: False if a hook may withhold a part of a document from the model. Then
            neither files nor the rows of sheets are shown, which would give that away.
    """

    def __init__(self, conversation: Conversation, paths: Sequence[str]) -> None:
        definition = conversation.definition
        collection = documents_of(definition.tools)
        assert collection
        self.roots = DocumentCollection(paths).roots
        self._collection = collection
        self._config = definition.config
        with conversation.scope(takes_turn=False) as scope:
            hooks = Hooks(definition.hooks, scope)
            self.shows_originals = not any(hooks.of(event) for event in HOOK_FIELDS)

    def choices(self) -> list[Json]:
        """List what a table can be made of: all the files, each folder, and each sheet's rows."""
        names = [item.name for item in self._files()]
        counts = {"": len(names)}
        for name in names:
            for folder in _folders_of(name):
                counts[folder] = counts.get(folder, 0) + 1
        folders = [{"name": folder, "files": count} for folder, count in counts.items()]
        if not self.shows_originals:
            return folders
        sheets: list[Json] = [{"name": name, "files": None} for name in names if _is_sheet(name)]
        return folders + sheets

    def items(self, choice: str) -> list[SourceItem]:
        """Return the sources of one of the `choices`."""
        if not choice or choice.endswith("/"):
            return [item for item in self._files() if item.name.startswith(choice)]
        path, _ = self._read(choice)
        if not _is_sheet(choice):
            raise Refusal(400, f"{choice} is neither a folder nor a sheet. Choose one of those.")
        rows = ExtractionSources(path, [], self._config)
        # A row's name starts with its file's path, which the page must not show.
        return [row._replace(name=choice + row.name.removeprefix(path)) for row in rows]

    def _files(self) -> Iterator[SourceItem]:
        for name, (path, _, problem) in sorted(self._collection.files().items()):
            if root := self._root_of(path):
                yield SourceItem(well_formed(name), path, root, problem=problem)

    def _root_of(self, path: str) -> str:
        """Return the served folder or file that holds a path, or "" if none does."""
        for root in self.roots:
            if is_inside(path, root):
                return root
        return ""

    def document(self, name: str) -> Document:
        """Return a document as zsmith reads it."""
        _, document = self._read(name)
        return document

    def original(self, name: str) -> bytes:
        """Return the bytes of a document's file."""
        path, _ = self._read(name)
        return document_bytes(path, self._config)

    def _read(self, name: str) -> tuple[str, Document]:
        """Return a document's path and content, from the index if that is up to date."""
        path = ""
        with contextlib.suppress(ValueError):
            path = self._collection.path_of(name)
        if not (self.shows_originals and self._root_of(path)):
            raise Refusal(404, f"{name:.200} is not among the documents that are served.")
        _, stamp, _ = found_file(path)
        try:
            stored = DocumentIndex(self._collection, self._config).stored_document(name, stamp)
            document = stored or self._collection.read(path, self._config)
        except (OSError, ValueError) as error:
            raise Refusal(404, f"Cannot read {name:.200}: {reason_of(error)}.") from None
        return path, document

    @property
    def title(self) -> str:
        return ", ".join(well_formed(os.path.basename(root)) for root in self.roots)


def _is_sheet(name: str) -> bool:
    return file_ending(name) in _SHEET_ENDINGS


def _folders_of(name: str) -> Iterator[str]:
    """Yield "a/" and "a/b/" for "a/b/c.pdf"."""
    for index, character in enumerate(name):
        if character == "/":
            yield name[: index + 1]
