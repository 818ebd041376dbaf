"""The options that several commands share."""

from __future__ import annotations

import argparse

# Who approves, the strictest first.
MODES = ("plan", "manual", "auto-review", "workspace", "always-approve")


def add_address_options(parser: argparse.ArgumentParser, port: int | None) -> None:
    about = "default: 127.0.0.1; any other needs serve.token"
    parser.add_argument("--host", metavar="H", default="127.0.0.1", help=about)
    parser.add_argument("--port", metavar="N", type=int, default=port, help="0 takes a free one")
