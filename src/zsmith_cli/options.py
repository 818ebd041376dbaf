"""The options that several commands share."""

from __future__ import annotations

import argparse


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
    parser.add_argument("--model", help="such as sonnet, openai:gpt-5, local:PATH or @profile")


def settings_of(options: argparse.Namespace) -> dict[str, object]:
    settings = dict(options.settings)
    if getattr(options, "model", None):
        settings["model"] = options.model
    return settings


def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError("write it as key=value")
    return key, value
