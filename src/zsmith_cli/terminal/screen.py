"""Output that scrolls as usual, above a few rows that are drawn again and again."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Sequence
from typing import NamedTuple, TextIO

from zsmith import write_to

from .styles import cropped, width_of

DEFAULT_COLUMNS = 80
DEFAULT_ROWS = 24
FEWEST_COLUMNS = 8
FEWEST_ROWS = 4

HIDE_CURSOR = "\x1b[?25l"
SHOW_CURSOR = "\x1b[?25h"
# Around the live rows. A terminal may have shrunk before it says so, and a wrapped row would
# put every later cursor movement off by one.
NO_WRAPPING = "\x1b[?7l"
WRAPPING = "\x1b[?7h"
ERASE_BELOW = "\x1b[J"
CLEAR_SCREEN = "\x1b[H\x1b[2J"
UP = "A"  # the letters that end a cursor movement
RIGHT = "C"


class _Frame(NamedTuple):
    """The live rows as they are drawn."""

    rows: list[str]
    cursor_row: int
    cursor_column: int
    width: int


_NO_FRAME = _Frame([""], 0, 0, width=0)


class Screen:
    """Prints lines that stay, and below them the live rows, which each `show` replaces."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._shown = _NO_FRAME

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
        if cursor:
            frame = _Frame(rows, max(cursor[0] - hidden, 0), cursor[1], width)
        else:
            frame = _Frame([*rows, ""], len(rows), 0, width)
        if not lines and frame == self._shown:
            return
        kept = 0 if lines else self._rows_to_keep(frame)
        text = self._eraser(kept, width + 1)
        text += "".join(line + "\n" for line in lines)
        text += NO_WRAPPING + "\n".join(frame.rows[kept:]) + WRAPPING
        text += _moved(len(frame.rows) - 1 - frame.cursor_row, UP)
        text += "\r" + _moved(frame.cursor_column, RIGHT)
        self._shown = frame
        self.write(HIDE_CURSOR + text + SHOW_CURSOR)

    def _rows_to_keep(self, frame: _Frame) -> int:
        """Count the first rows above the cursor that need not be drawn again."""
        shown = self._shown
        if frame.width != shown.width:
            return 0
        most = min(frame.cursor_row, shown.cursor_row)
        changed = (row for row in range(most) if frame.rows[row] != shown.rows[row])
        return next(changed, most)

    def _eraser(self, kept: int, columns: int) -> str:
        """Return the codes that erase the live rows, except for the first `kept`.

        They are counted afresh: after a resize, the terminal has wrapped them to its new width.
        """
        shown = self._shown
        widths = [*map(width_of, shown.rows[kept : shown.cursor_row]), shown.cursor_column]
        rows = sum(max(math.ceil(width / columns), 1) for width in widths)
        return _moved(rows - 1, UP) + "\r" + ERASE_BELOW

    def clear(self) -> None:
        self._shown = _NO_FRAME
        self.write(CLEAR_SCREEN)

    def write(self, text: str) -> None:
        write_to(self._stream, text)


def _moved(steps: int, direction: str) -> str:
    """Return the code that moves the cursor, or "" for no steps: a terminal reads 0 as 1."""
    return f"\x1b[{steps}{direction}" if steps > 0 else ""
