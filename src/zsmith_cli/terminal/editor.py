"""The text being typed: editing, history and layout. It does no I/O on the terminal."""

from __future__ import annotations

import contextlib
import json
import os
import re

from zsmith import counted, open_for_append, open_regular_file

from .keys import Key
from .styles import broken, styled, width_of

HISTORY_BYTES = 500_000
# A longer paste is shown as one item.
LONGEST_PASTE_LINES = 8
LONGEST_PASTE_CHARS = 1000
PASTE_ITEM = r"\[paste \d+: [\d,]+ \w+\]"  # such as "[paste 1: 12 lines]"
NEXT_WORD = r"\s*\S*"
# Each key removes the text from the cursor to where a movement would go. Ctrl-Y restores a kill.
DELETIONS = {"backspace": "left", "delete": "right", "ctrl-d": "right"}
KILLS = {"ctrl-u": "home", "ctrl-k": "end", "ctrl-w": "word-left"}


class History:
    """Earlier entries, from the end of a file with one JSON string a line."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.entries: list[str] = []
        with contextlib.suppress(OSError), open_regular_file(path) as file:
            file.seek(max(os.path.getsize(path) - HISTORY_BYTES, 0))
            for line in file:
                with contextlib.suppress(ValueError, RecursionError):
                    entry = json.loads(line)
                    if isinstance(entry, str):
                        self.entries.append(entry)

    def add(self, entry: str) -> None:
        """Remember an entry, unless it is blank or repeats the last one."""
        is_repeated = self.entries and self.entries[-1] == entry
        if is_repeated or not entry.strip():
            return
        self.entries.append(entry)
        with contextlib.suppress(OSError), open_for_append(self._path) as file:
            file.write(json.dumps(entry).encode() + b"\n")


class Editor:
    """Text of any number of lines, with a cursor that is an index into it."""

    def __init__(self, history: History) -> None:
        self.text = ""
        self.cursor = 0
        self.history = history
        self._steps_back = 0  # into the history
        self._draft = ""  # what was being typed before the first step back
        self._killed = ""
        self._pastes: dict[str, str] = {}  # by the item that stands for each

    @property
    def is_recalling(self) -> bool:
        return self._steps_back > 0

    @property
    def whole_text(self) -> str:
        """The text, with each paste in the place of its item."""
        return re.sub(PASTE_ITEM, lambda item: self._pastes.get(item[0], item[0]), self.text)

    @property
    def before_cursor(self) -> str:
        return self.text[: self.cursor]

    def replace(self, text: str) -> None:
        self.text = text
        self.cursor = len(text)

    def insert(self, text: str) -> None:
        self.text = self.before_cursor + text + self.text[self.cursor :]
        self.cursor += len(text)

    def take(self) -> str:
        """Move the text into the history, and return it."""
        text = self.whole_text
        self._steps_back = 0
        self.history.add(text)
        self.replace("")
        return text

    def press(self, key: Key) -> None:
        places = self._places()
        if key.name in places:
            self.cursor = places[key.name]
        elif key.name in DELETIONS:
            self._cut_to(places[DELETIONS[key.name]])
        elif key.name in KILLS:
            killed = self._cut_to(places[KILLS[key.name]])
            if killed:
                self._killed = killed
        elif key.name == "up":
            self._move_up(places["home"])
        elif key.name == "down":
            self._move_down(places["home"], places["end"])
        elif key.name == "newline":
            self.insert("\n")
        elif key.name == "ctrl-y":
            self.insert(self._killed)
        elif key.name == "paste":
            self.insert(self._as_item(key.text))
        else:
            self.insert(key.text)

    def _as_item(self, pasted: str) -> str:
        """Return what stands for a paste in the text: itself, unless it is long."""
        lines = pasted.rstrip("\n").count("\n") + 1
        if lines <= LONGEST_PASTE_LINES and len(pasted) <= LONGEST_PASTE_CHARS:
            return pasted
        size = counted(lines, "line") if lines > 1 else counted(len(pasted), "character")
        item = f"[paste {len(self._pastes) + 1}: {size}]"
        self._pastes[item] = pasted
        return item

    def _places(self) -> dict[str, int]:
        """Return where each movement key would put the cursor."""
        before = self.before_cursor
        after = self.text[self.cursor :]
        # A paste's item counts as one character and one word: half of it would stand for nothing.
        step_left = 1
        step_right = 1
        for item in self._pastes:
            if before.endswith(item):
                step_left = len(item)
            if after.startswith(item):
                step_right = len(item)
        words = re.sub(PASTE_ITEM, lambda item: "_" * len(item[0]), self.text)
        return {
            "left": max(self.cursor - step_left, 0),
            "right": min(self.cursor + step_right, len(self.text)),
            "home": before.rfind("\n") + 1,
            "end": self.cursor + _end_of_first_line(after),
            "word-left": self.cursor - _end_of_first_word(words[: self.cursor][::-1]),
            "word-right": self.cursor + _end_of_first_word(words[self.cursor :]),
        }

    def _cut_to(self, place: int) -> str:
        """Remove the text between the cursor and a place, and return it."""
        start, end = sorted((self.cursor, place))
        cut = self.text[start:end]
        self.text = self.text[:start] + self.text[end:]
        self.cursor = start
        return cut

    def _move_up(self, home: int) -> None:
        """Go to the line above, or from the first line to an older entry."""
        if home == 0:
            self._recall(self._steps_back + 1)
        else:
            line_above = self.text.rfind("\n", 0, home - 1) + 1
            self._move_to_line(line_above, column=self.cursor - home)

    def _move_down(self, home: int, end: int) -> None:
        """Go to the line below, or from the last line to a newer entry."""
        if end == len(self.text):
            self._recall(self._steps_back - 1)
        else:
            self._move_to_line(end + 1, column=self.cursor - home)

    def _move_to_line(self, start: int, column: int) -> None:
        self.cursor = start + min(column, _end_of_first_line(self.text[start:]))

    def _recall(self, steps_back: int) -> None:
        """Show an entry of the history, or with no steps back, the draft."""
        entries = self.history.entries
        if not 0 <= steps_back <= len(entries):
            return
        if self._steps_back == 0:
            self._draft = self.text
        self._steps_back = steps_back
        self.replace(entries[-steps_back] if steps_back else self._draft)

    def layout(self, width: int, most_rows: int) -> tuple[list[str], int, int]:
        """Return the rows around the cursor, and its row and column in them."""
        reach = width * most_rows  # a long paste is not laid out whole for each key
        start = max(self.cursor - reach, 0)
        rows = _rows_of(self.text[start : self.cursor + reach], width)
        rows_to_cursor = _rows_of(self.text[start : self.cursor], width)
        top = max(len(rows_to_cursor) - most_rows, 0)
        cursor_row = len(rows_to_cursor) - 1 - top
        cursor_column = width_of(rows_to_cursor[-1])
        return rows[top : top + most_rows], cursor_row, cursor_column


def _end_of_first_line(text: str) -> int:
    return len(text.partition("\n")[0])


def _end_of_first_word(text: str) -> int:
    word = re.match(NEXT_WORD, text)
    assert word
    return word.end()


def _rows_of(text: str, width: int) -> list[str]:
    rows = []
    for line in styled(text).split("\n"):
        rows += broken(line, width)
    return rows
