"""The fleet's JSON files, each of which names its format."""

from __future__ import annotations

import contextlib
import json
import os

from zsmith import MALFORMED, Json, open_regular_file, write_atomically

from .wire import FleetError


def stored(path: str, kind: str) -> Json | None:
    """Raises FleetError for a file that is damaged, or from a newer zsmith."""
    if not os.path.exists(path):
        return None
    with (
        contextlib.suppress(OSError, *MALFORMED),
        open_regular_file(path) as file,
    ):
        fields = json.load(file)
        if (fields.pop("format"), fields.pop("format_version")) == (f"zsmith-fleet-{kind}", 1):
            return dict(fields)
    raise FleetError(f"{path} is damaged, or from a newer zsmith.")


def store(path: str, kind: str, fields: Json) -> None:
    head = {"format": f"zsmith-fleet-{kind}", "format_version": 1}
    write_atomically(path, json.dumps({**head, **fields}).encode())
