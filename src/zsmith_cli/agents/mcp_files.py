"""MCP servers from the JSON files that Claude Desktop, Claude Code, Cursor and VS Code write."""

from __future__ import annotations

import os
import re
from typing import Any

from zsmith import (
    CONSOLE,
    MALFORMED,
    Agent,
    ConfigError,
    conversation_of,
    dump_json,
    home_path,
    parse_json,
    read_config_file,
    unapproved_names,
)

JSON_STRING = r'"(?:\\.|[^"\\])*"'
COMMENT = r"//[^\n]*|/\*.*?\*/"
TRAILING_COMMA = r",(?=\s*[}\]])"
URL_FIELDS = ("url", "serverUrl", "httpUrl")


def add_mcp_servers(agent: Agent) -> None:
    """Connect the user's MCP servers and a trusted folder's. A failure costs only its tools."""
    config = conversation_of(agent).definition.config
    own = home_path("mcp.json")
    servers = servers_in(own, read_config_file(own))
    local = os.path.join(config.folder, ".mcp.json")
    if config.trusts_folder:
        found = servers_in(local, config.folder_file(local))
        refused = unapproved_names(local, _as_entries(found), server_entries)
        servers.update({name: entry for name, entry in found.items() if name not in refused})
    elif os.path.exists(local):
        CONSOLE.warn(
            f"Ignoring {local}, since its folder is not trusted. Run `zsmith trust` there."
        )
    for name, entry in servers.items():
        try:
            if not entry.get("disabled"):
                _connect(agent, name, entry)
        except ConfigError as error:
            CONSOLE.warn(f"Going on without {name}. {error}")
        except (LookupError, TypeError, AttributeError):
            CONSOLE.warn(
                f'Going on without the MCP server {name}: it needs a "command" or a "url".'
            )


def _connect(agent: Agent, name: str, entry: dict[str, Any]) -> None:
    url = next(filter(None, map(entry.get, URL_FIELDS)), None)
    if entry.get("envFile"):
        raise ConfigError('zsmith reads no "envFile". Put its variables under "env".')
    if isinstance(entry.get("args"), str):
        raise ConfigError('Its "args" must be a list, such as ["-y", "a-server"].')
    agent.with_mcp(
        url or [entry["command"], *(entry.get("args") or ())],
        name=name,
        env=entry.get("env"),
        headers=entry.get("headers"),
        cwd=entry.get("cwd"),
        tools=None if entry.get("tools") == ["*"] else entry.get("tools"),
    )


def server_entries(text: str) -> dict[str, str]:
    """Return each server's whole entry in a file, as the text that the user approves."""
    return _as_entries(servers_in(".mcp.json", text))


def _as_entries(servers: dict[str, Any]) -> dict[str, str]:
    return {name: dump_json(entry) for name, entry in servers.items()}


def servers_in(path: str, text: str | None) -> dict[str, Any]:
    try:
        settings = parse_json(_without_comments(text or "").strip() or "{}")
        servers = {**settings.get("servers", {}), **settings.get("mcpServers", {})}
    except MALFORMED as error:
        raise ConfigError(f'{path} must be JSON like {{"mcpServers": {{...}}}}: {error}.') from None
    if settings and not settings.keys() & {"servers", "mcpServers"}:
        CONSOLE.warn_once(f'{path} names no server. They belong under "mcpServers".')
    return servers


def _without_comments(text: str) -> str:
    """Blank the comments and trailing commas that VS Code allows. All else keeps its place."""

    def blanked(found: re.Match[str]) -> str:
        return found[0] if found[0].startswith('"') else re.sub(r"[^\n]", " ", found[0])

    for pattern in (COMMENT, TRAILING_COMMA):
        text = re.sub(f"(?s){JSON_STRING}|{pattern}", blanked, text)
    return text
