"""Reaching the daemon, which is started if need be. Each message is one line of JSON."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
from collections.abc import Iterator
from typing import Any

from zsmith import ToolError, home_path, make_private_folder

SESSION_VARIABLE = "ZSMITH_FLEET_SESSION"
PROTOCOL = 1
START_SECONDS = 60
START_POLL_SECONDS = 0.02
LONGEST_SOCKET_PATH = 100
DAEMON_ENDED = "The fleet's daemon has ended. Try again."


class FleetError(ToolError):
    """The daemon cannot be reached, or cannot do what was asked."""


def own_session() -> str:
    """Return the id of the session that this process is, or "".

    A program that was started in a session's shell has the variable too, and does not count.
    """
    session = os.environ.get(SESSION_VARIABLE, "")
    if session and os.getsid(0) == os.getpid():
        return session
    return ""


def fleet_path(*parts: str) -> str:
    return home_path("fleet", *parts)


@contextlib.contextmanager
def socket_address() -> Iterator[str]:
    """Yield the path of the daemon's socket, which holds inside the `with` block.

    A socket's path must be short. A link in a private temporary folder gives any folder one.
    """
    path = os.path.join(make_private_folder(fleet_path()), "socket")
    if len(os.fsencode(path)) <= LONGEST_SOCKET_PATH:
        yield path
        return
    import tempfile

    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # $TMPDIR may itself be too long
        os.symlink(fleet_path(), os.path.join(short, "fleet"))
        yield os.path.join(short, "fleet", "socket")


def own_program(module: str) -> list[str]:
    """Return the command that runs `main` of one of our modules, however zsmith was installed."""
    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    start = f"from zsmith_cli.{module} import main; sys.exit(main())"
    code = f"import sys; sys.path.insert(0, {root!r}); {start}"
    return [sys.executable, "-I", "-c", code]


class Line:
    """One connection, from either end."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.file = connection.makefile("rb")

    def send(self, message: Any) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def __iter__(self) -> Iterator[Any]:
        with contextlib.suppress(OSError, ValueError):
            yield from map(json.loads, self.file)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.file.close()
        self.socket.close()


def connected() -> Line | None:
    """Return a connection to the daemon, or None if none is running."""
    if not hasattr(socket, "AF_UNIX"):
        raise FleetError("The fleet needs Linux or macOS.")
    connection = socket.socket(socket.AF_UNIX)
    with socket_address() as address, contextlib.suppress(FileNotFoundError, ConnectionError):
        connection.connect(address)
        return Line(connection)
    connection.close()
    return None


def _started() -> Line:
    """Start the daemon, and return a connection to it.

    Of two daemons that start at once, one finds the lock taken and ends.
    """
    import subprocess
    import time

    from zsmith import Launch, open_for_append

    if own_session():  # it would undo the shutdown that is about to end this process
        raise FleetError(DAEMON_ENDED)
    variables = {**os.environ, "ZSMITH_HOME": home_path()}
    variables.pop(SESSION_VARIABLE, None)
    launch = Launch(own_program("fleet.daemon"), variables, "/")
    deadline = time.monotonic() + START_SECONDS
    daemon = None
    while time.monotonic() < deadline:
        exit_code = daemon.poll() if daemon else None
        if exit_code:
            break
        if not daemon or exit_code == 0:  # the lock's holder may have been on its way out
            with open_for_append(fleet_path("daemon.log")) as log:
                daemon = launch.start(subprocess.DEVNULL, log, log)
        time.sleep(START_POLL_SECONDS)
        if line := connected():
            return line
    raise FleetError(f"The fleet's daemon did not start. See {fleet_path('daemon.log')}.")


def opened(operation: str, /, **arguments: Any) -> tuple[Any, Line]:
    """Ask for an operation. Return its result, and the connection for what follows it."""
    return _exchanged(connected() or _started(), operation, arguments)


def _exchanged(line: Line, operation: str, arguments: dict[str, Any]) -> tuple[Any, Line]:
    with contextlib.suppress(OSError):
        line.send({"protocol": PROTOCOL, "operation": operation, "arguments": arguments})
    answer = next(iter(line), {"error": DAEMON_ENDED})
    if "error" in answer:
        line.close()
        raise FleetError(answer["error"])
    return answer["result"], line


def ask(operation: str, /, **arguments: Any) -> Any:
    """Return the result of an operation. The daemon is started if none is running."""
    result, line = opened(operation, **arguments)
    line.close()
    return result


def ask_if_running(operation: str) -> Any:
    """Return the result, or None without a daemon, so that watching does not undo a shutdown."""
    line = connected()
    if not line:
        return None
    with contextlib.closing(line):
        result, _ = _exchanged(line, operation, {})
    return result
