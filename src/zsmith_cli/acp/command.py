"""Serve the coding agent, or a script's agent, to an editor: the Agent Client Protocol on stdio."""

from __future__ import annotations

import argparse
import contextlib
import os
import threading
from collections.abc import Callable, Mapping

from zsmith import (
    CONSOLE,
    MALFORMED,
    Agent,
    CancelToken,
    ConfigError,
    Json,
    RpcError,
    RpcMessage,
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
from .connection import Answer, Connection
from .login import LOGIN_METHOD, log_in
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
    about = "choose the model and enter its key, at a terminal"
    parser.add_argument("--login", action="store_true", help=about)
    add_model_option(parser)
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    # An editor cannot take back the start of a reply, which a patient retry would send again.
    settings = {"log.sink": "none", "http.retry.patient": False, **settings_of(options)}
    if options.mode:
        settings["code.mode"] = options.mode
    if options.login:
        return log_in(settings_of(options))
    connection = Connection(*taken_stdio())
    editor = EditorService(connection, settings, options.script)
    try:
        connection.serve(editor.accept)
    finally:
        editor.close()
    return 0


class EditorService:
    """The methods that a client may call."""

    def __init__(
        self, connection: Connection, settings: Mapping[str, object], script: str | None
    ) -> None:
        self._connection = connection
        self._settings = settings
        self._script = os.path.abspath(script) if script else None
        self._scripts_agent: Agent | None = None
        self._sessions: dict[str, Session] = {}
        self._opening = threading.Lock()

    def accept(self, message: RpcMessage) -> Callable[[], Answer]:
        """Give each prompt its token as it arrives, so that a cancel reaches all before it."""
        cancel = CancelToken()
        with contextlib.suppress(RpcError, *MALFORMED):  # a request's answer says what is wrong
            if message.method == "session/cancel":
                self._session(message.parameters()).cancel_prompts()
            elif message.method == "session/prompt":
                self._session(message.parameters()).prompts_in_flight.add(cancel)
        return lambda: self._handle(message.method, message.parameters(), cancel)

    def _handle(self, method: str, parameters: Json, cancel: CancelToken) -> Answer:
        if method == "session/prompt":
            return Answer(self._session(parameters).prompt(parameters["prompt"], cancel))
        handlers: dict[str, Callable[[Json], Answer]] = {
            "initialize": self._initialize,
            "authenticate": lambda _: Answer({}),  # --login has done it, as a new session shows
            "session/new": self._new,
            "session/load": self._load,
            "session/set_mode": self._set_mode,
        }
        if method not in handlers:
            raise RpcError(f"There is no method {method:.80}.", RpcError.NO_SUCH_METHOD)
        return handlers[method](parameters)

    def _session(self, parameters: Json) -> Session:
        if parameters["sessionId"] not in self._sessions:
            raise RpcError("That session is not open. Load it first.")
        return self._sessions[parameters["sessionId"]]

    def _initialize(self, parameters: Json) -> Answer:
        client = parameters.get("clientCapabilities") or {}
        has_terminal = (client.get("auth") or {}).get("terminal")
        has_terminal = has_terminal or (client.get("_meta") or {}).get("terminal-auth")
        result = {
            "protocolVersion": PROTOCOL_VERSION,
            "agentCapabilities": CAPABILITIES,
            "agentInfo": {"name": "zsmith", "version": __version__},
            "authMethods": [LOGIN_METHOD] if has_terminal else [],
        }
        return Answer(result)

    def _new(self, parameters: Json) -> Answer:
        session = self._open(parameters, "")
        return Answer({"sessionId": session.id, **_modes_of(session)}, session.announce_commands)

    def _load(self, parameters: Json) -> Answer:
        if earlier := self._sessions.pop(parameters["sessionId"], None):
            earlier.cancel_prompts()
            earlier.agent.close(wait=True)
        session = self._open(parameters, parameters["sessionId"])
        session.replay()
        return Answer(_modes_of(session), session.announce_commands)

    def _open(self, parameters: Json, stored_id: str) -> Session:
        with self._opening:  # an agent takes its settings and its tree from the working folder
            self._enter(parameters["cwd"])
            name, agent = self._script_agent(stored_id) if self._script else self._coder(stored_id)
        for server in parameters.get("mcpServers") or ():
            _connect(agent, server)
        self._sessions[name] = Session(name, agent, self._connection)
        return self._sessions[name]

    def _enter(self, folder: str) -> None:
        try:
            if self._scripts_agent and not os.path.samefile(folder, "."):
                raise ConfigError(
                    f"This script's agent works in {os.getcwd()}, and its tools would follow it "
                    f"to {folder}. Start another `zsmith acp` for that folder."
                )
            os.chdir(folder)
        except OSError as error:
            raise ConfigError(f"Cannot use {folder}: {error.strerror}.") from None

    def _coder(self, stored_id: str) -> tuple[str, Agent]:
        coder = Coder(self._settings)
        add_mcp_servers(coder)
        if stored_id:
            coder.take_up(stored_id, keep_model="model" in self._settings)
        coder.open_model()
        return coder.card.id, coder

    def _script_agent(self, stored_id: str) -> tuple[str, Agent]:
        agent = self._scripts_agent or served_agent(self._script, self._settings)
        self._scripts_agent = agent
        name = stored_id or os.urandom(8).hex()
        config = conversation_of(agent).config
        if stored_id and not os.path.exists(session_path(config, SESSION_PREFIX + name)):
            raise ConfigError(f"No conversation has the id {name!r:.80}.")
        return name, agent.fork().with_session(SESSION_PREFIX + name)

    def _set_mode(self, parameters: Json) -> Answer:
        coder = self._session(parameters).agent
        if not isinstance(coder, Coder) or parameters["modeId"] not in coder.modes:
            raise RpcError("There is no such mode here.")
        coder.switch_mode(parameters["modeId"])
        return Answer({})

    def close(self) -> None:
        """Stop every run, so that each session is left whole."""
        for session in list(self._sessions.values()):
            session.cancel_prompts()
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
    pairs = server.get("env") or server.get("headers") or ()
    extras = {pair["name"]: pair["value"] for pair in pairs}
    try:
        address = server.get("url") or [server["command"], *server.get("args", ())]
        agent.with_mcp(address, name=server["name"], env=extras, headers=extras)
    except ConfigError as error:
        CONSOLE.warn(f"Going on without {server['name']}. {error}")
