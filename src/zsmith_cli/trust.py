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
    absolute_path,
    approve_entries,
    canonical_key,
    change_list_property,
    described_entries,
    doubtful_entries,
    home_path,
    is_terminal,
    is_trusted,
    lies_in,
    names_in,
    parse_properties,
    read_folder_file,
    read_properties,
    split_list,
    was_ever_writable,
)

from .mcp_files import server_entries, servers_in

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
    return split_list(read_properties(home_path("app.properties")).get(key, ""))


def _change(key: str, change: Callable[[list[str]], list[str]]) -> None:
    change_list_property(home_path("app.properties"), key, change)


def _without(folder: str, entries: list[str]) -> list[str]:
    return [entry for entry in entries if os.path.realpath(absolute_path(entry)) != folder]


def _trust(folder: str) -> None:
    """Store the folder with the other trusted ones, and lift each withdrawal that covers it."""
    if not os.path.isdir(folder):
        raise ConfigError(f"There is no folder {folder}.")
    _change(KEY, lambda entries: [*_without(folder, entries), folder])
    if lies_in(folder, _listed(WITHDRAWN_KEY)):
        _change(WITHDRAWN_KEY, lambda entries: [x for x in entries if not lies_in(folder, [x])])
    for path, entries in _entries_in(folder):
        if doubtful := doubtful_entries(path, entries):
            _approve(path, doubtful)
    CONSOLE.answer(f"{folder} is now trusted.")


def _approve(path: str, entries: dict[str, str]) -> None:
    """Show what a command may have written. At a terminal, ask whether it is to apply."""
    CONSOLE.note(described_entries(path, entries))
    if not is_terminal(sys.stderr) or CONSOLE.confirm("Obey it? [y]es / [n]o: "):
        approve_entries(path, entries)
        CONSOLE.note("It now applies.")


def _entries_in(folder: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the files that zsmith reads when it is run in this very folder, with their entries."""
    for subfolder in ("", *names_in(folder)):
        path = os.path.join(folder, subfolder, "app.properties")
        if os.path.isfile(path) and was_ever_writable(path):
            entries = parse_properties(read_folder_file(folder, path, is_trusted=True) or "", path)
            yield path, {canonical_key(entry.key): entry.value for entry in entries}
    path = os.path.join(folder, ".mcp.json")
    if was_ever_writable(path):
        servers = servers_in(path, read_folder_file(folder, path, is_trusted=True))
        yield path, server_entries(servers)


def _stop_trusting(folder: str) -> None:
    """Store only the other folders. Raises ConfigError if one of them still covers this one."""
    _change(KEY, lambda entries: _without(folder, entries))
    if is_trusted(folder, _listed(KEY)):
        raise ConfigError(f"{folder} lies in another trusted folder. See `zsmith trust --list`.")
    CONSOLE.answer(f"{folder} is no longer trusted.")
