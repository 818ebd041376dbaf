"""One MCP server, as its client sees it. It is started when needed, and again if it has ended."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from ..base.cancel import CancelToken
from ..base.errors import ConfigError, NetworkError, ToolError
from ..base.jsondata import Json
from ..base.ownership import finalizer
from ..base.records import Record
from ..config.config import Config
from ..net.jsonrpc import RpcError, RpcMessage
from ..net.routes import split_url
from .pipes import PipeChannel
from .protocol import MCP_HANDSHAKES, MCP_IDENTITY, MCP_META, MCP_STATELESS, mcp_header
from .streamable import HttpChannel, SessionLost

_MOST_LISTED_PAGES = 100
_MCP_PING_SECONDS = 2
_VARIABLE_WITH_DEFAULT = r"\$\{(env:|input:)?(\w[\w-]*)(?::-([^}]*))?\}"
_FIXED_LIMIT_ADVICE = " If it is only slow, raise mcp.connect.timeout."  # there is no such key
_STATELESS_META = {
    MCP_META + "protocolVersion": MCP_STATELESS,
    MCP_META + "clientCapabilities": {},
    MCP_META + "clientInfo": MCP_IDENTITY,
}


class McpAddress(Record):
    """Where a server is: a URL, or a command. `extras` are the headers or the variables for it."""

    target: str | Sequence[str]
    extras: Mapping[str, str]
    folder: str = ""  # in which a command starts

    def __str__(self) -> str:
        """Return only the host or the program: a path or arguments may hold a token."""
        if isinstance(self.target, str):
            return str(split_url(with_variables(self.target, ""))[0])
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
        self.instructions = ""
        self.capabilities: Json = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the address and the settings. A copy makes its own connection."""
        return McpClient, (self._address, self._config)

    @property
    def title(self) -> str:
        return f"the MCP server {self.name}".strip()

    def tools(self) -> list[Json]:
        """Return the server's descriptions of its tools. It may offer only other things."""
        try:
            return self._listed("tools/list", "tools", CancelToken())
        except ToolError:
            if self.capabilities and "tools" not in self.capabilities:
                return []
            raise

    def resources(self, cancel: CancelToken) -> list[Json]:
        """Return the descriptions of its resources and their templates."""
        listed = self._if_offered("resources", "resources/list", "resources", cancel)
        templates = self._if_offered(
            "resources", "resources/templates/list", "resourceTemplates", cancel
        )
        return listed + templates

    def prompts(self) -> list[Json]:
        return self._if_offered("prompts", "prompts/list", "prompts", CancelToken())

    def _if_offered(
        self, capability: str, method: str, field: str, cancel: CancelToken
    ) -> list[Json]:
        with contextlib.suppress(ToolError):  # servers declare more than they have
            if capability in self.capabilities:
                return [row for row in self._listed(method, field, cancel) if isinstance(row, dict)]
        return []

    def _listed(self, method: str, field: str, cancel: CancelToken) -> list[Json]:
        """Return the entries of a list, from all its pages."""
        found: list[Json] = []
        paging: Json = {}
        for _ in range(_MOST_LISTED_PAGES):
            page = self.request(method, paging, cancel)
            if isinstance(page.get(field), list):
                found += page[field]
            if not page.get("nextCursor"):
                return found
            paging = {"cursor": page["nextCursor"]}
        raise ToolError(f"The MCP server {self._address} lists {field} without end.")

    def request(
        self, method: str, parameters: Json, cancel: CancelToken, headers: Json | None = None
    ) -> Json:
        """Send a request, and return its result. If the session was lost, try once in a new one."""
        try:
            with contextlib.suppress(SessionLost):
                return self._send(self._connected(cancel), method, parameters, cancel, headers)
            return self._send(self._connected(cancel), method, parameters, cancel, headers)
        except (NetworkError, RpcError, ValueError, AttributeError) as error:
            problem = str(error).replace("mcp.request.timeout", "mcp.timeout")
            problem = problem.removesuffix(_FIXED_LIMIT_ADVICE).rstrip(".")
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
        filled = functools.partial(with_variables, folder=self._config.folder)
        extras = {name: filled(value) for name, value in self._address.extras.items()}
        if isinstance(target, str):
            return HttpChannel(filled(target), extras, limit, self._config)
        folder = os.path.expanduser(filled(self._address.folder))
        if folder and not os.path.isdir(folder):
            raise ConfigError(f"An MCP server is to start in {folder}, which is not a folder.")
        return PipeChannel([filled(word) for word in target], extras, limit, folder or None)

    def _introduce(self, channel: PipeChannel | HttpChannel, cancel: CancelToken) -> None:
        """Find out which form of the protocol the server speaks, and its name.

        The handshake comes first: some older servers never answer a method that they do not know.
        """
        self._is_stateless = self._config.flag("mcp.stateless")
        refusal = ""
        if not self._is_stateless:
            try:
                self._shake_hands(channel, cancel)
                return
            except RpcError as error:
                refusal = f'it answered initialize with "{error}", and then: '
            self._is_stateless = True
        try:
            found = self._send(channel, "server/discover", {}, cancel)
        except RpcError as error:
            raise RpcError(f"{refusal}{error}") from None
        self._take_description(found, found.get("_meta", {}).get(MCP_META + "serverInfo", {}))

    def _take_description(self, answer: Json, server: Json) -> None:
        self.name = str(server.get("name", ""))
        self.instructions = str(answer.get("instructions") or "").strip()
        self.capabilities = dict(answer.get("capabilities") or {})

    def _shake_hands(self, channel: PipeChannel | HttpChannel, cancel: CancelToken) -> None:
        offer = dict(protocolVersion=MCP_HANDSHAKES[-1], capabilities={}, clientInfo=MCP_IDENTITY)
        agreed = self._send(channel, "initialize", offer, cancel)
        version = agreed.get("protocolVersion")
        if version not in MCP_HANDSHAKES:
            raise NetworkError(f"it speaks only the revision {version!r:.20}")
        self._take_description(agreed, agreed.get("serverInfo", {}))
        channel.notify(RpcMessage.notification("notifications/initialized"))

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
        routing = {}
        if self._is_stateless:
            routing = _routing_headers(method, parameters, headers or {})
            parameters = {**parameters, "_meta": _STATELESS_META}
        message = RpcMessage.request(next(self._ids), method, parameters)
        try:
            limit = timeout or self._config.duration("mcp.timeout")
            answer = channel.exchange(message, routing, limit, cancel)
        except BaseException:
            # Without a session, closing the request's connection has cancelled it.
            is_cancelled = bool(routing) and isinstance(channel, HttpChannel)
            if method == "tools/call" and not is_cancelled:
                about = {"requestId": message["id"]}
                channel.notify(RpcMessage.notification("notifications/cancelled", about))
            raise
        return answer.result()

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
    if name := parameters.get("name") or parameters.get("uri"):
        headers["Mcp-Name"] = name
    headers.update(further)
    return {name: mcp_header(value) for name, value in headers.items()}


def with_variables(text: str, folder: str) -> str:
    """Fill in `${NAME}`, `${NAME:-default}` and the editors' `${env:NAME}` and the like."""
    predefined = {
        "workspaceFolder": folder,
        "workspaceFolderBasename": os.path.basename(folder),
        "userHome": os.path.expanduser("~"),
        "pathSeparator": os.sep,
    }

    def value(found: re.Match[str]) -> str:
        source, name, default = found.groups()
        if source == "input:":
            raise ConfigError(f"Only VS Code asks for {found[0]}. Write ${{env:NAME}} there.")
        given = predefined.get(name) or os.environ.get(name) or default
        if given is None:
            raise ConfigError(f"An MCP server needs ${name}, which is unset or empty. Set it.")
        return given

    return re.sub(_VARIABLE_WITH_DEFAULT, value, text)
