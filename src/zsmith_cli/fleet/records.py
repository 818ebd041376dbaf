"""The fleet's JSON files, each of which names its format."""

from __future__ import annotations

import contextlib
import json
import os

from zsmith import MALFORMED, Json, fits_exactly, open_regular_file, write_atomically

from .wire import FleetError


def _object(nullable: bool = False, **fields: str | Json) -> Json:
    """Each field is a type or a schema."""
    members = {name: {"type": x} if isinstance(x, str) else x for name, x in fields.items()}
    types = ["object", "null"] if nullable else "object"
    return {"type": types, "properties": members, "required": list(fields)}


def _all(kind: str, names: str) -> Json:
    return dict.fromkeys(names.split(), kind)


_TEXTS = {"type": "array", "items": {"type": "string"}}
_LOOP = _object(
    **_all("string", "id prompt"),
    **_all("number", "interval next count"),
    expires={"type": ["number", "null"]},
)
# Checked at reading, or one damaged record would fail every command that lists them all.
_SCHEMAS = {
    "playbook": _object(markdown="string", version="integer", revisions="array"),
    "session": _object(
        **_all("string", "id state harness cwd title mode group parent"),
        **_all("number", "position updated"),
        **_all("boolean", "pinned has_keys is_headless"),
        command=_TEXTS,
        inbox=_TEXTS,
        settings="object",
        loops={"type": "array", "items": _LOOP},
        approval=_object(True, number="integer", text="string"),
        worktree=_object(True, **_all("string", "path branch base repository")),
    ),
}


def stored(path: str, kind: str) -> Json | None:
    """Raises FleetError for a file that is damaged, or from a newer zsmith."""
    if not os.path.exists(path):
        return None
    with contextlib.suppress(OSError, *MALFORMED), open_regular_file(path) as file:
        fields = json.load(file)
        head = fields.pop("format"), fields.pop("format_version")
        if head == (f"zsmith-fleet-{kind}", 1) and fits_exactly(fields, _SCHEMAS[kind], {}):
            return dict(fields)
    raise FleetError(f"{path} is damaged, or from a newer zsmith.")


def store(path: str, kind: str, fields: Json) -> None:
    head = {"format": f"zsmith-fleet-{kind}", "format_version": 1}
    write_atomically(path, json.dumps({**head, **fields}).encode())
