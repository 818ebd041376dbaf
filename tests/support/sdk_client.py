"""The official MCP client, 1.x or 2.x: it lists the tools, makes calls, and prints all as JSON."""

import asyncio
import contextlib
import json
import os
import sys

import mcp
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client


async def main(target, mode, calls):
    if isinstance(target, list):
        target = mcp.StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ))
    async with contextlib.AsyncExitStack() as stack:
        if hasattr(mcp, "Client"):
            client = await stack.enter_async_context(mcp.Client(target, mode=mode))
            version = client.protocol_version
        else:
            connect = streamable_http_client if isinstance(target, str) else stdio_client
            streams = await stack.enter_async_context(connect(target))
            client = await stack.enter_async_context(mcp.ClientSession(*streams[:2]))
            version = (await client.initialize()).protocolVersion
        names = [tool.name for tool in (await client.list_tools()).tools]
        results = [(await client.call_tool(*call)).model_dump(by_alias=True) for call in calls]
    print(json.dumps([version, names, results]))


asyncio.run(main(*json.load(sys.stdin)))
