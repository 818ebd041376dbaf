"""Bare `zsmith fleet`: the live table, above a prompt for an agent that has the fleet's tools."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Mapping

from zsmith import Approval, Cancelled, Json, ZsmithError

from ..code.approval import Proposal
from ..code.chat import Chat
from ..code.coder import Coder
from ..code.command import add_fleet_tools
from ..code.slash.target import SlashCommand
from ..terminal.styles import styled
from .table import APPROVAL, FAILED, state_of, table
from .wire import FleetError, ask, ask_if_running

STYLES = {
    APPROVAL: "yellow",
    "awaiting input": "green",
    FAILED: "red",
    "errored": "red",
    "done": "dim",
}
REFRESH_SECONDS = 0.5


class Board:
    """The coloured table of sessions, which is read from the daemon at intervals."""

    def __init__(self) -> None:
        self._rows: list[str] = []
        self._read_at = 0.0

    def rows(self, most: int) -> list[str]:
        """Return the lines to show: at most `most` of the table, and a count of the rest."""
        if time.monotonic() - self._read_at > REFRESH_SECONDS:
            self._read_at = time.monotonic()
            with contextlib.suppress(FleetError):
                self._rows = self._read()
        rows = ["", *self._rows[:most]]
        if len(self._rows) > most:
            rows.append(styled(f"… {len(self._rows) - most} more", "dim"))
        return rows

    def _read(self) -> list[str]:
        sessions = ask_if_running("sessions")
        if sessions is None:
            return [styled("The daemon has ended. Any fleet command starts it again.", "dim")]
        if not sessions:
            return [styled("No sessions yet. Ask for one here, or run `zsmith fleet new`.", "dim")]
        sessions.sort(key=_urgency)
        heading, *rows = table(sessions)
        lines = []
        if sessions[0]["approval"]:
            lines.append(styled("/approve shows the call that waits, and asks you.", "yellow"))
        lines.append(styled(heading, "bold"))
        for session, row in zip(sessions, rows):
            lines.append(styled(row, STYLES.get(state_of(session), "")))
        return lines


def _urgency(session: Json) -> tuple[bool, bool]:
    """Sort those that wait for an approval first, and those that are done last."""
    return not session["approval"], session["state"] == "done"


def _first_waiting(start_of_id: str) -> Json | None:
    """Return the first session that waits for an approval, among those whose id starts so."""
    sessions: list[Json] = ask("sessions")
    for session in sessions:
        if session["id"].startswith(start_of_id) and session["approval"]:
            return session
    return None


def _ask_for_session(chat: Chat, start_of_id: str) -> str:
    """Show the whole of what a session waits for, and pass the user's answer on."""
    waiting = _first_waiting(start_of_id)
    if not waiting:
        return "No such session waits for an approval."

    def ask_user() -> str:
        approval = waiting["approval"]
        # The request is marked as explicit, so it takes a typed answer and offers no mode of ours.
        request = Approval(
            agent="code",
            tool=f"session {waiting['id']}",
            arguments={},
            explicit=True,
            call_id=os.urandom(4).hex(),
        )
        with contextlib.suppress(Cancelled), chat.coder.conversation.scope():
            is_approved = chat.ask(Proposal(request, approval["text"])) == "y"
            ask("approve", id=waiting["id"], number=approval["number"], is_approved=is_approved)
        return ""

    chat.start(ask_user)
    return ""


def show_board(settings: Mapping[str, object]) -> None:
    """Show the table and the prompt. It works without a model, until a prompt is sent."""
    ask("sessions")  # starts the daemon
    with Coder(settings) as coder:
        chat = Chat(coder)
        add_fleet_tools(coder, by_default=True)
        with contextlib.suppress(ZsmithError):
            coder.open_model()
        chat.board = Board().rows
        chat.own_commands["/approve"] = SlashCommand(
            lambda _chat, name: _ask_for_session(chat, name), "[ID]", "answer a session's approval"
        )
        chat.run("")
