"""An MCP server behind a URL: Streamable HTTP."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from ..base.cancel import CancelToken
from ..base.errors import NetworkError
from ..base.jsondata import Json, dump_json
from ..base.text import one_line
from ..config.config import Config
from ..net.framing import sse_events, stream_lines
from ..net.http import HttpClient, HttpResponse, Timeouts
from ..net.jsonrpc import RpcError, RpcMessage
from .protocol import answer_for_server

_MCP_CONNECT_SECONDS = 10
_MCP_NOTIFY_SECONDS = 2
_OLD_TRANSPORT_ADVICE = (
    " It seems to speak only the old SSE transport, which zsmith does not. Give its Streamable "
    "HTTP address, which often ends in /mcp, or start it as a command"
)


class SessionLost(NetworkError):
    """The server has forgotten us, and so has not acted on the request."""


class HttpChannel:
    """Posts messages to a server, and keeps the headers of the session that it opens."""

    def __init__(self, url: str, headers: Mapping[str, str], limit: int, config: Config) -> None:
        self.is_open = True
        self._url = url
        self._limit = limit
        self._client = HttpClient(config)
        self._headers = {"Accept": "application/json, text/event-stream", **headers}
        self._headers["Content-Type"] = "application/json"

    def notify(self, message: Json) -> None:
        """Send a message that needs no answer."""
        self._send_and_forget("POST", [dump_json(message).encode()])

    def _send_and_forget(self, method: str, body: list[bytes]) -> None:
        limits = Timeouts("mcp", _MCP_NOTIFY_SECONDS, _MCP_NOTIFY_SECONDS)
        with (
            contextlib.suppress(NetworkError),
            self._client.open(
                method, self._url, limits, CancelToken(), self._headers, body
            ) as response,
        ):
            response.drain()

    def exchange(
        self, message: Json, headers: Json, timeout: float | None, cancel: CancelToken
    ) -> RpcMessage:
        """Send a request, and return its answer. Raises SessionLost if the session has ended."""
        sent = {**self._headers, **headers}
        body = [dump_json(message).encode()]
        limits = Timeouts("mcp", _MCP_CONNECT_SECONDS, timeout)
        with self._client.open("POST", self._url, limits, cancel, sent, body) as response:
            if response.status == 404 and "Mcp-Session-Id" in sent:
                self.is_open = False
                raise SessionLost("it has ended the session")
            answer = self._answer(response, message["id"])
            response.drain()
        if message["method"] == "initialize" and not answer.is_error:
            self._headers["MCP-Protocol-Version"] = str(answer.result().get("protocolVersion"))
            session = response.header("Mcp-Session-Id")
            if session:
                self._headers["Mcp-Session-Id"] = session
        return answer

    def _answer(self, response: HttpResponse, request_id: int) -> RpcMessage:
        """Return the answer in a response, and reply to the server's own requests on the way."""
        overflow = NetworkError("it sent more than mcp.message.max.bytes")
        chunks = response.chunks_within(self._limit, overflow)
        if "event-stream" in response.header("Content-Type"):
            events = sse_events(stream_lines(chunks))
        else:
            events = iter([("", b"".join(chunks).decode(errors="replace"))])
        text = ""
        for _, text in events:
            try:
                message = RpcMessage(text)
            except RpcError:
                continue
            if message.is_request:
                self.notify(answer_for_server(message))
            elif message.id == request_id or message.is_error:  # an error may lack the id
                return message
        advice = " Check its headers." if response.status in (401, 403) else ""
        if response.status == 405 or (response.status == 404 and "/sse" in self._url):
            advice = _OLD_TRANSPORT_ADVICE
        raise RpcError(f"It answered {response.status}: {one_line(text, 200)}{advice}")

    def close(self) -> None:
        if self.is_open and "Mcp-Session-Id" in self._headers:
            self._send_and_forget("DELETE", [])
        self.is_open = False
        self._client.close()
