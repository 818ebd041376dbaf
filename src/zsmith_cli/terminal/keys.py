"""From the bytes that a terminal sends to keys and pasted text."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

PASTE_START = "\x1b[200~"
PASTE_END = "\x1b[201~"
SEQUENCE = (
    r"\x1b(?:"
    r"\[[0-?]*[ -/]*[@-~]"  # a control sequence, such as ESC [ 1 ; 5 D
    r"|O[A-Z]"  # a key in application mode, such as ESC O A
    r"|[^\[O\x1b]"  # a character with Alt
    r")"
)
UNFINISHED = r"\x1b(?:\[[0-?]*[ -/]*|O)?"  # the start of such a sequence
# An escape sequence, a run of plain text, or one control character.
PIECE = rf"(?s){SEQUENCE}|[^\x00-\x1f\x7f]+|."
# Text after an Enter in the same read is a paste that the terminal has not marked.
BARE_PASTE = r"[^\x1b\x03]*\r[^\x1b\x03]+"
PASTED_LINE_END = "\r\n?"
CONTROL_OFFSET = 96  # from a control character to its letter

SPELLINGS = {
    "up": ("\x1b[A", "\x1bOA", "\x10"),
    "down": ("\x1b[B", "\x1bOB", "\x0e"),
    "right": ("\x1b[C", "\x1bOC", "\x06"),
    "left": ("\x1b[D", "\x1bOD", "\x02"),
    "home": ("\x1b[H", "\x1bOH", "\x1b[1~", "\x01"),
    "end": ("\x1b[F", "\x1bOF", "\x1b[4~", "\x05"),
    "word-left": ("\x1bb", "\x1b[1;5D", "\x1b[1;3D"),
    "word-right": ("\x1bf", "\x1b[1;5C", "\x1b[1;3C"),
    "enter": ("\r",),
    "newline": ("\n", "\x1b\r", "\x1b[13;2u", "\x1b[27;2;13~"),
    "tab": ("\t",),
    "shift-tab": ("\x1b[Z",),
    "escape": ("\x1b",),
    "backspace": ("\x7f", "\x08"),
    "delete": ("\x1b[3~",),
    "ctrl-w": ("\x1b\x7f",),
}
NAMES = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}


class Key(NamedTuple):
    """One piece of input. `name` is "text", "paste", or a key's name such as "ctrl-c"."""

    name: str
    text: str = ""


class KeyDecoder:
    """Turns bytes into keys, also where one read ends in the middle of a key or a paste."""

    def __init__(self) -> None:
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._waiting = ""

    @property
    def is_undecided(self) -> bool:
        """Whether input ends in an unfinished sequence. Call `flush` if nothing follows soon.

        Escape is a key, and also starts others.
        """
        return bool(self._waiting) and not self._waiting.startswith(PASTE_START)

    def flush(self) -> list[Key]:
        """Give up on an unfinished sequence. A lone Escape counts as that key."""
        waiting = self._waiting
        self._waiting = ""
        return [Key("escape")] if waiting == "\x1b" else []

    def feed(self, data: bytes) -> list[Key]:
        """Return the keys that are now complete, and keep the rest for the next call."""
        text = self._waiting + self._utf8.decode(data)
        if re.fullmatch(BARE_PASTE, text):
            text = PASTE_START + text + PASTE_END
        keys = []
        while text and not re.fullmatch(UNFINISHED, text):
            if text.startswith(PASTE_START):
                pasted, ended, rest = text.removeprefix(PASTE_START).partition(PASTE_END)
                if not ended:
                    break
                keys.append(Key("paste", re.sub(PASTED_LINE_END, "\n", pasted)))
                text = rest
            else:
                piece = re.match(PIECE, text)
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
    if len(piece) > 1:
        return Key("unknown")
    letter = chr(ord(piece) + CONTROL_OFFSET)
    return Key(f"ctrl-{letter}")
