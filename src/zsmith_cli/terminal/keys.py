"""From the bytes that a terminal sends to keys and pasted text."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O[A-Z]|[^\[O\x1b])"
UNFINISHED = r"\x1b(?:\[[0-?]*[ -/]*|O)?"
NAMES = {
    **{f"\x1b{lead}{letter}": name for lead in "[O" for letter, name in
       dict(A="up", B="down", C="right", D="left", H="home", F="end").items()},
    "\x1b[1~": "home", "\x1b[4~": "end", "\x1b[3~": "delete", "\x1b[Z": "shift-tab",
    **dict.fromkeys(("\x1bb", "\x1b[1;5D", "\x1b[1;3D"), "word-left"),
    **dict.fromkeys(("\x1bf", "\x1b[1;5C", "\x1b[1;3C"), "word-right"),
    **dict.fromkeys(("\n", "\x1b\r", "\x1b[13;2u", "\x1b[27;2;13~"), "newline"),
    "\r": "enter", "\t": "tab", "\x1b": "escape", "\x7f": "backspace", "\x08": "backspace",
    "\x01": "home", "\x05": "end", "\x02": "left", "\x06": "right", "\x10": "up", "\x0e": "down",
    "\x1b\x7f": "ctrl-w",
}  # fmt: skip


class Key(NamedTuple):
    """`name` is "text" for what was typed, "paste", or a key's name such as "ctrl-c"."""

    name: str
    text: str = ""


class KeyDecoder:
    def __init__(self) -> None:
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._waiting = ""

    @property
    def is_undecided(self) -> bool:
        """Escape is a key, and also starts others. Call `flush` if nothing follows soon."""
        return bool(self._waiting) and not self._waiting.startswith(PASTE_START)

    def flush(self) -> list[Key]:
        waiting, self._waiting = self._waiting, ""
        return [Key("escape")] if waiting == "\x1b" else []

    def feed(self, data: bytes) -> list[Key]:
        text, keys = self._waiting + self._utf8.decode(data), []
        if re.fullmatch(r"[^\x1b\x03]*\r[^\x1b\x03]+", text):  # a paste that the terminal left bare
            text = PASTE_START + text + PASTE_END
        while text and not re.fullmatch(UNFINISHED, text):
            if text.startswith(PASTE_START):
                pasted, ended, rest = text[len(PASTE_START) :].partition(PASTE_END)
                if not ended:
                    break
                keys.append(Key("paste", re.sub("\r\n?", "\n", pasted)))
                text = rest
            else:
                piece = re.match(rf"(?s){SEQUENCE}|[^\x00-\x1f\x7f]+|.", text)
                assert piece
                keys.append(_key_of(piece[0]))
                text = text[piece.end() :]
        self._waiting = text
        return keys


def _key_of(piece: str) -> Key:
    if piece in NAMES:
        return Key(NAMES[piece])
    if piece[0] >= " ":
        return Key("text", piece)
    return Key("unknown" if len(piece) > 1 else f"ctrl-{chr(ord(piece) + 96)}")
