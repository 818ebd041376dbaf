"""Finding earlier conversations. Beside each session's file lies a card that describes it."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from zsmith import (
    MALFORMED,
    Config,
    ConfigError,
    Message,
    names_in,
    read_config_file,
    text_digest,
    write_atomically,
)

MOST_OFFERED = 15


class Card(NamedTuple):
    """What is known of a stored conversation besides its messages."""

    id: str
    folder: str = ""
    title: str = ""
    model: str = ""
    changed: float = 0.0
    doubts: Mapping[str, list[str]] = {}  # by the `_place_of` of a turn's last message

    def __str__(self) -> str:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.changed))
        return f"{self.id}  {when}  {self.title}"

    def with_doubts(self, messages: Sequence[Message], lines: list[str]) -> Card:
        """Return a card that also has the doubts of the turn that has just ended."""
        place = _place_of(messages, len(messages) - 1)
        return self._replace(doubts={**self.doubts, place: lines})

    def doubts_after(self, messages: Sequence[Message], index: int) -> list[str]:
        """Return the lines of doubt that followed one of the messages."""
        return self.doubts.get(_place_of(messages, index), [])


def _place_of(messages: Sequence[Message], index: int) -> str:
    """Identify a message by itself and the one before it, since compaction changes its index."""
    marks = []
    for message in messages[max(index - 1, 0) : index + 1]:
        marks.append(message.text)
        marks += [result["tool_use_id"] for result in message.blocks("tool_result")]
    return text_digest(json.dumps(marks))


def new_card(folder: str) -> Card:
    return Card(os.urandom(4).hex(), folder)


def store_card(card: Card, config: Config) -> None:
    fields = {
        "version": 1,
        "folder": card.folder,
        "title": card.title,
        "model": card.model,
        "doubts": card.doubts,
    }
    write_atomically(config.agent_path("sessions", card.id + ".json"), json.dumps(fields).encode())


def all_cards(config: Config) -> list[Card]:
    """Return the card of every stored conversation, the newest first."""
    folder = config.agent_path("sessions")
    sessions = [name for name in names_in(folder) if name.endswith(".jsonl")]
    cards = [_card_of(os.path.join(folder, name)) for name in sessions]
    return sorted(cards, key=lambda card: card.changed, reverse=True)


def recent_cards(config: Config, folder: str) -> list[Card]:
    """Return a folder's newest conversations, as many as are offered to pick from."""
    cards = [card for card in all_cards(config) if card.folder == folder]
    return cards[:MOST_OFFERED]


def _card_of(session_path: str) -> Card:
    """Read a session's card. If that is lost, return a bare one, which still resumes by its id."""
    stem = session_path.removesuffix(".jsonl")
    card = Card(os.path.basename(stem))
    with contextlib.suppress(OSError, ConfigError, *MALFORMED):
        card = card._replace(changed=os.path.getmtime(session_path))
        fields = json.loads(read_config_file(stem + ".json") or "")
        card = card._replace(
            folder=str(fields["folder"]),
            title=str(fields["title"]),
            model=str(fields["model"]),
            doubts=dict(fields.get("doubts", {})),
        )
    return card


def find_card(config: Config, folder: str, start_of_id: str) -> Card:
    """Return the one card whose id starts like this, or without an id, the folder's newest."""
    cards = all_cards(config)
    if not start_of_id:
        return _newest_in(folder, cards)
    fitting = [card for card in cards if card.id == start_of_id]
    if not fitting:
        fitting = [card for card in cards if card.id.startswith(start_of_id)]
    if len(fitting) == 1:
        return fitting[0]
    problem = "More than one" if fitting else "No"
    raise ConfigError(
        f"{problem} conversation has the id {start_of_id!r}. See `zsmith code --list`."
    )


def _newest_in(folder: str, cards: list[Card]) -> Card:
    for card in cards:
        if card.folder == folder:
            return card
    raise ConfigError(f"There is no conversation in {folder} yet. Start one without --continue.")
