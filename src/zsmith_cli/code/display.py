"""The chat's live rows: what the turn is doing, the editor, and the menu or the status."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ..terminal.screen import Screen
from ..terminal.styles import styled

if TYPE_CHECKING:
    from .chat import Chat

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPINNER_FRAMES_PER_SECOND = 10
EDITOR_ROWS = 10
OUTPUT_ROWS = 4  # of the commands that are running
MARGIN = 2  # the columns of "> " before the editor's text


def draw_chat(chat: Chat, screen: Screen) -> None:
    """Print the lines that are finished, and draw the live rows below them."""
    width, height = screen.size
    most_rows = min(EDITOR_ROWS, height // 2)
    rows, cursor_row, cursor_column = chat.editor.layout(width - MARGIN, most_rows)
    if suggested := chat.suggested_prompt():
        rows = [styled(f"{suggested}  (Tab)", "dim")]
    board = chat.board(height // 2 - 2) if chat.board else []
    lines = chat.view.take_lines()
    above = [*chat.view.preview(), *board, "", *_activity(chat, width)]
    below = [styled(row, "dim") for row in _footer(chat)]
    live = [*above, *_with_margin(rows), *below]
    cursor = (len(above) + cursor_row, MARGIN + cursor_column)
    screen.show(lines, live, cursor)


def _activity(chat: Chat, width: int) -> list[str]:
    """Return the rows that show the open question, or what the turn is doing."""
    queued = [styled("queued: " + " ".join(text.split()), "dim") for text in chat.queued]
    if chat.question:
        return [*queued, *chat.question.rows(width)]
    if not chat.is_busy:
        return []
    seconds = time.monotonic() - chat.turn_started
    doing = "stopping" if chat.is_stopping else chat.view.activity
    frame = int(seconds * SPINNER_FRAMES_PER_SECOND) % len(SPINNER)
    wheel = styled(SPINNER[frame], "cyan")
    progress = wheel + styled(f" {doing} · {seconds:.0f} s · Ctrl-C stops", "dim")
    printed = chat.coder.running_output().split("\n")[-OUTPUT_ROWS:]
    output = [styled("  " + line, "dim") for line in printed if line]
    return [*output, *queued, progress]


def _with_margin(rows: list[str]) -> list[str]:
    """Return the editor's rows with "> " before the first, and the others indented to match."""
    first, *others = rows
    indented = [" " * MARGIN + row for row in others]
    return [styled("> ", "cyan") + first, *indented]


def _footer(chat: Chat) -> list[str]:
    """Return the rows below the editor: the menu, or else a hint, or else the status."""
    if menu := chat.menu.rows():
        return menu
    if chat.hint:
        return [chat.hint]
    coder = chat.coder
    sandbox = coder.sandbox or "no sandbox"
    if coder.sandbox and coder.config.flag("confine.network"):
        sandbox += " + network"
    return [" · ".join([coder.mode, sandbox, chat.tally.context(), coder.model_name])]
