"""The options that several commands share."""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Callable

MODES = ("manual", "auto-review", "always-approve")  # who approves, the strictest first


def add_settings_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-D",
        dest="settings",
        metavar="key=value",
        type=key_and_value,
        action="append",
        default=[],
        help="set a configuration key, as in -Dlog.sink=none",
    )


def add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", help="such as sonnet, openai:gpt-6.1-sol, local:PATH or @profile"
    )


def add_address_options(parser: argparse.ArgumentParser, port: int | None) -> None:
    about = "default: 127.0.0.1; any other needs serve.token"
    parser.add_argument("--host", metavar="H", default="127.0.0.1", help=about)
    parser.add_argument("--port", metavar="N", type=int, default=port, help="0 takes a free one")


def settings_of(options: argparse.Namespace) -> dict[str, object]:
    """Return the settings that -D and --model give. --model wins."""
    settings = dict(options.settings)
    if getattr(options, "model", None):
        settings["model"] = options.model
    return settings


def key_and_value(text: str) -> tuple[str, str]:
    """Split an argument of the form key=value. The value may be empty."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError("write it as key=value")
    return key, value


def help_formatter(
    kind: type[argparse.HelpFormatter] = argparse.HelpFormatter,
) -> Callable[..., argparse.HelpFormatter]:
    """Tell a formatter the terminal's width, for which argparse would import `shutil`."""
    try:
        columns = int(os.environ.get("COLUMNS") or os.get_terminal_size(1).columns)
    except (OSError, ValueError):
        columns = 0
    return functools.partial(kind, width=(columns or 80) - 2)
