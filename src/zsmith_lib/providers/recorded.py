"""A model that records a real one's replies once, and then replays them."""

from __future__ import annotations

import collections
import os
import threading
import time
from typing import Any

from ..base.errors import MALFORMED, ConfigError, ModelError, reason_of
from ..base.files import absolute_path, open_for_append, open_regular_file
from ..base.jsondata import Json, dump_json, parse_json
from ..base.text import one_line
from ..config.config import Config
from ..core.messages import Usage
from ..core.model import Model, Reply, Request, ask_of
from ..core.portable import portable_messages
from ..core.prices import Price, configured_price
from ..core.scope import RunScope
from ..system.formats import has_format
from .choice import choose_model
from .connect import open_model, remote_model_name
from .remote import RemoteModel

_REPLIES_FORMAT = {"format": "zsmith-replies", "version": 1}
_SHOWN_BEFORE_DIFFERENCE = 40
_SHOWN_OF_DIFFERENCE = 120


class _ReplayedCall(Model):
    """One row of a recording, as a model that gives its reply at its price."""

    name = "recorded"
    provider = "recorded"

    def __init__(self, row: Json) -> None:
        usage = Usage(**row["reply"]["usage"])
        self._reply = Reply(**{**row["reply"], "usage": usage})
        self.recorded_with = row.get("model", "")
        if row.get("price"):
            self.price = Price(*row["price"])

    def complete(self, request: Request, scope: RunScope) -> Reply:
        return self._reply


class RecordedModel(Model):
    """Records a real model's replies if its file does not exist yet, and else replays them.

    A replay needs no key and no network. It fails on a request that was not recorded, so a changed
    prompt, tool or `model` is noticed. It costs what the recorded run did, so a budget ends it at
    the same point. To record again, delete the file.

    Args:
        path: A JSON Lines file. It holds the requests and replies in full, but no key.
        model: The real model, as a name or a `Model`. By default, the one that the settings choose.
    """

    name = "recorded"
    provider = "recorded"
    takes_images = True
    reports_attempts = True  # the real model's calls are reported, or else the replayed ones

    def __init__(self, path: str | os.PathLike[str], model: str | Model | None = None) -> None:
        self._path = absolute_path(path)
        self._real = model
        self._lock = threading.Lock()
        self._is_recording = not os.path.exists(self._path)
        self._given = model
        self._unplayed: dict[str, collections.deque[_ReplayedCall]] = {}
        if not self._is_recording:
            self._load()

    def _load(self) -> None:
        try:
            with open_regular_file(self._path) as file:
                if not has_format(file.readline(), _REPLIES_FORMAT, self._path):
                    raise ValueError("it is no recording of replies")
                for line in filter(bytes.strip, file):
                    row = parse_json(line.decode())
                    key = _replay_key(row["request"])
                    self._unplayed.setdefault(key, collections.deque()).append(_ReplayedCall(row))
        except (OSError, *MALFORMED) as error:
            problem = f"Cannot replay {self._path}: {reason_of(error)}."
            raise ConfigError(f"{problem} Delete it to record again.") from None

    def complete(self, request: Request, scope: RunScope) -> Reply:
        """Return the recorded reply to a request, or the real model's while recording.

        Args:
            request: The system prompt, the conversation and the tools.
            scope: The run that asks.
        """
        if self._is_recording:
            return self._record(request, scope)
        key = _replay_key(_recorded_form(request))
        with self._lock:
            replies = self._unplayed.get(key)
            if not replies:
                raise ModelError(
                    f"{self._path} has no reply to this request. {self._difference(key)} "
                    "If the change is meant, delete the file to record again."
                )
            replayed = replies.popleft()
        wanted = self._given_name(scope.config)
        if wanted and replayed.recorded_with not in ("", wanted):
            raise ModelError(
                f"{self._path} was recorded with {replayed.recorded_with}, and not with {wanted}. "
                "If the change is meant, delete the file to record again."
            )
        return ask_of(replayed, request, scope)

    def _given_name(self, config: Config) -> str:
        """Name the model that was given, however it was spelt. "" stands for any.

        One that only the settings choose is not compared, since those differ between machines.
        """
        if isinstance(self._given, Model):
            return self._given.name
        if not self._given:
            return ""
        try:
            choice = choose_model(config.overridden("model", self._given))
            # A replay must not need a local model's file.
            return str(choice) if choice.provider == "local" else remote_model_name(choice)
        except ConfigError:  # such as a profile that only the recording machine has
            return ""

    def _record(self, request: Request, scope: RunScope) -> Reply:
        model = self._real_model(scope)
        reply = ask_of(model, request, scope)
        row = {
            "request": _recorded_form(request),
            "reply": {**reply._asdict(), "usage": reply.usage.to_dict()},
            "model": self._given_name(scope.config) or model.name,
            "price": _price_paid(model, reply.usage, scope.config),
        }
        self._store(row)
        return reply

    def _real_model(self, scope: RunScope) -> Model:
        with self._lock:
            if not isinstance(self._real, Model):
                config = scope.config
                if self._real:
                    config = config.overridden("model", self._real)
                self._real = open_model(choose_model(config), config)
            return self._real

    def _store(self, row: Json) -> None:
        with self._lock, open_for_append(self._path) as file:
            rows = [row] if file.tell() else [_REPLIES_FORMAT, row]
            file.write("".join(dump_json(each) + "\n" for each in rows).encode())

    def _difference(self, asked: str) -> str:
        """Say where a request parts from the most similar one that is left."""
        left = [recorded for recorded, replies in self._unplayed.items() if replies]
        if not left:
            return "All of its replies have been given."

        def shared_length(recorded: str) -> int:
            return len(os.path.commonprefix([asked, recorded]))  # noqa: RUF071

        nearest = max(left, key=shared_length)
        start = max(shared_length(nearest) - _SHOWN_BEFORE_DIFFERENCE, 0)
        now = one_line(asked[start:], _SHOWN_OF_DIFFERENCE)
        before = one_line(nearest[start:], _SHOWN_OF_DIFFERENCE)
        return f"It has `{now}` where the recording has `{before}`."


def _price_paid(model: Model, usage: Usage, config: Config) -> Price | None:
    """Return the price of the request that a model has just answered, if it is known."""
    if not isinstance(model, RemoteModel):
        return configured_price(config) or model.price
    tariff = model.target.tariff
    return tariff.price_at(time.time(), usage.input_tokens) if tariff else None


def _replay_key(asked: Json) -> str:
    """Return what a reply is found by. Whether a call was forced is the harness's own choice."""
    if asked["tool_choice"] == "any":
        asked = {**asked, "tool_choice": "auto"}
    return dump_json(asked)


def _recorded_form(request: Request) -> Json:
    """Return what identifies a request. Calls' ids are left out, since some are made up anew."""
    messages: Any = portable_messages(request.messages)
    for message in messages:
        for block in message["content"]:
            block.pop("id", None)
            block.pop("tool_use_id", None)
    return {
        "system": request.system,
        "tools": [tool._asdict() for tool in request.tools],
        "output_schema": request.output_schema,
        "messages": messages,
        "tool_choice": request.tool_choice,
    }
