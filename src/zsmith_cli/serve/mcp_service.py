"""Tools over MCP, in the handshake revisions and the stateless one. No transport is known here."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from zsmith import (
    MCP_HANDSHAKES,
    MCP_IDENTITY,
    MCP_META,
    MCP_STATELESS,
    Agent,
    Cancelled,
    CancelToken,
    Control,
    Json,
    RpcError,
    RpcMessage,
    conversation_of,
    described_error,
    text_block,
)

# The error codes that MCP adds to those of JSON-RPC.
SERVER_BUSY = -32000
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

CAPABILITIES = {"tools": {"listChanged": False}}
CACHING = {"ttlMs": 0, "cacheScope": "private"}


class McpService:
    """Offers the tools of `host`. Any thread may ask."""

    def __init__(self, host: Agent) -> None:
        self._host = conversation_of(host)
        self._running: dict[tuple[str, str], CancelToken] = {}  # by client and request id

    def answer(self, message: RpcMessage, cancel: CancelToken, client: str = "") -> Json | None:
        """Return the answer to a message; None if it is no request, or was cancelled."""
        try:
            if message.method == "notifications/cancelled":
                self._cancel((client, repr(message.parameters().get("requestId"))))
            if not message.is_request:
                return None
            with self._cancellable((client, repr(message.id)), cancel):
                return message.answer(self._result(message.method, message.parameters(), cancel))
        except RpcError as error:
            return error.answer_to(message.id)
        except Cancelled:
            return None

    def _cancel(self, key: tuple[str, str]) -> None:
        running = self._running.get(key)
        if running is not None:
            running.cancel()

    @contextlib.contextmanager
    def _cancellable(self, key: tuple[str, str], cancel: CancelToken) -> Iterator[None]:
        self._running[key] = cancel
        try:
            yield
        finally:
            self._running.pop(key, None)

    def _result(self, method: str, given: Json, cancel: CancelToken) -> Json:
        version = stateless_version(given)
        if version:
            if version != MCP_STATELESS:
                known = {"supported": [MCP_STATELESS], "requested": version}
                raise RpcError("Unsupported protocol version", UNSUPPORTED_VERSION, known)
            if MCP_META + "clientCapabilities" not in given["_meta"]:
                raise RpcError(f"params._meta needs {MCP_META}clientCapabilities")
        if method == "initialize":
            wanted = given.get("protocolVersion")
            agreed = wanted if wanted in MCP_HANDSHAKES else MCP_HANDSHAKES[-1]
            return dict(protocolVersion=agreed, capabilities=CAPABILITIES, serverInfo=MCP_IDENTITY)
        if method == "server/discover" and version:
            result: Json = {"supportedVersions": [MCP_STATELESS], "capabilities": CAPABILITIES}
        elif method == "tools/list":
            result = {"tools": list(self._listed())}
        elif method == "tools/call":
            result = self._call(given, cancel)
        elif method == "ping":
            result = {}
        else:
            raise RpcError("Method not found", RpcError.NO_SUCH_METHOD)
        return _stateless_result(result) if version else result

    def _listed(self) -> Iterator[Json]:
        for name, description, schema in self._host.tools:
            yield {"name": name, "description": description, "inputSchema": schema}

    def _call(self, given: Json, cancel: CancelToken) -> Json:
        names = [spec.name for spec in self._host.tools]
        name = given.get("name")
        arguments = given.get("arguments") or {}
        if name not in names or not isinstance(arguments, dict):
            raise RpcError(f"Give arguments as an object, to one of: {', '.join(names)}")
        try:
            content = self._host.call_tool(name, arguments, Control(cancel))
        except (Exception, SystemExit) as error:  # a tool may call sys.exit
            return {"content": [text_block(described_error(error))], "isError": True}
        blocks = [text_block(content)] if isinstance(content, str) else content
        return {"content": list(map(_mcp_block, blocks)), "isError": False}


def stateless_version(parameters: Json) -> Any:
    """Return the protocol version that a stateless request names, or None for any other."""
    meta = parameters.get("_meta")
    if not isinstance(meta, dict):
        return None
    return meta.get(MCP_META + "protocolVersion")


def _stateless_result(result: Json) -> Json:
    """Return a result with the fields that the stateless revision adds to it."""
    about = {"resultType": "complete", "_meta": {MCP_META + "serverInfo": MCP_IDENTITY}}
    caching = {} if "content" in result else CACHING
    return {**result, **about, **caching}


def _mcp_block(block: Json) -> Json:
    if block["type"] != "image":
        return block
    return {
        "type": "image",
        "data": block["source"]["data"],
        "mimeType": block["source"]["media_type"],
    }
