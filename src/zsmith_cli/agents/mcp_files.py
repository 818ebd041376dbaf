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
    counted,
    dump_json,
    home_path,
    listed,
    parse_json,
    read_config_file,
    unapproved_names,
)

JSON_STRING = r'"(?:\\.|[^"\\])*"'
COMMENT = r"//[^\n]*|/\*.*?\*/"
TRAILING_COMMA = r",(?=\s*[}\]])"
URL_FIELDS = ("url", "serverUrl", "httpUrl")


def add_mcp_servers(agent: Agent) -> dict[str, str]:
    """Connect the user's MCP servers and a trusted folder's, and say how each has fared.

    A failure costs only its tools.
    """
    states = {}
    config = conversation_of(agent).config
    own = home_path("mcp.json")
    servers = servers_in(own, read_config_file(own))
    local = os.path.join(config.folder, ".mcp.json")
    if config.trusts_folder:
        found = servers_in(local, config.folder_file(local))
        refused = unapproved_names(local, _as_entries(found), server_entries)
        servers.update({name: entry for name, entry in found.items() if name not in refused})
        states = dict.fromkeys(refused, "not approved. Run `zsmith trust` here.")
    elif os.path.exists(local):
        states[local] = "ignored, since its folder is not trusted. Run `zsmith trust` there."
        CONSOLE.warn(
            f"Ignoring {local}, since its folder is not trusted. Run `zsmith trust` there."
        )
    for name, entry in servers.items():
        states[name] = _connected(agent, name, entry)
    return states


def _connected(agent: Agent, name: str, entry: Any) -> str:
    """Connect a server, and return its tools' names or why there are none."""
    before = conversation_of(agent).definition.tools
    try:
        if entry.get("disabled"):
            return "disabled."
        _connect(agent, name, entry)
    except ConfigError as error:
        CONSOLE.warn(f"Going on without {name}. {error}")
        return f"failed. {error}"
    except (LookupError, TypeError, AttributeError):
        problem = 'it needs a "command" or a "url".'
        CONSOLE.warn(f"Going on without the MCP server {name}: {problem}")
        return problem
    added = [tool for tool in conversation_of(agent).definition.tools if tool not in before]
    return f"{counted(len(added), 'tool')}: {listed(added)}"


def _connect(agent: Agent, name: str, entry: dict[str, Any]) -> None:
    urls = [entry[field] for field in URL_FIELDS if entry.get(field)]
    if entry.get("envFile"):
        raise ConfigError('zsmith reads no "envFile". Put its variables under "env".')
    if isinstance(entry.get("args"), str):
        raise ConfigError('Its "args" must be a list, such as ["-y", "a-server"].')
    for field in ("env", "headers"):
        if not isinstance(entry.get(field) or {}, dict):
            raise ConfigError(f'Its "{field}" must be an object, such as {{"NAME": "value"}}.')
    if urls:
        server = urls[0]
    else:
        arguments = entry.get("args") or ()
        server = [entry["command"], *arguments]
    agent.with_mcp(
        server,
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
