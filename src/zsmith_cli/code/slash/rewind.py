"""`/rewind`: going back to an earlier prompt, with or without its files."""

from __future__ import annotations

import functools
import os
import time
from typing import NamedTuple

from zsmith import ConfigError, conversation_of, is_user_prompt, listed, one_line, session_path

from ...undo.dialogue import RewindDialogue
from ..choices import Choice
from ..coder import Coder
from ..news import asked_in, deeds_in
from ..sessions import new_card, store_card
from .target import CommandTarget

MOST_LISTED = 15
LISTED_CHARS = 70


class EarlierPrompt(NamedTuple):
    """A prompt, its place in the history, and its turn's number if its changes are known."""

    text: str
    place: int
    number: int | None


def rewind_command(chat: CommandTarget, operand: str) -> str:
    prompts = {str(count): each for count, each in enumerate(_earlier_prompts(chat.coder), 1)}
    if not prompts:
        return "There is no prompt to go back to."
    if operand in prompts:
        return _ask_about_files(chat, prompts[operand])
    if operand:
        raise ConfigError(f"Give a number from 1, the last prompt, to {len(prompts)}.")
    rows = []
    actions = {}
    for key, prompt in prompts.items():
        rows.append(f"{key:>2}  {one_line(prompt.text, LISTED_CHARS)}")
        actions[key] = functools.partial(_ask_about_files, chat, prompt)
    question = "\n".join([*reversed(rows[:MOST_LISTED]), "Go back to before which one?"])
    chat.dialogue = Choice(question, actions)
    return question


def _earlier_prompts(coder: Coder) -> list[EarlierPrompt]:
    """List the prompts of the history, the newest first."""
    texts = []
    places = []
    for place, message in reversed(list(enumerate(coder.history))):
        if is_user_prompt(message) and asked_in(message):
            texts.append(asked_in(message))
            places.append(place)
    numbers = coder.journal.numbers_of(texts)
    return [EarlierPrompt(*fields) for fields in zip(texts, places, numbers)]


def _ask_about_files(chat: CommandTarget, prompt: EarlierPrompt) -> str:
    """Ask whether the files go back too. If there are none to take back, go back at once."""
    journal = chat.coder.journal
    number = prompt.number
    if number is None:
        reason = "The files stay: that prompt began no turn, or its changes are no longer kept."
        return f"{reason}\n{_go_back(chat, prompt, [])}"
    changed, gaps = journal.changed_since(number)
    if not changed:
        return "\n".join([*gaps, _go_back(chat, prompt, [])])

    def with_files() -> str:
        dialogue = RewindDialogue(journal, number, functools.partial(_go_back, chat, prompt))
        chat.dialogue = dialogue
        return dialogue.start()

    question = (
        f"The turns since then have changed {listed(changed)}.\n"
        "Take back the [f]iles too, or the [c]onversation alone? [n] leaves all as it is."
    )
    actions = {
        **dict.fromkeys(["f", "files", "y", "yes"], with_files),
        **dict.fromkeys(["c", "conversation"], lambda: _go_back(chat, prompt, [])),
        **dict.fromkeys(["n", "no"], lambda: "Nothing was changed."),
    }
    chat.dialogue = Choice(question, actions)
    return question


def _go_back(chat: CommandTarget, prompt: EarlierPrompt, restored: list[str]) -> str:
    """Cut the conversation before a prompt, and put that into the editor."""
    coder = chat.coder
    copy = _stored_copy(coder)
    dropped = []
    for other in _earlier_prompts(coder):
        if other.number and other.place >= prompt.place:
            dropped.append(other.number)
    coder.news = deeds_in(coder.history[prompt.place]) + coder.news
    coder.conversation.history.replace(coder.history[: prompt.place])
    if dropped:
        coder.journal.forget_prompts(since=min(dropped))
    files = "Files keep any later changes."
    if restored:
        files = f"These are as they were then, and others may not be: {listed(restored)}."
    coder.tell_of(f"gone back to an earlier prompt. {files}")
    chat.tally.start_from(coder.history)
    chat.editor.replace(prompt.text)
    return f"The conversation is back before that prompt. Its earlier messages are kept as {copy}."


def _stored_copy(coder: Coder) -> str:
    """Store the conversation under a new id, and return that."""
    card = coder.card._replace(id=new_card(coder.tree).id)
    with coder.fork().with_session(card.id) as copy:
        conversation_of(copy).history.replace(coder.history)
    store_card(card._replace(title=f"{card.title} (before a rewind)"), coder.config)
    a_moment_ago = time.time() - 2  # so that --continue does not take it
    os.utime(session_path(coder.config, card.id), (a_moment_ago, a_moment_ago))
    return card.id
