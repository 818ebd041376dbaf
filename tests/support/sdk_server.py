"""A server built on the official MCP SDK, 1.x or 2.x. With a port, it speaks HTTP."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

try:
    from mcp.server.mcpserver import Image, MCPServer

    server, options = MCPServer("shop"), {"port": int([*sys.argv, 0][1])}
except ImportError:
    from mcp.server.fastmcp import FastMCP, Image

    server, options = FastMCP("shop", port=int([*sys.argv, 0][1])), {}


class Item(BaseModel):
    name: str
    count: int


@server.tool(name="stock.level")
def level(
    name: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Item"})], count: int
) -> Item:
    return Item(name=name, count=count + 1)


@server.tool()
def photo(data: str):
    return Image(data=bytes.fromhex(data), format="png")


@server.tool()
def calculator(name: str) -> str:
    return os.environ[name]


@server.tool()
async def wait():
    Path("waiting").touch()
    try:
        await asyncio.sleep(300)
    finally:
        Path("cancelled").touch()


server.run("streamable-http", **options) if sys.argv[1:] else server.run()
