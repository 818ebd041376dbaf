"""Finding earlier conversations. Beside each session's file lies a card that describes it."""

from __future__ import annotations

import contextlib
import json
import os
import time
from typing import NamedTuple

from zsmith import MALFORMED, Config, ConfigError, names_in, read_config_file, write_atomically


class Card(NamedTuple):
    id: str
    folder: str = ""
    title: str = ""
    model: str = ""
    changed: float = 0.0

    def __str__(self) -> str:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.changed))
        return f"{self.id}  {when}  {self.title}"


def new_card(folder: str) -> Card:
    return Card(os.urandom(4).hex(), folder)


def store_card(card: Card, config: Config) -> None:
    fields = {"version": 1, "folder": card.folder, "title": card.title, "model": card.model}
    write_atomically(config.agent_path("sessions", card.id + ".json"), json.dumps(fields).encode())


def all_cards(config: Config) -> list[Card]:
    """The newest first."""
    folder = config.agent_path("sessions")
    cards = (_card_of(os.path.join(folder, x)) for x in names_in(folder) if x.endswith(".jsonl"))
    return sorted(cards, key=lambda card: -card.changed)


def _card_of(session: str) -> Card:
    """A session whose card is lost can still be resumed by its id."""
    card = Card(os.path.basename(session).removesuffix(".jsonl"))
    with contextlib.suppress(OSError, ConfigError, *MALFORMED):
        card = card._replace(changed=os.path.getmtime(session))
        fields = json.loads(read_config_file(session[:-1]) or "")
        folder, title, model = (str(fields[name]) for name in ("folder", "title", "model"))
        card = card._replace(folder=folder, title=title, model=model)
    return card


def find_card(config: Config, folder: str, start_of_id: str) -> Card:
    """Without an id, the folder's newest."""
    cards = all_cards(config)
    fitting = [x for x in cards if x.id.startswith(start_of_id)] if start_of_id else []
    fitting = [x for x in fitting if x.id == start_of_id] or fitting
    fitting = fitting if start_of_id else [x for x in cards if x.folder == folder][:1]
    if len(fitting) == 1:
        return fitting[0]
    if not start_of_id:
        raise ConfigError(
            f"There is no conversation in {folder} yet. Start one without --continue."
        )
    problem = "More than one" if fitting else "No"
    raise ConfigError(
        f"{problem} conversation has the id {start_of_id!r}. See `zsmith code --list`."
    )
