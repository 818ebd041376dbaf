"""One MCP server, as its client sees it. It is started when needed, and again if it has ended."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from ..base.cancel import CancelToken
from ..base.errors import ConfigError, NetworkError, ToolError
from ..base.jsondata import Json, well_formed_json
from ..base.ownership import finalizer
from ..base.records import Record
from ..config.config import Config
from ..net.routes import split_url
from .pipes import PipeChannel
from .protocol import MCP_HANDSHAKES, MCP_IDENTITY, MCP_META, MCP_STATELESS, RpcError, mcp_header
from .streamable import HttpChannel, SessionLost

_MOST_TOOL_PAGES = 100
_MCP_PING_SECONDS = 2
_VARIABLE_WITH_DEFAULT = r"\$\{(\w+)(?::-([^}]*))?\}"
_STATELESS_META = {
    MCP_META + "protocolVersion": MCP_STATELESS,
    MCP_META + "clientCapabilities": {},
    MCP_META + "clientInfo": MCP_IDENTITY,
}


class McpAddress(Record):
    """Where a server is: a URL, or a command. `extras` are the headers or the variables for it."""

    target: str | Sequence[str]
    extras: Mapping[str, str]

    def __str__(self) -> str:
        """Return only the host or the program: a path or arguments may hold a token."""
        if isinstance(self.target, str):
            return str(split_url(self.target)[0])
        return self.target[0]


class McpClient:
    """Sends requests to one server, and connects when it has to. Its methods raise ToolError."""

    def __init__(self, address: McpAddress, config: Config) -> None:
        self._address = address
        self._config = config
        self._channel: PipeChannel | HttpChannel | None = None
        self._is_stateless = False
        self._ids = itertools.count(1)
        self._connecting = threading.Lock()
        self._closer: Any = None
        self._process = os.getpid()
        self.name = ""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the address and the settings. A copy makes its own connection."""
        return McpClient, (self._address, self._config)

    def tools(self) -> list[Json]:
        """Return the server's descriptions of its tools, from all pages."""
        found: list[Json] = []
        paging: Json = {}
        for _ in range(_MOST_TOOL_PAGES):
            page = self.request("tools/list", paging, CancelToken())
            if isinstance(page.get("tools"), list):
                found += page["tools"]
            if not page.get("nextCursor"):
                return found
            paging = {"cursor": page["nextCursor"]}
        raise ToolError(f"The MCP server {self._address} lists tools without end.")

    def request(
        self, method: str, parameters: Json, cancel: CancelToken, headers: Json | None = None
    ) -> Json:
        """Send a request, and return its result. If the session was lost, try once in a new one."""
        try:
            with contextlib.suppress(SessionLost):
                return self._send(self._connected(cancel), method, parameters, cancel, headers)
            return self._send(self._connected(cancel), method, parameters, cancel, headers)
        except (NetworkError, RpcError, ValueError, AttributeError) as error:
            problem = str(error).replace("mcp.request.timeout", "mcp.timeout").rstrip(".")
        except TimeoutError:
            problem = "it did not answer within mcp.timeout"
            self._end_if_stuck()
        raise ToolError(f"The MCP server {self._address} failed: {problem}.")

    def _connected(self, cancel: CancelToken) -> PipeChannel | HttpChannel:
        """Return the open channel, or else open a new one and introduce ourselves on it."""
        if self._process != os.getpid():  # a forked child makes a connection of its own
            self._connecting = threading.Lock()
            self._channel = None
            self._process = os.getpid()
        with cancel.holding(self._connecting), contextlib.ExitStack() as on_failure:
            if not (self._channel and self._channel.is_open):
                self.close()
                channel = self._new_channel()
                self._channel = channel
                self._closer = finalizer(self, channel.close)
                on_failure.callback(self.close)
                self._introduce(channel, cancel)
                on_failure.pop_all()
            return self._channel

    def _new_channel(self) -> PipeChannel | HttpChannel:
        target = self._address.target
        limit = self._config.integer("mcp.message.max.bytes")
        extras = {name: _expanded(value) for name, value in self._address.extras.items()}
        if isinstance(target, str):
            return HttpChannel(_expanded(target), extras, limit, self._config)
        return PipeChannel([_expanded(word) for word in target], extras, limit)

    def _introduce(self, channel: PipeChannel | HttpChannel, cancel: CancelToken) -> None:
        """Find out which form of the protocol the server speaks, and its name.

        The handshake comes first: some older servers never answer a method that they do not know.
        """
        self._is_stateless = self._config.flag("mcp.stateless")
        if not self._is_stateless:
            with contextlib.suppress(RpcError):
                self._shake_hands(channel, cancel)
                return
            self._is_stateless = True
        found = self._send(channel, "server/discover", {}, cancel)
        server = found.get("_meta", {}).get(MCP_META + "serverInfo", {})
        self.name = str(server.get("name", ""))

    def _shake_hands(self, channel: PipeChannel | HttpChannel, cancel: CancelToken) -> None:
        offer = dict(protocolVersion=MCP_HANDSHAKES[-1], capabilities={}, clientInfo=MCP_IDENTITY)
        agreed = self._send(channel, "initialize", offer, cancel)
        version = agreed.get("protocolVersion")
        if version not in MCP_HANDSHAKES:
            raise NetworkError(f"it speaks only the revision {version!r:.20}")
        self.name = str(agreed.get("serverInfo", {}).get("name", ""))
        channel.notify({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def _send(
        self,
        channel: PipeChannel | HttpChannel,
        method: str,
        parameters: Json,
        cancel: CancelToken,
        headers: Json | None = None,
        timeout: float = 0,
    ) -> Json:
        """Exchange one request for its result. Raises RpcError if the server sends none."""
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": parameters}
        routing = {}
        if self._is_stateless:
            message["params"] = {**parameters, "_meta": _STATELESS_META}
            routing = _routing_headers(method, parameters, headers or {})
        try:
            limit = timeout or self._config.duration("mcp.timeout")
            answer = channel.exchange(message, routing, limit, cancel)
        except BaseException:
            # Without a session, closing the request's connection has cancelled it.
            is_cancelled = bool(routing) and isinstance(channel, HttpChannel)
            if method == "tools/call" and not is_cancelled:
                notice = {
                    "jsonrpc": "2.0",
                    "method": "notifications/cancelled",
                    "params": {"requestId": message["id"]},
                }
                channel.notify(notice)
            raise
        if not isinstance(answer.get("result"), dict):
            problem = answer.get("error", {}).get("message", "it sent no result")
            raise RpcError(f"{problem:.1000}")
        return dict(well_formed_json(answer["result"]))

    def _end_if_stuck(self) -> None:
        """Close the channel if the server does not even answer a ping, so that it is started anew.

        One slow call leaves the server its state.
        """
        try:
            with contextlib.suppress(RpcError, NetworkError):
                if self._channel and self._channel.is_open:
                    self._send(self._channel, "ping", {}, CancelToken(), timeout=_MCP_PING_SECONDS)
        except TimeoutError:
            self.close()

    def close(self) -> None:
        if self._closer:
            self._closer()


def _routing_headers(method: str, parameters: Json, further: Json) -> Json:
    """Return the encoded headers in which a stateless request repeats parts of its body."""
    headers = {"MCP-Protocol-Version": MCP_STATELESS, "Mcp-Method": method}
    if "name" in parameters:
        headers["Mcp-Name"] = parameters["name"]
    headers.update(further)
    return {name: mcp_header(value) for name, value in headers.items()}


def _expanded(text: str) -> str:
    """Fill in `${NAME}` and `${NAME:-default}` from the environment of the connecting process."""

    def value(found: re.Match[str]) -> str:
        name = found[1]
        default = found[2]
        given = os.environ.get(name) or default
        if given is None:
            raise ConfigError(f"An MCP server needs ${name}. Set that variable.")
        return given

    return re.sub(_VARIABLE_WITH_DEFAULT, value, text)
