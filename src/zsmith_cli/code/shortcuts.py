"""Help with typing: the menus of commands and files, the history's search, and $EDITOR."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import tempfile
import time

from zsmith import files_under, shell_command, shown_text

from ..terminal.keys import Key
from .slash.table import commands_of
from .slash.target import CommandTarget

MENU_ROWS = 6
FILES_FRESH_SECONDS = 5
FILE_MENTION = r"(?:^|\s)@([^\s@]*)\Z"  # such as "@src/ma", right before the cursor
MENU_STEPS = {"up": -1, "down": 1, "ctrl-r": 1}


class Menu:
    """The entries that fit what is being typed. Up and Down choose one, and Tab takes it."""

    def __init__(self, chat: CommandTarget) -> None:
        self._chat = chat
        self._coder = chat.coder
        self._editor = chat.editor
        self._chosen = 0
        self._files: list[str] = []
        self._files_read = 0.0
        self.is_searching = False  # in the history, for what is typed

    def entries(self) -> list[tuple[str, str]]:
        """Return each entry's text, and its remark."""
        typed = self._editor.before_cursor
        if self.is_searching:
            earlier = dict.fromkeys(reversed(self._editor.history.entries))  # each once
            return [(entry, "") for entry in earlier if typed.lower() in entry.lower()]
        if self._editor.is_recalling:
            return []
        if mention := re.search(FILE_MENTION, typed):
            return [(path, "") for path in self._files_like(mention[1].lower())]
        if not re.fullmatch(r"/\S*", typed):
            return []
        commands = commands_of(self._chat).items()
        return [(name, command.summary) for name, command in commands if name.startswith(typed)]

    def _files_like(self, word: str) -> list[str]:
        """Return the paths that hold a word's letters in order, the closest first."""
        if time.monotonic() - self._files_read > FILES_FRESH_SECONDS:
            ignored = self._coder.config.items("tools.sandbox.ignore")
            self._files = files_under(self._coder.tree, ignored)
            self._files_read = time.monotonic()
        fitting = [path for path in self._files if _holds_in_order(path.lower(), word)]
        fitting.sort(key=lambda path: (word not in os.path.basename(path).lower(), len(path)))
        return fitting

    def rows(self) -> list[str]:
        entries = self.entries()
        first = max(self._chosen - MENU_ROWS + 1, 0)
        rows = []
        if self.is_searching:
            rows.append("Searching the history. Enter takes an entry, and Esc leaves.")
        for place, (text, remark) in enumerate(entries[first : first + MENU_ROWS], first):
            mark = ">" if place == self._chosen else " "
            rows.append(f"{mark} {' '.join(text.split()):<12} {remark}".rstrip())
        return rows

    def press(self, key: Key) -> bool:
        """Act on a key, and say whether it was meant for the menu."""
        if key.name == "ctrl-r" and not self.is_searching:
            self.is_searching = True
            return True
        if self.is_searching and key.name in ("escape", "ctrl-c"):
            self.is_searching = False
            return True
        entries = []
        if key.name in (*MENU_STEPS, "tab", "enter"):
            entries = self.entries()
        if entries and key.name in MENU_STEPS:
            self._chosen = (self._chosen + MENU_STEPS[key.name]) % len(entries)
            return True
        chosen = ""
        if entries:
            chosen, _ = entries[min(self._chosen, len(entries) - 1)]
        # Enter sends a command or a word as it is typed, unless the user has gone into the menu.
        is_in_menu = self._chosen > 0 or self.is_searching
        is_taking = is_in_menu or key.name == "tab"
        self._chosen = 0
        if chosen and is_taking:
            self._take(chosen)
            return True
        return self.is_searching and key.name == "enter"

    def _take(self, text: str) -> None:
        if self.is_searching:
            self.is_searching = False
            self._editor.replace(text)
        else:
            self._editor.press(Key("ctrl-w"))
            self._editor.insert(text + " ")


def _holds_in_order(text: str, letters: str) -> bool:
    """Say whether a text holds some letters in their order, with anything between them."""
    rest = iter(text)  # `in` uses it up to the letter that it finds
    return all(letter in rest for letter in letters)


def edited_outside(text: str) -> str:
    """Return a text as the user leaves it in their editor, or unchanged if that fails."""
    program = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError):
        path = os.path.join(folder, "prompt.md")
        with open(path, "wb") as file:
            file.write(text.encode())
        if subprocess.call([*shell_command(f'{program} "$1"'), "sh", path]) == 0:
            with open(path, "rb") as saved:
                return shown_text(saved.read()).rstrip("\n")
    return text
