"""An MCP server's resources and prompts, each kind as one tool."""

from __future__ import annotations

from typing import Annotated

from ..base.jsondata import Json
from ..base.text import one_line
from ..core.scope import current_scope
from ..core.tool import Tool
from .client import McpClient
from .content import content_parts, joined_parts

_LONGEST_LISTED_DESCRIPTION = 200


class McpResourceTool(Tool):
    """Read one of an MCP server's resources. Without a uri, list them."""

    parallel = True

    def __init__(self, client: McpClient, name: str) -> None:
        self.name = name
        self.description = f"Read a resource of {client.title}. Without a uri, list them."
        self._client = client

    def execute(self, uri: str = "") -> list[str | bytes] | str:
        cancel = current_scope().cancel
        if uri:
            result = self._client.request("resources/read", {"uri": uri}, cancel)
            return joined_parts(content_parts(result.get("contents") or ()))
        resources = self._client.resources(cancel)
        return "\n".join(
            _listing_line(row.get("uri") or row.get("uriTemplate"), row) for row in resources
        )


class McpPromptTool(Tool):
    """Get one of an MCP server's prompts. `prompts` holds their descriptions by name."""

    parallel = True

    def __init__(self, client: McpClient, name: str, prompts: list[Json]) -> None:
        self.name = name
        self.description = f"Get a prompt of {client.title}. Without a name, list them."
        self.prompts = {str(prompt.get("name")): prompt for prompt in prompts}
        self.client = client

    def execute(
        self, name: str = "", arguments: Annotated[dict[str, str], "By name."] | None = None
    ) -> list[str | bytes] | str:
        if not name:
            return "\n".join(
                _listing_line(self.usage(each), row) for each, row in self.prompts.items()
            )
        asked = {"name": name, "arguments": arguments or {}}
        result = self.client.request("prompts/get", asked, current_scope().cancel)
        return joined_parts(content_parts(row["content"] for row in result.get("messages") or ()))

    def argument_names(self, name: str) -> list[str]:
        return [str(argument["name"]) for argument in self.prompts[name].get("arguments") or ()]

    def usage(self, name: str) -> str:
        return f"{name}({', '.join(self.argument_names(name))})"


def _listing_line(label: object, row: Json) -> str:
    about = str(row.get("description") or row.get("title") or row.get("name") or "")
    return f"{label}: {one_line(about, _LONGEST_LISTED_DESCRIPTION)}"
