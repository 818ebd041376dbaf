"""Let the settings in a folder, and in those below it, name endpoints and grant permissions."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator

from zsmith import (
    CONSOLE,
    TRUST_KEYS,
    ConfigError,
    EntryReader,
    absolute_path,
    approve_entries,
    change_list_property,
    described_entries,
    doubtful_entries,
    home_path,
    is_terminal,
    lies_in,
    may_read_from,
    names_in,
    read_properties,
    settings_entries,
    settings_text,
    split_list,
)

from ..agents.mcp_files import server_entries

KEY, WITHDRAWN_KEY = TRUST_KEYS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", nargs="?", default=".", help="default: this one"
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--remove", action="store_true", help="stop trusting the folder")
    action.add_argument("--list", action="store_true", help="print the trusted folders")


def main(options: argparse.Namespace) -> int:
    folder = os.path.realpath(absolute_path(options.folder))
    if options.list:
        for entry in _listed(KEY):
            CONSOLE.answer(entry)
    elif options.remove:
        _stop_trusting(folder)
    else:
        _trust(folder)
    return 0


def _listed(key: str) -> list[str]:
    """Return the folders that a key of the user's own settings lists."""
    return split_list(read_properties(home_path("app.properties")).get(key, ""))


def _change(key: str, change: Callable[[list[str]], list[str]]) -> None:
    change_list_property(home_path("app.properties"), key, change)


def _without(folder: str, entries: list[str]) -> list[str]:
    return [entry for entry in entries if os.path.realpath(absolute_path(entry)) != folder]


def _not_covering(folder: str, entries: list[str]) -> list[str]:
    return [entry for entry in entries if not lies_in(folder, [entry])]


def _trust(folder: str) -> None:
    """Store the folder with the other trusted ones, and lift each withdrawal that covers it."""
    if not os.path.isdir(folder):
        raise ConfigError(f"There is no folder {folder}.")
    _change(KEY, lambda entries: [*_without(folder, entries), folder])
    if lies_in(folder, _listed(WITHDRAWN_KEY)):
        _change(WITHDRAWN_KEY, lambda entries: _not_covering(folder, entries))
    for path, read in _settings_in(folder):
        if not (os.path.isfile(path) and may_read_from(folder, path, is_trusted=True)):
            continue
        if doubtful := doubtful_entries(path, read(settings_text(path)), read):
            _approve(path, doubtful)
    CONSOLE.answer(f"{folder} is now trusted.")


def _approve(path: str, entries: dict[str, str]) -> None:
    """Show what a command may have written. At a terminal, ask whether it is to apply."""
    CONSOLE.note(described_entries(path, entries))
    if not is_terminal(sys.stderr) or CONSOLE.confirm("Obey it? [y]es / [n]o: "):
        approve_entries(path, entries)
        CONSOLE.note("It now applies.")


def _settings_in(folder: str) -> Iterator[tuple[str, EntryReader]]:
    """Yield the files that zsmith reads when it is run in this very folder, with their readers."""
    for subfolder in ("", *names_in(folder)):
        yield os.path.join(folder, subfolder, "app.properties"), settings_entries
    yield os.path.join(folder, ".mcp.json"), server_entries


def _stop_trusting(folder: str) -> None:
    """Take a folder off the trusted list. Raises ConfigError if another there still covers it."""
    _change(KEY, lambda entries: _without(folder, entries))
    if lies_in(folder, _listed(KEY)):
        raise ConfigError(f"{folder} lies in another trusted folder. See `zsmith trust --list`.")
    CONSOLE.answer(f"{folder} is no longer trusted.")
