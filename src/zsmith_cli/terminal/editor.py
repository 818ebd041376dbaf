"""The text being typed: editing, history and layout. It does no I/O on the terminal."""

from __future__ import annotations

import contextlib
import json
import os
import re

from zsmith import open_for_append, open_regular_file

from .keys import Key
from .styles import broken, styled, width_of

HISTORY_BYTES = 500_000


class History:
    """Earlier entries, from the end of a file with one JSON string a line."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.entries: list[str] = []
        with contextlib.suppress(OSError), open_regular_file(path) as file:
            file.seek(max(os.path.getsize(path) - HISTORY_BYTES, 0))
            for line in file:
                with contextlib.suppress(ValueError, RecursionError):
                    if isinstance(entry := json.loads(line), str):
                        self.entries.append(entry)

    def add(self, entry: str) -> None:
        if entry.strip() and self.entries[-1:] != [entry]:
            self.entries.append(entry)
            with contextlib.suppress(OSError), open_for_append(self._path) as file:
                file.write(json.dumps(entry).encode() + b"\n")


class Editor:
    def __init__(self, history: History) -> None:
        self.text, self.cursor = "", 0
        self._history = history
        self._steps_back = 0
        self._draft = self._killed = ""

    def replace(self, text: str) -> None:
        self.text, self.cursor = text, len(text)

    def insert(self, text: str) -> None:
        self.text = self.text[: self.cursor] + text + self.text[self.cursor :]
        self.cursor += len(text)

    def take(self) -> str:
        text, self._steps_back = self.text, 0
        self._history.add(text)
        self.replace("")
        return text

    def press(self, key: Key) -> None:
        places = self._places()
        cuts = {"backspace": "left", "delete": "right", "ctrl-d": "right"}
        kills = {"ctrl-u": "home", "ctrl-k": "end", "ctrl-w": "word-left"}
        inserted = {"newline": "\n", "ctrl-y": self._killed}.get(key.name, key.text)
        if key.name in places:
            self.cursor = places[key.name]
        elif key.name in cuts:
            self._cut_to(places[cuts[key.name]])
        elif key.name in kills:
            self._killed = self._cut_to(places[kills[key.name]]) or self._killed
        elif key.name in ("up", "down"):
            self._move_by_line(places["home"], places["end"], key.name == "up")
        else:
            self.insert(inserted)

    def _places(self) -> dict[str, int]:
        before, after = self.text[: self.cursor], self.text[self.cursor :]
        word_before, word_after = (re.match(r"\s*\S*", part) for part in (before[::-1], after))
        assert word_before and word_after
        return {
            "left": max(self.cursor - 1, 0),
            "right": min(self.cursor + 1, len(self.text)),
            "home": before.rfind("\n") + 1,
            "end": self.cursor + len(after.partition("\n")[0]),
            "word-left": self.cursor - word_before.end(),
            "word-right": self.cursor + word_after.end(),
        }

    def _cut_to(self, place: int) -> str:
        start, end = sorted((self.cursor, place))
        cut, self.text = self.text[start:end], self.text[:start] + self.text[end:]
        self.cursor = start
        return cut

    def _move_by_line(self, home: int, end: int, is_up: bool) -> None:
        if home == 0 if is_up else end == len(self.text):
            self._recall(self._steps_back + (1 if is_up else -1))
            return
        start = self.text.rfind("\n", 0, home - 1) + 1 if is_up else end + 1
        self.cursor = start + min(self.cursor - home, len(self.text[start:].partition("\n")[0]))

    def _recall(self, steps_back: int) -> None:
        if 0 <= steps_back <= len(self._history.entries):
            self._draft = self._draft if self._steps_back else self.text
            self._steps_back = steps_back
            self.replace(self._history.entries[-steps_back] if steps_back else self._draft)

    def layout(self, width: int, most_rows: int) -> tuple[list[str], int, int]:
        """The rows around the cursor, and its row and column in them."""
        reach = width * most_rows  # a long paste is not laid out whole for each key
        start = max(self.cursor - reach, 0)
        rows = _rows_of(self.text[start : self.cursor + reach], width)
        leading = _rows_of(self.text[start : self.cursor], width)
        top = max(len(leading) - most_rows, 0)
        return rows[top : top + most_rows], len(leading) - 1 - top, width_of(leading[-1])


def _rows_of(text: str, width: int) -> list[str]:
    return [row for line in styled(text).split("\n") for row in broken(line, width)]
