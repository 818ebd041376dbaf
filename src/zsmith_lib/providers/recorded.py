"""A model that records a real one's replies once, and then replays them."""

from __future__ import annotations

import collections
import os
import threading
from typing import Any

from ..base.errors import MALFORMED, ConfigError, ModelError, reason_of
from ..base.files import absolute_path, open_for_append, open_regular_file
from ..base.jsondata import Json, dump_json, parse_json
from ..base.text import one_line
from ..core.messages import Usage
from ..core.model import Model, Reply, Request, ask_of
from ..core.portable import portable_messages
from ..core.scope import RunScope
from ..system.formats import has_format
from .choice import choose_model
from .connect import open_model

_REPLIES_FORMAT = {"format": "zsmith-replies", "version": 1}
_SHOWN_BEFORE_DIFFERENCE = 40
_SHOWN_OF_DIFFERENCE = 120


class RecordedModel(Model):
    """Records a real model's replies if its file does not exist yet, and else replays them.

    A replay needs no key and no network. It fails on a request that was not recorded, so a changed
    prompt or tool is noticed. To record again, delete the file.

    Args:
        path: A JSON Lines file. It holds the requests and replies in full, but no key.
        model: The real model, as a name or a `Model`. By default, the one that the settings choose.
    """

    name = "recorded"
    provider = "recorded"
    takes_images = True

    def __init__(self, path: str | os.PathLike[str], model: str | Model | None = None) -> None:
        self._path = absolute_path(path)
        self._real = model
        self._lock = threading.Lock()
        self._is_recording = not os.path.exists(self._path)
        self.reports_attempts = self._is_recording  # the real model's calls are reported
        self._unplayed: dict[str, collections.deque[Reply]] = {}
        if not self._is_recording:
            self._load()

    def _load(self) -> None:
        try:
            with open_regular_file(self._path) as file:
                if not has_format(file.readline(), _REPLIES_FORMAT, self._path):
                    raise ValueError("it is no recording of replies")
                for line in filter(bytes.strip, file):
                    row = parse_json(line.decode())
                    reply = Reply(**row["reply"])
                    key = _replay_key(row["request"])
                    replies = self._unplayed.setdefault(key, collections.deque())
                    replies.append(reply._replace(usage=Usage(**row["reply"]["usage"])))
        except (OSError, *MALFORMED) as error:
            problem = f"Cannot replay {self._path}: {reason_of(error)}."
            raise ConfigError(f"{problem} Delete it to record again.") from None

    def complete(self, request: Request, scope: RunScope) -> Reply:
        """Return the recorded reply to a request, or the real model's while recording.

        Args:
            request: The system prompt, the conversation and the tools.
            scope: The run that asks.
        """
        asked = _recorded_form(request)
        if self._is_recording:
            reply = ask_of(self._real_model(scope), request, scope)
            self._store(
                {"request": asked, "reply": {**reply._asdict(), "usage": reply.usage.to_dict()}}
            )
            return reply
        key = _replay_key(asked)
        with self._lock:
            replies = self._unplayed.get(key)
            if replies:
                return replies.popleft()
            raise ModelError(
                f"{self._path} has no reply to this request. {self._difference(key)} "
                "If the change is meant, delete the file to record again."
            )

    def _real_model(self, scope: RunScope) -> Model:
        with self._lock:
            if not isinstance(self._real, Model):
                config = (
                    scope.config.overridden("model", self._real) if self._real else scope.config
                )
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
        shared, nearest = max((len(os.path.commonprefix([asked, each])), each) for each in left)  # noqa: RUF071
        start = max(shared - _SHOWN_BEFORE_DIFFERENCE, 0)
        now, before = (one_line(text[start:], _SHOWN_OF_DIFFERENCE) for text in (asked, nearest))
        return f"It has `{now}` where the recording has `{before}`."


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
