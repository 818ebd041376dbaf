"""Which guarded entries of a trusted folder's files are the user's, and not a command's."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping

from ..base.errors import ConfigError
from ..base.jsondata import Json, dump_json
from ..base.text import text_digest
from ..system.console import CONSOLE
from .home import home_path
from .planted import change_verdicts, settings_text, stored_verdicts, users_text_of
from .properties import parse_properties
from .settings import canonical_key, is_secret_key

# Gives the keys or servers in a file's text, by name, with their values. May raise ConfigError.
EntryReader = Callable[[str], Mapping[str, str]]

_REFUSED_ENTRIES: set[tuple[str, str, str]] = set()  # each is asked about once in a process


def settings_entries(text: str) -> dict[str, str]:
    return {canonical_key(entry.key): entry.value for entry in parse_properties(text, "")}


def unapproved_names(
    path: str, entries: Mapping[str, str], read: EntryReader = settings_entries
) -> list[str]:
    """Return which of a file's entries must not be obeyed, after asking or telling the user.

    Call it after reading the file.
    """
    doubtful = doubtful_entries(path, entries, read)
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


def doubtful_entries(
    path: str, entries: Mapping[str, str], read: EntryReader = settings_entries
) -> dict[str, str]:
    """Return the entries that a command can have written, and that the user has not approved."""
    if not (entries and os.path.isdir(home_path("approvals"))):
        return {}
    doubtful = {}
    for name_of_file in _names_of(path):
        verdicts = _verdicts_on(name_of_file, entries, read)
        for name, value in entries.items():
            if not verdicts.get(_entry_digest(name, value), True):
                doubtful[name] = value
    return doubtful


def _names_of(path: str) -> set[str]:
    """Return a settings file's path, and that of the shared file which it may be a link to."""
    real = os.path.realpath(path)
    return {path, real} if os.path.basename(real) == os.path.basename(path) else {path}


def _verdicts_on(path: str, entries: Mapping[str, str], read: EntryReader) -> Json:
    """Return whether each entry that has been in doubt is the user's, by its digest.

    New verdicts are stored. So an entry stays in doubt when the user changes another line.
    """
    users_text = users_text_of(path)
    verdicts: Json = stored_verdicts(path)["entries"]
    if users_text is None:
        return verdicts
    users = _entries_in(users_text, read)
    present = [*users.items(), *_entries_in(settings_text(path), read).items(), *entries.items()]
    new = {_entry_digest(name, value): users.get(name) == value for name, value in present}

    def settle(record: Json) -> None:
        record.pop("users_text", None)
        record["entries"] = {**new, **record["entries"]}

    with contextlib.suppress(OSError):  # it is judged again the next time
        change_verdicts(path, settle)
    return {**new, **verdicts}


def _entries_in(text: str, read: EntryReader) -> Mapping[str, str]:
    with contextlib.suppress(ConfigError):
        return read(text)
    return {}


def described_entries(path: str, entries: Mapping[str, str]) -> str:
    lines = [f"A sandboxed command may have written this to {path}:"]
    for name, value in entries.items():
        is_secret = path.endswith(".properties") and is_secret_key(name)
        shown = "(a secret)" if is_secret else value
        lines.append(f"  {name} = {shown}".replace("\n", "\\n"))
    return "\n".join(lines)


def approve_entries(path: str, entries: Mapping[str, str]) -> None:
    approved = {_entry_digest(*entry): True for entry in entries.items()}
    for name_of_file in _names_of(path):
        change_verdicts(name_of_file, lambda record: record["entries"].update(approved))


def _entry_digest(name: str, value: str) -> str:
    return text_digest(dump_json([name, value]))
