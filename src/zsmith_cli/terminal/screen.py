"""Output that scrolls as usual, above a few rows that are drawn again and again."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Sequence
from typing import TextIO

from zsmith import write_to

from .styles import cropped, width_of

DEFAULT_COLUMNS = 80
DEFAULT_ROWS = 24
FEWEST_COLUMNS = 8
FEWEST_ROWS = 4

HIDE_CURSOR = "\x1b[?25l"
SHOW_CURSOR = "\x1b[?25h"
ERASE_BELOW = "\x1b[J"
CLEAR_SCREEN = "\x1b[H\x1b[2J"
UP = "A"  # the letters that end a cursor movement
RIGHT = "C"


class Screen:
    """Prints lines that stay, and below them the live rows, which each `show` replaces."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._above_cursor: list[int] = []  # the widths of the live rows down to the cursor
        self._shown: object = None

    @property
    def size(self) -> tuple[int, int]:
        """The columns that can be filled without the terminal wrapping, and the rows."""
        columns = 0
        rows = 0
        with contextlib.suppress(OSError, ValueError):
            columns, rows = os.get_terminal_size(self._stream.fileno())
        width = max((columns or DEFAULT_COLUMNS) - 1, FEWEST_COLUMNS)
        height = max(rows or DEFAULT_ROWS, FEWEST_ROWS)
        return width, height

    def show(
        self, lines: Sequence[str], live: Sequence[str] = (), cursor: tuple[int, int] | None = None
    ) -> None:
        """Print `lines` for good, and replace the live rows.

        `cursor` is a row and a column in `live`. Without it, the cursor goes below them.
        """
        width, height = self.size
        hidden = max(len(live) - height + 1, 0)  # what has scrolled away could not be erased
        rows = [cropped(row, width) for row in live[hidden:]]
        if not lines and self._shown == (rows, cursor, width):
            return
        if cursor:
            cursor_row, cursor_column = cursor
            cursor_row = max(cursor_row - hidden, 0)
            drawn = rows
        else:
            cursor_row = len(rows)
            cursor_column = 0
            drawn = [*rows, ""]
        text = self._eraser(width + 1)
        text += "".join(line + "\n" for line in lines)
        text += "\n".join(drawn)
        text += _moved(len(rows) - 1 - cursor_row, UP)
        text += "\r" + _moved(cursor_column, RIGHT)
        self._above_cursor = [*map(width_of, rows[:cursor_row]), cursor_column]
        self._shown = (rows, cursor, width)
        self.write(HIDE_CURSOR + text + SHOW_CURSOR)

    def _eraser(self, columns: int) -> str:
        """Return the codes that erase the live rows.

        They are counted afresh: after a resize, the terminal has wrapped them to its new width.
        """
        rows = sum(max(math.ceil(width / columns), 1) for width in self._above_cursor)
        return _moved(rows - 1, UP) + "\r" + ERASE_BELOW

    def clear(self) -> None:
        self._above_cursor = []
        self._shown = None
        self.write(CLEAR_SCREEN)

    def write(self, text: str) -> None:
        write_to(self._stream, text)


def _moved(steps: int, direction: str) -> str:
    """Return the code that moves the cursor, or "" for no steps: a terminal reads 0 as 1."""
    return f"\x1b[{steps}{direction}" if steps > 0 else ""
