"""The files under the paths that an agent was given, and the names that it knows them by."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence

from ..base.errors import ConfigError, reason_of
from ..base.files import absolute_path, is_inside
from ..config.config import Config
from ..confine.policy import hidden_by_name
from ..core.scope import check_cancelled
from .readers.formats import Reading, document_bytes, read_document
from .sections import Document, UnreadableDocument

_NO_DOCUMENTS_IN = ("node_modules", "__pycache__")
_HIDDEN_STARTS = (".", "~$")  # the second is Office's lock file


# A file's path; a stamp that changes when it does; and why it is not to be opened, or "".
# It is a plain tuple, since one is made for every file before each run's first search.
FoundFile = tuple[str, str, str]


class DocumentCollection:
    """With one folder, names are relative to it. With several, each starts with its folder's."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]]) -> None:
        self.roots = list(dict.fromkeys(os.path.realpath(absolute_path(path)) for path in paths))
        if not self.roots:
            raise ConfigError('Name the documents, as in with_documents("~/Documents").')
        for root in self.roots:
            if not os.path.exists(root):
                raise ConfigError(f"There are no documents at {root}. Check the path.")
        names = [os.path.basename(root) for root in self.roots]
        if len(self.roots) == 1 and os.path.isdir(self.roots[0]):
            names = [""]
        elif len(set(names)) < len(names):
            names = self.roots
        self._named_roots = dict(zip(names, self.roots))
        self._hidden: tuple[str | None, list[str]] = None, []  # by the setting, until the next look

    def files(self) -> dict[str, FoundFile]:
        """Return each file by its name."""
        self._hidden = None, []
        found: dict[str, FoundFile] = {}
        for name, root in self._named_roots.items():
            if os.path.isdir(root):
                found.update(self._files_in(root, f"{name}/" if name else ""))
            else:
                found[name] = found_file(root)
        return found

    def _files_in(self, folder: str, prefix: str) -> Iterator[tuple[str, FoundFile]]:
        check_cancelled()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            yield prefix or "./", (folder, "", reason_of(error))
            return
        for entry in entries:
            name = prefix + entry.name
            if entry.name.startswith(_HIDDEN_STARTS) or entry.name in _NO_DOCUMENTS_IN:
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from self._files_in(entry.path, name + "/")
            elif not entry.is_symlink():
                yield name, found_file(entry.path)
            elif not self._holds(os.path.realpath(entry.path)):  # else it is found by its own name
                yield name, (entry.path, "", "it is a link that leads elsewhere")

    def read(self, path: str, config: Config, encoding: str = "") -> Document:
        """Raises OSError, or UnreadableDocument, also for a file that the model must not see."""
        is_found = path not in self.roots  # else the user has named this very file
        if is_found and any(is_inside(path, place) for place in self._hidden_places(config)):
            raise UnreadableDocument("it is hidden from the model, as by confine.hidden")
        data = document_bytes(path, config)
        return read_document(data, Reading(path, config, encoding, is_found))

    def _hidden_places(self, config: Config) -> list[str]:
        """Return what is hidden from commands too, unless the user has named a folder in it."""
        if self._hidden[0] != config.text("confine.hidden"):
            places = [place for root in self.roots for place in hidden_by_name(config, root)]
            wanted = [x for x in places if not any(is_inside(root, x) for root in self.roots)]
            self._hidden = config.text("confine.hidden"), wanted
        return self._hidden[1]

    def _holds(self, real_path: str) -> bool:
        for root in self.roots:
            parts = real_path[len(root) :].split(os.sep)
            is_hidden = any(part.startswith(_HIDDEN_STARTS) for part in parts)
            if is_inside(real_path, root) and not is_hidden:
                return True
        return False

    def path_of(self, given: str) -> str:
        """Return a document's real path. Raises ValueError if the name leads to none."""
        import unicodedata

        # An accent may be spelt in two ways, which look the same.
        spellings = [given, *(unicodedata.normalize(form, given) for form in ("NFD", "NFC"))]
        for name, (start, root) in itertools.product(spellings, self._named_roots.items()):
            if start and not f"{name}/".startswith(f"{start}/"):
                continue
            within = name[len(start) + 1 :] if start else name
            path = os.path.realpath(os.path.join(root, within))
            if self._holds(path) and os.path.isfile(path) and os.path.realpath(path) == path:
                return path
        raise ValueError("there is no such document; give a name that search_documents has shown")


def found_file(path: str) -> FoundFile:
    try:
        facts = os.stat(path)
    except OSError as error:
        return (path, "", reason_of(error))
    return (path, f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}", "")
