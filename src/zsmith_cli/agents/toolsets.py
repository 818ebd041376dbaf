"""The tools that a command can be given by name."""

from __future__ import annotations

import argparse
import os
from typing import Any

from zsmith import (
    ForgedTool,
    SandboxTools,
    ShellTool,
    Toolbox,
    Tools,
    WriteStdinTool,
    did_you_mean,
    split_list,
)

BUILT_IN = {member.value: member for member in (*Tools, *SandboxTools)}


def add_tools_option(parser: argparse.ArgumentParser) -> None:
    about = f"{', '.join(BUILT_IN)}, shell, write_stdin, browser_*, or a forged tool's name"
    parser.add_argument("--tools", metavar="a,b", type=split_list, default=[], help=about)


def named_tools(options: argparse.Namespace) -> list[Any]:
    """Return the tools that --tools names. An unknown name is a usage error."""
    known: dict[str, Any] = dict(BUILT_IN)
    if any(name not in known for name in options.tools):
        known = {**_other_tools(), **known}
    names = [name.removesuffix(".py") for name in options.tools]
    for name in names:
        if name not in known:
            problem = f"there is no tool {name}.{did_you_mean(name, known)}"
            options.parser.error(f"{problem} The tools are: {', '.join(known)}")
    return [known[name] for name in names]


def _other_tools() -> dict[str, Any]:
    """Return the forged, shell and browser tools by name. They take longer to load."""
    from ..browser.tools import BROWSER_TOOLS

    here = os.path.realpath(".")
    forged = [ForgedTool(here, script) for script in Toolbox(here).scripts()]
    tools = (*forged, ShellTool(here), WriteStdinTool(here), *BROWSER_TOOLS)
    return {tool.name: tool for tool in tools}
