"""Answer one prompt and exit. Piped input is added to the prompt. With neither, converse."""

from __future__ import annotations

import argparse

from zsmith import (
    Agent,
    add_agent_options,
    check_batch_options,
    obey_agent_options,
    settings_of,
)

from .mcp_files import add_mcp_servers
from .toolsets import add_tools_option, named_tools


def configure(parser: argparse.ArgumentParser) -> None:
    add_agent_options(parser)
    add_tools_option(parser)


def main(options: argparse.Namespace) -> int:
    check_batch_options(options)
    with Agent(tools=named_tools(options), config=settings_of(options)) as agent:
        add_mcp_servers(agent)
        return obey_agent_options(agent, options)
