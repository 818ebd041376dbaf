"""Serve the coding agent, or a script's agent, to an editor: the Agent Client Protocol on stdio."""

from __future__ import annotations

import argparse
import os
import threading
from collections.abc import Callable, Mapping

from zsmith import (
    CONSOLE,
    NO_SUCH_METHOD,
    Agent,
    CancelToken,
    ConfigError,
    Json,
    RpcError,
    __version__,
    add_model_option,
    add_settings_option,
    conversation_of,
    session_path,
    settings_of,
)

from ..agents.mcp_files import add_mcp_servers
from ..agents.options import MODES
from ..code.coder import Coder
from ..serve.mcp_command import taken_stdio
from ..serve.script import served_agent
from .connection import INVALID_PARAMETERS, Connection
from .session import Session

PROTOCOL_VERSION = 1
CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True},
}
SESSION_PREFIX = "acp-"  # so that no client can name a session of the script's own


def configure(parser: argparse.ArgumentParser) -> None:
    about = "a file that defines `agent`; default: the coding agent"
    parser.add_argument("script", metavar="SCRIPT", nargs="?", help=about)
    parser.add_argument("--mode", choices=MODES, help="who approves risky calls; default: manual")
    add_model_option(parser)
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    # An editor cannot take back the start of a reply, which a patient retry would send again.
    settings = {"log.sink": "none", "http.retry.patient": False, **settings_of(options)}
    if options.mode:
        settings["code.mode"] = options.mode
    connection = Connection(*taken_stdio())
    script = served_agent(options.script, settings) if options.script else None
    editor = EditorService(connection, settings, script)
    try:
        connection.serve(editor.handle, editor.on_arrival)
    finally:
        editor.close()
    return 0


class EditorService:
    """The methods that a client may call."""

    def __init__(
        self, connection: Connection, settings: Mapping[str, object], script: Agent | None
    ) -> None:
        self._connection = connection
        self._settings = settings
        self._script = script
        self._sessions: dict[str, Session] = {}
        self._opening = threading.Lock()

    def on_arrival(self, method: str, parameters: Json) -> None:
        """Give each prompt its token in the order of arrival, so that no cancel comes too early."""
        if method == "session/cancel":
            self._sessions[parameters["sessionId"]].cancel.cancel()
        elif method == "session/prompt":
            self._sessions[parameters["sessionId"]].cancel = CancelToken()

    def handle(self, method: str, parameters: Json) -> Json:
        handlers: dict[str, Callable[[Json], Json]] = {
            "initialize": self._initialize,
            "session/new": self._new,
            "session/load": self._load,
            "session/prompt": lambda asked: self._session(asked).prompt(asked["prompt"]),
            "session/set_mode": self._set_mode,
        }
        if method not in handlers:
            raise RpcError(f"There is no method {method!s:.80}.", NO_SUCH_METHOD)
        return handlers[method](parameters)

    def _session(self, parameters: Json) -> Session:
        if parameters["sessionId"] not in self._sessions:
            raise RpcError("That session is not open. Load it first.", INVALID_PARAMETERS)
        return self._sessions[parameters["sessionId"]]

    def _initialize(self, _parameters: Json) -> Json:
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentCapabilities": CAPABILITIES,
            "agentInfo": {"name": "zsmith", "version": __version__},
            "authMethods": [],
        }

    def _new(self, parameters: Json) -> Json:
        session = self._open(parameters, "")
        return {"sessionId": session.id, **_modes_of(session)}

    def _load(self, parameters: Json) -> Json:
        if earlier := self._sessions.pop(parameters["sessionId"], None):
            earlier.cancel.cancel()
            earlier.agent.close(wait=True)
        session = self._open(parameters, parameters["sessionId"])
        session.replay()
        return _modes_of(session)

    def _open(self, parameters: Json, stored_id: str) -> Session:
        name, agent = (
            self._script_agent(stored_id) if self._script else self._coder(parameters, stored_id)
        )
        for server in parameters.get("mcpServers") or ():
            _connect(agent, server)
        self._sessions[name] = Session(name, agent, self._connection)
        return self._sessions[name]

    def _coder(self, parameters: Json, stored_id: str) -> tuple[str, Agent]:
        with self._opening:  # an agent takes its settings and its tree from the working folder
            try:
                os.chdir(parameters["cwd"])
            except OSError as error:
                raise ConfigError(f"Cannot use {parameters['cwd']}: {error.strerror}.") from None
            coder = Coder(self._settings)
            add_mcp_servers(coder)
        if stored_id:
            coder.take_up(stored_id, keep_model="model" in self._settings)
        coder.open_model()
        return coder.card.id, coder

    def _script_agent(self, stored_id: str) -> tuple[str, Agent]:
        assert self._script
        name = stored_id or os.urandom(8).hex()
        config = conversation_of(self._script).definition.config
        if stored_id and not os.path.exists(session_path(config, SESSION_PREFIX + name)):
            raise ConfigError(f"No conversation has the id {name!r:.80}.")
        return name, self._script.fork().with_session(SESSION_PREFIX + name)

    def _set_mode(self, parameters: Json) -> Json:
        coder = self._session(parameters).agent
        if not isinstance(coder, Coder) or parameters["modeId"] not in coder.modes:
            raise RpcError("There is no such mode here.", INVALID_PARAMETERS)
        coder.mode = parameters["modeId"]
        return {}

    def close(self) -> None:
        """Stop every run, so that each session is left whole."""
        for session in list(self._sessions.values()):
            session.cancel.cancel()
        self._connection.wait_for_requests()
        for session in list(self._sessions.values()):
            session.close()


def _modes_of(session: Session) -> Json:
    coder = session.agent
    if not isinstance(coder, Coder):
        return {}
    available = [{"id": mode, "name": mode} for mode in coder.modes]
    return {"modes": {"currentModeId": coder.mode, "availableModes": available}}


def _connect(agent: Agent, server: Json) -> None:
    """Add one of the client's MCP servers. A failure costs only its tools."""
    extras = {
        pair["name"]: pair["value"] for pair in server.get("env") or server.get("headers") or ()
    }
    try:
        address = server.get("url") or [server["command"], *server.get("args", ())]
        agent.with_mcp(address, name=server["name"], env=extras, headers=extras)
    except ConfigError as error:
        CONSOLE.warn(f"Going on without {server['name']}. {error}")
