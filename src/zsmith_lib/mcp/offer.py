"""An MCP server's tools as ours."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..base.cancel import CancelToken
from ..base.errors import ConfigError, ToolError
from ..base.jsondata import Json, dump_json
from ..base.records import Record
from ..base.text import elide
from ..core.scope import RunScope, current_scope
from ..core.tool import Tool, tool_name_for
from ..net.routes import split_url
from ..system.console import CONSOLE
from .client import McpAddress, McpClient, with_variables
from .content import result_of_call
from .context import McpPromptTool, McpResourceTool

ToolMaker = tuple[str, Callable[[str], Tool]]  # the server's name for a tool, and what takes ours

_MOST_ROUNDS = 10
_LONGEST_INSTRUCTIONS = 8000
_HIGHEST_NAME_NUMBER = 99
_MCP_HEADER_NAME = r"[\w.-]+"


class McpTool(Tool):
    """One tool of a server. It is never safe: that it only reads is the server's own word."""

    def __init__(self, client: McpClient, listed: Json, name: str) -> None:
        self.name = name
        self._client = client
        self._their_name = listed["name"]
        self.description = str(listed.get("description") or listed.get("title") or name)
        self.schema = listed.get("inputSchema") or {}
        hints = listed.get("annotations") or {}
        self.parallel = hints.get("readOnlyHint") is True

    def execute(self, /, **arguments: Any) -> list[str | bytes] | str:
        call = {"name": self._their_name, "arguments": arguments}
        headers = dict(_marked_for_headers(self.schema, arguments))
        for _ in range(_MOST_ROUNDS):
            result = self._client.request("tools/call", call, current_scope().cancel, headers)
            if result.get("resultType") != "input_required":
                return result_of_call(result)
            if result.get("inputRequests"):
                break
            call["requestState"] = result.get("requestState")
        raise ToolError("The server asks for input, which zsmith does not pass on.")


def _marked_for_headers(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    """Yield a header's name and text for each argument whose schema has `x-mcp-header`."""
    if not isinstance(schema, dict):
        return
    if isinstance(value, dict):
        for field, member in value.items():
            yield from _marked_for_headers((schema.get("properties") or {}).get(field), member)
    name = schema.get("x-mcp-header")
    if name and value is not None and re.fullmatch(_MCP_HEADER_NAME, str(name)):
        text = value if isinstance(value, str) else dump_json(value)
        yield f"Mcp-Param-{name}", text


def mcp_address(
    server: str | Sequence[str | os.PathLike[str]], extras: Mapping[str, object], folder: str = ""
) -> McpAddress:
    """Return the address for a URL or a command. Raises ConfigError if `server` is neither."""
    texts = {name: _as_word(value) for name, value in extras.items() if value is not None}
    try:
        if isinstance(server, str):
            split_url(with_variables(server, ""))
            return McpAddress(server, texts)
        words = [os.path.expanduser(server[0]), *map(_as_word, server[1:])]
        return McpAddress(words, texts, folder)
    except (ValueError, TypeError, IndexError):
        raise ConfigError(
            'An MCP server is a URL, or a list such as ["uvx", "a-server"].'
        ) from None


def _as_word(value: object) -> str:
    return dump_json(value) if isinstance(value, bool) else str(value)


class McpInstructions(Record):
    """What a server says of its own use, as a section of the system prompt."""

    title: str
    text: str

    def __call__(self, _scope: RunScope) -> str:
        return f"## Notes from {self.title}\n\n{elide(self.text, _LONGEST_INSTRUCTIONS, '')}"


def mcp_tools(
    client: McpClient, prefix: str, taken: Container[str], wanted: Iterable[str] | None = None
) -> list[Tool]:
    """Return a server's tools, or the `wanted` ones, under names that are not `taken`.

    A name that is taken gets the server's name before it, and if need be a number after it.
    """
    try:
        makers = _chosen(_tool_makers(client), wanted)
    except (ToolError, ConfigError) as error:
        client.close()
        raise ConfigError(str(error)) from None
    tools: dict[str, Tool] = {}
    for own_name, make in makers:
        try:
            choices = _mcp_name_choices(own_name, prefix, client.name)
            name = next(choice for choice in choices if choice not in taken and choice not in tools)
            made = make(name)
            tools[made._spec.name] = made
        except (ConfigError, LookupError, TypeError, AttributeError, StopIteration):
            CONSOLE.warn(f"Skipping an MCP tool that is not well described: {own_name!r:.80}")
    return list(tools.values())


def _tool_makers(client: McpClient) -> list[ToolMaker]:
    makers: list[ToolMaker] = []
    for entry in client.tools():
        own_name: Any = entry.get("name") if isinstance(entry, dict) else None
        makers.append((own_name, functools.partial(McpTool, client, entry)))
    if client.resources(CancelToken()):
        makers.append(("read_resource", functools.partial(McpResourceTool, client)))
    if prompts := client.prompts():
        makers.append(("get_prompt", functools.partial(McpPromptTool, client, prompts=prompts)))
    return makers


def _chosen(makers: list[ToolMaker], wanted: Iterable[str] | None) -> list[ToolMaker]:
    if wanted is None:
        return makers
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    known = [str(name) for name, _ in makers]
    for name in names:
        if name not in known:
            raise ConfigError(f"The MCP server has no tool {name}. It has: {', '.join(known)}.")
    return [maker for maker in makers if maker[0] in names]


def _mcp_name_choices(own: str, prefix: str, server_name: str) -> Iterator[str]:
    """Yield the names that a server's tool could get, the best first."""
    if not prefix:
        yield tool_name_for(own)
    longer = f"{prefix or server_name or 'mcp'}_{own}"
    yield tool_name_for(longer)
    for number in range(2, _HIGHEST_NAME_NUMBER + 1):
        yield tool_name_for(f"{longer}_{number}")
