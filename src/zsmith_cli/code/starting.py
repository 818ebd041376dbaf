"""Before a chat begins: which conversation, which mode, and what the sandbox lacks."""

from __future__ import annotations

import contextlib
import os
import sys

from zsmith import (
    CONSOLE,
    LANDLOCK_WITH_SOCKET_PATHS,
    CancelToken,
    ConfigError,
    is_terminal,
    landlock_can_serve,
    landlock_version,
    write_atomically,
)

from ..agents.options import MODES
from .coder import Coder
from .sessions import recent_cards

REMEMBERED_MODE = "code.interactive.mode"
MODE_OFFER = """\
Edits and commands can run without asking, as long as they stay inside the
sandbox: in this folder, with no network. /undo takes them back.
Work in this mode, `workspace`? Shift-Tab changes it later.
[y]es / [n]o (Enter means no): """


def picked_conversation(coder: Coder) -> str:
    """Let the user choose among this folder's conversations, and return its id."""
    cards = recent_cards(coder.config, coder.tree)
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
        mode = "workspace" if CONSOLE.confirm(MODE_OFFER) else "manual"
        config.remember(REMEMBERED_MODE, mode)
    coder.switch_mode(config.choice(REMEMBERED_MODE, MODES))


def tell_of_landlocks_limits(coder: Coder) -> None:
    """At the first start under Landlock, say what commands cannot do there."""
    marker = coder.config.agent_path(".told_of_landlock")
    if coder.sandbox != "landlock" or os.path.exists(marker):
        return
    limits = ["write to /tmp", "open a terminal"]
    if landlock_version() < LANDLOCK_WITH_SOCKET_PATHS:
        limits.append("use a Unix socket")
    if not landlock_can_serve():
        limits.append("listen on a port")
    *others, last = limits
    CONSOLE.warn(
        f"Under Landlock, a command cannot {', '.join(others)} or {last}. "
        "With bubblewrap installed, it can."
    )
    with contextlib.suppress(OSError):
        write_atomically(marker, b"")
