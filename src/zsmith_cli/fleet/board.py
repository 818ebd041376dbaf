"""Bare `zsmith fleet`: the live table, above a prompt for an agent that has the fleet's tools."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping

from zsmith import ZsmithError

from ..code.chat import Chat
from ..code.coder import Coder
from ..code.command import add_fleet_tools
from ..terminal.styles import styled
from .table import APPROVAL, state_of, table
from .wire import FleetError, ask, ask_if_running

STYLES = {APPROVAL: "yellow", "awaiting input": "green", "errored": "red", "done": "dim"}


class Board:
    def __init__(self) -> None:
        self._rows: list[str] = []
        self._read_at = 0.0

    def rows(self, most: int) -> list[str]:
        """Those that wait for an approval come first, and those that are done last."""
        if time.monotonic() - self._read_at > 0.5:
            self._read_at = time.monotonic()
            with contextlib.suppress(FleetError):
                self._rows = self._read()
        rows = ["", *self._rows[:most]]
        if len(self._rows) > most:
            rows.append(styled(f"… {len(self._rows) - most} more", "dim"))
        return rows

    def _read(self) -> list[str]:
        if (found := ask_if_running("sessions")) is None:
            return [styled("The daemon has ended. Any fleet command starts it again.", "dim")]
        sessions = sorted(found, key=lambda x: (not x["approval"], x["state"] == "done"))
        if not sessions:
            return [styled("No sessions yet. Ask for one here, or run `zsmith fleet new`.", "dim")]
        head, *rows = table(sessions)
        lines = [styled(row, STYLES.get(state_of(x), "")) for x, row in zip(sessions, rows)]
        lines.insert(0, styled(head, "bold"))
        hint = styled("Answer with `zsmith fleet approve ID`, or `attach ID`.", "yellow")
        return [hint, *lines] if sessions[0]["approval"] else lines


def show_board(settings: Mapping[str, object]) -> None:
    """It works without a model too, until a prompt is sent."""
    ask("sessions")  # starts the daemon
    with Coder(settings) as coder:
        chat = Chat(coder)
        add_fleet_tools(coder, chat.gate, by_default=True)
        with contextlib.suppress(ZsmithError):
            coder.open_model()
        chat.board = Board().rows
        chat.run("")
