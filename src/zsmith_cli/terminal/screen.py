"""Output that scrolls as usual, above a few rows that are drawn again and again."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import TextIO

from zsmith import write_to

from .styles import cropped, width_of


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._above_cursor: list[int] = []  # the widths of the live rows down to the cursor
        self._shown: object = None

    @property
    def size(self) -> tuple[int, int]:
        """The columns that can be filled without the terminal wrapping, and the rows."""
        columns = rows = 0
        with contextlib.suppress(OSError, ValueError):
            columns, rows = os.get_terminal_size(self._stream.fileno())
        return max((columns or 80) - 1, 8), max(rows or 24, 4)

    def show(
        self, lines: Sequence[str], live: Sequence[str] = (), cursor: tuple[int, int] | None = None
    ) -> None:
        """Print `lines` for good, and replace the live rows."""
        width, height = self.size
        hidden = max(len(live) - height + 1, 0)  # what has scrolled away could not be erased
        rows = [cropped(row, width) for row in live[hidden:]]
        if not lines and self._shown == (rows, cursor, width):
            return
        row, column = (max(cursor[0] - hidden, 0), cursor[1]) if cursor else (len(rows), 0)
        text = self._eraser(width + 1) + "".join(line + "\n" for line in lines)
        text += "\n".join(rows if cursor else [*rows, ""])
        text += _moved(len(rows) - 1 - row, "A") + "\r" + _moved(column, "C")
        self._above_cursor = [*map(width_of, rows[:row]), column]
        self._shown = rows, cursor, width
        self.write(f"\x1b[?25l{text}\x1b[?25h")

    def _eraser(self, columns: int) -> str:
        """After a resize, the terminal has wrapped our rows to its new width."""
        rows = sum(max(-(-width // columns), 1) for width in self._above_cursor)
        return _moved(rows - 1, "A") + "\r\x1b[J"

    def clear(self) -> None:
        self._above_cursor, self._shown = [], None
        self.write("\x1b[H\x1b[2J")

    def write(self, text: str) -> None:
        write_to(self._stream, text)


def _moved(steps: int, direction: str) -> str:
    return f"\x1b[{steps}{direction}" if steps > 0 else ""
