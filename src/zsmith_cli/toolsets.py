"""The tools that a command can be given: by name, and from MCP servers in the usual JSON."""

from __future__ import annotations

import argparse
import os
from typing import Any

from zsmith import (
    CONSOLE,
    MALFORMED,
    Agent,
    ConfigError,
    ForgedTool,
    SandboxTools,
    ShellTool,
    Toolbox,
    Tools,
    WriteStdinTool,
    conversation_of,
    did_you_mean,
    dump_json,
    home_path,
    parse_json,
    read_config_file,
    split_list,
    unapproved_names,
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
    from .browser.tools import BROWSER_TOOLS

    here = os.path.realpath(".")
    forged = [ForgedTool(here, script) for script in Toolbox(here).scripts()]
    tools = (*forged, ShellTool(here), WriteStdinTool(here), *BROWSER_TOOLS)
    return {tool.name: tool for tool in tools}


def add_mcp_servers(agent: Agent) -> None:
    """Connect the user's MCP servers and a trusted folder's. A failure costs only its tools."""
    config = conversation_of(agent).definition.config
    own = home_path("mcp.json")
    servers = servers_in(own, read_config_file(own))
    local = os.path.join(config.folder, ".mcp.json")
    if config.trusts_folder:
        found = servers_in(local, config.folder_file(local))
        refused = unapproved_names(local, server_entries(found))
        servers.update({name: entry for name, entry in found.items() if name not in refused})
    elif os.path.exists(local):
        CONSOLE.warn(
            f"Ignoring {local}, since its folder is not trusted. Run `zsmith trust` there."
        )
    for name, entry in servers.items():
        try:
            if not entry.get("disabled"):
                server = entry.get("url") or [entry["command"], *entry.get("args", ())]
                agent.with_mcp(
                    server, name=name, env=entry.get("env"), headers=entry.get("headers")
                )
        except ConfigError as error:
            CONSOLE.warn(f"Going on without {name}. {error}")
        except (LookupError, TypeError, AttributeError):
            CONSOLE.warn(
                f'Going on without the MCP server {name}: it needs a "command" or a "url".'
            )


def server_entries(servers: dict[str, Any]) -> dict[str, str]:
    """Return each server's whole entry as the text that the user approves."""
    return {name: dump_json(entry) for name, entry in servers.items()}


def servers_in(path: str, text: str | None) -> dict[str, Any]:
    try:
        return dict(parse_json(text or "{}").get("mcpServers", {}))
    except MALFORMED as error:
        raise ConfigError(f'{path} must be JSON like {{"mcpServers": {{...}}}}: {error}.') from None
