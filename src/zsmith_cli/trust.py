"""Let the settings in a folder, and in those below it, name endpoints and grant permissions."""

from __future__ import annotations

import argparse
import os

from zsmith import (
    CONSOLE,
    ConfigError,
    absolute_path,
    home_path,
    is_trusted,
    join_list,
    read_properties,
    split_list,
    store_property,
)

KEY = "trusted.folders"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", nargs="?", default=".", help="default: this one"
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--remove", action="store_true", help="stop trusting the folder")
    action.add_argument("--list", action="store_true", help="print the trusted folders")


def main(options: argparse.Namespace) -> int:
    path = home_path("app.properties")
    trusted = split_list(read_properties(path).get(KEY, ""))
    if options.list:
        for entry in trusted:
            CONSOLE.answer(entry)
        return 0
    folder = os.path.realpath(absolute_path(options.folder))
    others = [entry for entry in trusted if os.path.realpath(absolute_path(entry)) != folder]
    if not options.remove and not os.path.isdir(folder):
        raise ConfigError(f"There is no folder {folder}.")
    store_property(path, KEY, join_list(others if options.remove else [*others, folder]))
    if options.remove and is_trusted(folder, others):
        raise ConfigError(f"{folder} lies in another trusted folder. See `zsmith trust --list`.")
    CONSOLE.answer(f"{folder} is {'no longer' if options.remove else 'now'} trusted.")
    return 0
