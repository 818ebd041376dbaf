"""The commands that start, resume, sum up and copy from a conversation."""

from __future__ import annotations

import base64
import functools
import re

from zsmith import ConfigError, ToolError, write_clipboard_tool

from ..choices import Choice
from ..sessions import find_card, recent_cards
from .target import CommandTarget

OPTIONAL_COUNT = "[0-9]{0,6}"
KEPT_PROMPTS = 4  # by /compact without a number


def compact_command(chat: CommandTarget, operand: str) -> str:
    if not re.fullmatch(OPTIONAL_COUNT, operand):
        raise ConfigError("Give the number of prompts to keep word for word, as in /compact 2.")
    keep = operand or KEPT_PROMPTS

    def compact() -> str:
        if chat.coder.compact(int(keep)):
            return ""
        return f"Nothing was summed up: /compact keeps the last {keep} prompts."

    chat.start(compact)
    return ""


def new_command(chat: CommandTarget, _operand: str, clears_screen: bool = False) -> str:
    hint = chat.resume_hint()
    stopped = _remark_on_running_commands(chat)
    chat.coder.reset()
    chat.show_conversation(clears_screen)
    return f"This is a new conversation.{stopped} {hint}"


def resume_command(chat: CommandTarget, start_of_id: str) -> str:
    coder = chat.coder
    if coder.is_in_fleet:
        raise ConfigError("A session of the fleet keeps its conversation. Start another session.")
    if start_of_id:
        return _take_up(chat, start_of_id)
    cards = [card for card in recent_cards(coder.config, coder.tree) if card.id != coder.card.id]
    if not cards:
        return "There is no other conversation in this folder."
    rows = []
    actions = {}
    for number, card in enumerate(cards, 1):
        rows.append(f"{number:>2}  {card}")
        actions[str(number)] = functools.partial(_take_up, chat, card.id)
    question = "\n".join([*rows, "Which one?"])
    chat.dialogue = Choice(question, actions)
    return question


def _take_up(chat: CommandTarget, start_of_id: str) -> str:
    coder = chat.coder
    if find_card(coder.config, coder.tree, start_of_id).id == coder.card.id:
        return "This is that conversation already."
    stopped = _remark_on_running_commands(chat)
    coder.take_up(start_of_id, keep_model="model" in coder.settings)
    coder.open_model()
    chat.show_conversation()
    return f"This is the conversation {coder.card.id}, on {coder.model_name}.{stopped}"


def _remark_on_running_commands(chat: CommandTarget) -> str:
    if chat.coder.journal.has_background:
        return " Any command that was running is stopped."
    return ""


def _last_answer(chat: CommandTarget) -> str:
    for message in reversed(chat.coder.history):
        if message.role == "assistant" and message.text:
            return message.text
    return ""


def copy_command(chat: CommandTarget, _operand: str) -> str:
    answer = _last_answer(chat)
    if not answer:
        return "There is no answer to copy yet."
    try:
        with chat.coder.conversation.scope():
            write_clipboard_tool(answer)
    except ToolError as error:  # as over SSH, where the terminal has the clipboard
        encoded = base64.b64encode(answer.encode()).decode()
        chat.write(f"\x1b]52;c;{encoded}\a")  # OSC 52 sets the terminal's clipboard
        return f"Your terminal was asked to copy the last answer, which not every one does. {error}"
    return "The last answer is on the clipboard."
