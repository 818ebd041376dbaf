"""The files under the paths that an agent was given, and the names that it knows them by."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from ..base.errors import ConfigError, reason_of
from ..base.files import absolute_path, is_inside
from ..base.records import Record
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


class _HiddenPlaces(Record):
    """The paths that are hidden under one value of `confine.hidden`."""

    setting: str
    places: list[str]


class DocumentCollection:
    """Finds, names and reads the documents under some paths.

    With one folder, a document's name is relative to it. With several, it starts with its folder's.
    """

    def __init__(self, paths: Sequence[str | os.PathLike[str]]) -> None:
        real_paths = [os.path.realpath(absolute_path(path)) for path in paths]
        self.roots = list(dict.fromkeys(real_paths))  # each once
        # A link's name tells the format of a file that has no ending, as in a cache.
        self._given_paths: dict[str, str] = {}
        for given, real in zip(paths, real_paths):
            if os.path.isfile(real) and not os.path.splitext(real)[1]:
                self._given_paths[real] = absolute_path(given)
        if not self.roots:
            raise ConfigError('Name the documents, as in with_documents("~/Documents").')
        for root in self.roots:
            if not os.path.exists(root):
                raise ConfigError(f"There are no documents at {root}. Check the path.")
        names = [os.path.basename(self._given_path(root)) for root in self.roots]
        if len(self.roots) == 1 and os.path.isdir(self.roots[0]):
            names = [""]
        elif len(set(names)) < len(names):  # only their whole paths tell them apart
            names = self.roots
        self._named_roots = dict(zip(names, self.roots))
        self._hidden: _HiddenPlaces | None = None  # kept until the files are listed again

    def _given_path(self, real_path: str) -> str:
        return self._given_paths.get(real_path, real_path)

    def files(self) -> dict[str, FoundFile]:
        """Return each file by its name."""
        self._hidden = None
        found: dict[str, FoundFile] = {}
        for name, root in self._named_roots.items():
            if os.path.isdir(root):
                prefix = f"{name}/" if name else ""
                found.update(self._files_in(root, prefix))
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
        """Read a document.

        Raises OSError or UnreadableDocument, the latter also for a file that is hidden from models.
        """
        is_found = path not in self.roots  # else the user has named this very file
        if is_found and any(is_inside(path, place) for place in self._hidden_places(config)):
            raise UnreadableDocument("it is hidden from the model, as by confine.hidden")
        data = document_bytes(path, config)
        return read_document(data, Reading(self._given_path(path), config, encoding, is_found))

    def _hidden_places(self, config: Config) -> list[str]:
        """Return what is hidden from commands too, unless the user has named a folder in it."""
        setting = config.text("confine.hidden")
        known = self._hidden
        if known and known.setting == setting:
            return known.places
        places = []
        for root in self.roots:
            for place in hidden_by_name(config, root):
                if not any(is_inside(named, place) for named in self.roots):
                    places.append(place)
        self._hidden = _HiddenPlaces(setting, places)
        return places

    def _holds(self, real_path: str) -> bool:
        """Say whether a path is under a root, with no hidden file or folder on the way."""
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
        spellings = [given] + [unicodedata.normalize(form, given) for form in ("NFD", "NFC")]
        for name in spellings:
            for root_name, root in self._named_roots.items():
                if not root_name:
                    within = name
                elif f"{name}/".startswith(f"{root_name}/"):
                    within = name[len(root_name) + 1 :]
                else:
                    continue
                path = os.path.realpath(os.path.join(root, within))
                if self._is_document(path):
                    return path
        raise ValueError("there is no such document; give a name that search_documents has shown")

    def _is_document(self, path: str) -> bool:
        """Say whether a resolved path is a file of the collection, with no link left in it."""
        if not self._holds(path) or not os.path.isfile(path):
            return False
        return os.path.realpath(path) == path


def found_file(path: str) -> FoundFile:
    """Return a file's path with its stamp, or with the reason why it has none."""
    try:
        facts = os.stat(path)
    except OSError as error:
        return (path, "", reason_of(error))
    return (path, f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}", "")
