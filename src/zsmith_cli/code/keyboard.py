"""What each key does in the chat."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..terminal.keys import Key
from ..terminal.loop import TerminalLoop
from .question import Question
from .shortcuts import edited_outside
from .slash.table import completion, is_slash_command

if TYPE_CHECKING:
    from .chat import Chat


class Keyboard:
    """Hands each key to the menu, the open question, an action of the chat, or else the editor."""

    def __init__(self, chat: Chat, loop: TerminalLoop) -> None:
        self._chat = chat
        self._editor = chat.editor
        self._loop = loop
        self._last_typed = 0.0
        self._actions: dict[str, Callable[[], object]] = {
            "enter": self._enter,
            "tab": self._complete,
            "shift-tab": self._switch_mode,
            "ctrl-v": lambda: chat.run_command("/paste"),
            "ctrl-l": loop.screen.clear,
            "ctrl-z": loop.suspend,
            "ctrl-o": chat.view.expand,
            "ctrl-g": self._edit_outside,
        }

    def press(self, key: Key) -> None:
        """Act on a key. Raises EOFError if the user leaves."""
        chat = self._chat
        had_hint = bool(chat.hint)
        chat.hint = ""
        if chat.menu.press(key):
            return
        if chat.question and key.name in ("escape", "ctrl-g"):
            chat.answer("n")
        elif chat.is_busy and key.name in ("escape", "ctrl-c"):
            chat.stop_turn()
        elif key.name == "ctrl-c":
            self._clear_or_leave(is_repeated=had_hint)
        elif key.name == "ctrl-d" and not self._editor.text:
            raise EOFError
        elif key.name in self._actions:
            self._actions[key.name]()
        else:
            self._last_typed = time.monotonic()
            self._editor.press(key)

    def _clear_or_leave(self, is_repeated: bool) -> None:
        """Empty the editor, or if it is empty, leave at the second try."""
        if self._editor.text:
            self._editor.take()
        elif is_repeated:
            raise EOFError
        else:
            self._chat.hint = "Ctrl-C again, or Ctrl-D, leaves."

    def _enter(self) -> None:
        chat = self._chat
        editor = self._editor
        if editor.before_cursor.endswith("\\"):
            editor.press(Key("backspace"))
            editor.insert("\n")
        elif chat.question and not is_slash_command(editor.text, chat.coder):
            self._try_to_answer(chat.question)
        else:
            chat.submit(editor.take().strip())

    def _try_to_answer(self, question: Question) -> None:
        """Answer the open question if the editor's text settles it. A message is queued."""
        choice, message = question.read(self._editor.whole_text, self._last_typed)
        if message:
            self._editor.take()
            self._chat.send_prompt(message)
        if choice:
            self._editor.replace("")
            self._chat.answer(choice)

    def _complete(self) -> None:
        chat = self._chat
        self._editor.insert(chat.suggested_prompt() or completion(chat, self._editor.before_cursor))

    def _switch_mode(self) -> None:
        coder = self._chat.coder
        following = (coder.modes.index(coder.mode) + 1) % len(coder.modes)
        coder.mode = coder.modes[following]
        coder.mode_after_planning = "manual"  # the modes on the way were not chosen

    def _edit_outside(self) -> None:
        with self._loop.lent():
            self._editor.replace(edited_outside(self._editor.whole_text))
