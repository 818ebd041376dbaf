"""The forged tools of a folder: `tools/<name>.py`, each with its `<name>.meta.json`."""

from __future__ import annotations

import contextlib
import json
import os
import re

from ..base.errors import MALFORMED, ConfigError, ToolError
from ..base.files import folder_lock, names_in, read_config_file
from ..base.jsondata import Json, parse_json, well_formed_json
from ..base.records import Record
from ..base.text import text_digest
from ..config.home import home_path
from ..system.console import CONSOLE
from ..tools.changes import FileChange, apply_changes

_META_ENDING = ".meta.json"
_FORGED_FILE_NAME = r"([A-Za-z_][A-Za-z0-9_-]{0,59})(\.py)?"  # `word_count` or `word_count.py`


class ForgedScript(Record):
    """A forged tool's code and metadata.

    `meta` has `description` and `args`, and may have `network`, `display` and `test`.
    """

    name: str
    code: str
    meta: Json

    @property
    def file(self) -> str:
        return self.name + ".py"

    @property
    def is_forges_own(self) -> bool:
        """Whether it is as forge made it. One that a person wrote, changed or pinned is not."""
        return self.meta.get("forged") == text_digest(self.code) and not self.meta.get("pinned")

    @property
    def usage(self) -> str:
        """The description and the numbered arguments, as a model reads them."""
        numbered = [f"{number}. {text}" for number, text in enumerate(self.meta["args"], 1)]
        arguments = "; ".join(numbered) or "none"
        return f"{self.meta['description']} Arguments: {arguments}"


def forged_name(given: str) -> str:
    """Return a tool's name without its ending. It can name no other place than `tools/`."""
    name = re.fullmatch(_FORGED_FILE_NAME, given.strip())
    if not name:
        raise ToolError(f"{given!r:.80} is no tool's name. Use snake_case, a letter first.")
    return name[1]


def own_path(folder: str, *parts: str) -> str:
    """Return a path in forge's folders. Raises ConfigError if one of `parts` is a link.

    A link, which a clone may bring, could lead anywhere.
    """
    path = folder
    for part in parts:
        path = os.path.join(path, part)
        if os.path.islink(path):
            raise ConfigError(f"{path} is a link, and forge follows none. Replace or remove it.")
    return path


class Toolbox:
    """Reads, saves and removes the forged tools of one folder."""

    def __init__(self, folder: str) -> None:
        self.folder = os.path.realpath(folder)

    def scripts(self) -> list[ForgedScript]:
        """Return the tools, the one used last first. A broken one is skipped with a warning."""
        files = names_in(own_path(self.folder, "tools"))
        found = []
        for file in files:
            name = file.removesuffix(_META_ENDING)
            if not file.endswith(_META_ENDING) or name + ".py" not in files:
                continue
            try:
                found.append(self.read(name))
            except (ConfigError, ToolError) as error:
                CONSOLE.warn_once(f"Skipping the tool {name}. {error}")
        return sorted(found, key=self.last_use, reverse=True)

    def read(self, given: str) -> ForgedScript:
        """Return the tool of this name. Raises ToolError if it is missing or badly described."""
        name = forged_name(given)
        with self._lock():
            code_path, meta_path = self._paths(name)
            code = read_config_file(code_path)
            meta = read_config_file(meta_path)
        if code is not None and meta is None:
            raise ToolError(f"{name}.py needs {name}{_META_ENDING} beside it, with a description.")
        if code is None or meta is None:
            raise ToolError(f"There is no tool {name}.py in {own_path(self.folder, 'tools')}.")
        try:
            fields = {"args": [], **well_formed_json(parse_json(meta))}
            if isinstance(fields["description"], str) and isinstance(fields["args"], list):
                return ForgedScript(name, code, fields)
        except MALFORMED:
            pass
        raise ToolError(f"{name}{_META_ENDING} must be JSON with a description and a list of args.")

    def is_taken(self, name: str) -> bool:
        return any(map(os.path.lexists, self._paths(name)))

    def save(self, script: ForgedScript) -> None:
        """Write a tool's code and metadata: both, or neither."""
        meta = json.dumps({"name": script.file, **script.meta}, indent=2, ensure_ascii=False)
        contents = (script.code.encode(), meta.encode() + b"\n")
        with self._lock():
            paths = self._paths(script.name)
            apply_changes([FileChange.to(path, data) for path, data in zip(paths, contents)])

    def remove(self, script: ForgedScript) -> None:
        with self._lock():
            for path in self._paths(script.name):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)

    def last_use(self, script: ForgedScript) -> float:
        """Return when a tool was last run or changed, as a timestamp, or 0 if it is gone."""
        with contextlib.suppress(OSError):
            return max(map(os.path.getmtime, self._paths(script.name)))
        return 0.0

    def mark_used(self, script: ForgedScript) -> None:
        """Note for `last_use` that a tool runs now."""
        with contextlib.suppress(OSError):
            _, meta_path = self._paths(script.name)
            os.utime(meta_path)

    def _paths(self, name: str) -> list[str]:
        """Return the paths of a tool's code and of its metadata."""
        return [own_path(self.folder, "tools", name + ending) for ending in (".py", _META_ENDING)]

    @staticmethod
    def _lock() -> contextlib.AbstractContextManager[None]:
        """Return the lock under which nobody reads one version's code with another's metadata."""
        return folder_lock(home_path("approvals"))
