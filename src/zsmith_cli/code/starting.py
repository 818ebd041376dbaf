"""The questions before a chat begins: which conversation, and which mode."""

from __future__ import annotations

import sys

from zsmith import CONSOLE, CancelToken, ConfigError, is_terminal

from ..agents.options import MODES
from .coder import Coder
from .sessions import all_cards

MOST_OFFERED = 15
REMEMBERED_MODE = "code.interactive.mode"
MODE_OFFER = """\
Edits and commands can run without asking, as long as they stay inside the
sandbox: in this folder, with no network. /undo takes them back.
Work in this mode, `workspace`? Shift-Tab changes it later. [y]es / [n]o: """


def picked_conversation(coder: Coder) -> str:
    """Let the user choose among this folder's conversations, and return its id."""
    cards = [card for card in all_cards(coder.config) if card.folder == coder.tree][:MOST_OFFERED]
    if not cards:
        raise ConfigError(f"There is no conversation in {coder.tree} yet. Start without --resume.")
    if not is_terminal(sys.stdin):
        raise ConfigError("Without a terminal, give --resume an id. See `zsmith code --list`.")
    numbered = {str(number): card for number, card in enumerate(cards, 1)}
    for number, card in numbered.items():
        CONSOLE.note(f"{number:>2}  {card}")
    answer = CONSOLE.read_line("Which one? [1]: ", CancelToken()) or "1"
    return numbered[answer].id if answer in numbered else answer


def choose_interactive_mode(coder: Coder) -> None:
    """Take the remembered mode, unless one is set. The first time, offer `workspace`."""
    config = coder.config
    if config.is_set("code.mode") or not coder.sandbox:
        return
    if not config.is_set(REMEMBERED_MODE):
        config.remember(REMEMBERED_MODE, "workspace" if CONSOLE.confirm(MODE_OFFER) else "manual")
    coder.switch_mode(config.choice(REMEMBERED_MODE, MODES))
