"""Offer a script's agent, or some tools, to MCP clients: over stdio, or with --port over HTTP."""

from __future__ import annotations

import argparse
import functools
import os
import sys
import threading
from typing import Annotated, BinaryIO

from zsmith import (
    MCP_HANDSHAKES,
    NOBODY,
    PERMISSION_PREFIX,
    Agent,
    CancelToken,
    Config,
    Control,
    Json,
    RpcError,
    RpcMessage,
    RpcPipe,
    Tool,
    ToolError,
    add_model_option,
    add_settings_option,
    check_cancelled,
    conversation_of,
    mcp_header,
    settings_of,
    tool_name_for,
)

from ..agents.options import add_address_options
from ..agents.scripts import MODULE
from ..agents.toolsets import add_tools_option, named_tools
from .exchange import Exchange
from .mcp_service import (
    HEADER_MISMATCH,
    SERVER_BUSY,
    McpService,
    stateless_version,
)
from .script import served_agent
from .server import Server


class AgentTool(Tool):
    parallel = True

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.name = tool_name_for(agent.name)
        script_docstring = sys.modules[MODULE].__doc__ or ""
        about = " ".join(script_docstring.split())
        self.description = f"Hand a task to the agent {agent.name}, and get its answer. {about}"

    def execute(self, prompt: Annotated[str, "All that it needs: it sees nothing else."]) -> str:
        with self._agent.fork() as agent:
            result = conversation_of(agent).ask(prompt, Control(CancelToken()), may_pause=False)
        check_cancelled()
        if result.stop_reason != "end_turn":
            raise ToolError(f"{result.stop_warning()} {result.text_with_doubts()}")
        return result.text_with_doubts()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", nargs="?", help="a file that defines `agent`")
    add_tools_option(parser)
    add_address_options(parser, None)
    add_model_option(parser)
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    if not (options.script or options.tools):
        options.parser.error("name a script, or tools with --tools")
    pipes = taken_stdio() if options.port is None else None
    with Agent("mcp", config=settings_of(options), tools=named_tools(options)) as host:
        config = conversation_of(host.with_user(NOBODY)).config
        config.set_default(PERMISSION_PREFIX + "default", "allow")  # the client confirms
        if options.script:
            host.with_tool(AgentTool(served_agent(options.script, settings_of(options))))
        service = McpService(host)
        if pipes:
            pipe = RpcPipe(*pipes, config.integer("serve.body.max.bytes"))
            PipeServer(service, pipe, config).serve()
        else:
            routes = {"/mcp": {"POST": functools.partial(answer_post, service)}}
            server = Server(options.host, options.port, routes, config)
            server.run(f"Serving MCP on {server.url}/mcp")
    return 0


def taken_stdio() -> tuple[BinaryIO, BinaryIO]:
    """Return stdin and stdout, for the protocol alone.

    From now on, what anything else prints goes to stderr, and it reads nothing.
    """
    source = os.fdopen(os.dup(0), "rb")
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return source, output


class PipeServer:
    """MCP over stdio, with a thread for each tool call."""

    def __init__(self, service: McpService, pipe: RpcPipe, config: Config) -> None:
        self._service = service
        self._pipe = pipe
        self._most = config.integer("serve.max.requests")
        self._calls: dict[threading.Thread, CancelToken] = {}

    def serve(self) -> None:
        """Answer messages until the input ends, and then cancel the calls that still run."""
        try:
            for message in self._pipe.calls():
                if message.method == "tools/call":
                    self._start_call(message)
                else:
                    self._answer(message, CancelToken())
            for thread in self._calls:  # a quick call that came through a shell's pipe
                thread.join(1 / len(self._calls))
        finally:
            for thread, cancel in self._calls.items():
                cancel.cancel()
                thread.join(1)

    def _start_call(self, message: RpcMessage) -> None:
        self._calls = {
            thread: cancel for thread, cancel in self._calls.items() if thread.is_alive()
        }
        if len(self._calls) >= self._most:
            busy = RpcError("Too many calls at once", SERVER_BUSY)
            self._pipe.send(busy.answer_to(message.id))
            return
        cancel = CancelToken()
        thread = threading.Thread(target=self._answer, args=[message, cancel], daemon=True)
        self._calls[thread] = cancel
        thread.start()

    def _answer(self, message: RpcMessage, cancel: CancelToken) -> None:
        if answer := self._service.answer(message, cancel):
            self._pipe.send(answer)


def answer_post(service: McpService, exchange: Exchange) -> None:
    """Answer one message over HTTP.

    A session's id only keeps one client from cancelling another's request.
    """
    request_id = None
    try:
        message = RpcMessage(exchange.text())
        request_id = message.id
        _check_headers(exchange, message)
    except RpcError as error:
        return exchange.answer(error.answer_to(request_id), 400)
    if message.method == "initialize":
        exchange.answer_headers["Mcp-Session-Id"] = os.urandom(16).hex()
    client = exchange.header("Mcp-Session-Id") or os.urandom(8).hex()
    answer = service.answer(message, exchange.cancel, client)
    if not answer:
        return exchange.answer("", 202)
    return exchange.answer(answer, _http_status(answer, message))


def _http_status(answer: Json, request: RpcMessage) -> int:
    """Return an answer's status. An error shows in it only in the stateless revision."""
    if "error" not in answer or not stateless_version(request.parameters()):
        return 200
    return 404 if answer["error"]["code"] == RpcError.NO_SUCH_METHOD else 400


def _check_headers(exchange: Exchange, message: RpcMessage) -> None:
    """Raise RpcError for a request whose headers and body disagree."""
    parameters = message.parameters()
    version = stateless_version(parameters)
    if not version:
        is_known = exchange.header("MCP-Protocol-Version") in ("", *MCP_HANDSHAKES)
        if message.is_request and not is_known:
            raise RpcError("params._meta is missing")
        return
    expected = {"MCP-Protocol-Version": version, "Mcp-Method": message.method}
    if "name" in parameters:
        expected["Mcp-Name"] = parameters["name"]
    for name, value in expected.items():
        if exchange.header(name) != mcp_header(str(value)):
            raise RpcError(f"The header {name} does not match the body", HEADER_MISMATCH)
