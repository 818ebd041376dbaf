"""Lending this terminal to a session."""

from __future__ import annotations

import base64
import contextlib
import os
import sys
import termios
import tty

from zsmith import CONSOLE, is_terminal, readable

from .wire import FleetError, Line, ask, opened

DETACH = b"\x1d"  # Ctrl-]
# Leave the second screen, and switch off what a program may have left on: colours, mouse, paste.
TIDY_UP = b"\x1b[?1047l\x1b[0m\x1b[?1000;1002;1003;1006;2004l\x1b[?25h\x1b[999B\r\n"


def attach(start_of_id: str) -> None:
    if not (is_terminal(sys.stdin) and is_terminal(sys.stdout)):
        raise FleetError("Attaching needs a terminal. Use `zsmith fleet send` and `logs`.")
    session, line = opened("attach", id=start_of_id)
    CONSOLE.note(f"Attached to {session['id']}. Ctrl-] detaches.", "dim")
    modes = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSANOW)
        with contextlib.closing(line), contextlib.suppress(OSError):
            _relay(line)
    finally:
        os.write(1, TIDY_UP)
        termios.tcsetattr(0, termios.TCSADRAIN, modes)
    state = ask("session", id=session["id"])["state"]
    ending = "has ended" if state in ("done", "errored") else "goes on in the background"
    CONSOLE.note(f"{session['id']} {ending}.")


def _relay(line: Line) -> None:
    size = None
    while True:
        if size != (size := os.get_terminal_size(1)):
            line.send({"size": [size.lines or 24, size.columns or 80]})
        ready = readable([0, line.socket.fileno()], 0.2)
        if 0 in ready:
            keys, detaches, _ = (typed := os.read(0, 65536)).partition(DETACH)
            line.send({"keys": base64.b64encode(keys).decode()})
            if detaches or not typed:
                return
        if line.socket.fileno() in ready:
            if not (data := line.socket.recv(65536)):
                return
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
