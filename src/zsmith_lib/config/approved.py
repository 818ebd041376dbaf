"""Which guarded entries of a trusted folder's files are the user's, and not a command's."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping

from ..base.errors import MALFORMED, ToolError
from ..base.files import folder_lock, write_atomically
from ..base.jsondata import Json, dump_json, parse_json
from ..base.text import text_digest
from ..system.console import CONSOLE
from .home import home_path
from .settings import is_secret_key
from .writes import WriteNote, may_have_written, was_ever_writable

FOLDER_SETTINGS = ("app.properties", ".mcp.json")
_VERDICTS_FORMAT = {"format": "zsmith-approved", "version": 1}
# Entries that were read where no command has ever run, by home and file. They are stored
# only once one does, so that most scripts need to write nothing.
_UNSTORED_ENTRIES: dict[tuple[str, str], Mapping[str, str]] = {}
_REFUSED_ENTRIES: set[tuple[str, str, str]] = set()  # each is asked about once in a process


def unapproved_names(path: str, entries: Mapping[str, str]) -> list[str]:
    """Return which of a file's entries must not be obeyed, after asking or telling the user.

    Call it after reading the file. `entries` are keys or servers, by name, with their values.
    """
    if not entries:
        return []
    if not was_ever_writable(path):
        _UNSTORED_ENTRIES[home_path(), path] = entries
        return []
    doubtful = doubtful_entries(path, entries)
    unasked = {(path, *entry) for entry in doubtful.items()} - _REFUSED_ENTRIES
    if unasked and CONSOLE.confirm(f"{described_entries(path, doubtful)}\nObey it? [y]es / [n]o: "):
        approve_entries(path, doubtful)
        return []
    _REFUSED_ENTRIES.update(unasked)
    if doubtful:
        CONSOLE.warn_once(
            f"Ignoring {', '.join(doubtful)} in {path}, which a sandboxed command may have "
            "written. Read the file, and to apply it run `zsmith trust` in its folder."
        )
    return list(doubtful)


def doubtful_entries(path: str, entries: Mapping[str, str]) -> dict[str, str]:
    """Return the entries that a command can have written, and that the user has not approved.

    The verdicts are stored. So an entry stays approved if a command rewrites its file unchanged,
    as git does, and stays in doubt if the user changes another line.
    """
    is_users = not may_have_written(path)
    verdicts = _stored_verdicts(path)
    digests = {name: _entry_digest(name, value) for name, value in entries.items()}
    new = {digest: is_users for digest in digests.values() if digest not in verdicts}
    if new:
        with contextlib.suppress(OSError):  # it is judged again the next time
            _store_verdicts(path, new)
    verdicts.update(new)
    return {name: value for name, value in entries.items() if not verdicts[digests[name]]}


def described_entries(path: str, entries: Mapping[str, str]) -> str:
    lines = [f"A sandboxed command may have written this to {path}:"]
    for name, value in entries.items():
        is_secret = path.endswith(".properties") and is_secret_key(name)
        shown = "(a secret)" if is_secret else value
        lines.append(f"  {name} = {shown}".replace("\n", "\\n"))
    return "\n".join(lines)


def approve_entries(path: str, entries: Mapping[str, str]) -> None:
    _store_verdicts(path, {_entry_digest(*entry): True for entry in entries.items()})


def note_writes(places: Iterable[str]) -> WriteNote:
    """Note that a command is about to get the right to write to these real paths."""
    while _UNSTORED_ENTRIES:
        with contextlib.suppress(KeyError, OSError):
            (home, path), entries = _UNSTORED_ENTRIES.popitem()
            if home == home_path():
                approve_entries(path, entries)
    return WriteNote(places)


def noting_file_writes(root: str, paths: Iterable[str]) -> contextlib.closing[WriteNote]:
    """Note that a file tool writes below a folder. Any file may be where a settings link leads.

    Without a home folder to note that in, only a settings file itself cannot be written.
    """
    try:
        return contextlib.closing(note_writes([os.path.realpath(root)]))
    except ToolError:
        if any(os.path.basename(path).lower() in FOLDER_SETTINGS for path in paths):
            raise
    return contextlib.closing(WriteNote(()))


def _entry_digest(name: str, value: str) -> str:
    return text_digest(dump_json([name, value]))


def _verdicts_path(path: str) -> str:
    folder, name = os.path.split(path)
    real = os.path.join(os.path.realpath(folder), name)
    return home_path("approvals", "settings", text_digest(ascii(real))[:32] + ".json")


def _stored_verdicts(path: str) -> Json:
    """Return whether each entry seen so far is approved, by its digest."""
    with contextlib.suppress(OSError, *MALFORMED), open(_verdicts_path(path), "rb") as file:
        return dict(parse_json(file.read().decode())["entries"])
    return {}


def _store_verdicts(path: str, verdicts: Json) -> None:
    record = _verdicts_path(path)
    with folder_lock(os.path.dirname(record)):
        entries = {**_stored_verdicts(path), **verdicts}
        write_atomically(record, dump_json({**_VERDICTS_FORMAT, "entries": entries}).encode())
