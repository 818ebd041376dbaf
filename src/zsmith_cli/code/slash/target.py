"""What a slash command is, and what it may use."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from zsmith import Json

from ...terminal.editor import Editor
from ..approval import Gate
from ..choices import Dialogue
from ..coder import Coder
from ..tally import Tally


class CommandTarget(Protocol):
    """What a command may use of the chat that it is typed into."""

    coder: Coder
    gate: Gate
    tally: Tally
    editor: Editor
    loops: list[Json]
    own_commands: dict[str, SlashCommand]
    dialogue: Dialogue | None

    @property
    def is_busy(self) -> bool: ...

    def resume_hint(self) -> str: ...

    def start(self, work: Callable[[], str]) -> None: ...

    def work_on(self, prompt: str, may_be_named: bool = False) -> str: ...

    def show(self, *lines: str) -> None: ...

    def show_conversation(self, clears_screen: bool = False) -> None: ...

    def write(self, codes: str) -> None: ...

    def send_prompt(self, text: str) -> None: ...


class SlashCommand(NamedTuple):
    """A command and its row in /help. `run` gets the text after the name, and returns the reply."""

    run: Callable[[CommandTarget, str], str]
    operand: str
    summary: str
    during_a_turn: bool = False
